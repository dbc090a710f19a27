"""The Slack channels and webhooks in which the owners of jobs can be told."""

from dataclasses import asdict

from nodeward.adapters.hooks import Hook
from nodeward.adapters.inboxes.base import Inbox, Inboxes
from nodeward.config.job_owners import Destination
from nodeward.config.paging import Webhook
from nodeward.config.slack import Slack
from nodeward.model.owners import OwnerMessage
from nodeward.views.chat import Card
from nodeward.views.models import Chapter


def build_inboxes(destinations: dict[str, Destination], slack: Slack | None) -> Inboxes:
    inboxes: dict[str, Inbox] = {}
    for name, one in destinations.items():
        if one.webhook:
            inboxes[name] = _WebhookInbox(name, one.webhook)
        elif slack and one.slack_channel:
            inboxes[name] = _SlackInbox(slack, one.slack_channel)
    return Inboxes(destinations, inboxes)


class _WebhookInbox(Hook):
    def __init__(self, name: str, settings: Webhook) -> None:
        super().__init__(f"jobOwners.{name}", settings.url, settings.token)

    async def deliver(self, message: OwnerMessage, unsure_since: float) -> None:
        await self.post(asdict(message))


class _SlackInbox:
    def __init__(self, slack: Slack, channel: str) -> None:
        from nodeward.adapters.chat.slack import SlackChat  # noqa: PLC0415 - slow to load

        only_posts: dict[str, object] = {"approvers": [], "admins": None, "app_token": None}
        self._chat = SlackChat(slack.model_copy(update={"channel": channel, **only_posts}))

    async def deliver(self, message: OwnerMessage, unsure_since: float) -> None:
        title = f"Jobs of {message.namespace} in {message.cluster}"
        card = Card(title, message.text, chapters=[Chapter(heading="Jobs", lines=message.jobs)])
        await self._chat.post(card, message.key, unsure_since)

    async def check(self) -> list[str]:
        return await self._chat.check()

    async def close(self) -> None:
        await self._chat.close()
