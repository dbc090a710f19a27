"""Messages to the ticket tracker, and the queue in which they wait for it."""

from dataclasses import dataclass, field, replace
from typing import Literal

Event = Literal["opened", "updated", "reopened", "closed"]

_MOST_WAITING = 50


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
    # The whole story so far, and the part of it that is new with this event.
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
    # The tracker's word for how it was closed, such as "Duplicate".
    resolution: str = ""


@dataclass(slots=True)
class Outbox:
    waiting: list[TicketEvent] = field(default_factory=list)
    # Why the first of them has not been delivered.
    error: str = ""
    filings: dict[str, TicketRef] = field(default_factory=dict)

    def filing(self, key: str) -> TicketRef:
        return self.filings.get(key, TicketRef())

    def add(self, event: TicketEvent) -> None:
        if event.event == "closed" and self.error:
            # A ticket that could not be reopened need no longer be.
            self.waiting = [
                replace(e, event="updated") if (e.key, e.event) == (event.key, "reopened") else e
                for e in self.waiting
            ]
        if len(self.waiting) >= _MOST_WAITING:
            # Each message tells the whole story, so a newer one may take an update's place.
            first, *rest = self.waiting
            self.waiting = [first, *(e for e in rest if (e.key, e.event) != (event.key, "updated"))]
        self.waiting.append(event)

    def delivered(self, event: TicketEvent) -> None:
        if self.waiting[:1] == [event]:
            del self.waiting[0]
        # A node's ticket keeps its link for `show`. Alarms come and go for ever.
        if event.event == "closed" and not event.node:
            self.filings.pop(event.key, None)

    def undelivered(self) -> "Outbox":
        filings = {event.key: self.filing(event.key) for event in self.waiting}
        return Outbox(self.waiting, self.error, filings)


def ticket_key(cluster: str, node: str, incident: str) -> str:
    return f"{cluster}/{node}/{incident}"
