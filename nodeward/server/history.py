"""The incidents of one node or one GPU, open and finished."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from typing import Annotated

from fastapi import APIRouter, Depends, Path
from fastapi.responses import PlainTextResponse
from fastapi.security import HTTPBearer

from nodeward.errors import BadRequestError, NotFoundError
from nodeward.model.records import Record, latest_of_each
from nodeward.model.suspects import gpu_id
from nodeward.model.wording import one_line
from nodeward.reports.history import IncidentHistory, as_evidence, history_of
from nodeward.server.access import LOOK
from nodeward.server.clusters import Cluster, find_node, narrow
from nodeward.server.fields import LONGEST_ID
from nodeward.server.narrowing import hide_other_nodes
from nodeward.server.report import may_see
from nodeward.server.routes import CallersAccess

Name = Annotated[str, Path(max_length=LONGEST_ID)]


def history_api() -> APIRouter:
    router = APIRouter(prefix="/api/v1", dependencies=[Depends(HTTPBearer(auto_error=False))])

    @router.get("/history/nodes/{name:path}")
    async def node_history(name: Name, access: CallersAccess) -> IncidentHistory:
        """A node's incidents, even if it is gone. `name` may be `cluster/node`."""
        with access.to(LOOK) as clusters:
            found = await of_node(clusters, name)
        hide_other_nodes(found, access)
        return found

    @router.get("/history/gpus/{name:path}")
    async def gpu_history(name: Name, access: CallersAccess) -> IncidentHistory:
        """A GPU's incidents in every node and cluster. `name` is its UUID or serial number."""
        with access.to(LOOK) as clusters:
            found = await of_gpu(clusters, name, is_narrowed=access.caller.is_narrowed())
        hide_other_nodes(found, access)
        return found

    @router.get("/evidence/gpus/{name:path}", response_class=PlainTextResponse)
    async def gpu_evidence(name: Name, access: CallersAccess) -> str:
        """The same history as plain text, for a return to the vendor."""
        if not (found := await gpu_history(name, access)).incidents:
            raise NotFoundError(f"No incident of {one_line(name, 80)} is on record.")
        return as_evidence(found)

    return router


async def of_node(clusters: Sequence[Cluster], name: str) -> IncidentHistory:
    chosen, node = narrow(clusters, name)
    records = [record for record in await _recent(chosen) if record.node == node]
    for cluster in chosen:
        records += await cluster.history.of_node(cluster.name, node) if cluster.history else []
    if not (visible := _visible(chosen, records)):
        # A misspelled name must not look like a node with no faults.
        find_node(clusters, name)
    return history_of(visible)


async def of_gpu(clusters: Sequence[Cluster], name: str, *, is_narrowed: bool) -> IncidentHistory:
    if not (asked := gpu_id(name)):
        raise BadRequestError(
            f'"{one_line(name, 80)}" is not a UUID or a serial number, so it does not identify a '
            "GPU. `nodeward history NODE` lists the UUIDs of a node's faulty GPUs."
        )
    recent, history = await _recent(clusters), clusters[0].history
    # The database also has the clusters that have left the config.
    keep: Callable[[Iterable[Record]], list[Record]] = (
        (lambda records: _visible(clusters, records)) if is_narrowed else latest_of_each
    )

    async def naming(ids: set[str]) -> list[Record]:
        stored = await history.of_gpus(ids) if history else []
        return keep([*stored, *(record for record in recent if record.gpu_ids & ids)])

    # Some incidents know only its UUID, and some only its serial number.
    records = await naming({asked})
    ids = {one for r in records for gpu in r.named if asked in gpu.ids for one in gpu.ids}
    return history_of(await naming(ids) if ids - {asked} else records, ids)


async def _recent(clusters: Sequence[Cluster]) -> list[Record]:
    """The records that the database lacks. Once this returns, it has all the others."""

    async def of(cluster: Cluster) -> list[Record]:
        recent = await cluster.workflows.recent_records()
        if cluster.history:
            await cluster.history.catch_up(cluster.name)
        return recent.records

    return [record for its in await asyncio.gather(*map(of, clusters)) for record in its]


def _visible(clusters: Sequence[Cluster], records: Iterable[Record]) -> list[Record]:
    named = {cluster.name: cluster for cluster in clusters}
    return latest_of_each(r for r in records if r.cluster in named and may_see(named[r.cluster], r))
