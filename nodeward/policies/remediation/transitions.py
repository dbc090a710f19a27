"""How a case changes course when a step ends, well or badly."""

from collections.abc import Sequence

from nodeward.model.audit import Action
from nodeward.model.incidents import Phase, Repair
from nodeward.model.runbooks import (
    HEAL,
    MILD_REMEDIES,
    RESTARTS,
    RETURN_TO_SERVICE,
    Runbook,
    Step,
    severity,
)
from nodeward.model.wording import listing
from nodeward.policies.drain.pods import Pod
from nodeward.policies.messages import Assignment
from nodeward.policies.remediation import tickets
from nodeward.policies.remediation.state import RemediationState

_MOST_SETBACKS = 3


def new_remediation(assignment: Assignment) -> RemediationState:
    # Until a fault is due and chooses its runbook, the first step only waits for its permit.
    return RemediationState(assignment, steps=HEAL.after_cordon, boot_id=assignment.faulty_boot)


def take_up(case: RemediationState, runbook: Runbook, now: float) -> None:
    """Follow the runbook from its top."""
    case.runbook, case.ladder = runbook, runbook.rungs
    case.repair = None if runbook.severity else Repair(now, sorted(case.faults))
    case.second_look = False
    faults = listing(
        sorted(f for f in case.faults if case.runbooks.get(f) == runbook) or sorted(case.faults)
    )
    if Step.AWAIT_PERSON in runbook.steps:
        isolate(case, f"{faults} needs hardware work. A reboot does not cure it.", now)
        return
    case.trouble = f"{faults} is being handled by the runbook {runbook.name}."
    case.begun |= runbook.fatal
    case.follow(*runbook.after_cordon)


def look_again(case: RemediationState, repair: Repair, why: str, now: float) -> None:
    """The fault may have passed. Verify first, and disturb the node only if that fails."""
    case.note(now, Action.COURSE_CHANGED, f"{why} Verifying first.")
    case.repair, case.second_look = repair, True
    case.follow(*RETURN_TO_SERVICE)


def booted(case: RemediationState, boot_id: str, at: float, now: float, *, by_us: bool) -> None:
    """The node is on a new boot, which began at `at`."""
    case.boot_id, case.approved_until = boot_id, {}
    case.rebooting = case.stranded = False
    repair = Repair(at, curable(case), rebooted=True)
    if by_us:
        case.note(now, Action.BOOTED, f"The node is back with boot ID {boot_id}.")
        if case.step is Step.REPLACE:
            repair = Repair(at, sorted(case.faults), rebooted=True)
        # The request can no longer act, so it may wait to be cleared away at the release.
        case.repair, case.reboot_to_withdraw = repair, False
        case.follow(*RETURN_TO_SERVICE)
    elif any(step in (*MILD_REMEDIES, *RESTARTS) for step in case.steps):
        look_again(case, repair, "The node has been rebooted since the fault.", now)


def treated(case: RemediationState, action: Action, detail: str, now: float) -> None:
    """A remedy that needs no boot has been applied."""
    case.note(now, action, detail)
    # Another fault may be waiting out its durationTime, and need more than this.
    enough = severity(*case.steps[:1])
    case.repair = Repair(now, [f for f in curable(case) if case.runbooks[f].severity <= enough])
    case.advance()


def curable(case: RemediationState) -> list[str]:
    """The case's faults that a new boot may have cured."""
    runbooks = ((fault, case.runbooks.get(fault)) for fault in sorted(case.faults))
    return [fault for fault, runbook in runbooks if runbook and not runbook.fatal]


def drained(case: RemediationState, detail: str, now: float) -> None:
    if not case.drained:
        case.note(now, Action.DRAINED, detail)
        tickets.update(case, "The node is drained.", now)
    case.drained, case.stranded = True, False
    case.too_costly, case.last_retries, case.checkpoints_asked_at = "", [], 0.0
    case.advance()


def drain_again(case: RemediationState, pods: str, now: float) -> None:
    case.drained = case.stranded = False
    go_back(case, [Step.DRAIN, *case.steps], f"A pod has arrived since the drain: {pods}.", now)


def drain_blocked(case: RemediationState, why: str, pods: list[Pod], now: float) -> None:
    """The drain has run out of time. `pods` are those that a deletion would move."""
    assignment = case.assignment
    if pods and (
        assignment.drain.when_blocked == "force" or Step.FORCE_DRAIN in assignment.approve
    ):
        case.in_the_way = pods
        case.approved_until.pop(Step.FORCE_DRAIN, None)
        go_back(case, [Step.FORCE_DRAIN, *case.steps], why, now)
    else:
        escalate(case, why, now)


