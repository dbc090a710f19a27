"""A gang that the fault has broken holds its GPUs for nothing, so it waits for no permit."""

from nodeward.model.audit import Action
from nodeward.model.reasons import Reason
from nodeward.policies.coordinator import gates
from nodeward.policies.coordinator.assessment import Assessment
from nodeward.policies.coordinator.state import GangCheck, State
from nodeward.policies.drain.jobs import damage_of
from nodeward.policies.notifications.owners import cause_for_owners


def plan_gang_check(state: State, found: Assessment) -> None:
    """Have the held node looked at, once for each new fault and for a GPU's death."""
    incident, faults = found.incident, sorted({evidence.fault for evidence in found.evidence})
    if not (found.spec and incident.hold and faults):
        return
    # A gang that has crashed on another GPU is not this fault's.
    if {*faults} <= {*found.spec.gpu_faults}:
        return
    damage = damage_of(found.due, found.not_due, sum(incident.hold.gpus.resources.values()))
    occasion = [*faults, "death" if damage.died_at else ""]
    if occasion != incident.gangs_seen_for and not gates.requeue_gate(state, found):
        incident.gangs_seen_for = occasion
        state.gang_checks[incident.node] = GangCheck(
            incident.node, incident.id, damage, found.spec.drain, cause_for_owners(faults)
        )


def gangs_checked(state: State, check: GangCheck, done: list[str], now: float) -> None:
    if state.gang_checks.get(check.node) == check:
        del state.gang_checks[check.node]
    incident = state.incidents.get(check.node)
    for text in done:
        if incident and incident.id == check.incident:
            state.note(incident, now, Action.REQUEUED, Reason("GangRequeued", detail=text))
