"""A round of decisions: breakers first, then the incidents that need a verdict, then alarms."""

from dataclasses import dataclass
from heapq import nsmallest
from math import inf

from nodeward.policies.coordinator.admission import Admission
from nodeward.policies.coordinator.alarms import keep_alarms
from nodeward.policies.coordinator.breaker import (
    check_breaker,
    end_shared_causes,
    faulted_for_fleet,
    mark_shared_cause,
)
from nodeward.policies.coordinator.closing import sweep
from nodeward.policies.coordinator.cordons import Cordon
from nodeward.policies.coordinator.gates import lease_for
from nodeward.policies.coordinator.node_faults import next_shortage
from nodeward.policies.coordinator.queue import WorkQueue
from nodeward.policies.coordinator.state import State
from nodeward.policies.fleet.messages import Lease


@dataclass(frozen=True, slots=True)
class Decisions:
    """What the caller must do. Permits and tickets are in the state, and are sent from there."""

    cordons: list[Cordon]
    wake_at: float
    # How many incidents and alerts were looked at.
    work: int


class Rounds:
    """The first round looks at every incident. Later ones decide the same with less work."""

    def __init__(self, state: State, admission: type[Admission] = Admission) -> None:
        self._state, self._admission = state, admission
        self._queue: WorkQueue | None = None

    def decide(self, now: float) -> Decisions:
        state = self._state
        sweep(state, now)
        if not (self._queue and self._queue.is_valid(now)):
            self._queue = WorkQueue(state, now)
        queue, admission = self._queue, self._admission(state, self._queue.usage, now)
        fresh = queue.update(now)
        # Records do not keep the order of the pools, and a restart must not change a decision.
        for name in sorted(state.pools):
            check_breaker(state, name, queue.pools[name], now)
        fresh = queue.widen(fresh, now)
        for found in fresh.values():
            mark_shared_cause(state, found)

        for name, pool in state.pools.items():
            end_shared_causes(state, pool, queue.pools[name])
        work = 0
        for found in queue.in_order(fresh, now):
            look_at = inf
            with state.isolating(found.incident.node, now):
                look_at = admission.decide(found)
            queue.record_verdict(found, look_at, now)
            work += 1 + len(found.incident.evidence)
        times = [queue.next_look, next_shortage(state, now), *state.partial.values()]
        times += (planned.until for planned in state.maintenance.values())
        # Another round follows the cordons, and only that one can tell who is left out.
        if not admission.cordons:
            times.append(keep_alarms(state, queue.pools, now))
        return Decisions(admission.cordons, min(times), work)

    def wanted_leases(self, most: int) -> list[Lease]:
        """For the first of the incidents that only the fleet's limits hold back."""
        waiting = (
            found
            for found in (self._queue.waiting_for_slots if self._queue else ())
            if found.incident.reason and found.incident.reason.code == "WaitsForFleet"
        )
        first = nsmallest(most, waiting, key=lambda found: found.rank)
        return [lease_for(found.incident) for found in first]

    def faulted_for_fleet(self, now: float) -> int:
        state, queue = self._state, self._queue
        if not queue:
            return 0
        return sum(faulted_for_fleet(state, p, queue.pools[n], now) for n, p in state.pools.items())
