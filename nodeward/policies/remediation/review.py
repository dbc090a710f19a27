"""Which steps come next after a new assignment: more evidence, or a person's command."""

from dataclasses import replace

from nodeward.faults.gpus import NEEDS_RESET, XID_WARNING
from nodeward.model.audit import Action
from nodeward.model.incidents import Command, Evidence, Phase, Repair, Verb
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import HEAL, RETURN_TO_SERVICE, Runbook, Step, worst
from nodeward.policies.remediation import approvals, planned, rechecks, tickets, transitions
from nodeward.policies.remediation.remedies import gpus_named
from nodeward.policies.remediation.state import MOST_EVIDENCE, RemediationState


def review(state: RemediationState, now: float) -> None:
    """Bring the state in line with its assignment. Calling this twice does no more than once."""
    assignment = state.assignment
    if state.closed:
        return
    if assignment.closed:
        transitions.close(
            state, Action.CLOSED, assignment.closed, now, solved=state.step is Step.REPLACE
        )
        return
    _record_faults(state)
    if assignment.current_boot != state.heard_of_boot:
        state.heard_of_boot, state.heard_of_boot_at = assignment.current_boot, now
    if assignment.filing.ref:
        state.outbox.refs.setdefault(assignment.ticket, assignment.filing)
    if assignment.aborted_by:
        _abort(state, assignment.aborted_by, now)
        _prepare_retry(state, now)
    elif not state.rebooting:
        # During a reboot, commands wait until the node boots or times out. An abort does not.
        planned.follow(state, now)
        for command in assignment.commands:
            if command.number > state.last_command:
                state.last_command = command.number
                _apply_command(state, command, now)
        if not (state.released_by or state.stays_out):
            _apply_evidence(state, now)
    if state.approval or state.step is Step.AWAIT_PERSON:
        state.return_permit()


def _record_faults(state: RemediationState) -> None:
    assignment = state.assignment
    state.runbooks |= assignment.runbooks
    state.faults |= {evidence.fault: evidence for evidence in assignment.evidence}
    pieces = {(e.fault, e.gpu, e.xid): e for e in (*state.evidence, *assignment.evidence)}
    state.evidence = list(pieces.values())[:MOST_EVIDENCE]
    if _is_reset_enough(state):
        state.runbooks[XID_WARNING] = state.runbooks[NEEDS_RESET]
    if hold := assignment.hold:
        # An alert may have resolved before this workflow began. Its fault is still looked for.
        for fault in hold.faults:
            state.faults.setdefault(fault, Evidence("", fault, hold.since, hold.since, hold.since))
    if state.repair and state.repair.rebooted:
        # An alert about the old boot may arrive after the new one has begun.
        state.repair = replace(
            state.repair, faults=sorted({*state.repair.faults, *transitions.fixed_by_boot(state)})
        )


def _is_reset_enough(state: RemediationState) -> bool:
    """Whether the driver has asked for a reset of the very GPU whose Xid would get a reboot.

    Evidence that has ended counts too, since the driver withdraws its request during the reset.
    """
    both = {XID_WARNING, NEEDS_RESET}
    evidence = [e for e in (*state.evidence, *state.assignment.evidence) if e.fault in both]
    if {e.fault for e in evidence} != both or any(e.needs_reboot or not e.gpu for e in evidence):
        return False
    resets = Step.RESET_GPU in state.runbooks.get(NEEDS_RESET, HEAL).steps
    return resets and state.runbooks.get(XID_WARNING) == HEAL and len(gpus_named(evidence)) == 1


def _apply_evidence(state: RemediationState, now: float) -> None:
    assignment = state.assignment
    due = [evidence for evidence in state.unexplained if evidence in assignment.due]
    new_faults = sorted({evidence.fault for evidence in due} - {*state.answered})
    state.answered += new_faults
    runbook = worst(state.runbooks[evidence.fault] for evidence in due)
    interrupts_verification = bool(due) and state.step in RETURN_TO_SERVICE
    if runbook and (state.runbook is None or runbook.rank > state.runbook.rank):
        _upgrade(state, runbook, now)
    elif runbook and rechecks.needs_less(state):
        transitions.start_runbook(state, runbook, now)
    elif due and state.step in RETURN_TO_SERVICE:
        transitions.verification_failed(
            state, Reason("StillFiring", evidence=[*map(str, due)]), now
        )
    elif rechecks.has_returned(state):
        state.repair, state.second_look, state.was_rechecked = None, False, False
        transitions.go_back(
            state, (state.runbook or HEAL).after_cordon, Reason("FaultReturned"), now
        )
    elif new_faults:
        tickets.update(state, Reason("MoreFaults", faults=new_faults), now)
    if interrupts_verification:
        # No verification has seen the new fault, so it is read again like a first one.
        state.was_rechecked, state.read_again_at = False, 0.0
    if assignment.alarm and not state.alarm:
        transitions.escalate(state, assignment.alarm, now)
    state.alarm = assignment.alarm
    if rechecks.has_cleared(state):
        transitions.verify_first(state, Repair(now, []), Reason("ClearedWhileWaiting"), now)
    elif not state.begun and state.step not in RETURN_TO_SERVICE:
        _check_before_beginning(state, now)


