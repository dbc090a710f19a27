"""Alerts arrive: each becomes evidence, ends some, or is recognised as old."""

from dataclasses import dataclass, field, replace

from nodeward.faults.catalog import NOT_READY
from nodeward.model.audit import Action
from nodeward.model.fields import DAY, MINUTE
from nodeward.model.incidents import Disk, Evidence, OnlyReported, Question
from nodeward.model.reasons import Reason
from nodeward.policies.coordinator.facts import NodeFacts
from nodeward.policies.coordinator.flapping import count_flap
from nodeward.policies.coordinator.incident import Incident
from nodeward.policies.coordinator.state import State
from nodeward.policies.matching.alerts import Alert, Unmatched, series_of
from nodeward.policies.matching.heartbeat import HEARTBEAT, Heartbeat
from nodeward.policies.matching.node_faults import condition_of, is_node_fault
from nodeward.policies.spec.policy import Spec

REMEMBER_FOR = 7 * DAY
MOST_UNMATCHED = 500
_MOST_EVIDENCE_PER_FAULT = 64
# Alertmanager's peers and retries can deliver "firing" minutes after "resolved".
_LATE_FIRING = 10 * MINUTE
_WAIT_FOR_PARTS = 15.0
AN_EARLIER_BOOT = "earlier"


@dataclass(slots=True)
class Batch:
    """Alerts from one webhook. A large webhook comes in parts, and is decided on as a whole."""

    alerts: list[Alert] = field(default_factory=list)
    unmatched: list[Unmatched] = field(default_factory=list)
    webhook: str = ""
    more_to_come: bool = False
    # How many alerts the sender says that it left out.
    truncated: int = 0
    # By HTTP status: when a receiver last refused a webhook, and why.
    refused: dict[str, tuple[float, str]] = field(default_factory=dict)
    heartbeat: Heartbeat | None = None
    # When the receiver took it. It may then wait hours for a worker.
    taken_at: float = 0.0


def receive(state: State, batch: Batch, now: float) -> None:
    if batch.more_to_come:
        state.partial[batch.webhook] = now + _WAIT_FOR_PARTS
    else:
        state.partial.pop(batch.webhook, None)
    if batch.truncated:
        state.truncated = (now, batch.truncated)
    if batch.refused:
        state.refused = state.refused | batch.refused
    if batch.heartbeat:
        state.heartbeat = replace(batch.heartbeat, at=min(batch.heartbeat.at, now))
        # An engine that did not know the heartbeat has listed it, and it never resolves.
        state.unmatched = {k: one for k, one in state.unmatched.items() if one.name != HEARTBEAT}
    for alert in batch.alerts:
        _forget_unmatched(state, alert)
        with state.isolating(alert.node, now):
            receive_alert(state, alert, now, batch.taken_at)
    _resolve_unmatched(state, [one.alert for one in batch.unmatched if not one.alert.firing], now)
    for listed in batch.unmatched:
        if listed.alert.firing or not (listed.candidates and listed.alert.xid):
            _forget_unmatched(state, listed.alert)
        if listed.alert.firing:
            state.unmatched.setdefault(series_of(listed.alert.key), listed)
    if (excess := len(state.unmatched) - MOST_UNMATCHED) > 0:
        oldest = sorted(state.unmatched, key=lambda key: state.unmatched[key].worth)
        for key in oldest[:excess]:
            del state.unmatched[key]


def _resolve_unmatched(state: State, resolved: list[Alert], now: float) -> None:
    """An alert often resolves because its exporter is gone, and then its labels find no node."""
    by_series = {series_of(alert.key): alert for alert in resolved}
    for incident in list(state.incidents.values()) if by_series else ():
        for known in list(incident.evidence.values()):
            if alert := by_series.get(series_of(known.key)):
                with state.isolating(incident.node, now):
                    receive_alert(state, replace(alert, node=incident.node, fault=known.fault), now)


