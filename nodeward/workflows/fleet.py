"""One for all clusters: holds the fleet's budget. `policies.fleet` decides."""

from typing import Any

from temporalio import workflow

from nodeward import names
from nodeward.model.protocol import Snapshot
from nodeward.workflows.loop import Loop, run_despite_cancel


@workflow.defn(name=names.FLEET)
class FleetWorkflow:
    @workflow.init
    def __init__(self, snapshot: Snapshot) -> None:
        self._loop = Loop(names.DECIDE_FOR_FLEET, snapshot)

    @workflow.run
    async def run(self, snapshot: Snapshot) -> None:
        workflow.continue_as_new(await run_despite_cancel(self._loop))

    @workflow.update(name=names.REPORT)
    async def report(self, report: Any) -> Any:
        return await self._loop.update(names.REPORT, report)
