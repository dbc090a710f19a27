"""Node conditions as evidence. The facts hold all that a node shows, so no change is missed."""

from collections.abc import Iterable
from dataclasses import replace
from math import inf

from nodeward.faults.catalog import ALLOCATABLE_LOW
from nodeward.model.fields import HOUR, MINUTE
from nodeward.model.incidents import Evidence
from nodeward.policies.coordinator.alerts import receive_alert
from nodeward.policies.coordinator.facts import NodeFacts
from nodeward.policies.coordinator.state import State
from nodeward.policies.matching.alerts import Alert, series_of
from nodeward.policies.matching.node_faults import SHORTAGE, is_node_fault

# A device plugin that restarts takes its GPUs away for a moment.
_IGNORE_SHORTAGE_FOR = MINUTE
_CLOCK_MAY_BE_OFF_BY = 6 * HOUR


def follow_node_faults(state: State, now: float) -> None:
    nodes = sorted(state.dirty.showing | state.dirty.changed)
    showing = {
        node: facts for node in nodes if (facts := state.nodes.get(node)) and facts.node_faults
    }
    state.dirty.showing = {*showing}
    state.short_since = {
        node: state.short_since.get(node, now)
        for node, facts in showing.items()
        if facts.node_faults[-1].key == SHORTAGE
    }
    shown = {node: _shown(state, node, facts, now) for node, facts in showing.items()}
    for incident in filter(None, map(state.incidents.get, nodes)):
        for key in [*filter(is_node_fault, incident.evidence)]:
            known = incident.evidence.get(key)
            still_shown = any(alert.key == key for alert in shown.get(incident.node, ()))
            if known and not (known.latched or still_shown):
                ended = Alert(known.key, known.fault, incident.node, known.since, firing=False)
                receive_alert(state, ended, now)
    for node_faults in shown.values():
        for alert in node_faults:
            with state.isolating(alert.node, now):
                receive_alert(state, alert, now)


def next_shortage(state: State, now: float) -> float:
    times = (_counts_from(state, node) for node in state.short_since)
    return min((at for at in times if at > now), default=inf)


def _shown(state: State, node: str, facts: NodeFacts, now: float) -> list[Alert]:
    incident = state.incidents.get(node)
    evidence = incident.evidence.values() if incident else ()
    conditions = (alert for alert in facts.node_faults if alert.fault and alert.key != SHORTAGE)
    node_faults = [_dated(alert, evidence, facts, now) for alert in conditions]
    if node not in state.short_since or _counts_from(state, node) > now:
        return node_faults
    # Any other fault, or a heal for one, explains the shortage better.
    held_for = incident.hold.faults if incident and incident.hold else []
    others = {
        *held_for,
        *(incident.known_faults if incident else ()),
        *(s.fault for s in node_faults),
    }
    if ALLOCATABLE_LOW in held_for or not others - {ALLOCATABLE_LOW}:
        since = state.short_since[node]
        node_faults.append(
            replace(facts.node_faults[-1], key=f"{SHORTAGE}.{since:.3f}", since=since)
        )
    return node_faults


def _dated(alert: Alert, evidence: Iterable[Evidence], facts: NodeFacts, now: float) -> Alert:
    """A node's clock may be wrong, and a monitor may renew the time of a fault that lasts."""
    series = series_of(alert.key)
    for known in evidence:
        # The same Xid with a new time is a new event, unless a person dismissed this message.
        is_same = not alert.xid or (known.dismissed_by and known.summary == alert.summary)
        if known.key == alert.key or (is_same and series_of(known.key) == series):
            return replace(alert, key=known.key, since=known.since)
    if alert.xid and 0 < alert.since < facts.booted_at - _CLOCK_MAY_BE_OFF_BY:
        return alert
    return replace(alert, since=now - alert.age)


def _counts_from(state: State, node: str) -> float:
    pool = state.pool_of(node)
    cordon_after = pool.spec.condition(ALLOCATABLE_LOW).hold_after if pool else inf
    return state.short_since[node] + min(_IGNORE_SHORTAGE_FOR, cordon_after)
