"""A reset answers for one GPU, and not for the same Xid on another."""

from dataclasses import replace

import pytest

from nodeward.model.incidents import Phase, Repair
from nodeward.model.runbooks import RESET
from tests.builders import LOST
from tests.policies.coordinator.world import World
from tests.policies.remediation.workflow import START, Workflow, seen


@pytest.mark.parametrize(("gpu", "remedies"), [("GPU-a", []), ("GPU-b", ["reboot"])])
def test_an_xid_that_came_during_the_reset(gpu, remedies):
    first = replace(seen(LOST), gpu="GPU-a")
    flow = Workflow(RESET, due=[first]).reach("resetGpu")
    flow.assign(due=[first, replace(seen(LOST, START + 1), gpu=gpu)])
    flow.end("resetGpu")
    flow.reach("uncordon")
    assert flow.remedies == remedies


@pytest.mark.parametrize(("gpu", "is_new"), [("GPU-a", False), ("", False), ("GPU-b", True)])
def test_an_alert_from_before_the_reset_that_arrives_after_the_release(gpu, is_new):
    world = World()
    world.fire("n0", xid="79", gpu="GPU-a")
    world.wait(60)
    node = world.inventory.nodes["n0"]
    world.inventory.put("n0", replace(node, hold=None, cordoned=False))
    world.report("n0", Phase.CLOSED, repair=Repair(world.now, [LOST], gpu_names=("GPU-a",)))
    world.fire("n0", xid="79", gpu=gpu, ago=30)
    assert ("n0" in world.state.incidents) is is_new


def test_a_reset_answers_for_its_gpu_under_either_name():
    by_alert = replace(seen(LOST), gpu="GPU-a", hardware="PCI 00000000:CB:00.0")
    by_kernel = replace(seen(LOST), key="logged", gpu="0000:cb:00")
    flow = Workflow(RESET, due=[by_alert, by_kernel]).reach("resetGpu")
    flow.end("resetGpu")
    flow.reach("uncordon")
    assert flow.remedies == []
