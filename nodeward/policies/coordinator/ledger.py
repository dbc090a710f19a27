"""How much of each limit is in use: per pool, per rack or zone, and across the cluster."""

from collections import defaultdict
from dataclasses import dataclass, field
from math import inf

from nodeward.policies.budgets import Limits
from nodeward.policies.coordinator.state import State, group_name
from nodeward.policies.fields import DAY, HOUR, share_of
from nodeward.policies.wording import listing, moment

_CLUSTER = "*"


@dataclass(slots=True)
class Scope:
    """A set of nodes under one set of limits. `where` names it in a sentence."""

    where: str
    size: int
    limits: Limits
    unavailable: set[str] = field(default_factory=set)
    healing: list[str] = field(default_factory=list)
    last_hour: list[float] = field(default_factory=list)
    last_day: list[float] = field(default_factory=list)

    def charge(self, at: float, now: float) -> None:
        if at + DAY > now:
            self.last_day.append(at)
        if at + HOUR > now:
            self.last_hour.append(at)

    def no_room_to_cordon(self) -> str:
        out, most = len(self.unavailable), self.limits.unavailable_limit(self.size)
        fewest = share_of(self.limits.min_available or "0", self.size, round_up=True)
        if out < most and self.size - out > fewest:
            return ""
        limit = f"maxUnavailable is {most}" if out >= most else f"minAvailable is {fewest}"
        return f"{limit}{self.where}, and {out} of {self.size} nodes are cordoned or NotReady."

    def spent(self) -> tuple[str, float]:
        """The window that has no room for another heal, and when it will have."""
        for key, limit, spent, window in (
            ("maxHealNodesPerDay", self.limits.max_heal_nodes_per_day, self.last_day, DAY),
            ("maxHealNodesPerHour", self.limits.max_heal_nodes_per_hour, self.last_hour, HOUR),
        ):
            if limit == 0:
                return f"{key} is 0{self.where}.", inf
            if limit and len(spent) >= limit:
                free_at = spent[-limit] + window
                more = f"More is free at {moment(free_at)}."
                return f"{key} is {limit}{self.where} and spent. {more}", free_at
        return "", inf

    def no_slot(self) -> str:
        limit = self.limits.max_heal_concurrency
        if limit is None or len(self.healing) < limit:
            return ""
        holders = f", taken by {listing(self.healing)}" if self.healing else ""
        return f"maxHealConcurrency is {limit}{self.where}{holders}."


class Ledger:
    """Drawn up from the state before each round of decisions, which add to it as they go."""

    def __init__(self, state: State, now: float) -> None:
        self._state, self._now = state, now
        self._spent: defaultdict[str, list[float]] = defaultdict(list)
        for spend in state.spend:
            for name in (*spend.counted_in, _CLUSTER):
                self._spent[name].append(spend.at)
        self.pools = {
            name: self._open(name, "", pool.spec.node_healing_policy)
            for name, pool in state.pools.items()
        }
        self._cluster = self._open(_CLUSTER, " across the cluster", state.setup.limits)
        self._cluster.size = sum(scope.size for scope in self.pools.values())
        self._groups: dict[tuple[str, int], Scope] = {}
        for node, facts in state.nodes.items():
            incident = state.incidents.get(node)
            if facts.unavailable or (incident and incident.hold):
                self.take_out(node)
            if incident and incident.permit:
                for scope in self.scopes(node, incident.pool):
                    scope.healing.append(node)

    def scopes(self, node: str, last_pool: str = "") -> list[Scope]:
        """The pool, then its racks and zones, then the cluster."""
        pool = self.pools.get(self._state.nodes[node].pool or last_pool)
        return [
            *([pool] if pool else []),
            *self._groups_of(node),
            *([self._cluster] if pool or last_pool else []),
        ]

    def take_out(self, node: str) -> None:
        for scope in self.scopes(node):
            scope.unavailable.add(node)

    def take_slot(self, node: str, now: float, *, charge: bool) -> None:
        for scope in self.scopes(node):
            scope.healing.append(node)
            if charge:
                scope.charge(now, now)

    def _open(self, name: str, where: str, limits: Limits) -> Scope:
        scope = Scope(where, self._state.sizes.get(name, 0), limits)
        for at in self._spent[name]:
            scope.charge(at, self._now)
        return scope

    def _groups_of(self, node: str) -> list[Scope]:
        if not (pool := self._state.pool_of(node)):
            return []
        facts, groups = self._state.nodes[node], []
        for index, limits in enumerate(pool.spec.node_healing_policy.topology):
            # Nodes that lack the label count as one group, which errs on the safe side.
            group = facts.group(limits.label)
            name = group_name(facts.pool, group)
            if (name, index) not in self._groups:
                self._groups[name, index] = self._open(name, f" for {group}", limits)
            groups.append(self._groups[name, index])
        return groups
