"""Gathers what a ticket or an approval tells, before a remedy destroys it."""

from temporalio import workflow

from nodeward.activities.evidence import CollectInput, EvidenceActivities
from nodeward.activities.jobs import JobActivities, JobsInput
from nodeward.activities.steps import Outcome
from nodeward.model.wording import moment
from nodeward.workflows.runner import Runner


async def collect_evidence(runner: Runner) -> bool:
    """Collect once for each boot, cure and set of faults. True: time has passed."""
    case, now = runner.case, workflow.time()
    occasion = [*case.occasion, *sorted(case.faults)]
    if case.collected_for == occasion:
        return False
    first = min((evidence.since for evidence in case.faults.values()), default=0.0)
    collector = case.assignment.collector
    asked = CollectInput(
        case.assignment.node,
        sorted(case.faults),
        case.gpus,
        first if first and not case.bundles else now,
        collector,
        f"{case.assignment.incident} {now}",
        now + (collector.timeout if collector else 0.0),
    )
    if collector:
        case.needs_cleanup, case.waiting_for = (
            True,
            f"The collector to end, until {moment(asked.until)}.",
        )
    bundle = await runner.run(EvidenceActivities.collect, asked, "Collect the evidence")
    case.bundles, case.collected_for = [*case.bundles[:1], bundle], occasion
    return True


async def list_jobs(runner: Runner, deadlines: float = 0.0) -> Outcome:
    """An outage is borne for `patience` seconds."""
    case, now = runner.case, workflow.time()
    asked = JobsInput(runner.target_until(now + deadlines), case.deadlines(now))
    outcome = await runner.run(JobActivities.list_jobs, asked, "List the jobs")
    case.jobs = outcome.jobs
    case.jobs_trouble = outcome.detail and f"The jobs could not be listed. {outcome.detail}"
    return outcome
