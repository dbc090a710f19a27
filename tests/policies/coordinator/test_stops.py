"""What stops a node that already has its permit."""

from dataclasses import replace

import pytest

from nodeward.model.incidents import Phase, Verb
from nodeward.model.runbooks import Step
from tests.builders import ECC, HOT, LOST, NVLINK
from tests.policies.coordinator.world import World

DESTRUCTIVE = [Step.DRAIN, Step.RESTART_PLUGIN, Step.RESET_GPU, Step.REBOOT, Step.POWER_CYCLE]


def asks_again(world, node, step, **more):
    permit = world.assignment[node].permit
    world.report(node, Phase.QUEUED, returned_permit=permit, wants_permit=step, **more)


@pytest.mark.parametrize("step", DESTRUCTIVE)
def test_a_tripped_breaker_stops_every_step_that_has_not_begun(step):
    world = World(breaker={"maxFaulted": "30%"})
    world.fire("n0")
    assert world.clearance("n0", step) == ""
    world.fire(*world.nodes[1:])
    assert "breaker tripped" in world.clearance("n0", step, committed=True)
    world.pause(False)
    assert world.clearance("n0", step) == ""


def test_a_racks_breaker_stops_its_permitted_nodes_and_no_others():
    world = World(breaker={"maxFaulted": "100%", "topology": [{"label": "rack"}]})
    world.fire("n0", "n5")
    world.fire("n1", fault=NVLINK)
    world.fire("n2", "n3", "n4")
    assert "rack=r0 tripped" in world.clearance("n0", Step.DRAIN)
    assert world.clearance("n1", Step.DRAIN) == world.clearance("n5", Step.DRAIN) == ""
    asks_again(world, "n0", Step.DRAIN)
    assert world.view("n0").reason == "GroupBreakerTripped"


@pytest.mark.parametrize("fault", [NVLINK, HOT])
def test_a_fault_that_clears_after_the_permit_evicts_nothing(fault):
    world = World()
    world.resolve(*world.fire("n0", fault=fault))
    assert "has cleared" in world.clearance("n0", Step.DRAIN)
    asks_again(world, "n0", Step.DRAIN)
    assert world.permitted == []


def test_an_alert_that_resolves_once_the_node_is_emptied_does_not_stop_the_remedy():
    world = World()
    world.resolve(*world.fire("n0"))
    assert world.clearance("n0", Step.REBOOT, committed=True) == ""
    asks_again(world, "n0", Step.REBOOT, committed=True)
    assert world.permitted == ["n0"]


def without_prometheus(world):
    world.node_cache.set_monitoring("Prometheus does not answer")
    world.settle()
    return world


def test_while_prometheus_is_down_a_node_is_cordoned_and_spends_nothing():
    world = without_prometheus(World())
    world.fire("n0")
    assert (world.held, world.permitted, world.state.spend) == (["n0"], [], {})
    assert world.view("n0").reason == "PrometheusDown"
    assert "Prometheus does not answer" in world.status().warnings[0]
    world.node_cache.set_monitoring("")
    world.settle()
    assert (world.permitted, world.status().warnings) == (["n0"], [])


def test_a_permit_from_before_prometheus_went_down_starts_nothing_unless_a_person_asks():
    world = World()
    world.fire("n0")
    assert "Prometheus is down" in world.clearance("n0", Step.DRAIN, metrics_trouble="timed out")
    without_prometheus(world)
    assert "Prometheus is down" in world.clearance("n0", Step.REBOOT)
    world.ask(Verb.HEAL, "n0", fault=LOST)
    assert world.clearance("n0", Step.REBOOT) == ""


def test_jobs_leave_broken_hardware_even_while_prometheus_is_down():
    world = without_prometheus(World())
    world.fire("n0", fault=ECC)
    assert world.clearance("n0", Step.DRAIN) == ""


def test_nothing_is_decided_on_a_broken_watch():
    world = World()
    world.fire("n0")
    world.inventory.trouble = "Kubernetes does not answer"
    world.inventory.put("n0", None)
    world.fire("n1")
    assert (world.held, world.permitted) == ([], ["n0"])
    assert "out of date" in world.clearance("n0", Step.REBOOT)
    assert world.view("n1").reason == "WatchBroken"
    world.inventory.trouble = ""
    world.settle()
    assert world.held == world.permitted == ["n1"]


def test_a_node_that_the_workers_cache_lacks_keeps_its_fault():
    world = World()
    new = world.unlisted["new"] = replace(world.inventory.nodes["n0"], name="new", uid="new")
    world.fire("new", xid="79")
    world.wait(60)
    assert world.view("new").reason == "NodeNotListed"
    world.inventory.put("new", new)
    world.settle()
    assert world.permitted == ["new"]


def test_a_cache_that_still_shows_a_nodes_predecessor_ends_no_incident():
    world = World()
    old = world.inventory.nodes["n0"]
    world.add("n0")
    world.fire("n0", xid="79")
    incident, world.unlisted["n0"] = world.view("n0").id, world.inventory.nodes["n0"]
    world.inventory.put("n0", old)
    world.wait(60)
    world.inventory.put("n0", world.unlisted.pop("n0"))
    world.settle()
    assert (world.view("n0").id, world.clearance("n0", Step.DRAIN)) == (incident, "")
