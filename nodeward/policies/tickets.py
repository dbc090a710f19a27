"""Messages to the ticket tracker, and the queue in which they wait for it."""

from dataclasses import dataclass, field
from typing import Literal

Event = Literal["opened", "updated", "closed"]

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
    body: str
    at: float


@dataclass(slots=True)
class Outbox:
    waiting: list[TicketEvent] = field(default_factory=list)
    # Why the first of them has not been delivered.
    error: str = ""

    def add(self, event: TicketEvent) -> None:
        if len(self.waiting) >= _MOST_WAITING:
            # Each message tells the whole story, so a newer one may take an update's place.
            first, *rest = self.waiting
            self.waiting = [first, *(e for e in rest if (e.key, e.event) != (event.key, "updated"))]
        self.waiting.append(event)
