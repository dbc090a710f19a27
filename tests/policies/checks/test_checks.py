from dataclasses import replace

import pytest
from pydantic import ValidationError

from nodeward.model.fields import DAY, HOUR, MINUTE
from nodeward.model.incidents import Phase, Verb
from nodeward.model.nodes import GPU, Gpus
from nodeward.policies.remediation.activities import Result
from nodeward.policies.spec.policy import Spec
from nodeward.views.sentences import text
from tests.builders import LOST, spec
from tests.policies.checks.fleet import EIGHT, NCCL, Fleet

DIAG = {"name": "diag", "image": "dcgm"}
NEW, WEEKLY = NCCL | {"newNodes": True}, NCCL | {"every": "7d"}
ROOMY = {"nodeHealingPolicy": {"maxUnavailable": "100%"}}
FOUR = ["a", "b", "c", "d"]


def steps(fleet, node):
    return [activity for name, activity in fleet.started if name == node]


def test_a_node_runs_each_check_in_turn_and_nothing_is_evicted():
    fleet = Fleet(NCCL, DIAG, nodes=3, verify={"test": {"image": "dcgm"}})
    assert fleet.test("n0").accepted
    for check in ("verify", "nccl", "diag"):
        assert (fleet.held, fleet.asked("n0").check) == (["n0"], check)
        fleet.end("n0")
    assert steps(fleet, "n0") == ["testNode", "cleanUp"] * 3 + ["uncordon"]
    assert (fleet.held, fleet.state.spend) == ([], {})


@pytest.mark.parametrize(
    ("given", "check", "said"),
    [
        ({"runs_checks": False}, "", "need Kubernetes"),
        ({}, "ncl", 'no check "ncl". It has: nccl'),
        ({"dryRun": True}, "", "dry run"),
    ],
)
def test_a_command_that_cannot_be_obeyed_says_why(given, check, said):
    fleet = Fleet(NCCL, nodes=3, **given)
    answer = fleet.test("n0", check=check)
    assert (answer.accepted, fleet.held) == (False, [])
    assert said in text(answer.reason)


def test_it_says_that_it_waits_for_jobs_and_gives_up_in_the_end():
    fleet = Fleet(NCCL, nodes=3)
    fleet.test("n0")
    fleet.end("n0", Result.NOT_EMPTY, "ml/train still holds GPUs")
    assert "a check evicts nothing: ml/train" in fleet.waiting_for("n0")
    fleet.end("n0", activity="awaitIdle")
    fleet.end("n0", Result.NOT_EMPTY)
    fleet.end("n0", Result.NOT_EMPTY, activity="awaitIdle")
    assert (fleet.held, fleet.opened) == ([], [])


def test_a_failure_is_a_fault_and_the_repair_must_pass_that_check():
    fleet = Fleet(DIAG, NCCL, nodes=3)
    fleet.test("n0", check="nccl")
    fleet.end("n0", Result.FAILED, "NCCL WARN")
    assert (fleet.opened, fleet.view("n0").phase) == (["n0"], Phase.AWAITING_REPAIR)
    assert fleet.machines["n0"].state.faults["CheckFailed"].summary == "the check nccl: NCCL WARN"
    for result, held in ((Result.FAILED, ["n0"]), (Result.UNKNOWN, ["n0"]), (Result.DONE, [])):
        fleet.ask(Verb.REPAIRED, "n0")
        assert fleet.asked("n0").check == "nccl"
        fleet.end("n0", result)
        assert (fleet.held, fleet.doing()) == (held, [])
    assert "reboot" not in steps(fleet, "n0")


def test_the_released_test_fails_a_node_that_a_person_has_it_run_on():
    fleet = Fleet(nodes=3, verify={"test": {"image": "dcgm"}})
    fleet.test("n0")
    fleet.end("n0", Result.FAILED)
    assert (fleet.held, fleet.opened, "drain" in steps(fleet, "n0")) == (["n0"], ["n0"], True)


def test_a_policy_may_only_report_a_failure():
    listed = [{"type": "CheckFailed", "enableHealing": False}]
    fleet = Fleet(NEW, nodes=3, unhealthyConditions=listed)
    fleet.join("a")
    fleet.get_ready("a")
    fleet.end("a", Result.FAILED)
    assert (fleet.held, fleet.opened, fleet.view("a").faults) == ([], [], ["CheckFailed"])


