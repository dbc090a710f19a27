"""What verification looks at, what it then says, and how it waits for Prometheus."""

from dataclasses import replace

import pytest

from nodeward.faults.health import expected_gpus
from nodeward.faults.readings import Readings
from nodeward.model.fields import DAY
from nodeward.model.incidents import Phase, Repair
from nodeward.model.nodes import GPU, Gpus, Node, NodeCondition
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import RESET, RESTART_PLUGIN
from nodeward.policies.matching.node_faults import heeded_by
from nodeward.policies.remediation.activities import Result, Target, VerifyInput
from nodeward.policies.remediation.proof import checked, failed_check
from nodeward.policies.spec.policy import Spec
from tests.adapters.test_devices import MIG
from tests.adapters.test_devices import node as offering
from tests.builders import ECC, HOT, LOST, PCIE, spec
from tests.faults.test_readings import BOOT, COOL, NOW, series
from tests.policies.remediation.workflow import START, Workflow, seen

XID_79 = NodeCondition("GPUXIDWarningError", "True", "", "NVRM: Xid (PCI:0000:3b:00): 79, x", 900)
NO_BOOT = {"repair": Repair(BOOT, [LOST])}


def asked(fault=LOST, policy=None, **changes):
    target, repair = Target("n", "uid", "i", "new", NOW, 1), Repair(BOOT, [fault], rebooted=True)
    heeded = heeded_by(Spec.model_validate(spec(**(policy or {}))))
    plain = VerifyInput(target, Gpus({GPU: 1}, 1), [fault], [], repair, 60, [], {}, heeded=heeded)
    return replace(plain, **changes)


def node(*conditions, ready_since=BOOT):
    known = Node("n", "uid", boot_id="new", usable_gpus={GPU: 1})
    return replace(known, conditions=conditions, ready_since=ready_since)


def checks_done(status, since):
    return NodeCondition("GPUChecksDone", status, since=since)


@pytest.mark.parametrize(
    ("given", "shown", "outcome"),
    [
        (asked(), node(XID_79), "failed"),
        (asked(PCIE), node(XID_79), "unknown"),
        (asked(), node(NodeCondition(ECC, "True")), "unknown"),
        (asked(), node(NodeCondition(ECC, "Unknown")), "unknown"),
        (asked(), node(NodeCondition("IBLinkFlapping", "True")), "passed"),
        (asked(policy={"conditionSources": ["eks"]}), node(XID_79), "passed"),
        (asked(**NO_BOOT, first_boot="new"), node(XID_79), "passed"),
        (asked(**NO_BOOT, first_boot="old"), node(XID_79), "failed"),
        (asked(**NO_BOOT, plugin_restarted=True), node(XID_79), "failed"),
        (asked(), node(checks_done("False", BOOT + 5)), "unknown"),
        (asked(), node(checks_done("True", BOOT - 500)), "unknown"),
        (asked(), node(checks_done("True", BOOT + 5)), "passed"),
        (asked(), node(checks_done("True", 105), ready_since=100), "passed"),
    ],
)
def test_every_condition_that_the_policy_heeds_is_checked(given, shown, outcome):
    failed = failed_check(given, shown, None)
    assert outcome == ("passed" if not failed else "unknown" if failed.unknown else "failed")


def test_another_faults_reading_keeps_the_node_out_and_climbs_no_rung():
    readings = Readings([COOL, series("XID_ERRORS", 119)], BOOT, NOW, rebooted=True)
    failed = failed_check(asked(), node(), readings)
    assert (failed.reason, failed.unknown) == (
        "GPUXIDWarningError shows: GPU-0 reports Xid 119",
        True,
    )


@pytest.mark.parametrize(
    ("fault", "end"),
    [
        (HOT, f"1 GPU. They show {HOT} gone."),
        (LOST, f"1 GPU. They show no new Xid for {LOST}."),
        (ECC, f"1 GPU. They show no new Xid for {ECC}."),
        ("RDMALinkDown", "1 GPU. No reading was checked for RDMALinkDown."),
        ("OurOwnFault", "1 GPU. No reading was checked for OurOwnFault."),
    ],
)
def test_it_says_what_was_checked_and_no_more(fault, end):
    said = checked(asked(fault), node(NodeCondition(ECC, "False")), Readings([COOL], BOOT, NOW))
    assert said == (
        f"Verified for 1m: Ready, 1 {GPU}. No new fault shows in the conditions {ECC}. "
        f"Prometheus has fresh readings of {end}"
    )


@pytest.mark.parametrize(
    ("known", "lost", "expected"),
    [
        (offering({GPU: 6}), True, {GPU: 6}),
        (offering({GPU: 6}, offering({})), True, {GPU: 6}),
        (offering({GPU: 7}), False, {GPU: 7}),
        (offering({MIG: 56}, **{"mig-1g.12gb.count": "56"}), True, {MIG: 56}),
        (offering({GPU: 7}), True, {GPU: 8}),
        (offering({GPU: 28}, **{"gpu.replicas": "4"}), True, {GPU: 32}),
        (offering({GPU: 6}, offering({GPU: 8})), False, {GPU: 8}),
        (offering({}), False, {GPU: 8}),
    ],
)
def test_labels_count_only_where_they_may_tell_of_a_lost_card(known, lost, expected):
    assert expected_gpus(known.whole_gpus, None, lost=lost).resources == expected


def verifying(flow):
    (running,) = flow.reach("verify").running.values()
    return running.input


def test_only_a_restart_of_the_plugin_is_treated_as_one():
    flows = Workflow(RESTART_PLUGIN), Workflow(RESET), Workflow()
    assert [verifying(flow).plugin_restarted for flow in flows] == [True, False, False]


def test_an_xid_of_a_boot_that_is_noticed_late_is_not_explained_by_it():
    flow = Workflow(permit=0)
    flow.wait(600)
    flow.assign(current_boot="b2", booted_at=START + 100, due=[seen(LOST), seen(LOST, START + 200)])
    flow.assign(permit=1)
    assert flow.doing == ["drain"]


def test_while_prometheus_is_down_it_waits_with_no_slot_and_then_has_its_whole_time():
    flow = Workflow().reach("verify")
    down = Reason("VerificationAwaitsPrometheus", detail="refused")
    flow.end("verify", Result.REFUSED, reason=down)
    flow.wait(DAY)
    assert (flow.progress.phase, flow.progress.reason) == (Phase.VERIFYING, down)
    assert (flow.progress.returned_permit, flow.tickets, len(flow.remedies)) == (1, [], 1)
    flow.end("verify")
    again = verifying(flow)
    assert not again.prometheus
    assert again.target.deadline == flow.now + flow.assignment.timeouts.verify


@pytest.mark.parametrize(("answer", "tickets"), [(Result.DONE, 1), (Result.REFUSED, 0)])
def test_an_alert_that_still_fires_fails_the_node_only_if_prometheus_answers(answer, tickets):
    flow = Workflow(has_metrics=True).reach("verify")
    flow.assign(not_due=[seen(LOST, flow.now + 1)])
    flow.wait(DAY)
    flow.end("verify", answer)
    assert len(flow.tickets) == tickets
