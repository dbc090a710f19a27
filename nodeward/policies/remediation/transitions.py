"""Which steps come next when one succeeds or fails."""

from collections.abc import Sequence
from itertools import dropwhile

from nodeward.model.audit import Action
from nodeward.model.incidents import Phase, Repair
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import (
    HEAL,
    MILD_REMEDIES,
    REMEDIES,
    RESTARTS,
    RETURN_TO_SERVICE,
    Runbook,
    Step,
    severity,
    worst,
)
from nodeward.model.wording import one_line
from nodeward.policies.drain.pods import Pod
from nodeward.policies.messages import Assignment
from nodeward.policies.remediation import tickets
from nodeward.policies.remediation.state import RemediationState

_MOST_SETBACKS = 3


def new_remediation(assignment: Assignment) -> RemediationState:
    # Until a fault is due and chooses its runbook, the first step only waits for its permit.
    return RemediationState(assignment, steps=HEAL.after_cordon, boot_id=assignment.faulty_boot)


def start_runbook(state: RemediationState, runbook: Runbook, now: float) -> None:
    """Follow the runbook from its top."""
    state.runbook, state.ladder = runbook, runbook.rungs
    state.repair = None if runbook.severity else Repair(now, sorted(state.faults))
    state.second_look = False
    faults = sorted(f for f in state.faults if state.runbooks.get(f) == runbook) or sorted(
        state.faults
    )
    if Step.AWAIT_PERSON in runbook.steps:
        isolate(state, Reason("NeedsHardware", faults=faults), now)
        return
    state.trouble = Reason("FollowingRunbook", faults=faults, runbook=runbook.name)
    state.begun |= runbook.fatal
    state.follow(*runbook.after_cordon)


def verify_first(state: RemediationState, repair: Repair, why: Reason, now: float) -> None:
    """The fault may have passed. Verify first, and disturb the node only if that fails."""
    state.note(now, Action.COURSE_CHANGED, Reason("VerifyingFirst", why))
    state.repair, state.second_look, state.was_rechecked = repair, True, True
    state.follow(*RETURN_TO_SERVICE)


def booted(state: RemediationState, boot_id: str, at: float, now: float, *, by_us: bool) -> None:
    """The node is on a new boot, which began at `at`."""
    state.boot_id, state.approved_until = boot_id, {}
    state.rebooting = state.stranded = state.may_power_on = False
    repair = Repair(at, fixed_by_boot(state), rebooted=True)
    if by_us:
        state.note(now, Action.BOOTED, Reason("Booted", boot_id=boot_id))
        if state.step is Step.REPLACE:
            repair = Repair(at, sorted(state.faults), rebooted=True)
        # The request can no longer act, so it may wait to be cleared away at the release.
        state.repair, state.reboot_to_withdraw = repair, False
        state.follow(*_after_remedy(state))
    elif any(step.is_action for step in state.steps):
        # No boot does an action's work, and the remedy after an action may be what applies it.
        return
    elif state.has_no_fault and Step.REBOOT not in state.steps:
        # Planned work chose its remedy for what a mere boot does not do.
        return
    elif any(step in (*MILD_REMEDIES, *RESTARTS) for step in state.steps):
        verify_first(state, repair, Reason("RebootedSinceFault"), now)


def _after_remedy(state: RemediationState) -> list[Step]:
    """Whichever rung repairs the node, the runbook's actions that are still ahead follow it."""
    own = state.runbook.actions if state.runbook else []
    return [*dropwhile(lambda step: step not in own, state.steps)] or [*RETURN_TO_SERVICE]


def start_of_boot(state: RemediationState, boot_id: str, seen_at: float) -> float:
    """When a boot began that nodeward did not ask for. It may have been found much later."""
    assignment = state.assignment
    # A date from before the cordon and the first evidence is that of an earlier boot.
    times = [evidence.since for evidence in (*state.evidence, *assignment.evidence)]
    first = min([*times, assignment.hold.since if assignment.hold else seen_at])
    if assignment.current_boot == boot_id and assignment.booted_at > first:
        return assignment.booted_at
    return min(seen_at, state.heard_of_boot_at) if state.heard_of_boot == boot_id else seen_at


def remedy_applied(
    state: RemediationState,
    action: Action,
    detail: str,
    now: float,
    gpu_names: tuple[str, ...] = (),
) -> None:
    """A remedy that needs no boot has been applied."""
    state.note(now, action, Reason("RemedyApplied", detail=detail))
    # Another fault may be waiting out its durationTime, and need more than this.
    enough = severity(*state.steps[:1])
    state.repair = Repair(
        now,
        [f for f in fixed_by_boot(state) if state.runbooks[f].severity <= enough],
        gpu_names=gpu_names,
    )
    state.advance()


