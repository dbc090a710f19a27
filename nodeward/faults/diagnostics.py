"""Interprets a run of `dcgmi diag`. A test that did not run never counts as a pass."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from nodeward.faults.figures import Figures, collect
from nodeward.faults.xids import APPLICATION_XIDS
from nodeward.model.wording import listing, one_line

# What each level adds that every supported GPU runs. Healthy ones skip the others, by their
# model, their power limit, or what the image holds: EUD, pulse, bandwidth and targeted tests.
REQUIRED = {1: ("software",), 2: ("memory", "pcie"), 3: ("diagnostic",), 4: ("memtest",)}

_ROOT = r'"(DCGM (?:GPU )?Diagnostic)"\s*:'
# In 3.x `software` is several tests, each with one result for the whole node.
_SOFTWARE_3X = ("nvml library", "page retirement/row remap")
_SETUP_TESTS = re.compile("software|list$|library|permissions|environment|graphics|persistence")
# Early 3.x gives an error as text alone.
_SETUP_WORDS = re.compile(
    r"\bMIG\b|cuda api|cuinit|allocat|out of memory|fabric ?manager|permission|not supported",
    re.IGNORECASE,
)

# These numbers are those of dcgm_errors.h.
_PERSISTENCE_MODE, _EUD_TEST_FAILED = 29, 95
_POWER_UNREADABLE_OR_CAPPED = (11, 12)
_CONFIG_SEVERITY = 5
# Performance, Xids, and the seven kinds of hardware.
_HARDWARE_CATEGORIES = (1, 2, 5, 9, 10, 11, 12, 13, 14, 15)

# The pcie test gives the first three, and the diagnostic test the last.
_FIGURES = {
    "gpu-to-host-GBps": r"GPU to Host bandwidth:\s*([\d.]{1,30}) GB/s",
    "host-to-gpu-GBps": r"Host to GPU bandwidth:\s*([\d.]{1,30}) GB/s",
    "bidirectional-GBps": r"bidirectional bandwidth:\s*([\d.]{1,30}) GB/s",
    "gigaflops": r"calculated at approximately ([\d.]{1,30}) gigaflops",
}

_A_TEST_FAILED = (205, 226)
_EXITS = {
    127: "the image lacks dcgmi or nv-hostengine",
    137: "it was killed",
    198: "it found no tests to run",
    203: "it was killed",
    204: "the image lacks nvvs",
    215: "it could not be launched",
    217: "another diagnostic is already running",
    235: "it lost the host engine",
}


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """`failed` is a hardware failure, and `not-run` is inconclusive. `serials` covers all cards."""

    verdict: Literal["passed", "failed", "not-run"]
    detail: str
    serials: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class _Error:
    text: str
    hardware: bool
    harmless: bool


@dataclass(frozen=True, slots=True)
class _Result:
    """One test's outcome, on one GPU or on none in particular."""

    test: str
    gpu: str
    status: str
    errors: tuple[_Error, ...]
    info: str

    @property
    def key(self) -> str:
        return self.test.lower().removeprefix("gpu ")

    @property
    def complains(self) -> bool:
        return self.status not in ("pass", "skip", "not run")

    @property
    def excused(self) -> bool:
        harmless = bool(self.errors) and all(error.harmless for error in self.errors)
        return harmless or self.key == "persistence mode"

    @property
    def passed(self) -> bool:
        if self.excused:
            return self.status == "pass" or self.complains
        return self.status == "pass" and not self.errors

    @property
    def in_doubt(self) -> bool:
        return not self.passed and (self.complains or self.status == "pass")

    @property
    def blames_hardware(self) -> bool:
        if self.errors:
            return any(error.hardware for error in self.errors)
        return self.status == "fail" and not _SETUP_TESTS.search(self.key)


def diag_command(level: int) -> list[str]:
    """For NVIDIA's dcgm image. nv-hostengine puts itself in the background once it listens."""
    _check(level)
    return ["sh", "-c", f"nv-hostengine && exec dcgmi diag -r {level:d} -j"]


