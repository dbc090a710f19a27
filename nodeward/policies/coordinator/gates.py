"""The gates that a cordon, a disruption and a release must pass.

Each function returns the reason that is in the way, or None.
"""

from dataclasses import dataclass
from math import inf

from nodeward.faults.catalog import NOT_READY
from nodeward.model.fields import HOUR, MINUTE
from nodeward.model.incidents import Phase
from nodeward.model.planned import Kind, Outcome, Stage, Work
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import ALL_REMEDIES, Step, severity
from nodeward.policies.coordinator.assessment import Assessment, assess
from nodeward.policies.coordinator.incident import Incident
from nodeward.policies.coordinator.state import State
from nodeward.policies.coordinator.usage import BudgetUsage
from nodeward.policies.fleet.messages import Lease

BEFORE_DEADLINE = 2 * HOUR
_DRAINS = (Step.DRAIN, Step.FORCE_DRAIN)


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
    if (work := found.incident.planned) and work.kind is Kind.NEW:
        # It has never served, so holding it takes nothing away.
        return hands_off(state, node) or paused(state, facts.pool)
    if reason := hands_off(state, node) or stopped(state, facts.pool) or _partition(state, found):
        return reason
    # Each worker counts the nodes of a pool or a rack by its own policy.
    if {"nodeSelector", "topology"} & {*state.pools[facts.pool].conflicts}:
        return _policies_conflict(state, facts.pool)
    # Cordoning a node that is already out of service takes nothing more away.
    full = (s.no_room_to_cordon() for s in usage.scopes(node) if node not in s.unavailable)
    return next(filter(None, full), None)


def room_to_hold_again(state: State, node: str, usage: BudgetUsage) -> Reason | None:
    """A node whose hold is gone is in service. It has kept its place, but a limit may shrink."""
    facts = state.nodes[node]
    if facts.held_for or facts.unavailable:
        return None
    full = (s.no_room_to_cordon(more=-1) for s in usage.scopes(node) if node in s.unavailable)
    return next(filter(None, full), None)


def planned_cordon_gate(
    state: State, found: Assessment, usage: BudgetUsage, promised: list[str], now: float
) -> Reason | None:
    """A healthy node is cordoned only if its work can begin at once, and a fault still has room.

    `promised`: the nodes that are cordoned for planned work, and have no slot yet.
    """
    node, work = found.incident.node, found.incident.planned
    if not work or work.kind in (Kind.TAKE_OUT, Kind.NEW):
        return None
    drains = Step.DRAIN in work.runbook.steps
    if drains and (opens := _window_opens(state, found, now)):
        return Reason("OutsideMaintenanceWindow", until=opens)
    if reason := metrics_gate(found, Step.CORDON, state.metrics_trouble):
        return reason
    for scope in () if _cannot_wait(work, now) else usage.scopes(node):
        ahead = sum(scope in usage.scopes(other) for other in promised)
        reason = None if node in scope.unavailable else scope.keeps_room()
        if reason := reason or (scope.keeps_slot(ahead) if drains else None):
            return reason
    return None


def _cannot_wait(work: Work, until: float) -> bool:
    return 0 < work.deadline <= until + BEFORE_DEADLINE


def _window_opens(state: State, found: Assessment, now: float) -> float:
    """When the window opens that the node must wait for, or 0. A cloud's deadline cannot wait."""
    incident, work = found.incident, found.incident.planned
    opens = state.pools[state.nodes[incident.node].pool].shut(now)
    is_too_late = work and _cannot_wait(work, opens)
    return 0.0 if incident.skips_window or is_too_late else opens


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
    for evidence in found.evidence if step in ALL_REMEDIES or step.is_action else ():
        runbook = spec.runbook(evidence.fault)
        if runbook.fatal and runbook.severity > severity(step) and step not in runbook.actions:
            return Reason("NeedsHardwareFirst", fault=evidence.fault)
    pool = state.nodes[node].pool
    shared = _tripped(state, pool) or _group_tripped(state, found) or _partition(state, found)
    return shared or _policies_conflict(state, pool)


