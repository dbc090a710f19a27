"""A process's copy of a coordinator's state. Each read first fetches the records that changed."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from nodeward.errors import ServiceError
from nodeward.model.protocol import Changes, Cursor, Failure, Page
from nodeward.policies.coordinator.state import SCHEMA, State

# How long a read waits for events that have not been decided on yet.
_WAIT_FOR_DECISION, _ASK_EVERY = 3.0, 0.05


@dataclass(frozen=True, slots=True)
class Reading:
    """Use the state before the next `await`: a later read changes it in place."""

    state: State
    current: bool
    failure: Failure | None


class Replica:
    def __init__(self, cluster: str, query: Callable[[Cursor], Awaitable[Page]]) -> None:
        self._query, self._cursor = query, Cursor()
        self._reading = Reading(State(cluster), False, None)
        # After a new run all records come again, and most need not be parsed.
        self._hashes: dict[str, int] = {}
        self._lock, self._fetched_from = asyncio.Lock(), 0.0

    async def read(self) -> Reading:
        """It shows all that was signalled before this call, unless it is not `current`."""
        called = time.monotonic()
        while True:
            asked = time.monotonic()
            async with self._lock:
                # Callers that have queued behind one query share the next.
                if self._fetched_from < asked:
                    await self._fetch()
            reading = self._reading
            if reading.current or reading.failure or asked > called + _WAIT_FOR_DECISION:
                return reading
            await asyncio.sleep(_ASK_EVERY)

    async def _fetch(self) -> None:
        began, cursor = time.monotonic(), self._cursor
        changes: Changes = {}
        while True:
            page = await self._query(cursor)
            if page.from_start:
                changes = dict.fromkeys(self._hashes)
            changes, cursor = changes | page.changes, page.cursor
            if not page.more:
                break
        changes = {k: v for k, v in changes.items() if v is None or self._hashes.get(k) != hash(v)}
        try:
            SCHEMA.update(self._reading.state, changes)
        except ValueError as error:
            raise ServiceError(
                "The coordinator's state cannot be read. Upgrade this process."
            ) from error
        for key, value in changes.items():
            if value is None:
                self._hashes.pop(key, None)
            else:
                self._hashes[key] = hash(value)
        self._cursor, self._fetched_from = cursor, began
        self._reading = Reading(self._reading.state, page.current, page.failure)