def receive_alert(state: State, alert: Alert, now: float, taken_at: float = 0.0) -> None:
    incident = state.incidents.get(alert.node)
    known = incident.evidence.get(alert.key) if incident else None
    if not alert.firing:
        _resolve(state, incident, alert, now)
        return
    if known and (known.dismissed_by or not known.unconfirmed):
        known.last_seen = now
        state.unsaved.add(alert.node)
        if known.only_reported is OnlyReported.DISK_UNKNOWN:
            state.rechecks.setdefault(alert.key, alert)
        if not known.dismissed_by:
            return
    _dismiss_if_late(state, alert)
    if alert.xid and alert.node in state.maintenance:
        # A level that outlasts planned work is acted on then. An event belongs to the work.
        state.history(alert.node, now + REMEMBER_FOR).spent_alerts[alert.key] = now + REMEMBER_FOR
    elif not _is_old(state, alert, now, taken_at or now):
        evidence = _evidence(alert, now)
        if alert.disk and state.setup.has_metrics:
            evidence.only_reported, state.rechecks[alert.key] = OnlyReported.DISK_UNKNOWN, alert
        add_evidence(state, alert.node, evidence, now)
    else:
        # Its report was forgotten while the alert was silenced.
        if not known and (by := state.histories[alert.node].dismissed.get(alert.key)):
            add_evidence(state, alert.node, as_dismissed(_evidence(alert, now), by), now)
        if state.setup.has_metrics and not is_node_fault(alert.key):
            state.rechecks[alert.key] = alert


def _dismiss_if_late(state: State, alert: Alert) -> None:
    """An alert that first arrives after a person has dismissed its fault must be shown too."""
    history = state.histories.get(alert.node)
    if not history or alert.key in history.spent_alerts or is_node_fault(alert.key):
        return
    if (by := history.unverified.get(alert.fault)) and alert.since <= old_until(state, alert):
        history.dismissed[alert.key] = by
        state.unsaved.add(alert.node)


def as_dismissed(evidence: Evidence, by: str) -> Evidence:
    return replace(evidence, latched=False, unconfirmed=True, dismissed_by=by)


def confirm(state: State, asked: list[str], confirmed: list[str], now: float) -> None:
    """Fresh readings have answered for old alerts. Those that they confirm are new faults."""
    for key in asked:
        alert = state.rechecks.pop(key, None)
        if alert and key in confirmed and not _has_successor(state, alert):
            with state.isolating(alert.node, now):
                add_evidence(state, alert.node, _evidence(replace(alert, since=now), now), now)


def _has_successor(state: State, alert: Alert) -> bool:
    """A later alert accounts for the readings. The old one may never resolve a second time."""
    incident = state.incidents.get(alert.node)
    if not incident or alert.key in incident.evidence:
        return False
    return any(
        (known.fault, known.gpu) == (alert.fault, alert.gpu)
        and known.since > alert.since
        and not known.unconfirmed
        for known in incident.evidence.values()
    )


def learn_of_disks(state: State, asked: list[Disk], pod_volumes: list[str]) -> None:
    """With no answer, a disk counts as the node's."""
    for disk in asked:
        incident, was_asked = state.incidents.get(disk.node), state.rechecks.pop(disk.key, None)
        if was_asked and incident and (known := incident.evidence.get(disk.key)):
            known.only_reported = OnlyReported.PODS_VOLUME if disk.key in pod_volumes else None
            incident.unsent = True
            if not incident.launched:
                incident.faulty_boot = ""
            state.mark_dirty(disk.node)


def add_evidence(state: State, node: str, evidence: Evidence, now: float) -> Incident:
    incident = state.open_incident(node, now)
    alike = sum(known.fault == evidence.fault for known in incident.evidence.values())
    if alike < _MOST_EVIDENCE_PER_FAULT or evidence.by or evidence.key in incident.evidence:
        put_evidence(state, node, evidence, now)
    if not alike:
        seen = Reason("FaultSeen", evidence=str(evidence), gpu=evidence.gpu)
        state.note(incident, now, Action.FAULT_SEEN, seen)
    return incident


def put_evidence(state: State, node: str, evidence: Evidence, now: float) -> Incident:
    incident = state.open_incident(node, now)
    incident.evidence[evidence.key], incident.unsent = evidence, True
    incident.record.see(evidence)
    if not incident.launched:
        # `node_changes` fills this in, once it has the node's facts.
        incident.faulty_boot = ""
    return incident


def faulty_boot(incident: Incident, facts: NodeFacts, spec: Spec | None) -> str:
    """The boot that the evidence is about. An Xid's alert outlasts the boot that logged it."""
    heeded = (e for e in incident.evidence.values() if not e.only_reported)
    evidence = [e for e in heeded if not spec or e.by or spec.condition(e.fault).acts]
    if evidence and all(known.xid and known.since < facts.booted_at for known in evidence):
        return AN_EARLIER_BOOT
    return facts.boot_id


