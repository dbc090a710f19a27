"""Planning, starting and changing rollouts, whether through the API, the page or the chat."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Literal

from pydantic import AfterValidator, ConfigDict, Field

from nodeward.activities.parallel import in_parallel
from nodeward.errors import BadRequestError, NotFoundError, ServiceError
from nodeward.model.fields import Share, share_of
from nodeward.model.nodes import Node
from nodeward.model.rollouts import MOST_NODES, Order, RolloutRequest, Settings
from nodeward.model.wording import did_you_mean, listing, one_line
from nodeward.policies.coordinator import rollouts
from nodeward.policies.coordinator.state import State
from nodeward.policies.drain.pods import Pod
from nodeward.policies.spec.budgets import NVLINK_DOMAIN, has_nvlink_domain
from nodeward.server.access import LOOK, Access
from nodeward.server.clusters import Cluster, narrow, select_nodes
from nodeward.server.fields import LONGEST_SELECTOR, Id, Words
from nodeward.server.fleet import usual_rack_label
from nodeward.server.narrowing import has_rollout, hide_other_nodes
from nodeward.views.models import Reply, RolloutPlan, RolloutView, View
from nodeward.views.planned import rollout_view
from nodeward.views.rollout_plan import Scope, plan_of
from nodeward.views.sentences import text

_LIST_JOBS_FOR = 30.0


def _valid_name(given: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}", given.rpartition("/")[2]):
        raise ValueError('A name has up to 63 letters, digits, ".", "_" and "-"')
    return given


class RolloutBody(View):
    model_config = ConfigDict(extra="forbid")

    name: Annotated[Id, AfterValidator(_valid_name)]
    selector: str = Field(min_length=1, max_length=LONGEST_SELECTOR)
    runbook: Id = ""
    max_unavailable: Share = rollouts.USUAL_SHARE
    max_per_hour: int | None = Field(default=None, ge=1, le=MOST_NODES)
    max_failed: int = Field(default=Settings().max_failed, ge=1, le=MOST_NODES)
    racks_at_once: int = Field(default=1, ge=1, le=MOST_NODES)
    reason: Words = ""
    # From the plan that the caller has seen.
    racks: list[list[Id]] | None = Field(default=None, max_length=MOST_NODES)


class RolloutChange(View):
    model_config = ConfigDict(extra="forbid")

    name: Id
    verb: Literal["pause", "resume", "cancel"]
    # With this, a button does nothing to a later rollout of the same name.
    id: Id = ""
    reason: Words = ""


class RolloutService:
    def __init__(self, access: Access) -> None:
        self._access = access

    async def plan(self, body: RolloutBody) -> RolloutPlan:
        with self._access.to("rollout-plan") as clusters:
            cluster, state, scope = await self._scope(clusters, body)
        pods = await _pods_of(cluster, [*scope.pools])
        return plan_of(state, scope, _order(cluster, state, scope, pods), pods)

    async def start(self, body: RolloutBody, by: str) -> Reply:
        with self._access.to("rollout-start") as clusters:
            cluster, state, scope = await self._scope(clusters, body)
        if body.racks is None:
            order = _order(cluster, state, scope, await _pods_of(cluster, [*scope.pools]))
        elif len({*(order := Order(body.racks)).nodes} & scope.pools.keys()) != len(order.nodes):
            raise BadRequestError("The nodes have changed since the plan was made. Plan it again.")
        return await _send(cluster, RolloutRequest("start", scope.name, by, scope.settings, order))

    async def status(self, name: str) -> RolloutView:
        with self._access.to(LOOK) as clusters:
            _, state, name = await self._find(clusters, name)
        view = rollout_view(state, state.rollouts[name])
        hide_other_nodes(view, self._access)
        return view

    async def change(self, body: RolloutChange, by: str) -> Reply:
        with self._access.to(f"rollout-{body.verb}") as clusters:
            cluster, _, name = await self._find(clusters, body.name)
        return await _send(
            cluster, RolloutRequest(body.verb, name, by, id=body.id, reason=body.reason)
        )

    async def _find(self, clusters: Sequence[Cluster], given: str) -> tuple[Cluster, State, str]:
        clusters, name = narrow(clusters, given)
        states = [(cluster, (await cluster.workflows.replica.read()).state) for cluster in clusters]
        found = [(c, state, name) for c, state in states if has_rollout(c, state, name)]
        if not found:
            hint = did_you_mean(name, (known for _, state in states for known in state.rollouts))
            raise NotFoundError(f'There is no rollout "{one_line(name)}"{hint}.')
        if len(found) > 1:
            raise BadRequestError(
                f"Ambiguous name. Use one of: {listing([f'{c.name}/{name}' for c, *_ in found])}."
            )
        return found[0]

    async def _scope(
        self, clusters: Sequence[Cluster], body: RolloutBody
    ) -> tuple[Cluster, State, Scope]:
        clusters, name = narrow(clusters, body.name)
        chosen = select_nodes(clusters, body.selector)
        if len(chosen) > 1:
            which = listing([f"{cluster.name}/{name}" for cluster, _ in chosen])
            raise BadRequestError(f"A rollout must stay in one cluster. Use one of: {which}.")
        cluster, names = chosen[0]
        state = (await cluster.workflows.replica.read()).state
        nodes = [cluster.inventory.nodes[n] for n in names if n in cluster.inventory.nodes]
        pools = {node.name: pool for node in nodes if (pool := _live_pool(state, node))}
        if not pools:
            raise BadRequestError(
                f"nodeward may not act on {listing(names)}: each has opted out, is in a dry "
                "run, or is not selected by exactly one policy."
            )
        if name in state.rollouts and not has_rollout(cluster, state, name):
            raise BadRequestError(f"The name {name} is taken. Choose another.")
        if refusal := rollouts.why_not_started(state, name, len(pools)):
            raise BadRequestError(text(refusal))
        if not (most := share_of(body.max_unavailable, len(pools), round_up=True)):
            raise BadRequestError("maxUnavailable must allow at least one node.")
        rate, limits = body.max_per_hour or 0, (body.max_failed, body.racks_at_once)
        settings = Settings(body.runbook, most, rate, *limits, body.selector, body.reason)
        scope = Scope(name, settings, pools, [n for n in names if n not in pools], nodes)
        if problem := scope.problem(state):
            raise BadRequestError(problem)
        return cluster, state, scope


async def _send(cluster: Cluster, asked: RolloutRequest) -> Reply:
    answer = await cluster.workflows.change_rollout(asked)
    message = text(answer.reason)
    return Reply(
        cluster=cluster.name, subject=asked.name, accepted=answer.accepted, message=message
    )


def _live_pool(state: State, node: Node) -> str:
    pools = [name for name, p in state.pools.items() if p.spec.node_selector.matches(node.labels)]
    is_live = len(pools) == 1 and not (node.opted_out or state.pools[pools[0]].spec.dry_run)
    return pools[0] if is_live else ""


async def _pods_of(cluster: Cluster, nodes: list[str]) -> dict[str, list[Pod]]:
    """The pods that must leave. A node is left out if there was no time to ask, or no answer."""
    found: dict[str, list[Pod]] = {}

    async def look(node: str) -> None:
        with suppress(ServiceError):
            if cluster.pods:
                found[node] = [pod for pod in await cluster.pods(node) if pod.must_leave]

    with suppress(TimeoutError):
        await asyncio.wait_for(in_parallel(nodes, look), _LIST_JOBS_FOR)
    return found


def _order(cluster: Cluster, state: State, scope: Scope, pods: dict[str, list[Pod]]) -> Order:
    """Idle nodes come first in each rack, and so do the racks with the largest share of them."""
    nodes = [node for node in scope.nodes if node.name in scope.pools]
    limited = (
        label
        for pool in sorted({*scope.pools.values()})
        for label in state.pools[pool].spec.topology_labels
    )
    label = cluster.rack_label or usual_rack_label(nodes) or next(limited, "")
    if not label and any(has_nvlink_domain(node.labels) for node in nodes):
        label = NVLINK_DOMAIN
    racks: defaultdict[str, list[str]] = defaultdict(list)
    for node in nodes:
        racks[node.labels.get(label, "")].append(node.name)

    def load(node: str) -> tuple[bool, int]:
        its = pods.get(node)
        return its is None or any(pod.holds_gpus for pod in its), len(its or ())

    def share_busy(rack: list[str]) -> float:
        return sum(load(node)[0] for node in rack) / len(rack)

    return Order(sorted((sorted(racks[name], key=load) for name in sorted(racks)), key=share_busy))
