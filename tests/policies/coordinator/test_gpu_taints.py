"""A taint on the faulty GPU stands in for the cordon, until the whole node is needed."""

from dataclasses import replace

import pytest

from nodeward.model.cards import Card
from nodeward.model.incidents import Phase
from tests.builders import NVLINK
from tests.policies.coordinator.world import World

XID = "GPUXIDWarningError"


class WithDra(World):
    def _cordon(self, cordon):
        node, outcome = self.inventory.nodes[cordon.node], super()._cordon(cordon)
        if cordon.gpus and (node.gpu_is_tainted or not node.hold):
            hold = replace(outcome.hold, tainted=Card(cordon.gpus[0], device="gpu-0"))
            self.inventory.put(node.name, replace(node, hold=hold, tainted_gpus=("gpu-0",)))
            return replace(outcome, hold=hold)
        return outcome


@pytest.fixture
def world():
    rules = {XID: {"scope": "gpu"}, NVLINK: {"durationTime": "1m"}}
    world = WithDra(rules=rules, budget={"maxUnavailable": 1})
    world.fire("n0", fault=XID, gpu="GPU-a")
    assert world.permitted == ["n0"]
    assert not (world.inventory.nodes["n0"].cordoned or world.view("n0").cordoned)
    return world


@pytest.mark.parametrize(
    "happens",
    [
        lambda world: world.fire("n0", fault=XID, gpu="GPU-b"),
        lambda world: world.fire("n0", fault=NVLINK, gpu="GPU-a", ago=60),
        lambda world: world.report("n0", Phase.QUEUED, needs_cordon=True),
        lambda world: world.change("n0", tainted_gpus=()),
    ],
)
def test_what_turns_the_taint_into_a_cordon(world, happens):
    happens(world)
    assert world.inventory.nodes["n0"].cordoned
    assert world.assignment["n0"].hold.tainted is None


def test_a_second_fault_cordons_when_its_time_has_come_and_no_pause_forbids_it(world):
    world.fire("n0", fault=NVLINK)
    world.pause()
    world.wait(60)
    assert not world.inventory.nodes["n0"].cordoned
    assert "is paused" in world.waiting_for("n0")
    world.pause(False)
    assert world.inventory.nodes["n0"].cordoned


def test_a_tainted_node_keeps_its_room_for_the_cordon(world):
    world.fire("n1")
    assert world.held == ["n0"]
