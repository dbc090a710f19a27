"""The API that the operator commands use."""

from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query
from fastapi.security import HTTPBearer

from nodeward.errors import BadRequestError
from nodeward.model.incidents import Verb
from nodeward.server.access import LOOK
from nodeward.server.fields import LONGEST_ID, LONGEST_SELECTOR
from nodeward.server.operator import CommandBody, OperatorService, PauseBody
from nodeward.server.rollouts import RolloutBody, RolloutChange
from nodeward.server.routes import CallersAccess
from nodeward.server.status import StatusQuery, fleet_status
from nodeward.views.models import NodeView, Reply, RolloutPlan, RolloutView, Status


async def _service(access: CallersAccess) -> OperatorService:
    return OperatorService(access.whole_fleet, access.policies, access.caller)


async def _name(access: CallersAccess) -> str:
    if not access.caller.name:
        raise BadRequestError(
            "Your name is missing. Use a personal token, or send the header X-Nodeward-As."
        )
    return access.caller.name


Service = Annotated[OperatorService, Depends(_service)]
By = Annotated[str, Depends(_name)]
Name = Annotated[str, Path(max_length=LONGEST_ID)]
Selector = Annotated[str, Query(max_length=LONGEST_SELECTOR)]


def operator_api() -> APIRouter:
    router = APIRouter(prefix="/api/v1", dependencies=[Depends(HTTPBearer(auto_error=False))])

    @router.get("/status")
    async def status(access: CallersAccess, query: Annotated[StatusQuery, Query()]) -> Status:
        """Pools, open incidents, and alerts that matched nothing.

        With `limit` or `offset`, the incidents that need a person come first.
        """
        return await fleet_status(access, query)

    @router.get("/nodes/{name:path}")
    async def show(operator: Service, name: Name) -> NodeView:
        """One node's evidence, timeline and ticket. `name` may be `cluster/node`."""
        return await operator.show(name)

    @router.post("/commands")
    async def command(operator: Service, body: CommandBody, by: By) -> list[Reply]:
        """Heal, retry, abort, approve, deny, release, take out, bring back, and the like."""
        return await operator.command(body, by)

    @router.post("/pause")
    async def pause(operator: Service, body: PauseBody, by: By) -> list[Reply]:
        """Pause or resume. This is stored even while no worker runs."""
        return await operator.pause(body, by)

    @router.get("/selection")
    async def selection(
        operator: Service, selector: Selector, verb: Verb | None = None
    ) -> list[str]:
        """The nodes that a command with this selector would touch, as `cluster/node`."""
        return operator.selection(selector, verb or LOOK)

    @router.post("/rollouts/plan")
    async def plan(operator: Service, body: RolloutBody) -> RolloutPlan:
        """What the rollout would do. It changes nothing."""
        return await operator.rollouts.plan(body)

    @router.post("/rollouts/start")
    async def start(operator: Service, body: RolloutBody, by: By) -> Reply:
        """Start a rollout. With the plan's `racks`, it takes those nodes and no others."""
        return await operator.rollouts.start(body, by)

    @router.post("/rollouts/change")
    async def change(operator: Service, body: RolloutChange, by: By) -> Reply:
        """Pause, resume or cancel a rollout."""
        return await operator.rollouts.change(body, by)

    @router.get("/rollouts/{name:path}")
    async def rollout(operator: Service, name: Name) -> RolloutView:
        """One rollout, with its nodes. `name` may be `cluster/name`."""
        return await operator.rollouts.status(name)

    return router
