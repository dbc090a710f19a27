"""Keeps the coordinator's copy of the nodes and the policies up to date."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from nodeward.model.audit import Action
from nodeward.model.fields import HOUR
from nodeward.model.incidents import Phase
from nodeward.model.nodes import Hold
from nodeward.model.planned import PLANNED
from nodeward.model.reasons import Reason
from nodeward.policies.coordinator import engines, holds, planned
from nodeward.policies.coordinator.alerts import (
    add_evidence,
    faulty_boot,
    receive_alert,
)
from nodeward.policies.coordinator.closing import close, repair_of_everything
from nodeward.policies.coordinator.facts import NodeFacts
from nodeward.policies.coordinator.incident import Incident
from nodeward.policies.coordinator.node_faults import follow_node_faults
from nodeward.policies.coordinator.state import Pool, Setup, State, Stop
from nodeward.policies.matching.alerts import Alert, NodeNames
from nodeward.policies.matching.heartbeat import Rules
from nodeward.policies.spec.policy import Spec
from nodeward.policies.spec.windows import next_window


@dataclass(frozen=True, slots=True)
class Fleet:
    """The nodes and the policies, as a worker sees them at one moment."""

    engine: engines.Announcement
    nodes: Mapping[str, NodeFacts]
    # The nodes that count against a limit, show a fault or have a hold, each with its hold.
    noteworthy: Mapping[str, Hold | None]
    sizes: dict[str, int]
    names: NodeNames
    switch: str = ""
    # By pool, when one of its nodes says that it was last released.
    last_releases: Mapping[str, float] = field(default_factory=dict)
    watch_trouble: str = ""
    metrics_trouble: str = ""
    # None until the worker has looked, so that a restart does not clear a warning.
    rules: Rules | None = None


@dataclass(slots=True)
class NodeChanges:
    """Where the state differs from the fleet. A node that is None is gone."""

    nodes: dict[str, NodeFacts | None] = field(default_factory=dict)
    holds: dict[str, Hold] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    # These three come only when their digest has changed.
    setup: Setup | None = None
    policies: dict[str, Spec] = field(default_factory=dict)
    conflicts: dict[str, list[str]] = field(default_factory=dict)
    windows: dict[str, tuple[float, float]] = field(default_factory=dict)
    switch: str = ""
    # Unmatched alerts whose node has appeared.
    matched: dict[str, str] = field(default_factory=dict)


def sync(state: State, fleet: Fleet, now: float, *, only_dirty: bool = False) -> None:
    """`only_dirty` is for a caller that marks each node that changes, and whose view never lags."""
    is_new = not state.synced
    engines.hear(state, fleet.engine, now)
    engines.call_the_roll(state, now)
    state.rules = fleet.rules or state.rules
    if bool(state.metrics_trouble) != bool(fleet.metrics_trouble):
        state.metrics_trouble = fleet.metrics_trouble
        state.mark_all_dirty()
    while True:
        nodes = state.dirty.changed if only_dirty else _needed(state) | fleet.noteworthy.keys()
        changes = _compare(state, fleet, nodes, now)
        if not only_dirty:
            _hold_back_deletions(state, changes)
        apply(state, changes, now)
        holds.check_for_lost_spend(state, fleet.last_releases, now, is_new=is_new)
        # An alert that has just been matched opens an incident whose node is not known yet.
        if all(i.node in state.nodes or i.node not in fleet.nodes for i in _changed(state)):
            return


def _hold_back_deletions(state: State, changes: NodeChanges) -> None:
    """A cache may lag behind the one that took the alert. Only a fresh read ends an incident."""
    missing: dict[str, str | None] = {}
    for node, facts in list(changes.nodes.items()):
        incident, uid = state.incidents.get(node), facts.uid if facts else ""
        if incident and _is_gone(incident, facts) and state.missing.get(node) != uid:
            del changes.nodes[node]
            changes.holds.pop(node, None)
            missing[node] = state.missing.get(node)
            if not (known := state.nodes.get(node)):
                incident.set_phase(Phase.OBSERVING, Reason("NodeNotListed"))
            elif changes.setup:
                pools = tuple(name for name in known.pools if name in changes.policies)
                state.nodes[node] = replace(known, pools=pools)
    for node in missing.keys() ^ state.missing.keys():
        state.mark_dirty(node)
    state.missing = missing


def _is_gone(incident: Incident, facts: NodeFacts | None) -> bool:
    return facts is None or incident.uid not in ("", facts.uid)


def _needed(state: State) -> set[str]:
    """The nodes that decisions depend on. The others are forgotten."""
    needed = {*state.incidents, *state.recent_cordons, *(s.node for s in state.spend.values())}
    needed |= {
        node for node, history in state.histories.items() if history.left or history.left_taken_out
    }
    for node in state.nodes.keys() - needed:
        if not state.nodes[node].is_noteworthy:
            del state.nodes[node]
            state.unsaved.add(node)
    return needed | state.nodes.keys()


def _compare(state: State, fleet: Fleet, nodes: Collection[str], now: float) -> NodeChanges:
    changes = NodeChanges(switch=fleet.switch)
    specs = {name: pool.spec for name, pool in state.pools.items()}
    if new := engines.in_force(state, fleet.sizes):
        changes.setup, changes.policies, changes.conflicts = new.setup, new.policies, new.conflicts
        specs = new.policies
    if state.sizes != fleet.sizes:
        changes.sizes = dict.fromkeys(state.sizes, 0) | fleet.sizes
    for name, spec in specs.items():
        if spec.maintenance_windows:
            changes.windows[name] = next_window(spec.maintenance_windows, now)
    # The worker keeps one object for as long as a node's facts are the same.
    known, seen = state.nodes, fleet.nodes
    for name in sorted(n for n in nodes if seen.get(n) is not known.get(n, False)):
        facts = seen.get(name)
        if facts and facts == known.get(name):
            known[name] = facts
        elif facts or name in known or name in state.incidents:
            changes.nodes[name] = facts
    # After an unreadable record, an incident has no hold although its node has one.
    unheld = (n for n in nodes if (incident := state.incidents.get(n)) and not incident.hold)
    for name in sorted(fleet.noteworthy if changes.setup else {*changes.nodes, *unheld}):
        if hold := fleet.noteworthy.get(name):
            changes.holds[name] = hold
    for key, unmatched in state.unmatched.items():
        if unmatched.candidates and (node := fleet.names.find(unmatched.candidates)[0]):
            changes.matched[key] = node
    return changes


def apply(state: State, changes: NodeChanges, now: float) -> None:
    were_live = {n: not p.spec.dry_run for n, p in state.pools.items()} if changes.setup else {}
    new_pools = sorted(changes.policies.keys() - state.pools.keys())
    if changes.setup:
        state.setup = changes.setup
        _replace_policies(state, changes.policies, now)
        for name, pool in state.pools.items():
            pool.conflicts = changes.conflicts.get(name, [])
    if state.switch != changes.switch:
        state.switch = changes.switch
        state.mark_all_dirty()
    if changes.sizes:
        state.sizes = {name: size for name, size in (state.sizes | changes.sizes).items() if size}
        state.mark_all_dirty()
    for name, pool in state.pools.items():
        pool.window = changes.windows.get(name)
    for node, facts in changes.nodes.items():
        with state.isolating(node, now):
            _node_changed(state, node, facts, now)
    follow_node_faults(state, now)
    for key, node in changes.matched.items():
        listed = state.unmatched.pop(key, None)
        # An event outlives its alert, but one from long ago was another machine's of that name.
        if listed and not (listed.alert.xid and listed.alert.since + HOUR < now):
            with state.isolating(node, now):
                receive_alert(state, replace(listed.alert, node=node), now)
    for node, hold in changes.holds.items():
        with state.isolating(node, now):
            # A pool with a new name, or none, may be any of the old ones.
            was_live = were_live.get(state.nodes[node].pool, {*were_live.values()} == {True})
            holds.hold_found(state, node, hold, now, was_live=was_live)
    # This comes after all that adds evidence, since a later call may not look at the incident.
    fill_in(state, {})
    _move_spend(state, changes, new_pools)
    state.synced = True


def fill_in(state: State, nodes: Mapping[str, NodeFacts]) -> None:
    """Give the changed incidents what they take from their nodes."""
    for incident in _changed(state):
        if incident.work and incident.node in nodes:
            state.nodes.setdefault(incident.node, nodes[incident.node])
        if facts := state.nodes.get(incident.node):
            incident.uid, incident.pool = facts.uid, facts.pool or incident.pool
            incident.faulty_boot = incident.faulty_boot or faulty_boot(
                incident, facts, state.spec_of(incident)
            )
            _follow_dry_run(state, incident.node)


def _changed(state: State) -> list[Incident]:
    return [*filter(None, map(state.incidents.get, sorted(state.dirty.changed)))]


def _move_spend(state: State, changes: NodeChanges, new_pools: list[str]) -> None:
    """A heal also counts where its node is now, so that no new name or label frees a budget."""
    for key, spend in state.spend.items() if changes.nodes or new_pools else ():
        facts = changes.nodes.get(spend.node)
        counted_in = facts.counted_in if facts else []
        is_gone = spend.node not in state.nodes or spend.node in state.missing
        if is_gone and state.pools.keys().isdisjoint(spend.counted_in):
            # Nothing says which of the new pools would have had it.
            counted_in = new_pools
        if more := [name for name in counted_in if name not in spend.counted_in]:
            state.spend[key] = replace(spend, counted_in=spend.counted_in + more)
            state.mark_all_dirty()


def _replace_policies(state: State, specs: dict[str, Spec], now: float) -> None:
    for pool in state.pools.values():
        if pool.spec.dry_run:
            pool.reset_breaker(pool.breaker_reset_at)
    gone = {name: state.pools[name] for name in sorted(state.pools.keys() - specs.keys())}
    state.retired |= {name: pool.spec for name, pool in gone.items()}
    # A new name may be an old pool's, and renaming a pool must not lift its stop.
    paused = next((pool.paused for pool in gone.values() if pool.paused), state.left_paused)
    tripped = next((pool.tripped for pool in gone.values() if pool.tripped), state.left_tripped)
    inherited = bool(specs.keys() - state.pools.keys())
    state.left_paused, state.left_tripped = (None, None) if inherited else (paused, tripped)
    causes = {group: cause for pool in gone.values() for group, cause in pool.shared_causes.items()}

    def renumbered(stop: Stop | None) -> Stop | None:
        return stop and state.new_stop(stop.reason, now)

    state.pools = {
        name: replace(state.pools[name], spec=spec)
        if name in state.pools
        else Pool(spec, renumbered(paused), renumbered(tripped), dict(causes))
        for name, spec in specs.items()
    }
    for incident in state.incidents.values():
        incident.unsent = True
    state.mark_all_dirty()


def _follow_dry_run(state: State, node: str) -> None:
    """Going live must not act on what a dry run saw days ago, however the node came to be live."""
    incident, pool = state.incidents[node], state.pool_of(node)
    if pool is None:
        return
    if incident.dry_run and not pool.spec.dry_run and not incident.hold:
        incident.asked_by_hand = False
        for known in incident.evidence.values():
            is_shown = any(alert.key == known.key for alert in state.nodes[node].node_faults)
            if is_shown or known.fault in PLANNED:
                continue
            known.unconfirmed = True
            if state.setup.has_metrics and not known.by:
                state.rechecks[known.key] = Alert(
                    known.key, known.fault, node, known.since, gpu=known.gpu, xid=known.xid
                )
    incident.dry_run = pool.spec.dry_run


def _node_changed(state: State, node: str, facts: NodeFacts | None, now: float) -> None:
    before, incident = state.nodes.get(node), state.incidents.get(node)
    state.mark_dirty(node)
    if not (facts and facts.held_for):
        state.found_holds.pop(node, None)
    was, is_now = (one and one.shortage for one in (before, facts))
    if was and is_now and was.fault != is_now.fault:
        state.short_since.pop(node, None)
    if incident and _is_gone(incident, facts):
        outcome = Reason("NodeReplaced") if facts else Reason("NodeDeleted")
        if incident.launched:
            state.dismissals[node] = (incident.id, outcome)
        else:
            state.audit(now, Action.CLOSED, outcome, node=node)
        # The new machine may have reported a fault already, as when no worker ran.
        is_new = facts and facts.booted_at > incident.opened_at
        gone_at = facts.booted_at if facts and is_new else now
        close(state, incident, repair_of_everything(incident, gone_at), outcome, now)
        history = state.histories[node]
        faults = (known for known in incident.evidence.values() if known.fault not in PLANNED)
        history.left = [known for known in faults if not known.dismissed_by]
        history.left_taken_out = incident.taken_out
        history.left_boot = before.boot_id if before else ""
    elif incident and before and facts:
        incident.unsent |= (before.boot_id, before.pools) != (facts.boot_id, facts.pools)
    if facts is None:
        state.nodes.pop(node, None)
    else:
        state.nodes[node] = facts
        _bring_back_faults(state, node, facts, now)


def _bring_back_faults(state: State, node: str, facts: NodeFacts, now: float) -> None:
    """A kubelet whose Node was deleted registers again. The same boot has the same faults."""
    history = state.histories.get(node)
    if history and (work := history.left_taken_out):
        history.left_taken_out = None
        planned.take_out(state, node, work.by, work.reason, now)
    if not (history and history.left and facts.boot_id):
        return
    left, history.left = history.left, []
    for evidence in left if facts.boot_id == history.left_boot else ():
        history.spent_alerts.pop(evidence.key, None)
        history.cured.pop(evidence.fault, None)
        history.cured.pop(f"{evidence.fault} {evidence.gpu}", None)
        add_evidence(state, node, evidence, now)
