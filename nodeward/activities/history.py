"""Moves finished records from the coordinator to the history database, and asks it about GPUs."""

from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from nodeward import names
from nodeward.adapters.history.service import History
from nodeward.adapters.temporal.archive import archive
from nodeward.errors import ServiceError
from nodeward.model.records import Archive, IncidentRecords
from nodeward.model.suspects import Strike
from nodeward.policies.coordinator.finished import ArchiveInput
from nodeward.policies.coordinator.gpu_strikes import StrikesInput
from nodeward.views.status import past_incident


class HistoryActivities:
    def __init__(self, history: History, client: Client, cluster: str) -> None:
        self._history, self._client, self._cluster = history, client, cluster

    @activity.defn(name="archiveRecords")
    async def archive(self, asked: ArchiveInput) -> None:
        """Needs only Temporal, so the coordinator never waits for the database."""
        finished = asked.finished.values()
        records = IncidentRecords(
            asked.since,
            [one.record for one in finished if one.record],
            [one.alarm for one in finished if one.alarm],
            [past for one in finished if (past := past_incident(one))],
        )
        await archive(self._client, Archive(self._cluster, asked.number, records))

    @activity.defn(name="findGpuStrikes")
    async def find_strikes(self, asked: StrikesInput) -> list[Strike]:
        ids = {one for its in asked.gpus.values() for one in its}
        return await self._history.strikes(ids, asked.since)

    @activity.defn(name=names.STORE_RECORDS)
    async def store(self, batch: Archive) -> None:
        try:
            await self._history.store(batch, activity.info().workflow_run_id or "")
        except ServiceError as error:
            # The outage is logged once. This keeps each retry from logging a traceback.
            raise ApplicationError(str(error), category=ApplicationErrorCategory.BENIGN) from None
