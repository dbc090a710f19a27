"""Look at every incident, and decide which to cordon, which get a permit, and why the rest wait."""

from collections import defaultdict
from dataclasses import dataclass, field
from math import inf

from nodeward.policies.coordinator import gates
from nodeward.policies.coordinator.assessment import Assessment, assess, repeat_offence
from nodeward.policies.coordinator.breaker import judge_breaker
from nodeward.policies.coordinator.closing import sweep
from nodeward.policies.coordinator.commands import give_command
from nodeward.policies.coordinator.cordons import Cordon, cordon_for, keep_cordoned
from nodeward.policies.coordinator.state import Incident, Spend, State
from nodeward.policies.messages import Phase, Verb
from nodeward.policies.runbooks import Step
from nodeward.policies.wording import listing


@dataclass(slots=True)
class Decisions:
    """What the caller must do. Permits are in the state, and travel with the next orders."""

    cordons: list[Cordon] = field(default_factory=list)
    wake_at: float = inf

    def wake(self, at: float) -> None:
        self.wake_at = min(self.wake_at, at)


def decide(state: State, now: float) -> Decisions:
    sweep(state, now)
    decisions = Decisions(wake_at=min(state.partial.values(), default=inf))
    members: defaultdict[str, list[Assessment]] = defaultdict(list)
    for incident in list(state.incidents.values()):
        if facts := state.nodes.get(incident.node):
            found = assess(state, incident, now)
            if not incident.evidence and not incident.hold:
                del state.incidents[incident.node]
                continue
            members[facts.pool].append(found)
            decisions.wake(found.next_due_at)

    usage = gates.measure(state, now)
    for name, assessments in members.items():
        used = usage.get(name)
        if used and any(_is_about_to_act(found, now) for found in assessments):
            judge_breaker(state, used, assessments, now)
        for found in sorted(assessments, key=lambda found: found.rank):
            if found.incident.hold:
                _decide_held(state, found, used, decisions, now)
            else:
                _decide_cordon(state, found, used, decisions, now)
    return decisions


def _is_about_to_act(found: Assessment, now: float) -> bool:
    return found.cordon_at <= now and not found.incident.charged


def _say(incident: Incident, phase: Phase, waiting_for: str) -> None:
    incident.phase, incident.waiting_for = phase, waiting_for


def _decide_cordon(
    state: State, found: Assessment, used: gates.Usage | None, decisions: Decisions, now: float
) -> None:
    incident = found.incident
    if used is None:
        _say(incident, Phase.REPORTED, gates.outside_pools(state, incident.node))
    elif not found.evidence:
        faults = listing(sorted({evidence.fault for evidence in found.reported}))
        reason = f"The policy only reports {faults} (enableHealing). `nodeward heal` acts on it."
        _say(incident, Phase.REPORTED, reason)
    elif incident.aborted_by:
        _say(incident, Phase.ABORTED, _aborted(incident))
    elif found.cordon_at > now:
        _say(incident, Phase.OBSERVING, gates.lasting(found))
        decisions.wake(found.cordon_at)
    elif reason := gates.cordon_gate(state, found, used):
        _say(incident, Phase.QUEUED, reason)
    else:
        # A cordon that failed may still have landed, so it keeps its place in the count.
        used.unavailable.add(incident.node)
        _say(incident, Phase.QUEUED, incident.cordon_error or "The cordon is being written.")
        _cordon_when_allowed(state, found, decisions, now)


def _cordon_when_allowed(state: State, found: Assessment, decisions: Decisions, now: float) -> None:
    if found.incident.cordon_not_before > now:
        decisions.wake(found.incident.cordon_not_before)
    else:
        decisions.cordons.append(cordon_for(state, found))


def _decide_held(
    state: State, found: Assessment, used: gates.Usage | None, decisions: Decisions, now: float
) -> None:
    incident, progress = found.incident, found.incident.progress
    if len(found.due) != incident.due_count:
        incident.due_count, incident.news = len(found.due), True
    incident.faults += sorted({evidence.fault for evidence in found.due} - {*incident.faults})
    if progress:
        _say(incident, progress.phase, progress.waiting_for)
    facts = state.nodes[incident.node]
    if incident.aborted_by:
        if not (incident.launched and progress and progress.phase is Phase.ABORTED):
            _say(incident, Phase.ABORTED, _aborted(incident))
        if not facts.cordoned:
            give_command(
                state, incident, Verb.RELEASE, "whoever uncordoned it after the abort", now
            )
        return
    if keep_cordoned(state, incident, now):
        # Nothing else may happen to a node that is open to new jobs.
        reason = gates.paused(state, incident.pool) or incident.cordon_error
        incident.waiting_for = (
            f"The node lost its cordon, and must be cordoned again. {reason}".strip()
        )
        if not gates.paused(state, incident.pool):
            _cordon_when_allowed(state, found, decisions, now)
        return

    if incident.launched and progress:
        step = progress.wants_permit
    else:
        step = _first_permit(state, found)
        _say(incident, Phase.QUEUED, "Its remediation is starting.")
    if step and not incident.permit:
        _decide_permit(state, found, used, step, decisions, now)


def _first_permit(state: State, found: Assessment) -> Step | None:
    """Start a remediation only when it has something to do, and ask for its permit in advance."""
    incident = found.incident
    if not found.evidence or incident.alarm:
        _launch(incident)
        return None
    if not found.due:
        return Step.DRAIN
    if found.fatal or repeat_offence(state, found):
        _launch(incident)
    elif state.nodes[incident.node].boot_id != incident.faulty_boot:
        _launch(incident)
        return None
    if Step.DRAIN in found.approve:
        _launch(incident)
        return None
    return Step.DRAIN


def _launch(incident: Incident) -> None:
    if not incident.launched:
        incident.launched = incident.news = True


def _decide_permit(
    state: State,
    found: Assessment,
    used: gates.Usage | None,
    step: Step,
    decisions: Decisions,
    now: float,
) -> None:
    incident = found.incident
    reason = gates.disruption_gate(state, found, step)
    if used and not (reason := reason or gates.stopped(state, used)):
        reason, free_at = gates.budget_gate(state, found, used, now)
        decisions.wake(free_at)
    if reason or not used:
        _say(incident, Phase.OBSERVING if found.not_due and not found.due else Phase.QUEUED, reason)
        return
    incident.permit = state.next_number(now)
    incident.note(now, f"Permit granted to {step}.")
    used.healing.append(incident.node)
    if not incident.charged:
        incident.charged = True
        state.spend.append(Spend(incident.node, now, [used.name]))
        used.last_hour.append(now)
        used.last_day.append(now)
    _launch(incident)
    _say(incident, Phase.QUEUED, f"It has its permit, and is about to {step}.")


def _aborted(incident: Incident) -> str:
    return (
        f"A person: aborted by {incident.aborted_by}. `nodeward retry {incident.node}` goes on, "
        f"and `nodeward repaired {incident.node}` verifies and releases."
    )
