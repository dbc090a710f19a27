"""Sends the remediations' progress to their coordinator, many in one signal.

Temporal takes one signal at a time for a workflow. If hundreds of remediations each sent their own,
those would time out and be repeated, and the coordinator's own tasks would time out behind them.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import islice

from temporalio import activity

from nodeward import names
from nodeward.errors import ServiceError
from nodeward.policies.messages import Progress

_MOST_IN_A_SIGNAL = 50


class ProgressActivities:
    def __init__(self, signal: Callable[[list[Progress]], Awaitable[None]]) -> None:
        self._signal = signal
        self._waiting: dict[asyncio.Future[bool], Progress] = {}
        self._sending: asyncio.Task[None] | None = None

    @activity.defn(name=names.SEND_PROGRESS)
    async def send(self, progress: Progress) -> bool:
        """Whether Temporal has stored it for the coordinator."""
        stored = asyncio.get_running_loop().create_future()
        self._waiting[stored] = progress
        if not self._sending or self._sending.done():
            self._sending = asyncio.create_task(self._send_waiting())
        return bool(await asyncio.shield(stored))

    async def _send_waiting(self) -> None:
        while batch := dict(islice(self._waiting.items(), _MOST_IN_A_SIGNAL)):
            is_stored = False
            try:
                with suppress(ServiceError):
                    await self._signal([*batch.values()])
                    is_stored = True
            finally:
                for stored in batch:
                    del self._waiting[stored]
                    stored.set_result(is_stored)
