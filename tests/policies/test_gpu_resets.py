"""A reset answers for one GPU, and not for the same Xid on another."""

from dataclasses import replace

import pytest

from nodeward.model.incidents import Phase, Repair, Verb
from nodeward.model.nodes import NodeCondition
from nodeward.model.runbooks import RESET
from tests.builders import LOST
from tests.policies.coordinator.world import World
from tests.policies.remediation.workflow import START, Workflow, seen
from tests.policies.site import Site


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


TIMEOUT = "GPUXIDWarningError", "119, Timeout after 6s of waiting for RPC response"
ASKS = "154, GPU recovery action changed from 0x0 (None) to "
ASKS_FOR_RESET = "GPUNeedsReset", f"{ASKS}0x1 (GPU Reset Required)"
ASKS_FOR_REBOOT = "GPUNeedsReboot", f"{ASKS}0x2 (Node Reboot Required)"
ASKS_NO_MORE = (
    "GPUNeedsReset",
    "154, GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)",
)


class Node(Site):
    """One node whose kernel log a detector follows, under the types' usual times."""

    def __init__(self, runbook=None, for_the_request=None):
        types = [
            {"type": "GPUXIDWarningError", "durationTime": "10m", "runbook": runbook},
            {"type": "GPUNeedsReset", "durationTime": "1m", "runbook": for_the_request},
        ]
        super().__init__(unhealthyConditions=types)

    def log(self, line, gpu="cb"):
        kind, message = line[0], f"NVRM: Xid (PCI:0000:{gpu}:00): {line[1]}"
        others = (one for one in self.inventory.nodes["n0"].conditions if one.type != kind)
        new = NodeCondition(kind, "True", "", message, self.now, self.now)
        self.change("n0", conditions=(*others, new))

    def remedies(self):
        for _ in range(15):
            self.wait(60)
            self.run()
        return [step for step, _ in self.done if step != "cordon"]

    def _act(self, name, activity, asked):
        if activity == "resetGpu":
            return self._touch("resetGpu", name)
        return super()._act(name, activity, asked)


@pytest.mark.parametrize("meanwhile", ["nothing", "a long drain", "the driver is content"])
def test_the_reset_that_the_driver_asks_for_also_answers_the_xid_before_it(meanwhile):
    node = Node()
    node.log(TIMEOUT)
    node.log(ASKS_FOR_RESET)
    node.wait(60)
    if meanwhile == "a long drain":
        node.run(until=lambda: node.doing("n0") == "drain")
        node.wait(600)
    elif meanwhile == "the driver is content":
        node.run(until=lambda: node.doing("n0") == "resetGpu")
        node.log(ASKS_NO_MORE)
    assert node.remedies() == ["resetGpu", "release"]
    assert not node.view("n0")


@pytest.mark.parametrize("gpu", ["cb", "1a"])
def test_the_same_xid_is_seen_again_after_that_reset(gpu):
    node = Node()
    node.log(TIMEOUT)
    node.log(ASKS_FOR_RESET)
    assert node.remedies() == ["resetGpu", "release"]
    node.log(TIMEOUT, gpu)
    assert [one.gpu for one in node.state.incidents["n0"].evidence.values()] == [f"0000:{gpu}:00"]


@pytest.mark.parametrize(
    ("asks", "gpu"), [(ASKS_FOR_REBOOT, "cb"), (ASKS_FOR_RESET, "1a"), (None, "")]
)
def test_an_xid_still_gets_its_reboot_unless_the_driver_asks_to_reset_that_gpu(asks, gpu):
    node = Node()
    node.log(TIMEOUT)
    if asks:
        node.log(asks, gpu)
    node.wait(600)
    assert node.remedies() == ["reboot", "release"]


def test_a_withdrawn_request_for_a_reboot_is_no_request_for_a_reset():
    node = Node()
    node.log(TIMEOUT)
    node.log(ASKS_FOR_REBOOT)
    node.wait(60)
    node.log(("GPUNeedsReboot", ASKS_NO_MORE[1].replace("GPU Reset", "Node Reboot")))
    node.wait(600)
    assert node.remedies() == ["reboot", "release"]


def test_a_heal_that_a_person_asks_for_names_no_gpu_and_so_reboots():
    node = Node()
    node.log(ASKS_FOR_RESET)
    node.ask(Verb.HEAL, "n0", fault="GPUXIDWarningError")
    assert node.remedies() == ["reboot", "release"]


def test_the_driver_does_not_overrule_a_runbook_that_the_site_chose():
    node = Node(runbook="isolate")
    node.log(TIMEOUT)
    node.log(ASKS_FOR_RESET)
    assert "release" not in node.remedies()
    assert node.ticketed == {"n0"}


def test_a_request_that_the_site_meets_with_no_reset_spares_no_reboot():
    node = Node(for_the_request="restart-plugin")
    node.log(TIMEOUT)
    node.log(ASKS_FOR_RESET)
    assert node.remedies() == ["reboot", "release"]
