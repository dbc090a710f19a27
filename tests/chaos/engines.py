"""Two workers and two receivers. They start as the release, and are upgraded one by one."""

import asyncio
import json
import sys
from functools import partial

from nodeward.lab.lab import engine_process
from nodeward.lab.monitoring import answers
from nodeward.programs.process import Process, free_port
from tests.builders import NVLINK, manifest, spec
from tests.chaos.gateway import gateway
from tests.chaos.plan import CLUSTERS
from tests.chaos.servers import Server
from tests.migrations import old_release
from tests.rig import POST_SCRIPT, until

_ARGUMENTS = {"worker": ["worker"], "receiver": ["serve", "--no-worker"]}
_PLANNED_WORK = {
    "runbooks": [
        {"name": "firmware", "steps": ["cordon", "drain", "flash", "reboot", "verify", "uncordon"]}
    ],
    "checks": [{"name": "burn", "podTemplate": "burn", "after": ["Rollout"]}],
}


class Engines:
    def __init__(self, world, killer):
        self._world, self._killer, self._folder = world, killer, world.folder
        self.workers, self.receivers = [], {}
        self._successors = {}

    @property
    def all(self):
        return [*self.workers, *self.receivers]

    async def start(self, stack):
        self._write_policies("old.yaml")
        self._write_policies("new.yaml", **_PLANNED_WORK)
        for number in range(2):
            worker, receiver = Server("worker", None), Server("receiver", None)
            ports = {
                name: await stack.enter_async_context(
                    gateway(self._world, cluster, partial(self._strike, worker))
                )
                for name, cluster in self._world.clusters.items()
            }
            self._prepare(worker, number, ports)
            self.workers.append(worker)
            self.receivers[receiver] = self._prepare(receiver, number, ports)
        for server in self.all:
            stack.callback(server.kill)
            server.start()
        for url in self.receivers.values():
            await until(partial(answers, f"{url}/readyz"))

    async def upgrade(self, random):
        """The changelog allows any order. So for a while, old and new ones work side by side."""
        for pair in zip(self.workers, random.sample([*self.receivers], 2), strict=True):
            await asyncio.gather(*(one.replace(self._successors[one]) for one in pair))
            await until(partial(answers, f"{self.receivers[pair[1]]}/readyz"))
            await asyncio.sleep(random.uniform(0, 2))

    def strike(self, worker, cluster, effect, moment, **more):
        servers = {"worker": worker, "temporal": self._world.temporal, **more}
        # It is this code that must survive each kill, not the release.
        if any(one.process is not self._successors[one] for one in (worker, *more.values())):
            return []
        return self._killer.strike(servers | {"apiserver": cluster.apiserver}, effect, moment)

    def _strike(self, worker, cluster, effect, moment):
        return worker in self.strike(worker, cluster, effect, moment)

    def _prepare(self, server, number, ports):
        """Gives the server its old process and its new one, and returns its URL."""
        name, arguments = f"{server.kind}-{number}", _ARGUMENTS[server.kind]
        old = self._old_config(server, name, ports)
        for prefix, config in (("old", old), ("new", self._upgraded(old, ports))):
            (self._folder / f"{prefix}-{name}.json").write_text(json.dumps(config))
        argv = [sys.executable, "-m", "nodeward", *arguments, "--config", f"old-{name}.json"]
        environment = old_release.environment(self._folder)
        server.process = Process(f"old-{name}", argv, self._folder, environment)
        arguments = [*arguments, "--config", f"new-{name}.json"]
        self._successors[server] = engine_process(name, self._folder, *arguments)
        return f"http://{old['listen']}"

    def _old_config(self, server, name, ports):
        world, clusters = self._world, []
        for cluster, port in ports.items():
            kubeconfig = world.clusters[cluster].kubeconfig
            # A receiver changes nothing, so it needs no gateway.
            if server.kind == "worker":
                kubeconfig = self._folder / f"{name}-{cluster}.kubeconfig"
                kubeconfig.write_text(json.dumps(_kubeconfig(port)))
            # Unlike the pod, a command is not safe to send twice, which makes it the harder case.
            reboot = {"command": _post(port, "/machines/{node}")}
            kubernetes = {"kubeconfig": str(kubeconfig)}
            clusters.append({"name": cluster, "kubernetes": kubernetes, "reboot": reboot})
        return {
            "listen": f"127.0.0.1:{free_port()}",
            "temporal": {"address": world.temporal_address},
            "clusters": clusters,
            "policies": ["old.yaml"],
            "prometheus": {"url": world.prometheus_url},
            "slack": world.slack,
            "tickets": {"webhook": {"url": f"http://127.0.0.1:{ports[CLUSTERS[0]]}/tickets"}},
        }

    def _upgraded(self, old, ports):
        """With the changelog's steps that apply here, and the keys that the release lacks."""
        clusters = [
            cluster | {"kubernetes": cluster["kubernetes"] | {"context": "lab"}}
            for cluster in old["clusters"]
        ]
        return old | {
            "clusters": clusters,
            "shippedRules": False,
            "policies": ["new.yaml"],
            "limits": {"maxHealConcurrency": self._world.records.fleet_at_once},
            "history": {"url": self._world.database_url},
            "actions": {"flash": {"command": _post(ports[CLUSTERS[0]], "/actions/{node}")}},
        }

    def _write_policies(self, file, **more):
        # A policy applies to every cluster.
        pools = {name.partition("/")[2]: one for name, one in self._world.records.limits.items()}
        policies = []
        for pool, limits in pools.items():
            budget = {
                "maxHealConcurrency": limits.at_once,
                "maxHealNodesPerHour": limits.in_all,
                "maxUnavailable": limits.unavailable,
            }
            times = {"timeouts": {"reboot": "30s"}, "verify": {"stableFor": "1s"}}
            rules = {NVLINK: {"approve": ["reboot"]}}
            policies.append(manifest(pool, spec(pool, rules=rules, budget=budget, **times, **more)))
        (self._folder / file).write_text("\n---\n".join(map(json.dumps, policies)))


def _post(port, path):
    return [sys.executable, "-S", "-c", POST_SCRIPT, str(port), path]


def _kubeconfig(port):
    return {
        "current-context": "lab",
        "clusters": [{"name": "lab", "cluster": {"server": f"http://127.0.0.1:{port}"}}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab"}}],
    }
