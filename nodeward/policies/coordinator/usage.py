"""How much of each limit is in use: per pool, per rack or zone, and across the cluster."""

from bisect import insort
from collections import defaultdict
from dataclasses import dataclass, field
from enum import Enum, auto
from math import inf

from nodeward.model.fields import DAY, HOUR, share_of
from nodeward.model.reasons import Reason
from nodeward.policies.coordinator.facts import group_name
from nodeward.policies.coordinator.state import State
from nodeward.policies.spec.budgets import NVLINK_DOMAIN, NVLINK_LIMITS, Limits

_CLUSTER = "*"
# Incidents keep these reasons without their cause, and `BudgetUsage.explain` adds it. The cause is
# the same for a whole queue and may change with every heal, so each record would repeat it.
WITHOUT_CAUSE = ("NoFreeSlot", "TooManyUnavailable", "BreakerTripped", "WaitsForFleet")


class Use(Enum):
    """What the limits ration: room for a cordon, or a slot for a heal."""

    ROOM = auto()
    SLOT = auto()


@dataclass(slots=True, eq=False)
class Scope:
    """A set of nodes under one set of limits. Its name is empty for a pool."""

    name: str
    size: int
    limits: Limits
    unavailable: set[str] = field(default_factory=set)
    # Both are kept in order: the nodes with a slot, and the times of the heals.
    healing: list[str] = field(default_factory=list)
    heals: list[float] = field(default_factory=list)

    def heals_within(self, window: float, now: float) -> list[float]:
        return [at for at in self.heals if at + window > now]

    def keeps_room(self) -> Reason | None:
        """For planned work: one more cordon would leave no room for a faulty node's."""
        is_last_node = len(self.unavailable) + 1 >= self.size
        if (full := self.no_room_to_cordon()) or is_last_node:
            return full
        last = self.no_room_to_cordon(more=1)
        return last and Reason("RoomKeptForFaults", **last.params)

    def keeps_slot(self, promised: int) -> Reason | None:
        """For planned work. `promised`: nodes that it has cordoned, and that will ask for one."""
        limit = self.limits.max_heal_concurrency
        if limit is None or len(self.healing) + promised < planned_slots(limit):
            return None
        kept = Reason("SlotKeptForFaults", limit="maxHealConcurrency", value=limit, scope=self.name)
        return self.no_slot() or kept

    def no_room_to_cordon(self, more: int = 0) -> Reason | None:
        out, most = len(self.unavailable) + more, self.limits.unavailable_limit(self.size)
        fewest = share_of(self.limits.min_available or "0", self.size, round_up=True)
        if out < most and self.size - out > fewest:
            return None
        limit, value = ("maxUnavailable", most) if out >= most else ("minAvailable", fewest)
        in_use = Reason("NodesUnavailable", count=out, size=self.size)
        return Reason("TooManyUnavailable", in_use, limit=limit, value=value, scope=self.name)

    def spent(self, now: float) -> tuple[Reason | None, float]:
        """The window that has no room for another heal, and when it will have."""
        for key, limit, window in (
            ("maxHealNodesPerDay", self.limits.max_heal_nodes_per_day, DAY),
            ("maxHealNodesPerHour", self.limits.max_heal_nodes_per_hour, HOUR),
        ):
            if limit == 0:
                return Reason("BudgetIsZero", limit=key, scope=self.name), inf
            free_at = self.heals[-limit] + window if limit and len(self.heals) >= limit else now
            if free_at > now:
                spent = Reason(
                    "BudgetSpent", limit=key, value=limit, scope=self.name, until=free_at
                )
                return spent, free_at
        return None, inf

    def no_slot(self) -> Reason | None:
        limit = self.limits.max_heal_concurrency
        if limit is None or len(self.healing) < limit:
            return None
        in_use = Reason("SlotsTaken", nodes=self.healing[:5], more=max(0, len(self.healing) - 5))
        cause = in_use if self.healing else None
        return Reason("NoFreeSlot", cause, limit="maxHealConcurrency", value=limit, scope=self.name)


def planned_slots(limit: int) -> int:
    """One slot stays free for a fault, unless it is the only one."""
    return limit - (limit > 1)


