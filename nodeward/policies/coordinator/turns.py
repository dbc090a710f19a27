"""Gives the nodes of a rollout their turns: a canary, then rack by rack, idle nodes first."""

from collections.abc import Iterator, Mapping
from math import inf

from nodeward.model.fields import HOUR
from nodeward.model.incidents import Phase as NodePhase
from nodeward.model.planned import Kind, Work
from nodeward.model.reasons import Reason
from nodeward.model.rollouts import Phase, Rollout
from nodeward.model.wording import listing
from nodeward.policies.coordinator import planned, rollouts
from nodeward.policies.coordinator.facts import NodeFacts
from nodeward.policies.coordinator.incident import Incident
from nodeward.policies.coordinator.state import State
from nodeward.policies.coordinator.usage import planned_slots
from nodeward.policies.spec.budgets import Limits

# A node that waits for its jobs or for a person keeps no other rack waiting.
_LONG_WAITS = (NodePhase.AWAITING_JOBS, NodePhase.AWAITING_APPROVAL)
_LOOK_AHEAD = 64


def pace(state: State, pool: str) -> tuple[int, Reason]:
    """How many of the pool's nodes planned work may have at once, and the limit that says so."""
    scopes: list[tuple[Limits, int, str]] = [
        (state.pools[pool].spec.node_healing_policy, state.sizes.get(pool, 0), ""),
        (state.setup.limits, sum(state.sizes.get(name, 0) for name in state.pools), "cluster"),
    ]
    limits = []
    for scope, size, name in scopes:
        room, slots = scope.unavailable_limit(size), scope.max_heal_concurrency
        limits.append((room - (room < size), "maxUnavailable", room, name))
        if slots is not None:
            limits.append((planned_slots(slots), "maxHealConcurrency", slots, name))
    most, limit, value, name = min(limits)
    return max(0, most), Reason("PaceSetBy", limit=limit, value=value, scope=name)


