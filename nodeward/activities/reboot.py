"""Sends one reboot, and watches for the boot that proves it."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, replace

from temporalio import activity

from nodeward.activities.steps import (
    REPLACED,
    Outcome,
    Result,
    StepActivities,
    Target,
    Voice,
    new_boot,
    not_ours,
)
from nodeward.adapters.power.base import NotSentError, Rebooter, RebootRequest
from nodeward.adapters.schedulers.base import Scheduler
from nodeward.adapters.temporal.workflows import Workflows
from nodeward.errors import ServiceError
from nodeward.policies.nodes import Node, RebootIntent
from nodeward.policies.runbooks import Step
from nodeward.policies.wording import moment

_ASK_DRIVER_EVERY = 30.0


@dataclass(frozen=True, slots=True)
class RebootInput:
    target: Target
    attempt: int
    timeout: float


@dataclass(frozen=True, slots=True)
class AwaitBootInput:
    target: Target
    sent_at: float
    # What went wrong with the request, if anything did. It may have worked all the same.
    trouble: str


class RebootActivities(StepActivities):
    def __init__(self, scheduler: Scheduler, workflows: Workflows, rebooter: Rebooter) -> None:
        super().__init__(scheduler, workflows)
        self._rebooter = rebooter

    @activity.defn(name="reboot")
    async def reboot(self, asked: RebootInput) -> Outcome:
        """DONE means that a reboot may be under way, and that `awaitBoot` must follow."""
        unsent: list[RebootIntent] = []
        return await self._persist(asked.target, lambda voice: self._reboot(asked, unsent, voice))

    @activity.defn(name="awaitBoot")
    async def await_boot(self, asked: AwaitBootInput) -> Outcome:
        return await self._persist(asked.target, lambda voice: self._await_boot(asked, voice))

    @activity.defn(name="withdrawReboot")
    async def withdraw(self, target: Target) -> Outcome:
        async def attempt(_: Voice) -> Outcome:
            await self._rebooter.withdraw(target.node)
            return Outcome(Result.DONE)

        return await self._persist(target, attempt)

    async def _reboot(
        self, asked: RebootInput, unsent: list[RebootIntent], voice: Voice
    ) -> Outcome:
        """`unsent` holds the intents that this very call wrote, and so knows were never sent."""
        target = asked.target
        while True:
            node = await self._scheduler.read(target.node)
            if node is None or node.uid != target.uid:
                return REPLACED
            earlier = node.reboot_intent
            if earlier in unsent or (earlier and earlier.incident != target.incident):
                earlier = None
            if booted := new_boot(node, target):
                return replace(booted, result=Result.DONE, at=earlier.at) if earlier else booted
            if earlier and (settled := await self._follow_earlier(asked, node, earlier)):
                return settled
            if refusal := await self._guard(target, node):
                return refusal
            unsent.append(RebootIntent(target.incident, asked.attempt, node.boot_id, time.time()))
            # This write fails if the node has changed at all since it was checked.
            if await self._scheduler.record_reboot(node, unsent[-1]):
                voice.say("The reboot request to be sent.")
                return await self._send(asked, unsent.pop())

    async def _follow_earlier(
        self, asked: RebootInput, node: Node, earlier: RebootIntent
    ) -> Outcome | None:
        """A reboot was, or may have been, sent before. None: a person has asked for another."""
        same_attempt = earlier.attempt == asked.attempt
        if earlier.boot_id != asked.target.boot_id:
            return Outcome(Result.FAILED, "it has had its one reboot") if same_attempt else None
        if time.time() > earlier.at + asked.timeout:
            return Outcome(Result.DONE, at=earlier.at) if same_attempt else None
        if self._rebooter.repeatable and not await self._guard(asked.target, node):
            return await self._send(asked, earlier)
        return Outcome(
            Result.DONE, "it may have been sent before, so it is not sent again", earlier.at
        )

    async def _guard(self, target: Target, node: Node) -> Outcome | None:
        if not node.boot_id:
            return Outcome(
                Result.FAILED, "the node reports no boot ID, so no reboot could be proven"
            )
        if refusal := not_ours(node, target) or await self._cleared(target, Step.REBOOT):
            return refusal
        if any(pod.must_leave for pod in await self._scheduler.pods(target.node)):
            return Outcome(Result.NOT_EMPTY)
        return None

    async def _send(self, asked: RebootInput, intent: RebootIntent) -> Outcome:
        try:
            await self._rebooter.send(
                RebootRequest(asked.target.node, intent.boot_id, intent.at + asked.timeout)
            )
        except NotSentError as error:
            await self._forget(asked.target)
            return Outcome(Result.FAILED, str(error))
        except ServiceError as error:
            # A link that drops as the machine goes down looks just like a failure.
            return Outcome(Result.DONE, str(error), intent.at)
        return Outcome(Result.DONE, at=intent.at)

    async def _forget(self, target: Target) -> None:
        """Nothing was sent, so a person's retry need not wait for it."""
        with suppress(ServiceError):
            if node := await self._scheduler.read(target.node):
                await self._scheduler.record_reboot(node, None)

    async def _await_boot(self, asked: AwaitBootInput, voice: Voice) -> Outcome:
        target, trouble = asked.target, asked.trouble
        request = RebootRequest(target.node, target.boot_id, target.deadline)
        with self._scheduler.inventory.changes(target.node) as changes:
            node = self._scheduler.inventory.nodes.get(target.node)
            while not (booted := _booted(node, asked)):
                because = f" ({trouble})" if trouble else ""
                if (left := target.deadline - time.time()) <= 0:
                    booted = _booted(await self._scheduler.read(target.node), asked)
                    return booted or Outcome(Result.FAILED, f"no new boot ID appeared{because}")
                voice.say(f"A new boot ID, until {moment(target.deadline)}{because}.")
                try:
                    node = await asyncio.wait_for(changes.get(), min(left, _ASK_DRIVER_EVERY))
                except TimeoutError:
                    with suppress(ServiceError):
                        trouble = await self._rebooter.trouble(request) or asked.trouble
        return booted


def _booted(node: Node | None, asked: AwaitBootInput) -> Outcome | None:
    booted = node and node.uid == asked.target.uid and new_boot(node, asked.target)
    if not node or not booted:
        return None
    # If nobody was watching when it came back, a fault since then must not pass for an old one.
    # Kubernetes keeps whole seconds.
    back_at = node.ready_since + 1
    was_missed = node.ready and asked.sent_at < node.ready_since and back_at < booted.at
    return replace(booted, at=back_at) if was_missed else booted
