"""Runs a step's activity, within the step's deadline and the case's latest orders."""

from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Any, Protocol, TypeVar

from temporalio import workflow

from nodeward.activities.steps import Outcome, Result, Target
from nodeward.model.audit import Action
from nodeward.model.incidents import Phase
from nodeward.policies.remediation import transitions
from nodeward.policies.remediation.state import RemediationState
from nodeward.workflows.shared import HEARTBEAT_TIMEOUT, KEEP_TRYING, abandon

Asked = TypeVar("Asked")
Answer = TypeVar("Answer")
Activity = Callable[[Any, Asked], Awaitable[Answer]]


class ChangeOfCourse(Exception):  # noqa: N818 - it is no error
    """New orders have overtaken the step that was under way."""


class Wait(Protocol):
    async def __call__(
        self, done: Callable[[], bool], deadline: float = ..., summary: str = ...
    ) -> None: ...


class Runner:
    def __init__(self, case: RemediationState, wait: Wait) -> None:
        self.case, self.wait = case, wait

    def target(self, timeout: float) -> Target:
        """The deadline is set once, however often the step is entered."""
        self.case.deadline = self.case.deadline or workflow.time() + timeout
        return self.target_until(self.case.deadline)

    def target_until(self, deadline: float) -> Target:
        case, assignment = self.case, self.case.assignment
        return Target(
            assignment.node, assignment.uid, assignment.incident, case.boot_id, deadline, case.plan
        )

    def start(
        self, step: Activity[Asked, Answer], asked: Asked, summary: str
    ) -> workflow.ActivityHandle[Answer]:
        """Start a step that nothing interrupts."""
        return workflow.start_activity_method(
            step,
            asked,
            # A step keeps its own deadline, and the heartbeat finds a dead worker.
            start_to_close_timeout=timedelta(days=365),
            heartbeat_timeout=HEARTBEAT_TIMEOUT,
            retry_policy=KEEP_TRYING,
            summary=summary,
        )

    async def run(self, step: Activity[Asked, Answer], asked: Asked, summary: str) -> Answer:
        """Run a step that new orders may cut short."""
        handle = self.start(step, asked, summary)
        try:
            await self.wait(handle.done)
        except ChangeOfCourse:
            abandon(handle)
            raise
        return handle.result()

    async def stopped_short(
        self,
        outcome: Outcome,
        failure: str,
        on_failure: Callable[[RemediationState, str, float], None],
    ) -> None:
        case, now = self.case, workflow.time()
        if outcome.result is Result.BOOTED:
            transitions.booted(case, outcome.boot_id, outcome.at, now, by_us=False)
        elif outcome.result is Result.REFUSED:
            case.note(now, Action.HELD_BACK, f"Held back. {outcome.detail}")
            case.return_permit()
            await self.breathe(Phase.QUEUED, outcome.detail)
        elif outcome.result is Result.FAILED:
            on_failure(case, f"{failure}: {outcome.detail}.", now)
        else:
            transitions.escalate(case, f"{failure}: {outcome.detail}.", now)

    async def breathe(self, phase: Phase, waiting_for: str) -> None:
        """Give the coordinator time to learn what the step has just found."""
        self.case.enter(phase, waiting_for)
        await self.wait(lambda: False, workflow.time() + 0.5, "Let the coordinator catch up")
