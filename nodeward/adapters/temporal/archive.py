"""Starts, finds and reads the workflows that hold batches of finished records."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from itertools import count

from pydantic_core import to_json
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client, WorkflowExecution
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from nodeward import names
from nodeward.adapters.temporal.connection import as_service_error
from nodeward.errors import ServiceError
from nodeward.model.records import Archive

_TIMEOUT = timedelta(seconds=15)


async def archive(client: Client, batch: Archive) -> None:
    """Hand a batch to Temporal. A repeat does nothing, even after its workflow has closed."""
    name = names.archive_id(batch.cluster, batch.number)
    digest = sha256(to_json(batch)).hexdigest()[:16]

    async def start(workflow_id: str) -> None:
        await client.start_workflow(
            names.ARCHIVE,
            batch,
            id=workflow_id,
            task_queue=names.task_queue(batch.cluster),
            id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            memo={"digest": digest},
            rpc_timeout=_TIMEOUT,
        )

    with as_service_error():
        try:
            await start(name)
        except WorkflowAlreadyStartedError:
            # A coordinator that was reset can use a number again, for other records.
            first = await client.get_workflow_handle(name).describe(rpc_timeout=_TIMEOUT)
            if await first.memo_value("digest", "") != digest:
                with suppress(WorkflowAlreadyStartedError):
                    await start(f"{name}/{digest}")


async def list_archives(client: Client, cluster: str, since: float) -> list[WorkflowExecution]:
    """The cluster's batches that were started from `since` on, open or closed."""
    query = (
        f"WorkflowType = '{names.ARCHIVE}' AND TaskQueue = '{names.task_queue(cluster)}' "
        f"AND StartTime >= '{datetime.fromtimestamp(since, UTC).isoformat()}'"
    )
    with as_service_error():
        return [run async for run in client.list_workflows(query, rpc_timeout=_TIMEOUT)]


async def archives_after(client: Client, cluster: str, number: int) -> list[WorkflowExecution]:
    """The batches with the next numbers. The list lags, and a look-up by ID does not."""
    found: list[WorkflowExecution] = []
    with as_service_error():
        try:
            for following in count(number + 1):
                handle = client.get_workflow_handle(names.archive_id(cluster, following))
                found.append(await handle.describe(rpc_timeout=_TIMEOUT))
        except RPCError as error:
            if error.status is not RPCStatusCode.NOT_FOUND:
                raise
    return found


async def read_archive(client: Client, workflow_id: str, run_id: str) -> Archive | None:
    """The workflow's input, which needs no worker. None if Temporal has deleted it meanwhile."""
    handle = client.get_workflow_handle(workflow_id, run_id=run_id)
    with as_service_error():
        try:
            started = await anext(handle.fetch_history_events(page_size=1, rpc_timeout=_TIMEOUT))
        except RPCError as error:
            if error.status is RPCStatusCode.NOT_FOUND:
                return None
            raise
    payloads = started.workflow_execution_started_event_attributes.input.payloads
    try:
        batch: Archive = (await client.data_converter.decode(payloads, [Archive]))[0]
    except (KeyError, RuntimeError, ValueError) as error:
        raise ServiceError(
            f"The records in workflow {workflow_id} cannot be read. "
            "If a newer nodeward wrote them, upgrade this one."
        ) from error
    return batch


async def retention(client: Client) -> float:
    """For how many seconds Temporal keeps a closed workflow."""
    with as_service_error():
        described = await client.workflow_service.describe_namespace(
            DescribeNamespaceRequest(namespace=client.namespace), retry=True, timeout=_TIMEOUT
        )
    return described.config.workflow_execution_retention_ttl.seconds
