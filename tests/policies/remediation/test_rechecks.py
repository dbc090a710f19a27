"""A fault that passes while its node waits."""

from dataclasses import replace

import pytest

from nodeward.model.fields import DAY
from nodeward.model.incidents import Phase, Verb
from nodeward.model.nodes import Gpus, Hold
from nodeward.model.protocol import StartActivity
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import HEAL, ISOLATE, RESTART_PLUGIN, Step
from nodeward.policies.coordinator import gates
from nodeward.policies.drain.pods import Pod
from nodeward.policies.remediation.activities import Outcome, Result
from tests.builders import LOST, NVLINK
from tests.policies.remediation.workflow import START, Workflow, seen
from tests.policies.site import Site

LEVEL = [replace(seen(LOST), latched=False)]
PAUSED = Reason("PoolPaused", pool="gpu")


def reads(flow, *, gone):
    flow.end("readAgain", Result.DONE if gone else Result.FAILED)
    return flow


def draining(**more):
    return reads(Workflow(due=LEVEL, **more), gone=False)


@pytest.mark.parametrize("runbook", [{}, {"runbook": ISOLATE}])
def test_a_fault_that_fresh_readings_lack_gets_no_eviction_and_no_ticket(runbook):
    flow = reads(Workflow(due=LEVEL, **runbook), gone=True)
    flow.end("verify", boot_id="b")
    flow.end("uncordon")
    assert (flow.progress.phase, flow.tickets, flow.remedies) == (Phase.CLOSED, [], [])


def test_readings_that_verification_has_contradicted_are_not_asked_again():
    flow = reads(Workflow(ISOLATE, due=LEVEL), gone=True)
    flow.end("verify", Result.FAILED)
    assert (len(flow.tickets), flow.doing) == (1, ["drain"])


def test_after_a_long_pause_the_fault_is_read_again():
    flow = draining()
    flow.end("drain", Result.REFUSED, reason=PAUSED)
    flow.wait(DAY)
    flow.assign(permit=2)
    assert flow.doing == ["readAgain"]


@pytest.mark.parametrize("disrupted", [False, True])
def test_an_alert_that_resolves_in_mid_drain_spares_the_jobs_that_are_left(disrupted):
    flow = draining()
    flow.assign(due=[])
    assert flow.doing == ["drain"]
    flow.end("drain", Result.REFUSED, reason=PAUSED, disrupted=disrupted)
    flow.wait(1)
    assert flow.doing == ["verify"]


def test_a_retry_of_a_blocked_drain_evicts_nothing_for_a_fault_that_has_cleared():
    flow = draining()
    flow.end("drain", Result.FAILED)
    assert flow.progress.phase is Phase.NEEDS_PERSON
    flow.assign(Verb.RETRY, due=[], permit=2)
    assert flow.doing == ["verify"]


def test_an_idle_node_is_not_rebooted_for_a_fault_that_cleared_before_the_approval():
    flow = draining(approve=[Step.REBOOT])
    flow.end("drain")
    flow.assign(due=[])
    assert (flow.doing, flow.progress.approval) == (["verify"], None)


def test_an_alert_that_resolves_because_the_jobs_have_left_does_not_stop_the_reboot():
    flow = draining()
    flow.assign(due=[])
    flow.end("drain", disrupted=True)
    assert flow.doing == ["reboot"]
    assert next(iter(flow.running.values())).input.target.committed


def test_an_alert_that_resolves_while_the_machine_is_down_does_not_stop_the_ladder():
    flow = draining().reach("awaitBoot")
    flow.assign(due=[])
    flow.end("awaitBoot", Result.FAILED)
    assert flow.reach("reboot").remedies == [Step.REBOOT, Step.POWER_CYCLE]


def test_a_failed_verification_of_a_cleared_fault_ends_in_a_ticket():
    flow = draining(approve=[Step.REBOOT])
    flow.end("drain")
    flow.assign(due=[])
    flow.end("verify", Result.FAILED)
    assert (flow.progress.phase, len(flow.tickets)) == (Phase.AWAITING_REPAIR, 1)


