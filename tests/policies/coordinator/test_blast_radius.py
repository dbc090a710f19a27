"""Racks, the cluster, windows, dry runs, maintenance and alarms, on a virtual clock."""

from datetime import datetime

import pytest

from nodeward.model.fields import DAY, HOUR
from nodeward.model.incidents import Verb
from nodeward.model.runbooks import Step
from nodeward.policies.coordinator.pauses import Pause
from nodeward.policies.spec.windows import Window, next_window
from tests.builders import ECC, HOT, LOST, spec
from tests.policies.coordinator.world import World

BY_RACK = {"maxFaulted": "100%", "topology": [{"label": "rack", "maxFaulted": "50%"}]}


def at(text):
    return datetime.fromisoformat(text).timestamp()


def tickets(world):
    return [(event.event, event.title) for event in world.tickets]


def test_limits_per_rack():
    world = World(
        budget={"topology": [{"label": "rack", "maxHealConcurrency": 1, "maxUnavailable": "40%"}]}
    )
    world.fire("n0", "n1", "n2", "n5")
    assert (world.held, world.permitted) == (["n0", "n1", "n5"], ["n0", "n5"])
    assert "maxHealConcurrency is 1 for rack=r0" in world.waiting_for("n1")
    assert "maxUnavailable is 2 for rack=r0" in world.waiting_for("n2")


def test_limits_across_pools_go_by_priority():
    world = World(limits={"maxHealConcurrency": 1, "maxHealNodesPerDay": 2})
    for node in ("n8", "n9"):
        world.label(node, pool="urgent")
    world.set_policies(gpu=spec(), urgent=spec("urgent", rule={"priority": 90}))
    world.fire("n0", "n8", "n9")
    assert world.permitted == ["n8"]
    world.finish("n8")
    world.finish("n9")
    assert "maxHealNodesPerDay is 2 across the cluster" in world.waiting_for("n0")


def test_min_available_protects_a_small_pool_and_raises_the_alarm():
    world = World(3, budget={"minAvailable": 2})
    world.fire("n0", "n1")
    assert (world.held, tickets(world)) == (["n0"], [])
    assert "minAvailable is 2" in world.waiting_for("n1")

    world.wait(world.wake_at - world.now)
    (alarm,) = world.tickets
    assert (alarm.nodes, "minAvailable is 2" in alarm.body) == (["n1"], True)
    assert "cannot be cordoned" in world.status().warnings[0]
    world.finish("n0")
    assert [event for event, _ in tickets(world)] == ["opened", "closed"]


def test_a_cordon_that_keeps_failing_raises_the_alarm():
    world = World()
    world.cordon_error = "Kubernetes answered 403"
    world.fire("n0")
    world.wait(300)
    assert "Kubernetes answered 403" in world.tickets[0].body


def test_a_long_wait_is_reminded_of_daily():
    world = World(budget={"maxHealConcurrency": 0})
    world.fire("n0", "n1")
    for _ in range(2):
        world.wait(DAY)
    assert [event for event, _ in tickets(world)] == ["opened", "updated"]


def test_the_cordons_that_a_resume_lets_through_do_not_trip_the_breaker_again():
    world = World(breaker={"maxFaulted": "30%", "within": "2h"}, budget={"maxHealConcurrency": 0})
    world.fire(*world.nodes[:6])
    world.wait(3600)
    world.events.append(Pause(False, "on-call", "gpu"))
    world.wait(1)
    assert len(world.held) == 6
    assert not [t for t in world.tickets if "cannot be cordoned" in t.title]
    assert "maxHealConcurrency" in world.waiting_for("n0")


def test_the_breaker_sends_one_summary_of_what_the_nodes_share():
    world = World(20, breaker={"maxFaulted": "20%"})
    shared = {"nvidia.com/gpu.product": "H100", "nvidia.com/cuda.driver-version.full": "580.1"}
    for node in world.nodes[:5]:
        world.label(node, **shared)
    for node in world.nodes[10:]:
        world.label(node, pool="not-ours")
    world.fire(*world.nodes[10:])
    assert not tickets(world)

    world.fire(*world.nodes[:5])
    world.fire("n5")
    (summary,) = world.tickets
    for fact in ("5 of 10 nodes", LOST, "rack=r0", "gpu.product=H100", "version.full=580.1"):
        assert fact in summary.body


