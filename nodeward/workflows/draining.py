"""The drain: waiting for the jobs that are given time, asking about costly ones, and evicting."""

from dataclasses import replace
from datetime import timedelta

from temporalio import workflow

from nodeward.activities.drain import DrainActivities, DrainInput, ForceInput
from nodeward.activities.jobs import JobActivities, JobsInput
from nodeward.activities.readings import Question, ReadingActivities
from nodeward.activities.steps import Result
from nodeward.model.audit import Action
from nodeward.model.fields import MINUTE, format_duration
from nodeward.model.incidents import Phase, Repair
from nodeward.model.runbooks import Step
from nodeward.model.wording import listing
from nodeward.policies.drain.jobs import DrainDeadlines
from nodeward.policies.remediation import approvals, transitions
from nodeward.workflows.consent import Consent
from nodeward.workflows.evidence import list_jobs
from nodeward.workflows.runner import Runner
from nodeward.workflows.shared import KEEP_TRYING

_STALE_AFTER = MINUTE


class Draining:
    def __init__(self, runner: Runner) -> None:
        self._case, self._runner, self._consent = runner.case, runner, Consent(runner)

    async def drain(self) -> None:
        case, assignment = self._case, self._case.assignment
        case.drain_due_at = case.drain_due_at or workflow.time()
        deadlines = case.deadlines(workflow.time())
        careful = assignment.drain.may_wait or assignment.most_gpus_unasked is not None
        careful = careful or Step.DRAIN in assignment.approve or bool(case.too_costly)
        if careful and not await self._weigh_jobs(deadlines):
            return
        if not await self._consent.may(Step.DRAIN) or await self._has_passed():
            return
        await self._evict(replace(deadlines, asked_at=deadlines.asked_at or workflow.time()))

    async def force(self) -> None:
        case = self._case
        if not await self._consent.may(Step.FORCE_DRAIN):
            return
        case.enter(Phase.DRAINING, "The pods in the way to be deleted.")
        asked = ForceInput(self._runner.target(case.assignment.timeouts.drain), case.in_the_way)
        outcome = await self._runner.run(DrainActivities.force, asked, "Delete the pods in the way")
        if outcome.result is Result.DONE:
            case.note(workflow.time(), Action.DRAIN_FORCED, outcome.detail)
            case.advance()
        else:
            await self._runner.stopped_short(
                outcome, "The drain was not forced", transitions.escalate
            )

    async def _weigh_jobs(self, deadlines: DrainDeadlines) -> bool:
        """Whether there is anything to evict now. False after any wait."""
        case = self._case
        outcome = await list_jobs(self._runner, case.assignment.timeouts.drain)
        if outcome.result is not Result.DONE:
            await self._runner.stopped_short(
                outcome, "The jobs could not be seen", transitions.escalate
            )
            return False
        if outcome.jobs and all(job.spared_until for job in outcome.jobs):
            await self._await_jobs(deadlines)
            return False
        approvals.weigh(case, outcome.jobs)
        return True

    async def _evict(self, deadlines: DrainDeadlines) -> None:
        case, timeouts = self._case, self._case.assignment.timeouts
        begun, case.begun = case.begun, True
        case.enter(Phase.DRAINING, "Pods to leave.")
        target = self._runner.target(timeouts.drain)
        asked = DrainInput(target, deadlines, case.last_retries, timeouts.dead_kubelet)
        # A drain that is cut short may be in the middle of a requeue.
        needs_cleanup, case.needs_cleanup = (
            case.needs_cleanup,
            case.needs_cleanup or case.assignment.has_gangs,
        )
        outcome = await self._runner.run(DrainActivities.drain, asked, "Evict the pods")
        case.needs_cleanup = needs_cleanup or (
            case.needs_cleanup and outcome.result is Result.UNKNOWN
        )
        now = workflow.time()
        for text in outcome.requeued:
            case.note(now, Action.REQUEUED, text)
        if outcome.result is Result.DONE:
            transitions.drained(case, outcome.detail, now)
        elif outcome.result is Result.PATIENT:
            # If the fault passes while the jobs are waited for, they are left alone.
            case.checkpoints_asked_at, case.begun = deadlines.asked_at, begun
            await self._await_jobs(deadlines, outcome.detail)
        elif outcome.result is Result.TOO_COSTLY:
            approvals.warn_of_last_retry(case, outcome.pods[0].job, outcome.detail)
        elif outcome.result is Result.STRANDED:
            transitions.stranded(case, outcome.detail, now)
        else:
            failure = f"The drain did not end within {format_duration(timeouts.drain)}"
            await self._runner.stopped_short(
                outcome,
                failure,
                lambda case, why, now: transitions.drain_blocked(case, why, outcome.pods, now),
            )

    async def _await_jobs(self, deadlines: DrainDeadlines, so_far: str = "") -> None:
        case, now = self._case, workflow.time()
        if case.phase is not Phase.AWAITING_JOBS:
            case.note(now, Action.JOBS_AWAITED, f"{so_far} Jobs are given time to end.".strip())
        case.return_permit()
        case.wants_permit = case.deadline = case.approval = None
        names = listing([job.name for job in case.jobs or [] if job.spared_until]) or "Jobs"
        case.enter(Phase.AWAITING_JOBS, f"{names} to end.")
        asked = JobsInput(
            self._runner.target_until(now + case.assignment.timeouts.drain), deadlines
        )
        await self._runner.run(JobActivities.await_jobs, asked, "Wait for the jobs")

    async def _has_passed(self) -> bool:
        """A level fault that has waited long is read again before jobs pay for it."""
        case, now = self._case, workflow.time()
        evidence = case.assignment.evidence
        if case.begun or any(e.latched or e.received > now - _STALE_AFTER for e in evidence):
            return False
        questions = {
            e.fault: Question(e.key, case.assignment.node, e.fault, e.received) for e in evidence
        }
        passed = await workflow.execute_activity_method(
            ReadingActivities.have_passed,
            list(questions.values()),
            start_to_close_timeout=timedelta(seconds=15),
            retry_policy=KEEP_TRYING,
            summary="Read the fault again",
        )
        if passed:
            transitions.look_again(
                case, Repair(now, sorted(questions)), "Fresh readings show the fault gone.", now
            )
        return passed