def _forget_unmatched(state: State, alert: Alert) -> None:
    known = state.unmatched.get(series_of(alert.key))
    if known and known.alert.since <= alert.since:
        del state.unmatched[series_of(alert.key)]


def _evidence(alert: Alert, now: float) -> Evidence:
    return Evidence(
        alert.key,
        alert.fault,
        # A sender whose clock runs ahead must not postpone the repair.
        since=min(alert.since or now, now),
        received=now,
        last_seen=now,
        gpu=alert.gpu,
        xid=alert.xid,
        summary=alert.summary,
        latched=bool(alert.xid),
        hardware=alert.hardware,
        needs_reboot=alert.needs_reboot,
        serial=alert.serial,
        reset_is_enough=alert.reset_is_enough,
    )


def _resolve(state: State, incident: Incident | None, alert: Alert, now: float) -> None:
    state.rechecks.pop(alert.key, None)
    known = incident.evidence.get(alert.key) if incident else None
    if alert.xid and not (known and known.dismissed_by):
        if known:
            known.resolved = True
            state.unsaved.add(alert.node)
        return
    if history := state.histories.get(alert.node):
        history.left = [left for left in history.left if left.key != alert.key]
        state.unsaved.add(alert.node)
    if not is_node_fault(alert.key):
        spent = state.history(alert.node, now + _LATE_FIRING).spent_alerts
        spent[alert.key] = max(spent.get(alert.key, 0.0), now + _LATE_FIRING)
    # An alert that flaps within one group_interval resolves only under its latest start.
    ended = [
        key
        for key, known in (incident.evidence.items() if incident else ())
        if key == alert.key
        or (series_of(key) == series_of(alert.key) and known.since <= alert.since)
    ]
    if incident and ended:
        gone = [incident.evidence.pop(key) for key in ended]
        incident.unsent = True
        state.mark_dirty(incident.node)
        if all(known.fault != alert.fault for known in incident.evidence.values()):
            if is_node_fault(alert.key):
                reason = Reason("ConditionCleared", fault=alert.fault)
            else:
                reason = Reason("AlertResolved", fault=alert.fault)
            state.note(incident, now, Action.FAULT_RESOLVED, reason)
            if not incident.hold:
                state.history(alert.node, now + _LATE_FIRING).passed[alert.fault] = now
            # Only its own record of outages tells a flap of Ready from a reboot or a partition.
            is_flap = alert.fault != NOT_READY and alert.fault not in incident.faults
            is_flap &= not all(known.only_reported for known in gone)
            if is_flap and (flapping := count_flap(state, alert.node, alert.fault, now)):
                add_evidence(state, alert.node, flapping, now)


def _is_old(state: State, alert: Alert, now: float, taken_at: float) -> bool:
    history = state.histories.get(alert.node)
    if not history:
        return False
    spent_until = history.spent_alerts.get(alert.key, 0.0)
    # A condition with no Xid says what is the case now, whatever its time.
    is_current = bool(condition_of(alert.key)) and not alert.xid
    cured = not is_current and alert.since <= old_until(state, alert)
    if cured or spent_until > now + _LATE_FIRING:
        # However long it goes on firing, it stays old.
        state.history(alert.node, now + REMEMBER_FOR)
        history.spent_alerts[alert.key] = now + REMEMBER_FOR
        return True
    return spent_until > min(taken_at, now)


def old_until(state: State, alert: Alert) -> float:
    """The time up to which an old alert's fault is accounted for."""
    history = state.histories.get(alert.node)
    # A reset is kept under the fault and its GPU, and covers an alert that names none.
    cured = ((*key.partition(" "), at) for key, at in (history.cured if history else {}).items())
    return max(
        (
            at
            for fault, _, gpu, at in cured
            if fault == alert.fault and (not gpu or alert.gpu in ("", gpu))
        ),
        default=0.0,
    )


def question_about(state: State, alert: Alert) -> Question:
    """Whether an old alert's fault shows after the time up to which it is accounted for."""
    pool = state.pool_of(alert.node)
    expr = pool.spec.condition(alert.fault).expr if pool else None
    since = old_until(state, alert)
    return Question(alert.key, alert.node, alert.fault, since, expr or "")
