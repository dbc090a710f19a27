"""A delayed query can bring a worker a history that ends in a task which is never finished."""

import asyncio
import uuid
from datetime import timedelta

from google.protobuf.duration_pb2 import Duration
from temporalio import activity
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import TaskQueueKind
from temporalio.api.taskqueue.v1 import StickyExecutionAttributes, TaskQueue
from temporalio.api.workflowservice.v1 import (
    PollWorkflowTaskQueueRequest,
    ResetStickyTaskQueueRequest,
    RespondWorkflowTaskCompletedRequest,
    RespondWorkflowTaskFailedRequest,
)
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from nodeward import names
from nodeward.adapters.temporal.chunks import records_in, to_chunks
from nodeward.adapters.temporal.connection import connect
from nodeward.model.protocol import Cursor, DecideInput, Decision, Page, Snapshot
from nodeward.workflows.coordinator import CoordinatorWorkflow
from tests.rig import until
from tests.workflows.replaying import replay


@activity.defn(name=names.DECIDE_FOR_CLUSTER)
async def note_events(asked: DecideInput) -> Decision:
    chunks = to_chunks((key, "true") for key in asked.events)
    return Decision(uuid.uuid4().hex, asked.original_run, [*asked.events], chunks)


def worker_on(client, queue):
    ours = {"workflows": [CoordinatorWorkflow], "activities": [note_events]}
    return Worker(client, task_queue=queue, workflow_runner=UnsandboxedWorkflowRunner(), **ours)


class Doomed:
    """A worker made of bare calls, which can stop at any point."""

    def __init__(self, client, queue):
        self._service, self._ours = client.workflow_service, {"namespace": client.namespace}
        self.common, kind = TaskQueue(name=queue), TaskQueueKind.TASK_QUEUE_KIND_STICKY
        self.own = TaskQueue(name=f"{queue}-own", kind=kind, normal_name=queue)

    async def take(self, queue):
        asked = PollWorkflowTaskQueueRequest(**self._ours, task_queue=queue, identity="doomed")
        return (await self._service.poll_workflow_task_queue(asked)).task_token

    async def finish(self, task):
        sticky = StickyExecutionAttributes(
            worker_task_queue=self.own, schedule_to_start_timeout=Duration(seconds=2)
        )
        await self._service.respond_workflow_task_completed(
            RespondWorkflowTaskCompletedRequest(
                **self._ours, task_token=task, sticky_attributes=sticky
            )
        )

    async def let_go(self, handle):
        run = WorkflowExecution(workflow_id=handle.id)
        await self._service.reset_sticky_task_queue(
            ResetStickyTaskQueueRequest(**self._ours, execution=run)
        )

    async def fail(self, task):
        await self._service.respond_workflow_task_failed(
            RespondWorkflowTaskFailedRequest(**self._ours, task_token=task)
        )


async def test_a_query_that_meets_an_unfinished_task_leaves_a_history_that_replays(temporal):
    client, name = await connect(temporal.settings), uuid.uuid4().hex
    doomed = Doomed(client, name)
    handle = await client.start_workflow(
        names.COORDINATOR, Snapshot(), id=name, task_queue=name, task_timeout=timedelta(minutes=1)
    )
    await doomed.finish(await doomed.take(doomed.common))
    await handle.signal(names.FLEET_CHANGED)
    await doomed.finish(await doomed.take(doomed.own))

    # The query waits for the doomed worker, and meanwhile that one begins another task.
    late = asyncio.create_task(handle.query(names.RECORDS))
    # No call shows a waiting query. One that is slower comes after the task, and passes too.
    await asyncio.sleep(0.3)
    await doomed.let_go(handle)
    await handle.signal(names.FLEET_CHANGED)
    unfinished = await doomed.take(doomed.common)

    async def all_three():
        page = await handle.query(names.RECORDS, Cursor(), result_type=Page)
        return "signal-2" in (records := records_in(page.chunks)) and records

    async with worker_on(client, name):
        await asyncio.wait([late], timeout=20)
        await handle.signal(names.FLEET_CHANGED)
        await doomed.fail(unfinished)
        records = await until(all_three)
        await asyncio.wait([late], timeout=20)
        late.exception()
    assert (await replay(await handle.fetch_history()))[1] == records