def test_one_low_figure_is_not_enough():
    fleet = Fleet(NCCL, nodes=5, **ROOMY)
    for node, second in (("n0", Result.DONE), ("n1", Result.SLOW)):
        fleet.test(node)
        fleet.end(node, Result.SLOW)
        fleet.end(node, second)
    assert (fleet.held, fleet.opened) == (["n1"], ["n1"])


def test_a_new_node_takes_no_job_untested():
    fleet = Fleet(NEW, nodes=3)
    fleet.join("a", tainted=True)
    fleet.get_ready("a")
    fleet.end("a", Result.UNKNOWN, "no such template")
    assert (fleet.held, fleet.opened) == (["a"], ["a"])


def test_a_check_that_cannot_run_keeps_no_serving_node_out_and_shows_until_it_can():
    fleet = Fleet(NEW, nodes=3)
    fleet.test("n1")
    fleet.end("n1", Result.UNKNOWN, "no such template")
    assert (fleet.held, fleet.opened) == ([], [])
    assert "no such template" in fleet.status().warnings[0]
    fleet.test("n0")
    fleet.end("n0")
    assert fleet.status().warnings == []


def test_the_fault_chooses_the_checks_after_its_repair():
    fleet = Fleet(DIAG | {"after": ["GPUNvlinkError"]}, NCCL | {"after": [LOST]}, nodes=3)
    fleet.fire("n0", ago=HOUR, xid="79")
    assert fleet.asked("n0").check == "nccl"
    fleet.end("n0")
    assert steps(fleet, "n0")[-5:] == ["verify", "testNode", "cleanUp", "verify", "uncordon"]


def test_a_failure_after_a_repair_climbs_no_rung():
    fleet = Fleet(NCCL | {"after": [LOST]}, nodes=3)
    fleet.fire("n0", ago=HOUR, xid="79")
    fleet.end("n0", Result.FAILED)
    assert (fleet.opened, steps(fleet, "n0").count("reboot")) == (["n0"], 1)


def test_new_nodes_are_held_beyond_the_limit_and_leave_room_for_a_fault():
    fleet = Fleet(NEW, nodes=3, nodeHealingPolicy={"maxUnavailable": "1"})
    fleet.change("n1", cordoned=True)
    fleet.join(*FOUR)
    assert fleet.held == fleet.doing("awaitGpus") == FOUR
    assert fleet.status().pools[0].nodes == 3
    fleet.change("n1", cordoned=False)
    fleet.fire("n0")
    assert "reboot" in steps(fleet, "n0")


def test_a_new_node_is_checked_once_with_the_gpus_that_it_came_to_offer():
    fleet = Fleet(NEW, nodes=3)
    fleet.join("a")
    fleet.get_ready("a")
    assert fleet.asked("a").gpus == EIGHT
    fleet.end("a")
    fleet.wait(MINUTE)
    assert (fleet.held, fleet.state.incidents) == ([], {})


def test_a_joining_node_has_no_fault():
    fleet = Fleet(NEW, nodes=3, unhealthyConditions=[{"type": "GPUAllocatableLow"}])
    fleet.pause()
    fleet.join("a", tainted=True)
    fleet.change("a", ready=True, whole_gpus=Gpus({GPU: 8}, 8))
    fleet.wait(2 * HOUR)
    assert (fleet.held, fleet.view("a").faults) == ([], ["NewNode"])
    fleet.pause(False)
    assert fleet.doing("awaitGpus") == ["a"]


def test_nodes_that_were_there_first_are_not_new():
    fleet = Fleet(NCCL, nodes=3)
    fleet.join("a")
    fleet.set_policies(gpu=spec(checks=[NEW]))
    fleet.join("b")
    assert fleet.held == ["b"]


def test_a_node_that_could_not_be_held_at_first_is_not_held_later():
    fleet = Fleet(NEW, nodes=3)
    fleet.pause()
    fleet.join("a")
    fleet.wait(2 * HOUR)
    fleet.pause(False)
    assert fleet.held == []


def test_the_startup_taint_goes_even_with_no_check():
    fleet = Fleet(nodes=3)
    fleet.join("a", tainted=True)
    fleet.get_ready("a")
    assert fleet.inventory.nodes["a"].taints == ()


def test_a_new_node_is_still_checked_after_a_loss_of_the_records():
    fleet = Fleet(NEW, nodes=3)
    fleet.join("a")
    fleet.machines, fleet.running = {}, {}
    fleet.take_up(type(fleet.state)("lab"))
    fleet.settle()
    fleet.get_ready("a")
    assert fleet.doing() == ["a"]


