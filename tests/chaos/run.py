"""One chaos run: two receivers, two workers, a fleet of faults, planned work, and a technician."""

import asyncio
import json
import sys
import time
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from functools import partial
from random import Random

import httpx

from nodeward.adapters.temporal.embedded import TemporalServer
from nodeward.lab.lab import engine_process, open_lab
from nodeward.lab.machines import Machine
from nodeward.lab.monitoring import answers, loopback_client
from nodeward.programs.process import free_port
from tests.builders import FATAL, REBOOTABLE, alert, manifest, spec
from tests.chaos.gateway import gateway
from tests.chaos.judge import Limits, Records, judge, read_audit
from tests.chaos.kills import Killer
from tests.chaos.planned import POLICY, PlannedWork
from tests.rig import CONTAINERS, PODS, POST_SCRIPT, until

TIGHT = 5
# A run has stalled when nothing has changed for this long.
PATIENCE = 120
UNFINISHED = ("lost alerts", "stranded nodes", "planned work left")


@dataclass
class Report:
    offences: dict
    kills: list
    missed: list
    reboots: int
    tickets: int
    actions: int
    checks: int


async def run_chaos(folder, faults, kills, seed, say=print):
    async with AsyncExitStack() as stack:
        lab = await stack.enter_async_context(open_lab(folder, say))
        await lab.monitoring.set_alerting(on=False)
        return await _Run(lab, stack, faults, kills, Random(seed), say).play()


