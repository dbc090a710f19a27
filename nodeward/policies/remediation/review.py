"""How a case changes course on new orders: more evidence, or a person's word."""

from dataclasses import replace

from nodeward.model.audit import Action
from nodeward.model.incidents import Command, Evidence, Phase, Repair, Verb
from nodeward.model.runbooks import HEAL, RETURN_TO_SERVICE, Runbook, Step, worst
from nodeward.model.wording import listing
from nodeward.policies.remediation import approvals, tickets, transitions
from nodeward.policies.remediation.state import MOST_EVIDENCE, RemediationState


def review(case: RemediationState, now: float) -> None:
    """Bring the case in line with its orders. Calling this twice does no more than once."""
    assignment = case.assignment
    if case.closed:
        return
    if assignment.closed:
        transitions.close(
            case, Action.CLOSED, assignment.closed, now, solved=case.step is Step.REPLACE
        )
        return
    _learn_faults(case)
    if assignment.filing.ref:
        case.outbox.filings.setdefault(assignment.ticket, assignment.filing)
    if assignment.aborted_by:
        _abort(case, assignment.aborted_by, now)
    elif not case.rebooting:
        # A reboot that is on its way is seen to its end first. Only an abort cuts that short.
        for command in assignment.commands:
            if command.number > case.last_command:
                case.last_command = command.number
                _obey(case, command, now)
        if not case.released_by:
            _weigh_evidence(case, now)
    if case.approval or case.step is Step.AWAIT_PERSON:
        case.return_permit()


def _learn_faults(case: RemediationState) -> None:
    assignment = case.assignment
    case.runbooks |= assignment.runbooks
    case.faults |= {evidence.fault: evidence for evidence in assignment.evidence}
    pieces = {(e.fault, e.gpu, e.xid): e for e in (*case.evidence, *assignment.evidence)}
    case.evidence = list(pieces.values())[:MOST_EVIDENCE]
    if hold := assignment.hold:
        # An alert may have resolved before this workflow began. Its fault is still looked for.
        for fault in hold.faults:
            case.faults.setdefault(fault, Evidence("", fault, hold.since, hold.since, hold.since))
    if case.repair and case.repair.rebooted:
        # An alert about the old boot may arrive after the new one has begun.
        case.repair = replace(
            case.repair, faults=sorted({*case.repair.faults, *transitions.curable(case)})
        )


def _weigh_evidence(case: RemediationState, now: float) -> None:
    assignment = case.assignment
    due = [evidence for evidence in case.unexplained if evidence in assignment.due]
    news = sorted({evidence.fault for evidence in due} - {*case.answered})
    case.answered += news
    runbook = worst(case.runbooks[evidence.fault] for evidence in due)
    if runbook and (case.runbook is None or runbook.severity > case.runbook.severity):
        _upgrade(case, runbook, now)
    elif due and case.step in RETURN_TO_SERVICE:
        transitions.verification_failed(case, f"{listing([str(e) for e in due])} is firing", now)
    elif case.second_look and case.unexplained and not case.begun:
        case.repair, case.second_look = None, False
        transitions.go_back(case, (case.runbook or HEAL).after_cordon, "The fault is back.", now)
    elif news:
        tickets.update(case, f"{listing(news)} has been seen too.", now)
    if assignment.alarm not in ("", case.alarm):
        transitions.escalate(case, assignment.alarm, now)
    case.alarm = assignment.alarm
    if not case.begun and case.step not in RETURN_TO_SERVICE:
        _weigh_before_beginning(case, now)


def _upgrade(case: RemediationState, runbook: Runbook, now: float) -> None:
    if case.step is Step.AWAIT_PERSON and Step.AWAIT_PERSON not in runbook.steps:
        # The node is in a person's hands, so the harsher remedy waits for their `retry`.
        case.runbook, case.ladder, case.stuck = runbook, runbook.rungs, runbook.after_cordon
        faults = listing(sorted(f for f in case.faults if case.runbooks.get(f) == runbook))
        news = f"{faults} has come since, so a retry will now {listing(case.stuck, most=9)}."
        case.trouble, case.calls = f"{case.trouble} {news}", case.calls + 1
        case.note(now, Action.COURSE_CHANGED, news)
        tickets.update(case, news, now)
        case.follow(*case.steps)
    else:
        transitions.take_up(case, runbook, now)


def _weigh_before_beginning(case: RemediationState, now: float) -> None:
    assignment = case.assignment
    if not assignment.evidence:
        transitions.look_again(
            case, Repair(now, []), "The fault cleared while the node waited.", now
        )
    elif case.boot_id and assignment.current_boot not in ("", case.boot_id):
        transitions.booted(case, assignment.current_boot, now, now, by_us=False)
    elif assignment.repeat_offender and assignment.due:
        why = f"Reboots do not help: {assignment.repeat_offender}."
        if Step.REPLACE in case.ladder and Step.REPLACE in assignment.remedies:
            case.ladder = [Step.REPLACE]
            transitions.climb(case, why, now)
        else:
            transitions.isolate(case, why, now)


def _abort(case: RemediationState, by: str, now: float) -> None:
    if not case.aborted:
        case.aborted = True
        transitions.hand_over(case, f"Aborted by {by}.", Phase.ABORTED)
        case.follow(Step.AWAIT_PERSON)
        tickets.update(case, case.trouble, now)


def _obey(case: RemediationState, command: Command, now: float) -> None:
    if command.verb in (Verb.APPROVE, Verb.DENY):
        approvals.hear_answer(case, command, now)
        return
    case.aborted, case.released_by, case.approved_until = False, "", {}
    case.setbacks, by = 0, command.by
    # A fault since the ticket was last seen open may have come after the repair.
    at = min(command.at, case.ticket_seen_at) if by == case.ticket_word else command.at
    repair = Repair(at, sorted(case.faults), by_hand=True)
    match command.verb:
        case Verb.REPAIRED:
            case.note(now, Action.COURSE_CHANGED, f"{by} says that it is repaired.", by)
            case.repair, case.second_look, case.begun = repair, False, True
            case.follow(*RETURN_TO_SERVICE)
        case Verb.RELEASE:
            case.repair, case.verified, case.released_by = repair, repair.faults, by
            case.follow(Step.UNCORDON)
            case.enter(Phase.RELEASING)
        case Verb.RETRY:
            case.note(now, Action.COURSE_CHANGED, f"{by} asked for another try.", by)
            if case.step is Step.AWAIT_PERSON:
                _retry(case)
        case Verb.HEAL:
            case.boot_id, case.repair = case.assignment.current_boot, None
            case.begun, case.drained = True, False
            case.follow(*HEAL.after_cordon)
            # The evidence chooses afresh, but what needed hardware work still does.
            if case.runbook and case.runbook.fatal:
                transitions.take_up(case, case.runbook, now)
            else:
                case.runbook = None


def _retry(case: RemediationState) -> None:
    case.follow(*(case.stuck or [Step.AWAIT_PERSON]))
    if Step.AWAIT_PERSON in case.stuck:
        case.trouble_phase = Phase.AWAITING_REPAIR
        case.trouble = f"{listing(sorted(case.faults))} needs hardware work."
