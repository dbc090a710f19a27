"""What a case adds to the coordinator's view of its node."""

from nodeward.model.runbooks import Step
from nodeward.policies.remediation.state import RemediationState
from nodeward.views import chapters
from nodeward.views.models import Chapter, NodeView, TicketView, timeline


def chapters_of(case: RemediationState, middle: list[Chapter]) -> list[Chapter]:
    """What is at stake and what is broken, then `middle`, then the raw evidence."""
    parts = []
    if case.step is Step.FORCE_DRAIN:
        parts += chapters.chapter(chapters.IN_THE_WAY, [str(pod) for pod in case.in_the_way])
    if case.jobs is not None and not (case.drained or case.closed):
        parts += chapters.jobs_chapter(case.jobs, case.jobs_trouble)
    parts += chapters.hardware_chapter(case.bundles, case.evidence)
    return parts + middle + chapters.evidence_chapters(case.bundles)


def with_remediation(view: NodeView, case: RemediationState) -> NodeView:
    entries = {(e.at, e.text): e for e in view.timeline + timeline(case.timeline())}
    view = view.model_copy()
    view.timeline = sorted(entries.values(), key=lambda entry: entry.at)
    view.chapters = chapters_of(case, view.chapters)
    if ticket := case.ticket:
        view.ticket = TicketView(
            key=ticket.key,
            open=ticket.event != "closed" and case.standing.state == "open",
            title=ticket.title,
            body=ticket.body,
            url=case.filing.url or None,
        )
    return view