def judge_diag(output: str, exit_code: int, level: int, cards: int) -> Diagnosis:
    """Judge a pod's log. `cards` is how many GPUs the node should have, or 0 if unknown."""
    _check(level)
    found = _report_in(output)
    if found is None:
        return _diagnosis("not-run", _why_no_report(output, exit_code), {})
    report, body = found
    serials, results = _serials(report), list(_results(body))

    if broken := [result for result in results if result.blames_hardware]:
        return _diagnosis("failed", f"The {_describe(broken, serials)}", serials)
    if error := body.get("runtime_error") or report.get("runtime_error"):
        return _diagnosis("not-run", f"The diagnostic could not run: {error}", serials)
    if rechecks := [result for result in results if result.in_doubt]:
        return _diagnosis("not-run", f"No verdict, as the {_describe(rechecks, serials)}", serials)

    whole_node = "DCGM GPU Diagnostic" in report
    gpus = {r.gpu for r in results if r.gpu and not (whole_node and r.excused)}
    gpus |= {str(entity.get("entity_id")) for entity in _gpu_entities(report)}
    count = max(len(gpus), len(_list(report.get("GPU Device IDs"))))
    if gap := _first_unpassed_test(results, level, gpus, max(count, cards), whole_node):
        return _diagnosis("not-run", f"No verdict, as {gap}", serials)
    if 0 < count < cards:
        return _diagnosis("not-run", f"No verdict, as it saw {count} of {cards} GPUs", serials)
    explained = exit_code in _A_TEST_FAILED and any(r.complains for r in results)
    if exit_code and not explained:
        return _diagnosis("not-run", f"No test failed, but {_exit(exit_code)}", serials)
    where = f"on {count} GPU{'s' * (count > 1)}" if count else "without saying on which GPUs"
    return _diagnosis("passed", f"Level {level} passed {where}", serials)


def diag_figures(output: str) -> Figures:
    found = _report_in(output)
    return collect(
        (name, figure[1], result.gpu)
        for result in _results(found[1] if found else {})
        for name, pattern in _FIGURES.items()
        if result.gpu and (figure := re.search(pattern, result.info))
    )


def _check(level: int) -> None:
    if level not in REQUIRED:
        raise ValueError(f"A diagnostic's level is 1, 2, 3 or 4, not {level}.")


def _diagnosis(
    verdict: Literal["passed", "failed", "not-run"], detail: str, serials: dict[str, str]
) -> Diagnosis:
    return Diagnosis(verdict, one_line(f"{detail.rstrip().rstrip('.')}."), list(serials.values()))


def _first_unpassed_test(
    results: list[_Result], level: int, gpus: set[str], cards: int, whole_node: bool
) -> str:
    """The first test that the level must run and that has not passed everywhere."""
    required = [test for step in range(1, level + 1) for test in REQUIRED[step]]
    for test in [*_SOFTWARE_3X, *required[1:]] if whole_node else required:
        ran = [result for result in results if result.key == test]
        if skipped := [result for result in ran if not result.passed]:
            return f"the {_describe(skipped, {})}"
        passed = {result.gpu for result in ran if result.gpu}
        if not ran or not (passed or test in _SOFTWARE_3X):
            return f"the {test} test did not run"
        if test not in _SOFTWARE_3X and (gpus - passed or len(passed) < cards):
            return f"the {test} test ran on {len(passed)} of {cards} GPUs"
    return ""


def _describe(results: list[_Result], serials: dict[str, str]) -> str:
    first = results[0]
    alike = (r.gpu for r in results if r.gpu and (r.test, r.status) == (first.test, first.status))
    gpus = [f"{g} (serial {serials[g]})" if g in serials else g for g in dict.fromkeys(alike)]
    outcome = {"fail": "failed", "skip": "was skipped", "not run": "did not run"}
    text = f"{one_line(first.test, 40)} test {outcome.get(first.status, 'reported a problem')}"
    text += f" on GPU {listing(gpus, 2)}" if gpus else ""
    worst = max(first.errors, key=lambda e: (e.hardware, not e.harmless), default=None)
    return f"{text}: {worst.text}" if worst else text


def _exit(code: int) -> str:
    return f"{_EXITS[code]} (exit code {code})" if code in _EXITS else f"its exit code was {code}"


def _why_no_report(output: str, exit_code: int) -> str:
    if re.search(_ROOT, output) or '"status"' in output:
        return f"The diagnostic's report is cut off or garbled, and {_exit(exit_code)}"
    last = output.strip().rpartition("\n")[2]
    return f"The diagnostic gave no report, and {_exit(exit_code)}{': ' if last else ''}{last}"