@pytest.mark.parametrize("runbook", [HEAL, ISOLATE])
def test_no_ticket_and_no_eviction_while_the_fault_cannot_be_read_again(runbook):
    flow = Workflow(runbook, due=LEVEL)
    flow.end("readAgain", Result.REFUSED, detail="no answer")
    assert (flow.doing, flow.tickets, flow.progress.reason.code) == ([], [], "PrometheusDown")
    flow.assign(permit=2)
    flow.wait(5)
    reads(flow, gone=False)
    assert flow.doing == ["drain"] or flow.tickets


def test_a_milder_fault_gets_its_own_remedy_once_the_worse_one_has_resolved():
    runbooks = {LOST: HEAL, NVLINK: RESTART_PLUGIN}
    flow = Workflow(due=[*LEVEL, seen(NVLINK)], runbooks=runbooks, permit=0)
    flow.assign(due=[seen(NVLINK)])
    flow.assign(permit=1)
    assert flow.doing == ["restartDevicePlugin"]


def test_a_boot_that_a_step_finds_late_does_not_explain_a_fault_of_that_boot():
    flow = Workflow()
    flow.end("drain", Result.REFUSED, reason=PAUSED, disrupted=True)
    flow.wait(1200)
    again = replace(seen(LOST, flow.now - 500), xid="79")
    flow.assign(permit=2, current_boot="b2", booted_at=flow.now - 1000, due=[seen(LOST), again])
    flow.end("drain", Result.BOOTED, boot_id="b2")
    assert "verify" not in flow.doing


def test_an_xid_of_the_technicians_boot_fails_the_first_repaired_and_not_the_second():
    flow = Workflow(ISOLATE).reach("drain")
    flow.end("drain")
    flow.wait(1200)
    due = [seen(LOST), replace(seen(LOST, flow.now - 500), xid="79")]
    flow.assign(Verb.REPAIRED, current_boot="b2", booted_at=flow.now - 1000, due=due)
    assert (flow.doing, flow.progress.phase) == ([], Phase.AWAITING_REPAIR)
    flow.assign(Verb.REPAIRED)
    assert flow.doing == ["verify"]


def test_a_fault_that_is_not_due_does_not_revive_one_that_readings_have_shown_gone():
    flow = reads(Workflow(due=LEVEL, runbooks={LOST: HEAL, NVLINK: HEAL}), gone=True)
    flow.assign(not_due=[replace(seen(NVLINK, flow.now + 1), latched=False)])
    assert (flow.doing, flow.progress.reason.code) == ([], "AwaitingResolve")
    flow.assign(not_due=[])
    assert flow.doing == ["verify"]


@pytest.mark.parametrize("result", [Result.DONE, Result.FAILED, Result.REFUSED])
def test_a_drain_long_after_the_ticket_waits_only_if_readings_show_the_fault_gone(result):
    flow = reads(Workflow(ISOLATE, due=LEVEL, permit=0), gone=False)
    flow.wait(DAY)
    flow.assign(permit=1)
    flow.end("readAgain", result)
    if result is Result.DONE:
        assert (flow.doing, flow.progress.reason.code) == ([], "FaultCleared")
        assert flow.progress.returned_permit == 1
        flow.wait(DAY)
        flow.assign(permit=2)
        reads(flow, gone=False)
    assert flow.doing == ["drain"]


@pytest.mark.parametrize(("runbook", "doing"), [(HEAL, "verify"), (ISOLATE, "drain")])
def test_an_xid_that_a_boot_has_cleared_keeps_no_other_fault_from_being_read(runbook, doing):
    due = [*LEVEL, replace(seen(NVLINK), xid="119")]
    flow = Workflow(due=due, runbooks={LOST: ISOLATE, NVLINK: runbook}, booted_at=START + 0.5)
    if runbook is HEAL:
        reads(flow, gone=True)
    assert flow.doing == [doing]


@pytest.mark.parametrize("is_event", [False, True])
def test_a_fault_that_is_not_due_keeps_up_no_drain_for_one_that_has_passed(is_event):
    young = replace(seen(NVLINK), latched=is_event)
    flow = Workflow(due=LEVEL, not_due=[young], runbooks={LOST: HEAL, NVLINK: HEAL})
    assert [asked.fault for asked in flow.given(StartActivity)[-1].input] == [LOST]
    reads(flow, gone=True)
    assert (flow.doing, flow.progress.reason.code) == ([], "AwaitingResolve")
    flow.assign(due=[*LEVEL, young], not_due=[])
    assert flow.doing == ["drain" if is_event else "readAgain"]


