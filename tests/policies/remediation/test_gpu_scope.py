"""`scope: gpu`: the other GPUs' jobs end only by a drain of the whole node, under its rules."""

from dataclasses import replace

import pytest
from pydantic import ValidationError

from nodeward.model.cards import Card
from nodeward.model.incidents import Phase, Verb
from nodeward.model.nodes import Gpus, Hold
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import HEAL, ISOLATE, RESET, Step
from nodeward.policies.drain.jobs import Job
from nodeward.policies.drain.one_gpu import OneGpu
from nodeward.policies.remediation.activities import Result
from nodeward.policies.spec.policy import Spec, Verify
from nodeward.views.sentences import text
from tests.builders import ECC, NVLINK, PCIE, spec
from tests.policies.remediation.workflow import START, Workflow, seen

XID = "GPUXIDWarningError"
FAULT = replace(seen(XID), gpu="GPU-a")
FOUND = OneGpu(Card("GPU-a", "00000000:CB:00.0"), {"a": 1}, ["b"])
CORDON = Hold("i", [XID], START, "b", Gpus())
TAINT = replace(CORDON, tainted=FOUND.card)


def start(runbook=RESET, **changes):
    runbooks = {XID: runbook, PCIE: RESET, NVLINK: HEAL, ECC: ISOLATE}
    return Workflow(**{"due": [FAULT], "runbooks": runbooks, "gpu_faults": [XID], **changes})


def reach(flow, name):
    while flow.doing != [name]:
        flow.end(*flow.doing, one_gpu=FOUND, boot_id="b")
    return flow


def scope(flow):
    (started,) = flow.running.values()
    return started.name, "gpu" if started.input.target.one_gpu else "node"


def doubts(flow):
    reasons = [note.reason for note in flow.machine.state.notes if note.reason.code == "WholeNode"]
    assert not any("{" in text(reason) for reason in reasons)
    return [reason.cause.code for reason in reasons]


def test_one_gpu_is_drained_and_reset_and_the_test_leaves_the_other_jobs_alone():
    by_kernel = replace(FAULT, key="logged", gpu="0000:cb:00")
    flow = start(due=[FAULT, by_kernel], verify=Verify(test={"image": "dcgm"}))
    assert scope(reach(flow, "drain")) == ("drain", "gpu")
    assert scope(reach(flow, "resetGpu")) == ("resetGpu", "gpu")
    reach(flow, "testNode").end("testNode", Result.NOT_EMPTY, detail="ns/b still holds GPUs")
    reach(flow, "uncordon")
    assert (flow.remedies, doubts(flow), flow.machine.state.drained) == ([], [], False)


@pytest.mark.parametrize(
    ("due", "doubt"),
    [
        ([replace(FAULT, gpu="")], "NoGpuNamed"),
        ([FAULT, replace(seen(PCIE), gpu="GPU-a")], "FaultOfTheNode"),
        ([replace(FAULT, needs_reboot=True)], "DriverAsksForReboot"),
    ],
)
def test_a_doubt_in_the_evidence(due, doubt):
    flow = start(due=due)
    assert (scope(flow), doubts(flow)) == (("drain", "node"), [doubt])


@pytest.mark.parametrize(
    ("step", "ending", "doubt"),
    [
        ("findGpuPods", {"result": Result.FAILED, "reason": Reason("GpuIsLost")}, "GpuIsLost"),
        ("drain", {"result": Result.HUNG}, "GpuPodsDoNotEnd"),
        ("drain", {"result": Result.STRANDED}, "GpuPodsDoNotEnd"),
        ("resetGpu", {"result": Result.FAILED}, "RemedyOfTheNode"),
        ("verify", {"result": Result.FAILED}, "RemedyOfTheNode"),
    ],
)
def test_a_step_that_fails_leads_to_a_drain_of_the_whole_node(step, ending, doubt):
    flow = reach(start(), step)
    flow.end(step, **ending)
    assert (scope(flow), doubts(flow), flow.remedies) == (("drain", "node"), [doubt], [])


