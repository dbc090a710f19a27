"""A GPU that was gone before anything counted it."""

from dataclasses import replace

import pytest

from nodeward.model.incidents import Phase, Repair, Verb
from nodeward.model.nodes import GPU, Gpus, Node
from nodeward.model.runbooks import Step
from tests.builders import HOT, LOST, NVLINK
from tests.policies.coordinator.world import World

FEWER, LOW = "GPUFewerThanPeers", "GPUAllocatableLow"
TYPE = "node.kubernetes.io/instance-type"
NO_LABELS = {"counted": False, "labels": {"nvidia.com/gpu.product": ""}}


def join(world, name, cards, shares=1, counted=True, **labels):
    offers, labels = {GPU: cards * shares}, {"nvidia.com/gpu.product": "H100", **labels}
    gpus = Gpus(offers, cards * counted, offered=offers)
    node = Node(name, name, "", {"pool": "gpu", **labels}, usable_gpus=offers, whole_gpus=gpus)
    world.inventory.put(name, node)


def fleet(*cards, shares=1, counted=True, labels=None, **policy):
    """The first node joins before its peers."""
    world = World(nodes=0, **policy)
    for number, count in enumerate(cards):
        join(world, f"n{number}", count, shares, counted, **(labels or {}))
    world.settle()
    return world


@pytest.mark.parametrize(
    ("cards", "more", "held"),
    [
        ((7, 8, 8), {}, ["n0"]),
        ((7, 8, 8, 4, 4, 4, 4, 6), {}, ["n0"]),
        ((7, 8, 8), {"shares": 4}, ["n0"]),
        ((15, 16, 16), {}, ["n0"]),
        ((7, 7, 8, 8, 8, 8), {}, ["n0", "n1"]),
        ((3, 4, 4), {"labels": {TYPE: "g5.12xlarge"}}, ["n0"]),
        ((7, 8, 8), {"labels": {TYPE: "p5.48xlarge", "nvidia.com/gpu.product": ""}}, ["n0"]),
        ((7, 8, 8), NO_LABELS, ["n0"]),
        ((7, 8), NO_LABELS, []),
        ((15, 16, 16), NO_LABELS, []),
        ((3, 4, 4), {"labels": {TYPE: "k3s"}}, []),
        ((6, 4, 3, 1, 2, 2, 4, 4, *[8] * 9), {}, []),
        ((6, 8, 8, 8), {"labels": {TYPE: "metal"}}, []),
        ((14, 16, 16), {}, []),
        ((7,), {}, ["n0"]),
        ((7,), {"shares": 4}, ["n0"]),
        ((7, 8), {"counted": False}, ["n0"]),
        ((7, 7, 8, 8, 8), {}, ["n0", "n1"]),
        ((7, 7), {}, []),
        ((7, 7, 7, 8, 8, 8, 8), {}, []),
        ((7,), {"counted": False}, []),
        ((1,), {"shares": 7}, []),
        ((15, 16), {}, []),
        ((15, 15, 16, 16, 16), {}, []),
        ((7,), {"verify": {"gpus": 7}}, []),
        ((7, 8, 8), {"verify": {"gpus": 7}}, []),
    ],
)
def test_only_a_node_with_one_card_fewer_than_a_full_server_is_held(cards, more, held):
    assert fleet(*cards, **more).held == held


def test_seven_cards_are_no_loss_once_another_node_shows_that_they_are_built_so():
    world = fleet(7, unhealthyConditions=[{"type": LOST}])
    world.wait(60)
    assert world.view("n0").faults == [FEWER]
    join(world, "twin", 7)
    world.wait(600)
    assert not (world.view("n0") or world.held)


@pytest.mark.parametrize(
    "label", [TYPE, *(f"nvidia.com/{n}" for n in ("gpu.product", "gpu.machine", "mig.config"))]
)
def test_a_node_of_another_kind_has_no_peers(label):
    world = fleet(16, 16, 16)
    join(world, "other", 15, **{label: "other"})
    world.settle()
    assert not world.view("other")


@pytest.mark.parametrize(
    ("listed", "held"),
    [
        (None, ["n0"]),
        ([{"type": LOST}, {"type": LOW}], ["n0"]),
        ([{"type": LOST}, {"type": LOW, "enableHealing": False}], []),
        ([{"type": LOST, "approve": ["cordon"]}], []),
        ([{"type": HOT}], []),
    ],
)
def test_a_policy_treats_it_as_it_does_a_missing_gpu(listed, held):
    world = fleet(7, 8, 8, unhealthyConditions=listed)
    world.wait(299)
    assert not world.held
    world.wait(1)
    assert (world.view("n0").faults, world.held) == ([FEWER], held)


def test_a_count_that_is_configured_in_a_batch_scheduler_is_no_loss():
    world = World(nodes=3)
    for name, count in zip(world.nodes, (7, 8, 8), strict=True):
        world.change(name, usable_gpus={GPU: count}, whole_gpus=Gpus({GPU: count}))
    assert not world.view("n0")


def test_its_runbook_neither_evicts_nor_reboots():
    runbook = fleet(7, 8, 8, rule={"runbook": "heal"}).assignment["n0"].runbooks[FEWER]
    assert Step.TICKET in runbook.steps
    assert not (runbook.may_drain or runbook.severity)


def test_it_does_not_count_against_the_remedy_for_another_fault():
    world = fleet(7, 8, 8)
    world.fire("n0", fault=NVLINK)
    world.wait(1)
    assert [evidence.fault for evidence in world.assignment["n0"].evidence] == [NVLINK]


def test_a_release_stands_and_leads_to_no_restart_of_the_plugin():
    listed = [{"type": fault, "durationTime": "0s"} for fault in (LOST, LOW)]
    world = fleet(7, 8, 8, unhealthyConditions=listed)
    world.ask(Verb.RELEASE, "n0")
    world.inventory.put("n0", replace(world.inventory.nodes["n0"], hold=None, cordoned=False))
    world.report("n0", Phase.CLOSED, repair=Repair(world.now, [FEWER], by_hand=True))
    world.wait(600)
    view = world.view("n0")
    assert (view.faults, view.phase, world.held) == ([FEWER], Phase.REPORTED, [])


def test_a_release_for_another_fault_does_not_turn_it_into_a_fault_with_a_ladder():
    world = fleet(7, 8, 8, unhealthyConditions=[{"type": f} for f in (LOST, LOW, HOT)])
    world.fire("n0", fault=HOT, ago=60)
    world.ask(Verb.RELEASE, "n0")
    world.inventory.put("n0", replace(world.inventory.nodes["n0"], hold=None, cordoned=False))
    world.report("n0", Phase.CLOSED, repair=Repair(world.now, [HOT], by_hand=True))
    world.wait(60)
    assert {*world.view("n0").faults} - {HOT} == {FEWER}
