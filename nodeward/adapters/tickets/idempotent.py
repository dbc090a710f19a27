"""One ticket for a key and one comment for an event, on trackers that promise neither."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace

import httpx

from nodeward.adapters.tickets.backend import Ticket, TrackerBackend
from nodeward.adapters.tickets.client import NotDoneError, RefusedError, Timing
from nodeward.adapters.tickets.text import event_mark, plain, ticket_mark
from nodeward.config.tickets import Polled
from nodeward.errors import ServiceError, ThrottledError
from nodeward.model.fields import MINUTE, format_duration
from nodeward.model.tickets import Posted, TicketEvent, TicketRef, TicketStatus
from nodeward.model.wording import moment, one_line

log = logging.getLogger(__name__)

# While a write's outcome is unknown, look for its result this often.
_SEARCH_EVERY = 15.0
# Comments are read without a search, so only a request that is still under way can hide one.
_COMMENT_LAG = MINUTE
# For this long, an open ticket's refusal of a comment shows as an error. Then the queue moves on.
_RETRY_COMMENT_FOR = 15 * MINUTE
_CLOSE_BY_HAND = "nodeward is finished with this ticket, and cannot close it. Close it by hand."


class IdempotentTracker:
    """The Tracker for any TrackerBackend."""

    def __init__(self, backend: TrackerBackend, settings: Polled, timing: Timing) -> None:
        self.poll_every: float | None = settings.poll_every
        self._backend, self._search_lag, self._timing = backend, settings.search_lag, timing

    async def post(self, event: TicketEvent, filing: TicketRef) -> Posted:
        delivery = _Delivery(self._backend, event, filing, self._search_lag, self._timing)
        try:
            async with self._bounded():
                await delivery.run()
        except ServiceError as error:
            wait = error.retry_after if isinstance(error, ThrottledError) else 0.0
            return Posted(delivery.filing, str(error), max(wait, self._backend.client.wait))
        return Posted(replace(delivery.filing, unsure_since=0.0))

    async def standing(self, ref: str) -> TicketStatus:
        async with self._bounded():
            ticket = await _read(self._backend, ref)
        if not ticket:
            return TicketStatus("dismissed", resolution="deleted")
        found = ticket.standing
        return TicketStatus(found.state, one_line(found.by, 100), one_line(found.resolution, 100))

    async def locate(self, key: str) -> TicketRef:
        async with self._bounded():
            for ref in await self._backend.find(ticket_mark(key)):
                if ticket := await _read(self._backend, ref):
                    return TicketRef(ticket.ref, ticket.url)
        return TicketRef()

    async def check(self) -> list[str]:
        try:
            async with self._bounded():
                return await self._backend.check()
        except ServiceError as error:
            return [str(error)]

    async def close(self) -> None:
        await self._backend.client.close()

    @asynccontextmanager
    async def _bounded(self) -> AsyncIterator[None]:
        """Ends in time, and with no other error than ServiceError."""
        host, limit = self._backend.client.host, self._timing.call
        try:
            async with asyncio.timeout(limit):
                yield
        except TimeoutError:
            raise ServiceError(f"{host} took longer than {format_duration(limit)}") from None
        except (ValueError, LookupError, TypeError, AttributeError, httpx.InvalidURL):
            raise ServiceError(
                f"{host} answers, but it is not a {self._backend.name} API. Check its url"
            ) from None


async def _read(backend: TrackerBackend, ref: str) -> Ticket | None:
    """None for a ticket that is deleted, or that was filed in another kind of tracker."""
    if not backend.refs.fullmatch(ref):
        return None
    try:
        return await backend.read(ref)
    except RefusedError as error:
        if error.status not in (404, 410):
            raise
    # Every ticket looks deleted to an account that has lost its access.
    await backend.reach()
    return None


class _Delivery:
    """One attempt at one event. If it is interrupted, `filing` has the state for the next."""

    def __init__(
        self,
        backend: TrackerBackend,
        event: TicketEvent,
        filing: TicketRef,
        search_lag: float,
        timing: Timing,
    ) -> None:
        self.filing = filing
        self._backend, self._event, self._search_lag, self._now = (
            backend,
            event,
            search_lag,
            timing.now,
        )

    async def run(self) -> None:
        ticket = await _read(self._backend, self.filing.ref) or await self._find()
        if not ticket:
            await self._create()
            return
        self.filing = replace(self.filing, ref=ticket.ref, url=ticket.url)
        is_open = ticket.standing.state == "open"
        if self._event.event == "closed" and is_open:
            await self._finish(ticket)
        elif self._event.event == "reopened" and not is_open:
            await self._reopen(ticket)
        else:
            await self._comment(ticket, insist=is_open)

    async def _find(self) -> Ticket | None:
        # Taken first: only a search that began after the lag proves that there is no ticket.
        began = self._now()
        for ref in await self._backend.find(ticket_mark(self._event.key)):
            if ticket := await _read(self._backend, ref):
                return ticket
        since = self.filing.unsure_since
        if self._event.event != "opened" and not self.filing.ref:
            # The ticket was asked for before this event, perhaps only just.
            since = max(since, self._event.at)
        self._require_lag_passed("ticket", since, self._search_lag, began)
        return None

    async def _create(self) -> None:
        event = self._event
        if event.event == "closed":
            return
        title, text = plain(event.title) or "nodeward", plain(_full_text(event)) or "-"
        with self._tracking_outcome():
            self.filing = await self._backend.create(
                title, text, ticket_mark(event.key), event_mark(event)
            )

    async def _finish(self, ticket: Ticket) -> None:
        # The comment goes first, because a closed ticket may take none.
        await self._comment(ticket, insist=False)
        try:
            await self._backend.finish(ticket.ref)
        except RefusedError as error:
            log.warning("%s stays open, so close it by hand: %s", ticket.ref, error)
            await self._comment(ticket, insist=False, aside=_CLOSE_BY_HAND)

    async def _reopen(self, ticket: Ticket) -> None:
        try:
            await self._backend.reopen(ticket.ref)
        except RefusedError as error:
            await self._comment(ticket, insist=False)
            raise ServiceError(
                f"{ticket.ref} cannot be reopened, so reopen it by hand: {error}"
            ) from None
        await self._comment(ticket, insist=True)

    async def _comment(self, ticket: Ticket, *, insist: bool, aside: str = "") -> None:
        """Add the comment unless it exists. With `insist`, a refusal is an error for a while."""
        event, backend, began = self._event, self._backend, self._now()
        footer = event_mark(event, aside)
        news = _full_text(event) if event.event == "reopened" else event.news or event.body
        try:
            if footer not in ticket.description and not await backend.has_comment(
                ticket.ref, footer
            ):
                lag = min(self._search_lag, _COMMENT_LAG)
                self._require_lag_passed("comment", self.filing.unsure_since, lag, began)
                with self._tracking_outcome():
                    await backend.comment(ticket.ref, plain(aside or news) or event.event, footer)
        except RefusedError as error:
            if insist and self._now() < event.at + _RETRY_COMMENT_FOR:
                raise ServiceError(f"{ticket.ref} does not accept comments: {error}") from None
            log.warning("%s does not accept comments, so one is left out: %s", ticket.ref, error)

    def _require_lag_passed(self, what: str, since: float, lag: float, looked_at: float) -> None:
        left = since + lag - looked_at
        if since and left > 0:
            raise ThrottledError(
                f"{self._backend.name} may already have the {what}, and does not show it yet. "
                f"nodeward looks for it until {moment(since + lag)}",
                min(left, _SEARCH_EVERY),
            )

    @contextmanager
    def _tracking_outcome(self) -> Iterator[None]:
        """Record an unknown outcome of a write that must not happen twice."""
        self.filing = replace(self.filing, unsure_since=0.0)
        try:
            yield
        except (NotDoneError, ThrottledError):
            raise
        except BaseException:
            # This includes the cancellation at the deadline.
            self.filing = replace(self.filing, unsure_since=self._now())
            raise


def _full_text(event: TicketEvent) -> str:
    return event.body if event.news in event.body else f"{event.news}\n\n{event.body}"
