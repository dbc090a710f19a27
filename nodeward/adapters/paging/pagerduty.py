"""PagerDuty's Events API v2."""

import hashlib
from typing import Any

from nodeward.adapters.hooks import Hook
from nodeward.config.paging import PagerDuty
from nodeward.errors import ServiceError
from nodeward.model.pages import PageText

_LONGEST_KEY = 255


class PagerDutyPager(Hook):
    def __init__(self, settings: PagerDuty) -> None:
        self._routing_key = settings.routing_key.get_secret_value()
        super().__init__(
            "paging.pagerduty", settings.url, secrets=[self._routing_key], explain=_explain
        )

    async def trigger(self, key: str, page: PageText) -> None:
        payload = {
            "summary": page.summary,
            "source": page.nodes[0] if len(page.nodes) == 1 else page.cluster,
            "severity": "critical" if page.urgent else "warning",
            "group": page.cluster,
            "custom_details": {"details": "\n".join(page.details)},
        }
        links = [{"href": page.link, "text": "Fleet page"}] if page.link else []
        await self._send("trigger", key, payload=payload, client="nodeward", links=links)

    async def resolve(self, key: str) -> None:
        await self._send("resolve", key)

    async def check(self) -> list[str]:
        """PagerDuty accepts a resolve for a page that does not exist, and drops it."""
        try:
            await self.resolve("nodeward/check")
        except ServiceError as error:
            return [f"{error}. Check routingKey and url"]
        return []

    async def _send(self, action: str, key: str, **more: object) -> None:
        if len(key.encode()) > _LONGEST_KEY:
            key = f"nodeward/{hashlib.sha256(key.encode()).hexdigest()}"
        event = {"routing_key": self._routing_key, "event_action": action, "dedup_key": key}
        await self.post(event | more)


def _explain(reply: Any) -> str:
    return "; ".join(reply.get("errors") or [reply["message"]])
