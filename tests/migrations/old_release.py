"""The last release of format 1, installed from git and run with this Python."""

import json
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from nodeward.lab.lab import bare_environment
from nodeward.programs.conda import cache_folder
from nodeward.programs.process import Process

COMMIT = "fc3c479"


def install():
    folder = cache_folder() / f"release-{COMMIT}"
    if folder.exists():
        return folder
    command = ["git", "archive", COMMIT, "nodeward"]
    try:
        packed = subprocess.check_output(command, cwd=Path(__file__).parents[2])
    except (OSError, subprocess.CalledProcessError):
        pytest.skip(f"git does not have commit {COMMIT}, as in a shallow clone")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        unpacked = Path(scratch, "release")
        unpacked.mkdir()
        subprocess.run(["tar", "-x"], input=packed, cwd=unpacked, check=True)
        # Another test may have been faster.
        with suppress(OSError):
            unpacked.rename(folder)
    return folder


def environment(home):
    return bare_environment(home) | {"PYTHONPATH": str(install())}


def spawn(rig, *arguments):
    # That release does not know this key.
    rig.config.pop("shippedRules", None)
    (rig.folder / "nodeward.yaml").write_text(json.dumps(rig.config))
    argv = [sys.executable, "-m", "nodeward", *arguments]
    process = Process(f"old-{len(rig.processes)}", argv, rig.folder, environment(rig.folder))
    rig.processes.append(process)
    process.start()
    return process


async def serve(rig, *arguments):
    process = spawn(rig, "serve", *arguments)
    await process.until_ready(rig.is_ready)
    return process
