"""Writes Events on jobs, and sends their owners a message. Each activity can be repeated."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from nodeward import names
from nodeward.activities.steps import heartbeating
from nodeward.adapters.inboxes.base import Inboxes
from nodeward.adapters.schedulers.extras import Owners
from nodeward.errors import ServiceError, ThrottledError
from nodeward.model.owner_notices import Affected, Delivery, OwnerNotice
from nodeward.model.owners import Owner, OwnerMessage
from nodeward.model.reasons import Reason
from nodeward.model.wording import as_time
from nodeward.views.sentences import text

log = logging.getLogger(__name__)


class OwnerActivities:
    def __init__(self, cluster: str, owners: Owners, inboxes: Inboxes | None) -> None:
        self._cluster, self._owners = cluster, owners
        self._inboxes = inboxes or Inboxes({}, {})
        # In a storm, the evictions need the API server more.
        self._turns = asyncio.Semaphore(2)

    @activity.defn(name=names.PLAN_OWNER_MESSAGES)
    async def plan(self, notices: list[OwnerNotice]) -> list[Delivery]:
        async with _attempt(), self._turns:
            if not (name := await self._owners.destination(notices[0].namespace)):
                return []
            planned = [await self._plan(name, *one) for one in _merged(notices).items()]
            return [*filter(None, planned)]

    @activity.defn(name=names.WRITE_OWNER_EVENTS)
    async def write(self, notices: list[OwnerNotice]) -> None:
        async with _attempt(), self._turns:
            for notice, pods in _merged(notices).items():
                jobs = await self._jobs(notice, pods)
                for about in dict.fromkeys([*(one.pod for one in pods), *jobs]):
                    key = notice.key(about.uid)
                    await self._owners.write(
                        notice.namespace, about, key, notice.event, notice.text
                    )

    @activity.defn(name=names.SEND_OWNER_MESSAGE)
    async def send(self, delivery: Delivery) -> None:
        info, message = activity.info(), delivery.message
        unsure_since = info.scheduled_time.timestamp() if info.attempt > 1 else 0.0
        async with _attempt():
            if inbox := self._inboxes.find(delivery.destination, message.namespace):
                await inbox.deliver(message, unsure_since)

    async def _plan(self, name: str, notice: OwnerNotice, pods: list[Affected]) -> Delivery | None:
        namespace = notice.namespace
        jobs = [
            job
            for job in await self._jobs(notice, pods)
            if not await self._owners.has_event(namespace, job, notice.key(job.uid))
        ]
        if not jobs:
            return None
        key = notice.key(*sorted(job.uid for job in jobs))
        if not self._inboxes.find(name, namespace):
            why = Reason("NotNotified")
            await self._owners.write(namespace, jobs[0], f"{key}-0", why.code, text(why))
            return None
        deadline = as_time(notice.deadline).isoformat(timespec="seconds")
        message = OwnerMessage(
            *(key, notice.event, self._cluster, namespace, notice.node),
            jobs=sorted(map(str, jobs)),
            text=notice.text,
            deadline=deadline if notice.deadline else None,
        )
        return Delivery(name, message)

    async def _jobs(self, notice: OwnerNotice, pods: list[Affected]) -> list[Owner]:
        """A pod with no owner is a job."""
        owners = dict.fromkeys(one.controller or one.pod for one in pods)
        return [*dict.fromkeys([await self._owners.top_owner(notice.namespace, o) for o in owners])]


def _merged(notices: list[OwnerNotice]) -> dict[OwnerNotice, list[Affected]]:
    merged: dict[OwnerNotice, list[Affected]] = {}
    for notice in notices:
        merged.setdefault(notice, []).extend(notice.pods)
    return merged


@asynccontextmanager
async def _attempt() -> AsyncIterator[None]:
    try:
        async with heartbeating():
            yield
    except ServiceError as error:
        if activity.info().attempt == 1:
            log.warning("The owner of a job has not been told yet: %s", error)
        wait = timedelta(seconds=error.retry_after) if isinstance(error, ThrottledError) else None
        # The category keeps each retry from logging a traceback.
        benign = ApplicationErrorCategory.BENIGN
        raise ApplicationError(str(error), next_retry_delay=wait, category=benign) from None
