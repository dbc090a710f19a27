"""The coordinator's picture of the fleet and the policies, kept up to date by differences."""

from dataclasses import dataclass, field, replace

from nodeward.policies.coordinator.alerts import add_evidence, receive_alert
from nodeward.policies.coordinator.closing import close, cure_of_everything
from nodeward.policies.coordinator.state import NodeFacts, Pool, State
from nodeward.policies.faults import FAULTS
from nodeward.policies.messages import Evidence
from nodeward.policies.nodes import Hold
from nodeward.policies.policy import Spec


@dataclass(slots=True)
class Beliefs:
    """What the coordinator believes. Temporal records only the answer, so this may be large."""

    nodes: dict[str, NodeFacts | None]
    policy_digest: str
    unmatched: dict[str, list[str]]


@dataclass(slots=True)
class Survey:
    """Where the beliefs are wrong, and the unavailable nodes they lack. None is a lost node."""

    nodes: dict[str, NodeFacts | None] = field(default_factory=dict)
    holds: dict[str, Hold] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    policies: dict[str, Spec] | None = None
    policy_digest: str = ""
    matched: dict[str, str] = field(default_factory=dict)
    has_metrics: bool = False


def beliefs(state: State) -> Beliefs:
    needed = {*state.incidents, *state.recent_cordons, *(spend.node for spend in state.spend)}
    state.nodes = {
        node: facts
        for node, facts in state.nodes.items()
        if node in needed or facts.unavailable or facts.held_for
    }
    return Beliefs(
        dict.fromkeys(sorted(needed)) | state.nodes,
        state.policy_digest,
        {key: stray.candidates for key, stray in state.unmatched.items() if stray.candidates},
    )


def needs_survey(state: State) -> bool:
    return any(not incident.uid for incident in state.incidents.values())


def surveyed(state: State, asked: Beliefs, survey: Survey, now: float) -> None:
    if survey.policies is not None:
        _replace_policies(state, survey.policies)
    state.policy_digest, state.has_metrics = survey.policy_digest, survey.has_metrics
    for name, pool in state.pools.items():
        pool.size = survey.sizes.get(name, 0)
    for node, facts in survey.nodes.items():
        _node_changed(state, node, facts, now)
    for node, hold in survey.holds.items():
        _adopt(state, node, hold, now)
    for incident in list(state.incidents.values()):
        if facts := state.nodes.get(incident.node):
            incident.uid, incident.pool = facts.uid, facts.pool or incident.pool
            incident.faulty_boot = incident.faulty_boot or facts.boot_id
        elif incident.node in asked.nodes:
            _node_changed(state, incident.node, None, now)
    for spend in state.spend:
        if (facts := state.nodes.get(spend.node)) and facts.pool and facts.pool not in spend.pools:
            spend.pools.append(facts.pool)
    for key, node in survey.matched.items():
        if stray := state.unmatched.pop(key, None):
            receive_alert(state, replace(stray.alert, node=node), now)
    state.surveyed = True


def _replace_policies(state: State, specs: dict[str, Spec]) -> None:
    gone = {name: pool for name, pool in state.pools.items() if name not in specs}
    state.retired |= {name: pool.spec for name, pool in gone.items()}
    # A new name may be an old pool's, and renaming a pool must not lift its stop.
    paused = next((pool.paused for pool in gone.values() if pool.paused), "")
    tripped = next((pool.tripped for pool in gone.values() if pool.tripped), "")
    state.pools = {
        name: replace(state.pools[name], spec=spec)
        if name in state.pools
        else Pool(spec, paused=paused, tripped=tripped)
        for name, spec in specs.items()
    }
    for incident in state.incidents.values():
        incident.news = True


def _node_changed(state: State, node: str, facts: NodeFacts | None, now: float) -> None:
    before, incident = state.nodes.get(node), state.incidents.get(node)
    if incident and (facts is None or incident.uid not in ("", facts.uid)):
        if incident.launched:
            what = "deleted" if facts is None else "replaced by another of the same name"
            state.dismissals[node] = (incident.id, f"The node was {what}.")
        close(state, incident, cure_of_everything(incident, now), now)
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
    if not pool or (incident and incident.hold):
        return
    if history and history.last_incident == hold.incident:
        return
    faults = [fault for fault in hold.faults if fault in FAULTS]
    saw_it_resolve = history is not None and bool(history.spent_alerts)
    if not (incident and incident.evidence) and not saw_it_resolve:
        for fault in faults:
            found = Evidence(f"held/{fault}", fault, hold.since, now, now, latched=True)
            add_evidence(state, node, found, now)
    incident = state.open_incident(node, now)
    incident.id, incident.hold, incident.faulty_boot = hold.incident, hold, hold.boot_id
    incident.note(now, "Adopted: the node already carried nodeward's hold.")
    if not state.surveyed:
        pool.paused = "because held nodes were found with no record of the budget that was spent"
