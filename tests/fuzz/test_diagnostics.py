"""No damage to a report of `dcgmi diag` turns a failure into a pass."""

import math

from hypothesis import strategies as st

from nodeward.faults.diagnostics import diag_figures, judge_diag
from tests.faults.test_diagnostics import MISMATCH, outcome, v3, v4
from tests.fuzz.engine import assert_plain
from tests.fuzz.mutations import damaged_json
from tests.fuzz.running import fuzz

FAST = outcome("Pass") | {"info": ["GPU 1 GPU to Host bandwidth:\t\t55.3 GB/s"]}
FAILED = [shape(memory=outcome("Fail", MISMATCH), pcie=FAST) for shape in (v3, v4)]
# Three changes cannot make up for this many missing results.
PARTIAL = [shape(level=1, gpus=1) for shape in (v3, v4)]


@fuzz(st.one_of(*map(damaged_json, FAILED + PARTIAL)), st.sampled_from([0, 205, 226]))
def test_a_damaged_report_is_no_pass(report, exit_code):
    log = f"Started host engine\n{report}\n"
    found = judge_diag(log, exit_code, level=2, cards=2)
    assert found.verdict != "passed"
    assert_plain([found.detail, found.serials])
    assert all(map(math.isfinite, diag_figures(log).values()))
