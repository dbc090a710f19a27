"""Stores a notice for the owners of jobs in the workflow that will tell them."""

from datetime import timedelta

from temporalio.client import Client

from nodeward import names
from nodeward.adapters.temporal.connection import as_service_error
from nodeward.model.owner_notices import OwnerNotice


async def store_notice(client: Client, cluster: str, notice: OwnerNotice) -> None:
    with as_service_error():
        await client.start_workflow(
            names.TELL_OWNERS,
            id=f"owners/{cluster}/{notice.node}/{notice.incident}/{notice.namespace}",
            task_queue=names.task_queue(cluster),
            start_signal=names.OWNER_NOTICE,
            start_signal_args=[notice],
            rpc_timeout=timedelta(seconds=15),
        )
