"""The example's script, with stand-ins for NVIDIA's programs."""

import subprocess

import pytest
import yaml

from nodeward.faults.figures import printed_in
from tests.deploy.tools import ROOT

EXAMPLE = yaml.safe_load((ROOT / "deploy/checks/nccl-test.yaml").read_text())
SMI = "printf 'GPU 0: H100\\nGPU 1: H100\\n'"
PASSES = "case $* in *'-g 2') echo '# Avg bus bandwidth    : 412.5 ';; esac"


@pytest.mark.parametrize(
    ("programs", "status", "figures"),
    [
        ({"nvidia-smi": SMI, "all_reduce_perf": PASSES}, 0, {"busbw-GBps": 412.5}),
        ({"nvidia-smi": SMI, "all_reduce_perf": f"{PASSES}; exit 3"}, 3, {}),
        ({"nvidia-smi": SMI}, 127, {}),
    ],
)
def test_it_prints_a_figure_only_when_it_passes(tmp_path, programs, status, figures):
    for name, script in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    command = EXAMPLE["template"]["spec"]["containers"][0]["command"]
    env = {"PATH": f"{tmp_path}:/usr/bin:/bin"}
    ran = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert (ran.returncode, printed_in(ran.stdout)) == (status, figures)
