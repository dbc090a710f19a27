"""Archives the finished incidents that format 1 kept in memos and in the coordinator's state."""

import asyncio
from datetime import timedelta

from temporalio.client import Client, WorkflowHistory

from nodeward import names
from nodeward.adapters.temporal.archive import archive
from nodeward.adapters.temporal.connection import unless_missing
from nodeward.migrations.v1 import convert
from nodeward.migrations.v1.columns import read_payloads
from nodeward.migrations.v1.convert import Json, as_type
from nodeward.migrations.v1.history import read_tasks
from nodeward.model.incidents import Past
from nodeward.model.records import Archive, IncidentRecords

_TIMEOUT = timedelta(seconds=15)
_BATCH = 2000


async def archive_the_past(client: Client, cluster: str) -> None:
    """The batches have numbers below the coordinator's. Number 0 marks the end."""
    with unless_missing():
        await client.get_workflow_handle(names.archive_id(cluster, 0)).describe(
            rpc_timeout=_TIMEOUT
        )
        return
    query = f"WorkflowId = '{names.coordinator_id(cluster)}' AND WorkflowType = 'Coordinator'"
    runs = [run async for run in client.list_workflows(query, page_size=100, rpc_timeout=_TIMEOUT)]
    if not runs:
        return
    # Each run has the records of the run before it. A reset copies them into another run.
    memos: dict[float, Json] = {}
    for run in runs:
        if "books" in (memo := run.raw_info.memo.fields):
            (books,) = read_payloads([memo["books"]])
            memos[books["since"]] = books | {"alarms": convert.alarms(books)}
    parts = [as_type(IncidentRecords, memos[since]) for since in sorted(memos)]
    records = [record for part in parts for record in part.records]
    past: list[Past] = []
    for run in sorted(runs, key=lambda run: run.start_time, reverse=True):
        handle = client.get_workflow_handle(run.id, run_id=run.run_id)
        history = await handle.fetch_history(rpc_timeout=_TIMEOUT)
        if (found := await asyncio.to_thread(_past_in, history)) is not None:
            past = found
            break
    since = min([*memos, *(run.start_time.timestamp() for run in runs)])
    for number, at in enumerate(range(0, max(len(records), len(past)), _BATCH), 1):
        batch = IncidentRecords(since, records[at : at + _BATCH], past=past[at : at + _BATCH])
        await archive(client, Archive(cluster, -number, batch))
    alarms, left_out = [a for part in parts for a in part.alarms], sum(p.left_out for p in parts)
    await archive(client, Archive(cluster, 0, IncidentRecords(since, [], alarms, [], left_out)))


def _past_in(history: WorkflowHistory) -> list[Past] | None:
    """Each node's past incidents when the run began, or None if it never had a state."""
    carried, tasks = read_tasks(history)
    items = (item for task in tasks for item in task.items)
    recalled = [item.result for item in items if item.name == "recallState" and item.result]
    state = [carried[0], *recalled][-1]
    if not state["surveyed"]:
        return None
    return [
        as_type(Past, past | {"node": node, "uid": history["uid"]})
        for node, history in state["histories"].items()
        for past in history["past"]
    ]
