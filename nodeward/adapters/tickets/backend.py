"""The few requests that differ between trackers. `IdempotentTracker` calls them."""

import re
from dataclasses import dataclass
from typing import Protocol

from nodeward.adapters.tickets.client import Client
from nodeward.model.tickets import TicketRef, TicketStatus


@dataclass(frozen=True, slots=True)
class Ticket:
    ref: str
    url: str
    standing: TicketStatus
    description: str


class TrackerBackend(Protocol):
    """Each request raises ServiceError, and RefusedError for what the tracker will not do."""

    name: str
    client: Client
    # What the ref of one of its tickets looks like.
    refs: re.Pattern[str]

    async def find(self, mark: str) -> list[str]:
        """The refs of the tickets that really bear the mark. Some may have been deleted."""

    async def read(self, ref: str) -> Ticket: ...

    async def create(self, title: str, text: str, mark: str, footer: str) -> TicketRef:
        """The title and the text are untrusted. The footer is ours, and is never cut."""

    async def has_comment(self, ref: str, footer: str) -> bool: ...

    async def comment(self, ref: str, text: str, footer: str) -> None: ...

    async def finish(self, ref: str) -> None:
        """Close an open ticket as done."""

    async def reopen(self, ref: str) -> None: ...

    async def reach(self) -> None:
        """Prove the credentials, and that they show the place where tickets go."""

    async def check(self) -> list[str]:
        """As `reach`, and what else can be known to be wrong without writing."""
