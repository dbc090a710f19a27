"""Budgets, the breaker and the pause, on a virtual clock."""

import pytest

from nodeward.model.fields import DAY, HOUR
from nodeward.model.incidents import Phase, Verb
from nodeward.model.runbooks import Step
from tests.builders import ECC, LOST, PCIE, spec
from tests.policies.coordinator.world import START, World


def test_concurrency_goes_by_priority_and_then_age():
    world = World(budget={"maxHealConcurrency": 1}, rules={PCIE: {"priority": 90}})
    world.send(world.alert("n0", ago=1), world.alert("n1", ago=9), world.alert("n2", PCIE))
    assert world.held == ["n0", "n1", "n2"]
    assert "Waiting for a free slot: maxHealConcurrency is 1, taken by n2." in world.waiting_for(
        "n0"
    )
    for node in ("n2", "n1", "n0"):
        assert world.permitted == [node]
        world.finish(node)


def test_a_node_that_only_queues_gets_no_workflow():
    world = World(budget={"maxHealConcurrency": 1})
    world.fire("n0", "n1")
    assert list(world.assignment) == ["n0"]


@pytest.mark.parametrize(
    ("key", "window"), [("maxHealNodesPerHour", HOUR), ("maxHealNodesPerDay", DAY)]
)
def test_a_window_slides(key, window):
    world = World(budget={key: 2})
    world.fire("n0")
    world.wait(100)
    world.fire("n1", "n2", "n3")
    assert key in world.waiting_for("n2")
    assert world.wake_at == START + window

    world.wait(window - 101)
    assert world.permitted == ["n0", "n1"]
    world.wait(1)
    assert world.permitted == ["n0", "n1", "n2"]


@pytest.mark.parametrize(
    "key", ["maxHealConcurrency", "maxHealNodesPerHour", "maxHealNodesPerDay", "maxUnavailable"]
)
def test_a_limit_of_zero_lets_nothing_through(key):
    world = World(budget={key: 0})
    world.fire("n0")
    assert (world.permitted, key in world.waiting_for("n0")) == ([], True)


def test_cooling_holds_back_one_node_and_no_other():
    world = World(budget={"minNodeCoolingMinutes": 30})
    world.fire("n0")
    world.finish("n0")
    world.fire("n0", "n1")
    assert (world.held, world.permitted) == (["n0", "n1"], ["n1"])
    assert "minNodeCoolingMinutes" in world.waiting_for("n0")
    world.wait(world.wake_at - world.now)
    assert "n0" in world.permitted


def test_max_unavailable_counts_other_peoples_nodes_and_rounds_up():
    world = World(budget={"maxUnavailable": "21%"})
    world.change("n8", cordoned=True)
    world.change("n9", ready=False)
    world.fire("n0", "n1")
    assert world.held == ["n0"]
    assert "maxUnavailable is 3" in world.waiting_for("n1")

    world.fire("n9")
    assert world.held == ["n0", "n9"]
    world.change("n8", cordoned=False)
    assert world.held == ["n0", "n1", "n9"]


def test_a_slot_given_back_is_asked_for_again_and_not_charged_twice():
    world = World(budget={"maxHealConcurrency": 1, "maxHealNodesPerHour": 2})
    world.fire("n0", "n1")
    permit = world.assignment["n0"].permit
    world.report("n0", Phase.AWAITING_APPROVAL, returned_permit=permit)
    world.report("n0", Phase.QUEUED, returned_permit=permit, wants_permit=Step.REBOOT)
    assert world.permitted == ["n1"]
    assert world.clearance("n0", Step.REBOOT) == "The node holds no permit."

    world.finish("n1")
    assert world.permitted == ["n0"]
    assert len(world.state.spend) == 2


@pytest.mark.parametrize("trick", ["rename", "relabel"])
def test_no_trick_buys_fresh_budget(trick):
    budget = {"maxHealNodesPerDay": 1}
    world = World(budget=budget)
    world.fire("n0")
    world.finish("n0")
    if trick == "rename":
        world.set_policies(other=spec(budget=budget))
    else:
        world.label("n0", pool="elsewhere")
    world.fire("n1")
    assert "maxHealNodesPerDay" in world.waiting_for("n1")


def test_a_heal_by_hand_keeps_the_budgets():
    world = World(budget={"maxHealNodesPerHour": 0}, rule={"durationTime": "1h"})
    assert world.ask(Verb.HEAL, "n0", fault=LOST).accepted
    assert "maxHealNodesPerHour" in world.waiting_for("n0")


def test_the_breaker_judges_a_webhook_whole_and_a_resume_resets_it():
    world = World(20, breaker={"maxFaulted": "30%"})
    storm = [world.alert(node) for node in world.nodes[:7]]
    world.send(*storm[:3], webhook="big", more_to_come=True)
    world.send(*storm[3:], webhook="big")
    assert not world.held
    assert "7 of 20 nodes" in world.waiting_for("n0")

    world.resolve(*storm[1:])
    world.wait(DAY)
    assert not world.held
    world.pause(False)
    assert world.held == ["n0"]


def test_the_breaker_counts_nodes_that_are_already_healed():
    world = World(10, breaker={"maxFaulted": "30%"})
    for node in world.nodes[:3]:
        world.fire(node)
        world.finish(node)
    world.fire("n3")
    assert "breaker" in world.waiting_for("n3")


@pytest.mark.parametrize(("size", "faulty"), [(3, 3), (20, 6)])
def test_the_breaker_holds_at_its_limit_and_for_three_nodes(size, faulty):
    world = World(size, breaker={"maxFaulted": "30%"})
    world.fire(*world.nodes[:faulty])
    assert len(world.held) == faulty


@pytest.mark.parametrize("is_finished", [True, False])
def test_the_heal_of_a_deleted_node_still_counts_after_a_rename(is_finished):
    world = World(budget={"maxHealNodesPerHour": 1})
    world.fire("n0")
    if is_finished:
        world.finish("n0")
    world.inventory.put("n0", None)
    world.set_policies(renamed=spec(budget={"maxHealNodesPerHour": 1}))
    world.fire("n1")
    assert "maxHealNodesPerHour" in world.waiting_for("n1")


def test_a_pause_stops_everything_but_a_release_and_survives_a_rename():
    world = World()
    world.fire("n0")
    world.pause()
    world.set_policies(renamed=spec())
    world.fire("n1", fault=ECC)
    assert world.held == ["n0"]
    assert "paused by on-call" in world.clearance("n0", Step.REBOOT)
    world.finish("n0")
    assert not world.held
    world.pause(False, pool="")
    assert world.held == ["n1"]
