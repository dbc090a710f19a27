"""What a remediation adds to the coordinator's view of its node."""

from nodeward.policies.remediation.state import RemediationState
from nodeward.views import chapters
from nodeward.views.models import NodeView, TicketView, timeline
from nodeward.views.tickets import ticket_event


def with_remediation(view: NodeView, state: RemediationState) -> NodeView:
    entries = {(e.at, e.text): e for e in view.timeline + timeline(state.timeline())}
    view, past = view.model_copy(), view.chapters
    view.timeline = sorted(entries.values(), key=lambda entry: entry.at)
    view.chapters = chapters.findings_chapters(state.findings, past)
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
