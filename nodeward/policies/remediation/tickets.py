"""What a ticket says."""

from nodeward.policies.faults import FAULTS
from nodeward.policies.messages import Evidence
from nodeward.policies.remediation.case import Case
from nodeward.policies.tickets import Event, TicketEvent
from nodeward.policies.wording import listing, moment


def open_or_update(case: Case, news: str, now: float) -> None:
    if not case.ticket_key:
        case.note(now, "Ticket opened.")
    _post(case, "updated" if case.ticket_key else "opened", news, now)


def update(case: Case, news: str, now: float) -> None:
    if case.ticket_key:
        _post(case, "updated", news, now)


def close(case: Case, news: str, now: float) -> None:
    if case.ticket_key:
        _post(case, "closed", news, now)


def _post(case: Case, event: Event, news: str, now: float) -> None:
    orders, faults = case.orders, sorted(case.faults)
    case.ticket = TicketEvent(
        event=event,
        key=f"{orders.cluster}/{orders.node}/{orders.incident}",
        cluster=orders.cluster,
        node=orders.node,
        nodes=[orders.node],
        faults=faults,
        title=f"{orders.node}: {listing(faults, most=3) or 'held by nodeward'}",
        body=_body(case, news),
        at=now,
    )
    case.outbox.add(case.ticket)


def _describe(evidence: Evidence) -> str:
    meaning = FAULTS[evidence.fault].meaning if evidence.fault in FAULTS else "a fault of your own"
    return f"- {evidence}: {evidence.summary or meaning}, since {moment(evidence.since)}"


def _body(case: Case, news: str) -> str:
    orders = case.orders
    faults = [_describe(evidence) for _, evidence in sorted(case.faults.items())]
    lines = [
        news,
        "",
        f"Node {orders.node} in pool {orders.pool} of cluster {orders.cluster}.",
        *(["", "Faults:", *faults] if faults else []),
        "",
        "What happened:",
        *(f"- {moment(note.at)}: {note.text}" for note in case.timeline()[-30:]),
    ]
    if not case.closed:
        node = f"{orders.cluster}/{orders.node}"
        lines += [
            "",
            f"`nodeward show {node}` tells whether it is drained yet.",
            f"`nodeward repaired {node}` verifies it and returns it to service.",
        ]
    return "\n".join(lines)
