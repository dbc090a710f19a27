"""Nodes that are not Ready: since when, and whether each is alone in that."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from nodeward.faults.catalog import NOT_READY
from nodeward.model.fields import MINUTE
from nodeward.model.incidents import WITH_A_PERSON
from nodeward.policies.coordinator.alerts import add_evidence
from nodeward.policies.coordinator.flapping import count_flap, count_reboot
from nodeward.policies.coordinator.state import Outage, State
from nodeward.policies.matching.alerts import Alert
from nodeward.policies.matching.node_faults import OUTAGE

_TOGETHER_WITHIN = 2 * MINUTE


def follow_outages(state: State, nodes: Iterable[str], now: float) -> None:
    before = dict(state.outages)
    for node in nodes:
        facts, outage = state.nodes.get(node), state.outages.get(node)
        if outage and not (facts and facts.outage and facts.uid == outage.uid):
            _end(state, node, now)
        if facts and facts.outage and (node in state.outages or _is_in_service(state, node)):
            outage = state.outages.get(node) or Outage(now, facts.uid, facts.boot_id)
            if facts.shutting_down:
                outage = replace(outage, on_purpose=True)
            elif outage.on_purpose and outage.boot_id != facts.boot_id:
                # It has been started again, and does not get Ready.
                outage = Outage(now, facts.uid, facts.boot_id)
            state.outages[node] = outage
    # Only an outage that was never shared counts by its incident's phase, which a round changes.
    is_settled = all(outage.was_shared or outage.on_purpose for outage in before.values())
    if not (is_settled and state.outages == before and state.dirty.changed.isdisjoint(before)):
        _mark_shared(state, now)


def outage_alerts(state: State, node: str) -> list[Alert]:
    outage, pool = state.outages.get(node), state.pool_of(node)
    if not (outage and pool) or outage.on_purpose:
        return []
    # With matchers, the site's own alerts say when a node has this fault.
    if not (condition := pool.spec.condition(NOT_READY)).enable_check or condition.matchers:
        return []
    return [Alert(_key(outage), NOT_READY, node, outage.since, summary=state.nodes[node].outage)]


def _key(outage: Outage) -> str:
    return f"{OUTAGE}.{outage.since:.3f}"


def _is_in_service(state: State, node: str) -> bool:
    """A node that is cordoned is down for our own remedy, or for somebody else's work."""
    facts, pool = state.nodes[node], state.pool_of(node)
    if not pool or facts.held_for or node in state.maintenance:
        return False
    return not facts.cordoned or pool.spec.cordoned_by_others == "heal"


def _end(state: State, node: str, now: float) -> None:
    outage, facts = state.outages.pop(node), state.nodes.get(node)
    if not (facts and facts.ready and facts.uid == outage.uid):
        return
    if outage.on_purpose or outage.was_shared or facts.cordoned or node in state.maintenance:
        return
    if facts.boot_id == outage.boot_id:
        evidence = count_flap(state, node, NOT_READY, now)
    else:
        evidence = count_reboot(state, node, now)
    if evidence:
        add_evidence(state, node, evidence, now)


def _mark_shared(state: State, now: float) -> None:
    shared = _shared({n: o for n, o in state.outages.items() if _counts(state, n, o)}, state)
    for node, outage in state.outages.items():
        if outage.shared == (node in shared):
            continue
        state.outages[node] = replace(outage, shared=node in shared, was_shared=True)
        state.mark_dirty(node)
        incident = state.incidents.get(node)
        if outage.shared and incident and (evidence := incident.evidence.get(_key(outage))):
            # The last node of a rack gets its whole durationTime to come back too.
            evidence.since = now


def _counts(state: State, node: str, outage: Outage) -> bool:
    """A node that failed alone, and that a person has taken on, says nothing of the others."""
    incident = state.incidents.get(node)
    taken_on = incident and (incident.asked_by_hand or incident.phase in WITH_A_PERSON)
    return not outage.on_purpose and (outage.was_shared or not taken_on)


def _shared(outages: dict[str, Outage], state: State) -> set[str]:
    """Two of one rack, or three at one time. Two at one time too, unless their racks differ."""
    racks = {node: state.nodes[node].rack for node in outages}
    sizes = Counter(racks.values())
    nodes = sorted(outages, key=lambda node: outages[node].since)
    times = [outages[node].since for node in nodes]
    shared = set()
    for node, at in zip(nodes, times, strict=True):
        first = bisect_left(times, at - _TOGETHER_WITHIN)
        count = bisect_right(times, at + _TOGETHER_WITHIN) - first
        may_be_neighbours = count == 2 and not all(racks[n] for n in nodes[first : first + 2])
        if count > 2 or may_be_neighbours or (racks[node] and sizes[racks[node]] > 1):
            shared.add(node)
    return shared
