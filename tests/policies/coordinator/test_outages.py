"""Nodes that are not Ready, and faults that keep coming back."""

import pytest

from nodeward.model.incidents import Phase, Verb
from nodeward.model.nodes import NodeCondition
from nodeward.model.runbooks import Step
from tests.builders import HOT, PCIE
from tests.policies.coordinator.world import World

DOWN, FLAPPING, KERNEL = "NodeNotReady", "FaultFlapping", "NodeKernelFault"


def heeding(*types, nodes=10, **more):
    return World(nodes, unhealthyConditions=[{"type": name} for name in types], **more)


def go_down(world, *nodes, **more):
    for node in nodes:
        unknown = NodeCondition("Ready", "Unknown", message="Kubelet stopped posting node status.")
        world.change(node, **{"ready": False, "conditions": (unknown,), **more})


def come_back(world, *nodes, **more):
    for node in nodes:
        world.change(node, ready=True, conditions=(), shutting_down=False, **more)


def test_a_node_that_stays_not_ready_is_healed_and_one_that_comes_back_is_not():
    world = heeding(DOWN)
    go_down(world, "n0")
    world.wait(599)
    assert (world.view("n0").phase, world.held) == (Phase.OBSERVING, [])
    come_back(world, "n0")
    assert not world.view("n0")
    go_down(world, "n0")
    world.wait(599)
    assert not world.held
    world.wait(1)
    assert world.permitted == ["n0"]


def test_a_policy_that_does_not_list_it_only_reports_it():
    world = World()
    go_down(world, "n0")
    world.wait(2 * 86400)
    assert (world.view("n0").faults, world.view("n0").phase) == ([DOWN], Phase.REPORTED)
    assert not world.held


@pytest.mark.parametrize("why", ["joining", "coming_or_going", "shutting_down", "cordoned"])
def test_a_node_that_is_down_on_purpose_is_no_fault(why):
    world = heeding(DOWN)
    go_down(world, "n0", **{why: True})
    world.wait(3600)
    assert not world.view("n0")


def test_a_shutdown_is_remembered_until_the_next_boot():
    world = heeding(DOWN)
    go_down(world, "n0", shutting_down=True)
    world.restart()
    go_down(world, "n0", shutting_down=False)
    world.wait(86400)
    assert not world.view("n0")
    go_down(world, "n0", boot_id="next")
    world.wait(600)
    assert world.held == ["n0"]


def test_our_own_reboot_is_no_new_fault():
    world = heeding(DOWN, HOT)
    world.fire("n0", fault=HOT, ago=60)
    go_down(world, "n0")
    world.wait(3600)
    assert world.view("n0").faults == [HOT]


@pytest.mark.parametrize(
    ("nodes", "apart", "healed"),
    [
        (["n0", "n1"], 300, False),
        (["n0", "n5", "n10"], 50, False),
        (["n0", "plain"], 100, False),
        (["n0", "plain"], 150, True),
        (["n0", "n5"], 0, True),
    ],
)
def test_nodes_that_are_cut_off_together_are_left_alone(nodes, apart, healed):
    world = heeding(DOWN, nodes=11)
    world.add("plain")
    for node in nodes:
        go_down(world, node)
        world.wait(apart)
    world.wait(600)
    assert world.held == (sorted(nodes) if healed else [])
    assert len(world.state.alarms) == (not healed)


def test_a_partition_calls_a_person_once_and_its_last_node_gets_time_to_come_back():
    world = heeding(DOWN)
    go_down(world, "n0", "n1", "n2")
    world.wait(3600)
    (alarm,) = world.tickets
    assert alarm.nodes == ["n0", "n1", "n2"] and "network" in alarm.body
    assert "network or the power" in world.waiting_for("n0")
    come_back(world, "n0", "n1")
    world.wait(599)
    assert (world.held, world.tickets[-1].event) == ([], "closed")
    world.wait(1)
    assert world.held == ["n2"]


def test_a_partition_that_spreads_stops_a_heal_unless_a_person_asks():
    world = heeding(DOWN)
    go_down(world, "n0")
    world.wait(600)
    go_down(world, "n1", "n2")
    assert "Other nodes are not Ready" in world.clearance("n0", Step.POWER_CYCLE, committed=True)
    assert world.ask(Verb.HEAL, "n1", fault=DOWN).accepted
    assert "n1" in world.permitted and "n2" not in world.held
    world.ask(Verb.HEAL, "n0", fault=DOWN)
    assert "Other nodes" not in world.clearance("n0", Step.POWER_CYCLE, committed=True)


def test_a_fault_of_its_own_is_healed_on_a_node_that_is_cut_off():
    world = World()
    go_down(world, "n0", "n1")
    world.fire("n0")
    assert world.permitted == ["n0"]


def flap(world, times, every=600, fault=PCIE):
    for _ in range(times):
        batch = [world.alert("n0", fault, gpu=gpu) for gpu in "01"]
        world.send(*batch)
        world.wait(30)
        world.resolve(*batch)
        world.wait(every)


def test_a_fault_that_keeps_coming_back_is_isolated():
    world = heeding(PCIE, FLAPPING)
    flap(world, 4)
    assert not world.view("n0")
    flap(world, 1)
    assert world.held == ["n0"]
    (evidence,) = world.assignment["n0"].due
    assert (evidence.fault, evidence.summary) == (
        FLAPPING,
        "GPUPCIeError came and went 5 times within 6h",
    )


def test_rare_flaps_and_those_of_a_fault_that_is_only_reported_are_not_acted_on():
    world = heeding(PCIE, FLAPPING)
    flap(world, 6, every=2 * 3600)
    flap(world, 6, fault=HOT)
    assert not world.view("n0")


def test_a_policy_that_does_not_list_flapping_shows_it():
    world = heeding(PCIE)
    flap(world, 5)
    assert (world.view("n0").faults, world.held) == ([FLAPPING], [])


@pytest.mark.parametrize(("nodes", "held"), [(["n0"], ["n0"]), (["n0", "n1"], [])])
def test_ready_that_flaps_is_a_fault_unless_the_rack_does_it(nodes, held):
    world = heeding(DOWN, FLAPPING)
    for _ in range(5):
        go_down(world, *nodes)
        world.wait(60)
        come_back(world, *nodes)
    assert world.held == held


@pytest.mark.parametrize("asked_for", [False, True])
def test_three_reboots_that_nobody_asked_for_are_a_kernel_fault(asked_for):
    world = heeding(KERNEL)
    for boot in "abc":
        assert not world.view("n0")
        go_down(world, "n0", shutting_down=asked_for)
        come_back(world, "n0", boot_id=boot)
        world.wait(3600)
    assert world.held == ([] if asked_for else ["n0"])
