"""The history of finished incidents, as the rest of the engine sees it."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager, closing, suppress

from temporalio.client import Client

from nodeward.adapters.history import queries
from nodeward.adapters.history.catch_up import CatchUp
from nodeward.adapters.history.database import Database
from nodeward.adapters.history.summaries import read_summaries
from nodeward.config.models import Config, Temporal
from nodeward.errors import ServiceError
from nodeward.model.incidents import Past
from nodeward.model.records import Archive, IncidentRecords, Record
from nodeward.model.suspects import Strike

log = logging.getLogger(__name__)

_CATCH_UP_EVERY = 30.0
_REPORT_WITHIN = 40.0
_PAST_WITHIN, _PAST_CATCH_UP_WITHIN = 1.8, 1.0
_STRIKES_WITHIN, _SKIP_STRIKES_FOR = 1.0, 15.0
_PAST_FOR, _MOST_PAST = 90 * 86400, 5


class History:
    def __init__(self, database: Database, client: Client, clusters: Sequence[str]) -> None:
        self._database, self._clusters = database, clusters
        self._catch_up = CatchUp(database, client)
        self._skip_strikes_until = 0.0

    @property
    def trouble(self) -> str:
        """Why the database cannot be used, or nothing."""
        return self._database.trouble

    async def run(self) -> None:
        """Catch up for ever, so that each batch is copied before Temporal deletes it."""
        await asyncio.gather(*map(self._follow, self._clusters))

    async def store(self, batch: Archive, run_id: str) -> None:
        await self._database.run(queries.store, batch, run_id)

    async def catch_up(self, cluster: str) -> None:
        """Return once the database has every incident that the coordinator has handed over."""
        try:
            await asyncio.wait_for(self._catch_up.run(cluster), _REPORT_WITHIN)
        except TimeoutError:
            raise ServiceError(
                f"The records of {cluster} are still being copied from Temporal. Try again shortly."
            ) from None

    async def stored(self, cluster: str, since: float) -> IncidentRecords:
        """All that ended from `since` on. The result's `since` is 0 if nothing is stored yet."""
        stored, summaries = await self._database.run(queries.records, cluster, since)
        stored.records = await asyncio.to_thread(read_summaries, cluster, summaries)
        return stored

    async def of_node(self, cluster: str, node: str) -> list[Record]:
        return await self._database.run(queries.of_node, cluster, node)

    async def of_gpus(self, ids: Collection[str], since: float = 0.0) -> list[Record]:
        """In every cluster. `ids` are spelled as `gpu_id` does."""
        return await self._database.run(queries.of_gpus, ids, since)

    async def strikes(self, ids: Collection[str], since: float) -> list[Strike]:
        """Repairs wait for this, so a database that is slow or down gives none."""
        if time.monotonic() < self._skip_strikes_until:
            return []
        try:
            records = await asyncio.wait_for(self.of_gpus(ids, since), _STRIKES_WITHIN)
        except (ServiceError, TimeoutError):
            log.warning("The history database did not answer. Repairs go on without GPUs' past.")
            self._skip_strikes_until = time.monotonic() + _SKIP_STRIKES_FOR
            return []
        return [strike for record in records for strike in record.strikes()]

    async def has_held_a_node(self, cluster: str, since: float) -> bool:
        """By what is stored already. It is quick, since a coordinator's start waits for it."""
        try:
            async with asyncio.timeout(_PAST_WITHIN):
                stored = await self.stored(cluster, since)
        except TimeoutError:
            raise ServiceError("The history database timed out.") from None
        return any(record.cordoned_at for record in stored.records)

    async def expired_before(self, cluster: str) -> float:
        """Temporal had deleted the batches from before this time when the database was new."""
        return await self._database.run(queries.expired_before, cluster)

    async def past(self, cluster: str, node: str, uid: str) -> list[Past]:
        """The node's latest incidents, oldest first. With no `uid`, its namesakes' too."""
        try:
            async with asyncio.timeout(_PAST_WITHIN):
                with suppress(ServiceError, TimeoutError):
                    await asyncio.wait_for(self._catch_up.run(cluster), _PAST_CATCH_UP_WITHIN)
                since = time.time() - _PAST_FOR
                return await self._database.run(queries.past, cluster, node, uid, since, _MOST_PAST)
        except TimeoutError:
            raise ServiceError(self.trouble or "The history database timed out.") from None

    async def _follow(self, cluster: str) -> None:
        said = ""
        while True:
            try:
                await self._catch_up.run(cluster)
                said = ""
            except ServiceError as error:
                if str(error) not in (said, self.trouble):
                    log.warning("The history of %s is not up to date. %s", cluster, error)
                said = str(error)
            except Exception:
                # If this job ended, the engine would stop healing.
                log.exception("The history of %s is not up to date.", cluster)
            await asyncio.sleep(_CATCH_UP_EVERY)


@asynccontextmanager
async def open_history(
    config: Config, temporal: Temporal, client: Client
) -> AsyncIterator[History]:
    """Connects to nothing yet, so a database that is down cannot fail the start."""
    # An embedded Temporal is known by its folder, and any other by its address.
    own = config.model_copy(update={"temporal": temporal}) if config.temporal else config
    with closing(Database(own)) as database:
        yield History(database, client, [cluster.name for cluster in config.clusters])
