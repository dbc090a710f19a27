"""`make bench`. Each benchmark gets a process and a lab of its own."""

import argparse
import subprocess
import sys

NAMES = (
    "cordon",
    "drain",
    "blocked",
    "burst",
    "status",
    "reboots",
    "heal",
    "alerts",
    "flow",
    "memory",
    "storm",
    "flood",
    "clusters",
    "rollout",
    "rehearsal",
    "report",
    "rules",
)

parser = argparse.ArgumentParser(description="Measure the engine against its targets.")
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}")
names = parser.parse_args().names or NAMES
if unknown := [name for name in names if name not in NAMES]:
    parser.error(f"there is no benchmark {', '.join(unknown)}. Choose from {', '.join(NAMES)}")
failed = [
    name
    for name in names
    if subprocess.call([sys.executable, "-m", f"benchmarks.{name}"])  # noqa: S603 - one of NAMES
]
sys.exit(f"These did not finish: {', '.join(failed)}" if failed else 0)
