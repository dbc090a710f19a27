"""Removes from a view what the caller may not see, and the buttons that they may not press."""

from collections.abc import Mapping

from nodeward.policies.coordinator import rollouts
from nodeward.policies.coordinator.state import State
from nodeward.server.clusters import Cluster
from nodeward.views.models import IncidentView, Status
from nodeward.views.sentences import text

Places = Mapping[str, Mapping[str, Cluster]]


def keep_own_pools(status: Status, cluster: Cluster, state: State) -> None:
    """For a cluster that is narrowed to some of its pools."""
    status.pools = [pool for pool in status.pools if cluster.has_pool(pool.name)]
    status.incidents = [one for one in status.incidents if cluster.has_node(one.node)]
    status.maintenance = [one for one in status.maintenance if cluster.has_node(one.node)]
    status.rollouts = [one for one in status.rollouts if has_rollout(cluster, state, one.name)]
    status.unmatched = []
    # The first warning says why a status is incomplete. Most others may name any pool or node.
    status.warnings = status.warnings[: len(status.incomplete)]
    status.warnings += (blind.message for pool in status.pools for blind in pool.blind)
    for incident in status.incidents:
        hide_slot_holders(incident, state)


def hide_slot_holders(view: IncidentView, state: State) -> None:
    """A limit across the cluster may be used up by nodes of other pools."""
    incident = state.incidents.get(view.node)
    if incident and incident.reason and incident.reason.code == view.reason == "NoFreeSlot":
        view.waiting_for = text(incident.reason)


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
