"""When the coordinator is told of a step."""

import pytest

from nodeward.model.incidents import Phase, Verb
from nodeward.model.protocol import Signal
from nodeward.model.reasons import Reason
from nodeward.policies.remediation.activities import Result, StepWaits
from tests.policies.remediation.workflow import Workflow

BLOCKED = Reason("DrainBlocked", detail="a budget")


def reported(flow):
    return [one.input.phase for one in flow.given(Signal)]


@pytest.mark.parametrize(
    ("many", "phases"),
    [(False, [Phase.DRAINING, Phase.REBOOTING, Phase.REBOOTING]), (True, [Phase.REBOOTING])],
)
def test_one_of_many_nodes_reports_only_when_it_waits(many, phases):
    flow = Workflow(is_one_of_many=many).reach("awaitBoot")
    assert reported(flow) == phases
    assert (flow.progress.reason.code, flow.progress.step_waits) == ("AwaitingBoot", True)


def test_one_of_many_nodes_says_what_blocks_its_drain():
    flow = Workflow(is_one_of_many=True)
    flow.tell(StepWaits(flow.machine.state.plan, BLOCKED, "drain"))
    assert (flow.progress.phase, flow.progress.reason) == (Phase.DRAINING, BLOCKED)


def test_one_of_many_nodes_gives_back_its_permit_and_answers_a_command_at_once():
    flow = Workflow(is_one_of_many=True)
    flow.assign(Verb.RETRY)
    assert (flow.doing, flow.progress.last_command) == (["drain"], 2)
    flow.end("drain", Result.REFUSED, reason=Reason("NotCordoned"))
    assert flow.progress.returned_permit == 1


def test_what_an_ended_step_waited_for_is_not_shown_for_the_next():
    flow = Workflow().reach("awaitBoot")
    flow.tell(StepWaits(flow.machine.state.plan, BLOCKED, "drain"))
    assert flow.progress.reason.code == "AwaitingBoot"
