"""A step waits for a person's approval. No answer never counts as one."""

from nodeward.model.approvals import Approval, ask_for
from nodeward.model.audit import Action
from nodeward.model.incidents import Command, Phase, Verb
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import Step
from nodeward.policies.drain.jobs import Job, gpus_at_stake
from nodeward.policies.remediation import transitions
from nodeward.policies.remediation.state import RemediationState

# A drain tries once more after its deadline, before it gives up.
_LAST_TRY = 30.0


def is_lacking(state: RemediationState, step: Step, now: float) -> bool:
    return _is_needed(state, step) and state.approved_until.get(step, 0) <= now


def ends_at(state: RemediationState, deadline: float) -> float:
    """When the present step may no longer act, or 0. A drain that began in time runs to its end."""
    step = state.step
    if not step or step is Step.VERIFY or not _is_needed(state, step):
        return 0.0
    until = state.approved_until.get(step, 0.0)
    return max(until, deadline + _LAST_TRY) if step is Step.DRAIN else until


def _is_needed(state: RemediationState, step: Step) -> bool:
    return step in state.assignment.approve or (step is Step.DRAIN and bool(state.too_costly))


def check_cost(state: RemediationState, jobs: list[Job]) -> None:
    """Decide whether evicting these jobs now is a person's decision."""
    if jobs:
        state.drained = False
    if any(job.name not in state.jobs_shown and not job.spared_until for job in jobs):
        state.approved_until.pop(Step.DRAIN, None)
    gpus, most = gpus_at_stake(jobs), state.assignment.most_gpus_unasked
    # A warning of a last retry stands for as long as that job is there.
    state.last_retries = [job.name for job in jobs if job.name in state.last_retries]
    if not state.last_retries:
        too_many = most is not None and gpus > most
        reason = Reason("AboveApprovalLimit", gpus=gpus, most=most)
        state.too_costly = reason if too_many else None


def warn_of_last_retry(state: RemediationState, job: str, warning: str) -> None:
    """An earlier approval was given without knowing this."""
    state.too_costly, state.last_retries = (
        Reason("LastRetry", detail=warning),
        [*state.last_retries, job],
    )
    state.approved_until.pop(Step.DRAIN, None)


def ask(state: RemediationState, step: Step, now: float) -> Approval:
    because = state.too_costly if step is Step.DRAIN else None
    if not state.approval:
        state.approval = ask_for(
            step, state.assignment.incident, state.assignment.timeouts.approval, now
        )
        state.note(now, Action.APPROVAL_ASKED, Reason("ApprovalAsked", because, step=step))
        state.calls += 1
        if step is Step.DRAIN:
            state.jobs_shown = [job.name for job in state.jobs or [] if not job.spared_until]
    state.wants_permit = None
    state.return_permit()
    state.enter(Phase.AWAITING_APPROVAL, state.approval.waiting_for(state.assignment.node, because))
    return state.approval


def remind_or_expire(state: RemediationState, asked: Approval, now: float) -> None:
    if now < asked.expires:
        state.approval, state.calls = asked.reminded(now), state.calls + 1
        state.note(now, Action.REMINDED, asked.reminder())
        return
    why = Reason("ApprovalExpired", step=asked.step)
    if asked.step is Step.TICKET:
        state.calls += 1
        _stop(state, Action.ESCALATED, why, now)
    else:
        transitions.escalate(state, why, now)


def apply_answer(state: RemediationState, command: Command, now: float) -> None:
    asked, by = state.approval, command.by
    if not asked or asked.id != command.approval or command.at > asked.expires:
        return
    if command.verb is Verb.APPROVE:
        approved = Reason("Approved", by=by, step=asked.step).with_why(command.why)
        state.note(now, Action.APPROVED, approved, by)
        state.approved_until[asked.step] = command.at + state.assignment.timeouts.approval
        state.approval = None
    else:
        denied = Reason("Denied", by=by, step=asked.step).with_why(command.why)
        _stop(state, Action.DENIED, denied, now, by)


def _stop(state: RemediationState, action: Action, why: Reason, now: float, by: str = "") -> None:
    """Leave the node cordoned, with no ticket. A retry asks again."""
    state.note(now, action, why, by)
    for_a_ticket = state.step is Step.TICKET
    transitions.hand_to_person(state, why, Phase.NEEDS_PERSON)
    if for_a_ticket and Step.AWAIT_PERSON in state.stuck:
        state.stuck = [Step.TICKET, *(step for step in state.stuck if step is not Step.TICKET)]
    state.follow(Step.AWAIT_PERSON)
