"""A step waits for a person's yes. Silence is never one."""

from nodeward.model.approvals import Approval, ask_for
from nodeward.model.audit import Action
from nodeward.model.incidents import Command, Phase, Verb
from nodeward.model.runbooks import Step
from nodeward.policies.drain.jobs import Job, gpus_at_stake
from nodeward.policies.remediation import transitions
from nodeward.policies.remediation.state import RemediationState


def is_lacking(case: RemediationState, step: Step, now: float) -> bool:
    needed = step in case.assignment.approve or (step is Step.DRAIN and bool(case.too_costly))
    return needed and case.approved_until.get(step, 0) <= now


def weigh(case: RemediationState, jobs: list[Job]) -> None:
    """Decide whether evicting these jobs now is a person's decision."""
    if jobs:
        case.drained = False
    if any(job.name not in case.jobs_shown and not job.spared_until for job in jobs):
        case.approved_until.pop(Step.DRAIN, None)
    gpus, most = gpus_at_stake(jobs), case.assignment.most_gpus_unasked
    # A warning of a last retry stands for as long as that job is there.
    case.last_retries = [job.name for job in jobs if job.name in case.last_retries]
    if not case.last_retries:
        too_many = most is not None and gpus > most
        reason = f"The jobs that it ends hold {gpus} GPUs, above approveAbove ({most})."
        case.too_costly = reason if too_many else ""


def warn_of_last_retry(case: RemediationState, job: str, warning: str) -> None:
    """An earlier yes was given without knowing this."""
    case.too_costly, case.last_retries = warning, [*case.last_retries, job]
    case.approved_until.pop(Step.DRAIN, None)


def ask(case: RemediationState, step: Step, now: float) -> Approval:
    because = f" {case.too_costly}" if step is Step.DRAIN and case.too_costly else ""
    if not case.approval:
        case.approval = ask_for(
            step, case.assignment.incident, case.assignment.timeouts.approval, now
        )
        case.note(now, Action.APPROVAL_ASKED, f"Asked for approval to {step}.{because}")
        case.calls += 1
        if step is Step.DRAIN:
            case.jobs_shown = [job.name for job in case.jobs or [] if not job.spared_until]
    case.wants_permit = None
    case.return_permit()
    case.enter(Phase.AWAITING_APPROVAL, case.approval.waiting_for(case.assignment.node) + because)
    return case.approval


def remind_or_expire(case: RemediationState, asked: Approval, now: float) -> None:
    if now < asked.expires:
        case.approval, case.calls = asked.reminded(now), case.calls + 1
        case.note(now, Action.REMINDED, asked.reminder())
        return
    why = f"Nobody approved the {asked.step} in time."
    if asked.step is Step.TICKET:
        case.calls += 1
        _stop(case, Action.ESCALATED, why, now)
    else:
        transitions.escalate(case, why, now)


def hear_answer(case: RemediationState, command: Command, now: float) -> None:
    asked, by = case.approval, command.by
    if not asked or asked.id != command.approval or command.at > asked.expires:
        return
    if command.verb is Verb.APPROVE:
        case.note(now, Action.APPROVED, f"{by} approved the {asked.step}.", by)
        case.approved_until[asked.step] = command.at + case.assignment.timeouts.approval
        case.approval = None
    else:
        _stop(case, Action.DENIED, f"{by} denied the {asked.step}.", now, by)


def _stop(case: RemediationState, action: Action, why: str, now: float, by: str = "") -> None:
    """Leave the node cordoned, with no ticket. A retry asks again."""
    case.note(now, action, why, by)
    for_a_ticket = case.step is Step.TICKET
    transitions.hand_over(case, why, Phase.NEEDS_PERSON)
    if for_a_ticket and Step.AWAIT_PERSON in case.stuck:
        case.stuck = [Step.TICKET, *(step for step in case.stuck if step is not Step.TICKET)]
    case.follow(Step.AWAIT_PERSON)
