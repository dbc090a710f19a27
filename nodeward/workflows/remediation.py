"""One per node: works through its runbook. `policies.remediation` decides."""

from collections.abc import Sequence
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue

from nodeward import names
from nodeward.model.protocol import Complete, Cursor, Page, Snapshot
from nodeward.workflows.loop import Loop


@workflow.defn(name=names.REMEDIATION)
class RemediationWorkflow:
    @workflow.init
    def __init__(self, snapshot: Snapshot) -> None:
        self._loop = Loop(names.DECIDE_FOR_NODE, snapshot)

    @workflow.run
    async def run(self, snapshot: Snapshot) -> Any:
        ending = await self._loop.run()
        if not isinstance(ending, Complete):
            workflow.continue_as_new(ending)
        return ending.result

    @workflow.signal(dynamic=True)
    def signal(self, name: str, args: Sequence[RawValue]) -> None:
        self._loop.signal(name, args)

    @workflow.query(name=names.RECORDS)
    def records(self, cursor: Cursor | None = None) -> Page:
        return self._loop.read(cursor)

    # The Temporal UI offers each of these by its name and description.

    @workflow.update(description="Approve the step that waits.")
    async def approve(self, form: Any = None) -> Any:
        return await self._loop.update("approve", form)

    @workflow.update(description="Deny the step that waits. The node stays cordoned.")
    async def deny(self, form: Any = None) -> Any:
        return await self._loop.update("deny", form)

    @workflow.update(description="Try the stuck step again.")
    async def retry(self, form: Any = None) -> Any:
        return await self._loop.update("retry", form)

    @workflow.update(description="Stop, and hand the node to a person.")
    async def abort(self, form: Any = None) -> Any:
        return await self._loop.update("abort", form)

    @workflow.update(description="The hardware work is done: verify, then release.")
    async def repaired(self, form: Any = None) -> Any:
        return await self._loop.update("repaired", form)
