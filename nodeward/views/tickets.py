"""What a ticket says."""

from collections.abc import Callable, Sequence

from nodeward.faults.catalog import CATALOGUE
from nodeward.model.incidents import Evidence
from nodeward.model.reasons import Reason
from nodeward.model.tickets import TicketEvent
from nodeward.model.wording import listing, moment
from nodeward.policies.notifications.outbox import Member, NodeReport, Notice
from nodeward.views.chapters import chapter, findings_chapters
from nodeward.views.models import Chapter
from nodeward.views.sentences import off_page, text, title
from nodeward.views.terms import FAULTS, fault_names


@off_page()
def ticket_event(notice: Notice, past: Sequence[Chapter] = ()) -> TicketEvent:
    if notice.report:
        details = _node_details(notice, notice.report, past)
    else:
        details = [f"- {line}" for line in member_lines(notice.members, notice.unlisted)]
    news = text(notice.news)
    return TicketEvent(
        event=notice.event,
        key=notice.key,
        cluster=notice.cluster,
        node=notice.node,
        nodes=notice.nodes,
        faults=notice.faults,
        title=title(notice.subject),
        body="\n".join([news, "", *details]).strip(),
        at=notice.at,
        news=news if notice.report else "",
    )


def member_lines(
    members: Sequence[Member], unlisted: int, say: Callable[[Reason], str] = text
) -> list[str]:
    lines = [
        f"{one.node}: {listing(fault_names(one.faults))}"
        + (f". {say(one.reason)}" if one.reason else "")
        for one in members
    ]
    return lines + [f"and {unlisted} more, which `nodeward status` lists"] * bool(unlisted)


def _node_details(notice: Notice, report: NodeReport, past: Sequence[Chapter]) -> list[str]:
    """The most needed comes first, since a tracker cuts a long body at its end."""
    lines = [f"Node {notice.node} in pool {report.pool} of cluster {notice.cluster}."]
    if not report.closed:
        node = f"{notice.cluster}/{notice.node}"
        closing = "Closing this ticket as done, or " if report.reads_tickets else ""
        lines += [
            f"`nodeward show {node}` tells whether it is drained yet.",
            f"{closing}`nodeward repaired {node}` verifies it and returns it to service.",
        ]
    timeline = [f"{moment(note.at)}: {text(note.reason)}" for note in report.timeline]
    middle = chapter("What happened", timeline) + list(past)
    faults = chapter("Faults", [_describe(evidence) for evidence in report.faults])
    for part in faults + findings_chapters(report.findings, middle):
        lines += ["", f"{part.heading}:", *(f"- {line}" for line in part.lines)]
    return lines


def _describe(evidence: Evidence) -> str:
    if work := FAULTS.get(evidence.fault):
        return (
            f"{work}{evidence.summary and f': {evidence.summary}'}, since {moment(evidence.since)}"
        )
    kind = CATALOGUE.get(evidence.fault)
    meaning = kind.meaning if kind else "a custom fault type"
    return f"{evidence}: {evidence.summary or meaning}, since {moment(evidence.since)}"
