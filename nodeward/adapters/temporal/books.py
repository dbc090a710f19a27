"""Reads a cluster's records: one query of the coordinator, and the memos of its earlier runs."""

import asyncio
from datetime import timedelta

from temporalio.client import Client, WorkflowExecution

from nodeward import names
from nodeward.adapters.temporal.connection import as_service_error
from nodeward.model.records import IncidentRecords
from nodeward.model.wording import as_time

_TIMEOUT = timedelta(seconds=15)
_IN_ALL = 45.0


async def read_books(client: Client, cluster: str, since: float) -> IncidentRecords:
    """Every record from `since` on that Temporal still has, and maybe some from before."""
    name = names.coordinator_id(cluster)
    with as_service_error("The coordinator does not answer. Is a worker running?"):
        async with asyncio.timeout(_IN_ALL):
            # The list lags, so the latest run is asked for itself, and by its ID in case it ends.
            latest = await client.get_workflow_handle(name).describe(rpc_timeout=_TIMEOUT)
            present: IncidentRecords = await client.get_workflow_handle(
                name, run_id=latest.run_id
            ).query(names.BOOKS, result_type=IncidentRecords, rpc_timeout=_TIMEOUT)
            # Each run carries the books of the run before it.
            listed = client.list_workflows(
                f"WorkflowId = '{name}' AND StartTime >= '{as_time(since).isoformat()}'",
                page_size=100,
                rpc_timeout=_TIMEOUT,
            )
            runs: list[WorkflowExecution] = [latest, *[run async for run in listed]]
            memos = [
                await run.memo_value(names.BOOKS, None, type_hint=IncidentRecords) for run in runs
            ]
    # A reset copies a run's memo into another run.
    earlier = {books.since: books for books in memos if books}
    parts = (earlier | {present.since: present}).values()
    return IncidentRecords(
        min(books.since for books in parts),
        [record for books in parts for record in books.records],
        [alarm for books in parts for alarm in books.alarms],
        sum(books.left_out for books in parts),
    )
