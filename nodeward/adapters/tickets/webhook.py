"""Posts each ticket event as JSON. The receiver tells a repeat by its key."""

import asyncio
from dataclasses import asdict, replace
from datetime import UTC, datetime

import httpx

from nodeward.adapters.tickets.client import Client, Timing
from nodeward.config.tickets import TicketWebhook
from nodeward.errors import ServiceError
from nodeward.model.tickets import Posted, TicketEvent, TicketRef, TicketStatus


class WebhookTracker:
    poll_every: float | None = None

    def __init__(self, settings: TicketWebhook, timing: Timing) -> None:
        self._url, self._timing = httpx.URL(settings.url), timing
        token = settings.token.get_secret_value() if settings.token else ""
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._client = Client(settings.url, headers, timing)

    async def post(self, event: TicketEvent, filing: TicketRef) -> Posted:
        body = {**asdict(event), "at": datetime.fromtimestamp(event.at, UTC).isoformat()}
        try:
            async with asyncio.timeout(self._timing.call):
                await self._client.send("POST", body=body)
        except TimeoutError:
            return Posted(filing, f"{self._url.host} did not send a complete response")
        except ServiceError as error:
            return Posted(filing, str(error), self._client.wait)
        return Posted(replace(filing, unsure_since=0.0))

    async def standing(self, ref: str) -> TicketStatus:
        raise ServiceError("a webhook cannot report a ticket's status")

    async def locate(self, key: str) -> TicketRef:
        return TicketRef()

    async def check(self) -> list[str]:
        host, port = self._url.host, self._url.port or (443 if self._url.scheme == "https" else 80)
        try:
            async with asyncio.timeout(self._timing.request):
                _, writer = await asyncio.open_connection(host, port)
        except OSError as error:
            return [f"cannot connect to {host}:{port}: {error.strerror or 'timed out'}"]
        writer.close()
        return []

    async def close(self) -> None:
        await self._client.close()
