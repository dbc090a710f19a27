"""The drain: waiting for the jobs that are given time, asking about costly ones, and evicting."""

from dataclasses import replace

from nodeward.model.audit import Action
from nodeward.model.incidents import Phase
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import Step
from nodeward.policies.drain.jobs import DrainDeadlines
from nodeward.policies.remediation import activities, approvals, gpu_scope, rechecks, transitions
from nodeward.policies.remediation.activities import DrainInput, ForceInput, Outcome, Result
from nodeward.policies.remediation.runner import Runner


def drain(run: Runner) -> None:
    if not gpu_scope.find_pods(run):
        _begin(run)


def gpu_pods_found(run: Runner, _: activities.LocateInput, outcome: Outcome) -> None:
    if gpu_scope.pods_found(run, outcome):
        _begin(run)


def _begin(run: Runner) -> None:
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
    if run.is_permitted(Step.DRAIN) and not rechecks.read_again(run):
        evict(run)


def evict(run: Runner) -> None:
    state, timeouts = run.state, run.state.assignment.timeouts
    deadlines = state.deadlines(state.drain_entered_at)
    deadlines = replace(deadlines, asked_at=deadlines.asked_at or run.now)
    state.begun = True
    state.enter(Phase.DRAINING, Reason("Draining"))
    # A drain that is cut short may be in the middle of a requeue.
    state.needs_cleanup = state.assignment.has_gangs
    target = run.target(timeouts.drain)
    hung_after = min(timeouts.dead_kubelet, timeouts.drain / 2)
    waits = timeouts.dead_kubelet, hung_after
    asked = DrainInput(target, deadlines, state.last_retries, *waits, rechecks.reading_expires(run))
    run.start(activities.DRAIN, asked, "Evict the pods")


def evicted(run: Runner, asked: DrainInput, outcome: Outcome) -> None:
    state, now = run.state, run.now
    state.needs_cleanup &= outcome.result is Result.UNKNOWN
    state.has_evicted |= outcome.disrupted
    for detail in outcome.requeued:
        state.note(now, Action.REQUEUED, Reason("GangRequeued", detail=detail))
    match outcome.result:
        case Result.DONE if state.one_gpu:
            gpu_scope.freed(state, outcome.detail, now)
        case Result.HUNG | Result.STRANDED if state.one_gpu:
            gpu_scope.widen(state, Reason("GpuPodsDoNotEnd"), now)
        case Result.DONE:
            transitions.drained(state, outcome.detail, now)
        case Result.PATIENT:
            state.checkpoints_asked_at = asked.deadlines.asked_at
            state.begun = state.committed or state.fatal or state.was_rechecked
            _await_jobs(run, asked.deadlines, outcome.detail)
        case Result.TOO_COSTLY:
            approvals.warn_of_last_retry(state, outcome.pods[0].job, outcome.detail)
        case Result.HUNG:
            transitions.hung(state, outcome.pods, outcome.detail, now)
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
    asked, waited = activities.JobsInput(target, deadlines), run.now - state.drain_due_at
    run.start(activities.AWAIT_JOBS, asked, "Wait for the jobs", waited)


def force(run: Runner) -> None:
    state = run.state
    if not state.may_force:
        # The policy has changed since the drain ran out of time.
        state.advance()
    elif rechecks.may_disturb(run, Step.FORCE_DRAIN):
        state.enter(Phase.DRAINING, Reason("ForcingDrain"))
        target = run.target(state.assignment.timeouts.drain)
        asked = ForceInput(target, state.in_the_way, rechecks.reading_expires(run))
        run.start(activities.FORCE_DRAIN, asked, "Delete the pods in the way")


def forced(run: Runner, _: ForceInput, outcome: Outcome) -> None:
    if outcome.result is Result.DONE:
        run.state.note(run.now, Action.DRAIN_FORCED, Reason("DrainForced", detail=outcome.detail))
        run.state.has_evicted = True
        run.state.advance()
    else:
        failure = Reason("DrainNotForced", detail=outcome.detail)
        run.stopped_short(outcome, failure, transitions.escalate)
