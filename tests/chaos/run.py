"""One seed: rounds of faults, each with its disturbances, and then the verdict."""

import asyncio
import itertools
import json
import resource
import time
from collections import Counter
from contextlib import AsyncExitStack, suppress
from dataclasses import asdict, dataclass
from functools import partial

import httpx

from nodeward.lab.monitoring import loopback_client
from tests.builders import FATAL, NVLINK, alert
from tests.chaos.budgets import fleet_peak
from tests.chaos.engines import Engines
from tests.chaos.judge import judge, read_audit, unfinished
from tests.chaos.kills import Killer
from tests.chaos.people import People
from tests.chaos.plan import CLUSTERS, Plan
from tests.chaos.records import Limits, Records, timelines
from tests.chaos.servers import cpu_time
from tests.chaos.world import World

# A run has stalled when nothing has changed for this long.
_PATIENCE = 120
# The next round begins when most of this one is under way, and at the latest after this long.
_LONGEST_ROUND = 30
# An alert comes only after Prometheus has seen the fault.
_SCRAPED_AFTER = 2.5


@dataclass
class Report:
    offences: dict[str, list[str]]
    # How often each planned disturbance took place.
    disturbances: dict[str, int]
    work: dict[str, int]
    cpu: dict[str, float]


async def run_chaos(folder, faults, seed, say=print):
    run = _Run(folder, Plan(faults, seed), say)
    own, children = cpu_time(resource.RUSAGE_SELF), cpu_time()
    async with AsyncExitStack() as stack:
        await run.start(stack)
        # A run that is stopped is still judged.
        with suppress(asyncio.CancelledError):
            await run.play()
    cpu = Counter()
    for server in run.servers:
        cpu[server.kind] += server.cpu
    cpu["the release and other servers"] = cpu_time() - children - cpu.total()
    cpu["the run itself"] = cpu_time(resource.RUSAGE_SELF) - own
    return run.report(dict(cpu))


