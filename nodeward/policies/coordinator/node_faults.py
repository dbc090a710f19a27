"""Node conditions as evidence. The facts hold all that a node shows, so no change is missed."""

from collections.abc import Iterable
from dataclasses import replace
from math import inf

from nodeward.faults.catalog import ALLOCATABLE_LOW, FEWER_THAN_PEERS
from nodeward.faults.gpus import DEVICE_LOST
from nodeward.faults.xids import RECOVERY_CHANGED
from nodeward.model.fields import HOUR, MINUTE
from nodeward.model.incidents import Evidence
from nodeward.policies.coordinator.alerts import receive_alert
from nodeward.policies.coordinator.facts import NodeFacts
from nodeward.policies.coordinator.outages import follow_outages, outage_alerts
from nodeward.policies.coordinator.state import State
from nodeward.policies.matching.alerts import Alert, series_of
from nodeward.policies.matching.node_faults import SHORTAGE, condition_of, is_node_fault

# A device plugin that restarts takes its GPUs away for a moment.
_IGNORE_SHORTAGE_FOR = MINUTE
_CLOCK_MAY_BE_OFF_BY = 6 * HOUR


def follow_node_faults(state: State, now: float) -> None:
    nodes = sorted(state.dirty.showing | state.dirty.changed)
    follow_outages(state, nodes, now)
    showing = {
        node: facts
        for node in nodes
        if (facts := state.nodes.get(node)) and (facts.node_faults or facts.outage)
    }
    state.dirty.showing = {*showing}
    state.short_since = {
        node: state.short_since.get(node, now) for node, facts in showing.items() if facts.shortage
    }
    shown = {node: _shown(state, node, facts, now) for node, facts in showing.items()}
    for incident in filter(None, map(state.incidents.get, nodes)):
        for key in [*filter(is_node_fault, incident.evidence)]:
            known = incident.evidence.get(key)
            if known and _has_ended(known, shown.get(incident.node, [])):
                ended = Alert(known.key, known.fault, incident.node, known.since, firing=False)
                receive_alert(state, ended, now)
    for node_faults in shown.values():
        for alert in node_faults:
            with state.isolating(alert.node, now):
                receive_alert(state, alert, now)
                _drop_repeats(state, alert)


def _has_ended(known: Evidence, shown: list[Alert]) -> bool:
    """An Xid is an event, and stays. But the driver can take back its request for a recovery."""
    if known.latched and known.xid == str(RECOVERY_CHANGED):
        # A condition holds only the latest line, which may be about another GPU.
        return all(condition_of(alert.key) != condition_of(known.key) for alert in shown)
    return not known.latched and all(alert.key != known.key for alert in shown)


def _drop_repeats(state: State, alert: Alert) -> None:
    """Keep the first and the latest of an Xid that repeats, so that the latest always has room."""
    if alert.xid and (incident := state.incidents.get(alert.node)):
        series = series_of(alert.key)
        repeats = [known for known in incident.evidence.values() if series_of(known.key) == series]
        for known in sorted(repeats, key=lambda known: known.received)[1:]:
            if known.key != alert.key:
                del incident.evidence[known.key]


def next_shortage(state: State, now: float) -> float:
    times = (_counts_from(state, node) for node in state.short_since)
    return min((at for at in times if at > now), default=inf)


def _shown(state: State, node: str, facts: NodeFacts, now: float) -> list[Alert]:
    incident = state.incidents.get(node)
    evidence = incident.evidence.values() if incident else ()
    conditions = (alert for alert in facts.node_faults if alert.fault and alert.key != SHORTAGE)
    node_faults = [_dated(alert, evidence, facts, now) for alert in conditions]
    node_faults += outage_alerts(state, node)
    if facts.shortage and _counts_from(state, node) <= now:
        since = state.short_since[node]
        shortage = replace(facts.shortage, key=f"{SHORTAGE}.{since:.3f}", since=since)
        history = state.histories.get(node)
        is_loss = shortage.fault == DEVICE_LOST
        if is_loss and history and since <= history.cured.get(DEVICE_LOST, 0.0):
            # A person has released the node with that loss, which must still show.
            shortage = replace(shortage, fault=ALLOCATABLE_LOW)
        if not _is_explained(state, shortage, node_faults):
            node_faults.append(shortage)
    return node_faults


def _is_explained(state: State, shortage: Alert, shown: list[Alert]) -> bool:
    """Any other fault that is acted on, or a heal for one, explains a shortage better."""
    incident, pool = state.incidents.get(shortage.node), state.pool_of(shortage.node)
    evidence = incident.evidence if incident else {}
    if incident and incident.hold:
        held_for = incident.hold.faults
        is_cause = shortage.key in evidence and shortage.fault in held_for
        if shortage.fault == FEWER_THAN_PEERS:
            # It must not fail the verification of another fault, which has a ladder.
            return not is_cause or bool({*incident.faults} - {FEWER_THAN_PEERS})
        return not (is_cause or ALLOCATABLE_LOW in held_for)
    others = {e.fault for key, e in evidence.items() if e.counts and not key.startswith(SHORTAGE)}
    # An Xid stays in its condition after the reset that has cured it.
    spent = history.spent_alerts if (history := state.histories.get(shortage.node)) else {}
    others |= {alert.fault for alert in shown if not (alert.key in evidence or alert.key in spent)}
    return any(
        fault == DEVICE_LOST or (pool and pool.spec.condition(fault).acts) for fault in others
    )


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
    pool, shortage = state.pool_of(node), state.nodes[node].shortage
    acts_after = pool.spec.condition(shortage.fault).act_after if pool and shortage else inf
    return state.short_since[node] + min(_IGNORE_SHORTAGE_FOR, acts_after)
