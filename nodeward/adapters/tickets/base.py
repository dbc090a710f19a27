"""What the engine needs from a ticket tracker."""

from typing import Protocol

from nodeward.model.tickets import Posted, TicketEvent, TicketRef, TicketStatus


class Tracker(Protocol):
    # Seconds between two looks at a ticket. None: this tracker cannot be read.
    poll_every: float | None

    async def post(self, event: TicketEvent, filing: TicketRef) -> Posted:
        """Try once to deliver the event. However often it is tried, one key gives one ticket."""

    async def standing(self, ref: str) -> TicketStatus:
        """Raises ServiceError."""

    async def locate(self, key: str) -> TicketRef:
        """Where the ticket with this key is, if the tracker can say. Raises ServiceError."""

    async def check(self) -> list[str]:
        """What would stop a delivery. It opens no ticket."""

    async def close(self) -> None: ...
