"""How a case changes course: on new orders, on a person's word, and when a step ends."""

from nodeward.policies.faults import FAULTS, is_fatal
from nodeward.policies.messages import Approval, Command, Cure, Evidence, Orders, Phase, Verb
from nodeward.policies.remediation import tickets
from nodeward.policies.remediation.case import Case
from nodeward.policies.runbooks import RETURN_TO_SERVICE, STEPS, Runbook, Step
from nodeward.policies.wording import listing


def open_case(orders: Orders) -> Case:
    return Case(orders, steps=list(STEPS[Runbook.HEAL]), boot_id=orders.faulty_boot)


def review(case: Case, now: float) -> None:
    """Bring the case in line with its orders. Calling this twice does no more than once."""
    orders = case.orders
    if case.closed:
        return
    if orders.closed:
        _dismiss(case, orders.closed, now)
        return
    case.faults |= {evidence.fault: evidence for evidence in orders.evidence}
    if hold := orders.hold:
        # An alert may have resolved before this workflow began. Its fault is still looked for.
        for fault in (fault for fault in hold.faults if fault in FAULTS):
            case.faults.setdefault(fault, Evidence("", fault, hold.since, hold.since, hold.since))
    if orders.aborted_by:
        _abort(case, orders.aborted_by, now)
    elif not case.rebooting:
        # A reboot that is on its way is seen to its end first. Only an abort cuts that short.
        for command in orders.commands:
            if command.number > case.last_command:
                case.last_command = command.number
                _obey(case, command, now)
        if not case.released_by:
            _weigh_evidence(case, now)
    if case.approval or case.step is Step.AWAIT_PERSON:
        case.return_permit()


def _weigh_evidence(case: Case, now: float) -> None:
    orders = case.orders
    due = [evidence for evidence in case.unexplained if evidence in orders.due]
    worse = sorted({e.fault for e in due if is_fatal(e.fault)} - {*case.fatal})
    alarm, case.alarm = orders.alarm if orders.alarm != case.alarm else "", orders.alarm
    if alarm:
        escalate(case, alarm, now)
    elif worse:
        case.fatal += worse
        _isolate(case, f"{listing(worse)} needs hardware work. A reboot does not cure it.", now)
    elif case.step in RETURN_TO_SERVICE:
        if due:
            verification_failed(case, f"{listing([str(e) for e in due])} is firing", now)
    elif not case.begun:
        _weigh_before_beginning(case, now)


def _weigh_before_beginning(case: Case, now: float) -> None:
    orders = case.orders
    if not orders.evidence:
        look_again(case, Cure(now, []), "The fault cleared before anything was disturbed.")
    elif orders.current_boot not in ("", case.boot_id) and case.boot_id:
        booted(case, orders.current_boot, now, now, by_us=False)
    elif orders.repeat_offender and orders.due:
        _isolate(case, f"Reboots do not help: {orders.repeat_offender}.", now)


def look_again(case: Case, cure: Cure, why: str) -> None:
    """The fault may have passed. Verify first, and disturb the node only if that fails."""
    case.note(cure.at, f"{why} Verifying first.")
    case.cure, case.second_look = cure, True
    case.follow(*RETURN_TO_SERVICE)


def booted(case: Case, boot_id: str, at: float, now: float, *, by_us: bool) -> None:
    """The node is on a new boot, which began at `at`."""
    case.boot_id, case.rebooting, case.approved_until = boot_id, False, {}
    # An alert about the old boot may still be on its way, so the cure names every such fault.
    cure = Cure(at, [fault for fault in FAULTS if not is_fatal(fault)], rebooted=True)
    if by_us:
        case.note(now, f"The node is back with boot ID {boot_id}.")
        # The request can no longer act, so it may wait to be cleared away at the release.
        case.cure, case.reboot_to_withdraw = cure, False
        case.follow(*RETURN_TO_SERVICE)
    elif Step.REBOOT in case.steps:
        look_again(case, cure, "The node has been rebooted since the fault.")


def drained(case: Case, detail: str, now: float) -> None:
    case.note(now, detail)
    if not case.drained:
        tickets.update(case, "The node is drained.", now)
    case.drained = True
    case.advance()


def verified(case: Case, detail: str, now: float) -> None:
    case.note(now, detail)
    case.verified = sorted(case.faults)
    case.advance()


def verification_failed(case: Case, reason: str, now: float) -> None:
    second_look, case.second_look = case.second_look, False
    failure = f"Verification failed: {reason}."
    if second_look and case.orders.due:
        case.note(now, failure)
        case.cure, case.begun = None, True
        case.follow(*STEPS[Runbook.HEAL])
    elif case.fatal and not case.drained:
        _isolate(case, failure, now)
    else:
        case.steps = list(RETURN_TO_SERVICE)
        escalate(case, failure, now, Phase.AWAITING_REPAIR)


