"""What the engine needs from a ticket tracker."""

from typing import Protocol

from nodeward.policies.tickets import TicketEvent


class Tracker(Protocol):
    async def post(self, event: TicketEvent) -> None:
        """Deliver the event, or raise ServiceError. It may be delivered more than once."""

    async def check(self) -> list[str]:
        """What would stop a delivery. It opens no ticket."""

    async def close(self) -> None: ...