def _upgrade(state: RemediationState, runbook: Runbook, now: float) -> None:
    # An action that has failed may have left the machine in no state for a reboot.
    after_action = Step.AWAIT_PERSON in state.steps and state.done.get(Action.ACTION_RUN)
    if (state.step is Step.AWAIT_PERSON or after_action) and Step.AWAIT_PERSON not in runbook.steps:
        # The node waits for a person, so the harsher remedy waits for their `retry`.
        state.runbook, state.ladder, state.stuck = runbook, runbook.rungs, runbook.after_cordon
        faults = sorted(f for f in state.faults if state.runbooks.get(f) == runbook)
        worse = Reason("WorseFault", faults=faults, steps=[*state.stuck])
        state.trouble, state.calls = worse.caused_by(state.trouble), state.calls + 1
        state.note(now, Action.COURSE_CHANGED, worse)
        tickets.update(state, worse, now)
        state.follow(*state.steps)
    else:
        transitions.start_runbook(state, runbook, now)


def _check_before_beginning(state: RemediationState, now: float) -> None:
    assignment = state.assignment
    if state.boot_id and assignment.current_boot not in ("", state.boot_id):
        at = transitions.start_of_boot(state, assignment.current_boot, now)
        transitions.booted(state, assignment.current_boot, at, now, by_us=False)
    elif assignment.repeat_offender and assignment.due:
        why = assignment.repeat_offender
        # Replacing the machine would pass a bad GPU on, and nobody would be told.
        may_replace = why.code != "GpuFailedElsewhere" and Step.REPLACE in assignment.remedies
        if may_replace and Step.REPLACE in state.ladder:
            state.ladder = [Step.REPLACE]
            transitions.climb(state, why, now)
        else:
            transitions.isolate(state, why, now)


def _abort(state: RemediationState, by: str, now: float) -> None:
    if not state.aborted:
        state.aborted = True
        aborted = Reason("AbortedBy", by=by).with_why(state.assignment.aborted_why)
        transitions.hand_to_person(state, aborted, Phase.ABORTED)
        state.follow(Step.AWAIT_PERSON)
        tickets.update(state, aborted, now)


def _prepare_retry(state: RemediationState, now: float) -> None:
    """A worse fault changes what a retry does, and the person must see that first."""
    due = (evidence for evidence in state.unexplained if evidence in state.assignment.due)
    runbook = worst(state.runbooks[evidence.fault] for evidence in due)
    is_worse = runbook and state.runbook and runbook.rank > state.runbook.rank
    if runbook and is_worse and Step.AWAIT_PERSON not in runbook.steps and not state.stays_out:
        _upgrade(state, runbook, now)


def _apply_command(state: RemediationState, command: Command, now: float) -> None:
    if command.verb in (Verb.APPROVE, Verb.DENY):
        approvals.apply_answer(state, command, now)
        return
    if state.released_by:
        # The release is taken back, and it was all that stood in for a verification.
        state.follow(*RETURN_TO_SERVICE)
    state.aborted, state.released_by, state.approved_until = False, "", {}
    state.setbacks, by, why = 0, command.by, command.why
    state.was_rechecked |= command.verb is Verb.RELEASE
    # A fault since the ticket was last seen open may have come after the repair.
    at = min(command.at, state.ticket_seen_at) if by == state.repair_reported_by else command.at
    repair = Repair(at, sorted(state.faults), by_hand=True)
    match command.verb:
        case Verb.REPAIRED:
            state.note(
                now, Action.COURSE_CHANGED, Reason("ReportedRepaired", by=by).with_why(why), by
            )
            state.repair, state.second_look, state.begun = _up_to_boot(state, repair), False, True
            state.follow(*RETURN_TO_SERVICE)
        case Verb.RELEASE:
            state.repair, state.verified, state.released_by = repair, repair.faults, by
            state.released_why = why
            state.follow(Step.UNCORDON)
            state.enter(Phase.RELEASING)
        case Verb.RETRY:
            state.note(
                now, Action.COURSE_CHANGED, Reason("RetryRequested", by=by).with_why(why), by
            )
            if state.step is Step.AWAIT_PERSON:
                _retry(state)
        case Verb.HEAL:
            state.boot_id, state.repair = state.assignment.current_boot, None
            state.begun, state.drained = True, False
            state.follow(*HEAL.after_cordon)
            # The evidence chooses the runbook again, but what needed hardware work still does.
            if state.runbook and state.runbook.fatal:
                transitions.start_runbook(state, state.runbook, now)
            else:
                state.runbook = None


def _up_to_boot(state: RemediationState, repair: Repair) -> Repair:
    """An Xid that the technician's own boot has logged is news to them, once."""
    boot = state.assignment.current_boot
    at = transitions.start_of_boot(state, boot, repair.at) if boot != state.boot_id else repair.at
    if not any(e.xid and at < e.since <= repair.at for e in state.assignment.evidence):
        return repair
    state.boot_id = boot
    return replace(repair, at=at)


def _retry(state: RemediationState) -> None:
    state.may_power_on = bool(state.trouble and state.trouble.code == "MachineIsOff")
    if state.repair and state.repair.by_hand and state.stuck[:1] != [Step.VERIFY]:
        # That repair has not helped. While it stood, it would explain all the evidence away.
        state.repair, state.boot_id = None, state.assignment.current_boot
        if state.runbook and Step.AWAIT_PERSON not in state.stuck:
            state.ladder = state.runbook.rungs
    if state.stuck[:1] == [Step.VERIFY]:
        # The person was told that this only verifies again.
        state.ladder = []
    state.follow(*(state.stuck or [Step.AWAIT_PERSON]))
    if Step.AWAIT_PERSON in state.stuck:
        state.trouble_phase = Phase.AWAITING_REPAIR
        state.trouble = Reason("AwaitingHardware", faults=sorted(state.faults))
