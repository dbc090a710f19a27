"""Locks that hold across workers, for schedulers whose writes have no guard of their own.

Temporal lets one workflow of an ID run at a time. A lock is such a workflow, which no worker ever
takes up. Its holder ends it, or else its timeout does.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import timedelta

from temporalio.client import Client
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

    @asynccontextmanager
    async def _shared(self, client: Client, node: str, limit: float) -> AsyncIterator[None]:
        name = f"lock/{self._cluster}/{node}"
        while True:
            with as_service_error(), suppress(WorkflowAlreadyStartedError):
                lock = await client.start_workflow(
                    "Lock",
                    id=name,
                    task_queue="nodeward-locks",
                    execution_timeout=timedelta(seconds=limit + _MARGIN),
                    static_summary=f"A worker is changing `{node}`",
                    rpc_timeout=_TIMEOUT,
                )
                break
            await asyncio.sleep(_TRY_EVERY)
        try:
            yield
        finally:
            # By its run, since a lock that has run out may be another's by now.
            mine = client.get_workflow_handle(name, run_id=lock.result_run_id)
            with suppress(ServiceError), as_service_error():
                await mine.terminate(reason="Unlocked.", rpc_timeout=_TIMEOUT)