def fixed_by_boot(state: RemediationState) -> list[str]:
    """The faults that a new boot may have fixed."""
    runbooks = ((fault, state.runbooks.get(fault)) for fault in sorted(state.faults))
    return [fault for fault, runbook in runbooks if runbook and not runbook.fatal]


def drained(state: RemediationState, detail: str, now: float) -> None:
    if not state.drained:
        state.note(now, Action.DRAINED, Reason("Drained", detail=detail))
        tickets.update(state, Reason("NodeIsDrained"), now)
    state.drained, state.stranded = True, False
    state.too_costly, state.last_retries, state.checkpoints_asked_at = None, [], 0.0
    state.advance()


def drain_again(state: RemediationState, pods: str, now: float) -> None:
    state.drained = state.stranded = False
    go_back(state, [Step.DRAIN, *state.steps], Reason("PodArrived", detail=pods), now)


def drain_blocked(state: RemediationState, why: Reason, pods: list[Pod], now: float) -> None:
    """The drain has run out of time. `pods` are those that a deletion would move."""
    if pods and state.may_force:
        state.in_the_way = pods
        state.approved_until.pop(Step.FORCE_DRAIN, None)
        go_back(state, [Step.FORCE_DRAIN, *state.steps], why, now)
    else:
        escalate(state, why, now)


def stranded(state: RemediationState, detail: str, now: float) -> None:
    """The kubelet is dead. Only a remedy that does not need it can go on."""
    why, state.stranded = Reason("KubeletDead", detail=detail), True
    may_go_on = (Step.POWER_CYCLE, Step.REPLACE, Step.AWAIT_RETURN)
    if any(step in may_go_on or step.is_action for step in state.steps[1:2]):
        state.note(now, Action.COURSE_CHANGED, why)
        state.advance()
    else:
        climb(state, why, now)


def hung(state: RemediationState, pods: list[Pod], detail: str, now: float) -> None:
    """Evicted pods do not end. Only a new boot ends them, so a milder remedy is passed over."""
    why = Reason("PodsHung", pods=[str(pod) for pod in pods])
    known, state.hung = state.hung, [pod.uid for pod in pods]
    if not {*state.steps} & {*REMEDIES, Step.AWAIT_PERSON, Step.AWAIT_RETURN}:
        climb(state, why, now)
        return
    if known != state.hung:
        state.note(now, Action.COURSE_CHANGED, why)
    drained(state, detail, now)


def tested(state: RemediationState, reason: Reason, now: float) -> None:
    state.note(now, Action.TESTED, reason)
    state.tested_for = state.occasion
    # Reset the deadline: the test does not count against verification.
    state.follow(*state.steps)


def verified(state: RemediationState, detail: str, now: float) -> None:
    state.note(now, Action.VERIFIED, Reason("Verified", detail=detail))
    state.verified = sorted(state.faults)
    state.advance()


def verification_failed(
    state: RemediationState, failure: Reason, now: float, *, unknown: bool = False, shown: str = ""
) -> None:
    """`unknown`: the node could not be seen, which is no evidence. `shown`: the fault it found."""
    second_look, state.second_look = state.second_look, False
    state.steps, state.was_rechecked = list(RETURN_TO_SERVICE), True
    state.is_in_doubt = unknown
    if second_look and state.assignment.due and state.runbook and not unknown:
        _begin_after_second_look(state, state.runbook, failure, shown, now)
    elif state.fatal and not state.drained:
        isolate(state, failure, now)
    elif unknown or second_look or (state.repair and state.repair.by_hand):
        escalate(state, failure, now, Phase.AWAITING_REPAIR)
        runbook = state.runbook or worst(state.runbooks.values())
        if runbook and not (unknown or second_look or runbook.fatal or state.has_no_fault):
            # The repair by hand has not helped, so a retry goes back to the runbook.
            state.stuck = runbook.after_cordon
    else:
        climb(state, failure, now, Phase.AWAITING_REPAIR)