@pytest.mark.parametrize("gone", [False, True])
@pytest.mark.parametrize(
    ("step", "drain"), [(Step.REBOOT, Result.DONE), (Step.FORCE_DRAIN, Result.FAILED)]
)
def test_a_step_that_comes_long_after_the_drain_reads_the_fault_again(step, drain, gone):
    flow = draining(approve=[step])
    flow.end("drain", drain, pods=[Pod("ml", "job", "uid")])
    flow.wait(600)
    flow.assign(Verb.APPROVE, flow.progress.approval.id, permit=2)
    assert reads(flow, gone=gone).doing == ["verify" if gone else step]


def test_a_remedy_with_no_drain_reads_the_fault_again():
    assert reads(Workflow(RESTART_PLUGIN, due=LEVEL), gone=True).doing == ["verify"]


def test_a_reboot_that_may_have_been_sent_is_not_dropped_for_a_reading():
    flow = draining()
    flow.end("drain")
    flow.now += 120
    flow.end("reboot", error="the worker died", interrupted=True)
    assert flow.doing == ["reboot"]


def test_a_reading_is_out_of_date_once_a_fault_that_it_may_have_shown_resolves():
    other = replace(seen(NVLINK), latched=False)
    flow = Workflow(due=[*LEVEL, other], runbooks={LOST: ISOLATE, NVLINK: HEAL}, permit=0)
    reads(flow, gone=False).assign(due=[other], permit=1)
    assert flow.doing == ["readAgain"]


@pytest.mark.parametrize(("runbook", "doing"), [(HEAL, ["verify"]), (ISOLATE, [])])
def test_xids_of_an_earlier_boot_evict_no_job_once_the_other_faults_have_resolved(runbook, doing):
    xid, runbooks = replace(seen(NVLINK), xid="119"), {LOST: runbook, NVLINK: HEAL}
    flow = Workflow(due=[*LEVEL, xid], runbooks=runbooks, booted_at=START + 0.5, permit=0)
    if runbook is ISOLATE:
        reads(flow, gone=False)
    flow.assign(due=[xid], permit=1)
    assert flow.doing == doing
    if runbook is HEAL:
        flow.end("verify", Result.FAILED)
        assert flow.doing == ["drain"]


@pytest.mark.parametrize(
    ("result", "doing"), [(Result.UNKNOWN, "readAgain"), (Result.FAILED, "drain")]
)
def test_a_verification_that_could_not_tell_does_not_bar_the_drains_reading(result, doing):
    flow = reads(Workflow(ISOLATE, due=LEVEL), gone=True)
    flow.wait(600)
    flow.end("verify", result)
    assert (len(flow.tickets), flow.doing) == (1, [doing])


def test_a_fault_last_read_as_gone_evicts_nothing_while_prometheus_is_down():
    flow = reads(Workflow(ISOLATE, due=LEVEL), gone=True)
    flow.wait(600)
    flow.end("verify", Result.UNKNOWN)
    flow.end("readAgain", Result.REFUSED)
    assert (len(flow.tickets), flow.doing, flow.progress.reason.code) == (1, [], "PrometheusDown")


def test_a_ticket_for_a_fault_read_as_gone_beside_a_real_one_evicts_nothing_unread():
    due = [*LEVEL, replace(seen(NVLINK), latched=False)]
    flow = Workflow(due=due, runbooks={LOST: ISOLATE, NVLINK: HEAL}, permit=0)
    flow.end("readAgain", Result.FAILED, gone=[LOST])
    flow.wait(DAY)
    flow.assign(due=LEVEL, permit=1)
    flow.end("readAgain", Result.REFUSED)
    assert (len(flow.tickets), flow.doing, flow.progress.reason.code) == (1, [], "PrometheusDown")


@pytest.mark.parametrize(("shown", "doing"), [(LOST, "drain"), (NVLINK, "readAgain")])
def test_a_verification_that_another_fault_fails_confirms_none_that_is_due(shown, doing):
    flow = reads(Workflow(due=LEVEL), gone=True)
    flow.end("verify", Result.FAILED, shown=shown)
    assert flow.doing == [doing]


