"""The kernel log's rules raise what the catalogue says, and the pieces of the detector fit."""

import json
import re
from pathlib import Path

import pytest
import yaml

from nodeward.faults.catalog import DEFAULT_FAULTS
from nodeward.faults.conditions import CHECKS_DONE, read_condition
from nodeward.faults.hosts import KERNEL_FAULT, SYMPTOMS
from nodeward.faults.monitors.detector import SHIPPED
from nodeward.faults.xids import APPLICATION_XIDS
from nodeward.model.nodes import NodeCondition
from tests.faults.test_conditions import nvlink, recovery

FOLDER = Path(__file__).parents[2] / "deploy" / "node-problem-detector"
KERNEL = json.loads((FOLDER / "kernel-log.json").read_text())
PLUGIN = json.loads((FOLDER / "nvidia-smi.json").read_text())
XIDS = {xid: fault.name for fault in DEFAULT_FAULTS.values() for xid in fault.xids}
LINES = (
    "NVRM: Xid (PCI:0000:cb:00): {}, pid='<unknown>', name=<unknown>, Ch 00000008",
    "NVRM: Xid (PCI:0008:01:00): {}, pid=79, name=): 79, Xid 48, intr 00000079",
    "NVRM: Xid (PCI:0000:01:00 GPU-I:05): {}, pid=7, name=a Fatal, Ch 00000008",
    "NVRM: Xid (0000:03:00): {}, Channel 00000001",
)


def is_permanent(rule):
    return rule["type"] == "permanent"


def read_after(*lines):
    """As the detector does it: a rule matches to the line's end, and a new reason overwrites."""
    conditions = {}
    for line in lines:
        for rule in filter(is_permanent, KERNEL["rules"]):
            name, reason = rule["condition"], rule["reason"]
            is_new = name not in conditions or conditions[name].reason != reason
            if is_new and re.search(rule["pattern"] + r"\Z", line):
                conditions[name] = NodeCondition(name, "True", reason, line)
    return [sign for condition in conditions.values() for sign in read_condition(condition)]


def signs_after(*lines):
    return [(sign.fault, sign.xid) for sign in read_after(*lines)]


@pytest.mark.parametrize("line", LINES)
def test_the_catalogues_xids_become_their_faults_and_no_other_code_raises_anything(line):
    raised = {
        code: signs
        for code in (*range(200), 790, 1119, 1540)
        if (signs := signs_after(line.format(code)))
    }
    assert raised == {xid: [(fault, str(xid))] for xid, fault in XIDS.items()}
    assert not APPLICATION_XIDS & set(raised)


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ("20034, Fatal, Link 30 LTSSM Fault Up", [("GPUNvlinkError", "")]),
        ("12028, Non-fatal, Link 32 egress non-posted PRIV error (First)", []),
        ("20034, Severity 1 Engine instance 30 Sub-engine instance 00", []),
        ("79, Non-fatal, Link 1", []),
    ],
)
def test_only_a_fatal_sxid_is_a_fault(rest, expected):
    assert signs_after(f"nvidia-nvswitch0: SXid (PCI:0000:a9:00.0): {rest}") == expected


def test_a_later_xid_never_hides_one_with_another_runbook():
    for first, fault in XIDS.items():
        for second, other in XIDS.items():
            if DEFAULT_FAULTS[fault].runbook != DEFAULT_FAULTS[other].runbook:
                signs = signs_after(LINES[0].format(first), LINES[0].format(second))
                assert (fault, str(first)) in signs


RESET, NONE = "0x1 (GPU Reset Required)", "0x0 (None)"
LOST = (
    "NVRM: The NVIDIA GPU 0000:b3:00.0",
    "NVRM: (PCI ID: 10de:26b5) installed in this system has",
    "NVRM: fallen off the bus and is not responding to commands.",
)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([recovery(RESET)], [("GPUNeedsReset", False)]),
        ([recovery("0x4 (Drain and Reset)")], [("GPUNeedsReset", False)]),
        ([recovery(RESET), recovery(NONE, was=RESET)], []),
        ([recovery("0x2 (OS Reboot)"), recovery(NONE, was="0x2 (OS Reboot)")], []),
        ([recovery("0x3 (Drain P2P)"), recovery(NONE, was="0x3 (Drain P2P)")], []),
        (
            [recovery("0x2 (Node Reboot Required)"), recovery(RESET, bus="3b")],
            [("GPUNeedsReset", True), ("GPUNeedsReset", False)],
        ),
        ([nvlink(149, "Fatal"), nvlink(145, "Nonfatal")], [("GPUNeedsReset", False)]),
        ([nvlink(145, "Nonfatal")], []),
        (LOST, [("GPUDeviceLost", False)]),
        ([r"\x0a".join(LOST)], [("GPUDeviceLost", False)]),
    ],
)
def test_what_the_driver_asks_for(lines, expected):
    assert [(sign.fault, sign.needs_reboot) for sign in read_after(*lines)] == expected


def test_the_same_xid_on_another_gpu_replaces_the_message():
    for line in (*map(LINES[0].format, XIDS), recovery(RESET), nvlink(149, "Fatal")):
        (sign,) = read_after(line, line.replace(":cb:", ":3b:"))
        assert sign.gpu == "0000:3b:00"


@pytest.mark.parametrize(
    "line",
    [
        "watchdog: BUG: soft lockup - CPU#12 stuck for 26s! [python:4242]",
        "NMI watchdog: Watchdog detected hard LOCKUP on cpu 3",
    ],
)
def test_a_lockup_is_counted_for_the_alert_rule_and_one_alone_is_no_fault(line):
    (rule,) = (rule for rule in KERNEL["rules"] if re.search(rule["pattern"] + r"\Z", line))
    (symptom,) = SYMPTOMS[KERNEL_FAULT]
    assert re.fullmatch(symptom.where["reason"], rule["reason"]) and not read_after(line)


def test_each_name_has_exactly_one_writer():
    declared = [each["type"] for monitor in (KERNEL, PLUGIN) for each in monitor["conditions"]]
    assert sorted(declared) == sorted([*SHIPPED, CHECKS_DONE])
    for monitor in (KERNEL, PLUGIN):
        written = {rule["condition"] for rule in filter(is_permanent, monitor["rules"])}
        assert written == {each["type"] for each in monitor["conditions"]}
    # Two of a plugin's rules would overwrite each other as well.
    assert len(PLUGIN["rules"]) == len(PLUGIN["conditions"])
    assert all(rule["args"][1] == rule["condition"] for rule in PLUGIN["rules"])


def test_the_checks_are_called_done_only_after_the_last():
    assert PLUGIN["pluginConfig"]["concurrency"] == 1
    assert PLUGIN["rules"][-1]["condition"] == CHECKS_DONE


def test_the_pod_is_given_every_file_that_it_names():
    (generated,) = yaml.safe_load((FOLDER / "kustomization.yaml").read_text())["configMapGenerator"]
    pod = yaml.safe_load((FOLDER / "daemonset.yaml").read_text())["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    (volume,) = (v for v in pod["volumes"] if v.get("configMap") == {"name": generated["name"]})
    (mount,) = (m for m in container["volumeMounts"] if m["name"] == volume["name"])
    named = {flag.partition("=")[2] for flag in container["command"] if "--config" in flag}
    named |= {rule["args"][0] for rule in PLUGIN["rules"]}
    assert named == {f"{mount['mountPath']}/{file}" for file in generated["files"]}
    assert all((FOLDER / file).is_file() for file in generated["files"])
