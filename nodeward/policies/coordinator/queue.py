"""What earlier rounds found, so that a round decides only the incidents whose answer may differ.

That is an incident that has changed or whose time has come, and those that contend for a limit
whenever its use has moved. After a pause, a trip or a new policy it is all of them.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from math import inf

from nodeward.policies.coordinator import gates
from nodeward.policies.coordinator.assessment import Assessment, assess, unassessed
from nodeward.policies.coordinator.closing import close_if_passed
from nodeward.policies.coordinator.state import State
from nodeward.policies.coordinator.usage import BudgetUsage, Use

Found = dict[str, Assessment]


@dataclass(slots=True)
class PoolIncidents:
    """The incidents of one pool, by node."""

    members: Found = field(default_factory=dict)
    # Those that the breaker may count, and those that an alarm may be due for.
    suspects: Found = field(default_factory=dict)
    queued: Found = field(default_factory=dict)
    # How recent each member's fault is to the fleet's breaker. It is filled in when asked for.
    faulted_at: dict[str, float] = field(default_factory=dict)


class WorkQueue:
    def __init__(self, state: State, now: float) -> None:
        self._state, self._stops = state, _stops(state, now)
        self.usage = BudgetUsage(state)
        # A node in no pool is under the name "".
        self.pools: defaultdict[str, PoolIncidents] = defaultdict(PoolIncidents)
        self._contenders: dict[Use, Found] = {use: {} for use in Use}
        self._look_at: dict[str, float] = {}
        state.dirty.is_new = False
        state.dirty.changed |= state.incidents.keys()

    @property
    def next_look(self) -> float:
        return min(self._look_at.values(), default=inf)

    @property
    def waiting_for_slots(self) -> Iterable[Assessment]:
        return self._contenders[Use.SLOT].values()

    def is_valid(self, now: float) -> bool:
        """Whether all that concerns every incident is as it was."""
        return not self._state.dirty.is_new and self._stops == _stops(self._state, now)

    def update(self, now: float) -> Found:
        """Assess the incidents that have changed, or whose time has come."""
        state, dirty = self._state, self._state.dirty
        nodes, dirty.changed = dirty.changed, set()
        if self.next_look <= now:
            nodes.update(node for node, at in self._look_at.items() if at <= now)
        fresh: Found = {}
        for node in sorted(nodes):
            self._remove(node)
            with state.isolating(node, now):
                self._assess(node, fresh, now)
            if node not in fresh and node in state.incidents and node in state.nodes:
                # Its assessment has raised. It gets no verdict, but an alarm must list it.
                pool = self.pools[state.nodes[node].pool]
                pool.members[node] = pool.queued[node] = unassessed(state.incidents[node])
        return fresh

    def _assess(self, node: str, fresh: Found, now: float) -> None:
        state = self._state
        state.unsaved.add(node)
        close_if_passed(state, node, now)
        self.usage.recount(node)
        if (incident := state.incidents.get(node)) and (facts := state.nodes.get(node)):
            pool, found = self.pools[facts.pool], assess(state, incident, now)
            fresh[node] = pool.members[node] = pool.suspects[node] = found

    def widen(self, fresh: Found, now: float) -> Found:
        """A breaker that has just tripped concerns every incident."""
        before, self._stops = self._stops, _stops(self._state, now)
        if before == self._stops:
            return fresh
        members = (item for listed in self.pools.values() for item in listed.members.items())
        return {
            node: found for node, found in members if node in fresh or not found.incident.has_raised
        }

    def in_order(self, fresh: Found, now: float) -> Iterator[Assessment]:
        """The incidents to decide, in one order for all pools: they share the cluster's limits.

        Decide each before taking the next, since what it takes concerns those behind it.
        """
        usage, affected = self.usage, dict[str, Assessment]()
        moved, usage.moved = usage.moved, set()
        asked_for = {self._contends_for(found, now) for found in fresh.values()}
        for use, contenders in self._contenders.items():
            if use in moved or use in asked_for:
                affected |= contenders
        for found in sorted((affected | fresh).values(), key=lambda found: found.rank):
            use = Use.SLOT if found.incident.hold else Use.ROOM
            if found.incident.node in fresh or use in moved or use in usage.moved:
                yield found

    def record_verdict(self, found: Assessment, look_at: float, now: float) -> None:
        """The incident has been decided, and the verdict holds until `look_at`."""
        node = found.incident.node
        listed = self.pools[self._state.nodes[node].pool]
        self._state.unsaved.add(node)
        self._drop_verdict(node, listed)
        if found.incident.queued_since:
            listed.queued[node] = found
        if look_at < inf:
            self._look_at[node] = look_at
        if use := self._contends_for(found, now):
            self._contenders[use][node] = found
            # A dry run counts its use of the budgets anew in each round.
            if found.spec and found.spec.dry_run:
                self._state.mark_dirty(node)

    def _drop_verdict(self, node: str, listed: PoolIncidents) -> None:
        self._look_at.pop(node, None)
        for waiting in (listed.queued, *self._contenders.values()):
            waiting.pop(node, None)

    def _remove(self, node: str) -> None:
        for listed in self.pools.values():
            if listed.members.pop(node, None):
                listed.suspects.pop(node, None)
                listed.faulted_at.pop(node, None)
                self._drop_verdict(node, listed)

    def _contends_for(self, found: Assessment, now: float) -> Use | None:
        """What other nodes may take or give back, and so change its verdict."""
        incident, progress = found.incident, found.incident.progress
        if incident.hold:
            needs_none = incident.launched and progress and not progress.wants_permit
            use = None if needs_none or incident.permit else Use.SLOT
        else:
            use = Use.ROOM if found.cordon_at <= now else None
        pool = self._state.nodes[incident.node].pool
        return use if use and pool and not gates.stopped(self._state, pool) else None


def _stops(state: State, now: float) -> tuple[object, ...]:
    pools = (
        (pool.paused, pool.tripped, pool.breaker_reset_at, {**pool.shared_causes}, pool.shut(now))
        for pool in state.pools.values()
    )
    return bool(state.switch), state.all_paused, bool(state.partial), state.setup.fleet, *pools
