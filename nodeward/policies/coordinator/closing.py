"""Incidents end, and what is no longer needed is forgotten."""

from math import inf

from nodeward.faults.gpus import DEVICE_LOST, NEEDS_RESET
from nodeward.model.audit import Action
from nodeward.model.fields import DAY, HOUR, MINUTE
from nodeward.model.incidents import Evidence, Phase, Repair
from nodeward.model.planned import PLANNED, Kind
from nodeward.model.reasons import Reason
from nodeward.policies.coordinator import planned
from nodeward.policies.coordinator.alerts import (
    REMEMBER_FOR,
    add_evidence,
    as_dismissed,
    faulty_boot,
)
from nodeward.policies.coordinator.assessment import Assessment, assess
from nodeward.policies.coordinator.finished import finish_record
from nodeward.policies.coordinator.incident import Incident
from nodeward.policies.coordinator.state import State

# Alertmanager repeats a firing alert every 4 hours by default, but a silenced one never resolves.
_REPORT_FOR = DAY
# This is rare, since it visits every node that has had a fault.
_FORGET_EVERY = 6 * HOUR


def close(
    state: State, incident: Incident, repair: Repair, outcome: Reason, now: float, by: str = ""
) -> None:
    """End the incident. Evidence that the repair does not explain opens the next one.

    So does what still fires when `by` ends it with no verification, but that is only reported.
    """
    spec = state.spec_of(incident)
    offences_count_for = spec.repeat_offender.within if spec else 0.0
    # Every node is checked in turn, which must not fill the state.
    was_only_checked = incident.known_faults in ([Kind.CHECK], [Kind.NEW])
    keep_for = HOUR if was_only_checked else max(REMEMBER_FOR, offences_count_for)
    history = state.history(incident.node, now + keep_for)
    if history.uid != incident.uid or repair.by_hand:
        history.strikes = []
    elif spec:
        history.strikes = [at for at in history.strikes if at > now - offences_count_for]
    if incident.charged or repair.by_hand:
        history.flaps = {}
    history.uid, history.last_incident = incident.uid, incident.id
    history.last_was_held = incident.hold is not None
    faults = [fault for fault in repair.faults if fault not in PLANNED]
    for gpu in repair.gpu_names or [""]:
        history.cured |= {f"{fault} {gpu}".strip(): repair.at for fault in faults}
    if by and incident.node in state.short_since:
        # Whoever releases a node with a GPU missing has accepted that. It is still reported.
        history.cured[DEVICE_LOST] = now
        faults.append(DEVICE_LOST)
    earlier = {fault: who for fault, who in history.unverified.items() if fault not in faults}
    history.unverified = earlier | dict.fromkeys(faults if by else (), by)
    if incident.charged:
        history.last_heal_ended = now
        if not repair.by_hand:
            history.strikes.append(incident.opened_at)
    finish_record(state, incident, outcome, now)
    del state.incidents[incident.node]
    state.mark_dirty(incident.node)
    planned.ended(state, incident, outcome, now, by)
    for evidence in (e for e in incident.evidence.values() if e.fault not in PLANNED):
        # Xid 154 comes with other Xids. A boot answers it, even where a policy only reports it.
        is_reset = repair.rebooted and evidence.fault == NEEDS_RESET and evidence.since <= repair.at
        if not (repair.explains(evidence) or (is_reset and evidence.xid)):
            add_evidence(state, incident.node, evidence, now)
            continue
        history.spent_alerts[evidence.key] = now + REMEMBER_FOR
        if by and not (evidence.resolved or evidence.by):
            history.dismissed[evidence.key] = by
            add_evidence(state, incident.node, as_dismissed(evidence, by), now)


def close_if_passed(state: State, node: str, now: float) -> None:
    """Forget reports that nobody repeats, and then the incident, if nothing is left of it."""
    if not (incident := state.incidents.get(node)):
        return
    has_stale = any(_is_stale(evidence, now) for evidence in incident.evidence.values())
    if has_stale and node in state.nodes:
        for evidence in _not_acted_on(assess(state, incident, now)):
            if _is_stale(evidence, now):
                del incident.evidence[evidence.key]
    if not (incident.evidence or incident.hold or incident.alarm):
        if has_stale:
            # No alert has resolved, so nothing else marks the end in the audit log.
            state.audit(now, Action.CLOSED, Reason("ReportForgotten"), node=node)
        finish_record(state, incident, Reason("FaultPassed"), now)
        del state.incidents[node]


def goes_stale_at(found: Assessment) -> float:
    return min((evidence.last_seen + _REPORT_FOR for evidence in _not_acted_on(found)), default=inf)


def _is_stale(evidence: Evidence, now: float) -> bool:
    return evidence.last_seen + _REPORT_FOR <= now


def _not_acted_on(found: Assessment) -> list[Evidence]:
    incident = found.incident
    idle = not incident.hold and incident.phase in (Phase.REPORTED, Phase.DRY_RUN)
    if incident.ignores_faults:
        return []
    acted_on = () if idle else {evidence.key for evidence in found.evidence}
    faults = (evidence for evidence in incident.evidence.values() if evidence.fault not in PLANNED)
    return [evidence for evidence in faults if evidence.key not in acted_on]


def repair_of_everything(incident: Incident, now: float) -> Repair:
    return Repair(now, incident.known_faults, by_hand=True)


def sweep(state: State, now: float) -> None:
    """Keep the state bounded."""
    state.partial = {webhook: until for webhook, until in state.partial.items() if until > now}
    for node in [node for node, period in state.maintenance.items() if period.until <= now]:
        _end_maintenance(state, node, now)
    if now < state.swept_at + MINUTE:
        return
    if now // _FORGET_EVERY != state.swept_at // _FORGET_EVERY:
        _expire_histories(state, now)
    state.swept_at = now
    state.spend = {key: spend for key, spend in state.spend.items() if spend.at + DAY > now}
    longest = max((pool.spec.breaker.within for pool in state.pools.values()), default=0.0)
    if state.setup.fleet and state.setup.fleet.breaker:
        longest = max(longest, state.setup.fleet.breaker.within)
    state.recent_cordons = {n: c for n, c in state.recent_cordons.items() if c.at + longest > now}
    if state.retired:
        in_use = {incident.pool for incident in state.incidents.values() if incident.hold}
        state.retired = {name: spec for name, spec in state.retired.items() if name in in_use}


def _expire_histories(state: State, now: float) -> None:
    state.unsaved.update(state.histories)
    for node, history in list(state.histories.items()):
        if history.keep_until <= now and node not in state.incidents:
            del state.histories[node]
        elif spent := history.spent_alerts:
            history.spent_alerts = {key: until for key, until in spent.items() if until > now}
            history.dismissed = {
                k: by for k, by in history.dismissed.items() if spent.get(k, 0) > now
            }


def _end_maintenance(state: State, node: str, now: float) -> None:
    """A fault that is still there must last its durationTime again, now that the work is done."""
    del state.maintenance[node]
    state.mark_dirty(node)
    if (incident := state.incidents.get(node)) and not incident.hold:
        facts = state.nodes.get(node)
        for evidence in incident.evidence.values():
            # An Xid that a boot has cleared must not look like a new one.
            if not (evidence.xid and facts and evidence.since < facts.booted_at):
                evidence.since = evidence.received = now
        spec = state.spec_of(incident)
        incident.faulty_boot = faulty_boot(incident, facts, spec) if facts else ""