def test_with_no_rung_left_the_node_is_drained_for_its_repair():
    flow = reach(start(RESET.model_copy(update={"ladder": [Step.TICKET]})), "resetGpu")
    flow.end("resetGpu", Result.FAILED)
    assert scope(flow) == ("drain", "node")


@pytest.mark.parametrize(
    ("more", "doubt"),
    [
        (replace(seen(XID, START + 1), gpu="GPU-b"), "SeveralGpus"),
        (replace(seen(PCIE), gpu="GPU-a"), "FaultOfTheNode"),
        (seen(NVLINK), "FaultOfTheNode"),
        (seen(ECC), "FaultOfTheNode"),
    ],
)
def test_a_second_fault_counts_once_it_is_due(more, doubt):
    flow = reach(start(not_due=[more]), "drain")
    assert scope(flow) == ("drain", "gpu")
    flow.assign(due=[FAULT, more], not_due=[])
    if scope(flow) == ("drain", "gpu"):
        flow.end("drain")
    assert (scope(flow), doubts(flow)) == (("drain", "node"), [doubt])


def test_an_approval_for_one_gpu_does_not_cover_the_others():
    flow = reach(start(approve=[Step.DRAIN], by_hand=["listJobs"]), "listJobs")
    # The same Deployment has a replica on every GPU.
    jobs = [Job("ns/ReplicaSet/serve", ["a"], 1, 1, 1)]
    assert scope(flow) == ("listJobs", "gpu")
    while flow.doing:
        flow.end(*flow.doing, jobs=jobs, one_gpu=FOUND)
    flow.assign(Verb.APPROVE, flow.progress.approval.id, permit=2)
    reach(flow, "resetGpu").end("resetGpu", Result.FAILED)
    assert scope(flow) == ("listJobs", "node")
    flow.end("listJobs", jobs=jobs)
    assert (flow.doing, flow.progress.phase) == ([], Phase.AWAITING_APPROVAL)


def test_a_fault_of_one_gpu_does_not_begin_the_nodes_drain_again():
    flow = start(due=[seen(NVLINK)])
    flow.assign(due=[seen(NVLINK), FAULT])
    flow.wait(100)
    flow.end("drain", Result.REFUSED, reason=Reason("NoPermit"))
    flow.assign(permit=2)
    flow.wait(1)
    assert (scope(flow), flow.machine.state.drain_due_at) == (("drain", "node"), START)


def test_an_outage_of_prometheus_is_waited_out_with_no_permit():
    flow = start()
    flow.end("findGpuPods", Result.REFUSED, detail="down")
    assert (flow.progress.reason.code, flow.progress.returned_permit) == ("PrometheusDown", 1)
    flow.wait(5)
    assert (flow.doing, doubts(flow)) == (["findGpuPods"], [])


def test_the_taint_gives_way_to_a_cordon_before_the_reset():
    flow = reach(start(hold=TAINT), "drain")
    assert not flow.progress.needs_cordon
    flow.end("drain")
    assert (flow.doing, flow.progress.needs_cordon) == ([], True)
    flow.assign(hold=CORDON)
    assert flow.doing == ["findGpuPods"]
    assert scope(reach(flow, "resetGpu")) == ("resetGpu", "gpu")


def test_a_drain_of_the_node_waits_for_its_cordon_and_not_for_ever_with_a_permit():
    flow = start(hold=TAINT)
    flow.end("findGpuPods", Result.FAILED, reason=Reason("GpusAreShared"))
    assert (flow.doing, flow.progress.needs_cordon, flow.progress.returned_permit) == ([], True, 0)
    flow.wait(30)
    assert flow.progress.returned_permit == 1
    flow.assign(hold=CORDON, permit=2)
    assert scope(flow) == ("drain", "node")


def test_the_scope_chooses_the_reset_but_never_for_a_fault_that_needs_hardware():
    policy = Spec.model_validate(spec(rules={XID: {"scope": "gpu"}}))
    assert (policy.runbook(XID), policy.runbook(PCIE)) == (RESET, HEAL)
    for rules in ({ECC: {"scope": "gpu"}}, {XID: {"scope": "gpu", "runbook": "heal"}}):
        with pytest.raises(ValidationError, match="its runbook does not reset the GPU"):
            Spec.model_validate(spec(rules=rules))
