"""Which function enters each step, and which takes each activity's result.

A step may be entered again at any time, and goes on from where it stood.
"""

from collections.abc import Callable
from typing import Any

from nodeward.faults.bundle import DiagnosticBundle
from nodeward.model.audit import Action
from nodeward.model.incidents import Question
from nodeward.model.planned import Kind
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import MILD_REMEDIES, REMEDIES, Step
from nodeward.model.wording import one_line
from nodeward.policies.machine import Activity, ActivityEnded
from nodeward.policies.remediation import (
    actions,
    activities,
    approvals,
    checks,
    draining,
    gpu_scope,
    planned,
    rechecks,
    remedies,
    tickets,
    transitions,
    verifying,
)
from nodeward.policies.remediation.activities import JobsInput, Outcome
from nodeward.policies.remediation.runner import Runner
from nodeward.policies.remediation.state import RemediationState


def enter_next(run: Runner) -> None:
    state, timeouts = run.state, run.state.assignment.timeouts
    if state.reboot_to_withdraw and not state.rebooting:
        # If this fails, the request has expired by the time that the activity gives up.
        target = run.target_until(run.now + timeouts.reboot)
        run.start(activities.WITHDRAW_REBOOT, target, "Withdraw the reboot request")
    elif state.needs_cleanup:
        # If this fails, the worker's own cleanup does it.
        target = run.target_until(run.now + timeouts.reset_gpu)
        run.start(activities.CLEAN_UP, target, "Undo what the last step set up")
    elif state.step and gpu_scope.prepare(run):
        (actions.run_action if state.step.is_action else _ENTER[state.step])(run)


def activity_failed(run: Runner, ended: ActivityEnded) -> None:
    """It has raised an unexpected exception on every try."""
    state, activity, error = run.state, ended.activity, one_line(ended.error)
    # A ticket needs these too, so their failure must not stand in its way.
    if activity is activities.COLLECT:
        run.collected(ended.input, DiagnosticBundle(run.now, gaps=[error]))
    elif activity is activities.READ_AGAIN:
        _was_read(run, ended.input, Outcome(activities.Result.UNKNOWN, error))
    elif activity in (activities.LIST_JOBS, activities.CLEAN_UP, activities.WITHDRAW_REBOOT):
        ON_RESULT[activity](run, ended.input, Outcome(activities.Result.UNKNOWN, error))
    else:
        result_lost(state, activity.name)
        transitions.step_raised(state, error, run.now)


def result_lost(state: RemediationState, activity: str) -> None:
    """A reboot request may have been sent all the same."""
    state.reboot_to_withdraw |= activity == activities.REBOOT.name and state.step is Step.REBOOT


def _ticket(run: Runner) -> None:
    state = run.state
    if run.collect_evidence() or not (state.ticket_key or run.is_approved(Step.TICKET)):
        return
    if rechecks.read_again(run):
        return
    if state.drained:
        open_ticket(run)
    else:
        run.list_jobs()


def open_ticket(run: Runner) -> None:
    tickets.open_or_update(run.state, run.state.trouble or Reason("Detail", detail=""), run.now)
    run.state.advance()


def await_person(run: Runner) -> None:
    state, now = run.state, run.now
    state.return_permit()
    reason = Reason("AwaitingPerson", state.trouble, node=state.assignment.node)
    if state.stays_out and Kind.TAKE_OUT in state.faults:
        reason = Reason("TakeOutStuck", state.trouble, node=state.assignment.node)
    state.enter(state.trouble_phase, reason)
    if state.deadline and state.deadline <= now:
        state.deadline = None
        state.note(now, Action.REMINDED, Reason("StillAwaitingPerson"))
        tickets.update(state, Reason("TicketReminder", state.trouble), now)
    state.deadline = state.deadline or now + state.assignment.timeouts.reminder
    run.wait("time", state.deadline, "The next reminder")


def _jobs_listed(run: Runner, _: JobsInput, outcome: Outcome) -> None:
    """They are listed for a drain, for an approval, or for a ticket."""
    state, step = run.state, run.state.steps[0]
    state.jobs, state.jobs_trouble = outcome.jobs, outcome.detail
    has_ticket = step is Step.TICKET and state.ticket_key
    if step is Step.DRAIN:
        draining.jobs_listed(run, outcome)
    elif approvals.is_lacking(state, step, run.now) and not has_ticket:
        run.ask_for_approval(step)
    elif step is Step.TICKET:
        open_ticket(run)


def _was_read(run: Runner, questions: list[Question], outcome: Outcome) -> None:
    rechecks.was_read(run, questions, outcome)
    if run.state.step is Step.DRAIN and run.state.read_again_at == run.now:
        draining.evict(run)


def _withdrawn(run: Runner, *_: object) -> None:
    run.state.reboot_to_withdraw = False


def _cleaned_up(run: Runner, *_: object) -> None:
    run.state.needs_cleanup = False


_ENTER: dict[Step, Callable[[Runner], None]] = {
    Step.DRAIN: draining.drain,
    Step.FORCE_DRAIN: draining.force,
    **dict.fromkeys(MILD_REMEDIES, remedies.apply_mild),
    **dict.fromkeys(REMEDIES, remedies.reboot),
    Step.VERIFY: verifying.verify,
    Step.UNCORDON: verifying.uncordon,
    Step.TICKET: _ticket,
    Step.AWAIT_PERSON: await_person,
    Step.AWAIT_RETURN: planned.await_return,
}

# Each is called with the activity's input and its result.
ON_RESULT: dict[Activity[Any], Callable[[Runner, Any, Any], None]] = {
    activities.COLLECT: Runner.collected,
    activities.FIND_GPU_PODS: draining.gpu_pods_found,
    activities.LIST_JOBS: _jobs_listed,
    activities.AWAIT_JOBS: lambda *_: None,
    activities.READ_AGAIN: _was_read,
    activities.DRAIN: draining.evicted,
    activities.FORCE_DRAIN: draining.forced,
    activities.RESTART_PLUGIN: remedies.mild_applied,
    activities.RESET_GPU: remedies.mild_applied,
    activities.RUN_ACTION: actions.action_ended,
    activities.REBOOT: remedies.reboot_sent,
    activities.AWAIT_BOOT: remedies.boot_awaited,
    activities.WITHDRAW_REBOOT: _withdrawn,
    activities.CLEAN_UP: _cleaned_up,
    activities.VERIFY: verifying.verified,
    activities.TEST: checks.ended,
    checks.AWAIT_GPUS: checks.joined,
    checks.AWAIT_IDLE: checks.idle_awaited,
    activities.UNCORDON: verifying.uncordoned,
}
