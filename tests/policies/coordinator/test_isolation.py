"""One node's data raises an exception. It goes to a person, and stops no other node."""

import pytest

from nodeward.model.fields import DAY
from nodeward.model.incidents import Phase, Repair, Verb
from nodeward.model.nodes import Gpus, Hold
from nodeward.model.runbooks import Step
from nodeward.policies.coordinator import (
    alerts,
    assessment,
    commands,
    gates,
    holds,
    remediations,
)
from nodeward.policies.coordinator.state import SCHEMA, State
from nodeward.views.board import Board
from nodeward.views.status import node_view
from nodeward.views.summary import summarise
from tests.builders import LOST
from tests.policies.coordinator.world import START, World


def fire(world):
    world.fire("n0", gpu="bad")


def adopt(world, since=START):
    world.take_up(State("lab"))
    world.change("n0", cordoned=True, hold=Hold("old", [LOST], since, "boot", Gpus()))


def heal(world):
    assert not world.ask(Verb.HEAL, "n0", fault=LOST).accepted


def fire_when_held(world):
    world.fire("n0")
    fire(world)


# The function that raises, for which of its arguments, and how the node gets there.
PLACES = {
    "alert": (alerts, "_evidence", lambda alert, _: alert.node == "n0", fire),
    "adoption": (holds, "add_evidence", lambda _, node, *__: node == "n0", adopt),
    "assessment": (assessment, "_is_acted_on", lambda known, _: known.gpu == "bad", fire),
    "assessment when held": (
        assessment,
        "_is_acted_on",
        lambda known, _: known.gpu == "bad",
        fire_when_held,
    ),
    "admission": (gates, "cordon_gate", lambda _, found, __: found.incident.node == "n0", fire),
    "permit": (gates, "budget_gate", lambda _, found, *__: found.incident.node == "n0", fire),
    "assignment": (
        remediations,
        "repeat_offence",
        lambda _, found: found.incident.node == "n0" and bool(found.due),
        fire,
    ),
    "command": (commands, "add_evidence", lambda _, node, *__: node == "n0", heal),
}


@pytest.fixture(params=PLACES)
def world(request, monkeypatch):
    module, name, is_bad, provoke = PLACES[request.param]
    real = getattr(module, name)

    def raising(*given):
        if is_bad(*given):
            raise ValueError("bad data")
        return real(*given)

    monkeypatch.setattr(module, name, raising)
    world = World(budget={"maxHealConcurrency": 2}, setup={"has_chat": True})
    world.errors = []
    provoke(world)
    return world


def test_it_goes_to_a_person_and_the_others_go_on(world):
    world.fire("n1")
    assert "n1" in world.permitted
    view = world.view("n0")
    assert (view.phase, view.reason) == (Phase.NEEDS_PERSON, "InternalError")
    assert "bad data" in view.waiting_for
    assert Verb.RETRY in view.actions
    assert node_view(world.state, "n0", world.now).incident == view
    assert sum(count.count for count in summarise(Board(world.state), world.now).counts) == 2

    world.restart()
    world.wait(DAY)
    assert [str(error) for error in world.errors] == ["bad data"]
    # A remediation that is told of the alarm opens the ticket itself.
    is_told = "n0" in world.assignment and world.assignment["n0"].alarm
    assert is_told or any("n0" in ticket.nodes for ticket in world.tickets)
    assert world.view("n0").phase is Phase.NEEDS_PERSON
    # Only a workflow that runs may keep its slot, and it is refused every step.
    if "n0" in world.permitted:
        assert world.state.incidents["n0"].running
        assert "bad data" in world.clearance("n0", Step.DRAIN)


def test_it_can_be_retried(world, monkeypatch):
    monkeypatch.undo()
    assert world.ask(Verb.RETRY, "n0").accepted
    world.fire("n0")
    if world.assignment["n0"].commands:
        world.report("n0", Phase.QUEUED, wants_permit=Step.DRAIN)
    assert world.permitted == ["n0"]
    assert world.clearance("n0", Step.DRAIN) == ""


def test_it_can_be_released_while_its_data_is_still_bad(world):
    assert world.ask(Verb.RELEASE, "n0").accepted
    if world.held:
        assert [command.verb for command in world.assignment["n0"].commands] == [Verb.RELEASE]
        world.report("n0", Phase.RELEASING, repair=Repair(world.now, [LOST], by_hand=True))
        assert world.clearance("n0", Step.UNCORDON) == ""
        world.finish("n0")
    assert world.held == world.permitted == []


@pytest.mark.parametrize("world", ["assessment when held"], indirect=True)
def test_it_is_not_uncordoned_until_a_person_says_so(world, monkeypatch):
    world.report("n0", Phase.RELEASING, repair=Repair(world.now, [LOST]))
    assert "bad data" in world.clearance("n0", Step.UNCORDON)
    monkeypatch.undo()
    assert world.ask(Verb.REPAIRED, "n0").accepted
    assert world.clearance("n0", Step.UNCORDON) == ""


@pytest.mark.parametrize("table", ["incidents", "nodes", "histories"])
def test_a_held_node_whose_record_cannot_be_read_keeps_its_hold_and_can_be_released(table):
    world = World()
    world.fire("n0", "n1")
    held_for, other = world.view("n0").id, world.view("n1")
    state, unreadable = SCHEMA.read(world.recorder.records | {f"{table}/n0": '{"uid": 7}'})
    assert list(unreadable) == ["n0"]
    state.give_up_on("n0", unreadable["n0"], world.now)
    world.errors = []
    world.take_up(state)
    world.settle()

    view = world.view("n0")
    assert (view.id, view.phase, view.faults) == (held_for, Phase.NEEDS_PERSON, [LOST])
    assert world.view("n1") == other
    assert world.ask(Verb.RELEASE, "n0").accepted
    assert [command.verb for command in world.assignment["n0"].commands] == [Verb.RELEASE]


def test_a_hold_whose_time_is_in_milliseconds_breaks_neither_a_decision_nor_the_status():
    world = World()
    adopt(world, since=world.now * 1000)
    world.fire("n1")
    assert world.permitted == ["n0", "n1"]
    assert [view.node for view in world.status().incidents] == ["n0", "n1"]
    assert node_view(world.state, "n0", world.now).evidence[0].fault == LOST


def test_a_remediation_that_an_error_keeps_from_its_permit_is_not_forgotten():
    world = World()
    world.errors = []
    world.fire("n0")
    world.state.give_up_on("n0", ValueError("bad data"), world.now)
    world.save()
    returned = world.assignment["n0"].permit
    world.report("n0", Phase.QUEUED, wants_permit=Step.DRAIN, returned_permit=returned)
    world.wait(2 * DAY)
    assert [ticket.nodes for ticket in world.tickets] == [["n0"]]
