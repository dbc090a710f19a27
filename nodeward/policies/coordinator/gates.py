"""The gates that a cordon, a disruption and a release must pass.

Each function returns the reason that is in the way, or None.
"""

from dataclasses import dataclass
from math import inf

from nodeward.faults.catalog import NOT_READY
from nodeward.model.fields import MINUTE
from nodeward.model.incidents import Phase
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import ALL_REMEDIES, Step, severity
from nodeward.policies.coordinator.assessment import Assessment, assess
from nodeward.policies.coordinator.state import State
from nodeward.policies.coordinator.usage import BudgetUsage


def hands_off(state: State, node: str) -> Reason | None:
    """Why this node is to be left alone."""
    facts = state.nodes[node]
    if node in state.missing:
        return Reason("NodeNotListed")
    if len(facts.pools) > 1:
        return Reason("SeveralPolicies", pools=list(facts.pools))
    if not facts.pools:
        return Reason("NoPolicy")
    if planned := state.maintenance.get(node):
        return Reason("InMaintenance", by=planned.by, until=planned.until)
    return left_alone(facts.opted_out, facts.busy)


def left_alone(opted_out: bool, busy: str) -> Reason | None:
    if opted_out:
        return Reason("OptedOut")
    return Reason("NodeBusy", detail=busy) if busy else None


def paused(state: State, name: str) -> Reason | None:
    if state.switch:
        return Reason("PausedByConfigMap", detail=state.switch)
    if state.all_paused:
        return Reason("AllPaused", state.all_paused.reason)
    if (pool := state.pools.get(name)) and pool.paused:
        return Reason("PoolPaused", pool.paused.reason, pool=name)
    return None


def stopped(state: State, name: str) -> Reason | None:
    """A pause or the breaker: nothing new begins."""
    if reason := paused(state, name) or _tripped(state, name):
        return reason
    return Reason("WebhookIncomplete") if state.partial else None


def _tripped(state: State, name: str) -> Reason | None:
    trip = state.pools[name].tripped
    return Reason("BreakerTripped", trip.reason, pool=name) if trip else None


def cordon_gate(state: State, found: Assessment, usage: BudgetUsage) -> Reason | None:
    node, facts = found.incident.node, state.nodes[found.incident.node]
    # A hold that was not adopted does not make the cordon ours.
    is_ours = facts.held_for and node not in state.found_holds
    if facts.cordoned and not (is_ours or found.may_take_over):
        return Reason("CordonedByOthers", node=node, fault=found.evidence[0].fault)
    if reason := hands_off(state, node) or stopped(state, facts.pool) or _partition(state, found):
        return reason
    # Each worker counts the nodes of a pool or a rack by its own policy.
    if {"nodeSelector", "topology"} & {*state.pools[facts.pool].conflicts}:
        return _policies_conflict(state, facts.pool)
    # Cordoning a node that is already out of service takes nothing more away.
    full = (s.no_room_to_cordon() for s in usage.scopes(node) if node not in s.unavailable)
    return next(filter(None, full), None)


def untouchable(state: State, node: str) -> Reason | None:
    """Why a held node may not even be cordoned again."""
    facts = state.nodes[node]
    if (pool := state.pool_of(node)) and pool.spec.dry_run:
        return Reason("PoolInDryRun", pool=facts.pool)
    return (facts.pool and hands_off(state, node)) or paused(state, facts.pool)


def disruption_gate(
    state: State, found: Assessment, step: Step, *, committed: bool
) -> Reason | None:
    """What forbids this step whatever the budgets say. It is asked again just before the step."""
    incident = found.incident
    if incident.aborted_by:
        return Reason("IncidentAborted", by=incident.aborted_by)
    node = incident.node
    if reason := incident.alarm or hands_off(state, node) or untouchable(state, node):
        return reason
    spec = state.pools[state.nodes[node].pool].spec
    healed = incident.asked_by_hand or any(spec.condition(fault).acts for fault in incident.faults)
    if incident.faults and not healed:
        return Reason("HealingDisabled")
    if not (found.due or committed):
        if found.not_due:
            return lasting(found)
        return Reason("FaultCleared", node=node)
    for evidence in found.evidence if step in ALL_REMEDIES else ():
        runbook = spec.runbook(evidence.fault)
        if runbook.fatal and runbook.severity > severity(step):
            return Reason("NeedsHardwareFirst", fault=evidence.fault)
    pool = state.nodes[node].pool
    shared = _tripped(state, pool) or _group_tripped(state, found) or _partition(state, found)
    return shared or _policies_conflict(state, pool)


def _partition(state: State, found: Assessment) -> Reason | None:
    """Nodes that are cut off together are healthy, and their jobs may still run."""
    node, faults = found.incident.node, {evidence.fault for evidence in found.evidence}
    must_wait = state.is_cut_off(node) and faults == {NOT_READY}
    return Reason("SeveralNotReady", node=node) if must_wait else None


def _policies_conflict(state: State, name: str) -> Reason | None:
    keys = state.pools[name].conflicts
    return Reason("PoliciesConflict", keys=keys) if keys else None