def test_a_node_that_keeps_failing_for_a_fault_with_no_alert_goes_to_a_person_undrained():
    flow = Workflow(due=LEVEL)
    for _ in range(10):
        if flow.doing == ["readAgain"]:
            reads(flow, gone=True)
        if flow.doing == ["verify"]:
            flow.end("verify", Result.FAILED, shown=NVLINK)
    assert (len(flow.tickets), flow.doing) == (1, [])
    assert "drain" not in [one.name for one in flow.given(StartActivity)]


def test_an_xid_after_a_boot_that_was_found_late_is_not_put_down_to_that_boot():
    hold = Hold("i", [LOST], START - 600, "b", Gpus())
    flow = Workflow(hold=hold)
    flow.assign(current_boot="b2", booted_at=START - 300)
    flow.end("drain", Result.BOOTED, boot_id="b2")
    assert flow.doing == ["drain"]


def test_an_xid_after_a_boot_with_no_date_is_not_put_down_to_that_boot():
    flow = Workflow(due=[], current_boot="b2", runbooks={LOST: HEAL, NVLINK: HEAL})
    assert flow.doing == ["verify"]
    flow.wait(10)
    xid = replace(seen(NVLINK, since=flow.now - 1), xid="119")
    flow.assign(not_due=[xid], permit=0)
    assert flow.doing == []
    flow.wait(50)
    flow.assign(due=[xid], not_due=[], permit=2)
    assert flow.doing == ["drain"]


def test_a_drain_stops_when_only_faults_that_were_read_as_gone_are_left():
    site = Site(1, setup={"has_metrics": True})
    site.fire("n0", fault=NVLINK)
    real = site.fire("n0")
    site.busy.add("n0")
    site.reading = Outcome(Result.FAILED, gone=[NVLINK])
    site.run(until=lambda: site.doing("n0") == "drain")
    (drain,) = site.running["n0"].values()
    asked = drain.input.target.clearance_for(Step.DRAIN)
    assert gates.clear(site.state, asked, site.now) is None
    site.resolve(*real)
    assert gates.clear(site.state, asked, site.now).code == "ReadingTooOld"


def test_a_verification_is_out_of_date_once_a_fault_that_may_have_failed_it_resolves():
    other = replace(seen(NVLINK), latched=False)
    flow = Workflow(due=[*LEVEL, other], runbooks={LOST: HEAL, NVLINK: HEAL})
    reads(flow, gone=True).assign(permit=0)
    flow.end("verify", Result.FAILED)
    flow.assign(due=[other], permit=2)
    assert flow.doing == ["readAgain"]


def test_a_drain_that_starts_late_is_told_when_its_reading_is_out_of_date():
    flow = draining(has_metrics=True)
    assert flow.given(StartActivity)[-1].input.begin_by == flow.now + 60
    flow.now += 120
    flow.end("drain", Result.REFUSED, reason=Reason("ReadingTooOld"))
    flow.wait(1)
    flow.assign(permit=2)
    assert flow.doing == ["readAgain"]


def test_a_drain_for_an_event_rests_on_no_reading():
    assert Workflow(has_metrics=True).given(StartActivity)[-1].input.begin_by == 0


def test_a_new_fault_after_a_passed_verification_is_read_again():
    runbooks = {LOST: RESTART_PLUGIN, NVLINK: HEAL}
    flow = reads(Workflow(due=LEVEL, runbooks=runbooks), gone=True)
    flow.assign(due=[])
    flow.end("verify", Result.FAILED)
    flow.assign(Verb.REPAIRED, approve=[Step.UNCORDON])
    flow.end("verify", boot_id="b")
    flow.wait(100)
    flow.assign(due=[replace(seen(NVLINK, flow.now), latched=False)], permit=2)
    assert flow.doing == ["readAgain"]


@pytest.mark.parametrize("has_metrics", [False, True])
def test_only_a_reading_with_no_prometheus_to_wait_for_skips_the_task_queue(has_metrics):
    flow = draining(has_metrics=has_metrics)
    flow.end("drain")
    local = [one.name for one in flow.given(StartActivity) if one.local]
    assert local == ([] if has_metrics else ["readAgain", "collectEvidence"])
