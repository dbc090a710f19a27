"""What people install has every file and dependency that the demo needs."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_the_demo_runs_from_a_wheel_with_no_dev_package(tmp_path):
    def run(*command):
        ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert ended.returncode == 0, ended.stdout + ended.stderr
        return ended.stdout

    programs = tmp_path / "venv" / "bin"
    run(sys.executable, "-m", "venv", "venv")
    run(programs / "pip", "wheel", "--no-deps", ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    run(programs / "pip", "install", "--no-compile", "-c", ROOT / "constraints.txt", wheel)
    assert "\nok " in run(programs / "nodeward", "demo")
