"""How much of each limit is in use: per pool, per rack or zone, and across the cluster."""

from bisect import insort
from collections import defaultdict
from dataclasses import dataclass, field
from enum import Enum, auto
from math import inf

from nodeward.model.fields import DAY, HOUR, share_of
from nodeward.model.wording import listing, moment
from nodeward.policies.coordinator.state import State, group_name
from nodeward.policies.spec.budgets import Limits

_CLUSTER = "*"


class Use(Enum):
    """What the limits ration: room for a cordon, or a slot for a heal."""

    ROOM = auto()
    SLOT = auto()


@dataclass(slots=True, eq=False)
class Scope:
    """A set of nodes under one set of limits. `where` names it in a sentence."""

    where: str
    size: int
    limits: Limits
    unavailable: set[str] = field(default_factory=set)
    # Both are kept in order: the nodes with a slot, and the times of the heals.
    healing: list[str] = field(default_factory=list)
    heals: list[float] = field(default_factory=list)

    def heals_within(self, window: float, now: float) -> list[float]:
        return [at for at in self.heals if at + window > now]

    def no_room_to_cordon(self) -> str:
        out, most = len(self.unavailable), self.limits.unavailable_limit(self.size)
        fewest = share_of(self.limits.min_available or "0", self.size, round_up=True)
        if out < most and self.size - out > fewest:
            return ""
        limit = f"maxUnavailable is {most}" if out >= most else f"minAvailable is {fewest}"
        return f"{limit}{self.where}, and {out} of {self.size} nodes are cordoned or NotReady."

    def spent(self, now: float) -> tuple[str, float]:
        """The window that has no room for another heal, and when it will have."""
        for key, limit, window in (
            ("maxHealNodesPerDay", self.limits.max_heal_nodes_per_day, DAY),
            ("maxHealNodesPerHour", self.limits.max_heal_nodes_per_hour, HOUR),
        ):
            if limit == 0:
                return f"{key} is 0{self.where}.", inf
            free_at = self.heals[-limit] + window if limit and len(self.heals) >= limit else now
            if free_at > now:
                more = f"More is free at {moment(free_at)}."
                return f"{key} is {limit}{self.where} and spent. {more}", free_at
        return "", inf

    def no_slot(self) -> str:
        limit = self.limits.max_heal_concurrency
        if limit is None or len(self.healing) < limit:
            return ""
        holders = f", taken by {listing(self.healing)}" if self.healing else ""
        return f"maxHealConcurrency is {limit}{self.where}{holders}."


class BudgetUsage:
    """Drawn up from the state. Decisions add to it, and a node that changes is counted again."""

    def __init__(self, state: State) -> None:
        self._state = state
        # The uses that have changed since this was last emptied.
        self.moved: set[Use] = set()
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
        # Where each node counts as unavailable, and where it has a slot.
        self._out_in: dict[str, list[Scope]] = {}
        self._slot_in: dict[str, list[Scope]] = {}
        for node in state.nodes:
            self.recount(node)

    def recount(self, node: str) -> None:
        facts, incident = self._state.nodes.get(node), self._state.incidents.get(node)
        is_out = facts and (facts.unavailable or (incident and incident.hold))
        self._set_out(node, self.scopes(node) if is_out else [])
        has_slot = facts and incident and incident.permit
        self._set_slot(node, self.scopes(node, incident.pool) if incident and has_slot else [])

    def scopes(self, node: str, last_pool: str = "") -> list[Scope]:
        """The pool, then its racks and zones, then the cluster."""
        pool = self.pools.get(self._state.nodes[node].pool or last_pool)
        return [
            *([pool] if pool else []),
            *self._groups_of(node),
            *([self._cluster] if pool or last_pool else []),
        ]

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

    def _open(self, name: str, where: str, limits: Limits) -> Scope:
        return Scope(where, self._state.sizes.get(name, 0), limits, heals=sorted(self._spent[name]))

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
