"""The outside, as one worker reaches it. Any call may fail, stall, or be the worker's last."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import replace

from nodeward.adapters.actions.base import Ending
from nodeward.adapters.power.base import NotSentYetError
from nodeward.adapters.schedulers.base import nothing_to_write
from nodeward.adapters.schedulers.extras import Extras, Requeue
from nodeward.adapters.schedulers.inventory import Inventory
from nodeward.adapters.schedulers.kubernetes.scheduler import _hold_for
from nodeward.config.actions import SiteAction
from nodeward.errors import ServiceError
from nodeward.model.runbooks import Step
from nodeward.policies.coordinator import gates
from nodeward.policies.coordinator.cordons import Cordoned
from tests.simulation.log import DEAD
from tests.simulation.machines import POWER_CYCLE, REBOOT


class Service:
    def __init__(self, worker):
        self._worker, self._hop, self._cluster = worker, worker.hop, worker.cluster
        self._machines, self._clock = worker.cluster.machines, worker.cluster.clock
        self._world, self._random = worker.cluster.world, worker.cluster.random


class Scheduler(Service):
    """A write is guarded by the node's revision, as in Kubernetes."""

    def __init__(self, worker):
        super().__init__(worker)
        self.inventory, self.extras = Inventory(), Extras(gangs=Gangs(worker))

    def see(self, node):
        known = self.inventory.nodes.get(node.name)
        if not known or known.revision < node.revision:
            self.inventory.put(node.name, node)

    async def read(self, name):
        await self._hop(name, "API")
        return self._machines[name].node

    async def read_switch(self):
        await self._hop("", "API")
        return self._cluster.switch

    async def hold(self, cordon):
        await self._hop(cordon.node, "API")
        machine = self._machines[cordon.node]
        if cordon.node in self._cluster.unwritable:
            raise KeyError("an annotation that nothing can read")
        if (node := machine.node).uid != cordon.uid:
            return Cordoned(node.name)
        if outcome := nothing_to_write(node, cordon):
            return outcome
        hold = _hold_for(node, cordon, self.inventory.first_seen[node.name])
        if not node.hold:
            machine.start_jobs()
        machine.log("held", hold.incident, hold.faults)
        await self._write(node, hold=hold, cordoned=True)
        return Cordoned(node.name, hold, "", not node.cordoned, mark_only=cordon.mark_only)

    async def release(self, node):
        if machine := await self._unchanged(node):
            cordoned = node.cordoned and node.stays_cordoned
            machine.log("released", cordoned)
            machine.end_jobs()
            at = self._clock.now if node.cordoned else node.released_at
            await self._write(
                node, hold=None, reboot_intent=None, cordoned=cordoned, released_at=at
            )
        return bool(machine)

    async def record_reboot(self, node, intent):
        if machine := await self._unchanged(node):
            machine.log("intent", intent)
            await self._write(node, reboot_intent=intent)
        return bool(machine)

    async def record_actions(self, node, intents):
        if machine := await self._unchanged(node):
            await self._write(node, hold=node.hold and replace(node.hold, actions=intents))
        return bool(machine)

    async def pods(self, name):
        await self._hop(name, "API")
        return list(self._machines[name].pods.values())

    @asynccontextmanager
    async def watch_pods(self, name):
        await self._hop(name, "API")
        yield PodWatch(self._machines[name], self._clock)

    async def evict(self, pod):
        return await self._end(pod, "evicted")

    async def delete(self, pod):
        return await self._end(pod, "deleted")

    async def inspect(self, name):
        return None

    async def _end(self, pod, how):
        await self._hop("", "API")
        if not (machine := self._cluster.machine_of(pod)):
            return ""
        if how == "evicted" and machine.protected.get(pod.uid, 0) > self._clock.elapsed:
            machine.log("eviction refused", pod.uid)
            return "a disruption budget protects it"
        if not machine.pods[pod.uid].terminating:
            machine.log(how, pod.uid)
            machine.terminate(pod.uid)
        await self._hop(machine.name, "API")
        return ""

    async def _unchanged(self, node):
        await self._hop(node.name, "API")
        machine = self._machines[node.name]
        return machine if machine.node is node else None

    async def _write(self, node, **changes):
        machine = self._machines[node.name]
        machine.change(**changes)
        self.see(machine.node)
        await self._hop(node.name, "API")


