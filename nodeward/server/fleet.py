"""Every node by rack, as the scheduler sees it. The page lays the incidents over this."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Collection
from itertools import chain

from fastapi import APIRouter, Depends, Request, Response
from fastapi.security import HTTPBearer

from nodeward.config.models import Config
from nodeward.model.nodes import Node
from nodeward.server.access import LOOK
from nodeward.server.clusters import Cluster
from nodeward.server.headers import unless_unchanged
from nodeward.server.routes import CallersAccess
from nodeward.views.models import View

# The last segment of a label, best first.
_USUAL_LABELS = ("rack", "rack-id", "zone")


class RackView(View):
    # Empty for the nodes that lack the label.
    name: str
    nodes: list[str]
    not_ready: list[str]
    # Cordoned by somebody else, and by nodeward.
    cordoned: list[str]
    held: list[str]


class ClusterView(View):
    name: str
    loaded: bool
    rack_label: str | None
    racks: list[RackView]


class Fleet(View):
    clusters: list[ClusterView]


def fleet_api(config: Config) -> APIRouter:
    router = APIRouter(prefix="/api/v1", dependencies=[Depends(HTTPBearer(auto_error=False))])

    @router.get("/fleet", response_model=Fleet)
    async def fleet(request: Request, access: CallersAccess) -> Response:
        """Every node by rack. It needs no worker, and answers 304 to its own ETag."""
        view = Fleet(clusters=[])
        for cluster in access.reach(LOOK):
            view.clusters.append(_cluster(cluster, config.rack_label))
            # Webhooks must not wait for a large fleet.
            await asyncio.sleep(0)
        return unless_unchanged(request, view.model_dump_json().encode(), "application/json")

    return router


def _cluster(cluster: Cluster, rack_label: str | None) -> ClusterView:
    nodes = sorted(cluster.nodes.values(), key=lambda node: node.name)
    label = rack_label or cluster.survey("rack label", usual_rack_label)
    racks: defaultdict[str, list[Node]] = defaultdict(list)
    for node in nodes:
        racks[node.labels.get(label, "")].append(node)
    return ClusterView(
        name=cluster.name,
        loaded=cluster.inventory.loaded.is_set(),
        rack_label=label or None,
        racks=[_rack(name, members) for name, members in racks.items()],
    )


def usual_rack_label(nodes: Collection[Node]) -> str:
    counts = Counter(chain.from_iterable(node.labels for node in nodes))
    for usual in _USUAL_LABELS:
        if found := [label for label in counts if label.rpartition("/")[2].lower() == usual]:
            return max(sorted(found), key=counts.__getitem__)
    return ""


def _rack(name: str, nodes: list[Node]) -> RackView:
    return RackView(
        name=name,
        nodes=[node.name for node in nodes],
        not_ready=[node.name for node in nodes if not node.ready],
        cordoned=[node.name for node in nodes if node.cordoned and node.stays_cordoned],
        held=[node.name for node in nodes if node.hold],
    )