class _Run:
    def __init__(self, folder, plan, say):
        self.plan, self.random, self.say = plan, plan.random, say
        main = Limits(max(3, plan.size // 16), in_all=100_000, unavailable=max(8, plan.size // 7))
        limits = {f"{cluster}/main": main for cluster in CLUSTERS}
        limits[f"{CLUSTERS[0]}/tight"] = Limits(at_once=1, in_all=2, unavailable=4)
        # Less than the clusters allow between them, and more than one of them does.
        self.records = Records(limits=limits, fleet_at_once=main.at_once * 3 // 2)
        self.at_once = main.at_once
        self.world, self.killer = World(folder, self.records), Killer(self._took_place)
        self.engines = Engines(self.world, self.killer)
        self.happened, self.upgraded = dict.fromkeys(plan.disturbances, 0), asyncio.Event()
        # The run waits for its jobs, and not for its other tasks.
        self.tasks, self.jobs = [], []

    @property
    def servers(self):
        apiservers = (cluster.apiserver for cluster in self.world.clusters.values())
        return [*self.engines.all, self.world.temporal, *apiservers]

    async def start(self, stack):
        await self.world.start(stack, self.say)
        await asyncio.gather(self._build_fleet(), self.engines.start(stack))
        self.http = await stack.enter_async_context(loopback_client())
        self.people = People(
            self.world, self.engines, self.http, self.random, self._spawn, self._took_place
        )
        stack.callback(self._stop)

    async def play(self):
        self._spawn(self.people.watch_status(), awaited=False)
        self._spawn(self.people.watch_tickets(), awaited=False)
        self._spawn(self._play_rounds())
        last, changed_at = None, time.monotonic()
        while time.monotonic() < changed_at + _PATIENCE:
            await asyncio.sleep(1)
            self._raise_errors()
            self.world.read_services()
            left = unfinished(self.records)
            if not any(left.values()) and all(job.done() for job in self.jobs):
                break
            if left != last:
                last, changed_at = left, time.monotonic()
        self.records.accepted |= {*self.records.alerted}

    def report(self, cpu):
        records, folder = self.records, self.world.folder
        for cluster in self.world.clusters.values():
            records.audit += read_audit(cluster.folder / "audit.log")
        times = timelines(records)
        evidence = {
            "nodes": {name: asdict(seen) for name, seen in times.items()},
            "commands": [asdict(command) for command in records.commands],
            "tickets": records.tickets,
            "polls": [(poll.sent, poll.ended, sorted(poll.nodes or ())) for poll in records.polls],
            "last status": self.people.status,
        }
        (folder / "evidence.json").write_text(json.dumps(evidence, indent=1))
        work = {
            "faults": len(records.alerted),
            "reboots": sum(len(machine.reboots) for machine in records.machines),
            "tickets": len({ticket["key"] for ticket in records.tickets}),
            "threads": len(records.threads),
            "actions": len(records.actions),
            "checks": len(records.checks),
        }
        self.say(f"after the upgrade, up to {fleet_peak(records, times)} heals ran at once")
        stalled = [job.get_coro().__name__ for job in self.jobs if job.cancelled()]
        return Report(judge(records) | {"stalls": stalled}, self.happened, work, cpu)

    def _took_place(self, what, detail="", quiet=False):
        self.happened[what] += 1
        if not quiet:
            self.say(f"{what}: {detail}" if detail else what)

    def _spawn(self, work, awaited=True):
        (self.jobs if awaited else self.tasks).append(asyncio.create_task(work))

    def _stop(self):
        self.killer.stop()
        self.killer.waiting.clear()
        for task in (*self.tasks, *self.jobs):
            task.cancel()

    def _raise_errors(self):
        for task in (*self.tasks, *self.jobs):
            if task.done():
                task.result()
        # Its twin would do its work, and so hide the crash.
        for server in self.servers:
            assert not server.has_crashed, f"{server.process.name} crashed: {server.process.tail()}"

    async def _build_fleet(self):
        records, clusters, half = self.records, self.world.clusters, self.plan.size // 10
        # Half of the rollouts' nodes get a fault too, at any time before, in or after their turn.
        later = [fault for one in self.plan.rounds[1:] for fault in one.faults]
        unscripted = [fault.node for fault in later if fault.role in ("plain", "fatal")]
        records.rolled = {*self.random.sample(unscripted, half)}
        for fault in self.plan.faults:
            labels = {"pool": "tight"} if fault.role == "tight" else {}
            labels |= {"rolled": "yes"} if fault.node in records.rolled else {}
            await clusters[fault.cluster].add(fault.node, **labels)
        for one in self.plan.rounds:
            for node, cluster in one.heals.items():
                await clusters[cluster].add(node)
        for number, cluster in zip(range(half), itertools.cycle(clusters.values())):
            await cluster.add(f"rolled-{number}", rolled="yes")
            records.rolled.add(f"rolled-{number}")
            if number < 6:
                await cluster.add(f"healthy-{number}")
            if number <= half // 4:
                await cluster.add(f"idle-{number}", jobs=0)
                records.to_check.add(f"idle-{number}")

    async def _play_rounds(self):
        # Verification looks for readings from before the fault.
        await asyncio.sleep(_SCRAPED_AFTER)
        for number, one in enumerate(self.plan.rounds):
            self.say(f"round {number + 1} of {len(self.plan.rounds)}")
            alerts = [self._break(fault) for fault in one.faults]
            await asyncio.sleep(_SCRAPED_AFTER)
            if one.paused:
                await self.people.pause(f"{one.paused}/main")
                self._spawn(self.people.resume_later(f"{one.paused}/main", self.upgraded))
            if number == 1:
                self._spawn(self._upgrade())
            self.killer.arm(one.kills)
            for service, hangs in one.outages.items():
                self._spawn(self._fail(service, hangs), awaited=False)
            for node in one.heals:
                self._spawn(self.people.heal(node))
            for fault, firing in zip(one.faults, alerts, strict=True):
                await self._send(fault, firing)
                await asyncio.sleep(0.1)
            await self._until_under_way(one, share=0.6 if number else 0.25)
            if number:
                await self.upgraded.wait()

    async def _until_under_way(self, one, share):
        machines = [self.world.machine(fault.node) for fault in one.faults]
        with suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_ROUND):
                while sum(bool(m.reboots or m.uncordons) for m in machines) < int(
                    share * len(machines)
                ):
                    await asyncio.sleep(0.3)

    async def _upgrade(self):
        held = sum(machine.cordoned for machine in self.records.machines)
        await self.engines.upgrade(self.random)
        self.records.upgraded_at = time.time()
        self.upgraded.set()
        if held:
            self._took_place("upgrade", f"done, {held} nodes were held when it began")
        for cluster in CLUSTERS:
            self._spawn(self.people.roll_out(cluster, self.at_once), awaited=False)
        self._spawn(self.people.ask_for_checks())

    async def _fail(self, service, hangs):
        # The release has no database, and rebooted nodes while Prometheus was down.
        await self.upgraded.wait()
        await asyncio.sleep(self.random.uniform(0, 3))
        met = partial(self._took_place, f"{service} fails", "it hangs" if hangs else "it refuses")
        await self.world.outages[service].happen(hangs, met)

    def _break(self, fault):
        machine = self.world.machine(fault.node)
        machine.break_gpu(fault.kind)
        self.people.roles[fault.node] = fault.role
        if fault.kind == NVLINK:
            self.records.to_approve.add(fault.node)
        if fault.kind in FATAL:
            self.records.to_repair.add(fault.node)
        if fault.role == "abort":
            self._spawn(self.people.abort_and_retry(fault.node))
        return alert(fault.kind, machine, cluster=fault.cluster)

    async def _send(self, fault, firing):
        """As Alertmanager does, less the repeats: after a 2xx the alert is never sent again."""
        self.records.alerted[fault.node] = time.time()
        cluster, worker = (
            self.world.clusters[fault.cluster],
            self.random.choice(self.engines.workers),
        )
        for receiver, url in itertools.cycle(
            self.random.sample([*self.engines.receivers.items()], 2)
        ):
            posting = asyncio.create_task(
                self.http.post(f"{url}/webhooks/alertmanager", json={"alerts": [firing]})
            )
            await asyncio.sleep(0.004)
            self.engines.strike(worker, cluster, "alert", "during", receiver=receiver)
            with suppress(httpx.HTTPError):
                if (await posting).is_success:
                    self.records.accepted.add(fault.node)
                    self.engines.strike(worker, cluster, "alert", "after", receiver=receiver)
                    return
            await asyncio.sleep(0.3)
