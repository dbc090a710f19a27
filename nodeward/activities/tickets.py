"""Delivers ticket events."""

from temporalio import activity

from nodeward.adapters.tickets.base import Tracker
from nodeward.errors import ServiceError
from nodeward.policies.tickets import TicketEvent


class TicketActivities:
    def __init__(self, tracker: Tracker | None) -> None:
        self._tracker = tracker

    @activity.defn(name="postTicket")
    async def post(self, event: TicketEvent) -> str:
        """Returns why the delivery failed. With no tracker, the workflow's copy is the ticket."""
        try:
            if self._tracker:
                await self._tracker.post(event)
        except ServiceError as error:
            return str(error)
        return ""
