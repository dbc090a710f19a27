"""Sends one reboot, power cycle or replacement, and watches for the boot that proves it."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace

from temporalio import activity

from nodeward.activities.shutdown import finish_despite_shutdown
from nodeward.activities.steps import REPLACED, StepActivities, WaitReporter, new_boot, not_ours
from nodeward.adapters.power.base import NotSentError, Rebooter, RebootRequest
from nodeward.adapters.schedulers.base import Scheduler
from nodeward.adapters.temporal.workflows import Workflows
from nodeward.errors import ServiceError
from nodeward.faults.boots import kernel_start
from nodeward.model.nodes import Node, RebootIntent
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import Step
from nodeward.model.wording import listing
from nodeward.policies.remediation.activities import (
    AwaitBootInput,
    Outcome,
    RebootInput,
    Result,
    Target,
)

_ASK_DRIVER_EVERY = 30.0


class RebootActivities(StepActivities):
    def __init__(
        self, scheduler: Scheduler, workflows: Workflows, drivers: Mapping[Step, Rebooter]
    ) -> None:
        super().__init__(scheduler, workflows)
        self._drivers = drivers

    @activity.defn(name="reboot")
    async def reboot(self, asked: RebootInput) -> Outcome:
        """DONE means that the remedy may be under way, and that `awaitBoot` must follow."""
        if asked.remedy not in self._drivers:
            return Outcome(Result.FAILED, f"the cluster's config has no {asked.remedy} section")
        unsent: list[RebootIntent] = []
        return await self._persist(
            asked.target, lambda reporter: self._reboot(asked, unsent, reporter)
        )

    @activity.defn(name="awaitBoot")
    async def await_boot(self, asked: AwaitBootInput) -> Outcome:
        return await self._persist(asked.target, lambda reporter: self._await_boot(asked, reporter))

    @activity.defn(name="withdrawReboot")
    async def withdraw(self, target: Target) -> Outcome:
        async def attempt(_: WaitReporter) -> Outcome:
            await self._drivers[Step.REBOOT].withdraw(target.node)
            return Outcome(Result.DONE)

        return await self._persist(target, attempt)

    async def _reboot(
        self, asked: RebootInput, unsent: list[RebootIntent], reporter: WaitReporter
    ) -> Outcome:
        """`unsent` holds the intents that this call wrote, and knows were never sent."""
        target = asked.target
        while True:
            node = await self._scheduler.read(target.node)
            if node is None or node.uid != target.uid:
                return REPLACED
            earlier = node.reboot_intent
            if earlier in unsent or (earlier and earlier.incident != target.incident):
                earlier = None
            if booted := new_boot(node, target):
                ours = earlier and _covers(earlier, asked)
                return Outcome(Result.DONE, at=earlier.at) if earlier and ours else booted
            if earlier and (settled := await self._follow_earlier(asked, node, earlier)):
                return settled
            if refusal := await self._guard(asked, node):
                return refusal
            now = time.time()
            unsent.append(
                RebootIntent(target.incident, asked.attempt, asked.rung, node.boot_id, now)
            )
            if sent := await finish_despite_shutdown(self._commit(asked, node, unsent, reporter)):
                return sent

    async def _commit(
        self, asked: RebootInput, node: Node, unsent: list[RebootIntent], reporter: WaitReporter
    ) -> Outcome | None:
        # This write fails if the node has changed at all since it was checked.
        if not await self._scheduler.record_reboot(node, unsent[-1]):
            return None
        reporter.say(Reason("SendingRemedy", step=asked.remedy))
        return await self._send(asked, node, unsent.pop())

    async def _follow_earlier(
        self, asked: RebootInput, node: Node, earlier: RebootIntent
    ) -> Outcome | None:
        """Handle an earlier intent on the node. None means that a new request may be sent."""
        covered = _covers(earlier, asked)
        if earlier.boot_id != asked.target.boot_id:
            return Outcome(Result.FAILED, "the node has had it once already") if covered else None
        if time.time() > earlier.at + asked.timeout:
            return Outcome(Result.DONE, at=earlier.at) if covered else None
        repeatable = earlier.rung == asked.rung and self._drivers[asked.remedy].repeatable
        if repeatable and not await self._guard(asked, node):
            return await self._send(asked, node, earlier)
        detail = "it may have been sent before, so it is not sent again"
        return Outcome(Result.DONE, detail, earlier.at)

    async def _guard(self, asked: RebootInput, node: Node) -> Outcome | None:
        target = asked.target
        if not node.boot_id:
            return Outcome(Result.UNKNOWN, "the node reports no boot ID, which would be the proof")
        if asked.remedy is not Step.REBOOT and (twin := self._twin_of(node)):
            return Outcome(Result.UNKNOWN, f"{twin} gives the same BMC address or provider ID")
        if refusal := not_ours(node, target) or await self._cleared(target, asked.remedy):
            return refusal
        given_up = asked.stranded and not node.ready
        pods = target.in_the_way(await self._scheduler.pods(target.node))
        left = [str(pod) for pod in pods if not (given_up and pod.terminating)]
        if left:
            return Outcome(Result.NOT_EMPTY, listing(left))
        return None

    def _twin_of(self, node: Node) -> str:
        """Another node that claims the same machine. It may be running jobs."""
        mine = node.machine
        return next(
            (
                other.name
                for other in self._scheduler.inventory.nodes.values()
                if other.name != node.name
                and (
                    (mine.bmc and other.machine.bmc.lower() == mine.bmc.lower())
                    or (mine.provider_id and other.machine.provider_id == mine.provider_id)
                )
            ),
            "",
        )

    async def _send(self, asked: RebootInput, node: Node, intent: RebootIntent) -> Outcome:
        expires = intent.at + asked.timeout
        request = RebootRequest(
            node.name, intent.boot_id, expires, uid=node.uid, **asdict(node.machine)
        )
        try:
            await self._drivers[asked.remedy].send(request)
        except NotSentError as error:
            # Nothing was sent, so a person's retry need not wait for it.
            with suppress(ServiceError):
                if fresh := await self._scheduler.read(node.name):
                    before = None if node.reboot_intent == intent else node.reboot_intent
                    await self._scheduler.record_reboot(fresh, before)
            return Outcome(Result.FAILED, str(error))
        except ServiceError as error:
            # A link that drops as the machine goes down looks just like a failure.
            return Outcome(Result.DONE, str(error), intent.at)
        return Outcome(Result.DONE, at=intent.at)

    async def _await_boot(self, asked: AwaitBootInput, reporter: WaitReporter) -> Outcome:
        target, trouble = asked.target, asked.trouble
        request = RebootRequest(target.node, target.boot_id, target.deadline)
        with self._scheduler.inventory.changes(target.node) as changes:
            node = self._scheduler.inventory.nodes.get(target.node)
            down_at = 0.0
            while not (booted := _booted(node, asked)):
                down_at = (down_at or time.time()) if node and not node.ready else 0.0
                because = f" ({trouble})" if trouble else ""
                if (left := target.deadline - time.time()) <= 0:
                    booted = _booted(await self._scheduler.read(target.node), asked)
                    return booted or Outcome(Result.FAILED, f"no new boot ID appeared{because}")
                if asked.remedy is Step.REPLACE:
                    reporter.say(Reason("AwaitingDeletion", until=target.deadline, detail=trouble))
                else:
                    reporter.say(Reason("AwaitingBoot", until=target.deadline, detail=trouble))
                try:
                    node = await asyncio.wait_for(changes.get(), min(left, _ASK_DRIVER_EVERY))
                except TimeoutError:
                    with suppress(ServiceError):
                        if driver := self._drivers.get(asked.remedy):
                            trouble = await driver.trouble(request) or asked.trouble
        return replace(booted, at=kernel_start(down_at, booted.at)) if down_at else booted


def _covers(earlier: RebootIntent, asked: RebootInput) -> bool:
    """Whether this remedy was tried. A higher rung, or a person's retry, is a new try."""
    return (earlier.attempt, earlier.rung) >= (asked.attempt, asked.rung)


def _booted(node: Node | None, asked: AwaitBootInput) -> Outcome | None:
    booted = node and node.uid == asked.target.uid and new_boot(node, asked.target)
    if not node or not booted:
        return None
    # If no worker saw the boot, date it by Ready, so that a later fault counts as new.
    # Kubernetes keeps whole seconds.
    back_at = node.ready_since + 1
    was_missed = node.ready and asked.sent_at < node.ready_since and back_at < booted.at
    return replace(booted, at=back_at) if was_missed else booted
