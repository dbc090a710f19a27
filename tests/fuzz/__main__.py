"""`make fuzz`: runs these tests on new inputs, for a given time."""

import argparse
import os
import sys
from pathlib import Path

import pytest

parser = argparse.ArgumentParser(prog="make fuzz", description="Other options go to pytest.")
parser.add_argument("--seconds", type=float, default=180, help="shared by the selected tests")
given, others = parser.parse_known_args()
os.environ["FUZZ_SECONDS"] = str(given.seconds)
# One test may get all the time.
sys.exit(pytest.main([str(Path(__file__).parent), f"--timeout={given.seconds + 60}", *others]))
