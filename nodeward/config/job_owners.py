"""The keys of the `jobOwners` section."""

from fnmatch import fnmatchcase
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from nodeward.config.fields import one_or_many
from nodeward.config.paging import Webhook
from nodeward.config.slack import ChannelId
from nodeward.model.fields import Section


class Destination(Section):
    namespaces: Annotated[list[str], Field(min_length=1), BeforeValidator(one_or_many)]
    """The namespaces that may choose this entry. `*` matches any text."""
    slack_channel: ChannelId | None = None
    """The ID of a Slack channel. The bot must be a member."""
    webhook: Webhook | None = None
    """An address to post to, instead of a channel."""

    def allows(self, namespace: str) -> bool:
        return any(fnmatchcase(namespace, pattern) for pattern in self.namespaces)

    @model_validator(mode="after")
    def _is_one_place(self) -> Self:
        if bool(self.slack_channel) == bool(self.webhook):
            raise ValueError("give exactly one of slackChannel and webhook")
        return self
