"""Copies into the database the batches that Temporal holds and it lacks."""

import asyncio
import time
from collections import defaultdict

from temporalio.client import Client

from nodeward.adapters.history import queries
from nodeward.adapters.history.database import Database
from nodeward.adapters.temporal.archive import (
    archives_after,
    list_archives,
    read_archive,
    retention,
)
from nodeward.errors import ServiceError

# A workflow can appear in Temporal's list later than one that started after it.
_OVERLAP = 3600.0
# Temporal allows 10 list requests a second, for all processes together.
_BETWEEN_LISTS = 0.25
_AT_ONCE = 4


class CatchUp:
    def __init__(self, database: Database, client: Client) -> None:
        self._database, self._client = database, client
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._whole_at: dict[str, float] = {}
        self._pacing, self._next_list = asyncio.Lock(), 0.0

    async def run(self, cluster: str) -> None:
        """Return once every batch started before this call is stored. A cancel loses no work."""
        asked = time.monotonic()
        async with self._locks[cluster]:
            # Callers that waited together share one pass.
            if self._whole_at.get(cluster, 0.0) > asked:
                return
            async with self._pacing:
                await asyncio.sleep(self._next_list - time.monotonic())
                began = time.monotonic()
                self._next_list = began + _BETWEEN_LISTS
            await self._copy_missing(cluster)
            self._whole_at[cluster] = began

    async def _copy_missing(self, cluster: str) -> None:
        cursor = await self._database.run(queries.listed_until, cluster)
        listed = await list_archives(self._client, cluster, max(0.0, (cursor or 0.0) - _OVERLAP))
        newest = max(listed, key=lambda run: run.start_time, default=None)
        number = "".join(newest.id.split("/")[2:3]) if newest else ""
        unlisted = await archives_after(
            self._client, cluster, int(number) if number.isdecimal() else 0
        )
        ids = {run.run_id: run.id for run in listed + unlisted}
        lacking = await self._database.run(queries.missing, cluster, list(ids))
        errors: list[ServiceError] = []

        async def copy() -> None:
            # One batch that cannot be read must not keep out the others. An outage ends the pass.
            while lacking and not self._database.trouble:
                run_id = lacking.pop()
                try:
                    if batch := await read_archive(self._client, ids[run_id], run_id):
                        await self._database.run(queries.store, batch, run_id)
                except ServiceError as error:
                    errors.append(error)

        await asyncio.gather(*(copy() for _ in range(_AT_ONCE)))
        if errors or lacking:
            raise errors[0] if errors else ServiceError("The history database failed meanwhile.")
        # By Temporal's clock, and only as far as its list has come.
        until = newest.start_time.timestamp() if newest else 0.0
        if cursor is None or until > cursor:
            expired = time.time() - await retention(self._client)
            await self._database.run(queries.advance, cluster, until, expired)
