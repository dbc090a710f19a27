"""The kernel log's rules raise what the catalogue says, and the pieces of the detector fit."""

import json
import re
from pathlib import Path

import pytest
import yaml

from nodeward.faults.catalog import DEFAULT_FAULTS
from nodeward.faults.conditions import CHECKS_DONE, TYPES, read_condition
from nodeward.faults.xids import APPLICATION_XIDS
from nodeward.model.nodes import NodeCondition

FOLDER = Path(__file__).parents[2] / "deploy" / "node-problem-detector"
KERNEL = json.loads((FOLDER / "kernel-log.json").read_text())
PLUGIN = json.loads((FOLDER / "nvidia-smi.json").read_text())
XIDS = {xid: fault.name for fault in DEFAULT_FAULTS.values() for xid in fault.xids}
LINES = (
    "NVRM: Xid (PCI:0000:cb:00): {}, pid='<unknown>', name=<unknown>, Ch 00000008",
    "NVRM: Xid (PCI:0008:01:00): {}, pid=79, name=): 79, Xid 48, intr 00000079",
    "NVRM: Xid (0000:03:00): {}, Channel 00000001",
)


def signs_after(*lines):
    """As the detector does it: a rule matches to the line's end, and a new reason overwrites."""
    conditions = {}
    for line in lines:
        for rule in KERNEL["rules"]:
            name, reason = rule["condition"], rule["reason"]
            is_new = name not in conditions or conditions[name].reason != reason
            if is_new and re.search(rule["pattern"] + r"\Z", line):
                conditions[name] = NodeCondition(name, "True", reason, line)
    return [(s.fault, s.xid) for each in conditions.values() for s in read_condition(each)]


@pytest.mark.parametrize("line", LINES)
def test_the_catalogues_xids_become_their_faults_and_no_other_code_raises_anything(line):
    raised = {code: signs for code in range(1800) if (signs := signs_after(line.format(code)))}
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


def test_each_of_the_twelve_names_has_exactly_one_writer():
    names = [name for name, known in TYPES.items() if known.source == "node-problem-detector"]
    declared = [each["type"] for monitor in (KERNEL, PLUGIN) for each in monitor["conditions"]]
    assert sorted(declared) == sorted([*names, CHECKS_DONE])
    for monitor in (KERNEL, PLUGIN):
        written = {rule["condition"] for rule in monitor["rules"]}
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
    named = {flag.partition("=")[2] for flag in container["command"][1:]}
    named |= {rule["args"][0] for rule in PLUGIN["rules"]}
    assert named == {f"{mount['mountPath']}/{file}" for file in generated["files"]}
    assert all((FOLDER / file).is_file() for file in generated["files"])
