"""A node or a job's owner can write much of its own object."""

import json
from dataclasses import astuple, replace
from types import SimpleNamespace

from hypothesis import strategies as st
from pydantic_core import to_json

from nodeward.activities.checks import due_nodes
from nodeward.adapters.schedulers.kubernetes import devices, notices, objects, pods
from nodeward.config.models import Kubernetes
from nodeward.faults.catalog import CATALOGUE, MONITOR_BROKEN
from nodeward.faults.conditions import MOST_SIGNS, TYPES, read_condition
from nodeward.model.nodes import GPU, NodeCondition
from nodeward.policies.spec.selectors import parse_selector
from tests.faults import test_conditions as said
from tests.fuzz.engine import assert_plain, the_engine, through_temporal
from tests.fuzz.mutations import damaged_json, garbled, odd_text, refilled
from tests.fuzz.running import fuzz

NOW, TIME, SETTINGS = 1_760_000_000, "2026-01-31T12:00:00Z", Kubernetes()
MESSAGES = [
    said.logged(79),
    f"{said.recovery('0x2 (Node Reboot Required)')}\n{said.nvlink(145, 'Fatal')}",
    f"{said.eks_xid(48)}; {said.eks_code(120)}; detected 7 GPUs but 8 are expected",
    said.entry("DCGM_FR_FALLEN_OFF_BUS", "Xid errors found: 79, 94") + said.entry(119),
    said.nic("state DOWN, phys_state Polling"),
    "Expected 8 GPUs but found 7. nvidia-smi has failed (rbd0)",
]
ACTION = {"name": "flash", "attempt": 1, "began": NOW, "until": NOW, "boot_id": "b"}
HOLD = {
    "incident": "18cc251f400",
    "faults": ["GPUDeviceLost"],
    "since": NOW,
    "boot_id": "b",
    "gpus": {"resources": {GPU: 8}, "cards": 8},
    "restore": {"karpenter.sh/do-not-disrupt": None},
    "actions": [ACTION],
}
REBOOT = {"incident": "18cc251f400", "attempt": 1, "rung": 0, "boot_id": "b", "at": NOW}
CARD = {"uuid": said.UUID, "address": "0000:cb:00.0", "index": "3", "pool": "n", "device": "gpu-3"}
CHECK = {"check": "nccl", "verdict": "passed", "at": NOW, "figures": {"busbw/0": 470.5}}
ANNOTATIONS = [
    (objects.HOLD, HOLD),
    (objects.HOLD, HOLD | {"tainted": CARD, "actions": []}),
    (objects.REBOOT, REBOOT),
    (objects.STAND_DOWN, {"labels": ["nvidia.com/gpu.deploy.dcgm"], "until": NOW}),
    (f"{objects.CHECKED}nccl", CHECK),
    (devices.HAMI, [{"id": said.UUID, "count": 10}]),
]
MARKS = {objects.HOLD: "hold", objects.REBOOT: "reboot_intent", objects.STAND_DOWN: "stand_down"}
SWITCHES = {objects.IGNORE: "opted_out", objects.KEEP_CORDONED: "keep_cordoned"}
AWS, GKE = "aws-node-termination-handler/", "cloud.google.com/"
NOTICES = [
    {"labels": {f"{AWS}action": "UncordonAfterReboot", f"{AWS}event-id": "e-1"}, "taints": []},
    {"labels": {}, "taints": [{"key": f"{AWS}scheduled-maintenance", "value": "e-1"}]},
    {
        "labels": {f"{GKE}scheduled-maintenance-time": str(NOW)},
        "taints": [{"key": f"{GKE}impending-node-termination"}],
    },
]


def condition(name, status="True", reason="", message=""):
    times = {"lastTransitionTime": TIME, "lastHeartbeatTime": TIME}
    return {"type": name, "status": status, "reason": reason, "message": message, **times}


def node(annotations=(), *conditions):
    labels = {"pool": "gpu", f"{GPU}.count": "8", f"{GPU}.replicas": "1", "rack": "r1"}
    return {
        "metadata": {
            "name": "n1",
            "uid": "new",
            "resourceVersion": "1",
            "creationTimestamp": TIME,
            "labels": labels,
            "annotations": {objects.RELEASED_AT: TIME, objects.BMC: "bmc", **dict(annotations)},
        },
        "spec": {"providerID": "aws:///a/i-1", "taints": [{"key": "a", "effect": "NoSchedule"}]},
        "status": {
            "addresses": [{"type": "InternalIP", "address": "10.0.0.1"}],
            "allocatable": {GPU: "8"},
            "capacity": {GPU: "8"},
            "nodeInfo": {"bootID": "b", "systemUUID": "u"},
            "conditions": [condition("Ready"), *conditions],
        },
    }


