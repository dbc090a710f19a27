"""What people do in Slack and in the Temporal UI."""

import uuid

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest

from nodeward.adapters.temporal.connection import connect
from nodeward.lab.slack import APPROVER
from tests.rig import until


async def card_with(slack, action, words=""):
    return await until(
        lambda: next((t for t in slack.threads if action in t.buttons and words in t.text), None)
    )


async def button(slack, action, words=""):
    return (await card_with(slack, action, words)).buttons[action]


async def press(slack, rig, pressed):
    """Click, and return what the person is told in private."""
    heard = len(slack.whispers)
    assert await slack.click(pressed, user=APPROVER, url=f"{rig.url}/webhooks/slack") == 200
    await until(lambda: len(slack.whispers) > heard)
    return slack.whispers[-1].text


async def reset(rig, handle):
    """Go back to the first workflow task."""
    events = (await handle.fetch_history()).events
    first = next(e for e in events if e.HasField("workflow_task_completed_event_attributes"))
    client = await connect(rig.temporal.settings)
    await client.workflow_service.reset_workflow_execution(
        ResetWorkflowExecutionRequest(
            namespace=client.namespace,
            workflow_execution=WorkflowExecution(workflow_id=handle.id),
            workflow_task_finish_event_id=first.event_id,
            request_id=str(uuid.uuid4()),
        )
    )
