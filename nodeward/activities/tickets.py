"""Delivers ticket events, and watches for what people do with a ticket."""

import asyncio
import logging
import time
from dataclasses import replace

from temporalio import activity

from nodeward.activities.steps import heartbeating, long_wait_begins
from nodeward.adapters.history.past import PastIncidents
from nodeward.adapters.tickets.base import Tracker
from nodeward.errors import ServiceError, ThrottledError
from nodeward.model.tickets import Posted, TicketRef
from nodeward.policies.notifications.outbox import PostInput
from nodeward.policies.remediation.activities import TicketChange, Watch
from nodeward.views.tickets import ticket_event

log = logging.getLogger(__name__)


class TicketActivities:
    def __init__(self, tracker: Tracker | None, past: PastIncidents) -> None:
        self._tracker, self._past = tracker, past

    @activity.defn(name="postTicket")
    async def post(self, asked: PostInput) -> Posted:
        """With no tracker, the workflow's copy is the ticket."""
        if not self._tracker:
            return Posted(TicketRef())
        notice, ref = asked.notice, asked.ref
        if activity.info().attempt > 1:
            ref = replace(ref, unsure_since=time.time())
        async with heartbeating():
            past = (
                await self._past.chapters(notice.node, notice.report.uid) if notice.report else []
            )
            event = ticket_event(notice, past)
            posted = await self._tracker.post(event, ref)
        if posted.error:
            log.warning("%s: the ticket is not delivered: %s", event.title, posted.error)
        return posted

    @activity.defn(name="watchTicket")
    async def watch(self, asked: Watch) -> TicketChange:
        """Returns when something changes. Polling in the activity keeps the history short."""
        tracker, failures, unchanged_at = self._tracker, 0, 0.0
        until = long_wait_begins()
        async with heartbeating():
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
                if time.time() > until:
                    return TicketChange(asked.known, asked.trouble, unchanged_at)
            # The config has lost its tracker. The next assignment says so, and ends this watch.
            return await asyncio.Future()