def test_a_rack_trips_alone_and_a_node_with_its_own_fault_is_still_handled():
    world = World(breaker=BY_RACK)
    heat = [world.alert(node, HOT) for node in ("n0", "n1", "n2", "n3", "n4", "n5")]
    world.send(*heat, world.alert("n4", ECC))
    assert len(world.held) == 6
    assert sorted(world.assignment) == ["n4", "n5"]
    assert tickets(world) == [("opened", f"Facility: {HOT} across rack=r0")]

    world.resolve(*heat)
    assert "repaired --selector rack=r0" in world.waiting_for("n0")
    world.pause(False)
    assert len(world.assignment) == 6


@pytest.mark.parametrize(
    ("now", "opens", "closes"),
    [
        ("2026-03-27T12:00Z", "2026-03-28T21:00Z", "2026-03-29T04:00Z"),
        ("2026-03-29T03:59Z", "2026-03-28T21:00Z", "2026-03-29T04:00Z"),
        ("2026-03-29T04:00Z", "2026-04-04T20:00Z", "2026-04-05T04:00Z"),
    ],
)
def test_a_window_crosses_midnight_and_the_change_of_the_clocks(now, opens, closes):
    night = {"days": ["Sat"], "start": "22:00", "end": "6:00", "timeZone": "Europe/Berlin"}
    assert next_window([Window.model_validate(night)], at(now)) == (at(opens), at(closes))


def test_outside_a_window_a_node_is_cordoned_and_not_disturbed():
    world = World(maintenanceWindows=[{"start": "02:00", "end": "03:00", "timeZone": "Asia/Tokyo"}])
    world.fire("n0")
    assert (world.held, world.permitted) == (["n0"], [])
    assert "(maintenanceWindows) opens at 2027-01-15 17:00:00 UTC" in world.waiting_for("n0")
    world.wait(world.wake_at - world.now)
    assert world.permitted == ["n0"]


def test_a_dry_run_plans_with_the_budgets_and_leaves_nothing_behind():
    budget = {"maxHealConcurrency": 1, "maxUnavailable": 2}
    world = World(dryRun=True, budget=budget, rule={"approve": ["reboot"]})
    first, *_ = world.fire("n0", "n1", "n2", xid="79")
    assert "would cordon, drain, reboot (once approved), verify" in world.waiting_for("n0")
    assert (
        "would cordon, then wait. Waiting for a free slot: maxHealConcurrency"
        in world.waiting_for("n1")
    )
    assert "would wait. Too many nodes are unavailable: maxUnavailable" in world.waiting_for("n2")
    world.wait(HOUR)
    assert not (
        world.held
        or world.assignment
        or world.state.spend
        or world.state.histories
        or tickets(world)
    )

    world.set_policies(renamed=spec(budget=budget))
    assert not world.held
    world.send(first)
    assert world.held == world.permitted == ["n0"]


def test_a_dry_run_plans_no_reboot_for_an_xid_of_an_earlier_boot():
    world = World(dryRun=True)
    world.inventory.boots.recall({"n0": world.now - 60}, world.now)
    world.change("n0")
    world.fire("n0", "n1", xid="79", ago=120)
    assert world.view("n0").reason == "DryRunWouldOnlyVerify"
    assert "reboot," in world.waiting_for("n1")


@pytest.mark.parametrize(("booted", "permitted"), [(True, []), (False, ["n0"])])
def test_an_xid_from_before_a_boot_in_maintenance_is_not_new_after_it(booted, permitted):
    world = World()
    world.pause()
    world.fire("n0", xid="79")
    world.ask(Verb.MAINTENANCE, "n0", seconds=600)
    world.pause(False)
    world.wait(300)
    if booted:
        world.inventory.boots.recall({"n0": world.now}, world.now)
        world.change("n0")
    world.wait(300)
    assert (world.held, world.permitted) == (["n0"], permitted)


