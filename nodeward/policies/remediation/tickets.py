"""What a ticket says, and what is made of what people do with it."""

from nodeward.faults.catalog import CATALOGUE
from nodeward.model.audit import Action
from nodeward.model.incidents import Evidence
from nodeward.model.runbooks import RETURN_TO_SERVICE
from nodeward.model.tickets import Event, TicketEvent, TicketStatus, ticket_key
from nodeward.model.wording import listing, moment
from nodeward.policies.remediation.state import RemediationState
from nodeward.views.chapters import chapter, past_chapter
from nodeward.views.node import chapters_of


def open_or_update(case: RemediationState, news: str, now: float) -> None:
    case.work_asked_at = now
    if not case.ticket_key or case.standing.state == "done":
        case.ticket_seen_at = now
    if not case.ticket_key:
        case.note(now, Action.TICKET_OPENED, "Ticket opened.")
        _post(case, "opened", news, now)
    elif case.standing.state == "done":
        case.standing = TicketStatus()
        case.note(now, Action.TICKET_CHANGED, "Ticket reopened.")
        _post(case, "reopened", news, now)
    else:
        _post(case, "updated", news, now)


def update(case: RemediationState, news: str, now: float) -> None:
    if case.ticket_key:
        _post(case, "updated", news, now)


def close(case: RemediationState, news: str, now: float) -> None:
    if case.ticket_key:
        _post(case, "closed", news, now)


def is_worth_watching(case: RemediationState) -> bool:
    """Until it is reopened, the ticket still says what it said before."""
    reopening = any(event.event == "reopened" for event in case.outbox.waiting)
    return (
        case.assignment.reads_tickets and bool(case.filing.ref) and not (reopening or case.closed)
    )


def hear(case: RemediationState, standing: TicketStatus, now: float) -> None:
    case.standing, ref = standing, case.filing.ref
    by = standing.by or "Somebody"
    if standing.state == "open":
        note = f"Ticket {ref} is open again."
    elif standing.state == "done":
        note = f"{by} closed ticket {ref} as done."
    else:
        note, case.calls = case.dismissal, case.calls + 1
    case.note(now, Action.TICKET_CHANGED, note, standing.by)
    if standing.state == "done":
        _hear_done(case, f"{by} (ticket {ref})", now)


def _hear_done(case: RemediationState, by: str, now: float) -> None:
    """The closing is only seen at the next look, and a later word or failure outranks it."""
    if case.aborted:
        case.note(now, Action.HELD_BACK, "The incident is aborted, so that releases nothing.")
    elif case.work_asked_at > case.ticket_seen_at:
        open_or_update(case, f"This may be news to whoever closed it. {case.trouble}", now)
    elif case.step not in RETURN_TO_SERVICE:
        case.ticket_closed_by = case.ticket_word = by


def _post(case: RemediationState, event: Event, news: str, now: float) -> None:
    assignment, faults = case.assignment, sorted(case.faults)
    case.ticket = TicketEvent(
        event=event,
        key=ticket_key(assignment.cluster, assignment.node, assignment.incident),
        cluster=assignment.cluster,
        node=assignment.node,
        nodes=[assignment.node],
        faults=faults,
        title=f"{assignment.node}: {listing(faults, most=3) or 'held by nodeward'}",
        body=_body(case, news),
        at=now,
        news=news,
    )
    case.outbox.add(case.ticket)


def _describe(evidence: Evidence) -> str:
    kind = CATALOGUE.get(evidence.fault)
    meaning = kind.meaning if kind else "a fault of your own"
    return f"{evidence}: {evidence.summary or meaning}, since {moment(evidence.since)}"


def _body(case: RemediationState, news: str) -> str:
    """The most needed comes first, since a tracker cuts a long body at its end."""
    assignment = case.assignment
    lines = [
        news,
        "",
        f"Node {assignment.node} in pool {assignment.pool} of cluster {assignment.cluster}.",
    ]
    if not case.closed:
        node = f"{assignment.cluster}/{assignment.node}"
        closing = "Closing this ticket as done, or " if assignment.reads_tickets else ""
        lines += [
            f"`nodeward show {node}` tells whether it is drained yet.",
            f"{closing}`nodeward repaired {node}` verifies it and returns it to service.",
        ]
    faults = [_describe(evidence) for _, evidence in sorted(case.faults.items())]
    story = [f"{moment(note.at)}: {note.text}" for note in case.timeline()[-30:]]
    middle = chapter("What happened", story) + past_chapter(assignment.past)
    for part in chapter("Faults", faults) + chapters_of(case, middle):
        lines += ["", f"{part.heading}:", *(f"- {line}" for line in part.lines)]
    return "\n".join(lines)
