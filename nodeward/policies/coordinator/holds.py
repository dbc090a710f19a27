"""Holds that are found on nodes, and that no incident owns.

A node can write its own annotations, and a hold can be left over from a handover. So one is adopted
only where the coordinator has lost its records, or has records that bear it out.
"""

from collections.abc import Mapping
from itertools import islice
from math import inf

from nodeward.model.audit import Action
from nodeward.model.fields import DAY, MINUTE
from nodeward.model.incidents import Evidence
from nodeward.model.nodes import Hold
from nodeward.model.planned import PLANNED, Kind
from nodeward.model.reasons import Reason
from nodeward.policies.coordinator.alerts import add_evidence
from nodeward.policies.coordinator.incident import History, Incident
from nodeward.policies.coordinator.pauses import is_spend_unknown, spend_unknown
from nodeward.policies.coordinator.planned import take_out
from nodeward.policies.coordinator.state import FoundHold, State

_REMOVED_AT_ONCE = 100
_CLOCKS_DIFFER_BY = 10 * MINUTE


def hold_found(state: State, node: str, hold: Hold, now: float, *, was_live: bool) -> None:
    """`was_live`: the policies have just been replaced, and the node's old one was live."""
    incident, history = state.incidents.get(node), state.histories.get(node)
    if incident and incident.hold:
        state.found_holds.pop(node, None)
        return
    before, is_new = state.found_holds.get(node), False
    if not before or before.hold.incident != hold.incident:
        before, is_new = FoundHold(hold, records_lost=not state.synced, is_stale=False), True
    found = FoundHold(hold, before.records_lost, before.is_stale or not state.nodes[node].cordoned)
    state.found_holds[node] = found
    pool = state.pool_of(node)
    # The node cache may still show the hold of an incident that was released.
    was_released = history and history.last_incident == hold.incident and history.last_was_held
    # A dry run may see another engine's holds. One that came just before the edit is ours.
    is_ours = (pool and not pool.spec.dry_run) or (was_live and is_new)
    if found.is_stale or was_released or not is_ours:
        return
    # A worker may have died between writing a cordon and recording it.
    has_its_fault = incident and (incident.has_raised or {*incident.known_faults} & {*hold.faults})
    # Planned work leaves no alert behind, so nothing else would bear its hold out.
    is_planned = hold.faults and PLANNED.issuperset(hold.faults)
    is_recent = (history or is_planned) and hold.since >= state.records_begin
    if found.records_lost or has_its_fault or is_recent:
        adopt(state, node, now)


def adopt(state: State, node: str, now: float) -> Incident:
    found, history = state.found_holds.pop(node), state.histories.get(node)
    hold, pool = found.hold, state.pool_of(node)
    # The hold comes first: if the rest raises, the node can still be released.
    incident = state.open_incident(node, now)
    incident.id, incident.hold = hold.incident, hold
    # If the incident ended before its cordon was confirmed, the node only needs releasing.
    ended = history is not None and history.last_incident == hold.incident
    saw_it_resolve = history is not None and bool(history.spent_alerts)
    for fault in sorted(set() if ended else {*hold.faults} - {*incident.known_faults, *PLANNED}):
        if history and _saw_it_end(history, fault, hold):
            continue
        if not saw_it_resolve or (pool and pool.spec.runbook(fault).fatal):
            since = min(hold.since, now)
            add_evidence(
                state,
                node,
                Evidence(f"held/{fault}", fault, since, now, now, latched=True, resolved=True),
                now,
            )
    if Kind.TAKE_OUT in hold.faults and not (ended or incident.work):
        take_out(state, node, "somebody", "its record is lost", now)
    incident.faulty_boot = hold.boot_id
    state.note(incident, now, Action.ADOPTED, Reason("Adopted"))
    if hold.aborted_by:
        incident.abort(hold.aborted_by)
    if found.records_lost and hold.since < state.records_begin:
        _pause_for_unknown_spend(state, state.nodes[node].pool, now)
    return incident


def _saw_it_end(history: History, fault: str, hold: Hold) -> bool:
    ended = max(history.passed.get(fault, -inf), history.cured.get(fault, -inf))
    return ended > hold.since - _CLOCKS_DIFFER_BY


def check_for_lost_spend(
    state: State, last_releases: Mapping[str, float], now: float, *, is_new: bool
) -> None:
    """A node that was released within a day has spent budget, which this state may not know of.

    That is so if the state is new, or if it stopped before the release, as a restored backup has.
    """
    last_decided = max(state.swept_at, state.upgraded_at) if state.swept_at else inf
    for name, at in sorted(last_releases.items()):
        is_earlier = is_new and at < state.records_begin
        if now - DAY < at and (is_earlier or at > last_decided + _CLOCKS_DIFFER_BY):
            _pause_for_unknown_spend(state, name, now)


def stale_holds(state: State) -> dict[str, str]:
    """The nodes that are in service with a hold, which may be removed, each with its incident."""
    removable = (
        (node, found.hold.incident)
        for node, found in sorted(state.found_holds.items())
        if (facts := state.nodes.get(node))
        and not (facts.cordoned or facts.opted_out or facts.busy)
        and (pool := state.pool_of(node))
        and not pool.spec.dry_run
    )
    return dict(islice(removable, _REMOVED_AT_ONCE))


def stale_holds_removed(state: State, nodes: list[str], now: float) -> None:
    for node in nodes:
        state.audit(now, Action.COURSE_CHANGED, Reason("StaleHoldRemoved"), node=node)


def _pause_for_unknown_spend(state: State, name: str, now: float) -> None:
    if (pool := state.pools.get(name)) and not is_spend_unknown(pool.paused):
        pool.paused = spend_unknown(state, now)
