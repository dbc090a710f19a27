"""Tells one namespace what an incident does to its jobs, whichever worker lives to do it.

A job that has no Event yet gets a message. That is recorded before its Event is written, and one
workflow writes all those Events, so a retry neither loses a message nor adds one.
"""

import asyncio
from contextlib import suppress
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

from nodeward import names
from nodeward.model.owner_notices import Delivery, OwnerNotice

# The evictions of one namespace make one message, and its Events do not slow them down.
_GATHER_FOR = 3.0


@workflow.defn(name=names.TELL_OWNERS)
class JobOwnersWorkflow:
    def __init__(self) -> None:
        self._waiting: list[OwnerNotice] = []

    @workflow.signal(name=names.OWNER_NOTICE)
    def add(self, notice: OwnerNotice) -> None:
        self._waiting.append(notice)

    @workflow.run
    async def run(self) -> None:
        # A destination that is down must not delay later Events.
        sending: list[asyncio.Task[None]] = []
        while self._waiting:
            await workflow.sleep(_GATHER_FOR)
            notices, self._waiting = self._waiting, []
            if news := [notice for notice in notices if notice.is_news]:
                due = await _run(names.PLAN_OWNER_MESSAGES, news, list[Delivery]) or []
                sending.extend(asyncio.create_task(_run(names.SEND_OWNER_MESSAGE, d)) for d in due)
            await _run(names.WRITE_OWNER_EVENTS, notices)
            await workflow.wait_condition(
                lambda: bool(self._waiting) or all(task.done() for task in sending)
            )


async def _run(activity: str, given: object, result: Any = None) -> Any:
    """It gives up after a day. The activity has logged why."""
    with suppress(ActivityError):
        return await workflow.execute_activity(
            activity,
            given,
            result_type=result,
            schedule_to_close_timeout=timedelta(days=1),
            heartbeat_timeout=timedelta(seconds=8),
            retry_policy=RetryPolicy(maximum_interval=timedelta(minutes=1)),
        )
    return None
