"""Checks among faults and commands, in random order. `WALKS=200` tries more seeds."""

import os
import random

import pytest

from nodeward.model.incidents import Verb
from nodeward.policies.remediation.activities import Result
from tests.builders import LOST
from tests.policies.checks.fleet import NCCL, Fleet

ENDINGS = [Result.DONE] * 2 + [Result.FAILED, Result.SLOW, Result.UNKNOWN, Result.NOT_EMPTY]
VERBS = [Verb.TEST, Verb.TEST, Verb.REPAIRED, Verb.RELEASE, Verb.RETRY, Verb.ABORT]


def go_on(fleet, node, result):
    match fleet.running[node].name:
        case "awaitGpus":
            fleet.get_ready(node, lacks="it offers no GPU" * (result is Result.FAILED))
        case "awaitIdle" | "testNode" as activity:
            fleet.end(node, result, activity=activity)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("WALKS", "10"))))
def test_only_a_fault_leads_to_a_drain_and_every_node_comes_back(seed):
    dice, faulty = random.Random(seed), set()
    check = NCCL | {"newNodes": True, "every": "1h", "after": [LOST]}
    fleet = Fleet(check, nodes=4, maxPeriodicChecks="2")
    for step in range(40):
        node, throw = dice.choice(sorted(fleet.inventory.nodes)), dice.random()
        if throw < 0.55 and fleet.running:
            node, result = dice.choice(sorted(fleet.running)), dice.choice(ENDINGS)
            # A new node must pass, so a check that cannot run fails it.
            is_untested = result is Result.UNKNOWN and node.startswith("new-")
            faulty |= {node} if result in (Result.FAILED, Result.SLOW) or is_untested else set()
            go_on(fleet, node, result)
        elif throw < 0.65:
            fleet.join(f"new-{step}", tainted=dice.random() < 0.5)
        elif throw < 0.7:
            faulty.add(node)
            fleet.fire(node, xid="79")
        elif throw < 0.75:
            fleet.pause(dice.random() < 0.4)
        elif throw < 0.85:
            fleet.wait(dice.choice([10, 400]))
        else:
            fleet.ask(dice.choice(VERBS), node)
        assert {name for name, activity in fleet.started if activity == "drain"} <= faulty

    fleet.busy = {*fleet.inventory.nodes}
    for _ in range(8):
        fleet.pause(False)
        for node in sorted(fleet.running):
            go_on(fleet, node, Result.DONE)
        for node in [*fleet.state.incidents]:
            if (view := fleet.view(node)) and Verb.REPAIRED in view.actions:
                fleet.ask(Verb.REPAIRED, node)
        if not fleet.held:
            break
        fleet.wait(301)
    assert {node: fleet.waiting_for(node) for node in fleet.held} == {}