def _partition(state: State, found: Assessment) -> Reason | None:
    """Nodes that are cut off together are healthy, and their jobs may still run."""
    node, faults = found.incident.node, {evidence.fault for evidence in found.evidence}
    has_own_fault = any(evidence.fault != NOT_READY or evidence.by for evidence in found.due)
    must_wait = state.is_cut_off(node) and NOT_READY in faults and not has_own_fault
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
    work = found.incident.planned
    if not trouble or only_isolates or found.incident.asked_by_hand or (work and work.stays_out):
        return None
    if work:
        return Reason("PlannedWorkAwaitsPrometheus", detail=trouble)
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
    state: State, found: Assessment, usage: BudgetUsage, now: float, step: Step = Step.DRAIN
) -> tuple[Reason | None, float]:
    """The budget that is in the way, and the time at which it no longer is, if it will pass."""
    node = found.incident.node
    pool, scopes = state.pools[state.nodes[node].pool], usage.scopes(node)
    drains_anyway = step in _DRAINS and pool.spec.outside_windows == "drain"
    work = found.incident.planned
    if (work or not drains_anyway) and (opens := _window_opens(state, found, now)):
        return Reason("OutsideMaintenanceWindow", until=opens), opens
    if found.incident.must_be_charged:
        for reason, free_at in (scope.spent(now) for scope in scopes):
            if reason:
                return reason, free_at
        history = state.histories.get(node)
        cooling = pool.spec.node_healing_policy.min_node_cooling_minutes
        if history and (cool_at := history.last_heal_ended + cooling * MINUTE) > now:
            limit = "minNodeCoolingMinutes"
            return Reason("NodeCooling", limit=limit, value=cooling, until=cool_at), cool_at
    keeps_one = work and work.kind is not Kind.TAKE_OUT and not _cannot_wait(work, now)
    full = (scope.keeps_slot(0) if keeps_one else scope.no_slot() for scope in scopes)
    return next(filter(None, full), None), inf


def fleet_gate(state: State, incident: Incident) -> Reason | None:
    """It comes last, so that a lease is asked for only when it can be used."""
    if not state.setup.fleet or lease_for(incident) in state.fleet.grants.leases:
        return None
    return Reason("WaitsForFleet")


def lease_for(incident: Incident) -> Lease:
    work = incident.planned
    can_wait = bool(work and work.kind is not Kind.TAKE_OUT and not work.deadline)
    return Lease(incident.node, incident.id, incident.must_be_charged, can_wait)


def lasting(found: Assessment) -> Reason:
    # If the clock has gone back since the assessment, a fault that was due waits again.
    until = found.next_due_at if found.not_due else found.cordon_at
    faults = sorted({evidence.fault for evidence in found.not_due or found.due})
    return Reason("FaultTooRecent", faults=faults, until=until)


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
    # These two are as in `Target`.
    work_failed: bool = False
    gone: tuple[str, ...] = ()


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
    if asked.gone and not asked.committed and all(e.fault in asked.gone for e in found.due):
        # The fault that the reading did find has resolved since.
        return Reason("ReadingTooOld")
    if not (incident.permit and _permit_covers(state, found, asked, now)):
        return Reason("NoPermit")
    if incident.commands:
        return Reason("CommandPending")
    return metrics_gate(found, asked.step, asked.metrics_trouble or state.metrics_trouble)


def _permit_covers(state: State, found: Assessment, asked: Clearance, now: float) -> bool:
    """If not, the step asks for a new permit, and so meets the window and the repair budget."""
    incident, work, step = found.incident, found.incident.work, asked.step
    if step not in _DRAINS and incident.permit_only_drains and _window_opens(state, found, now):
        return False
    if not work:
        return True
    if incident.planned and not asked.work_failed:
        return step in (*work.runbook.steps, Step.FORCE_DRAIN)
    has_not_heard = work.stage is Stage.WITHDRAWN and incident.work_outcome is Outcome.NOT_BEGUN
    return incident.charged and not has_not_heard


def _release_gate(found: Assessment) -> Reason | None:
    incident, progress = found.incident, found.incident.progress
    if incident.aborted_by:
        return Reason("IncidentAborted", by=incident.aborted_by)
    if not progress or progress.phase is not Phase.RELEASING or not progress.repair:
        return Reason("NotVerified")
    pending = [str(e) for e in found.evidence if not progress.repair.explains(e)]
    return Reason("AnotherFaultPending", evidence=pending) if pending else None