class BudgetUsage:
    """Built from the state. Decisions add to it, and a node that changes is counted again."""

    def __init__(self, state: State) -> None:
        self._state = state
        # The uses that have changed since this was last emptied.
        self.moved: set[Use] = set()
        self._spent: defaultdict[str, list[float]] = defaultdict(list)
        for spend in state.spend.values():
            for name in (*spend.counted_in, _CLUSTER):
                self._spent[name].append(spend.at)
        self.pools = {
            name: self._open(name, "", pool.spec.node_healing_policy)
            for name, pool in state.pools.items()
        }
        self.cluster = self._open(_CLUSTER, "cluster", state.setup.limits)
        self.cluster.size = sum(scope.size for scope in self.pools.values())
        self._groups: dict[tuple[str, int], Scope] = {}
        # Where each node counts as unavailable, and where it has a slot.
        self._out_in: dict[str, list[Scope]] = {}
        self._slot_in: dict[str, list[Scope]] = {}
        for node in state.nodes:
            self.recount(node)

    def recount(self, node: str) -> None:
        facts, incident = self._state.nodes.get(node), self._state.incidents.get(node)
        is_out = (
            facts and not facts.untested and (facts.unavailable or (incident and incident.hold))
        )
        self._set_out(node, self.scopes(node) if is_out else [])
        has_slot = facts and incident and incident.permit
        self._set_slot(node, self.scopes(node, incident.pool) if incident and has_slot else [])

    def scopes(self, node: str, last_pool: str = "") -> list[Scope]:
        """The pool, then its racks and zones, then the cluster."""
        pool = self.pools.get(self._state.nodes[node].pool or last_pool)
        return [
            *([pool] if pool else []),
            *self._groups_of(node),
            *([self.cluster] if pool or last_pool else []),
        ]

    def share_of_fleet(self) -> Scope | None:
        """The fleet's limits, with only what this cluster uses of them."""
        rules, own = self._state.setup.fleet, self.cluster
        if not rules:
            return None
        return Scope("fleet", 0, rules.limits, healing=own.healing, heals=own.heals)

    def explain(self, node: str, reason: Reason | None) -> Reason | None:
        """The reason, with its present cause."""
        if not (reason and reason.code in WITHOUT_CAUSE and node in self._state.nodes):
            return reason
        if reason.code == "WaitsForFleet":
            return reason.caused_by(self._state.fleet.grants.refusal or Reason("FleetAsked"))
        if reason.code == "BreakerTripped":
            pool = self._state.pools.get(reason.params["pool"])
            return reason.caused_by(pool.tripped.reason) if pool and pool.tripped else reason
        for scope in (s for s in self.scopes(node) if s.name == reason.params["scope"]):
            now = scope.no_slot() if reason.code == "NoFreeSlot" else scope.no_room_to_cordon()
            if now and now.params == reason.params:
                return now
        return reason

    def take_out(self, node: str) -> None:
        self._set_out(node, self.scopes(node))

    def take_slot(self, node: str, now: float, *, charge: bool) -> None:
        scopes = self.scopes(node)
        self._set_slot(node, scopes)
        for scope in scopes if charge else ():
            insort(scope.heals, now)

    def _set_out(self, node: str, scopes: list[Scope]) -> None:
        before = self._out_in.pop(node, [])
        if scopes:
            self._out_in[node] = scopes
        if scopes != before:
            self.moved.add(Use.ROOM)
            for scope in before:
                scope.unavailable.remove(node)
            for scope in scopes:
                scope.unavailable.add(node)

    def _set_slot(self, node: str, scopes: list[Scope]) -> None:
        before = self._slot_in.pop(node, [])
        if scopes:
            self._slot_in[node] = scopes
        if scopes != before:
            self.moved.add(Use.SLOT)
            for scope in before:
                scope.healing.remove(node)
            for scope in scopes:
                insort(scope.healing, node)

    def _open(self, name: str, scope: str, limits: Limits) -> Scope:
        return Scope(scope, self._state.sizes.get(name, 0), limits, heals=sorted(self._spent[name]))

    def _groups_of(self, node: str) -> list[Scope]:
        if not (pool := self._state.pool_of(node)):
            return []
        facts, groups = self._state.nodes[node], []
        for index, limits in enumerate(pool.spec.topology_limits):
            if limits is NVLINK_LIMITS and NVLINK_DOMAIN not in facts.traits:
                continue
            # Nodes that lack the label count as one group, which errs on the safe side.
            group = facts.group(limits.label)
            name = group_name(facts.pool, group)
            if (name, index) not in self._groups:
                self._groups[name, index] = self._open(name, group, limits)
            groups.append(self._groups[name, index])
        return groups
