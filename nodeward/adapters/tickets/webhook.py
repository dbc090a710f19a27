"""Posts each ticket event as JSON."""

import asyncio
from dataclasses import asdict
from datetime import UTC, datetime

import httpx

from nodeward.config.models import TicketWebhook
from nodeward.errors import ServiceError
from nodeward.policies.tickets import TicketEvent

_TIMEOUT = 10.0


class WebhookTracker:
    def __init__(self, settings: TicketWebhook) -> None:
        self._url = httpx.URL(settings.url)
        token = settings.token.get_secret_value() if settings.token else ""
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._client = httpx.AsyncClient(headers=headers, timeout=_TIMEOUT)

    async def post(self, event: TicketEvent) -> None:
        # Errors name the host alone. They enter Temporal's history, and a URL may hold a secret.
        body = {**asdict(event), "at": datetime.fromtimestamp(event.at, UTC).isoformat()}
        try:
            reply = await self._client.post(self._url, json=body)
        except httpx.HTTPError as error:
            raise ServiceError(
                f"{self._url.host} does not answer: {type(error).__name__}"
            ) from None
        if not reply.is_success:
            raise ServiceError(f"{self._url.host} answered {reply.status_code}")

    async def check(self) -> list[str]:
        host, port = self._url.host, self._url.port or (443 if self._url.scheme == "https" else 80)
        try:
            _, writer = await asyncio.wait_for(asyncio.open_connection(host, port), _TIMEOUT)
        except OSError as error:
            return [f"{host}:{port} takes no connection: {error.strerror or 'timed out'}"]
        writer.close()
        return []

    async def close(self) -> None:
        await self._client.aclose()