def test_a_check_that_fails_everywhere_stops_with_one_ticket_and_goes_on_after_a_resume():
    fleet = Fleet(NEW, nodes=3)
    fleet.join(*FOUR)
    fleet.get_ready(*FOUR)
    for node in FOUR:
        fleet.end(node, Result.FAILED)
    assert (fleet.held, fleet.opened, fleet.doing(), len(fleet.tickets)) == (FOUR, [], [], 1)
    assert "nccl fails on many nodes" in fleet.status().warnings[0]
    fleet.pause(False)
    for node in FOUR:
        fleet.end(node)
    assert (fleet.held, fleet.status().warnings) == ([], [])


def test_a_driver_that_never_comes_is_judged_as_a_check_is():
    fleet = Fleet(NEW, nodes=3)
    fleet.join(*FOUR)
    fleet.get_ready(*FOUR, lacks="it offers no GPU")
    assert (fleet.held, fleet.opened, fleet.running, len(fleet.tickets)) == (FOUR, [], {}, 1)


@pytest.mark.parametrize("then", ["another passes", "time is up"])
def test_a_failure_waits_to_see_how_the_others_do(then):
    fleet = Fleet(NCCL, nodes=5, **ROOMY)
    fleet.test("n0", "n1", "n2")
    fleet.end("n0", Result.FAILED)
    assert (fleet.opened, fleet.view("n0").reason) == ([], "AwaitingOtherChecks")
    fleet.end("n1") if then == "another passes" else fleet.wait(5 * MINUTE)
    assert fleet.opened == ["n0"]


def test_nodes_that_were_serving_go_back_when_the_check_is_suspect():
    fleet = Fleet(WEEKLY, nodes=6, maxPeriodicChecks="4", **ROOMY)
    for node in fleet.doing():
        fleet.end(node, Result.FAILED)
    fleet.wait(HOUR)
    assert (fleet.held, fleet.opened) == ([], [])
    fleet.pause(False)
    assert len(fleet.doing()) == 2


def test_periodic_checks_keep_to_their_cap_and_their_interval():
    fleet, order = Fleet(WEEKLY, nodes=3), []
    for _ in range(4):
        assert len(fleet.held) <= 1
        order += fleet.held
        for node in fleet.held:
            assert fleet.asked(node).gives_way
            fleet.end(node)
        fleet.wait(MINUTE)
    assert sorted(order) == fleet.nodes
    fleet.wait(DAY)
    assert fleet.state.histories == {}
    fleet.wait(6 * DAY)
    assert len(fleet.doing()) == 1


def test_a_periodic_check_that_gives_way_releases_the_node_at_once():
    fleet = Fleet(WEEKLY, DIAG | {"every": "1d"}, nodes=3)
    (node,) = fleet.doing()
    fleet.busy = {*fleet.nodes}
    fleet.end(node, Result.NOT_EMPTY, "ml/train waits for GPUs")
    assert (fleet.held, steps(fleet, node)) == ([], ["testNode", "cleanUp", "uncordon"])


def test_no_periodic_check_takes_the_last_of_the_room():
    fleet = Fleet(WEEKLY, nodes=3, nodeHealingPolicy={"maxUnavailable": "1"})
    assert (fleet.held, fleet.state.incidents) == ([], {})


def test_a_fault_ends_a_check():
    fleet = Fleet(NCCL, nodes=3)
    fleet.test("n0")
    fleet.fire("n0", xid="79")
    assert (fleet.doing(), fleet.held, "reboot" in steps(fleet, "n0")) == ([], [], True)


def test_a_serving_node_is_released_with_the_gpus_that_it_had():
    fleet = Fleet(NCCL, nodes=3, verify={"gpus": 8})
    fleet.test("n0")
    state = fleet.machines["n0"].state
    hold = replace(state.assignment.hold, gpus=Gpus({GPU: 7}, 7))
    fleet.state.incidents["n0"].hold = state.assignment.hold = hold
    fleet.state.unsaved.add("n0")
    fleet.save()
    fleet.end("n0", Result.SLOW)
    assert fleet.asked("n0").gpus.resources == {GPU: 7}


@pytest.mark.parametrize(
    ("checks", "said"),
    [
        ([NCCL, NCCL], "nccl more than once"),
        ([NCCL | {"name": "verify"}], "verify more than once"),
        ([NCCL | {"name": "x" * 64}], "63 characters"),
        ([NCCL | {"after": ["GPULost"]}], "not a fault type"),
        ([NCCL | {"image": "dcgm"}], "either image"),
    ],
)
def test_a_wrong_check_is_refused(checks, said):
    with pytest.raises(ValidationError, match=said):
        Spec.model_validate(spec(checks=checks))
