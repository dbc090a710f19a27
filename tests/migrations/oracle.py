"""Writes the state in which format 1's own code ends each history.

Run it with that code first on the path: `PYTHONPATH=FOLDER python tests/migrations/oracle.py`.
"""

import asyncio
import json
import lzma

from pydantic_core import to_jsonable_python
from recorded import FOLDER, NAMES, history
from temporalio import workflow
from temporalio.client import WorkflowHistory
from temporalio.worker import Interceptor, Replayer, WorkflowInboundInterceptor

from nodeward.adapters.temporal.connection import CONVERTER
from nodeward.policies.coordinator import pauses
from nodeward.worker import RUNNER, WORKFLOWS

UNHANDLED = (
    "workflow_execution_signaled",
    "workflow_task_scheduled",
    "workflow_task_started",
    "workflow_task_timed_out",
)
instances = []


class Capture(WorkflowInboundInterceptor):
    async def execute_workflow(self, given):
        instances.append(workflow.instance())
        return await super().execute_workflow(given)


class Capturing(Interceptor):
    def workflow_interceptor_class(self, _):
        return Capture


def committed(recorded):
    """A replay would also run a last task that never ended, and handle its signals."""
    events = list(recorded.events)
    while events[-1].WhichOneof("attributes").removesuffix("_event_attributes") in UNHANDLED:
        events.pop()
    return WorkflowHistory(recorded.workflow_id, events)


async def final_state(recorded):
    await Replayer(
        workflows=WORKFLOWS,
        data_converter=CONVERTER,
        workflow_runner=RUNNER,
        interceptors=[Capturing()],
    ).replay_workflow(committed(recorded))
    if hasattr(instances[-1], "case"):
        return to_jsonable_python(instances[-1].case())
    state = instances[-1].state()
    stops = {name: pauses.stop_of(state, name) for name in ("", *state.pools)}
    return to_jsonable_python(state) | {"stop_ids": stops}


async def main():
    states = {name: await final_state(history(name)) for name in NAMES}
    (FOLDER / "expected.json.xz").write_bytes(lzma.compress(json.dumps(states).encode()))


if __name__ == "__main__":
    asyncio.run(main())
