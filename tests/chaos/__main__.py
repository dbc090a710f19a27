"""`make chaos`."""

import argparse
import sys

from tests.chaos.plan import FEWEST_FAULTS
from tests.chaos.seeds import run_seeds, summary

parser = argparse.ArgumentParser(description="Disturb the engine, then judge the fleet.")
parser.add_argument("--faults", type=int, default=200, help="for each seed")
parser.add_argument("--seed", type=int, default=1, help="the first seed")
parser.add_argument("--seeds", type=int, default=1, help="how many seeds to run")
parser.add_argument("--jobs", type=int, default=1, help="how many seeds run at once")
asked = parser.parse_args()
if asked.faults < FEWEST_FAULTS or min(asked.seeds, asked.jobs) < 1:
    parser.error(f"a run needs at least {FEWEST_FAULTS} faults, one seed and one job")

seeds = range(asked.seed, asked.seed + asked.seeds)
lines, passed = summary(run_seeds(seeds, asked.faults, asked.jobs))
sys.stdout.write("\n".join(["", *lines, ""]))
sys.exit(0 if passed else "FAILED: an offence was found, or a disturbance never took place.")
