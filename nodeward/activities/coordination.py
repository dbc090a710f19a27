"""What the coordinator does in the world: cordons, and keeping in touch with the remediations."""

import asyncio
import logging
import time

from temporalio import activity

from nodeward.activities.parallel import in_parallel
from nodeward.activities.steps import heartbeating
from nodeward.adapters.schedulers.base import Scheduler
from nodeward.adapters.temporal.workflows import Workflows
from nodeward.errors import ServiceError
from nodeward.model.wording import one_line
from nodeward.policies.coordinator.activities import CORDON_FOR
from nodeward.policies.coordinator.cordons import Cordon, Cordoned
from nodeward.policies.coordinator.remediations import Delivery
from nodeward.policies.messages import Answer, Request

log = logging.getLogger(__name__)

_ASK_EVERY = 1.0


class CoordinationActivities:
    def __init__(self, scheduler: Scheduler, workflows: Workflows) -> None:
        self._scheduler, self._workflows = scheduler, workflows

    @activity.defn(name="cordon")
    async def cordon(self, cordons: list[Cordon]) -> list[Cordoned]:
        """The outcomes. A node that there was no time for has none, and is decided on again."""
        return await self._cordon_for(CORDON_FOR, cordons)

    @activity.defn(name="cordonBurst")
    async def cordon_burst(self, cordons: list[Cordon]) -> list[Cordoned]:
        """The coordinator takes commands meanwhile, so a burst keeps asking whether to go on."""
        outcomes: list[Cordoned] = []
        stop_at = time.monotonic() + CORDON_FOR
        async with heartbeating():
            while (left := cordons[len(outcomes) :]) and time.monotonic() < stop_at:
                try:
                    both = self._workflows.burst_stands(), self._scheduler.read_switch()
                    stands, refusal = await asyncio.gather(*both)
                except ServiceError as error:
                    stands, refusal = False, str(error)
                if refusal:
                    return outcomes + [Cordoned(cordon.node, error=refusal) for cordon in left]
                if not stands:
                    break
                outcomes += await self._cordon_for(_ASK_EVERY, left)
        return outcomes

    @activity.defn(name="deliverAssignments")
    async def deliver(self, deliveries: list[Delivery]) -> list[str]:
        """The nodes whose remediation turned out to be gone."""
        arrived = await in_parallel(deliveries, self._workflows.deliver)
        return [d.assignment.node for d, ok in zip(deliveries, arrived, strict=True) if not ok]

    @activity.defn(name="passOnCommand")
    async def pass_on(self, asked: Request) -> Answer:
        """A command that reached a remediation goes to the coordinator, like any other."""
        async with heartbeating():
            return (await self._workflows.request(asked))[0]

    @activity.defn(name="reportRepair")
    async def report_repair(self, asked: Request) -> Answer:
        return await self.pass_on(asked)

    @activity.defn(name="findEndedRemediations")
    async def find_ended(self, incidents: dict[str, str]) -> list[str]:
        async with heartbeating():
            running = await in_parallel(list(incidents), self._workflows.remediation_runs)
        return [node for node, runs in zip(incidents, running, strict=True) if not runs]

    @activity.defn(name="readNodeUids")
    async def read_uids(self, names: list[str]) -> list[str]:
        return [node.uid if node else "" for node in await in_parallel(names, self._scheduler.read)]

    @activity.defn(name="removeStaleHolds")
    async def remove_stale_holds(self, incidents: dict[str, str]) -> list[str]:
        async def remove(name: str) -> bool:
            node = await self._scheduler.read(name)
            if not node or node.cordoned or node.gpu_is_tainted:
                return False
            if not node.is_held_for(incidents[name]):
                return False
            return await self._scheduler.release(node)

        removed = await in_parallel(list(incidents), remove)
        return [name for name, is_removed in zip(incidents, removed, strict=True) if is_removed]

    async def _cordon_for(self, seconds: float, cordons: list[Cordon]) -> list[Cordoned]:
        """They are begun in order, so the outcomes are those of the first so many."""
        stop_at = time.monotonic() + seconds

        async def one(cordon: Cordon) -> Cordoned | None:
            if time.monotonic() > stop_at:
                return None
            try:
                return await self._scheduler.hold(cordon)
            except ServiceError as error:
                return Cordoned(cordon.node, error=str(error))
            except Exception as error:
                # Raising would fail the whole batch, and no permit is sent while one is due.
                log.exception("%s cannot be cordoned.", cordon.node)
                return Cordoned(cordon.node, error=one_line(repr(error)))

        return [outcome for outcome in await in_parallel(cordons, one) if outcome]
