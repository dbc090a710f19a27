"""A site's own actions among a remediation's steps."""

from dataclasses import replace

import pytest

from nodeward.model.incidents import Phase, Verb
from nodeward.model.protocol import CancelActivity, StartActivity
from nodeward.model.runbooks import HEAL, Runbook, Step
from nodeward.policies.remediation.activities import Result
from tests.builders import ECC, LOST
from tests.policies.remediation.workflow import Workflow, seen

RAN = {"disrupted": True}


def runbook(middle, ladder=None):
    steps = ["cordon", *middle.split(), "verify", "uncordon"]
    return Runbook(name="own", steps=steps, ladder=ladder)


FIRMWARE = runbook("drain flash reboot tune")


def taken(flow):
    started = flow.given(StartActivity)
    names = [
        getattr(c.input, "action", None) or getattr(c.input, "remedy", c.name) for c in started
    ]
    chores = ("collectEvidence", "cleanUp", "awaitBoot", "withdrawReboot", "postTicket", "listJobs")
    return " ".join(n for n, c in zip(names, started, strict=True) if c.name not in chores)


def test_actions_run_before_and_after_the_reboot():
    flow = Workflow(FIRMWARE).reach("runAction")
    assert (flow.progress.phase, flow.progress.committed) == (Phase.RUNNING_ACTION, False)
    flow.end("runAction", **RAN)
    assert flow.progress.committed
    flow.reach("uncordon")
    assert taken(flow) == "drain flash reboot tune verify uncordon"
    assert [c.input.after_boot for c in flow.given(StartActivity) if c.name == "runAction"] == [
        False,
        True,
    ]


def test_an_action_in_the_place_of_a_remedy_is_the_repair_and_has_a_ladder():
    flow = Workflow(runbook("drain fix")).reach("runAction")
    flow.end("runAction", **RAN)
    (verify,) = flow.running.values()
    assert (verify.input.repair.at, verify.input.repair.faults) == (flow.now, [LOST])
    flow.end("verify", Result.FAILED)
    assert taken(flow.reach("reboot")) == "drain fix verify drain reboot"


def test_an_action_needs_its_approval_and_a_permit():
    flow = Workflow(FIRMWARE, approve=[Step("flash")])
    flow.end("drain")
    flow.assign(Verb.APPROVE, flow.progress.approval.id)
    assert (flow.doing, flow.progress.wants_permit) == ([], "flash")
    flow.assign(permit=2)
    assert flow.doing == ["runAction"]


@pytest.mark.parametrize("result", [Result.FAILED, Result.UNKNOWN])
def test_no_worse_fault_cancels_an_action_or_reboots_after_its_failure(result):
    flow = Workflow(FIRMWARE).reach("runAction")
    runbooks = {LOST: FIRMWARE, ECC: runbook("drain powerCycle")}
    flow.assign(due=[seen(LOST), seen(ECC)], runbooks=runbooks, current_boot="b2")
    assert not flow.given(CancelActivity)
    flow.end("runAction", result, detail="bank 2 is blank", **RAN)
    assert (taken(flow), flow.progress.phase) == ("drain flash", Phase.NEEDS_PERSON)
    assert "bank 2 is blank" in flow.tickets[0].body


def test_a_retry_runs_the_failed_action_as_a_new_attempt():
    flow = Workflow(FIRMWARE).reach("runAction")
    flow.end("runAction", Result.FAILED, **RAN)
    flow.assign(Verb.RETRY, attempt=7, permit=2)
    (again,) = flow.running.values()
    assert (again.input.action, again.input.target.attempt) == ("flash", 7)


@pytest.mark.parametrize(("result", "then"), [(Result.FAILED, ["drain"]), (Result.UNKNOWN, [])])
def test_only_a_rung_that_plainly_fails_makes_way_for_the_next(result, then):
    flow = Workflow(runbook("drain reboot", ["reseat", "powerCycle"])).reach("verify")
    flow.end("verify", Result.FAILED)
    flow.reach("runAction").end("runAction", result, **RAN)
    assert flow.doing == then


def test_an_action_that_is_ahead_follows_the_rung_that_boots_the_node():
    flow = Workflow(FIRMWARE).reach("awaitBoot")
    flow.end("awaitBoot", Result.FAILED)
    assert taken(flow.reach("verify")) == "drain flash reboot drain powerCycle tune verify"


@pytest.mark.parametrize("during", ["drain", "runAction", "reboot"])
def test_somebody_elses_reboot_skips_no_action(during):
    flow = Workflow(FIRMWARE).reach(during)
    flow.end(during, Result.BOOTED, boot_id="theirs")
    assert flow.doing == [during]
    assert taken(flow.reach("verify")).endswith("reboot tune verify")


def test_an_action_that_reboots_the_node_is_followed_by_the_other_steps():
    flow = Workflow(FIRMWARE).reach("runAction")
    flow.end("runAction", boot_id="its own", **RAN)
    (reboot,) = flow.running.values()
    assert (reboot.name, reboot.input.target.boot_id) == ("reboot", "its own")
    assert reboot.input.applies == ["flash"]


def test_a_fault_whose_runbook_adds_an_action_takes_over_from_a_plain_heal():
    flow = Workflow(HEAL)
    flow.assign(due=[seen(LOST), seen(ECC)], runbooks={LOST: HEAL, ECC: FIRMWARE})
    assert taken(flow.reach("reboot")).endswith("drain flash reboot")


def test_a_fault_that_clears_before_the_action_is_verified_instead():
    flow = Workflow(runbook("fix"), permit=0, due=[replace(seen(LOST), latched=False)])
    flow.assign(due=[])
    assert flow.doing == ["verify"]


def test_a_runbook_with_an_action_drains_the_whole_node_for_one_gpu():
    def first_step(steps):
        due = [replace(seen(ECC), gpu="3")]
        return Workflow(due=due, runbooks={ECC: runbook(steps)}, gpu_faults=[ECC]).doing

    assert first_step("drain resetGpu") == ["findGpuPods"]
    assert first_step("drain resetGpu tune") == ["drain"]


def test_an_action_runs_before_the_wait_for_a_repair():
    flow = Workflow(runbook("ticket drain lightLed awaitRepair")).reach("runAction")
    flow.end("runAction", **RAN)
    assert (taken(flow), flow.progress.phase) == ("drain lightLed", Phase.AWAITING_REPAIR)
