"""Nodes that are not Ready, and faults that keep coming back."""

import pytest

from nodeward.model.incidents import Phase, Verb
from nodeward.model.nodes import NodeCondition
from nodeward.model.runbooks import Step
from tests.builders import HOT, LOST, PCIE
from tests.policies.coordinator.test_node_faults import offer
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


@pytest.mark.parametrize("verb", [Verb.HEAL, Verb.ABORT])
def test_a_command_for_one_node_of_a_partition_frees_no_other(verb):
    world = heeding(DOWN)
    go_down(world, "n0", "n1")
    world.ask(verb, "n0", fault=DOWN)
    world.wait(600)
    world.wait(600)
    assert "n1" not in world.held


def test_a_fault_that_is_not_yet_due_does_not_open_a_partition():
    world = heeding(DOWN, PCIE)
    go_down(world, "n0", "n1")
    world.wait(600)
    world.fire("n0", fault=PCIE)
    assert not world.held


def test_a_partition_does_not_trip_the_breaker():
    world = heeding(DOWN, breaker={"maxFaulted": 3})
    go_down(world, "n0", "n1", "n2", "n3", "n4")
    world.wait(600)
    assert not world.state.pools["gpu"].tripped


def test_a_site_that_has_alerts_of_its_own_for_it_keeps_to_those():
    own = {"type": DOWN, "matchers": [{"matchLabels": {"alertname": "KubeNodeNotReady"}}]}
    world = World(unhealthyConditions=[own])
    go_down(world, "n0")
    assert not world.view("n0")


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


def test_rare_flaps_and_those_of_a_fault_that_is_ignored_are_nothing():
    listed = [{"type": PCIE}, {"type": FLAPPING}, {"type": HOT, "enableCheck": False}]
    world = World(unhealthyConditions=listed)
    flap(world, 6, every=2 * 3600)
    flap(world, 6, fault=HOT)
    assert not world.view("n0")


def test_flaps_of_a_fault_that_is_only_reported_are_shown_and_not_acted_on():
    world = heeding(PCIE, FLAPPING)
    flap(world, 5, fault=HOT)
    view = world.view("n0")
    assert (view.faults, view.reason, world.held) == ([FLAPPING], "FlapsOnlyReported", [])
    flap(world, 5)
    assert [evidence.key for evidence in world.assignment["n0"].due] == [f"flapping/{PCIE}"]


def test_they_hide_no_missing_gpu():
    world = heeding(LOST, FLAPPING)
    flap(world, 5, fault=HOT)
    offer(world, 7)
    world.wait(300)
    assert world.held == ["n0"]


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


@pytest.mark.parametrize(("apart", "held"), [(300, []), (2 * 3600, ["n0", "n1", "n2"])])
def test_reboots_of_one_node_after_the_other_are_somebodys_work(apart, held):
    world = heeding(KERNEL, nodes=20)
    for boot in "abc":
        for node in ("n0", "n1", "n2"):
            go_down(world, node)
            come_back(world, node, boot_id=boot)
            world.wait(apart)
        world.wait(3600)
    assert world.held == held
