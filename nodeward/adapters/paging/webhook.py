"""Posts each page and its end as JSON. The receiver tells a repeat by its key."""

from dataclasses import asdict

from nodeward.adapters.hooks import Hook
from nodeward.config.paging import Webhook
from nodeward.model.pages import PageText


class WebhookPager(Hook):
    def __init__(self, settings: Webhook) -> None:
        super().__init__("paging.webhook", settings.url, settings.token)

    async def trigger(self, key: str, page: PageText) -> None:
        await self.post({"event": "trigger", "key": key, **asdict(page)})

    async def resolve(self, key: str) -> None:
        await self.post({"event": "resolve", "key": key})
