"""Sends one page, or resolves it."""

import logging

from temporalio import activity

from nodeward.activities.steps import heartbeating
from nodeward.adapters.paging.base import Pager
from nodeward.errors import ServiceError, ThrottledError
from nodeward.model.links import Links
from nodeward.policies.notifications.paging import PageResult, PageUpdate
from nodeward.views.pages import page_text

log = logging.getLogger(__name__)


class PagingActivities:
    def __init__(self, pager: Pager | None, cluster: str, links: Links) -> None:
        self._pager, self._cluster, self._links = pager, cluster, links

    @activity.defn(name="sendPage")
    async def send(self, update: PageUpdate) -> PageResult:
        if not (pager := self._pager):
            return PageResult()
        key = f"nodeward/{self._cluster}/{update.key}"
        try:
            async with heartbeating():
                if update.needs:
                    await pager.trigger(key, page_text(self._cluster, update, self._links))
                else:
                    await pager.resolve(key)
        except ServiceError as error:
            if str(error) != update.page.error:
                log.warning("The pager is behind: %s", error)
            wait = error.retry_after if isinstance(error, ThrottledError) else 0.0
            return PageResult(pager.fingerprint, str(error), wait)
        return PageResult(pager.fingerprint)
