"""The gates that a cordon, a disruption and a release must pass.

Each function returns a sentence that names what is in the way, or nothing if the way is clear.
"""

from dataclasses import dataclass
from math import inf

from nodeward.model.fields import MINUTE
from nodeward.model.incidents import Phase
from nodeward.model.runbooks import ALL_REMEDIES, Step, severity
from nodeward.model.wording import listing, moment
from nodeward.policies.coordinator.assessment import Assessment, assess
from nodeward.policies.coordinator.state import State
from nodeward.policies.coordinator.usage import BudgetUsage


def hands_off(state: State, node: str) -> str:
    """Why this very node is to be left alone."""
    facts = state.nodes[node]
    if len(facts.pools) > 1:
        return f"The policies {listing(facts.pools)} all select this node, so none acts on it."
    if not facts.pools:
        return "No policy selects this node, so nothing more is done to it."
    if planned := state.maintenance.get(node):
        return f"{planned.by} has it in maintenance until {moment(planned.until)}."
    return facts.hands_off


def paused(state: State, name: str) -> str:
    if state.switch:
        return state.switch
    if state.all_paused:
        return f"Every pool is paused {state.all_paused}. `nodeward resume --all` goes on."
    if (pool := state.pools.get(name)) and pool.paused:
        return f"Pool {name} is paused {pool.paused}. `nodeward resume {name}` goes on."
    return ""


def stopped(state: State, name: str) -> str:
    """A pause or the breaker: nothing new begins."""
    if reason := paused(state, name):
        return reason
    if trip := state.pools[name].tripped:
        return f"The breaker tripped: {trip}. `nodeward resume {name}` resets it."
    return "The rest of a large webhook is still arriving." if state.partial else ""


def cordon_gate(state: State, found: Assessment, usage: BudgetUsage) -> str:
    node, facts = found.incident.node, state.nodes[found.incident.node]
    if facts.cordoned and not facts.held_for and not found.may_take_over:
        return (
            "Somebody else cordoned this node, and may be working on it. "
            f"`nodeward heal {node} --fault {found.evidence[0].fault}` takes it over."
        )
    if reason := hands_off(state, node) or stopped(state, facts.pool):
        return reason
    # Cordoning a node that is already out of service takes nothing more away.
    full = (s.no_room_to_cordon() for s in usage.scopes(node) if node not in s.unavailable)
    return next(filter(None, full), "")


def untouchable(state: State, node: str) -> str:
    """Why a held node may not even be cordoned again."""
    facts = state.nodes[node]
    if (pool := state.pool_of(node)) and pool.spec.dry_run:
        return f"Pool {facts.pool} is in a dry run (dryRun)."
    return (facts.pool and hands_off(state, node)) or paused(state, facts.pool)


def disruption_gate(state: State, found: Assessment, step: Step) -> str:
    """What forbids this step whatever the budgets say. It is asked again just before the step."""
    incident = found.incident
    if incident.aborted_by:
        return f"The incident was aborted by {incident.aborted_by}."
    node = incident.node
    if reason := incident.alarm or hands_off(state, node) or untouchable(state, node):
        return reason
    spec = state.pools[state.nodes[node].pool].spec
    healed = incident.asked_by_hand or any(spec.condition(fault).acts for fault in incident.faults)
    if incident.faults and not healed:
        return "The policy no longer heals this fault (enableHealing)."
    if not found.due and not incident.charged:
        if found.not_due:
            return lasting(found)
        return (
            "The fault has cleared, so no job is evicted unless it returns. "
            f"`nodeward repaired {node}` verifies and releases the node."
        )
    for evidence in found.evidence if step in ALL_REMEDIES else ():
        runbook = spec.runbook(evidence.fault)
        if runbook.fatal and runbook.severity > severity(step):
            return f"{evidence.fault} is firing too, and a node with it is never rebooted."
    return ""


def requeue_gate(state: State, found: Assessment) -> str:
    """What forbids requeueing a broken gang. No budget does, but every stop and approval."""
    incident, spec = found.incident, found.spec
    if incident.aborted_by:
        return f"The incident was aborted by {incident.aborted_by}."
    node = incident.node
    if reason := incident.alarm or hands_off(state, node) or untouchable(state, node):
        return reason
    faults = {evidence.fault for evidence in found.evidence}
    if not spec or not any(Step.DRAIN in spec.runbook(fault).steps for fault in faults):
        return "No fault calls for a drain."
    if incident.shared_cause or any("drain" in spec.condition(f).approve for f in faults):
        return "The drain waits for a person."
    return stopped(state, state.nodes[node].pool)


def budget_gate(
    state: State, found: Assessment, usage: BudgetUsage, now: float
) -> tuple[str, float]:
    """The budget that is in the way, and the time at which it no longer is, if time cures it."""
    node = found.incident.node
    pool, scopes = state.pools[state.nodes[node].pool], usage.scopes(node)
    if opens := pool.shut(now):
        return f"The next of the maintenanceWindows opens at {moment(opens)}.", opens
    if not found.incident.charged:
        for reason, free_at in (scope.spent(now) for scope in scopes):
            if reason:
                return reason, free_at
        history = state.histories.get(node)
        cooling = pool.spec.node_healing_policy.min_node_cooling_minutes
        if history and (cool_at := history.last_heal_ended + cooling * MINUTE) > now:
            return f"minNodeCoolingMinutes is {cooling:g}: cool at {moment(cool_at)}.", cool_at
    return next(filter(None, (scope.no_slot() for scope in scopes)), ""), inf


def lasting(found: Assessment) -> str:
    faults = listing(sorted({evidence.fault for evidence in found.not_due}))
    return f"{faults} must last its durationTime, until {moment(found.next_due_at)}."


@dataclass(frozen=True, slots=True)
class Clearance:
    """The last question before an eviction, a reboot or an uncordon."""

    node: str
    incident: str
    step: Step


def clear(state: State, asked: Clearance, now: float) -> str:
    incident = state.incidents.get(asked.node)
    if not incident or incident.id != asked.incident or asked.node not in state.nodes:
        return "The coordinator does not know this incident."
    found = assess(state, incident, now)
    if asked.step is Step.REQUEUE:
        return requeue_gate(state, found)
    if asked.step is not Step.UNCORDON:
        if reason := disruption_gate(state, found, asked.step):
            return reason
        if not incident.permit:
            return "The node holds no permit."
        return "A person's command comes first." if incident.commands else ""
    progress = incident.progress
    if incident.aborted_by:
        return f"The incident was aborted by {incident.aborted_by}."
    if not progress or progress.phase is not Phase.RELEASING or not progress.repair:
        return "The coordinator has not heard that the node was verified."
    pending = [str(e) for e in found.evidence if not progress.repair.explains(e)]
    return f"Another fault is pending: {listing(pending)}." if pending else ""
