"""Status, the chat and each step's last check all query the coordinator."""

import asyncio
from datetime import timedelta

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.query.v1 import WorkflowQuery
from temporalio.api.workflowservice.v1 import QueryWorkflowRequest
from temporalio.service import RPCStatusCode

from nodeward import names
from nodeward.adapters.temporal.connection import connect


@pytest.mark.slow
async def test_the_embedded_temporal_lets_many_queries_wait_for_a_decision(rig):
    await rig.start()
    await rig.stop()
    coordinator, client = await rig.workflow(), await connect(rig.temporal.settings)
    await coordinator.signal(names.FLEET_CHANGED)
    query = QueryWorkflowRequest(
        namespace=client.namespace,
        execution=WorkflowExecution(workflow_id=coordinator.id),
        query=WorkflowQuery(query_type=names.RECORDS),
    )
    wait = timedelta(seconds=2)
    asked = [client.workflow_service.query_workflow(query, timeout=wait) for _ in range(10)]
    errors = await asyncio.gather(*asked, return_exceptions=True)
    assert RPCStatusCode.RESOURCE_EXHAUSTED not in {error.status for error in errors}
