"""A process's view of a coordinator's state. Each read first asks the workflow what has changed."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from nodeward.adapters.temporal.chunks import changes_in
from nodeward.errors import ServiceError
from nodeward.model.protocol import Cursor, Failure, Page
from nodeward.policies.coordinator.state import SCHEMA, State

# How long a read waits for events that have not been decided on yet.
_WAIT_FOR_DECISION, _ASK_EVERY = 10.0, 0.05


@dataclass(frozen=True, slots=True)
class Reading:
    """Use the state before the next `await`, after which it may change in place."""

    state: State
    current: bool
    failure: Failure | None


class Replica:
    def __init__(self, cluster: str, query: Callable[[Cursor | None], Awaitable[Page]]) -> None:
        self._cluster, self._query, self._lock = cluster, query, asyncio.Lock()
        self._state, self._cursor = State(cluster), Cursor()
        self._asking = asyncio.Lock()
        self._next: asyncio.Task[Page] | None = None
        # A worker in this process may have the state at that revision or a later one.
        self.borrow: Callable[[str], Awaitable[State | None]] | None = None

    async def read(self) -> Reading:
        """It shows all that was signalled before this call, unless it is not `current`."""
        give_up_at = time.monotonic() + _WAIT_FOR_DECISION
        # Under a steady flow some event is always undecided, so only the earlier ones count.
        received: dict[str, int] = {}
        while True:
            state, page = await self._borrowed() or await self._copied()
            current = page.decided >= received.setdefault(page.cursor.run, page.received)
            if current or page.failure or time.monotonic() > give_up_at:
                return Reading(state, current, page.failure)
            await asyncio.sleep(_ASK_EVERY)

    async def _borrowed(self) -> tuple[State, Page] | None:
        if not self.borrow:
            return None
        # Temporal buffers few queries and refuses the rest, so readers share the next one.
        if not self._next:
            self._next = asyncio.create_task(self._ask_in_turn())
            self._next.add_done_callback(lambda task: task.cancelled() or task.exception())
        page = await asyncio.shield(self._next)
        if not (state := await self.borrow(page.cursor.revision)):
            return None
        if self._cursor.revision and not self._lock.locked():
            self._state, self._cursor = State(self._cluster), Cursor()
        return state, page

    async def _ask_in_turn(self) -> Page:
        async with self._asking:
            self._next = None
            return await self._query(None)

    async def _copied(self) -> tuple[State, Page]:
        async with self._lock:
            state, cursor, chunks = self._state, self._cursor, list[str]()
            while True:
                page = await self._query(cursor)
                if page.from_start:
                    state, chunks = State(self._cluster), []
                chunks, cursor = chunks + page.chunks, page.cursor
                if not page.more:
                    break
            try:
                if state is self._state:
                    SCHEMA.update(state, changes_in(chunks))
                else:
                    await asyncio.to_thread(lambda: SCHEMA.update(state, changes_in(chunks)))
            except ValueError as error:
                message = "The coordinator's state cannot be read. Upgrade this process."
                raise ServiceError(message) from error
            self._state, self._cursor = state, cursor
            return state, page
