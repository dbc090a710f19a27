"""A mirror that hears only of the changed records shows what the whole state would."""

import random

import pytest

from nodeward.model.incidents import Phase, Verb
from nodeward.views.board import Board
from nodeward.views.mirror import Mirror
from nodeward.views.status import incident_view, overview
from tests.builders import HOT, LOST, spec
from tests.policies.coordinator.world import World


def shown(board, now):
    return overview(board, now), [incident_view(board, row, now) for row in board.rows]


@pytest.mark.parametrize("seed", range(2))
def test_it_keeps_up_with_a_random_walk(seed):
    dice, mirror = random.Random(seed), Mirror()
    budget = {"maxHealConcurrency": 1, "maxUnavailable": 3}
    world = World(8, budget=budget)
    ignoring = [{HOT: {"enableCheck": on, "enableHealing": False}} for on in (True, False)]
    world.set_policies(gpu=spec(budget=budget, rules=ignoring[0]))
    board = mirror.follow(world.state, {})
    moves = [
        lambda node: world.fire(node, fault=LOST),
        lambda node: world.fire(node, fault=HOT),
        lambda node: world.change(node, cordoned=True),
        lambda node: world.ask(Verb.MAINTENANCE, node, seconds=100),
        lambda node: world.ask(Verb.ABORT, node),
        lambda _: [world.report(node, Phase.REBOOTING) for node in world.permitted],
        lambda _: [world.finish(node) for node in world.permitted],
        lambda _: world.pause(dice.random() < 0.3),
        lambda _: world.wait(200),
        lambda _: world.set_policies(gpu=spec(budget=budget, rules=dice.choice(ignoring))),
    ]
    for _ in range(40):
        records, now = dict(world.recorder.records), world.now
        before = shown(board, now)
        dice.choice(moves)(dice.choice(world.nodes))
        assert shown(board, now) == before

        after = world.recorder.records
        changes = {k: after.get(k) for k in records | after if records.get(k) != after.get(k)}
        assert mirror.follow(world.state, changes) is board
        assert shown(board, world.now) == shown(Board(world.state), world.now)


def test_it_begins_anew_with_a_state_that_was_read_again():
    world, mirror = World(), Mirror()
    mirror.follow(world.state, {})
    world.fire("n1")
    world.restart()
    assert [row.node for row in mirror.follow(world.state, {}).rows] == ["n1"]
