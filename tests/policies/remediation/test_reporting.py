"""When the coordinator is told of a step."""

from dataclasses import replace

import pytest

from nodeward.model.incidents import Phase, Verb
from nodeward.model.protocol import Signal
from nodeward.model.reasons import Reason
from nodeward.policies.remediation.activities import Result, StepWaits
from tests.builders import LOST
from tests.policies.remediation.workflow import Workflow, seen

BLOCKED = Reason("DrainBlocked", detail="a budget")


def reported(flow):
    return [one.input.phase for one in flow.given(Signal)]


@pytest.mark.parametrize(
    ("many", "phases"),
    [(False, [Phase.REBOOTING, Phase.REBOOTING]), (True, [Phase.REBOOTING])],
)
def test_a_quick_drain_is_not_reported_and_among_many_nodes_nor_is_the_request(many, phases):
    flow = Workflow(is_one_of_many=many).reach("awaitBoot")
    assert reported(flow) == phases
    assert (flow.progress.reason.code, flow.progress.step_waits) == ("AwaitingBoot", True)


@pytest.mark.parametrize("many", [False, True])
def test_a_drain_says_what_blocks_it(many):
    flow = Workflow(is_one_of_many=many)
    flow.tell(StepWaits(flow.machine.state.plan, BLOCKED, "drain"))
    assert (flow.progress.phase, flow.progress.reason) == (Phase.DRAINING, BLOCKED)


def test_a_command_and_a_returned_permit_are_reported_at_once():
    flow = Workflow(is_one_of_many=True)
    flow.assign(Verb.RETRY)
    assert (flow.doing, flow.progress.last_command) == (["drain"], 2)
    flow.end("drain", Result.REFUSED, reason=Reason("NotCordoned"))
    assert flow.progress.returned_permit == 1


def test_a_reading_between_two_steps_is_not_reported():
    flow = Workflow(due=[replace(seen(LOST), latched=False)], by_hand=["collectEvidence"])
    flow.end("readAgain", Result.FAILED)
    flow.end("drain")
    assert (flow.doing, reported(flow)) == (["collectEvidence"], [])


def test_what_an_ended_step_waited_for_is_not_shown_for_the_next():
    flow = Workflow().reach("awaitBoot")
    flow.tell(StepWaits(flow.machine.state.plan, BLOCKED, "drain"))
    assert flow.progress.reason.code == "AwaitingBoot"
