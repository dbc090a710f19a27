"""What the log of a diagnostic's pod proves, in each shape that DCGM has written."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from nodeward.faults.diagnostics import diag_command, judge_diag

DEPLOYMENT = ("Denylist", "NVML Library", "Persistence Mode", "Page Retirement/Row Remap")
# By level, each test's name in 4.x and in 3.x.
TESTS = {
    2: {"memory": "GPU Memory", "pcie": "PCIe"},
    3: {"diagnostic": "Diagnostic", "targeted_power": "Targeted Power", "eud": "EUD Test"},
    4: {"memtest": "Memtest", "pulse_test": "Pulse Test"},
}


def error(number, category, severity, text):
    return {
        "error_id": number,
        "error_category": category,
        "error_severity": severity,
        "warning": text,
    }


MISMATCH = error(58, 10, 2, "A memory mismatch was detected on GPU 1.")
NO_MEMORY = error(56, 8, 4, "Couldn't allocate at least 75% of GPU memory on GPU 1")
PERSISTENCE = error(29, 8, 5, "Persistence mode for GPU 1 is disabled.")
REMAP = error(80, 10, 2, "GPU 1 had uncorrectable memory errors and row remapping failed.")


def outcome(status, *errors):
    return {"status": status, **({"warnings": list(errors)} if errors else {})}


def names(level):
    return {new: old for step in range(2, level + 1) for new, old in TESTS[step].items()}


def on_each(gpus, last):
    """Every GPU passes but the last, which is left out if its outcome is None."""
    return [(gpu, outcome("Pass")) for gpu in range(gpus - 1)] + [(gpus - 1, last)] * bool(last)


def v4(level=2, gpus=2, summaries=None, **changed):
    group = {"entity_group": "GPU", "entity_group_id": 1}
    tests = []
    for name in ("software", *names(level)):
        last = changed.get(name, outcome("Pass"))
        results = [{**group, "entity_id": gpu, **result} for gpu, result in on_each(gpus, last)]
        summary = outcome("Fail" if last and last["status"] == "Fail" else "Pass")
        summary = (summaries or {}).get(name, summary)
        tests.append({"name": name, "results": results, "test_summary": summary})
    cards = [{"entity_id": n, "device_id": "2335", "serial_num": f"165{n}"} for n in range(gpus)]
    return {
        "DCGM Diagnostic": {"test_categories": [{"category": "Hardware", "tests": tests}]},
        "entity_groups": [{**group, "entities": cards}],
        "metadata": {"version": "4.6.0"},
    }


def v3(level=2, gpus=2, deployment=None, key="gpu_id", **changed):
    basics = [
        {"name": name, "results": [(deployment or {}).get(name, outcome("Pass"))]}
        for name in DEPLOYMENT
    ]
    tests = []
    for new, name in names(level).items():
        results = on_each(gpus, changed.get(new, outcome("Pass")))
        tests.append({"name": name, "results": [{key: str(gpu), **r} for gpu, r in results]})
    categories = [{"category": "Deployment", "tests": basics}, {"category": "x", "tests": tests}]
    return {
        "DCGM GPU Diagnostic": {"test_categories": categories},
        "GPU Device IDs": ["2335"] * gpus,
        "GPU Device Serials": {"31": "<<<NULL>>>", **{str(n): f"165{n}" for n in range(gpus)}},
    }


def early_v3(level=2, gpus=2, **changed):
    """It says nothing beside the root, and an error is only text."""
    for result in filter(None, changed.values()):
        if "warnings" in result:
            result["warnings"] = result["warnings"][0]["warning"]
    root = "DCGM GPU Diagnostic"
    return {root: v3(level, gpus, key="gpu_ids", **changed)[root]}


def log(report):
    return f"Started host engine {{pid 7}}\n{json.dumps(report, indent=2)}\n{{}} done\n"


def admission(report, exit_code=0, level=2, cards=2):
    return judge_diag(log(report), exit_code, level, cards)


every_shape = pytest.mark.parametrize("shape", [v4, v3, early_v3])


@every_shape
def test_a_healthy_node_passes_the_level_that_it_ran_and_no_higher_one(shape):
    for ran in (1, 2, 3, 4):
        verdicts = [admission(shape(ran), level=level).verdict for level in (1, 2, 3, 4)]
        assert verdicts == ["passed"] * ran + ["not-run"] * (4 - ran)


@every_shape
def test_tests_that_healthy_hardware_skips_do_not_block(shape):
    unsupported = outcome("Skip", error(48, 3, 5, "This test is disabled for this GPU"))
    report = shape(4, eud=outcome("Skip"), pulse_test=unsupported, targeted_power=None)
    assert admission(report, level=4).detail == "Level 4 passed on 2 GPUs."


@every_shape
@pytest.mark.parametrize("last", [outcome("Skip"), outcome("Not Run"), outcome("Odd"), None])
def test_a_required_test_that_one_gpu_did_not_pass_proves_nothing(shape, last):
    found = admission(shape(memory=last), cards=0)
    assert found.verdict == "not-run" and "memory" in found.detail.lower()


@pytest.mark.parametrize(("shape", "level"), [(v4, 1), (v4, 2), (v3, 1), (v3, 2), (early_v3, 2)])
def test_a_pass_on_too_few_gpus_proves_nothing(shape, level):
    found = admission(shape(level, gpus=7), level=level, cards=8)
    assert found.verdict == "not-run" and "7 of 8 GPUs" in found.detail
    assert admission(shape(level, gpus=7), level=level, cards=0).verdict == "passed"


@every_shape
def test_a_hardware_failure_names_the_test_the_gpu_and_the_warning(shape):
    found = admission(shape(3, diagnostic=outcome("Fail", MISMATCH)), 205, level=3)
    assert found.verdict == "failed"
    assert "diagnostic test failed on gpu 1" in found.detail.lower()
    assert found.detail.endswith(MISMATCH["warning"])


@pytest.mark.parametrize("shape", [v4, v3])
def test_the_serials_are_kept_and_a_failure_names_that_of_its_card(shape):
    found = admission(shape(memory=outcome("Fail", MISMATCH)), 205)
    assert found.serials == ["1650", "1651"]
    assert "GPU 1 (serial 1651)" in found.detail


@every_shape
@pytest.mark.parametrize(("status", "exit_code"), [("Pass", 0), ("Fail", 226)])
def test_an_error_of_the_setup_is_neither_a_pass_nor_a_verdict(shape, status, exit_code):
    found = admission(shape(memory=outcome(status, NO_MEMORY)), exit_code)
    assert found.verdict == "not-run" and "Couldn't allocate" in found.detail


@pytest.mark.parametrize("shape", [v4, v3])
@pytest.mark.parametrize(
    ("last", "verdict"),
    [
        (outcome("Pass", MISMATCH), "failed"),
        (outcome("Fail"), "failed"),
        (outcome("Fail", NO_MEMORY, MISMATCH), "failed"),
        (outcome("Fail", error(30, 13, 4, "Bandwidth of 3.1 is too low")), "failed"),
        (outcome("Fail", error(95, 7, 2, "EUD test failed")), "failed"),
        (outcome("Fail", error(101, 5, 4, "Detected XID 79 for GPU 1")), "failed"),
        (outcome("Fail", error(101, 5, 4, "Detected XID 31 for GPU 1")), "not-run"),
        (outcome("Fail", error(72, 14, 5, "The enforced power limit is too low")), "not-run"),
        (outcome("Fail", error(12, 14, 1, "Clocks event due to power violation")), "not-run"),
        (outcome("Fail", error(25, 8, 6, "Graphics processes are active")), "not-run"),
        (outcome("Warn"), "not-run"),
    ],
)
def test_the_kind_of_error_decides_whether_the_hardware_is_blamed(shape, last, verdict):
    assert admission(shape(pcie=last), 226).verdict == verdict


@pytest.mark.parametrize(
    ("results", "summary", "verdict"),
    [
        (outcome("Fail", PERSISTENCE), outcome("Fail"), "passed"),
        (outcome("Fail"), outcome("Fail", PERSISTENCE), "passed"),
        (outcome("Fail", PERSISTENCE, REMAP), outcome("Fail"), "failed"),
        (outcome("Fail", PERSISTENCE), outcome("Fail", NO_MEMORY), "not-run"),
        (outcome("Skip", PERSISTENCE), outcome("Pass"), "not-run"),
        (outcome("Pass"), outcome("Fail", REMAP), "failed"),
        (outcome("Pass"), outcome("Fail"), "not-run"),
    ],
)
def test_persistence_mode_is_harmless_in_4x_and_hides_nothing(results, summary, verdict):
    assert admission(v4(software=results, summaries={"software": summary}), 226).verdict == verdict


def test_an_error_that_belongs_to_no_gpu_explains_their_failures():
    summary = outcome("Fail", error(51, 6, 1, "Error using CUDA API cuInit"))
    found = admission(v4(memory=outcome("Fail"), summaries={"memory": summary}), 226)
    assert found.verdict == "not-run" and "cuInit" in found.detail


@pytest.mark.parametrize(
    ("test", "given", "verdict"),
    [
        ("Persistence Mode", PERSISTENCE, "passed"),
        ("Page Retirement/Row Remap", REMAP, "failed"),
        ("Denylist", error(23, 3, 5, "Found driver on the denylist: nouveau"), "not-run"),
    ],
)
def test_a_deployment_test_of_3x_is_judged_by_its_error(test, given, verdict):
    misspelled = {key.replace("warning", "warnings"): value for key, value in given.items()}
    for result in ({"gpu_id": 4294967295, **outcome("Fail", misspelled)}, outcome("Fail")):
        assert admission(v3(deployment={test: result}), 226).verdict == verdict
    found = admission(v3(deployment={test: outcome("Fail", misspelled)}), 226)
    assert verdict == "passed" or found.detail.endswith(given["warning"].rstrip(".") + ".")


@pytest.mark.parametrize("root", ["DCGM Diagnostic", "DCGM GPU Diagnostic"])
@pytest.mark.parametrize(
    ("text", "exit_code"),
    [("A diag instance is already running", 217), ("Cannot run diagnostic: MIG is enabled", 226)],
)
def test_a_refusal_is_no_verdict(root, text, exit_code):
    found = admission({root: {"runtime_error": text, "version": "4.6.0"}}, exit_code)
    assert found.verdict == "not-run" and text in found.detail


@pytest.mark.parametrize("exit_code", [137, 205, 226])
def test_a_clean_report_with_a_bad_exit_code_is_no_pass(exit_code):
    found = admission(v4(), exit_code)
    assert found.verdict == "not-run" and str(exit_code) in found.detail


def test_a_log_that_is_cut_at_either_end_proves_nothing():
    text = json.dumps(v4(), indent=2)
    for cut in range(1, len(text), 7):
        for part in (text[:cut], text[cut:]):
            assert judge_diag(part, 0, 2, 2).verdict == "not-run"
    assert "cut off" in judge_diag(log(v4()) + text[:200], 0, 2, 2).detail


def test_the_report_is_found_wherever_its_root_key_stands():
    report = dict(reversed(v4().items()))
    assert admission(report).verdict == "passed"
    assert judge_diag(f"engine up: {json.dumps(v4())} bye", 0, 2, 2).verdict == "passed"


@pytest.mark.parametrize(
    "output",
    [
        "",
        "sh: nv-hostengine: not found\x1b[2J" + "x" * 5000,
        '{"DCGM Diagnostic": {}}',
        '{"DCGM Diagnostic": []}',
        '{"DCGM Diagnostic": {"test_categories": [3, {"tests": [null, {"results": [null, 1]}]}]}}',
        '{"DCGM Diagnostic": ' + "[" * 5000,
    ],
    ids=lambda output: repr(output[:30]),
)
def test_any_other_output_is_no_verdict_in_one_short_line(output):
    found = judge_diag(output, 0, 1, 0)
    assert found.verdict == "not-run"
    assert len(found.detail) <= 300 and found.detail.isprintable()


@pytest.mark.parametrize(("engine", "code", "said"), [(0, 226, "diag -r 3 -j\n"), (255, 255, "")])
def test_the_command_starts_the_engine_first_and_keeps_the_exit_code(tmp_path, engine, code, said):
    for name, body in (("nv-hostengine", f"exit {engine}"), ("dcgmi", 'echo "$@"; exit 226')):
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = subprocess.run(diag_command(3), env=env, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (code, said)


def test_a_level_that_does_not_exist_is_refused():
    with pytest.raises(ValueError, match="1, 2, 3 or 4"):
        diag_command(5)
    with pytest.raises(ValueError, match="1, 2, 3 or 4"):
        admission(v4(), level=0)


@pytest.mark.parametrize("level", [1, 2, 3])
def test_a_recorded_report_passes_for_the_one_card_that_it_covers(level):
    if not (folder := os.environ.get("DCGM_REPORTS")):
        pytest.skip("DCGM_REPORTS does not name a folder of recorded reports.")
    file = Path(folder) / f"dcgmi-diag-3x-r{level}.json"
    assert judge_diag(file.read_text(), 0, level, 1).verdict == "passed"
    assert judge_diag(file.read_text(), 0, level + 1, 1).verdict == "not-run"
