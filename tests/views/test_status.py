"""What the status says, to programs and in a terminal."""

import pytest
from pydantic_core import to_json

from nodeward.cli import display
from nodeward.model.incidents import Phase
from nodeward.model.reasons import Reason
from nodeward.model.wording import moment
from nodeward.policies.coordinator import gates
from nodeward.policies.coordinator.assessment import assess
from nodeward.policies.records import adapter
from nodeward.views.models import Status
from nodeward.views.sentences import text
from tests.builders import LOST
from tests.policies.coordinator.world import World


def test_every_incident_has_an_alphanumeric_reason_even_with_nothing_to_wait_for():
    world = World(len(Phase), budget={"maxUnavailable": len(Phase) - 1})
    world.fire(*world.nodes)
    for node, phase in zip(world.held, [p for p in Phase if p is not Phase.CLOSED], strict=True):
        world.report(node, phase)
    reasons = {view["reason"] for view in world.status().model_dump(mode="json")["incidents"]}
    assert {"TooManyUnavailable", "AwaitingRepair", "Releasing"} < reasons
    assert all(reason.isalnum() for reason in reasons)


@pytest.mark.parametrize("incomplete", [[], ["lab"]])
def test_a_terminal_gives_no_all_clear_while_the_incidents_are_out_of_date(incomplete, capsys):
    status = Status(incomplete=incomplete, warnings=["It cannot decide."] * len(incomplete))
    display.show(display.status(status.model_dump(mode="json")))
    shown = capsys.readouterr().out
    assert ("No open incident" in shown) == (not incomplete)
    assert ("It cannot decide." in shown and "lab are unknown" in shown) == bool(incomplete)


def test_a_fault_that_waits_again_after_the_clock_goes_back_says_until_when():
    world = World(rules={LOST: {"durationTime": "1m"}}, budget={"maxUnavailable": "0"})
    world.fire("n0")
    world.wait(60)
    found = assess(world.state, world.state.incidents["n0"], world.now)
    stored = adapter(Reason).validate_json(to_json(gates.lasting(found)))
    assert moment(world.now) in text(stored)


def test_a_reason_that_cannot_be_worded_is_still_shown():
    assert "NodeCooling" in text(Reason("NodeCooling", limit="", value=1, until=None))
