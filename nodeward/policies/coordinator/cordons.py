"""Cordons: asking for one, applying its outcome, and putting back one that somebody lifted."""

from dataclasses import dataclass, field, replace

from nodeward.model.audit import Action
from nodeward.model.fields import HOUR
from nodeward.model.incidents import Phase, Verb
from nodeward.model.nodes import Hold
from nodeward.model.planned import PLANNED, Kind
from nodeward.model.reasons import Reason
from nodeward.policies.coordinator.assessment import Assessment
from nodeward.policies.coordinator.gates import untouchable
from nodeward.policies.coordinator.gpu_taints import gpus_to_taint, taint_is_not_enough
from nodeward.policies.coordinator.incident import Incident
from nodeward.policies.coordinator.state import RecentCordon, State

_RETRY_AFTER = 3.0
_MOST_CORDONS_AGAIN = 3


@dataclass(frozen=True, slots=True)
class Cordon:
    node: str
    uid: str
    incident: str
    faults: list[str]
    # Hold the node even if somebody else's cordon is on it.
    take_over: bool = False
    # The hold to put back, when this is not the first cordon.
    again: Hold | None = None
    # The node is cordoned, and its hold only lacks a fault or an abort.
    mark_only: bool = False
    aborted_by: str = ""
    # When the first of its faults began.
    since: float = 0.0
    # The names of one GPU. Where that can be tainted, the node is not cordoned.
    gpus: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Cordoned:
    """The outcome. With no hold and no error, the node was not as the coordinator expected."""

    node: str
    hold: Hold | None = None
    error: str = ""
    was_open: bool = False
    # It was uncordoned while it booted, and a taint kept jobs off it.
    at_boot: bool = False
    mark_only: bool = False


def cordon_for(state: State, found: Assessment) -> Cordon:
    incident, facts = found.incident, state.nodes[found.incident.node]
    is_held = incident.hold is not None and facts.cordoned and facts.held_for == incident.id
    return Cordon(
        incident.node,
        facts.uid,
        incident.id,
        sorted({*incident.faults, *(evidence.fault for evidence in found.evidence)}),
        take_over=incident.hold is not None or found.may_take_over,
        again=incident.hold,
        mark_only=is_held and not taint_is_not_enough(found),
        aborted_by=incident.aborted_by,
        since=min((evidence.since for evidence in found.evidence), default=0.0),
        gpus=gpus_to_taint(found),
    )


def must_mark(state: State, found: Assessment) -> bool:
    """Whether the hold, which outlives Temporal's data, lacks a reason to keep the node out."""
    incident, spec, facts = found.incident, found.spec, state.nodes[found.incident.node]
    if not (incident.hold and facts.cordoned and facts.held_for == incident.id):
        return False
    if bool(incident.hold.aborted_by) != bool(incident.aborted_by):
        return not (facts.opted_out or facts.busy or (spec and spec.dry_run))
    unmarked = (fault for fault in incident.faults if fault not in incident.hold.faults)
    lacking = spec and any(f == Kind.TAKE_OUT or spec.runbook(f).fatal for f in unmarked)
    return bool(lacking) and not untouchable(state, incident.node)


def keep_cordoned(state: State, incident: Incident, now: float) -> bool:
    """Whether the held node must be cordoned again. After a few times, raise the alarm instead."""
    facts = state.nodes[incident.node]
    if (facts.cordoned and facts.held_for == incident.id) or incident.alarm:
        return False
    releasing = incident.progress and incident.progress.phase is Phase.RELEASING
    if releasing or any(command.verb is Verb.RELEASE for command in incident.commands):
        return False
    incident.cordoned_again = [at for at in incident.cordoned_again if at > now - HOUR]
    if len(incident.cordoned_again) < _MOST_CORDONS_AGAIN:
        return True
    incident.alarm = Reason("KeepsBeingUncordoned", times=_MOST_CORDONS_AGAIN + 1)
    state.note(incident, now, Action.ESCALATED, incident.alarm)
    return False


def cordoned(state: State, outcome: Cordoned, now: float) -> None:
    incident, facts = state.incidents.get(outcome.node), state.nodes.get(outcome.node)
    if not facts:
        return
    state.mark_dirty(outcome.node)
    if outcome.hold is None:
        if incident:
            incident.cordon_error = outcome.error
            incident.cordon_not_before = now + _RETRY_AFTER
        return
    if outcome.mark_only and not (incident and incident.id == outcome.hold.incident):
        return
    # If the incident ended while its cordon was on the way, the node must still be released.
    incident = state.open_incident(outcome.node, now)
    incident.id = outcome.hold.incident
    state.nodes[outcome.node] = replace(facts, cordoned=True, held_for=incident.id)
    if incident.hold is None:
        if not (incident.asked_by_hand or PLANNED.issuperset(outcome.hold.faults)):
            known_at = max((e.received for e in incident.evidence.values()), default=now)
            state.recent_cordons[outcome.node] = RecentCordon(now, outcome.hold.faults, known_at)
        taken_over = outcome.hold.foreign_cordon
        done = Reason("CordonTakenOver") if taken_over else Reason("Cordoned")
        if card := outcome.hold.tainted:
            done = Reason("GpuTainted", gpu=card.uuid)
        state.note(incident, now, Action.CORDONED, done)
    elif incident.hold.tainted and not outcome.hold.tainted:
        incident.unsent = True
        state.note(incident, now, Action.CORDONED, Reason("CordonedAfterTaint"))
    elif outcome.at_boot:
        state.note(incident, now, Action.CORDONED, Reason("CordonedAfterBoot"))
    elif outcome.was_open:
        incident.cordoned_again.append(now)
        state.note(incident, now, Action.CORDONED, Reason("CordonedAgain"))
    incident.hold, incident.cordon_error = outcome.hold, ""
    state.found_holds.pop(outcome.node, None)