def test_a_dry_runs_breaker_shows_opens_no_ticket_and_does_not_outlive_it():
    world = World(dryRun=True, breaker={"maxFaulted": "30%"})
    world.fire(*world.nodes[:5])
    assert "The breaker tripped" in world.waiting_for("n0")
    assert not tickets(world)
    world.set_policies(gpu=spec(breaker={"maxFaulted": "30%"}))
    world.fire("n9")
    assert world.held == ["n9"]


def test_a_dry_run_that_begins_mid_heal_stops_it():
    world = World()
    world.fire("n0")
    world.set_policies(gpu=spec(dryRun=True))
    assert "dry run" in world.clearance("n0", Step.REBOOT)


def test_maintenance_drops_events_and_makes_a_level_last_again():
    world = World(rule={"durationTime": "5m"}, breaker={"maxFaulted": "30%"})
    for node in world.nodes[:6]:
        world.ask(Verb.MAINTENANCE, node, seconds=HOUR)
    events = world.fire(*world.nodes[1:6], xid="79")
    world.fire("n0", "n9")
    world.wait(HOUR)
    assert world.held == ["n9"]
    world.send(*events)
    world.wait(300)
    assert world.held == ["n0", "n9"]


def test_deleting_a_node_gives_its_rack_no_budget_back():
    world = World(budget={"topology": [{"label": "rack", "maxHealNodesPerDay": 1}]})
    world.fire("n0")
    world.inventory.put("n0", None)
    world.fire("n1", "n5")
    assert world.permitted == ["n5"]


def test_a_pause_outlives_its_policy_being_removed_and_put_back():
    world = World()
    world.pause()
    world.set_policies()
    world.set_policies(gpu=spec())
    world.fire("n0")
    assert "paused" in world.waiting_for("n0")


@pytest.mark.parametrize(
    "strand",
    [
        lambda world: world.label("n0", pool="none"),
        lambda world: world.set_policies(other=spec("other")),
        lambda world: world.set_policies(gpu=spec(dryRun=True)),
        lambda world: world.ask(Verb.ABORT, "n0"),
    ],
    ids=["relabelled", "policy-removed", "dry-run", "aborted"],
)
def test_a_held_node_with_no_workflow_is_never_forgotten(strand):
    world = World(budget={"maxHealConcurrency": 0})
    world.fire("n0")
    strand(world)
    world.wait(world.wake_at - world.now)
    assert [event.nodes for event in world.tickets] == [["n0"]]


@pytest.mark.parametrize("held", [False, True])
def test_an_abort_does_not_mute_a_later_fault_of_another_type(held):
    world = World(rule={"durationTime": "1m"})
    world.fire("n0", xid="79", ago=60 * held)
    world.ask(Verb.ABORT, "n0")
    world.change("n0", cordoned=False)
    world.fire("n0", ago=60)
    assert not world.inventory.nodes["n0"].cordoned
    world.fire("n0", fault=ECC, ago=60)
    assert world.inventory.nodes["n0"].cordoned


def test_a_pause_that_comes_before_its_policy_holds():
    world = World()
    world.pause(pool="new")
    world.set_policies(new=spec())
    world.fire("n0")
    assert "paused" in world.waiting_for("n0")


def in_domain(clique, nodes=18, **policy):
    world = World(0, **policy)
    for number in range(nodes):
        world.add(f"n{number}", **{"nvidia.com/gpu.clique": clique})
    return world


@pytest.mark.parametrize(
    ("clique", "budget", "at_once"),
    [
        ("7b968a6d-c8aa-45e1-9e07-e1e51be99c31.1", {}, 2),
        ("7b968a6d.1", {"topology": [{"label": "nvidia.com/gpu.clique"}]}, 4),
        ("00000000-0000-0000-0000-000000000000.0", {}, 4),
    ],
)
def test_an_nvlink_domain_has_limits_of_its_own(clique, budget, at_once):
    world = in_domain(clique, budget=budget)
    world.fire("n0", "n1", "n2", "n3")
    assert len(world.permitted) == at_once


def test_many_faults_in_one_nvlink_domain_are_one_ticket_and_no_reboot():
    world = in_domain("7b968a6d.1")
    world.fire(*(f"n{number}" for number in range(6)))
    assert (len(world.held), world.permitted, len(world.tickets)) == (6, [], 1)
