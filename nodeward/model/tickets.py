"""Messages to the ticket tracker, and its answers."""

from dataclasses import dataclass
from typing import Literal

Event = Literal["opened", "updated", "reopened", "closed"]


@dataclass(frozen=True, slots=True)
class TicketEvent:
    """`key` names the ticket. A ticket about many nodes has `nodes`, and an empty `node`."""

    event: Event
    key: str
    cluster: str
    node: str
    nodes: list[str]
    faults: list[str]
    title: str
    # Everything that is known, and the part of it that is new with this event.
    body: str
    at: float
    news: str = ""


@dataclass(frozen=True, slots=True)
class TicketRef:
    """What is known of one ticket in the tracker. It is stored between two deliveries."""

    # The tracker's own name for it, and its page. Empty until it is known to exist.
    ref: str = ""
    url: str = ""
    # When a request for the event at hand was last sent whose outcome is unknown.
    unsure_since: float = 0.0


@dataclass(frozen=True, slots=True)
class Posted:
    """The end of one try at a delivery. With an error, the same event is tried again."""

    filing: TicketRef
    error: str = ""
    retry_after: float = 0.0


@dataclass(frozen=True, slots=True)
class TicketStatus:
    """Where a ticket stands. Only `done` says that the work was done."""

    state: Literal["open", "done", "dismissed"] = "open"
    by: str = ""
    # The tracker's name for how it was closed, such as "Duplicate".
    resolution: str = ""


def ticket_key(cluster: str, node: str, incident: str) -> str:
    return f"{cluster}/{node}/{incident}"