def stranded(case: RemediationState, detail: str, now: float) -> None:
    """The kubelet is dead. Only a remedy that does not need it can go on."""
    why, case.stranded = f"The kubelet is dead: {detail}.", True
    if case.steps[1:2] in ([Step.POWER_CYCLE], [Step.REPLACE]):
        case.note(now, Action.COURSE_CHANGED, why)
        case.advance()
    else:
        climb(case, why, now)


def tested(case: RemediationState, detail: str, now: float) -> None:
    case.note(now, Action.TESTED, detail)
    case.tested_for = case.occasion
    # The time that the test took is not verification's.
    case.follow(*case.steps)


def verified(case: RemediationState, detail: str, now: float) -> None:
    case.note(now, Action.VERIFIED, detail)
    case.verified = sorted(case.faults)
    case.advance()


def verification_failed(
    case: RemediationState, reason: str, now: float, *, blind: bool = False
) -> None:
    """`blind`: the node could not be seen, which says nothing against it."""
    second_look, case.second_look = case.second_look, False
    failure, case.steps = f"Verification failed: {reason}.", list(RETURN_TO_SERVICE)
    if second_look and case.assignment.due and case.runbook and not blind:
        case.note(now, Action.COURSE_CHANGED, failure)
        case.begun = True
        take_up(case, case.runbook, now)
    elif case.fatal and not case.drained:
        isolate(case, failure, now)
    elif blind or second_look or (case.repair and case.repair.by_hand):
        escalate(case, failure, now, Phase.AWAITING_REPAIR)
    else:
        climb(case, failure, now, Phase.AWAITING_REPAIR)


def climb(case: RemediationState, why: str, now: float, phase: Phase = Phase.NEEDS_PERSON) -> None:
    """A remedy has failed. Try the next one that this cluster has, or else ask a person."""
    while case.ladder:
        rung, *case.ladder = case.ladder
        if rung in case.assignment.remedies and not (case.stranded and rung is Step.REBOOT):
            case.note(now, Action.COURSE_CHANGED, f"{why} Next on the ladder: {rung}.")
            case.repair, case.begun, case.rebooting = None, True, False
            # The drain finds nothing to do, unless a pod has arrived since the last one.
            case.follow(*([] if case.stranded else [Step.DRAIN]), rung, *RETURN_TO_SERVICE)
            return
    escalate(case, why, now, phase)


def escalate(
    case: RemediationState, why: str, now: float, phase: Phase = Phase.NEEDS_PERSON
) -> None:
    """A step cannot be finished. Open a ticket and keep the node out of service."""
    case.note(now, Action.ESCALATED, why)
    # A wait for hardware work has its ticket, and wakes nobody.
    case.calls += phase is Phase.NEEDS_PERSON
    hand_over(case, why, phase)
    case.follow(Step.TICKET, Step.AWAIT_PERSON)


def isolate(case: RemediationState, why: str, now: float) -> None:
    """The node needs hardware work: ticket it, drain it, and wait."""
    case.note(now, Action.ESCALATED, why)
    hand_over(case, why, Phase.AWAITING_REPAIR)
    case.ladder = []
    # A runbook that leaves the jobs alone is obeyed here too.
    case.stuck = [Step.DRAIN, Step.AWAIT_PERSON] if case.needs_drain else [Step.AWAIT_PERSON]
    case.follow(Step.TICKET, *([Step.AWAIT_PERSON] if case.drained else case.stuck))


def hand_over(case: RemediationState, why: str, phase: Phase) -> None:
    ahead: list[Step] = [step for step in case.steps if step not in (Step.TICKET, Step.FORCE_DRAIN)]
    if ahead[:1] != [Step.AWAIT_PERSON]:
        # Whatever was verified is stale by the time that a person says to go on.
        case.stuck = list(RETURN_TO_SERVICE) if case.step is Step.UNCORDON else ahead
    case.trouble, case.trouble_phase = why, phase
    case.begun, case.released_by = True, ""
    # Another try looks at the jobs afresh.
    case.too_costly, case.last_retries, case.checkpoints_asked_at = "", [], 0.0
    case.rebooting = case.stranded = False


def go_back(case: RemediationState, steps: Sequence[Step], why: str, now: float) -> None:
    """Something has undone a step. Take it again, unless that keeps happening."""
    case.setbacks += 1
    case.follow(*steps)
    if case.setbacks > _MOST_SETBACKS:
        escalate(case, f"{why} This keeps happening.", now)
    else:
        case.note(now, Action.COURSE_CHANGED, why)


def close(
    case: RemediationState, action: Action, detail: str, now: float, *, solved: bool = True
) -> None:
    case.note(now, action, detail, case.released_by)
    case.rebooting = False
    case.follow()
    case.enter(Phase.CLOSED)
    if solved:
        tickets.close(case, detail, now)
    else:
        tickets.update(case, f"{detail} nodeward no longer follows this ticket.", now)