class Turns:
    """For one rollout and one decision."""

    def __init__(
        self, state: State, rollout: Rollout, nodes: Mapping[str, NodeFacts], now: float
    ) -> None:
        self._state, self._rollout, self._nodes, self._now = state, rollout, nodes, now
        self._active = rollouts.active(state, rollout)
        # The pending nodes that could not take a turn, each with the reason.
        self._not_free: dict[str, Reason] = {}
        # The nodes that come next, for which it matters whether they are idle.
        self.next_up: list[str] = []

    def give(self) -> float:
        """Returns the time of the next check."""
        rollout, settings = self._rollout, self._rollout.settings
        if rollout.failures and (
            not rollout.canary_passed or len(rollout.failures) >= settings.max_failed
        ):
            name, nodes = rollout.name, [*rollout.failures]
            why = Reason(
                "RolloutStopped" if rollout.done else "CanaryFailed", name=name, nodes=nodes
            )
            self._change(Phase.PAUSED, why)
            rollout.calls += 1
            return inf
        rollout.turns = [at for at in rollout.turns if at > self._now - HOUR]
        for incident in self._active if rollout.on_request else ():
            facts = self._nodes.get(incident.node)
            if not (incident.work_outcome or (facts and facts.asks_for_reboot)):
                planned.withdraw(self._state, incident, Reason("NoLongerAsks"), self._now)
        self._active += map(self._begin, self._cordoned_unrecorded())
        for rack in self._racks():
            if not self._fill(rack):
                break
        if not (self._active or self._not_free or self.next_up):
            self._change(Phase.DONE, self._summary())
            return inf
        rollout.reason = self._waits_for()
        if self._is_rate_spent:
            return rollout.turns[0] + HOUR
        return planned.look_again(self._now) if self._not_free else inf

    def _change(self, phase: Phase, why: Reason) -> None:
        rollouts.change(self._state, self._rollout, phase, why, self._now)

    @property
    def _is_rate_spent(self) -> bool:
        return 0 < self._rollout.settings.max_per_hour <= len(self._rollout.turns)

    def _cordoned_unrecorded(self) -> list[str]:
        """A decision can be lost after its cordons. Those nodes have their turn, and count."""
        state, rollout = self._state, self._rollout
        adopted = {
            node
            for node, incident in state.incidents.items()
            if incident.hold
            and incident.hold.faults == [Kind.ROLLOUT]
            and not (incident.work or incident.launched or incident.evidence)
            and (pool := state.pool_of(node))
            and rollouts.runbook_of(pool.spec, rollout.settings.runbook)
        }
        if not adopted:
            return []
        order = state.rollout_orders[rollout.name].nodes
        return list(self._pending([node for node in order if node in adopted]))

    def _racks(self) -> Iterator[list[str]]:
        """The racks that may have a turn now: those that have begun, and then the next ones."""
        rollout, results = self._rollout, self._state.rollout_results
        racks = self._state.rollout_orders[rollout.name].racks[rollout.racks_over :]
        while racks and all(f"{rollout.name}/{node}" in results for node in reversed(racks[0])):
            racks, rollout.racks_over = racks[1:], rollout.racks_over + 1
        at_work = {i.node for i in self._active if i.phase not in _LONG_WAITS}
        begun = [rack for rack in racks if not at_work.isdisjoint(rack)]
        yield from begun
        room = self._rollout.settings.racks_at_once - len(begun)
        for rack in (rack for rack in racks if at_work.isdisjoint(rack)):
            if room <= 0:
                return
            before = len(self._active)
            yield rack
            room -= len(self._active) > before

    def _fill(self, rack: list[str]) -> bool:
        """Whether there is room for more after this rack."""
        idle, free = {*self._state.idle}, []
        for node in self._pending(rack):
            if why := self._why_not(node):
                self._not_free[node] = why
            else:
                free.append(node)
            if len(free) >= self._rollout.settings.max_unavailable + _LOOK_AHEAD:
                break
        for node in sorted(free, key=lambda node: node not in idle):
            if self._has_room(self._nodes[node].pool):
                self._active.append(self._begin(node))
            else:
                self.next_up.append(node)
        return not self.next_up

    def _pending(self, rack: list[str]) -> Iterator[str]:
        results, name = self._state.rollout_results, self._rollout.name
        active = {incident.node for incident in self._active}
        for node in (n for n in rack if n not in active and f"{name}/{n}" not in results):
            facts = self._nodes.get(node)
            if facts and (facts.asks_for_reboot or not self._rollout.on_request):
                yield node
            else:
                results[f"{name}/{node}"] = "skipped"

    def _why_not(self, node: str) -> Reason | None:
        state, facts = self._state, self._nodes[node]
        if why := planned.not_free(state, node, facts):
            return why
        runbook = rollouts.runbook_of(state.pools[facts.pool].spec, self._rollout.settings.runbook)
        return None if runbook else Reason("LacksRunbook")

    def _has_room(self, pool: str) -> bool:
        rollout = self._rollout
        most = rollout.settings.max_unavailable if rollout.canary_passed else 1
        if len(self._active) >= most or self._is_rate_spent:
            return False
        at_work = [i for i in self._active if i.phase not in _LONG_WAITS]
        # It speeds up with its successes: no more nodes drain together than are done.
        if sum(not incident.work_outcome for incident in at_work) >= max(1, rollout.done):
            return False
        # The gates decide. This only keeps a queue from forming at them.
        in_pool = sum(incident.pool in (pool, "") for incident in at_work)
        return in_pool < max(1, pace(self._state, pool)[0])

    def _begin(self, node: str) -> Incident:
        state, rollout, settings = self._state, self._rollout, self._rollout.settings
        runbook = rollouts.runbook_of(state.pools[self._nodes[node].pool].spec, settings.runbook)
        assert runbook  # noqa: S101 - `_why_not` has looked
        if settings.max_per_hour:
            rollout.turns.append(self._now)
        name = f"{rollout.id}/{planned.new_id(state, self._now)}"
        work = Work(Kind.ROLLOUT, name, rollout.by, runbook, rollout.name, settings.reason)
        return planned.begin(state, node, work, self._now)

    def _waits_for(self) -> Reason | None:
        """With nodes under way, it waits for those, and they say for what."""
        rollout = self._rollout
        if self._is_rate_spent and self.next_up:
            most, until = rollout.settings.max_per_hour, rollout.turns[0] + HOUR
            return Reason("RolloutRateSpent", value=most, until=until)
        if self._active or not self._not_free:
            return None
        first = min(self._not_free.values(), key=lambda why: why.code)
        nodes = [node for node, why in self._not_free.items() if why == first]
        return Reason("NodesNotFree", first, which=listing(nodes), name=rollout.name)

    def _summary(self) -> Reason:
        name, results = self._rollout.name, rollouts.results_of(self._state, self._rollout)
        done, failed, skipped = (len(results[key]) for key in ("done", "failed", "skipped"))
        return Reason("RolloutDone", name=name, done=done, failed=failed, skipped=skipped)
