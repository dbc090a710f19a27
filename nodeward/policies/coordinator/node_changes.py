"""The coordinator's picture of the fleet and the policies, kept up to date by differences."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from nodeward.model.audit import Action
from nodeward.model.fields import HOUR
from nodeward.model.incidents import Evidence
from nodeward.model.nodes import Hold
from nodeward.policies.coordinator.alerts import add_evidence, receive_alert
from nodeward.policies.coordinator.closing import close, repair_of_everything
from nodeward.policies.coordinator.node_faults import follow_node_faults
from nodeward.policies.coordinator.state import NO_RECORDS, Incident, NodeFacts, Pool, Setup, State
from nodeward.policies.matching.alerts import Alert
from nodeward.policies.spec.policy import Spec


@dataclass(slots=True)
class KnownNodes:
    """What the coordinator believes. Temporal records only the answer, so this may be large."""

    now: float
    # The digest of each node's facts. It is empty for a node of which nothing is known yet.
    nodes: dict[str, str]
    sizes: dict[str, int]
    digest: str
    unmatched: dict[str, list[str]]
    # Whether `nodes` has all that are known, so that any other may be news.
    is_whole: bool = True


@dataclass(slots=True)
class NodeChanges:
    """Where the beliefs are wrong, and the unavailable nodes they lack. None is a lost node."""

    nodes: dict[str, NodeFacts | None] = field(default_factory=dict)
    holds: dict[str, Hold] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    # These two come only when their digest has changed.
    setup: Setup | None = None
    policies: dict[str, Spec] = field(default_factory=dict)
    windows: dict[str, tuple[float, float]] = field(default_factory=dict)
    switch: str = ""
    matched: dict[str, str] = field(default_factory=dict)
    # The Temporal run that asked. A reset in the UI shows as a change in it.
    run: str = ""


def beliefs(state: State, now: float) -> KnownNodes:
    needed = {*state.incidents, *state.recent_cordons, *(spend.node for spend in state.spend)}
    state.nodes = {
        node: facts for node, facts in state.nodes.items() if node in needed or facts.is_noteworthy
    }
    return beliefs_about(state, needed | state.nodes.keys(), now, is_whole=True)


def beliefs_about(
    state: State, nodes: Collection[str], now: float, *, is_whole: bool = False
) -> KnownNodes:
    """For a caller that knows which nodes have changed."""
    return KnownNodes(
        now,
        {node: state.nodes[node].digest if node in state.nodes else "" for node in sorted(nodes)},
        state.sizes,
        state.setup.digest,
        {key: stray.candidates for key, stray in state.unmatched.items() if stray.candidates},
        is_whole,
    )


def needs_survey(state: State) -> bool:
    return any(not incident.uid for incident in _changed(state))


def surveyed(state: State, asked: KnownNodes, survey: NodeChanges, now: float) -> None:
    if survey.setup:
        state.setup = survey.setup
        _replace_policies(state, survey.policies)
    state.switch = survey.switch
    if survey.sizes:
        state.sizes = {name: size for name, size in (state.sizes | survey.sizes).items() if size}
        state.mark_all_dirty()
    for name, pool in state.pools.items():
        pool.window = survey.windows.get(name)
    for node, facts in survey.nodes.items():
        _node_changed(state, node, facts, now)
    for node, hold in survey.holds.items():
        _adopt(state, node, hold, now)
    follow_node_faults(state, now)
    for key, node in survey.matched.items():
        stray = state.unmatched.pop(key, None)
        # An event outlives its alert, but one from long ago was another machine's of that name.
        if stray and not (stray.alert.xid and stray.alert.since + HOUR < now):
            receive_alert(state, replace(stray.alert, node=node), now)
    # This comes after all that adds evidence, since a later survey may not look at the incident.
    for incident in _changed(state):
        if facts := state.nodes.get(incident.node):
            incident.uid, incident.pool = facts.uid, facts.pool or incident.pool
            incident.faulty_boot = incident.faulty_boot or facts.boot_id
            _follow_dry_run(state, incident.node)
        elif incident.node in asked.nodes:
            _node_changed(state, incident.node, None, now)
    _move_spend(state, survey)
    state.surveyed = True


def _changed(state: State) -> list[Incident]:
    return [*filter(None, map(state.incidents.get, sorted(state.dirty.changed)))]


def _move_spend(state: State, survey: NodeChanges) -> None:
    for spend in state.spend if survey.nodes else ():
        facts = survey.nodes.get(spend.node)
        if facts and (more := [name for name in facts.counted_in if name not in spend.counted_in]):
            spend.counted_in += more
            state.mark_all_dirty()


def _replace_policies(state: State, specs: dict[str, Spec]) -> None:
    for pool in state.pools.values():
        if pool.spec.dry_run:
            pool.reset_breaker(pool.breaker_reset_at)
    gone = {name: pool for name, pool in state.pools.items() if name not in specs}
    state.retired |= {name: pool.spec for name, pool in gone.items()}
    # A new name may be an old pool's, and renaming a pool must not lift its stop.
    paused = next((pool.paused for pool in gone.values() if pool.paused), state.left_paused)
    tripped = next((pool.tripped for pool in gone.values() if pool.tripped), state.left_tripped)
    inherited = bool(specs.keys() - state.pools.keys())
    state.left_paused, state.left_tripped = ("", "") if inherited else (paused, tripped)
    causes = {group: cause for pool in gone.values() for group, cause in pool.shared_causes.items()}
    state.pools = {
        name: replace(state.pools[name], spec=spec)
        if name in state.pools
        else Pool(spec, paused, tripped, dict(causes))
        for name, spec in specs.items()
    }
    for incident in state.incidents.values():
        incident.news = True
    state.mark_all_dirty()


def _follow_dry_run(state: State, node: str) -> None:
    """Going live must not act on what a dry run saw days ago, however the node came to be live."""
    incident, pool = state.incidents[node], state.pool_of(node)
    if pool is None:
        return
    if incident.dry_run and not pool.spec.dry_run and not incident.hold:
        incident.asked_by_hand = False
        for known in incident.evidence.values():
            if any(sign.key == known.key for sign in state.nodes[node].node_faults):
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
    if incident and (facts is None or incident.uid not in ("", facts.uid)):
        what = "deleted" if facts is None else "replaced by another of the same name"
        outcome = f"The node was {what}."
        if incident.launched:
            state.dismissals[node] = (incident.id, outcome)
        else:
            state.record(now, Action.CLOSED, outcome, node=node)
        close(state, incident, repair_of_everything(incident, now), outcome, now)
    elif incident and before and facts:
        incident.news |= (before.boot_id, before.pools) != (facts.boot_id, facts.pools)
    if facts is None:
        state.nodes.pop(node, None)
    else:
        state.nodes[node] = facts


def _adopt(state: State, node: str, hold: Hold, now: float) -> None:
    """Take back a node that carries our mark: a crash lost the record of it, or all records."""
    incident, history = state.incidents.get(node), state.histories.get(node)
    pool = state.pool_of(node)
    if not pool or pool.spec.dry_run or (incident and incident.hold):
        return
    ended = history is not None and history.last_incident == hold.incident
    # The mark of an incident that was released is only slow to go.
    if ended and any(past.incident == hold.incident for past in state.histories[node].past):
        return
    # One that ended before its cordon was heard of has no faults left, and must still be released.
    faults = [] if ended else hold.faults
    saw_it_resolve = history is not None and bool(history.spent_alerts)
    known = {evidence.fault for evidence in incident.evidence.values()} if incident else set()
    for fault in faults:
        if fault not in known and (pool.spec.runbook(fault).fatal or not saw_it_resolve):
            found = Evidence(f"held/{fault}", fault, hold.since, now, now, latched=True)
            add_evidence(state, node, found, now)
    incident = state.open_incident(node, now)
    incident.id, incident.hold, incident.faulty_boot = hold.incident, hold, hold.boot_id
    state.note(incident, now, Action.ADOPTED, "Adopted: the node already carried nodeward's hold.")
    if hold.since < state.records_begin:
        pool.paused = NO_RECORDS
