"""Runs AMD's ROCm Validation Suite, and interprets its log. `rvs` exits 0 after a failed test."""

import json
import re

from nodeward.faults.diagnostics import Diagnosis
from nodeward.faults.figures import Figures, collect
from nodeward.model.wording import counted, one_line

_AMDS_IMAGE = "docker.io/rocm/test-runner:v1.5.0"
# How long each level multiplies matrices. From level 2, the memory is tested too.
_SECONDS = {1: 10, 2: 60, 3: 600, 4: 1800}
_MEMORY_FROM = 2

# A target would fail a partitioned or power-capped GPU, so the peers judge the speed instead.
_COMPUTE = {
    "module": "gst",
    "ops_type": "sgemm",
    "target_stress": 0,
    "copy_matrix": False,
    **dict.fromkeys(("matrix_size_a", "matrix_size_b", "matrix_size_c", "lda", "ldb", "ldc"), 8640),
}
_MEMORY = {
    "module": "mem",
    "mapped_memory": False,
    "mem_blocks": 128,
    "num_passes": 500,
    "thrds_per_blk": 64,
    "stress": True,
    "num_iter": 50000,
}
# Memory errors are logged only at level 3, which also logs far more than a pod's log is read for.
_SCRIPT = """\
PATH=$PATH:/opt/rocm/bin
dir=`mktemp -d` && printf %s "$1" > "$dir/conf" || exit 126
rvs -d 3 -c "$dir/conf" > "$dir/log" 2>&1
status=$?
grep -E -m 300 'met:|tests complete' "$dir/log"
grep -m 5 'Number of errors' "$dir/log"
grep -i error "$dir/log" | grep -v 'no errors' | tail -n 1 | sed 's/^/last error: /'
exit $status
"""
_COMPUTED = re.compile(r"\[GPU:: *(\d{1,9})\] GFLOPS (\d{1,15}) Target GFLOPS: \d+ met: TRUE")
_MEMORY_TESTED = re.compile(r"\bmem (\d{1,9}) +Memory tests : \d+ tests complete")
_MEMORY_ERRORS = re.compile(r"\bmem Number of errors :[1-9]")


def image_for_amd(image: str) -> str:
    """A pool may mix vendors, and NVIDIA's image has no `rvs`."""
    return _AMDS_IMAGE if "dcgm" in image.rpartition("/")[2].lower() else image


def rvs_command(level: int) -> list[str]:
    compute = {"name": "compute", **_COMPUTE, "duration": 1000 * _SECONDS[level]}
    actions = [compute, *[{"name": "memory", **_MEMORY}] * (level >= _MEMORY_FROM)]
    everywhere = [{**action, "device": "all", "parallel": True} for action in actions]
    return ["sh", "-c", _SCRIPT, "rvs", json.dumps({"actions": everywhere})]


def judge_rvs(output: str, exit_code: int, level: int, gpus: int) -> Diagnosis:
    """`gpus` is how many GPUs or partitions the pod was given. Each must finish every test."""
    if _MEMORY_ERRORS.search(output):
        return Diagnosis("failed", "The memory test of rvs found errors.")
    finished = {"compute": len({gpu for gpu, _ in _COMPUTED.findall(output)})}
    if level >= _MEMORY_FROM:
        finished["memory"] = len({*_MEMORY_TESTED.findall(output)})
    said = "".join(f": {line}" for line in re.findall(r"^last error: (.+)", output, re.MULTILINE))
    if exit_code:
        why = "the image lacks rvs" if exit_code == 127 else f"rvs ended with status {exit_code}"
        return Diagnosis("not-run", one_line(f"No result, because {why}{said}"))
    for test, count in finished.items():
        if count < max(gpus, 1):
            why = f"the {test} test of rvs finished on {count} of {counted(gpus, 'GPU')}"
            return Diagnosis("not-run", one_line(f"No result, because {why}{said}"))
    return Diagnosis("passed", f"Level {level} passed on {counted(finished['compute'], 'GPU')}.")


def rvs_figures(output: str) -> Figures:
    """`rvs` names a GPU by an ID that is no index, so only the slowest is compared."""
    speeds = [speed for _, speed in _COMPUTED.findall(output)]
    return collect([("gigaflops", min(speeds, key=int), "")] if speeds else [])
