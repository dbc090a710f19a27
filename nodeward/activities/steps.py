"""What the steps of a remediation share: their target, their outcome, and their patience."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from enum import StrEnum

from temporalio import activity

from nodeward import names
from nodeward.adapters.schedulers.base import Scheduler
from nodeward.adapters.schedulers.extras import extras_of
from nodeward.adapters.temporal.workflows import Workflows
from nodeward.errors import ServiceError
from nodeward.model.nodes import Node
from nodeward.model.runbooks import Step
from nodeward.policies.coordinator.gates import Clearance
from nodeward.policies.drain.jobs import Job
from nodeward.policies.drain.pods import Pod

_BEAT = 0.5
_RETRY_AFTER = 1.0


@dataclass(frozen=True, slots=True)
class Target:
    node: str
    uid: str
    incident: str
    boot_id: str
    deadline: float
    # Lets the workflow ignore what a step says after it has been replaced.
    plan: int


class Result(StrEnum):
    DONE = "done"
    # Not now: give the permit back, and ask again.
    REFUSED = "refused"
    BOOTED = "booted"
    NOT_EMPTY = "not-empty"
    # The pods are evicted, but the kubelet is dead and cannot say that they have ended.
    STRANDED = "stranded"
    # Only jobs that are given time are left, and waiting for them needs no permit.
    PATIENT = "patient"
    # Going on would cost more than the engine may decide alone.
    TOO_COSTLY = "too-costly"
    FAILED = "failed"
    # A service did not let the step see or act. That says nothing against the node.
    UNKNOWN = "blind"


@dataclass(frozen=True, slots=True)
class Outcome:
    result: Result
    detail: str = ""
    at: float = 0.0
    boot_id: str = ""
    # The pods that a blocked drain could not move.
    pods: list[Pod] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)
    # The gangs that were sent back to their queues on the way, in words.
    requeued: list[str] = field(default_factory=list)


REPLACED = Outcome(Result.REFUSED, "The node was deleted or replaced.")


@asynccontextmanager
async def heartbeating(every: float = _BEAT) -> AsyncIterator[None]:
    """Heartbeats let Temporal find a dead worker, and let a cancellation reach a live one."""

    async def beat() -> None:
        while True:
            activity.heartbeat()
            await asyncio.sleep(every)

    task = asyncio.create_task(beat())
    try:
        yield
    finally:
        task.cancel()


class WaitReporter:
    """Tells the workflow what a running step waits for. A wait that ends at once goes unsaid."""

    def __init__(self) -> None:
        self.waiting_for = ""

    def say(self, sentence: str) -> None:
        self.waiting_for = sentence


class StepActivities:
    def __init__(self, scheduler: Scheduler, workflows: Workflows) -> None:
        self._scheduler, self._workflows = scheduler, workflows
        self._extras = extras_of(scheduler)

    async def _persist(
        self, target: Target, attempt: Callable[[WaitReporter], Awaitable[Outcome]]
    ) -> Outcome:
        """Run `attempt`, and run it again through any outage until the step's deadline."""
        async with self._speaking(target) as reporter:
            while True:
                try:
                    return await attempt(reporter)
                except ServiceError as error:
                    if time.time() > target.deadline:
                        return Outcome(Result.UNKNOWN, str(error))
                    reporter.say(f"A service to come back. {error}")
                    await asyncio.sleep(_RETRY_AFTER)

    @asynccontextmanager
    async def _speaking(self, target: Target) -> AsyncIterator[WaitReporter]:
        reporter = WaitReporter()

        async def speak() -> None:
            said, pause = "", _BEAT
            while True:
                await asyncio.sleep(pause)
                pause = _BEAT
                if (sentence := reporter.waiting_for) != said:
                    with suppress(ServiceError):
                        await self._workflows.signal_remediation(
                            target.node, names.WAITING, target.plan, sentence
                        )
                        # Each sentence is an event in two histories, so chatter is slowed down.
                        said, pause = sentence, 4 * _BEAT

        speaking = asyncio.create_task(speak())
        try:
            async with heartbeating():
                yield reporter
        finally:
            speaking.cancel()

    async def _may_disturb(self, target: Target, step: Step) -> Node | Outcome:
        """The node as it is this moment, or why it must be left alone."""
        node, refusal = await asyncio.gather(
            self._scheduler.read(target.node), self._cleared(target, step)
        )
        if node is None or node.uid != target.uid:
            return REPLACED
        return refusal or not_ours(node, target) or new_boot(node, target) or node

    async def _cleared(self, target: Target, step: Step) -> Outcome | None:
        asked = Clearance(target.node, target.incident, step)
        if step is Step.UNCORDON:
            refusal = await self._workflows.clearance(asked)
        else:
            # The switch is read afresh: a stop must not depend on a watch being up to date.
            both = self._workflows.clearance(asked), self._scheduler.read_switch()
            refusal = next(filter(None, await asyncio.gather(*both)), "")
        return Outcome(Result.REFUSED, refusal) if refusal else None


def new_boot(node: Node, target: Target) -> Outcome | None:
    """An empty boot ID is a kubelet that has not reported, and proves nothing."""
    if node.boot_id and node.boot_id != target.boot_id:
        return Outcome(Result.BOOTED, at=time.time(), boot_id=node.boot_id)
    return None


def not_ours(node: Node, target: Target) -> Outcome | None:
    if node.hands_off:
        return Outcome(Result.REFUSED, node.hands_off)
    if node.cordoned and node.is_held_for(target.incident):
        return None
    return Outcome(Result.REFUSED, "The node is no longer cordoned by nodeward.")
