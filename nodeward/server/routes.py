"""The least role for each route. A route that is not listed here serves nobody."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from nodeward.config.live import LivePolicies
from nodeward.config.models import Config
from nodeward.config.roles import Role
from nodeward.errors import RefusedError
from nodeward.server.access import Access
from nodeward.server.clusters import Cluster
from nodeward.server.guards import admit_operator
from nodeward.server.limits import ALERTS_PATH, SLACK_PATH


@dataclass(frozen=True)
class Rule:
    role: Role
    # The route takes its clusters from `Access`. Any other is closed to a narrowed caller.
    narrows: bool = False


_VIEWER, _OPERATOR = Rule(Role.VIEWER, narrows=True), Rule(Role.OPERATOR, narrows=True)

# None: the route holds no data of a cluster, or checks other credentials itself.
RULES: dict[str, Rule | None] = {
    "GET /healthz": None,
    "GET /readyz": None,
    "GET /metrics": None,
    f"POST {ALERTS_PATH}": None,
    f"POST {SLACK_PATH}": None,
    "GET /": None,
    "GET /page/{name}": None,
    "POST /session": None,
    "DELETE /session": None,
    "GET /session": _VIEWER,
    "GET /api/v1/openapi.json": _VIEWER,
    "GET /api/v1/status": _VIEWER,
    "GET /api/v1/fleet": _VIEWER,
    "GET /api/v1/nodes/{name:path}": _VIEWER,
    "GET /api/v1/selection": _VIEWER,
    "GET /api/v1/rollouts/{name:path}": _VIEWER,
    "GET /api/v1/report": _VIEWER,
    "GET /api/v1/history/nodes/{name:path}": _VIEWER,
    "GET /api/v1/history/gpus/{name:path}": _VIEWER,
    "GET /api/v1/evidence/gpus/{name:path}": _VIEWER,
    "POST /api/v1/commands": _OPERATOR,
    "POST /api/v1/pause": _OPERATOR,
    "POST /api/v1/rollouts/plan": _OPERATOR,
    "POST /api/v1/rollouts/change": _OPERATOR,
    "POST /api/v1/rollouts/start": Rule(Role.ADMIN, narrows=True),
}


def enforcer(
    config: Config, clusters: Sequence[Cluster], policies: LivePolicies
) -> Callable[[Request], Awaitable[None]]:
    async def enforce(request: Request) -> None:
        route = f"{request.method} {request.scope['route'].path}"
        if route not in RULES:
            raise RefusedError(f"No role may call {route}. This is a bug in nodeward.")
        if rule := RULES[route]:
            caller = admit_operator(request, config)
            enough = [grant for grant in caller.grants if grant.role.includes(rule.role)]
            if not enough:
                raise caller.refusal(rule.role)
            if not rule.narrows and all(grant.is_narrowed for grant in enough):
                raise caller.refusal(rule.role, " in all clusters and pools")
            request.state.access = Access(clusters, policies, caller)

    return enforce


async def _access(request: Request) -> Access:
    access: Access = request.state.access
    return access


CallersAccess = Annotated[Access, Depends(_access)]