EVENT = f"Redeploy Scheduled: Thu, 29 Oct 2026 14:34:26 GMT. EventId: {said.UUID[4:]}"
NODE = node(
    {devices.HAMI: f"{said.UUID},10,81920,100,NVIDIA-H100,0,true:"},
    condition("GPUDeviceLost", reason="Xid79", message=MESSAGES[0]),
    condition("GpuNewThing", reason="Odd", message="unknown to nodeward"),
    condition("VMEventScheduled", message=EVENT),
)
POD = {
    "metadata": {
        "namespace": "a",
        "name": "p",
        "uid": "u",
        "creationTimestamp": TIME,
        "deletionTimestamp": TIME,
        "deletionGracePeriodSeconds": 30,
        "annotations": {pods.POD_GROUP: "g", pods.KUEUE_POD_GROUP: "", pods.CHECKPOINT_DONE: TIME},
        "ownerReferences": [
            {"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": "o", "controller": True}
        ],
    },
    "spec": {"containers": [{"resources": {"limits": {GPU: "8"}}}], "restartPolicy": "Never"},
    "status": {
        "phase": "Running",
        "conditions": [condition("DisruptionTarget", reason="EvictionByEvictionAPI")],
        "containerStatuses": [{"state": {"terminated": {"exitCode": 1, "finishedAt": TIME}}}],
    },
}


async def assert_others_are_healed(read):
    engine = the_engine().reset()
    engine.world.inventory.put("n1", read)
    engine.world.wait(3600)
    engine.world.fire("n0", "n1")
    assert "n0" in engine.world.held
    if read.unreadable:
        assert "cannot read" in read.hands_off and "n1" not in engine.world.permitted
    await engine.assert_shows("nodes/n1", "fleet")


@fuzz(st.one_of(*map(garbled, MESSAGES)), st.just("") | garbled("NvidiaXID79Error"), quick=10)
def test_a_message_gives_only_known_faults_and_none_if_the_condition_is_healthy(message, reason):
    for name, known in {known.read: (name, known) for name, known in TYPES.items()}.values():
        bad = NodeCondition(name, known.bad_when, reason, message)
        assert not read_condition(replace(bad, status=str(known.bad_when != "True")))
        signs = read_condition(bad)
        assert len(signs) <= MOST_SIGNS
        assert {sign.fault for sign in signs} <= {"", MONITOR_BROKEN, *CATALOGUE}
        assert_plain([(sign.summary, sign.gpu, sign.xid) for sign in signs])


@fuzz(st.one_of(st.tuples(st.just(k), damaged_json(v)) for k, v in ANNOTATIONS), quick=10)
async def test_a_damaged_annotation_never_counts_as_absent_and_stops_no_other_node(annotation):
    (key, text), read = annotation, objects.read_node(node([annotation]), SETTINGS, None)
    if text and key in MARKS:
        mark = getattr(read, MARKS[key])
        assert read.unreadable == (mark is None)
        if mark:
            # It is ours only if it is whole, and stays so when it is written again.
            assert isinstance(json.loads(text, parse_int=float), dict)
            again = objects.read_node(node({key: to_json(mark).decode()}), SETTINGS, None)
            assert getattr(again, MARKS[key]) == mark == await through_temporal(mark)
    # No record puts a check off for ever.
    wanted = SimpleNamespace(but_not=(), selector=parse_selector("pool"), every={"nccl": 60})
    assert read.hands_off or read.cordoned or due_nodes([read], wanted, now=2**33)
    await assert_others_are_healed(read)


@fuzz(st.sampled_from([*SWITCHES]), odd_text() | garbled("true"))
def test_only_false_turns_a_persons_annotation_off(key, text):
    read = objects.read_node(node({key: text}), SETTINGS, None)
    assert getattr(read, SWITCHES[key]) == (text.lower() != "false")


@fuzz(st.one_of(*map(refilled, NOTICES)))
async def test_an_odd_notice_of_maintenance_can_be_stored_and_shown(marks):
    raw = node()
    raw["metadata"]["labels"] |= marks["labels"]
    raw["spec"]["taints"] = marks["taints"]
    if notice := notices.read_notice(raw):
        assert_plain([*astuple(notice)])
        assert notice == await through_temporal(notice)


@fuzz(refilled(NODE, keep=("name", "uid", "resourceVersion")), quick=10)
async def test_an_odd_node_stops_no_other(raw):
    read = objects.read_node(raw, SETTINGS, None)
    assert not read.hold
    assert not read.ready or raw["status"]["conditions"][0]["status"] == "True"
    await assert_others_are_healed(read)


@fuzz(refilled(POD, keep=("namespace", "uid")))
async def test_an_odd_pod_must_still_leave(raw):
    pod = pods.read_pod(raw, [GPU])
    assert pod.must_leave
    assert_plain([pod.owner, pod.gang])
    await through_temporal(pod)
