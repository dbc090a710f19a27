"""One node of each scheduler, with what an administrator and a user can do to it.

All that a site says comes from the scheduler's own tools, and never from nodeward's adapter.
"""

import asyncio
import json
import os
import time
from contextlib import AsyncExitStack

from nodeward.adapters.registry import open_adapters
from nodeward.config.loading import load_config
from nodeward.lab.machines import Machine
from nodeward.policies.coordinator.cordons import Cordon
from tests.builders import LOST
from tests.rig import PODS, until

from .gridengine_rig import HOST
from .programs import Host


class Site:
    # Whether `evict` moves a job, or only the job's own end does.
    requeues = True

    def __init__(self, folder, machine):
        self.folder, self.machine, self.name = folder, machine, machine.name
        self.host, self.harm, self.stack = Host(), [], AsyncExitStack()
        self.cluster = {}

    @property
    def settings(self):
        return next(iter(self.cluster.values()))

    async def connect(self, client=None, follow=True):
        """The adapters of a worker that has just started."""
        config = {"clusters": [{"name": self.folder.name, **self.cluster}], "policies": "none"}
        (self.folder / "site.yaml").write_text(json.dumps(config))
        config = load_config(self.folder / "site.yaml")
        adapters = await self.stack.enter_async_context(open_adapters(config, config.clusters[0]))
        if client:
            adapters.locks.share(client)
        if follow:
            self.stack.callback(asyncio.create_task(adapters.scheduler.follow()).cancel)
            await until(lambda: self.name in adapters.scheduler.inventory.nodes)
        return adapters

    async def order(self, scheduler, faults=(LOST,), name=None, **more):
        node = await scheduler.read(name or self.name)
        return Cordon(node.name, node.uid, "incident-1", list(faults), **more)

    async def reboot(self, _):
        self.machine.reboots.append(time.time())
        if not await self.is_closed() or await self.jobs():
            self.harm.append("it was rebooted while it was open, or under a job")
        self.host.boot()


class KubernetesSite(Site):
    def __init__(self, rig):
        super().__init__(rig.folder, rig.machines[0])
        self.rig, self._jobs = rig, 0
        self.cluster = {"kubernetes": rig.config["clusters"][0]["kubernetes"]}

    async def is_closed(self):
        return bool((await self.rig.node(self.machine))["spec"].get("unschedulable"))

    async def close_by_hand(self):
        await self.rig.patch(self.machine, unschedulable=True)

    async def open_by_hand(self):
        await self.rig.patch(self.machine, unschedulable=None)

    async def jobs(self):
        query = {"fieldSelector": f"spec.nodeName={self.name}"}
        pods = (await self.rig.api.call("GET", PODS, query=query)).body["items"]
        return [pod["metadata"]["name"] for pod in pods]

    async def start_job(self, stubborn=False):
        self._jobs += 1
        main = {"name": "main", "image": "trainer", "resources": {"limits": {"nvidia.com/gpu": 1}}}
        await self.rig.pod(self.machine, f"job{self._jobs}", containers=[main])
        if stubborn:
            await self.rig.protect(f"job{self._jobs}")
        return f"{self.rig.name}-job{self._jobs}"


class SlurmSite(Site):
    def __init__(self, folder, lab):
        super().__init__(folder, next(iter(lab.machines.values())))
        self.lab, self.harm, self.cluster = lab, lab.harm, {"slurm": lab.settings}

    async def update(self, *fields):
        await self.lab.run("scontrol", "update", f"nodename={self.name}", *fields)

    async def show(self):
        return await self.lab.run("scontrol", "show", "node", self.name)

    async def is_closed(self):
        return await self.lab.is_closed(self.name)

    async def close_by_hand(self):
        await self.update("state=drain", "reason=new fans, State=IDLE")

    async def open_by_hand(self):
        await self.update("state=resume")

    async def jobs(self):
        return await self.lab.jobs_on(self.name)

    async def start_job(self, stubborn=False, options=()):
        job = await self.lab.submit("-w", self.name, *options, *["--no-requeue"] * stubborn)
        await until((self.lab.folder / f"started.{job}").exists)
        return job


class GridEngineSite(Site):
    def __init__(self, folder, grid):
        super().__init__(folder, Machine(HOST))
        self.grid = grid
        keys = {"prefix": grid.prefix, "environment": grid.environment, "pollEvery": "300ms"}
        self.cluster = {"gridengine": keys}

    async def is_closed(self):
        return all("d" in state for state in (await self.grid.states()).values())

    async def close_by_hand(self):
        await self.grid.run("qmod", "-d", f"*@{self.name}")

    async def open_by_hand(self):
        await self.grid.run("qmod", "-e", f"*@{self.name}")

    async def jobs(self):
        return await self.grid.running()

    async def start_job(self, stubborn=False, options=(), script=""):
        job = await self.grid.submit(*options, *("-r", "n") * stubborn, first=script)

        async def started():
            return job.partition(".")[0] in await self.jobs()

        await until(started)
        return job


class YarnSite(Site):
    requeues = False

    def __init__(self, folder, yarn, port):
        super().__init__(folder, Machine(next(iter(yarn.nodes))))
        self.yarn, self.harm = yarn, yarn.harm
        self.host.commands |= {"start-manager": yarn.start, "stop-manager": yarn.stop}
        keys = {
            "url": f"http://127.0.0.1:{port}",
            "excludeFile": str(yarn.file),
            # Whichever node is meant, it is the stand-in that is reached.
            "curl": ["curl", "--connect-to", f"::127.0.0.1:{port}"],
            "environment": {"PATH": f"{folder}:{os.defpath}"},
            "startCommand": ["start-manager"],
            "stopCommand": ["stop-manager"],
            "pollEvery": "300ms",
        }
        self.cluster = {"yarn": keys}

    async def is_closed(self):
        return self.yarn.nodes[self.name].state != "RUNNING"

    async def close_by_hand(self):
        self.yarn.file.write_text(f"{self.yarn.file.read_text()}{self.name}\n")
        self.yarn.refresh()

    async def open_by_hand(self):
        self.yarn.file.write_text("")
        self.yarn.refresh()
        await self.yarn.start(self.name)

    async def jobs(self):
        return self.yarn.nodes[self.name].containers

    async def start_job(self, stubborn=False):
        return self.yarn.launch(self.name)

    async def end(self, job):
        self.yarn.finish(job)
