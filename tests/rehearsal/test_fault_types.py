"""What each remedy cures beyond the GPUs, and what is said of the types that a policy leaves."""

import json

import pytest

from nodeward.faults.catalog import CATALOGUE, NOT_READY
from tests.builders import LOST
from tests.rehearsal.kit import actions, fault, nodeward, run, write_policy

READ_ONLY = "NodeFilesystemReadOnly"


def heeding(kind, **more):
    return {"unhealthyConditions": [{"type": kind, "durationTime": "0s", **more}]}


@pytest.mark.parametrize("kind", [name for name, of in CATALOGUE.items() if not of.only_reported])
def test_every_type_gets_its_runbook_and_its_node_comes_back(kind):
    assumed = {"choreCures": 1, "powerCycleCures": 1}
    done = actions(run([fault("a", kind)], assumed, **heeding(kind)))
    assert done[-1] == "released"
    runbook = CATALOGUE[kind].runbook
    assert ("escalated" in done) == (runbook.fatal or not runbook.severity)


def test_a_gpu_reset_cures_no_filesystem():
    for kind, reboots in (("GPUNeedsReset", 0), (READ_ONLY, 1)):
        rehearsed = run([fault("a", kind)], {"choreCures": 1}, **heeding(kind, runbook="reset"))
        assert rehearsed.totals.figures().reboots == reboots


@pytest.mark.parametrize(
    ("nodes", "cures", "remedies"),
    [("a", 1, {"power-cycle-requested"}), ("a", 0, set()), ("abc", 1, set())],
)
def test_only_a_power_cycle_reaches_a_dead_node_and_only_one_that_is_alone(nodes, cures, remedies):
    faults = [fault(node, NOT_READY) for node in nodes]
    done = actions(
        run(faults, {"powerCycleCures": cures}, **heeding(NOT_READY, durationTime="10m"))
    )
    assert {"reboot-requested", "power-cycle-requested"} & {*done} == remedies


def test_the_result_names_the_types_that_a_policy_does_not_act_on(tmp_path):
    kinds = (LOST, READ_ONLY, READ_ONLY, "NodeFanFailure")
    rows = [f"n{n},{kind},2026-02-01 10:00" for n, kind in enumerate(kinds)]
    (trace := tmp_path / "faults.csv").write_text("\n".join(["node,fault,start", *rows]))
    policy = write_policy(tmp_path / "gpu.yaml", rules={LOST: {"enableCheck": False}})
    notes = " ".join(
        json.loads(nodeward("rehearse", trace, "--nodes", 20, "--policy", policy, "--json"))[
            "notes"
        ]
    )
    assert f"only reports 3 faults: {READ_ONLY}, NodeFanFailure." in notes
    assert f"ignores 1 fault: {LOST}." in notes
