"""Holds one batch of finished records until the history database has it."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

from nodeward import names
from nodeward.model.records import Archive


@workflow.defn(name=names.ARCHIVE)
class ArchiveWorkflow:
    @workflow.run
    async def run(self, batch: Archive) -> None:
        await workflow.execute_activity(
            names.STORE_RECORDS,
            batch,
            start_to_close_timeout=timedelta(minutes=1),
            # No limit on attempts: an open workflow is safe from Temporal's retention.
            retry_policy=RetryPolicy(maximum_interval=timedelta(minutes=5)),
        )
