import json

import pytest

from nodeward.faults.diagnostics import diag_figures
from nodeward.faults.figures import far_below, printed_in


def test_figures_are_read_among_other_lines():
    output = "noise\nnodeward-figure bw 1\r\nnodeward-figure bw 4.5e2\nnodeward-figure tf 0 gpu=03"
    assert printed_in(output) == {"bw": 450.0, "tf/3": 0.0}


@pytest.mark.parametrize("rest", ["nan", "inf", "1e999", "-3", "1.2.3", "9" * 5000, "\0\ufffd", ""])
def test_a_value_that_is_no_measurement_is_left_out(rest):
    assert printed_in(f"nodeward-figure bw {rest}") == {}


def test_only_so_many_are_kept():
    assert len(printed_in("".join(f"nodeward-figure f{n} 1\n" for n in range(500)))) == 80


@pytest.mark.parametrize(
    ("value", "peers", "said"),
    [
        (79, [100, 100, 101, 9000], "bw of GPU 3 is 79, against 100 on 4 peers"),
        (80, [100, 100, 101, 9000], ""),
        (1, [100, 100, 100], ""),
        (1, [100, 100, 100, float("nan")], ""),
    ],
)
def test_only_a_figure_far_below_enough_peers_is_slow(value, peers, said):
    assert far_below({"bw/3": value}, [{"bw/3": peer, "bw/0": 1} for peer in peers], 80) == said


@pytest.mark.parametrize(
    ("root", "result"),
    [
        (
            "DCGM GPU Diagnostic",
            {"gpu_ids": "2", "info": "Host to GPU bandwidth:\t\t13.11 GB/s, x"},
        ),
        (
            "DCGM Diagnostic",
            {"entity_id": 2, "info": ["x", "Host to GPU bandwidth:\t\t13.11 GB/s"]},
        ),
    ],
)
def test_a_diagnostics_figures_are_read(root, result):
    report = {root: {"test_categories": [{"tests": [{"name": "pcie", "results": [result]}]}]}}
    assert diag_figures(json.dumps(report)) == {"host-to-gpu-GBps/2": 13.11}
