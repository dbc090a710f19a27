"""Holds that no incident owns, and what is left on the nodes once Temporal's data is lost."""

from dataclasses import replace

import pytest

from nodeward.model.fields import DAY, HOUR
from nodeward.model.incidents import Phase, Verb
from nodeward.model.nodes import Gpus, Hold, NodeCondition
from nodeward.model.runbooks import Step
from nodeward.policies.coordinator.state import State
from tests.builders import ECC, HOT, LOST, PCIE, spec
from tests.policies.coordinator.world import START, World

OLD = Hold("old", [LOST], START - 30 * DAY, "boot", Gpus())


def lose_the_records(world):
    world.now += 60
    world.assignment.clear()
    world.take_up(State("lab"))


@pytest.mark.parametrize("records_lost", [False, True])
def test_a_hold_on_a_node_in_service_is_removed_and_pauses_nothing(records_lost):
    world = World()
    if records_lost:
        lose_the_records(world)
    world.change("n0", hold=OLD)
    world.fire("n1")
    assert world.held == world.permitted == ["n1"]
    assert not world.inventory.nodes["n0"].cordoned
    assert [entry.reason.code for entry in world.audit if entry.node == "n0"] == [
        "StaleHoldRemoved"
    ]


def test_a_dry_run_leaves_an_old_hold_and_going_live_does_not_adopt_it():
    world = World(dryRun=True)
    lose_the_records(world)
    world.change("n0", hold=OLD)
    assert world.held == ["n0"]
    world.change("n0", cordoned=True)
    world.set_policies(gpu=spec())
    world.fire("n0")
    assert (world.view("n0").reason, world.assignment) == ("CordonedByOthers", {})


def test_a_node_that_cordons_and_marks_itself_is_shown_and_left_alone():
    world = World()
    world.change("n0", cordoned=True, hold=OLD)
    assert (world.view("n0").reason, world.view("n0").faults) == ("HoldNotAdopted", [LOST])
    world.fire("n0", "n1", fault=PCIE)
    assert (world.permitted, [*world.assignment]) == (["n1"], ["n1"])


@pytest.mark.parametrize("policies", [{"other": spec("other")}, {"gpu": spec(dryRun=True)}])
def test_after_a_loss_a_held_node_outside_every_live_pool_is_shown_and_can_be_released(policies):
    world = World()
    world.fire("n0", fault=ECC)
    lose_the_records(world)
    world.set_policies(**policies)
    assert (world.view("n0").faults, world.assignment) == ([ECC], {})
    assert world.ask(Verb.REPAIRED, "n0").accepted
    assert [command.verb for command in world.assignment["n0"].commands] == [Verb.REPAIRED]


def test_such_a_node_is_adopted_once_a_policy_selects_it():
    world = World()
    world.fire("n0", fault=ECC)
    lose_the_records(world)
    world.set_policies(other=spec("other"))
    world.set_policies(gpu=spec())
    assert "the record of how much budget was used is missing" in world.waiting_for("n0")


@pytest.mark.parametrize("paused", [False, True])
def test_an_abort_outlives_the_records(paused):
    world = World()
    world.fire("n0")
    world.pause(paused)
    world.ask(Verb.ABORT, "n0")
    lose_the_records(world)
    world.change("n0", boot_id="a technician's")
    world.pause(False)
    assert (world.view("n0").phase, world.assignment) == ("aborted", {})


def test_an_abort_that_was_taken_back_does_not():
    world = World()
    world.fire("n0")
    world.ask(Verb.ABORT, "n0")
    world.ask(Verb.RETRY, "n0")
    world.report("n0", Phase.QUEUED, wants_permit=Step.DRAIN)
    assert world.inventory.nodes["n0"].hold.aborted_by == ""


@pytest.mark.parametrize(("ago", "permitted"), [(HOUR, []), (DAY + HOUR, ["n1"])])
def test_after_a_loss_a_release_within_a_day_shows_that_budget_was_spent(
    ago, permitted, monkeypatch
):
    monkeypatch.setattr("time.time", lambda: START)
    world = World()
    world.change("n0", released_at=START - ago)
    assert not world.status().pools[0].paused
    lose_the_records(world)
    world.fire("n1")
    assert world.permitted == permitted


@pytest.mark.parametrize(("released_after", "paused"), [(3600, True), (60, False)])
def test_a_state_that_has_missed_a_release_pauses_its_pool(released_after, paused, monkeypatch):
    world = World()
    released_at = world.now + released_after
    world.now += 7200
    monkeypatch.setattr("time.time", lambda: world.now)
    world.change("n0", released_at=released_at)
    assert bool(world.state.pools["gpu"].paused) is paused


@pytest.mark.parametrize("fault", [HOT, "NodeNotReady"])
def test_a_cordon_that_a_crash_kept_off_the_record_brings_no_ended_fault_back(fault):
    world = World(unhealthyConditions=[{"type": fault, "durationTime": "5m"}])
    if fault == HOT:
        world.resolve(*world.fire("n0", fault=HOT))
    else:
        world.change("n0", ready=False, conditions=(NodeCondition("Ready", "Unknown"),))
        world.wait(200)
        world.change("n0", ready=True, conditions=())
    world.change("n0", cordoned=True, hold=Hold("lost", [fault], world.now, "boot", Gpus()))
    assert (world.assignment["n0"].incident, world.assignment["n0"].evidence) == ("lost", [])


@pytest.mark.parametrize(("most", "held"), [("2", ["n0", "n1"]), ("1", ["n1"])])
def test_a_node_that_was_released_unrecorded_is_held_again_only_if_there_is_room(most, held):
    world = World()
    world.fire("n0", "n1")
    world.end_workflow("n0")
    world.change("n0", cordoned=False, hold=None)
    world.set_policies(gpu=spec(nodeHealingPolicy={"maxUnavailable": most}))
    world.ask(Verb.RETRY, "n0")
    assert world.held == held
    world.finish("n1")
    assert world.held == ["n0"]


@pytest.mark.parametrize("name", ["gpu", "renamed"])
@pytest.mark.parametrize("was_live", [False, True])
def test_a_dry_run_adopts_only_a_cordon_that_was_written_just_before_it_began(was_live, name):
    world = World(dryRun=not was_live)
    world.cordon_error = "no answer"
    world.fire("n0")
    hold = Hold("lost", [LOST], world.now, "boot", Gpus())
    world.inventory.put("n0", replace(world.inventory.nodes["n0"], cordoned=True, hold=hold))
    world.set_policies(**{name: spec(dryRun=True, approve=["reboot"])})
    world.wait(2 * DAY)
    assert [ticket.nodes for ticket in world.tickets] == [["n0"]] * was_live
