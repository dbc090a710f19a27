"""Planned work in a remediation: taking it up, dropping it, and saying how far it has come."""

from nodeward.model.incidents import WITH_A_PERSON, Phase, Repair
from nodeward.model.planned import Kind, Outcome, Stage
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import HEAL, RETURN_TO_SERVICE, Step
from nodeward.policies.remediation import activities, runner
from nodeward.policies.remediation.runner import Runner
from nodeward.policies.remediation.state import RemediationState, SetAside

_DRAINS = (Step.DRAIN, Step.FORCE_DRAIN)


def follow(state: RemediationState, now: float) -> None:
    """Other work needs nothing here: it is evidence, and so chooses its runbook as a fault does."""
    if not (work := state.assignment.work):
        return
    if state.work != work.id:
        if work.stays_out and _is_acting(state):
            return
        state.work, state.work_outcome = work.id, Outcome.NOT_BEGUN
        if work.stays_out:
            if Step.AWAIT_PERSON in state.steps and not state.set_aside:
                state.set_aside = SetAside(
                    state.trouble, state.trouble_phase, state.steps, state.stuck
                )
            state.begun, state.second_look, state.released_by = True, False, ""
            state.aborted = False
            state.follow(Step.DRAIN, Step.AWAIT_RETURN)
    track(state)
    if work.stage is Stage.WITHDRAWN and not (state.work_outcome or _is_acting(state)):
        state.work_outcome = Outcome.DROPPED
        _drop(state, now)


def _drop(state: RemediationState, now: float) -> None:
    before, state.set_aside = state.set_aside, None
    if before:
        state.trouble, state.trouble_phase, state.stuck = before.trouble, before.phase, before.stuck
        state.follow(*before.steps)
    elif state.touched:
        # A take-out has interrupted other work, none of which may be done twice.
        state.repair = state.repair or Repair(now, [])
        state.follow(*RETURN_TO_SERVICE)
    else:
        # What evidence is left chooses the runbook. With none, the node is verified.
        state.runbook, state.repair = None, None
        state.begun = state.has_evicted = state.second_look = False
        state.follow(*HEAL.after_cordon)


def track(state: RemediationState) -> None:
    work, outcome = state.assignment.work, state.work_outcome
    if not work or work.id != state.work or work.stays_out or outcome is Outcome.DROPPED:
        return
    is_followed = state.runbook == work.runbook
    if is_followed and state.touched and not outcome:
        outcome = Outcome.BEGUN
    if work.stage is Stage.WITHDRAWN and not outcome:
        return
    has_climbed = is_followed and state.ladder != work.runbook.rungs
    needs_person = state.phase in WITH_A_PERSON or Step.TICKET in state.steps
    has_begun = outcome in (Outcome.BEGUN, Outcome.DONE)
    if has_climbed or (needs_person if is_followed else has_begun):
        outcome = Outcome.FAILED
    elif is_followed and state.phase is Phase.RELEASING and _has_taken_every_step(state):
        outcome = Outcome.DONE
    state.work_outcome = outcome


def await_return(run: Runner) -> None:
    state, work = run.state, run.state.assignment.work
    state.return_permit()
    trouble = state.set_aside.trouble if state.set_aside else None
    warning = trouble if trouble and trouble.code == "ActionInDoubt" else None
    if state.stranded or state.hung:
        warning = Reason("MayNotBeEmpty", warning)
    if work and work.kind is Kind.TAKE_OUT:
        taken = Reason(
            "IsTakenOut", warning, by=work.by, detail=work.reason, node=state.assignment.node
        )
        state.enter(Phase.TAKEN_OUT, taken)
    elif work:
        state.enter(
            Phase.TAKEN_OUT, Reason("AwaitingProvider", warning, by=work.by, detail=work.reason)
        )
    run.wait("time")


def _is_acting(state: RemediationState) -> bool:
    """A step is at work on the machine, and must be let finish."""
    running = state.pending.activities.get(runner.TASK)
    return bool(running and running.name in activities.DISRUPTIVE and state.step not in _DRAINS)


def _has_taken_every_step(state: RemediationState) -> bool:
    """Somebody else's reboot counts, and a person's word that the node is fine does not."""
    repair = state.repair
    return bool(repair and not repair.by_hand and (repair.rebooted or not state.second_look))
