"""The keys of the `paging` section."""

from typing import Self

from pydantic import model_validator

from nodeward.config.fields import Token, Url
from nodeward.model.fields import Section


class PagerDuty(Section):
    routing_key: Token
    """The service's Events API v2 integration key."""
    url: Url = "https://events.pagerduty.com/v2/enqueue"
    """For an EU account, use the host `events.eu.pagerduty.com`."""


class Webhook(Section):
    url: Url
    """Each message is posted here as JSON."""
    token: Token | None = None
    """A bearer token."""


class Paging(Section):
    pagerduty: PagerDuty | None = None
    """Page through PagerDuty's Events API v2."""
    webhook: Webhook | None = None
    """Post each page and its resolution to your own URL."""

    @model_validator(mode="after")
    def _is_one_pager(self) -> Self:
        if bool(self.pagerduty) == bool(self.webhook):
            raise ValueError("give exactly one of pagerduty and webhook")
        return self