class PodWatch:
    def __init__(self, machine, clock):
        self._machine, self._clock, self._seen = machine, clock, []

    @property
    def pods(self):
        self._seen = list(self._machine.pods.values())
        return self._seen

    async def changed(self, within):
        if self._seen == list(self._machine.pods.values()):
            self._machine.watchers.append(woken := self._clock.pause(max(within, 8)))
            await woken


class Gangs(Service):
    can_requeue = True

    async def sized(self, pods):
        return pods

    def suspended(self):
        return []

    async def requeue(self, pod, incident, say):
        await self._hop("", "API")
        if machine := self._cluster.machine_of(pod):
            for one in list(machine.pods.values()):
                if one.job == pod.job and not one.terminating:
                    machine.log("requeued", one.uid)
                    machine.terminate(one.uid)
            await self._hop(machine.name, "API")
        return Requeue.DONE, "It is requeued."


class Prometheus(Service):
    async def ping(self):
        await self._hop("", "Prometheus")

    async def series(self, node, metrics, start, end):
        await self._hop(node, "Prometheus")
        series = self._machines[node].readings(metrics, start, end)
        self._machines[node].log("read", bool(series))
        return series

    async def host_series(self, *_, **__):
        return []


class Power(Service):
    """Like SSH or IPMI: a request that is sent twice acts twice."""

    repeatable = False

    def __init__(self, worker, remedy):
        super().__init__(worker)
        self._remedy = remedy

    async def send(self, request):
        machine, is_reboot = self._machines[request.node], self._remedy is Step.REBOOT
        try:
            await self._hop(request.node)
        except ServiceError as error:
            raise NotSentYetError(str(error)) from None
        machine.log("remedy", str(self._remedy))
        if (machine.is_up or not is_reboot) and not self._world.happens(0.03):
            if self._world.happens(0.03):
                machine.fail(DEAD, POWER_CYCLE)
            machine.restart(REBOOT if is_reboot else POWER_CYCLE, self._random.uniform(5, 30))
        if self._world.happens(0.03, "crashes just after a remedy"):
            self._cluster.crash(request.node)
        await self._hop(request.node)

    async def trouble(self, request):
        return ""

    async def withdraw(self, node):
        pass


class Flash(Service):
    action = SiteAction(command=["flash"], timeout="60s")

    async def run(self, request):
        machine = self._machines[request.node.name]
        await self._worker.hop(machine.name, may_fail=False)
        machine.log("remedy", "flash")
        await self._clock.pause(self._random.uniform(1, 20))
        await self._worker.hop(machine.name, may_fail=False)
        return Ending(int(self._world.happens(0.05)))

    async def find(self, request):
        return None


class Workflows(Service):
    async def clearance(self, asked):
        coordinator = self._cluster.coordinator
        await self._hop(asked.node)
        while not coordinator.catch_up():
            await self._clock.pause(0.5)
        if self._worker.is_dead:
            raise asyncio.CancelledError
        return gates.clear(coordinator.machine.state, asked, self._clock.now)

    async def deliver(self, delivery):
        await self._hop(delivery.assignment.node)
        if self._world.happens(0.03, "messages doubled"):
            self._clock.after(self._random.uniform(0, 30), self._cluster.deliver, delivery)
        arrived = self._cluster.deliver(delivery)
        await self._hop(delivery.assignment.node)
        return arrived

    async def remediation_runs(self, node):
        return node in self._cluster.remediations
