"""The API that the operator commands use."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query, Request
from fastapi.security import HTTPBearer

from nodeward.config.live import LivePolicies
from nodeward.config.models import Config
from nodeward.errors import BadRequestError
from nodeward.server.clusters import Cluster
from nodeward.server.guards import admit_operator
from nodeward.server.operator import (
    LONGEST_ID,
    LONGEST_SELECTOR,
    CommandBody,
    OperatorService,
    PauseBody,
)
from nodeward.views.models import NodeView, Reply, Status


def operator_api(config: Config, clusters: Sequence[Cluster], policies: LivePolicies) -> APIRouter:
    async def caller(request: Request) -> str:
        return admit_operator(request, config)

    async def named_caller(name: Annotated[str, Depends(caller)]) -> str:
        if not name:
            raise BadRequestError(
                "Say who acts: use a personal token, or the header X-Nodeward-As."
            )
        return name

    operator = OperatorService(clusters, policies)
    guards = [Depends(HTTPBearer(auto_error=False)), Depends(caller)]
    router = APIRouter(prefix="/api/v1", dependencies=guards)

    @router.get("/status")
    async def status(selector: Annotated[str, Query(max_length=LONGEST_SELECTOR)] = "") -> Status:
        """Pools, open incidents (of the nodes that match), and alerts that matched nothing."""
        return await operator.status(selector)

    @router.get("/nodes/{name:path}")
    async def show(name: Annotated[str, Path(max_length=LONGEST_ID)]) -> NodeView:
        """One node's evidence, timeline and ticket. `name` may be `cluster/node`."""
        return await operator.show(name)

    @router.post("/commands")
    async def command(body: CommandBody, by: Annotated[str, Depends(named_caller)]) -> list[Reply]:
        """Heal, retry, abort, approve, deny, release, report a repair, or plan maintenance."""
        return await operator.command(body, by)

    @router.post("/pause")
    async def pause(body: PauseBody, by: Annotated[str, Depends(named_caller)]) -> list[Reply]:
        """Pause or resume. This is stored even while no worker runs."""
        return await operator.pause(body, by)

    return router
