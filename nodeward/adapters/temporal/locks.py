"""Locks that hold across workers, for writes that have no guard of their own.

Temporal lets one workflow of an ID run at a time. A lock is such a workflow, which no worker ever
takes up. Its holder ends it, or else its timeout does.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import timedelta
from typing import Any

from temporalio.client import Client, WorkflowHandle
from temporalio.exceptions import WorkflowAlreadyStartedError

from nodeward.adapters.temporal.connection import as_service_error
from nodeward.errors import ServiceError
from nodeward.model.fields import format_duration

_TIMEOUT = timedelta(seconds=5)
# A holder is stopped this long before its lock runs out.
_MARGIN = 3.0
_TRY_EVERY = 0.1


class Locks:
    def __init__(self, cluster: str) -> None:
        self._cluster = cluster
        self._local: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._client: Client | None = None
        # This process's leases, each with its holder and its end.
        self._leases: dict[str, tuple[str, float]] = {}

    def share(self, client: Client) -> None:
        """Until this is called, the locks hold within this process alone."""
        self._client = client

    @asynccontextmanager
    async def holding(self, node: str, limit: float) -> AsyncIterator[None]:
        """Raises ServiceError once `limit` seconds have passed, the wait for the lock included."""
        try:
            async with AsyncExitStack() as held, asyncio.timeout(limit):
                await held.enter_async_context(self._local[node])
                if self._client:
                    await held.enter_async_context(self._shared(self._client, node, limit))
                yield
        except TimeoutError:
            late = f"the change to {node} was not done within {format_duration(limit)}"
            raise ServiceError(late) from None

    async def lease(self, name: str, holder: str, seconds: float) -> bool:
        """Take a lock that only time ends. False if another holder or another worker has it."""
        async with self._local[name]:
            now = time.monotonic()
            self._leases = {key: held for key, held in self._leases.items() if now < held[1]}
            if name in self._leases:
                return self._leases[name][0] == holder
            if self._client and not await self._start(self._client, name, seconds):
                return False
            self._leases[name] = holder, now + seconds
            return True

    async def _start(
        self, client: Client, name: str, seconds: float
    ) -> WorkflowHandle[Any, Any] | None:
        with as_service_error(), suppress(WorkflowAlreadyStartedError):
            return await client.start_workflow(
                "Lock",
                id=f"lock/{self._cluster}/{name}",
                task_queue="nodeward-locks",
                execution_timeout=timedelta(seconds=seconds),
                static_summary=f"A worker is changing `{name}`",
                rpc_timeout=_TIMEOUT,
            )
        return None

    @asynccontextmanager
    async def _shared(self, client: Client, node: str, limit: float) -> AsyncIterator[None]:
        while not (lock := await self._start(client, node, limit + _MARGIN)):  # noqa: ASYNC110
            await asyncio.sleep(_TRY_EVERY)
        try:
            yield
        finally:
            # By its run, since a lock that has run out may be another's by now.
            mine = client.get_workflow_handle(lock.id, run_id=lock.result_run_id)
            with suppress(ServiceError), as_service_error():
                await mine.terminate(reason="Unlocked.", rpc_timeout=_TIMEOUT)
