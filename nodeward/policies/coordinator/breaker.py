"""The breaker: too many faults at once mean a broken monitor or a shared cause, not bad GPUs."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from math import exp, inf, lgamma

from nodeward.faults.catalog import NOT_READY
from nodeward.model.incidents import Evidence
from nodeward.model.reasons import Reason
from nodeward.model.records import A_STORM
from nodeward.policies.coordinator.assessment import Assessment
from nodeward.policies.coordinator.facts import group_name
from nodeward.policies.coordinator.gates import explaining_group
from nodeward.policies.coordinator.queue import PoolIncidents
from nodeward.policies.coordinator.state import Pool, SharedCause, State, Stop
from nodeward.policies.spec.budgets import Threshold

Faulted = Mapping[str, Collection[str]]

# A label is named if this share of the faulty nodes have it, and chance would seldom give that.
_MOST, _BY_CHANCE = 0.8, 0.1


def check_breaker(state: State, name: str, incidents: PoolIncidents, now: float) -> None:
    """Trip what is due, in the pool or in its racks. Call this before acting on any member."""
    pool = state.pools[name]
    if state.partial:
        return
    storm = None if _is_stopped_by_fleet(pool) else state.fleet.grants.storm
    if storm and faulted_for_fleet(state, pool, incidents, now):
        # A large storm trips the pool's own breaker first, and must keep the fleet's tripped too.
        own = pool.tripped and replace(pool.tripped, reason=pool.tripped.reason.caused_by(storm))
        pool.tripped = own or state.new_stop(storm, now)
    if pool.tripped:
        return
    faulted = _faulted(state, pool, incidents.suspects.values(), now - pool.spec.breaker.within)
    # A fault that is no longer recent stays so until its incident changes.
    incidents.suspects = {
        node: found for node, found in incidents.suspects.items() if node in faulted
    }
    trip = _verdict(state, name, pool.spec.breaker, faulted, state.sizes.get(name, 0), now)
    causes = {} if trip else _check_groups(state, name, faulted, now)
    _mark_storms(state, faulted, is_trip=bool(trip))
    about_to_act = (
        m.cordon_at <= now and not m.incident.charged for m in incidents.members.values()
    )
    if (trip or causes) and any(about_to_act):
        pool.tripped = state.new_stop(trip, now) if trip else None
        for group, cause in causes.items():
            pool.shared_causes[group] = replace(cause, stop=state.new_stop(cause.stop.reason, now))


def faulted_for_fleet(state: State, pool: Pool, incidents: PoolIncidents, now: float) -> int:
    """A pool that the fleet's breaker has stopped counts its faults until somebody resumes it."""
    if not (state.setup.fleet and (breaker := state.setup.fleet.breaker)) or pool.spec.dry_run:
        return 0
    oldest = -inf if _is_stopped_by_fleet(pool) else now - breaker.within
    # Every decision asks, so a storm's evidence is read only when its incident has changed.
    times = incidents.faulted_at
    for node in incidents.members.keys() - times.keys():
        times[node] = _counted(state, pool, incidents.members[node])[0]
    faulted = {node for node, at in times.items() if at >= oldest and at > -inf}
    return len(faulted.union(_lately_cordoned(state, pool, oldest)))


def _is_stopped_by_fleet(pool: Pool) -> bool:
    return pool.tripped is not None and pool.tripped.reason.involves("TooManyFaultsInFleet")


def _mark_storms(state: State, faulted: Faulted, *, is_trip: bool) -> None:
    """The first nodes of a storm meet no tripped breaker, and are part of it all the same."""
    counts = Counter(fault for faults in faulted.values() for fault in faults)
    for node, faults in faulted.items():
        incident = state.incidents.get(node)
        is_new = incident and not incident.record.in_storm
        if incident and is_new and (is_trip or all(counts[f] >= A_STORM for f in faults)):
            incident.record.in_storm = True
            state.unsaved.add(node)


def _faulted(state: State, pool: Pool, members: Iterable[Assessment], oldest: float) -> Faulted:
    faulted = _lately_cordoned(state, pool, oldest)
    for found in members:
        at, fresh = _counted(state, pool, found)
        if fresh and at >= oldest:
            faulted[found.incident.node] = sorted({evidence.fault for evidence in fresh})
    return faulted


def _lately_cordoned(state: State, pool: Pool, oldest: float) -> dict[str, list[str]]:
    return {
        node: cordon.faults
        for node, cordon in state.recent_cordons.items()
        if cordon.at > oldest
        and cordon.known_at > pool.breaker_reset_at
        and state.pool_of(node) is pool
    }


