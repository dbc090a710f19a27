"""A site's own action, as a step. Unless it is a rung that plainly fails, a person comes next."""

from nodeward.model.audit import Action
from nodeward.model.incidents import Phase, Repair
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import Step, severity
from nodeward.policies.remediation import activities, rechecks, remedies, transitions
from nodeward.policies.remediation.activities import ActionInput, Outcome, Result
from nodeward.policies.remediation.runner import Runner
from nodeward.policies.remediation.state import RemediationState


def run_action(run: Runner) -> None:
    state, action = run.state, run.state.steps[0]
    if run.collect_evidence() or not rechecks.may_disturb(run, action):
        return
    state.enter(Phase.RUNNING_ACTION, Reason("StartingAction", step=action))
    state.begun = True
    asked = ActionInput(
        # The deadline is for its start. From then on, it has the timeout in the config.
        run.target(state.assignment.timeouts.reboot),
        action,
        sorted(state.faults),
        remedies.gpus_named(state.evidence),
        is_rung=state.runbook is not None and action in state.runbook.rungs,
        after_boot=bool(state.repair and state.repair.rebooted),
        stranded=state.stranded,
    )
    run.start(activities.RUN_ACTION, asked, f"Run {action}")


def action_ended(run: Runner, asked: ActionInput, outcome: Outcome) -> None:
    state, now, step, detail = run.state, run.now, asked.action, outcome.detail
    if outcome.result is Result.NOT_EMPTY:
        transitions.drain_again(state, detail, now)
        return
    if outcome.disrupted:
        state.needs_cleanup = True
        note = Reason(
            "ActionRun", step=step, detail=detail if outcome.result is Result.DONE else ""
        )
        state.note(now, Action.ACTION_RUN, note)
    if outcome.result is Result.DONE:
        _succeeded(state, outcome, now)
        return
    if not outcome.disrupted:
        failure = Reason("ActionNotRun", step=step, detail=detail)
    elif outcome.result is Result.FAILED:
        failure = Reason("ActionFailed", step=step, detail=detail)
    else:
        failure = Reason("ActionInDoubt", step=step, detail=detail, node=asked.target.node)
    run.stopped_short(
        outcome, failure, transitions.climb if asked.is_rung else transitions.escalate
    )


def _succeeded(state: RemediationState, outcome: Outcome, now: float) -> None:
    has_booted = outcome.boot_id not in ("", state.boot_id)
    if has_booted:
        state.note(now, Action.BOOTED, Reason("Booted", boot_id=outcome.boot_id))
        state.boot_id, state.stranded = outcome.boot_id, False
    faults = transitions.fixed_by_boot(state)
    if has_booted:
        state.repair = Repair(outcome.at, faults, rebooted=True)
    elif state.steps[1:2] == [Step.VERIFY] and not state.repair:
        # It stands in the place of a remedy. A fault that is not due yet may need more.
        enough = max(severity(*state.steps[:1]), state.runbook.severity if state.runbook else 0)
        state.repair = Repair(
            outcome.at, [f for f in faults if state.runbooks[f].severity <= enough]
        )
    state.advance()