def escalate(case: Case, why: str, now: float, phase: Phase = Phase.NEEDS_PERSON) -> None:
    """A step cannot be finished. Open a ticket and keep the node out of service."""
    _hand_over(case, why, now, phase)
    case.follow(Step.TICKET, Step.AWAIT_PERSON)


def ask(case: Case, step: Step, now: float) -> Approval:
    if not case.approval:
        name = f"{case.orders.incident}-{step}-{int(now * 1000):x}"
        case.approval = Approval(name, step, now + case.orders.timeouts.approval)
        case.note(now, f"Asked for approval to {step}.")
    case.wants_permit = None
    case.return_permit()
    return case.approval


def released(case: Case, detail: str, now: float) -> None:
    case.note(now, detail)
    case.follow()
    case.enter(Phase.CLOSED)
    tickets.close(case, detail, now)


def _isolate(case: Case, why: str, now: float) -> None:
    _hand_over(case, why, now, Phase.AWAITING_REPAIR)
    steps = STEPS[Runbook.ISOLATE]
    case.stuck = [step for step in steps if step is not Step.TICKET]
    case.follow(*(step for step in steps if not (step is Step.DRAIN and case.drained)))


def _hand_over(case: Case, why: str, now: float, phase: Phase) -> None:
    case.note(now, why)
    if case.step not in (Step.TICKET, Step.AWAIT_PERSON):
        # Whatever was verified is stale by the time that a person says to go on.
        case.stuck = list(RETURN_TO_SERVICE if case.step is Step.UNCORDON else case.steps)
    case.trouble, case.trouble_phase = why, phase
    case.begun, case.rebooting, case.released_by = True, False, ""


def _abort(case: Case, by: str, now: float) -> None:
    if not case.aborted:
        case.aborted = True
        _hand_over(case, f"Aborted by {by}.", now, Phase.ABORTED)
        # The coordinator's notes already say so.
        case.notes.pop()
        case.follow(Step.AWAIT_PERSON)
        tickets.update(case, case.trouble, now)


def _dismiss(case: Case, why: str, now: float) -> None:
    case.note(now, why)
    case.rebooting = False
    case.follow()
    case.enter(Phase.CLOSED)
    tickets.update(case, f"{why} nodeward no longer follows this ticket.", now)


def _obey(case: Case, command: Command, now: float) -> None:
    if command.verb in (Verb.APPROVE, Verb.DENY):
        _hear_answer(case, command, now)
        return
    case.aborted, case.begun, case.released_by, case.approved_until = False, True, "", {}
    match command.verb:
        case Verb.REPAIRED:
            case.note(now, f"{command.by} says that it is repaired.")
            case.cure, case.second_look = _repair(case, command), False
            case.follow(*RETURN_TO_SERVICE)
        case Verb.RELEASE:
            case.cure, case.released_by = _repair(case, command), command.by
            case.verified = case.cure.faults
            case.follow(Step.UNCORDON)
            case.enter(Phase.RELEASING)
        case Verb.RETRY:
            case.note(now, f"{command.by} asked for another try.")
            if case.step is Step.AWAIT_PERSON:
                _retry(case)
        case Verb.HEAL:
            case.boot_id, case.cure = case.orders.current_boot, None
            case.drained = case.second_look = False
            case.follow(*STEPS[Runbook.HEAL])
            if case.fatal:
                _isolate(case, f"{listing(case.fatal)} still needs hardware work.", now)


def _retry(case: Case) -> None:
    case.follow(*case.stuck)
    if Step.AWAIT_PERSON in case.stuck:
        case.trouble_phase = Phase.AWAITING_REPAIR
        case.trouble = f"{listing(case.fatal or sorted(case.faults))} needs hardware work."


def _repair(case: Case, command: Command) -> Cure:
    return Cure(command.at, sorted(case.faults), by_hand=True)


def _hear_answer(case: Case, command: Command, now: float) -> None:
    asked = case.approval
    if not asked or asked.id != command.approval or command.at > asked.expires:
        return
    if command.verb is Verb.APPROVE:
        case.note(now, f"{command.by} approved the {asked.step}.")
        case.approved_until[asked.step] = command.at + case.orders.timeouts.approval
        case.approval = None
    else:
        _hand_over(case, f"{command.by} denied the {asked.step}.", now, Phase.NEEDS_PERSON)
        case.follow(Step.AWAIT_PERSON)