def _counted(state: State, pool: Pool, found: Assessment) -> tuple[float, list[Evidence]]:
    """The evidence that a breaker counts, and how recent that makes the node's fault."""
    node = found.incident.node
    facts = state.nodes[node]
    # A resume accepts the faults known by then. Planned work and heals by hand are no storm.
    fresh = [e for e in found.evidence if e.received > pool.breaker_reset_at and not e.by]
    if state.is_cut_off(node):
        # A partition has its own gate, and must not stop the pool once it is over.
        fresh = [evidence for evidence in fresh if evidence.fault != NOT_READY]
    if not fresh or node in state.maintenance or facts.opted_out or facts.busy or facts.untested:
        return -inf, []
    return max(found.cordon_at, *(e.received for e in fresh)), fresh


def _check_groups(state: State, name: str, faulted: Faulted, now: float) -> dict[str, SharedCause]:
    pool, causes = state.pools[name], dict[str, SharedCause]()
    for breaker in pool.spec.topology_breakers:
        groups: defaultdict[str, dict[str, Collection[str]]] = defaultdict(dict)
        for node, faults in faulted.items():
            if breaker.label in state.nodes[node].traits:
                groups[state.nodes[node].group(breaker.label)][node] = faults
        for group, members in sorted(groups.items()):
            size = state.sizes.get(group_name(name, group), 0)
            reason = _verdict(state, name, breaker, members, size, now)
            if reason and group not in pool.shared_causes and group not in causes:
                common = _common(members.values(), len(members)) or sorted(
                    {fault for faults in members.values() for fault in faults}
                )
                verify = breaker.verify_when_cleared
                causes[group] = SharedCause(breaker.label, Stop(0, reason), common, verify)
    return causes


def mark_shared_cause(state: State, found: Assessment) -> None:
    """Nodes that share a cause wait together."""
    incident, pool = found.incident, state.pool_of(found.incident.node)
    if not (pool and pool.shared_causes) or incident.launched or incident.asked_by_hand:
        incident.shared_cause = ""
    elif found.evidence:
        incident.shared_cause = explaining_group(state, found)
    elif incident.shared_cause not in pool.shared_causes:
        incident.shared_cause = ""


def end_shared_causes(state: State, pool: Pool, incidents: PoolIncidents) -> None:
    """A cause ends with the last of its nodes."""
    if not pool.shared_causes:
        return
    in_use = {found.incident.shared_cause for found in incidents.members.values()}
    for group in [group for group in pool.shared_causes if group not in in_use]:
        del pool.shared_causes[group]
        # Its nodes have been counted once, and must not trip the breaker again.
        state.recent_cordons = {
            node: cordon
            for node, cordon in state.recent_cordons.items()
            if not (
                state.pool_of(node) is pool
                and state.nodes[node].group(group.partition("=")[0]) == group
            )
        }


def _verdict(
    state: State, name: str, threshold: Threshold, faulted: Faulted, size: int, now: float
) -> Reason | None:
    if len(faulted) <= threshold.limit(size):
        return None
    traits = ([f"{k}={v}" for k, v in state.nodes[node].traits.items()] for node in faulted)
    counts, nodes = Counter(trait for its in traits for trait in its), state.sizes.get(name, 0)
    shared = _common(faulted.values(), len(faulted)) + [
        trait
        for trait, count in sorted(counts.items())
        if count >= _MOST * len(faulted)
        and _chance(count, len(faulted), state.sizes.get(group_name(name, trait), nodes), nodes)
        <= _BY_CHANCE
    ]
    return Reason(
        "TooManyFaults",
        faulted=len(faulted),
        size=size,
        within=state.pools[name].spec.breaker.within,
        at=now,
        most=threshold.max_faulted,
        shared=shared,
    )


def _chance(count: int, faulted: int, having: int, nodes: int) -> float:
    """That `count` or more of `faulted` nodes, picked at random, are among the `having`."""
    if not count <= having < nodes or faulted > nodes:
        return 1.0

    def log_ways(among: int, picked: int) -> float:
        return lgamma(among + 1) - lgamma(picked + 1) - lgamma(among - picked + 1)

    return sum(
        exp(log_ways(having, k) + log_ways(nodes - having, faulted - k) - log_ways(nodes, faulted))
        for k in range(max(count, faulted - nodes + having), min(faulted, having) + 1)
    )


def _common(per_node: Collection[Collection[str]], nodes: int) -> list[str]:
    counts = Counter(item for items in per_node for item in items)
    return sorted(item for item, count in counts.items() if count >= _MOST * nodes)