class _Run:
    def __init__(self, lab, stack, faults, kills, random, say):
        self.lab, self.stack, self.random, self.say = lab, stack, random, say
        self.faults, self.accepted, self.receivers = faults, set(), []
        self.engines, self.planned = [], PlannedWork(lab, self._post)
        self.killer = Killer(kills, random, faults, say)
        self.limits = {
            "main": Limits(
                at_once=max(3, faults // 20), in_all=100_000, unavailable=max(5, faults // 5)
            ),
            "tight": Limits(at_once=1, in_all=2, unavailable=TIGHT),
        }

    async def play(self):
        faulty = await self._build_fleet()
        await self._start_engine()
        self.http = await self.stack.enter_async_context(loopback_client())
        self.stack.callback(self.killer.stop)
        work = [
            asyncio.create_task(self._break_gpus(faulty)),
            asyncio.create_task(self._technician()),
            asyncio.create_task(self.planned.keep_going()),
        ]
        for task in work:
            self.stack.callback(task.cancel)
        last, changed_at = None, time.monotonic()
        while time.monotonic() < changed_at + PATIENCE:
            await asyncio.sleep(1)
            for task in work:
                if task.done():
                    task.result()
            # Its twin would do its work, and so hide the crash.
            for engine in self.engines:
                assert not engine.ended_by_itself, f"{engine.name} crashed: {engine.tail()}"
            now = judge(self._records())
            if work[0].done() and not any(now[kind] for kind in UNFINISHED):
                break
            if now != last:
                last, changed_at = now, time.monotonic()
        records = self._records(audit=read_audit(self.lab.folder / "audit.log"))
        records.accepted |= {machine.name for machine in faulty}
        return Report(
            judge(records),
            self.killer.done,
            [kill for kill, _ in self.killer.waiting],
            sum(len(machine.reboots) for machine in records.machines),
            len({ticket["key"] for ticket in records.tickets}),
            len(records.actions),
            len(records.checks),
        )

    def _records(self, **more):
        fleet, tickets = self.lab.fleet, self.lab.panel.ticket_events
        machines = list(fleet.machines.values())
        more |= self.planned.records
        return Records(machines, self.limits, set(self.accepted), fleet.harm, tickets, **more)

    async def _build_fleet(self):
        pools = ["main"] * (self.faults - TIGHT) + ["tight"] * TIGHT + ["main"] * 5
        machines = [Machine(f"gpu-{n}", {"pool": pool}) for n, pool in enumerate(pools)]
        # Half of the rollout's nodes get a fault too, at any time before, in or after their turn.
        half = max(2, self.faults // 10)
        healthy = [Machine(f"gpu-{len(machines) + n}", {"pool": "main"}) for n in range(half)]
        await self.planned.prepare(self.stack, machines[:half] + healthy, checked=max(1, half // 4))
        machines += healthy
        for machine in machines:
            await self.lab.fleet.add(machine)
            for job in range(2):
                name = f"{machine.name}-job{job}"
                owner = {
                    "apiVersion": "example.test/v1",
                    "kind": "Trainer",
                    "name": name,
                    "uid": name,
                }
                meta = {"name": name, "ownerReferences": [{**owner, "controller": True}]}
                pod = {"metadata": meta, "spec": {**CONTAINERS, "nodeName": machine.name}}
                await self.lab.kubernetes.create(PODS, pod)
        return self.random.sample(machines[: self.faults], self.faults)

    async def _start_engine(self):
        lab = self.lab
        # Short runs make both kinds of workflow continue as new while they are being killed.
        tuning = ["limit.historyCount.suggestContinueAsNew=500"]
        temporal = TemporalServer(lab.programs["temporal"], lab.folder, tuning=tuning)
        self.stack.callback(temporal.process.kill)
        await temporal.start()
        self.killer.servers = {
            "temporal": temporal.process,
            "apiserver": lab.kubernetes.processes["kube-apiserver"],
        }
        policies = (json.dumps(manifest(pool, self._spec(pool))) for pool in self.limits)
        (lab.folder / "policy.yaml").write_text("\n---\n".join(policies))
        for number in range(2):
            worker = self._process(f"worker-{number}", "worker")
            port = await self.stack.enter_async_context(
                gateway(lab, partial(self.killer.strike, worker), self.planned.run_action)
            )
            self._configure(worker, temporal, port)
            self.killer.servers["some worker"] = worker
            receiver = self._process(f"receiver-{number}", "serve", "--no-worker")
            self.receivers.append((receiver, self._configure(receiver, temporal, port)))
            worker.start()
            receiver.start()
        for _, url in self.receivers:
            await until(partial(answers, f"{url}/readyz"), within=90)

    def _spec(self, pool):
        limits = self.limits[pool]
        budget = {
            "maxHealConcurrency": limits.at_once,
            "maxHealNodesPerHour": limits.in_all,
            "maxUnavailable": limits.unavailable,
        }
        times = {"timeouts": {"reboot": "30s"}, "verify": {"stableFor": "1s"}}
        return spec(pool, budget=budget, **times, **POLICY)

    def _process(self, name, *arguments):
        process = engine_process(name, self.lab.folder, *arguments, "--config", f"{name}.json")
        self.stack.callback(process.kill)
        self.engines.append(process)
        return process

    def _configure(self, process, temporal, port):
        folder, listen = self.lab.folder, f"127.0.0.1:{free_port()}"
        kubeconfig = {
            "current-context": "c",
            "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{port}"}}],
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        }
        (folder / f"{process.name}.kubeconfig").write_text(json.dumps(kubeconfig))
        # Unlike the pod, a command is not safe to send twice, which makes it the harder case.
        command = [sys.executable, "-S", "-c", POST_SCRIPT, str(port), "/machines/{node}/reboot"]
        kubernetes = {"kubeconfig": f"{process.name}.kubeconfig"}
        config = {
            "listen": listen,
            "temporal": {"address": temporal.settings.address},
            "clusters": [{"name": "lab", "kubernetes": kubernetes, "reboot": {"command": command}}],
            "policies": ["policy.yaml"],
            "actions": {"flash": {"command": [*command[:-1], "/actions/{node}"]}},
            "tickets": {"webhook": {"url": f"http://127.0.0.1:{port}/tickets"}},
        }
        (folder / f"{process.name}.json").write_text(json.dumps(config))
        return f"http://{listen}"

    async def _break_gpus(self, faulty):
        for number, machine in enumerate(faulty):
            fatal = number % 5 == 0 and machine.labels["pool"] == "main"
            fault = self.random.choice(FATAL if fatal else REBOOTABLE)
            machine.break_gpu(fault)
            await self._send(alert(fault, machine), number)
            self.accepted.add(machine.name)
            await asyncio.sleep(0.3)

    async def _send(self, firing, turn):
        """As Alertmanager does, less the repeats: after a 2xx the alert is never sent again."""
        while True:
            turn += 1
            receiver, url = self.receivers[turn % 2]
            posting = asyncio.create_task(
                self.http.post(f"{url}/webhooks/alertmanager", json={"alerts": [firing]})
            )
            await asyncio.sleep(0.004)
            self.killer.strike(receiver, "alert", "during")
            with suppress(httpx.HTTPError):
                if (await posting).is_success:
                    self.killer.strike(receiver, "alert", "after")
                    return
            await asyncio.sleep(0.3)

    async def _technician(self):
        """Repairs each ticketed node once it is empty, and says so."""
        fleet, repaired = self.lab.fleet, set()
        while True:
            await asyncio.sleep(0.5)
            tickets = {ticket["key"]: ticket["node"] for ticket in self.lab.panel.ticket_events}
            for key, name in tickets.items():
                if not name or key in repaired or fleet.jobs_on(machine := fleet.machines[name]):
                    continue
                machine.repair()
                await fleet.report(machine)
                if await self._post("commands", verb="repaired", node=name):
                    repaired.add(key)

    async def _post(self, route, **body):
        """The answer of a receiver that runs, or None."""
        _, url = next((r for r in self.receivers if r[0].running), self.receivers[0])
        with suppress(httpx.HTTPError):
            headers = {"X-Nodeward-As": "technician"}
            reply = await self.http.post(f"{url}/api/v1/{route}", json=body, headers=headers)
            return reply.raise_for_status().json()
        return None