def _group_tripped(state: State, found: Assessment) -> Reason | None:
    if not (group := explaining_group(state, found)):
        return None
    cause = state.pools[state.nodes[found.incident.node].pool].shared_causes[group]
    return Reason("GroupBreakerTripped", group=group, verifies=cause.verify_when_cleared)


def explaining_group(state: State, found: Assessment) -> str:
    """The tripped rack or row that explains all of the node's faults, if there is one."""
    incident, pool = found.incident, state.pool_of(found.incident.node)
    if not (pool and pool.shared_causes and found.evidence) or incident.asked_by_hand:
        return ""
    faults = {evidence.fault for evidence in found.evidence}
    explaining = (
        group
        for group, cause in pool.shared_causes.items()
        if state.nodes[incident.node].group(cause.label) == group and faults <= {*cause.faults}
    )
    return next(explaining, "")


def metrics_gate(found: Assessment, step: Step, trouble: str) -> Reason | None:
    """A remedy that cannot be verified is not begun, and no job is evicted to make way for it."""
    only_isolates = step not in ALL_REMEDIES and found.runbook and found.runbook.fatal
    if not trouble or only_isolates or found.incident.asked_by_hand:
        return None
    node, faults = found.incident.node, found.faults or ["TYPE"]
    return Reason("PrometheusDown", detail=trouble, node=node, fault=faults[0])


def requeue_gate(state: State, found: Assessment) -> Reason | None:
    """What forbids requeueing a broken gang. No budget does, but every stop and approval."""
    incident, spec = found.incident, found.spec
    if incident.aborted_by:
        return Reason("IncidentAborted", by=incident.aborted_by)
    node = incident.node
    if reason := incident.alarm or hands_off(state, node) or untouchable(state, node):
        return reason
    faults = {evidence.fault for evidence in found.evidence}
    if not spec or not any(Step.DRAIN in spec.runbook(fault).steps for fault in faults):
        return Reason("NoDrainNeeded")
    if incident.shared_cause or any("drain" in spec.condition(f).approve for f in faults):
        return Reason("DrainNeedsPerson")
    pool = state.nodes[node].pool
    return stopped(state, pool) or _policies_conflict(state, pool)


def budget_gate(
    state: State, found: Assessment, usage: BudgetUsage, now: float
) -> tuple[Reason | None, float]:
    """The budget that is in the way, and the time at which it no longer is, if it will pass."""
    node = found.incident.node
    pool, scopes = state.pools[state.nodes[node].pool], usage.scopes(node)
    if opens := pool.shut(now):
        return Reason("OutsideMaintenanceWindow", until=opens), opens
    if not found.incident.charged:
        for reason, free_at in (scope.spent(now) for scope in scopes):
            if reason:
                return reason, free_at
        history = state.histories.get(node)
        cooling = pool.spec.node_healing_policy.min_node_cooling_minutes
        if history and (cool_at := history.last_heal_ended + cooling * MINUTE) > now:
            limit = "minNodeCoolingMinutes"
            return Reason("NodeCooling", limit=limit, value=cooling, until=cool_at), cool_at
    return next(filter(None, (scope.no_slot() for scope in scopes)), None), inf


def lasting(found: Assessment) -> Reason:
    faults = sorted({evidence.fault for evidence in found.not_due})
    return Reason("FaultTooRecent", faults=faults, until=found.next_due_at)


@dataclass(frozen=True, slots=True)
class Clearance:
    """The last check before an eviction, a reboot or an uncordon."""

    node: str
    incident: str
    step: Step
    # As `RemediationState.committed`.
    committed: bool = False
    # Why Prometheus did not answer the step just now.
    metrics_trouble: str = ""


def clear(state: State, asked: Clearance, now: float) -> Reason | None:
    incident = state.incidents.get(asked.node)
    if not incident or incident.id != asked.incident or asked.node not in state.nodes:
        return Reason("UnknownIncident")
    if incident.has_raised and not incident.is_being_released:
        return incident.alarm
    found = assess(state, incident, now)
    if asked.step is Step.UNCORDON:
        return _release_gate(found)
    if state.watch_trouble:
        return Reason("WatchBroken", detail=state.watch_trouble)
    if asked.step is Step.REQUEUE:
        return requeue_gate(state, found)
    if reason := disruption_gate(state, found, asked.step, committed=asked.committed):
        return reason
    if not incident.permit:
        return Reason("NoPermit")
    if incident.commands:
        return Reason("CommandPending")
    return metrics_gate(found, asked.step, asked.metrics_trouble or state.metrics_trouble)


def _release_gate(found: Assessment) -> Reason | None:
    incident, progress = found.incident, found.incident.progress
    if incident.aborted_by:
        return Reason("IncidentAborted", by=incident.aborted_by)
    if not progress or progress.phase is not Phase.RELEASING or not progress.repair:
        return Reason("NotVerified")
    pending = [str(e) for e in found.evidence if not progress.repair.explains(e)]
    return Reason("AnotherFaultPending", evidence=pending) if pending else None
