"""What has really happened, added up."""

import asyncio
import time
from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request
from fastapi.security import HTTPBearer
from pydantic import AwareDatetime

from nodeward.config.models import Config
from nodeward.errors import BadRequestError
from nodeward.model.records import IncidentRecords
from nodeward.model.wording import counted, moment
from nodeward.reports.totals import Report, Totals
from nodeward.server.clusters import Cluster
from nodeward.server.guards import admit_operator


def report_api(config: Config, clusters: Sequence[Cluster]) -> APIRouter:
    async def caller(request: Request) -> None:
        admit_operator(request, config)

    guards = [Depends(HTTPBearer(auto_error=False)), Depends(caller)]
    router = APIRouter(prefix="/api/v1", dependencies=guards)

    @router.get("/report")
    async def report(
        since: AwareDatetime | None = None, worst: Annotated[int, Query(ge=0)] = 10
    ) -> Report:
        """Repair times, GPU-hours lost and repeat offenders, as far back as the records go."""
        asked = max(0.0, since.timestamp()) if since else 0.0
        if asked > time.time():
            raise BadRequestError("since is in the future.")
        each = await asyncio.gather(*(_records_of(cluster, asked) for cluster in clusters))
        named = {cluster.name: stored for cluster, stored in zip(clusters, each, strict=True)}
        return await asyncio.to_thread(_report, named, asked, worst)

    return router


async def _records_of(cluster: Cluster, since: float) -> IncidentRecords:
    # Records move from the coordinator to the database, so in this order none slips between.
    recent = await cluster.workflows.recent_records()
    if cluster.history is None:
        return recent
    stored = await cluster.history.records(cluster.name, since)
    merged = await asyncio.to_thread(_merge, recent, stored)
    merged.since = max(merged.since, await cluster.history.expired_before(cluster.name))
    return merged


def _merge(recent: IncidentRecords, stored: IncidentRecords) -> IncidentRecords:
    # An open record has an end of 0, so a finished one replaces it.
    by_end = sorted(recent.records + stored.records, key=lambda record: record.ended_at)
    return IncidentRecords(
        since=min((part.since for part in (recent, stored) if part.since), default=0.0),
        records=list({(record.incident, record.node): record for record in by_end}.values()),
        alarms=list(dict.fromkeys(stored.alarms + recent.alarms)),
        left_out=max(recent.left_out, stored.left_out),
    )


def _report(by_cluster: dict[str, IncidentRecords], asked: float, worst: int) -> Report:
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
    return Report(figures=Totals(whole, start, time.time()).figures(worst), coverage=coverage)
