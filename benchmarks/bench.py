"""What the benchmarks share: a lab with no monitoring, an engine as a child, and the figures."""

import asyncio
import json
import os
import re
import secrets
import shutil
import sys
import tempfile
import time
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from nodeward import names
from nodeward.activities.parallel import in_parallel
from nodeward.adapters.temporal.connection import connect
from nodeward.adapters.temporal.embedded import TemporalServer
from nodeward.adapters.temporal.workflows import Workflows
from nodeward.cli.running import run_until_signal
from nodeward.errors import ServiceError
from nodeward.lab.control_plane import PROGRAMS, control_plane
from nodeward.lab.fleet import simulated_fleet
from nodeward.lab.lab import Lab
from nodeward.lab.panel import open_panel
from nodeward.programs.conda import find_programs
from tests import builders
from tests.rig import Rig

POOL = {"pool": "gpu"}
DEFAULT = {"nodeSelector": {"matchLabels": POOL}}
# Every faulty node is cordoned at once, and none gets a permit.
ONLY_CORDONS = builders.spec(budget={"maxHealConcurrency": 0})


def say(text):
    sys.stdout.write(f"{text}\n")
    sys.stdout.flush()


def figure(name, value, unit="", *, at_most=None, at_least=None):
    """A missed target is a finding, and does not end the run."""
    verdict = ""
    if at_most is not None:
        verdict = f"{'met' if value <= at_most else 'MISSED'}: at most {at_most:,}"
    if at_least is not None:
        verdict = f"{'met' if value >= at_least else 'MISSED'}: at least {at_least:,}"
    shown = f"{value:,.0f}" if isinstance(value, int) or value >= 100 else f"{value:.2f}"
    say(f"  {name:58}{shown:>10} {unit:6} {verdict}".rstrip())


def growth(sizes, figures):
    """Ten times the nodes may cost eleven times as much."""
    if len(sizes) > 1:
        say(f" {sizes[-1]:,} nodes against {sizes[0]:,}")
        for name, first in figures[0].items():
            figure(name, figures[-1][name] / first, "times", at_most=1.1 * sizes[-1] / sizes[0])


def run(benchmark):
    """The logs stay if it does not finish."""
    folder = Path(tempfile.mkdtemp(prefix="nodeward-bench-"))
    title = sys.modules[benchmark.__module__].__doc__.splitlines()[0]
    say(f"{title} ({os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, logs in {folder})")

    async def whole():
        await benchmark(folder)
        return True

    if not run_until_signal(whole()):
        sys.exit("Stopped.")
    shutil.rmtree(folder)


@asynccontextmanager
async def open_bench(folder, *, controllers=True, audit_reads=False):
    """A large fleet does without the controllers, which would each keep a copy of every node."""
    folder.mkdir(exist_ok=True)
    programs = await find_programs([*PROGRAMS, "temporal"], say)
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        plane = await enter(control_plane(programs, folder, audit_reads=audit_reads))
        for name in () if controllers else ("kube-scheduler", "kube-controller-manager"):
            plane.processes[name].kill()
        fleet = await enter(simulated_fleet(plane.api))
        panel = await enter(open_panel(fleet))
        temporal = TemporalServer(programs["temporal"], folder)
        stack.callback(temporal.process.kill)
        await temporal.start()
        lab = Lab(folder, programs, plane, fleet, panel, None, 0, secrets.token_hex(16))
        (folder / "engine").mkdir()
        bench = Bench(lab, temporal, folder / "engine")
        bench.http.timeout = 60
        stack.push_async_callback(bench.http.aclose)
        stack.callback(bench.kill_engine)
        yield bench
        if fleet.harm:
            raise AssertionError(fleet.harm)


class Bench(Rig):
    async def add(self, machines):
        await in_parallel(machines, self.fleet.add)
        return machines

    async def serve(self, spec, cluster="bench"):
        """Start the engine, and return the seconds until it answers with its pool."""
        self.name = cluster
        await self.prepare(nodes=0)
        (self.folder / "policy.yaml").write_text(json.dumps(builders.manifest("gpu", spec)))
        return await self.restart()

    async def restart(self):
        async def knows_its_pool():
            reply = await self.call("GET", "status")
            return reply.is_success and reply.json()["pools"]

        began = time.monotonic()
        self.kill_engine()
        await self.spawn()
        await self.until(knows_its_pool, within=90)
        return time.monotonic() - began

    def kill_engine(self):
        for process in self.processes:
            process.kill()

    @property
    def peak_memory(self):
        """The most that the engine's process has had resident, in MB. This needs Linux."""
        status = Path(f"/proc/{self.processes[-1]._popen.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6

    def cpu_seconds(self):
        """What the engine and its servers have used so far. This needs Linux."""
        servers = self.lab.kubernetes.processes
        processes = {"the engine": self.processes[-1], "Temporal": self.temporal.process}
        processes |= {name: servers[name] for name in ("kube-apiserver", "etcd")}
        used = {}
        for name, process in processes.items():
            user, system = Path(f"/proc/{process._popen.pid}/stat").read_text().split()[13:15]
            used[name] = (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
        return used

    async def webhook(self, body):
        return (await self.post(content=body)).raise_for_status().json()

    async def until_judged(self, nodes):
        """The status, once each of so many nodes has a sentence that is not about arriving."""
        async with asyncio.timeout(120):
            while True:
                status = await self.status()
                sentences = [incident["waitingFor"] for incident in status["incidents"]]
                if sum(bool(text) and "arriving" not in text for text in sentences) == nodes:
                    return status
                await asyncio.sleep(nodes / 10_000)

    async def until_new_run(self):
        """A cancel has the coordinator continue as new. Returns the bytes that it carried."""
        coordinator = await self.workflow()
        last = (await coordinator.describe()).run_id

        async def is_new():
            return (await coordinator.describe()).run_id != last

        await coordinator.cancel()
        await self.until(is_new)
        first = await anext(coordinator.fetch_history_events(page_size=1))
        return first.workflow_execution_started_event_attributes.input.ByteSize()

    async def alerts_kept(self):
        workflows = Workflows(await connect(self.temporal.settings), self.name)

        async def read():
            # A worker that is busy with a storm may not answer in time.
            with suppress(ServiceError):
                return await workflows.replica.read()

        state = (await self.until(read, within=180)).state
        # In a long run a few nodes are healed, and their alerts are remembered as old.
        healed = sum(len(history.spent_alerts) for history in state.histories.values())
        return healed + sum(len(incident.evidence) for incident in state.incidents.values())

    async def runs(self):
        """The events of each run of the coordinator, from the first to the present."""
        client, runs = await connect(self.temporal.settings), []
        name, run_id = names.coordinator_id(self.name), None
        while run_id != "":
            history = await client.get_workflow_handle(name, run_id=run_id).fetch_history()
            runs.insert(0, history.events)
            began = history.events[0].workflow_execution_started_event_attributes
            run_id = began.continued_execution_run_id
        return runs

    async def history_length(self):
        return sum(map(len, await self.runs()))
