"""The return to service: verification, and the uncordon."""

from dataclasses import replace

from nodeward.faults.gpus import DEVICE_LOST
from nodeward.faults.hosts import alerts_outlast
from nodeward.model.audit import Action
from nodeward.model.incidents import Phase, Repair
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import RETURN_TO_SERVICE, Step
from nodeward.policies.machine import SHORT_WAIT
from nodeward.policies.matching.node_faults import condition_of
from nodeward.policies.remediation import activities, checks, transitions
from nodeward.policies.remediation.activities import (
    Outcome,
    Result,
    Target,
    UncordonInput,
    VerifyInput,
)
from nodeward.policies.remediation.runner import Runner
from nodeward.policies.remediation.state import RemediationState


def verify(run: Runner) -> None:
    state, assignment = run.state, run.state.assignment
    if not run.is_approved(Step.VERIFY):
        return
    # The deadline outlasts each wait, so an alert that flaps cannot hold a slot.
    in_a_window = alerts_outlast(e.fault for e in state.lingering if not condition_of(e.key))
    target = run.target(assignment.timeouts.verify + in_a_window)
    firing = _firing(state)
    if firing and run.now < target.deadline:
        reason = Reason("AwaitingResolve", evidence=firing, until=target.deadline)
        state.enter(Phase.VERIFYING, reason)
        run.wait("time", target.deadline, "The alert to resolve")
    elif firing and assignment.has_metrics:
        # No alert resolves while Prometheus is down.
        asked = replace(_input(run, target, 0.0), prometheus="ask")
        run.start(activities.VERIFY, asked, "Ask whether Prometheus answers")
    elif firing:
        _still_firing(run)
    elif not checks.come_first(run):
        state.enter(Phase.VERIFYING, Reason("Verifying"))
        # The stable period follows the checks, so that it catches whatever they provoke.
        stable_for = 0.0 if checks.due(state) else assignment.verify.stable_for
        run.watch(activities.VERIFY, _input(run, target, stable_for), "Verify the node")


def verified(run: Runner, asked: VerifyInput, outcome: Outcome) -> None:
    state, now = run.state, run.now
    if outcome.result is Result.REFUSED:
        # When Prometheus is back, the step is entered again and gets a new deadline.
        state.return_permit()
        state.deadline = None
        state.enter(Phase.VERIFYING, outcome.reason)
        run.watch(activities.VERIFY, replace(asked, prometheus="await"), "Wait for Prometheus")
        return
    if outcome.result is Result.PATIENT:
        run.start(activities.VERIFY, asked, "Wait for Prometheus", waited=SHORT_WAIT)
        return
    if asked.prometheus:
        if asked.prometheus == "ask":
            _still_firing(run)
        return
    if outcome.result is not Result.DONE:
        failure = Reason("VerificationFailed", detail=outcome.detail)
        unknown = outcome.result is Result.UNKNOWN
        transitions.verification_failed(state, failure, now, unknown=unknown, shown=outcome.shown)
        return
    state.boot_id = outcome.boot_id
    if due := checks.due(state):
        checks.start(run, due[0])
    elif asked.stable_for >= state.assignment.verify.stable_for:
        transitions.verified(state, outcome.detail, now)


def uncordon(run: Runner) -> None:
    state, forced = run.state, bool(run.state.released_by)
    if not forced and (state.unexplained or state.verified != sorted(state.faults)):
        state.follow(*RETURN_TO_SERVICE)
    elif forced or run.is_approved(Step.UNCORDON):
        state.enter(Phase.RELEASING)
        # The coordinator clears the uncordon, and must first know what was verified.
        if not state.is_reported:
            run.wait("coordinator")
            return
        target = run.target(state.assignment.timeouts.verify)
        has_test = bool(checks.of_policy(state))
        asked = UncordonInput(target, checks.gpus_expected(state), forced, has_test)
        run.start(activities.UNCORDON, asked, "Return it to service")


def uncordoned(run: Runner, asked: UncordonInput, outcome: Outcome) -> None:
    state, now = run.state, run.now
    if outcome.result is Result.DONE:
        reason = outcome.reason or Reason("Uncordoned")
        if asked.forced:
            reason = Reason("ReleasedUnverified", reason, by=state.released_by)
            reason = reason.with_why(state.released_why)
        transitions.close(state, Action.RELEASED, reason, now)
    elif outcome.result is not Result.REFUSED or asked.forced:
        why = outcome.reason or Reason("Detail", detail=outcome.detail)
        transitions.escalate(state, Reason("ReleaseFailed", why), now)
    else:
        transitions.go_back(state, RETURN_TO_SERVICE, Reason("NotReleased", outcome.reason), now)
        run.pause(Phase.VERIFYING, outcome.reason)


def _input(run: Runner, target: Target, stable_for: float) -> VerifyInput:
    state, assignment = run.state, run.state.assignment
    lost = state.faults.get(DEVICE_LOST) if assignment.verify.gpus is None else None
    return VerifyInput(
        target,
        checks.gpus_expected(state),
        sorted(state.faults),
        state.seen_otherwise,
        state.repair or Repair(run.now, []),
        stable_for,
        state.conditions,
        assignment.xids,
        lost.since if lost else 0.0,
        assignment.heeded,
        assignment.hold.boot_id if assignment.hold else "",
        _only_restarted_plugin(state),
        raised_at={fault: evidence.since for fault, evidence in state.faults.items()},
        count_is_given=assignment.verify.gpus is not None,
    )


def _firing(state: RemediationState) -> list[str]:
    return [str(evidence) for evidence in state.unexplained or state.lingering]


def _still_firing(run: Runner) -> None:
    # A fault that has not lasted its durationTime is no ground for a harsher remedy.
    failure = Reason("StillFiring", evidence=_firing(run.state))
    unknown = bool(run.state.unexplained)
    transitions.verification_failed(run.state, failure, run.now, unknown=unknown)


def _only_restarted_plugin(state: RemediationState) -> bool:
    runbook, repair = state.runbook, state.repair
    if not (runbook and repair) or repair.rebooted or repair.by_hand or state.second_look:
        return False
    return Step.RESTART_PLUGIN in runbook.steps