def _begin_after_second_look(
    state: RemediationState, runbook: Runbook, failure: Reason, shown: str, now: float
) -> None:
    state.begun = True
    if shown in ("", *(evidence.fault for evidence in state.assignment.due)):
        state.note(now, Action.COURSE_CHANGED, failure)
        start_runbook(state, runbook, now)
        return
    # A fault that is not due yet has failed it. That says nothing of those that are.
    start_runbook(state, runbook, now)
    go_back(state, state.steps, failure, now)
    if state.setbacks <= _MOST_SETBACKS:
        state.was_rechecked, state.read_again_at = False, 0.0


def climb(
    state: RemediationState, why: Reason, now: float, phase: Phase = Phase.NEEDS_PERSON
) -> None:
    """A remedy has failed. Try the next one that this cluster has, or else ask a person."""
    while state.ladder:
        rung, *state.ladder = state.ladder
        is_offered = rung.is_action or rung in state.assignment.remedies
        if is_offered and not (state.stranded and rung is Step.REBOOT):
            state.note(now, Action.COURSE_CHANGED, Reason("NextRung", why, step=rung))
            state.repair, state.begun, state.rebooting = None, True, False
            # The drain finds nothing to do, unless a pod has arrived since the last one.
            rest = RETURN_TO_SERVICE if rung is Step.REPLACE else _after_remedy(state)
            state.follow(*([] if state.stranded else [Step.DRAIN]), rung, *rest)
            return
    if state.one_gpu:
        # Whoever comes to repair it must find no job on the other GPUs.
        isolate(state, why, now)
    else:
        escalate(state, why, now, phase)


def escalate(
    state: RemediationState, why: Reason, now: float, phase: Phase = Phase.NEEDS_PERSON
) -> None:
    """A step cannot be finished. Open a ticket and keep the node out of service."""
    state.note(now, Action.ESCALATED, why)
    # A wait for hardware work gets a ticket, but no chat mention.
    state.calls += phase is Phase.NEEDS_PERSON
    hand_to_person(state, why, phase)
    # Whoever has taken a node out is at hand, and needs no ticket.
    state.follow(*([] if state.stays_out else [Step.TICKET]), Step.AWAIT_PERSON)


def step_raised(state: RemediationState, error: str, now: float) -> None:
    """An error in nodeward is no evidence of a fault, so no harsher remedy follows."""
    state.wait, state.was_rechecked = None, True
    escalate(state, Reason("InternalError", detail=one_line(error)), now)
    state.return_permit()


def isolate(state: RemediationState, why: Reason, now: float) -> None:
    """The node needs hardware work: ticket it, drain it, and wait."""
    state.note(now, Action.ESCALATED, why)
    hand_to_person(state, why, Phase.AWAITING_REPAIR)
    state.ladder = []
    # A runbook that leaves the jobs alone is obeyed here too.
    steps = [Step.DRAIN] * state.needs_drain
    if state.runbook and Step.AWAIT_PERSON in state.runbook.steps:
        steps = [step for step in state.runbook.steps if step is Step.DRAIN or step.is_action]
    state.stuck = [*steps, Step.AWAIT_PERSON]
    state.follow(Step.TICKET, *(s for s in state.stuck if not (state.drained and s is Step.DRAIN)))


def hand_to_person(state: RemediationState, why: Reason, phase: Phase) -> None:
    ahead: list[Step] = [
        step for step in state.steps if step not in (Step.TICKET, Step.FORCE_DRAIN)
    ]
    if ahead[:1] != [Step.AWAIT_PERSON]:
        # Whatever was verified is stale by the time that a person says to go on.
        state.stuck = list(RETURN_TO_SERVICE) if state.step is Step.UNCORDON else ahead
    state.trouble, state.trouble_phase = why, phase
    state.begun, state.released_by = True, ""
    # A retry lists the jobs again.
    state.too_costly, state.last_retries, state.checkpoints_asked_at = None, [], 0.0
    state.rebooting = state.stranded = state.may_power_on = False


def go_back(state: RemediationState, steps: Sequence[Step], why: Reason, now: float) -> None:
    """Something has undone a step. Take it again, unless that keeps happening."""
    state.setbacks += 1
    state.follow(*steps)
    if state.setbacks > _MOST_SETBACKS:
        escalate(state, Reason("KeepsHappening", why), now)
    else:
        state.note(now, Action.COURSE_CHANGED, why)


def close(
    state: RemediationState, action: Action, reason: Reason, now: float, *, solved: bool = True
) -> None:
    state.note(now, action, reason, state.released_by)
    state.rebooting = False
    state.follow()
    state.enter(Phase.CLOSED)
    if solved:
        tickets.close(state, reason, now)
    else:
        tickets.update(state, Reason("TicketAbandoned", reason), now)
