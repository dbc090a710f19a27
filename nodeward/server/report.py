"""What has really happened, added up."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Depends, Query
from fastapi.security import HTTPBearer
from pydantic import AwareDatetime

from nodeward.errors import BadRequestError
from nodeward.model.records import GroupBy, IncidentRecords, Record, latest_of_each
from nodeward.model.wording import counted, moment
from nodeward.reports.report import Report, report_of, without_collection
from nodeward.reports.totals import Totals
from nodeward.server.access import LOOK
from nodeward.server.clusters import Cluster
from nodeward.server.routes import CallersAccess


def report_api() -> APIRouter:
    router = APIRouter(prefix="/api/v1", dependencies=[Depends(HTTPBearer(auto_error=False))])

    @router.get("/report")
    async def report(
        access: CallersAccess,
        since: AwareDatetime | None = None,
        until: AwareDatetime | None = None,
        by: GroupBy | None = None,
        worst: Annotated[int, Query(ge=0)] = 10,
    ) -> Report:
        """Repair times, GPU-hours lost, the worst nodes and GPUs, and a series over time."""
        start, now = max(0.0, since.timestamp()) if since else 0.0, time.time()
        if start > now:
            raise BadRequestError("since is in the future.")
        if until and until.timestamp() <= start:
            raise BadRequestError("until must be later than since.")
        end = min(until.timestamp(), now) if until else 0.0
        with access.to(LOOK) as clusters:
            return await report_on(clusters, start, end, worst, by)

    return router


async def report_on(
    clusters: Sequence[Cluster], start: float, end: float, worst: int, by: GroupBy | None
) -> Report:
    """An `end` of 0 is now."""
    recent = await asyncio.gather(*(cluster.workflows.recent_records() for cluster in clusters))
    # Records move from the coordinator to the database, so in this order none slips between.
    await asyncio.gather(*(c.history.catch_up(c.name) for c in clusters if c.history))

    async def add_up() -> Report:
        each = {
            cluster.name: await _with_stored(cluster, its, start)
            for cluster, its in zip(clusters, recent, strict=True)
        }
        return await asyncio.to_thread(_report, each, start, end or time.time(), worst, by)

    # The records are freed by the time that the collector runs again.
    with without_collection():
        return await add_up()


def may_see(cluster: Cluster, record: Record) -> bool:
    """By the pool that the node was in then. An older release did not record that."""
    return cluster.has_pool(record.pool) if record.pool else cluster.has_node(record.node)


async def _with_stored(cluster: Cluster, recent: IncidentRecords, since: float) -> IncidentRecords:
    stored, expired = IncidentRecords(), 0.0
    if cluster.history:
        stored = await cluster.history.stored(cluster.name, since)
        expired = await cluster.history.expired_before(cluster.name)
    # Only these can be in both.
    shared = {record.incident for record in recent.records}
    records, twice = list[Record](), [*recent.records]
    for record in stored.records:
        (twice if record.incident in shared else records).append(record)
    records += latest_of_each(twice)
    alarms = dict.fromkeys(replace(a, cluster=cluster.name) for a in stored.alarms + recent.alarms)
    return IncidentRecords(
        since=max(expired, min((one.since for one in (recent, stored) if one.since), default=0.0)),
        records=[r for r in records if may_see(cluster, r)] if cluster.only_pools else records,
        alarms=[alarm for alarm in alarms if cluster.has_pool(alarm.pool)],
        left_out=max(recent.left_out, stored.left_out),
    )


def _report(
    by_cluster: dict[str, IncidentRecords], asked: float, end: float, worst: int, by: GroupBy | None
) -> Report:
    whole, coverage = IncidentRecords(), []
    for name, stored in by_cluster.items():
        whole.records += stored.records
        whole.alarms += stored.alarms
        if stored.since > asked:
            coverage.append(
                f"The records of {name} begin at {moment(stored.since)}. "
                "Incidents that ended before then are not counted."
            )
        if stored.left_out:
            missing = counted(stored.left_out, "incident")
            coverage.append(f"A storm in {name} left no room for the records of {missing}.")
    start = max(asked, min(stored.since for stored in by_cluster.values()))
    return report_of(Totals(whole, min(start, end), end), coverage, worst, by)
