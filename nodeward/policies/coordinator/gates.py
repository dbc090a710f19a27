"""The gates that a cordon, a disruption and a release must pass.

Each function returns a sentence that names what is in the way, or nothing if the way is clear.
"""

from dataclasses import dataclass, field
from math import inf

from nodeward.policies.coordinator.assessment import Assessment, assess
from nodeward.policies.coordinator.state import Pool, State
from nodeward.policies.faults import is_fatal
from nodeward.policies.fields import DAY, HOUR, MINUTE
from nodeward.policies.messages import Phase
from nodeward.policies.runbooks import Step
from nodeward.policies.wording import listing, moment


@dataclass(slots=True)
class Usage:
    """How much of its budgets a pool is using. Deciding adds to it as it goes."""

    name: str
    pool: Pool
    unavailable: set[str] = field(default_factory=set)
    healing: list[str] = field(default_factory=list)
    last_hour: list[float] = field(default_factory=list)
    last_day: list[float] = field(default_factory=list)


def measure(state: State, now: float) -> dict[str, Usage]:
    usage = {name: Usage(name, pool) for name, pool in state.pools.items()}
    for node, facts in state.nodes.items():
        incident = state.incidents.get(node)
        if (used := usage.get(facts.pool)) and (facts.unavailable or (incident and incident.hold)):
            used.unavailable.add(node)
        if incident and incident.permit and (used := usage.get(incident.pool)):
            used.healing.append(node)
    for spend in state.spend:
        for used in (usage[name] for name in spend.pools if name in usage):
            if spend.at + DAY > now:
                used.last_day.append(spend.at)
            if spend.at + HOUR > now:
                used.last_hour.append(spend.at)
    return usage


def outside_pools(state: State, node: str) -> str:
    pools = state.nodes[node].pools
    if len(pools) > 1:
        return (
            f"The policies {listing(pools)} all select this node, so none acts. Change a selector."
        )
    return "" if pools else "No policy selects this node, so nothing more is done to it."


def paused(state: State, name: str) -> str:
    if state.all_paused:
        return f"Every pool is paused {state.all_paused}. `nodeward resume --all` goes on."
    if (pool := state.pools.get(name)) and pool.paused:
        return f"Pool {name} is paused {pool.paused}. `nodeward resume {name}` goes on."
    return ""


def stopped(state: State, used: Usage) -> str:
    """A pause or the breaker: nothing new begins."""
    if reason := paused(state, used.name):
        return reason
    if used.pool.tripped:
        return f"The breaker tripped: {used.pool.tripped}. `nodeward resume {used.name}` resets it."
    return "The rest of a large webhook is still arriving." if state.partial else ""


def cordon_gate(state: State, found: Assessment, used: Usage) -> str:
    incident, spec = found.incident, used.pool.spec
    facts = state.nodes[incident.node]
    may_take_over = incident.asked_by_hand or spec.cordoned_by_others == "heal"
    if facts.cordoned and not facts.held_for and not may_take_over:
        return (
            "Somebody else cordoned this node, and may be working on it. "
            f"`nodeward heal {incident.node} --fault {found.evidence[0].fault}` takes it over."
        )
    if reason := stopped(state, used):
        return reason
    limit = spec.node_healing_policy.unavailable_limit(used.pool.size)
    if incident.node not in used.unavailable and len(used.unavailable) >= limit:
        return (
            f"maxUnavailable is {limit}, and {len(used.unavailable)} of the pool's "
            f"{used.pool.size} nodes are cordoned or NotReady."
        )
    return ""


def disruption_gate(state: State, found: Assessment, step: Step) -> str:
    """What forbids this step whatever the budgets say. It is asked again just before the step."""
    incident = found.incident
    if incident.aborted_by:
        return f"The incident was aborted by {incident.aborted_by}."
    if reason := incident.alarm or outside_pools(state, incident.node):
        return reason
    if reason := paused(state, incident.pool):
        return reason
    conditions = state.pools[incident.pool].spec.conditions
    healed = incident.asked_by_hand or any(conditions[fault].acts for fault in incident.faults)
    if incident.faults and not healed:
        return "The policy no longer heals this fault (enableHealing)."
    if not found.due and not incident.charged:
        if found.not_due:
            return lasting(found)
        return (
            "The fault has cleared, so no job is evicted unless it returns. "
            f"`nodeward repaired {incident.node}` verifies and releases the node."
        )
    fatal = [evidence.fault for evidence in found.evidence if is_fatal(evidence.fault)]
    if step is Step.REBOOT and fatal:
        return f"{fatal[0]} is firing too, and a node with that fault is never rebooted."
    return ""


def budget_gate(state: State, found: Assessment, used: Usage, now: float) -> tuple[str, float]:
    """The budget that is in the way, and the time at which it no longer is, if time cures it."""
    budgets = used.pool.spec.node_healing_policy
    if not found.incident.charged:
        for key, limit, spent, window in (
            ("maxHealNodesPerDay", budgets.max_heal_nodes_per_day, used.last_day, DAY),
            ("maxHealNodesPerHour", budgets.max_heal_nodes_per_hour, used.last_hour, HOUR),
        ):
            if limit == 0:
                return f"{key} is 0.", inf
            if len(spent) >= limit:
                free_at = spent[-limit] + window
                return f"{key} is {limit} and spent. More is free at {moment(free_at)}.", free_at
        history = state.histories.get(found.incident.node)
        cooling = budgets.min_node_cooling_minutes
        if history and (cool_at := history.last_heal_ended + cooling * MINUTE) > now:
            return f"minNodeCoolingMinutes is {cooling:g}: cool at {moment(cool_at)}.", cool_at
    if len(used.healing) >= (limit := budgets.max_heal_concurrency):
        holders = f", taken by {listing(used.healing)}" if used.healing else ""
        return f"maxHealConcurrency is {limit}{holders}.", inf
    return "", inf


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
    if asked.step is not Step.UNCORDON:
        if not incident.permit:
            return "The node holds no permit."
        if incident.commands:
            return "A person's command comes first."
        return disruption_gate(state, found, asked.step)
    progress = incident.progress
    if incident.aborted_by:
        return f"The incident was aborted by {incident.aborted_by}."
    if not progress or progress.phase is not Phase.RELEASING or not progress.cure:
        return "The coordinator has not heard that the node was verified."
    pending = [str(e) for e in found.evidence if not progress.cure.explains(e)]
    return f"Another fault is pending: {listing(pending)}." if pending else ""
