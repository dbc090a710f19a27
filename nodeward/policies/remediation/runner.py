"""What every step needs: starting its activity, waiting, and the approval and the permit."""

from collections.abc import Callable
from typing import Literal

from nodeward.faults.bundle import DiagnosticBundle
from nodeward.model.audit import Action
from nodeward.model.incidents import Phase
from nodeward.model.planned import Outcome as WorkOutcome
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import Step
from nodeward.policies.machine import SHORT_WAIT, Activity, Commands, Input
from nodeward.policies.notifications.owners import cause_for_owners
from nodeward.policies.remediation import activities, approvals, transitions
from nodeward.policies.remediation.activities import Outcome, Result, Target
from nodeward.policies.remediation.state import ON_ONE_GPU, READING_LASTS, RemediationState, Wait

TASK = "step"


class Runner:
    """For one decision. A step either starts an activity, waits, or changes the next step."""

    def __init__(self, state: RemediationState, out: Commands) -> None:
        self.state, self._out = state, out

    @property
    def now(self) -> float:
        return self._out.now

    def start(
        self, activity: Activity[Input], asked: Input, summary: str, waited: float = 0.0
    ) -> None:
        self.state.step_waits = False
        self._out.start(TASK, activity, asked, summary, waited)

    def read_metrics(self, activity: Activity[Input], asked: Input, summary: str) -> None:
        """With no Prometheus to wait for, the activity can skip the task queue."""
        self.state.step_waits = False
        self._out.start(TASK, activity, asked, summary, local=not self.state.assignment.has_metrics)

    def watch(self, activity: Activity[Input], asked: Input, summary: str) -> None:
        """For an activity that only reads, and so loses only time if its worker dies."""
        waited = SHORT_WAIT if self.state.assignment.is_one_of_many else 0.0
        self.start(activity, asked, summary, waited)

    def wait(
        self,
        on: Literal["permit", "approval", "coordinator", "cordon", "time"],
        until: float | None = None,
        summary: str = "",
    ) -> None:
        self.state.wait = Wait(on, until, summary)

    def target(self, timeout: float) -> Target:
        """The deadline is set once, however often the step is entered."""
        self.state.deadline = self.state.deadline or self.now + timeout
        return self.target_until(self.state.deadline)

    def target_until(self, deadline: float) -> Target:
        state, its = self.state, self.state.assignment
        about = its.node, its.uid, its.incident, state.boot_id
        stay = its.drain.leave_in_place, state.hung
        drains = state.step in (Step.DRAIN, Step.FORCE_DRAIN)
        cause = cause_for_owners(state.faults, its.work) if drains else None
        one_gpu = state.one_gpu if state.step in ON_ONE_GPU else None
        course = deadline, state.plan, state.committed
        return Target(
            *(*about, *course, *stay, one_gpu, its.attempt),
            cause=cause,
            approved_until=approvals.ends_at(state, deadline),
            work_failed=state.work_outcome is WorkOutcome.FAILED,
            gone=state.read_as_gone if self.now < state.read_again_at + READING_LASTS else [],
        )

    def is_permitted(self, step: Step) -> bool:
        """If not, the approval or the permit is being waited for."""
        state = self.state
        if not self.is_approved(step):
            return False
        state.wants_permit = None if state.has_permit else step
        if state.wants_permit:
            state.deadline = None
            state.enter(Phase.QUEUED, Reason("AwaitingPermit", step=step))
            self.wait("permit")
        return state.has_permit

    def is_approved(self, step: Step) -> bool:
        state = self.state
        if not approvals.is_lacking(state, step, self.now):
            state.approval = None
            return True
        # Nobody is asked before they can be told what is broken, and what approving costs.
        if not state.approval and self.collect_evidence():
            return False
        # The drain has just listed the jobs itself.
        if state.approval or state.drained or step is Step.DRAIN:
            self.ask_for_approval(step)
        else:
            self.list_jobs()
        return False

    def ask_for_approval(self, step: Step) -> None:
        asked = approvals.ask(self.state, step, self.now)
        self.wait("approval", asked.next_due, f"Approval to {step}")

    def collect_evidence(self) -> bool:
        """Collect once for each boot, repair and set of faults. False: that has been done."""
        state, now, collector = self.state, self.now, self.state.assignment.collector
        is_healthy = state.has_no_fault and state.step is not Step.TICKET
        if is_healthy or state.collected_for == [*state.occasion, *sorted(state.faults)]:
            return False
        first = min((evidence.since for evidence in state.faults.values()), default=0.0)
        asked = activities.CollectInput(
            state.assignment.node,
            sorted(state.faults),
            state.gpus,
            first if first and not state.bundles else now,
            collector,
            f"{state.assignment.incident} {now}",
            now + (collector.timeout if collector else 0.0),
        )
        if collector:
            state.needs_cleanup, state.reason = True, Reason("AwaitingCollector", until=asked.until)
        (self.start if collector else self.read_metrics)(
            activities.COLLECT, asked, "Collect the evidence"
        )
        return True

    def collected(self, asked: activities.CollectInput, bundle: DiagnosticBundle) -> None:
        state = self.state
        state.bundles = [*state.bundles[:1], bundle]
        state.collected_for = [*state.occasion, *asked.faults]

    def list_jobs(self, retry_for: float = 0.0) -> None:
        target, deadlines = self.target_until(self.now + retry_for), self.state.deadlines(self.now)
        self.start(activities.LIST_JOBS, activities.JobsInput(target, deadlines), "List the jobs")

    def stopped_short(
        self,
        outcome: Outcome,
        failure: Reason,
        on_failure: Callable[[RemediationState, Reason, float], None],
    ) -> None:
        state, now = self.state, self.now
        if outcome.result is Result.BOOTED:
            at = transitions.start_of_boot(state, outcome.boot_id, outcome.at)
            transitions.booted(state, outcome.boot_id, at, now, by_us=False)
        elif outcome.result is Result.REFUSED:
            state.note(now, Action.HELD_BACK, Reason("HeldBack", outcome.reason))
            state.return_permit()
            self.pause(Phase.QUEUED, outcome.reason)
        elif outcome.result is Result.FAILED:
            on_failure(state, failure, now)
        else:
            transitions.escalate(state, failure, now)

    def pause(self, phase: Phase, reason: Reason | None) -> None:
        """Give the coordinator time to learn what the step has just found."""
        self.state.enter(phase, reason)
        self.wait("time", self.now + 0.5, "Let the coordinator catch up")
