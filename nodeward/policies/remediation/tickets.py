"""What a ticket says."""

from typing import Literal

from nodeward.policies.faults import FAULTS
from nodeward.policies.remediation.case import Case, TicketEvent
from nodeward.policies.wording import listing, moment

_MOST_WAITING = 50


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


def _post(case: Case, event: Literal["opened", "updated", "closed"], news: str, now: float) -> None:
    orders, faults = case.orders, sorted(case.faults)
    key = f"{orders.cluster}/{orders.node}/{orders.incident}"
    title = f"{orders.node}: {listing(faults, most=3) or 'held by nodeward'}"
    message_id = f"{key}/{int(now * 1000):x}-{len(case.outbox)}"
    case.ticket = TicketEvent(
        event, key, message_id, orders.cluster, orders.node, faults, title, _body(case, news)
    )
    if len(case.outbox) >= _MOST_WAITING and case.outbox[-1].event == "updated":
        # Each message tells the whole story, so a tracker that is down for months loses nothing.
        case.outbox.pop()
    case.outbox.append(case.ticket)


def _body(case: Case, news: str) -> str:
    orders = case.orders
    faults = [
        f"- {evidence}: {evidence.summary or FAULTS[name].meaning}, since {moment(evidence.since)}"
        for name, evidence in sorted(case.faults.items())
    ]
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
