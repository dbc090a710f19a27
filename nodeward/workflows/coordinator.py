"""One per cluster: holds its budgets and open incidents. `policies.coordinator` decides."""

from collections.abc import Sequence
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue

from nodeward import names
from nodeward.model.protocol import Cursor, Page, Snapshot
from nodeward.workflows.loop import Loop, run_despite_cancel


@workflow.defn(name=names.COORDINATOR)
class CoordinatorWorkflow:
    @workflow.init
    def __init__(self, snapshot: Snapshot) -> None:
        self._loop = Loop(names.DECIDE_FOR_CLUSTER, snapshot)

    @workflow.run
    async def run(self, snapshot: Snapshot) -> None:
        # The budgets live here, so a cancel from the UI must not buy fresh ones.
        workflow.continue_as_new(await run_despite_cancel(self._loop))

    @workflow.signal(dynamic=True)
    def signal(self, name: str, args: Sequence[RawValue]) -> None:
        self._loop.signal(name, args)

    @workflow.update(name=names.COMMAND)
    async def command(self, request: Any) -> Any:
        return await self._loop.update(names.COMMAND, request)

    @workflow.update(name=names.ROLLOUT)
    async def rollout(self, request: Any) -> Any:
        return await self._loop.update(names.ROLLOUT, request)

    @workflow.query(name=names.RECORDS)
    def records(self, cursor: Cursor | None = None) -> Page:
        return self._loop.read(cursor)
