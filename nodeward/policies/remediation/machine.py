"""A remediation's decisions: apply the events, then go on until the step has to wait."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf

from nodeward.model.incidents import Phase
from nodeward.model.protocol import Command, Complete, ContinueAsNew
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import RETURN_TO_SERVICE, Step
from nodeward.policies.machine import ActivityEnded, Commands, RunStarted, SignalEnded, TimerFired
from nodeward.policies.messages import Assignment
from nodeward.policies.notifications import outbox
from nodeward.policies.remediation import (
    activities,
    approvals,
    forms,
    planned,
    rechecks,
    reporting,
    runner,
    silences,
    steps,
    tickets,
    transitions,
)
from nodeward.policies.remediation.review import review
from nodeward.policies.remediation.runner import Runner
from nodeward.policies.remediation.state import RemediationState

Event = (
    Assignment
    | activities.StepWaits
    | forms.FormSent
    | RunStarted
    | TimerFired
    | ActivityEnded
    | SignalEnded
)

# No runbook changes its step this often without waiting for something.
_MOST_TRANSITIONS = 100


class Remediation:
    """It does no I/O and reads no clock."""

    def __init__(self, state: RemediationState) -> None:
        self.state = state

    def decide(self, events: Sequence[Event], now: float) -> list[Command]:
        out = Commands(self.state.pending, now)
        for event in events:
            self.apply(event, out)
        self._advance(out)
        return self._finish(out)

    def give_up(self, events: Sequence[Event], error: str, now: float) -> list[Command]:
        """`decide` keeps raising. Drop the step's result, free the slot, and call a person."""
        state, out = self.state, Commands(self.state.pending, now)
        step = out.running(runner.TASK)
        if step and step.name in (activities.WITHDRAW_REBOOT.name, activities.CLEAN_UP.name):
            step = None
        for event in events:
            if isinstance(event, ActivityEnded) and step and event.id == step.id:
                out.activity_ended(event)
            else:
                self.apply(event, out)
        if step:
            steps.result_lost(state, step.name)
            out.cancel(runner.TASK)
        self._take_assignment()
        # Mark the commands as read: the coordinator offers no retry while one is unread.
        state.last_command = max(
            [state.last_command, *(c.number for c in state.assignment.commands)]
        )
        if state.assignment.closed and not state.closed:
            review(state, now)
        elif not state.closed:
            transitions.step_raised(state, error, now)
            # Evidence is not collected first, since that may be what raises.
            steps.open_ticket(Runner(state, out))
            steps.await_person(Runner(state, out))
        if state.has_cleanup_left and not out.running(runner.TASK):
            state.wait = None
            steps.enter_next(Runner(state, out))
        return self._finish(out)

    def apply(self, event: Event, out: Commands) -> None:
        state = self.state
        match event:
            case Assignment():
                self._assigned(event)
            case activities.StepWaits():
                self._step_waits(event, out)
            case forms.FormSent():
                forms.pass_on(state.assignment, event, out)
            case RunStarted():
                out.run_started(event)
                state.reported = None
            case TimerFired():
                out.timer_fired(event)
            case SignalEnded():
                reporting.report_ended(state, event, out)
            case ActivityEnded():
                self._activity_ended(out.activity_ended(event), event, out)

    def _step_waits(self, waits: activities.StepWaits, out: Commands) -> None:
        state, running = self.state, out.running(runner.TASK)
        # The signal may come after its activity has ended.
        if running and waits.plan == state.plan and waits.activity in (running.name, ""):
            state.reason, state.step_waits = waits.reason, True

    def _assigned(self, new: Assignment) -> None:
        state = self.state
        latest = state.unread or state.assignment
        if new.number <= max(latest.number, (state.successor or latest).number):
            return
        if new.incident == latest.incident:
            state.unread = new
            if state.assignment.heard and not new.heard:
                state.reported = None
        elif not new.closed:
            state.successor = new
            state.unread = replace(latest, number=new.number, closed=Reason("Superseded"))

    def _activity_ended(self, task: str, ended: ActivityEnded, out: Commands) -> None:
        state = self.state
        if task == runner.TASK and not ended.error:
            steps.ON_RESULT[ended.activity](Runner(state, out), ended.input, ended.result)
        elif task == runner.TASK and not ended.interrupted:
            steps.activity_failed(Runner(state, out), ended)
        elif task == outbox.TASK:
            state.outbox.posted(out, ended)
        elif task == tickets.WATCH:
            tickets.watch_ended(state, ended, out.now)
        elif task == silences.TASK:
            silences.silence_ended(state, out, ended)
        elif task.startswith(forms.TASK_PREFIX):
            forms.answer(task, ended, state.assignment.node, out)

    def _advance(self, out: Commands) -> None:
        state, now = self.state, out.now
        running = out.running(runner.TASK)
        if running and running.must_finish:
            return
        if state.unread and (running or state.wait):
            before = _course(state)
            self._take_assignment()
            review(state, now)
            if _course(state) != before:
                out.cancel(runner.TASK)
                state.wait = None
        for _ in range(_MOST_TRANSITIONS):
            if out.running(runner.TASK) or not self._wait_is_over(out):
                return
            self._take_assignment()
            review(state, now)
            if state.closed and not state.has_cleanup_left:
                return
            planned.track(state)
            steps.enter_next(Runner(state, out))
        raise RuntimeError(f"the step {state.step} neither waits nor ends")

    def _wait_is_over(self, out: Commands) -> bool:
        state = self.state
        if not (wait := state.wait):
            return True
        is_met = {
            "permit": state.has_permit,
            "approval": state.approval is None,
            "cordon": not state.needs_cordon,
            "coordinator": wait.on == "coordinator" and state.is_reported,
        }.get(wait.on)
        if not is_met and (until := wait.until or inf) > out.now:
            out.wake(until, wait.summary)
            return False
        state.wait = None
        if wait.on == "approval" and state.approval:
            approvals.remind_or_expire(state, state.approval, out.now)
        return True

    def _take_assignment(self) -> None:
        state = self.state
        if unread := state.unread:
            rechecks.outdate_reading(state, unread)
            # A dismissal says nothing else, and the timeline still needs the last real assignment.
            dismissed = replace(state.assignment, number=unread.number, closed=unread.closed)
            state.assignment, state.unread = dismissed if unread.closed else unread, None

    def _finish(self, out: Commands) -> list[Command]:
        """Keep the coordinator, the tracker and Alertmanager up to date, and end when all are."""
        state = self.state
        planned.track(state)
        reporting.report(state, out)
        state.outbox.post_next(out)
        tickets.keep_watching(state, out)
        silences.keep_silent(state, out)
        is_done = state.closed and not state.has_cleanup_left and state.is_reported
        if is_done and not state.pending.must_finish:
            if state.successor:
                self.state = transitions.new_remediation(state.successor)
                self.state.outbox, self.state.silenced = state.outbox.undelivered(), state.silenced
                self.state.pending, self.state.reports = state.pending, state.reports
                self.state.audit_entries = state.audit_entries
                return [*out.finish(), ContinueAsNew()]
            if not (state.outbox.waiting or state.silenced):
                return [*out.finish(), Complete(state.notes[-1].reason)]
        return out.finish()


def _course(state: RemediationState) -> object:
    """If a new assignment changes any of this, the running step is cancelled and begun again."""
    verifying = state.step in RETURN_TO_SERVICE
    firing = [evidence.key for evidence in state.unexplained or state.lingering]
    # A worse fault, or a new policy, may give the jobs less time.
    waits = state.phase in (Phase.AWAITING_JOBS, Phase.AWAITING_APPROVAL)
    rules = (
        state.step is Step.DRAIN and waits and (state.assignment.drain, state.deadlines(0).damage)
    )
    orders = state.wait and state.assignment.checks
    return state.plan, rules, verifying and (sorted(state.faults), firing, orders)
