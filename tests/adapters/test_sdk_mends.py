"""The mends reach into the SDK, so these fail when an upgrade has moved what they reach for."""

import asyncio
import uuid
from datetime import timedelta

from google.protobuf.duration_pb2 import Duration
from nodeward.adapters.temporal.mends import mended
from temporalio import workflow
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

from nodeward.adapters.temporal.connection import connect
from tests.rig import until


@workflow.defn
class Listener:
    """Notes the task in which each signal came."""

    def __init__(self):
        self._heard = []

    @workflow.run
    async def run(self) -> None:
        await workflow.wait_condition(lambda: False)

    @workflow.signal
    def hear(self) -> None:
        self._heard.append(workflow.info().get_current_history_length())

    @workflow.query
    def heard(self) -> list[int]:
        return self._heard


def worker_on(client, queue):
    runner = UnsandboxedWorkflowRunner()
    return Worker(client, task_queue=queue, workflows=[Listener], workflow_runner=runner)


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


async def test_a_long_round_is_no_deadlock(temporal):
    worker = worker_on(await connect(temporal.settings), "unused")
    usual = worker._workflow_worker._deadlock_timeout_seconds
    async with mended(worker):
        assert worker._workflow_worker._deadlock_timeout_seconds > usual


async def test_a_query_that_meets_an_unfinished_task_leaves_no_trace_of_it(temporal):
    client, name = await connect(temporal.settings), uuid.uuid4().hex
    doomed = Doomed(client, name)
    handle = await client.start_workflow(
        Listener.run, id=name, task_queue=name, task_timeout=timedelta(minutes=1)
    )
    await doomed.finish(await doomed.take(doomed.common))
    await handle.signal(Listener.hear)
    await doomed.finish(await doomed.take(doomed.own))

    # The query waits for the doomed worker, and meanwhile that one begins another task.
    late = asyncio.create_task(handle.query(Listener.heard))
    # No call shows a waiting query. One that is slower comes after the task, and passes too.
    await asyncio.sleep(0.3)
    await doomed.let_go(handle)
    await handle.signal(Listener.hear)
    unfinished = await doomed.take(doomed.common)

    async def all_three():
        heard = await handle.query(Listener.heard)
        return len(heard) == 3 and heard

    async with mended(worker_on(client, name)):
        await asyncio.wait([late], timeout=20)
        await handle.signal(Listener.hear)
        await doomed.fail(unfinished)
        first, second, third = await until(all_three)
        assert len(await late) >= 2
    # The history gives the last two to one task, so that is how every replay will see them.
    assert first < second == third
