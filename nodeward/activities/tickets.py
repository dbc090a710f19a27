"""Delivers ticket events, and watches for what people do with a ticket."""

import asyncio
import time
from dataclasses import dataclass, replace

from temporalio import activity

from nodeward.activities.steps import heartbeating
from nodeward.adapters.tickets.base import Tracker
from nodeward.errors import ServiceError, ThrottledError
from nodeward.model.tickets import Posted, TicketEvent, TicketRef, TicketStatus

WATCH_BEAT = 6.0


@dataclass(frozen=True, slots=True)
class Watch:
    ref: str
    known: TicketStatus
    # What is known to be wrong with the tracker, so that only a change is reported.
    trouble: str = ""


@dataclass(frozen=True, slots=True)
class TicketChange:
    standing: TicketStatus
    trouble: str = ""
    # The last look that found it as it was known, if there was one. It changed after that.
    unchanged_at: float = 0.0


class TicketActivities:
    def __init__(self, tracker: Tracker | None) -> None:
        self._tracker = tracker

    @activity.defn(name="postTicket")
    async def post(self, event: TicketEvent, filing: TicketRef) -> Posted:
        """With no tracker, the workflow's copy is the ticket."""
        if not self._tracker:
            return Posted(TicketRef())
        if activity.info().attempt > 1:
            filing = replace(filing, unsure_since=time.time())
        async with heartbeating():
            return await self._tracker.post(event, filing)

    @activity.defn(name="watchTicket")
    async def watch(self, asked: Watch) -> TicketChange:
        """Returns when something changes. Looking from here, months add nothing to the history."""
        tracker, failures, unchanged_at = self._tracker, 0, 0.0
        async with heartbeating(WATCH_BEAT):
            while tracker and (pause := tracker.poll_every):
                now = time.time()
                try:
                    standing, failures = await tracker.standing(asked.ref), 0
                except ThrottledError as error:
                    pause = max(pause, error.retry_after)
                except ServiceError as error:
                    failures += 1
                    if failures >= 3 and not asked.trouble:
                        return TicketChange(asked.known, str(error), unchanged_at)
                else:
                    if standing.state != asked.known.state or asked.trouble:
                        return TicketChange(standing, "", unchanged_at)
                    unchanged_at = now
                await asyncio.sleep(pause)
            # The config has lost its tracker. The next orders say so, and end this watch.
            return await asyncio.Future()
