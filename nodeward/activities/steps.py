"""What the steps of a remediation share: retries through an outage, and the last checks."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from math import inf

from temporalio import activity

from nodeward import names
from nodeward.activities.job_owners import JobOwners
from nodeward.activities.memo import Memo
from nodeward.activities.metrics_probe import metrics_trouble
from nodeward.adapters.metrics.base import Metrics
from nodeward.adapters.schedulers.base import Scheduler
from nodeward.adapters.schedulers.extras import extras_of
from nodeward.adapters.temporal.workflows import Workflows
from nodeward.errors import ServiceError
from nodeward.model.nodes import Node
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import Step
from nodeward.model.wording import moment
from nodeward.policies.coordinator.gates import left_alone
from nodeward.policies.machine import HEARTBEAT_TIMEOUT, LONG_WAIT_HEARTBEAT_TIMEOUT, SHORT_WAIT
from nodeward.policies.records import as_type
from nodeward.policies.remediation.activities import Outcome, Result, StepWaits, Target

_FIRST_REPORT_AFTER, _REPORT_EVERY = 1.5, 0.5
_RETRY_AFTER = 1.0
_BEATS_PER_TIMEOUT = 4


REPLACED = Outcome(Result.REFUSED, reason=Reason("NodeGone"))


@asynccontextmanager
async def heartbeating(*details: object) -> AsyncIterator[None]:
    """Heartbeats let Temporal find a dead worker, and let a cancellation reach a live one."""
    every = _heartbeat_timeout() / _BEATS_PER_TIMEOUT

    async def beat() -> None:
        while True:
            # Each one is a write in Temporal, and most activities end before their first.
            await asyncio.sleep(every)
            activity.heartbeat(*details)

    task = asyncio.create_task(beat())
    try:
        yield
    finally:
        task.cancel()


def long_wait_begins() -> float:
    """When a wait must return, to be started again with the few heartbeats of a long one."""
    return time.time() + SHORT_WAIT if _heartbeat_timeout() < LONG_WAIT_HEARTBEAT_TIMEOUT else inf


def on_this_clock(at: float) -> float:
    """A time that the workflow gave, on the monotonic clock. Call it as the activity starts."""
    return time.monotonic() + at - activity.info().started_time.timestamp() if at else inf


def _heartbeat_timeout() -> float:
    timeout = activity.info().heartbeat_timeout
    return timeout.total_seconds() if timeout else HEARTBEAT_TIMEOUT


class WaitReporter:
    """Tells the workflow what a running step waits for. A very short wait is not reported."""

    def __init__(self, memo: Memo | None = None) -> None:
        self.reason: Reason | None = None
        # What the workflow shows when it starts the step.
        self.at_start: Reason | None = None
        self.memo = memo or Memo()

    def say(self, reason: Reason) -> None:
        self.reason = reason


async def through_outages(
    target: Target,
    attempt: Callable[[], Awaitable[Outcome]],
    reporter: WaitReporter,
    longest_pause: float = _RETRY_AFTER,
) -> Outcome:
    """Run `attempt`, and run it again through any outage until the step's deadline."""
    pause = _RETRY_AFTER
    while True:
        try:
            return await attempt()
        except ServiceError as error:
            if time.time() + pause > target.deadline:
                return Outcome(Result.UNKNOWN, str(error))
            reporter.say(Reason("ServiceDown", detail=str(error)))
            await asyncio.sleep(pause)
            pause = min(2 * pause, longest_pause)


