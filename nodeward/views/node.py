"""What a remediation adds to the coordinator's view of its node."""

from nodeward.model.wording import as_time, counted
from nodeward.policies.drain.jobs import Job
from nodeward.policies.remediation.state import RemediationState
from nodeward.views import chapters
from nodeward.views.models import JobView, NodeView, TicketView, timeline
from nodeward.views.tickets import ticket_event


def with_remediation(view: NodeView, state: RemediationState) -> NodeView:
    entries = {(e.at, e.text): e for e in view.timeline + timeline(state.timeline())}
    view, past = view.model_copy(), view.chapters
    view.timeline = sorted(entries.values(), key=lambda entry: entry.at)
    found = state.findings
    view.chapters = chapters.findings_chapters(found, past, is_over=state.closed)
    if state.approval and state.drained:
        view.chapters[:0] = chapters.chapter(chapters.JOBS, _left_running(state))
    view.hardware = chapters.hardware_view(found.bundles, found.evidence)
    if found.jobs is not None and not found.jobs_trouble:
        view.jobs = [*map(_job, found.jobs)]
    if state.ticket:
        ticket = ticket_event(state.ticket, past)
        view.ticket = TicketView(
            key=ticket.key,
            open=ticket.event != "closed" and state.ticket_status.state == "open",
            title=ticket.title,
            body=ticket.body,
            url=state.filing.url or None,
        )
    return view


def _left_running(state: RemediationState) -> list[str]:
    if hung := len(state.hung):
        jobs = f"The node is drained, except for {counted(hung, 'evicted pod')} that did not end."
    else:
        jobs = "No job runs on the node. It is drained."
    if not state.assignment.drain.leave_in_place:
        return [jobs]
    return [jobs, "Any pod that drain.leaveInPlace names still runs."]


def _job(job: Job) -> JobView:
    return JobView(
        name=job.name,
        pods=job.pods,
        pod_names=job.named,
        gpus=job.gpus,
        gang_gpus=max(job.all_gpus, job.gpus),
        gang_nodes=job.nodes,
        broken=job.broken,
        may_finish_until=as_time(job.spared_until) if job.spared_until else None,
    )
