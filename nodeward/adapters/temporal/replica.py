"""A process's view of a coordinator's state. Each read first asks the workflow what has changed."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from nodeward.adapters.temporal.chunks import changes_in
from nodeward.errors import ServiceError
from nodeward.model.protocol import Changes, Cursor, Failure, Page
from nodeward.policies.coordinator.state import SCHEMA, State
from nodeward.views.board import Board
from nodeward.views.mirror import Mirror

log = logging.getLogger(__name__)

# How long a read waits for events that have not been decided on yet.
_WAIT_FOR_DECISION, _ASK_EVERY = 10.0, 0.05
# For so long a state counts as recent.
_RECENT = 15.0


@dataclass(frozen=True, slots=True)
class Reading:
    """Use the state before the next `await`, after which it may change in place."""

    state: State
    current: bool
    failure: Failure | None


@dataclass(frozen=True, slots=True)
class Patience:
    """How many seconds to wait for the latest state, by what there is to show without it."""

    if_recent: float
    if_old: float
    if_unknown: float
    if_down: float


@dataclass(frozen=True, slots=True)
class Glance:
    """Only for showing: it may be `age` seconds out of date."""

    board: Board
    age: float
    failure: Failure | None


class Replica:
    def __init__(self, cluster: str, query: Callable[[Cursor | None], Awaitable[Page]]) -> None:
        self._cluster, self._query, self._lock = cluster, query, asyncio.Lock()
        self._state, self._cursor = State(cluster), Cursor()
        self._asking = asyncio.Lock()
        self._next: asyncio.Task[Page] | None = None
        # A worker in this process may have the state at that revision or a later one.
        self.borrow: Callable[[str], Awaitable[State | None]] | None = None
        self._mirror, self._looking = Mirror(), asyncio.Lock()
        self._next_look: asyncio.Task[bool] | None = None
        # When the mirror was last known to be right, and what the last look found wrong.
        self._as_of = 0.0
        self._failure: Failure | None = None
        self._trouble = ""

    def follow(self, state: State, changes: Changes) -> None:
        """A worker in this process has made a decision, which a failure here must not undo."""
        try:
            self._mirror.follow(state, changes)
        except Exception:
            log.exception("The status of %s could not be updated.", self._cluster)
        else:
            self._as_of, self._failure, self._trouble = time.monotonic(), None, ""

    async def glance(self, patience: Patience) -> Glance:
        """The latest state if it comes in time, and else the last one known."""
        if not self._next_look:
            self._next_look = asyncio.create_task(self._look_in_turn())
            self._next_look.add_done_callback(lambda task: task.cancelled() or task.exception())
        look = self._next_look
        await asyncio.wait([look], timeout=self._how_long(patience))
        is_current = look.done() and look.result()
        if self._trouble or not (board := self._mirror.board):
            late = f"The coordinator of {self._cluster} has not answered yet. Try again."
            raise ServiceError(self._trouble or late)
        return Glance(board, 0.0 if is_current else time.monotonic() - self._as_of, self._failure)

    def _how_long(self, patience: Patience) -> float:
        if self._trouble:
            return patience.if_down
        if not self._mirror.board:
            return patience.if_unknown
        return patience.if_old if time.monotonic() > self._as_of + _RECENT else patience.if_recent

    async def _look_in_turn(self) -> bool:
        """It outlives a caller who stops waiting, so that a slow answer serves the next one."""
        async with self._looking:
            self._next_look = None
            try:
                reading = await self.read()
            except ServiceError as error:
                self._trouble = str(error)
                return False
            self.board_of(reading)
            return reading.current

    def board_of(self, reading: Reading) -> Board:
        board = self._mirror.follow(reading.state, {})
        self._as_of, self._failure, self._trouble = time.monotonic(), reading.failure, ""
        return board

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
                    SCHEMA.update(state, changes := changes_in(chunks))
                    if self._mirror.follows(state):
                        self.follow(state, changes)
                else:
                    await asyncio.to_thread(lambda: SCHEMA.update(state, changes_in(chunks)))
            except ValueError as error:
                message = "The coordinator's state cannot be read. Upgrade this process."
                raise ServiceError(message) from error
            self._state, self._cursor = state, cursor
            return state, page
