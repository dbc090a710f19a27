"""What the reset pod would run, in a real shell whose nsenter and chroot only take notes."""

import subprocess
import time
from pathlib import Path

import pytest

from nodeward.adapters.schedulers.extras import TaskPod
from nodeward.adapters.schedulers.kubernetes.task_pods import reset_template
from nodeward.model.nodes import Node

BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
STAND_INS = {
    "nsenter": 'shift 4; exec "$@"',
    "chroot": """shift 2; echo "$*" >> "$NOTES"
case "$3" in --query*) echo "$PERSISTENCE";; --gpu-reset) exit "$STATUS";; esac""",
}


@pytest.mark.skipif(not BOOT_ID.exists(), reason="the guard reads Linux's boot ID")
@pytest.mark.parametrize(
    ("persistence", "status", "calls"),
    [("Enabled", 255, ["-pm 0", "--gpu-reset", "-pm 1"]), ("Disabled", 0, ["--gpu-reset"])],
)
def test_it_resets_one_gpu_and_leaves_persistence_as_it_was(tmp_path, persistence, status, calls):
    for name, script in STAND_INS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    node = Node("gpu-1", "uid", boot_id=BOOT_ID.read_text().strip())
    task_pod = TaskPod("reset", "key", time.time() + 60, gpu="GPU-1")
    (container,) = reset_template(node, task_pod, "image")["spec"]["containers"]
    # With nothing else on PATH, the real programs cannot be reached.
    for name in ("sh", "date"):
        (tmp_path / name).symlink_to(f"/bin/{name}")
    environment = {variable["name"]: variable["value"] for variable in container["env"]}
    environment |= {"PATH": str(tmp_path), "NOTES": str(tmp_path / "notes")}
    environment |= {"PERSISTENCE": persistence, "STATUS": str(status)}

    assert subprocess.run(container["command"], env=environment, check=False).returncode == status
    assert (tmp_path / "notes").read_text().splitlines()[1:] == [f"-i GPU-1 {c}" for c in calls]
