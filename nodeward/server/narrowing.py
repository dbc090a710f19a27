"""Removes from a view what the caller may not see, and the buttons that they may not press."""

import re
from collections.abc import Callable, Mapping
from functools import cache, partial

from nodeward.policies.coordinator import rollouts
from nodeward.policies.coordinator.state import State
from nodeward.reports.history import IncidentHistory
from nodeward.server.access import LOOK, Access
from nodeward.server.clusters import Cluster
from nodeward.views.models import IncidentView, NodeView, RolloutSummary, RolloutView, Status
from nodeward.views.status import undelivered

Places = Mapping[str, Mapping[str, Cluster]]

_NAME = re.compile(r"\w+(?:[.-]+\w+)*")


def keep_own_pools(status: Status, cluster: Cluster, state: State) -> None:
    """For a cluster that is narrowed to some of its pools."""
    status.pools = [pool for pool in status.pools if cluster.has_pool(pool.name)]
    status.maintenance = [one for one in status.maintenance if cluster.has_node(one.node)]
    status.rollouts = [one for one in status.rollouts if has_rollout(cluster, state, one.name)]
    status.unmatched = []
    # Most warnings may name any pool or node.
    status.warnings = [blind.message for pool in status.pools for blind in pool.blind]
    status.warnings += undelivered(state)


def _hider(access: Access) -> Callable[[str], str]:
    """A sentence may name any node, such as one that has the cluster's last slot."""
    own = access.reach(LOOK)

    def word(found: re.Match[str]) -> str:
        name = found[0]
        is_node = any(name in cluster.inventory.nodes for cluster in access.whole_fleet)
        is_own = is_node and any(name in c.inventory.nodes and c.has_node(name) for c in own)
        return "another node" if is_node and not is_own else name

    return cache(partial(_NAME.sub, word))


def hide_other_nodes(
    view: Status | NodeView | RolloutView | IncidentHistory, access: Access
) -> None:
    if not access.caller.is_narrowed():
        return
    hide = _hider(access)
    waiting: list[IncidentView | RolloutSummary | None] = []
    match view:
        case Status():
            waiting = [*view.incidents, *view.rollouts]
        case RolloutView():
            waiting, view.steps = [view], {node: hide(step) for node, step in view.steps.items()}
        case IncidentHistory():
            for entry in (entry for past in view.incidents for entry in past.timeline):
                entry.text = hide(entry.text)
        case NodeView():
            waiting = [view.incident]
            _hide_in_node(view, hide)
    for one in filter(None, waiting):
        one.waiting_for = one.waiting_for and hide(one.waiting_for)


def _hide_in_node(view: NodeView, hide: Callable[[str], str]) -> None:
    for entry in view.timeline:
        entry.text = hide(entry.text)
    for chapter in view.chapters:
        chapter.lines = [*map(hide, chapter.lines)]
    if view.ticket:
        view.ticket.body = hide(view.ticket.body)


def has_rollout(cluster: Cluster, state: State, name: str) -> bool:
    """A rollout that also has nodes of other pools is not the caller's."""
    if name not in state.rollouts or cluster.only_pools is None:
        return name in state.rollouts
    results = rollouts.results_of(state, state.rollouts[name])
    nodes = [n for listed in results.values() for n in listed if n in cluster.inventory.nodes]
    return bool(nodes) and all(map(cluster.has_node, nodes))


def allowed_on_node(places: Places, cluster: str, node: str) -> list[str]:
    return [a for a, where in places.items() if cluster in where and where[cluster].has_node(node)]


def allowed_in_pool(places: Places, cluster: str, pool: str) -> list[str]:
    return [a for a, where in places.items() if cluster in where and where[cluster].has_pool(pool)]


def keep_allowed_actions(view: IncidentView, places: Places) -> None:
    view.actions = [
        verb
        for verb in view.actions
        if (cluster := places.get(verb, {}).get(view.cluster)) and cluster.has_node(view.node)
    ]
