"""Which nodes are checked: those that a person names, those that join, and idle ones.

When each node was last checked is kept on the node, so none of this grows with the fleet.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from nodeward.model.audit import Action
from nodeward.model.checks import NEW_FOR, PERIODIC
from nodeward.model.fields import MINUTE, share_of
from nodeward.model.incidents import Phase
from nodeward.model.planned import Kind, Work
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import RETURN_TO_SERVICE, Runbook, Step
from nodeward.model.wording import one_line
from nodeward.policies.coordinator import check_results, gates, planned
from nodeward.policies.coordinator.facts import NodeFacts
from nodeward.policies.coordinator.incident import Incident
from nodeward.policies.coordinator.state import State
from nodeward.policies.coordinator.usage import BudgetUsage
from nodeward.policies.machine import Activity, Commands
from nodeward.policies.messages import CheckOrders, Request
from nodeward.policies.spec.checks import by_name
from nodeward.policies.spec.selectors import NodeSelector

TASK = "checks"
_RUNBOOK = Runbook(name="check", steps=[Step.CORDON, *RETURN_TO_SERVICE])
_LOOK_EVERY, _LOOK_AGAIN_AFTER = MINUTE, 5.0
_CLOCKS_DIFFER_BY = 5 * MINUTE


@dataclass(frozen=True, slots=True)
class Wanted:
    """Up to `most` idle nodes of a pool are wanted, on which one of the checks is due."""

    selector: NodeSelector
    every: dict[str, float]
    most: int
    # Nodes that have an incident, or are in maintenance.
    but_not: list[str]


# It gives each node with the checks that are due on it.
FIND_DUE = Activity("findNodesToCheck", list[Wanted], dict[str, list[str]], MINUTE, 0, attempts=1)


def request(
    state: State, asked: Request, node: str, facts: NodeFacts | None, now: float
) -> tuple[bool, Reason]:
    if not state.setup.runs_checks:
        return False, Reason("ChecksNeedKubernetes")
    if not (facts and (pool := state.pools.get(facts.pool))):
        return False, Reason("NoPolicy")
    if pool.spec.dry_run:
        return False, Reason("PoolInDryRun", pool=facts.pool)
    if not (known := [*by_name(pool.spec.checks, pool.spec.verify.test)]):
        return False, Reason("NoChecks", pool=facts.pool)
    if asked.check and asked.check not in known:
        return False, Reason("UnknownCheck", detail=one_line(asked.check, 64), checks=known)
    if facts.untested or planned.not_free(state, node, facts):
        refusal = gates.left_alone(facts.opted_out, facts.busy)
        return False, refusal or Reason("CannotCheckNow", node=node)
    names = [asked.check] if asked.check else known
    _begin(state, node, Kind.CHECK, names, now, by=asked.by)
    note = Reason("CheckRequested", by=asked.by).with_why(asked.reason)
    state.note(state.incidents[node], now, Action.COURSE_CHANGED, note, asked.by)
    return True, Reason("CheckAccepted", checks=names, node=node)


def plan(state: State, nodes: Mapping[str, NodeFacts], out: Commands) -> None:
    if state.setup.runs_checks:
        for incident in planned.under_way(state):
            _withdraw_if_late(state, incident, out)
        _hold_new_nodes(state, out.now)
        _check_idle_nodes(state, nodes, out)


def orders_for(state: State, incident: Incident, now: float) -> CheckOrders:
    spec, pool = state.spec_of(incident), state.pools.get(incident.pool)
    if not (spec and state.setup.runs_checks):
        return CheckOrders()
    facts, work = state.nodes[incident.node], incident.work
    return CheckOrders(
        spec.checks,
        _is_new(state, facts, now) or bool(work and work.kind is Kind.NEW),
        sorted(name for name, tally in (pool.checks if pool else {}).items() if tally.stopped),
        0.0 if incident.node in state.failed_checks else incident.checks_heard,
        check_results.failure_counts(spec, incident),
    )


def _begin(
    state: State, node: str, kind: Kind, checks: list[str], now: float, by: str = ""
) -> None:
    name = PERIODIC if kind is Kind.CHECK and not by else ""
    about = planned.new_id(state, now), by or "nodeward", _RUNBOOK, name, ", ".join(checks)
    planned.begin(state, node, Work(kind, *about, checks=checks), now)


def _is_periodic(work: Work) -> bool:
    return work.kind is Kind.CHECK and work.name == PERIODIC


def _is_new(state: State, facts: NodeFacts, now: float) -> bool:
    """One with the startup taint always is, since nothing else would remove that."""
    since = pool.checks_new_since if (pool := state.pools.get(facts.pool)) else 0.0
    is_recent = since and facts.joined_at > max(since - _CLOCKS_DIFFER_BY, now - NEW_FOR)
    return facts.untested or bool(is_recent and facts.uid not in state.not_new)


def _hold_new_nodes(state: State, now: float) -> None:
    young = sorted(n for n, facts in state.nodes.items() if facts.joined_at or facts.untested)
    state.not_new = {uid: at for uid, at in state.not_new.items() if at + 2 * NEW_FOR > now}
    for name, pool in state.pools.items():
        is_on = pool.spec.checks_new_nodes and not pool.spec.dry_run
        if is_on and not pool.checks_new_since:
            there = (state.nodes[node] for node in young)
            state.not_new |= {facts.uid: now for facts in there if facts.pool == name}
        pool.checks_new_since = (pool.checks_new_since or now) if is_on else 0.0
    for node in young:
        facts, live, incident = state.nodes[node], state.pool_of(node), state.incidents.get(node)
        is_taken = incident and (incident.work or incident.phase is not Phase.REPORTED)
        is_left_alone = facts.opted_out or node in state.maintenance
        if not live or live.spec.dry_run or facts.held_for or is_taken or is_left_alone:
            continue
        if _is_new(state, facts, now):
            state.not_new[facts.uid] = now
            _begin(state, node, Kind.NEW, [c.name for c in live.spec.checks if c.new_nodes], now)


def _check_idle_nodes(state: State, nodes: Mapping[str, NodeFacts], out: Commands) -> None:
    now, found, state.due_checks = out.now, state.due_checks, {}
    pools = {name: every for name in sorted(state.pools) if (every := _intervals(state, name))}
    if not pools:
        return
    room = {
        name: share_of(state.pools[name].spec.max_periodic_checks, size, round_up=True)
        for name in pools
        for size in [state.sizes.get(name, 0)]
    }
    for incident in planned.under_way(state):
        if incident.work and _is_periodic(incident.work) and incident.pool in room:
            room[incident.pool] -= 1
    for node, checks in sorted(found.items()):
        facts = nodes.get(node)
        if facts and room.get(facts.pool, 0) > 0 and not planned.not_free(state, node, facts):
            room[facts.pool] -= 1
            _begin(state, node, Kind.CHECK, checks, now)
    shortest = min(
        _LOOK_EVERY, *(seconds for every in pools.values() for seconds in every.values())
    )
    if found:
        state.look_for_checks_at = now + min(shortest, _LOOK_AGAIN_AFTER)
    if not (any(most > 0 for most in room.values()) and out.is_free(TASK)):
        return
    if state.look_for_checks_at <= now:
        state.look_for_checks_at = now + max(1.0, shortest)
        usage, but_not = BudgetUsage(state), _spoken_for(state)
        wanted = [
            Wanted(state.pools[name].spec.node_selector, every, most, but_not)
            for name, every in pools.items()
            if (most := min(room[name], _spare(usage, name))) > 0
        ]
        if wanted:
            out.start(TASK, FIND_DUE, wanted, "Look for idle nodes to check")
    out.wake(state.look_for_checks_at, "Look for idle nodes to check")


def _intervals(state: State, name: str) -> dict[str, float]:
    """Those of the pool's periodic checks that may begin now."""
    pool = state.pools[name]
    if pool.spec.dry_run or state.metrics_trouble or gates.stopped(state, name):
        return {}
    stopped = [check for check, tally in pool.checks.items() if tally.stopped]
    return {c.name: c.every for c in pool.spec.checks if c.every and c.name not in stopped}


def _spare(usage: BudgetUsage, pool: str) -> int:
    """The gates decide. This only keeps a queue from forming at them."""
    scope = usage.pools[pool]
    if scope.keeps_room():
        return 0
    return max(1, scope.limits.unavailable_limit(scope.size) - len(scope.unavailable) - 1)


def _spoken_for(state: State) -> list[str]:
    unheld = (n for n, i in state.incidents.items() if not i.hold and i.phase is not Phase.REPORTED)
    return sorted({*unheld, *state.maintenance})[:1000]


def _withdraw_if_late(state: State, incident: Incident, out: Commands) -> None:
    """A node that could not be cordoned in time may have taken jobs since."""
    work, facts = incident.planned, state.nodes.get(incident.node)
    if not (work and facts) or incident.hold or facts.untested:
        return
    if work.kind is Kind.NEW or _is_periodic(work):
        since = next((e.since for e in incident.evidence.values() if e.fault == work.kind), 0.0)
        ends = since + (NEW_FOR if work.kind is Kind.NEW else _LOOK_EVERY)
        if ends > out.now:
            out.wake(ends, "Give up a check that has not begun")
        else:
            planned.withdraw(state, incident, Reason("CheckNotBegun"), out.now)
