"""Posts each ticket event as JSON. The receiver tells a repeat by its key."""

from dataclasses import asdict, replace
from datetime import UTC, datetime

from nodeward.adapters.hooks import Hook
from nodeward.adapters.tickets.client import Timing
from nodeward.config.tickets import TicketWebhook
from nodeward.errors import ServiceError
from nodeward.model.tickets import Posted, TicketEvent, TicketRef, TicketStatus


class WebhookTracker:
    poll_every: float | None = None

    def __init__(self, settings: TicketWebhook, timing: Timing) -> None:
        self._hook = Hook("tickets", settings.url, settings.token, timing=timing)

    async def post(self, event: TicketEvent, filing: TicketRef) -> Posted:
        at = datetime.fromtimestamp(event.at, UTC).isoformat()
        try:
            await self._hook.post({**asdict(event), "at": at})
        except ServiceError as error:
            return Posted(filing, str(error), self._hook.wait)
        return Posted(replace(filing, unsure_since=0.0))

    async def standing(self, ref: str) -> TicketStatus:
        raise ServiceError("a webhook cannot report a ticket's status")

    async def locate(self, key: str) -> TicketRef:
        return TicketRef()

    async def check(self) -> list[str]:
        return await self._hook.check()

    async def close(self) -> None:
        await self._hook.close()
