"""The drain: waiting for the jobs that are given time, asking about costly ones, and evicting."""

from dataclasses import replace

from nodeward.model.audit import Action
from nodeward.model.fields import MINUTE
from nodeward.model.incidents import Phase, Question, Repair
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import Step
from nodeward.policies.drain.jobs import DrainDeadlines
from nodeward.policies.remediation import activities, approvals, transitions
from nodeward.policies.remediation.activities import DrainInput, ForceInput, Outcome, Result
from nodeward.policies.remediation.runner import Runner

_STALE_AFTER = MINUTE


def drain(run: Runner) -> None:
    state, assignment = run.state, run.state.assignment
    state.drain_due_at, state.drain_entered_at = state.drain_due_at or run.now, run.now
    may_ask = assignment.most_gpus_unasked is not None or Step.DRAIN in assignment.approve
    if assignment.drain.may_wait or may_ask or state.too_costly:
        run.list_jobs(assignment.timeouts.drain)
    else:
        _evict_if_permitted(run)


def jobs_listed(run: Runner, outcome: Outcome) -> None:
    if outcome.result is not Result.DONE:
        failure = Reason("JobsUnknown", detail=outcome.detail)
        run.stopped_short(outcome, failure, transitions.escalate)
    elif outcome.jobs and all(job.spared_until for job in outcome.jobs):
        _await_jobs(run, run.state.deadlines(run.state.drain_entered_at))
    else:
        approvals.check_cost(run.state, outcome.jobs)
        _evict_if_permitted(run)


def _evict_if_permitted(run: Runner) -> None:
    state, evidence = run.state, run.state.assignment.evidence
    if not run.is_permitted(Step.DRAIN):
        return
    if state.begun or any(e.latched or e.received > run.now - _STALE_AFTER for e in evidence):
        _evict(run)
        return
    # A level fault that has waited long is read again before any job is evicted for it.
    node = state.assignment.node
    questions = {e.fault: Question(e.key, node, e.fault, e.received) for e in evidence}
    run.start(activities.READ_AGAIN, list(questions.values()), "Read the fault again")


def read_again(run: Runner, questions: list[Question], has_passed: bool) -> None:
    if has_passed:
        repair = Repair(run.state.drain_entered_at, sorted(asked.fault for asked in questions))
        transitions.verify_first(run.state, repair, Reason("ReadingsShowFaultGone"), run.now)
    else:
        _evict(run)


def _evict(run: Runner) -> None:
    state, timeouts = run.state, run.state.assignment.timeouts
    deadlines = state.deadlines(state.drain_entered_at)
    deadlines = replace(deadlines, asked_at=deadlines.asked_at or run.now)
    state.begun_before_drain, state.begun = state.begun, True
    state.enter(Phase.DRAINING, Reason("Draining"))
    # A drain that is cut short may be in the middle of a requeue.
    state.needs_cleanup = state.assignment.has_gangs
    target = run.target(timeouts.drain)
    asked = DrainInput(target, deadlines, state.last_retries, timeouts.dead_kubelet)
    run.start(activities.DRAIN, asked, "Evict the pods")


def evicted(run: Runner, asked: DrainInput, outcome: Outcome) -> None:
    state, now = run.state, run.now
    state.needs_cleanup &= outcome.result is Result.UNKNOWN
    for detail in outcome.requeued:
        state.note(now, Action.REQUEUED, Reason("GangRequeued", detail=detail))
    match outcome.result:
        case Result.DONE:
            transitions.drained(state, outcome.detail, now)
        case Result.PATIENT:
            # If the fault passes while the jobs are waited for, they are left alone.
            state.checkpoints_asked_at = asked.deadlines.asked_at
            state.begun = state.begun_before_drain
            _await_jobs(run, asked.deadlines, outcome.detail)
        case Result.TOO_COSTLY:
            approvals.warn_of_last_retry(state, outcome.pods[0].job, outcome.detail)
        case Result.STRANDED:
            transitions.stranded(state, outcome.detail, now)
        case _:
            within = state.assignment.timeouts.drain
            run.stopped_short(
                outcome,
                Reason("DrainTimedOut", within=within, detail=outcome.detail),
                lambda state, why, now: transitions.drain_blocked(state, why, outcome.pods, now),
            )


def _await_jobs(run: Runner, deadlines: DrainDeadlines, so_far: str = "") -> None:
    state = run.state
    if state.phase is not Phase.AWAITING_JOBS:
        state.note(run.now, Action.JOBS_AWAITED, Reason("JobsGivenTime", detail=so_far))
    state.return_permit()
    state.wants_permit = state.deadline = state.approval = None
    jobs = [job.name for job in state.jobs or [] if job.spared_until]
    state.enter(Phase.AWAITING_JOBS, Reason("AwaitingJobs", jobs=jobs))
    target = run.target_until(run.now + state.assignment.timeouts.drain)
    run.start(activities.AWAIT_JOBS, activities.JobsInput(target, deadlines), "Wait for the jobs")


def force(run: Runner) -> None:
    state = run.state
    if run.is_permitted(Step.FORCE_DRAIN):
        state.enter(Phase.DRAINING, Reason("ForcingDrain"))
        asked = ForceInput(run.target(state.assignment.timeouts.drain), state.in_the_way)
        run.start(activities.FORCE_DRAIN, asked, "Delete the pods in the way")


def forced(run: Runner, _: ForceInput, outcome: Outcome) -> None:
    if outcome.result is Result.DONE:
        run.state.note(run.now, Action.DRAIN_FORCED, Reason("DrainForced", detail=outcome.detail))
        run.state.advance()
    else:
        failure = Reason("DrainNotForced", detail=outcome.detail)
        run.stopped_short(outcome, failure, transitions.escalate)