def _report_in(output: str) -> tuple[dict[str, Any], dict[str, Any]] | None:
    """The last report in a log, and the part below its root key."""
    roots = list(re.finditer(_ROOT, output))
    if not roots:
        return None
    root = roots[-1]
    # The root key comes first, or else the report begins a line.
    for start in (output.rfind("{", 0, root.start()), output.rfind("\n{", 0, root.start()) + 1):
        try:
            report, end = json.JSONDecoder(strict=False).raw_decode(output, max(start, 0))
        except (ValueError, RecursionError):
            continue
        if end > root.start() and isinstance(body := _dict(report).get(root[1]), dict):
            return report, body
    return None


def _results(body: dict[str, Any]) -> Iterator[_Result]:
    for category in _list(body.get("test_categories")):
        for test in map(_dict, _list(_dict(category).get("tests"))):
            name = str(test.get("name", "unnamed"))
            # 3.x leaves a null where a GPU did not run the test.
            entries = [_dict(entry) for entry in _list(test.get("results")) if entry is not None]
            results = [_result(name, gpu, entry) for entry in entries for gpu in _gpus(entry)]
            if "test_summary" not in test:
                yield from results
                continue
            # The summary holds the errors that belong to no one GPU.
            summary = _result(name, "", _dict(test["test_summary"]))
            for result in results:
                unexplained = result.complains and not result.errors
                yield replace(result, errors=summary.errors) if unexplained else result
            if summary.errors or not any(result.complains for result in results):
                yield summary


def _gpus(entry: dict[str, Any]) -> list[str]:
    if entry.get("entity_group", "GPU") != "GPU":
        return [""]
    ids = entry.get("entity_id", entry.get("gpu_id", entry.get("gpu_ids", "")))
    return re.findall(r"(?<![-\d])\d{1,3}(?!\d)", str(ids)) or [""]


def _result(test: str, gpu: str, entry: dict[str, Any]) -> _Result:
    warnings = entry.get("warnings") or []
    listed = warnings if isinstance(warnings, list) else [warnings]
    status = str(entry.get("status", "")).lower()
    # An error that has no numbers is judged by the test that it failed.
    suspect = status == "fail" and not _SETUP_TESTS.search(test.lower())
    errors = tuple(_error(each, suspect) for each in listed if each)
    # 3.x gives one text, and 4.x a list of them.
    info = entry.get("info", "")
    return _Result(test, gpu, status, errors, " ".join(map(str, _list(info) or [info])))


def _error(warning: object, suspect: bool) -> _Error:
    given = _dict(warning)
    text = str(given.get("warning") or given.get("warnings") or warning)
    code = given.get("error_id")
    if code == _PERSISTENCE_MODE:
        return _Error(text, hardware=False, harmless=True)
    if "error_category" in given:
        hardware = code == _EUD_TEST_FAILED or (
            given["error_category"] in _HARDWARE_CATEGORIES
            and given.get("error_severity") != _CONFIG_SEVERITY
            and code not in _POWER_UNREADABLE_OR_CAPPED
        )
    else:
        hardware = suspect and not _SETUP_WORDS.search(text)
    xids = {int(xid) for xid in re.findall(r"\bXID (\d{1,4})\b", text)}
    return _Error(text, hardware and not (xids and xids <= APPLICATION_XIDS), harmless=False)


def _gpu_entities(report: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for group in map(_dict, _list(report.get("entity_groups"))):
        if group.get("entity_group") == "GPU":
            yield from map(_dict, _list(group.get("entities")))


def _serials(report: dict[str, Any]) -> dict[str, str]:
    given = _dict(report.get("GPU Device Serials")) | {
        str(entity.get("entity_id")): entity.get("serial_num") for entity in _gpu_entities(report)
    }
    in_order = sorted(given.items(), key=lambda item: (len(item[0]), item[0]))[:64]
    # A card that has none shows a placeholder such as <<<NULL>>> or N/A.
    return {g: s for g, s in in_order if isinstance(s, str) and re.fullmatch(r"[\w-]{1,40}", s)}


def _dict(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
