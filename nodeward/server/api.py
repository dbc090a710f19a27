"""The API that the operator commands use."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query, Request
from fastapi.security import HTTPBearer

from nodeward.config.live import LivePolicies
from nodeward.config.models import Config
from nodeward.errors import BadRequestError
from nodeward.server.clusters import Cluster
from nodeward.server.fields import LONGEST_ID, LONGEST_SELECTOR
from nodeward.server.guards import admit_operator
from nodeward.server.operator import CommandBody, OperatorService, PauseBody
from nodeward.server.rollouts import RolloutBody, RolloutChange
from nodeward.views.models import NodeView, Reply, RolloutPlan, RolloutView, Status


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
        """Heal, retry, abort, approve, deny, release, take out, bring back, and the like."""
        return await operator.command(body, by)

    @router.post("/pause")
    async def pause(body: PauseBody, by: Annotated[str, Depends(named_caller)]) -> list[Reply]:
        """Pause or resume. This is stored even while no worker runs."""
        return await operator.pause(body, by)

    @router.get("/selection")
    async def selection(selector: Annotated[str, Query(max_length=LONGEST_SELECTOR)]) -> list[str]:
        """The nodes that a command with this selector would touch, as `cluster/node`."""
        return operator.selection(selector)

    @router.post("/rollouts/plan")
    async def plan(body: RolloutBody) -> RolloutPlan:
        """What the rollout would do. It changes nothing."""
        return await operator.rollouts.plan(body)

    @router.post("/rollouts/start")
    async def start(body: RolloutBody, by: Annotated[str, Depends(named_caller)]) -> Reply:
        """Start a rollout. With the plan's `racks`, it takes those nodes and no others."""
        return await operator.rollouts.start(body, by)

    @router.post("/rollouts/change")
    async def change(body: RolloutChange, by: Annotated[str, Depends(named_caller)]) -> Reply:
        """Pause, resume or cancel a rollout."""
        return await operator.rollouts.change(body, by)

    @router.get("/rollouts/{name:path}")
    async def rollout(name: Annotated[str, Path(max_length=LONGEST_ID)]) -> RolloutView:
        """One rollout, with its nodes. `name` may be `cluster/name`."""
        return await operator.rollouts.status(name)

    return router
