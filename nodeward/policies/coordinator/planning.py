"""The part of each decision that begins and withdraws planned work, before the round."""

from collections.abc import Mapping
from typing import Any

from nodeward.model.fields import MINUTE
from nodeward.model.rollouts import Phase
from nodeward.policies.coordinator import (
    activities,
    check_results,
    checks,
    notices,
    planned,
    rollouts,
)
from nodeward.policies.coordinator.facts import NodeFacts
from nodeward.policies.coordinator.gates import BEFORE_DEADLINE
from nodeward.policies.coordinator.state import State
from nodeward.policies.coordinator.turns import Turns
from nodeward.policies.machine import Commands

IDLE_TASK = "idle"
_LOOK_EVERY = MINUTE
_MOST_LOOKED_UP = 64


def plan(state: State, nodes: Mapping[str, NodeFacts], out: Commands) -> None:
    now, next_up = out.now, list[str]()
    out.wake(check_results.judge(state, now), "Judge a failed check")
    for incident in planned.under_way(state):
        with state.isolating(incident.node, now):
            planned.give_way(state, incident, nodes.get(incident.node), now)
    out.wake(notices.follow(state, now), "A cloud's maintenance")
    rollouts.start_for_requests(state, nodes, now)
    rollouts.forget_old(state, now)
    for rollout in sorted(state.rollouts.values(), key=lambda rollout: rollout.id):
        if rollout.phase is Phase.RUNNING:
            turns = Turns(state, rollout, nodes, now)
            out.wake(turns.give(), f"The next node of {rollout.name}")
            next_up += turns.next_up[:_MOST_LOOKED_UP]
    checks.plan(state, nodes, out)
    # What these wait for depends on each other, which no round keeps track of.
    for incident in planned.under_way(state):
        deadline = incident.work.deadline if incident.work and not incident.permit else 0.0
        if deadline or not incident.hold:
            state.mark_dirty(incident.node)
        if deadline - BEFORE_DEADLINE > now:
            out.wake(deadline - BEFORE_DEADLINE, "A cloud's deadline")
    _look_for_idle(state, next_up, out)


def found(state: State, task: str, result: Any) -> None:
    if task == IDLE_TASK:
        state.idle = result
    else:
        state.due_checks = dict(result)


def _look_for_idle(state: State, nodes: list[str], out: Commands) -> None:
    if len(nodes) < 2 or not out.is_free(IDLE_TASK):
        return
    if (due := state.idle_at + _LOOK_EVERY) > out.now:
        out.wake(due, "Look for idle nodes")
    else:
        state.idle_at = out.now
        out.start(IDLE_TASK, activities.FIND_IDLE, nodes, "Look for idle nodes")