class StepActivities:
    def __init__(
        self,
        scheduler: Scheduler,
        workflows: Workflows,
        metrics: Metrics | None = None,
        owners: JobOwners | None = None,
    ) -> None:
        self._scheduler, self._workflows, self._metrics = scheduler, workflows, metrics
        self._extras, self._owners = extras_of(scheduler), owners or JobOwners()

    async def _persist(
        self,
        target: Target,
        attempt: Callable[[WaitReporter], Awaitable[Outcome]],
        longest_pause: float = _RETRY_AFTER,
    ) -> Outcome:
        async with self._reporting(target) as reporter:
            return await through_outages(
                target, partial(attempt, reporter), reporter, longest_pause
            )

    @asynccontextmanager
    async def _reporting(self, target: Target) -> AsyncIterator[WaitReporter]:
        info = activity.info()
        reporter = WaitReporter(*(as_type(Memo, one) for one in info.heartbeat_details))

        async def report() -> None:
            await asyncio.sleep(_FIRST_REPORT_AFTER)
            # An earlier try may have said something else.
            said = reporter.at_start if info.attempt == 1 else None
            while True:
                pause = _REPORT_EVERY
                if (reason := reporter.reason) and reason != said:
                    waits = StepWaits(target.plan, reason, info.activity_type)
                    with suppress(ServiceError):
                        await self._workflows.signal_remediation(
                            target.node, names.STEP_WAITS, waits
                        )
                        # Each report adds events to two histories, so they are spaced out.
                        said, pause = reason, 4 * _REPORT_EVERY
                await asyncio.sleep(pause)

        reporting = asyncio.create_task(report())
        try:
            async with heartbeating(reporter.memo):
                yield reporter
                await self._owners.stored(target.node)
        finally:
            reporting.cancel()

    async def _may_disturb(self, target: Target, step: Step) -> Node | Outcome:
        """The node, freshly read, or why it must be left alone."""
        # This can take seconds, so it comes before the checks that must be fresh.
        trouble = await metrics_trouble(self._metrics)
        node, refusal = await asyncio.gather(
            self._scheduler.read(target.node), self._cleared(target, step, trouble)
        )
        if node is None or node.uid != target.uid:
            return REPLACED
        unfinished = None if step is Step.DRAIN else unfinished_action(node, target, step)
        return refusal or not_ours(node, target) or unfinished or new_boot(node, target) or node

    async def _cleared(self, target: Target, step: Step, trouble: str = "") -> Outcome | None:
        if 0 < target.approved_until < time.time():
            return Outcome(Result.REFUSED, reason=Reason("ApprovalTooOld"))
        asked = target.clearance_for(step, trouble)
        if step is Step.UNCORDON:
            refusal = await self._workflows.clearance(asked)
        else:
            # The switch is read afresh: a stop must not depend on a watch being up to date.
            both = self._workflows.clearance(asked), self._scheduler.read_switch()
            refusal, switch = await asyncio.gather(*both)
            if refusal and refusal.code == "WatchBroken":
                # It soon passes. A refusal would give the slot of a drained node to another.
                raise ServiceError(f"The list of nodes is out of date. {refusal.params['detail']}")
            if switch and not refusal:
                refusal = Reason("PausedByConfigMap", detail=switch)
        return Outcome(Result.REFUSED, reason=refusal) if refusal else None


def new_boot(node: Node, target: Target) -> Outcome | None:
    """An empty boot ID is a kubelet that has not reported, and proves nothing."""
    if node.boot_id and node.boot_id != target.boot_id:
        return Outcome(Result.BOOTED, at=time.time(), boot_id=node.boot_id)
    return None


def unfinished_action(node: Node, target: Target, step: Step) -> Outcome | None:
    """This holds even where a reset has made the workflow forget the action."""
    now = time.time()
    for intent in node.action_intents(target.incident):
        if intent.name != step and intent.forbids_remedies(target.attempt, now):
            how = (
                f"may run until {moment(intent.until)}"
                if intent.may_run(now)
                else "did not succeed"
            )
            return Outcome(Result.UNKNOWN, f"the action {intent.name} {how}")
    return None


def not_ours(node: Node, target: Target) -> Outcome | None:
    if reason := left_alone(node.opted_out, node.busy):
        return Outcome(Result.REFUSED, reason=reason)
    is_closed = node.cordoned or (target.one_gpu and node.gpu_is_tainted)
    if is_closed and node.is_held_for(target.incident):
        return None
    return Outcome(Result.REFUSED, reason=Reason("NotCordoned"))
