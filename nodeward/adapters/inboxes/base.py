"""The places that the config lists, and who may use each. A failed call raises ServiceError."""

from typing import Protocol

from nodeward.config.job_owners import Destination
from nodeward.model.owners import OwnerMessage


class Inbox(Protocol):
    async def deliver(self, message: OwnerMessage, unsure_since: float) -> None:
        """With `unsure_since`, it may have been delivered since then already."""

    async def check(self) -> list[str]: ...

    async def close(self) -> None: ...


class Inboxes:
    def __init__(self, destinations: dict[str, Destination], inboxes: dict[str, Inbox]) -> None:
        self._destinations, self._inboxes = destinations, inboxes

    def find(self, name: str, namespace: str) -> Inbox | None:
        """A tenant has written `name`, so it only ever picks from the config's list."""
        destination = self._destinations.get(name)
        return self._inboxes[name] if destination and destination.allows(namespace) else None

    async def check(self) -> list[str]:
        inboxes = self._inboxes.items()
        return [f"{name}: {problem}" for name, one in inboxes for problem in await one.check()]

    async def close(self) -> None:
        for inbox in self._inboxes.values():
            await inbox.close()
