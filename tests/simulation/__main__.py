"""Runs worlds until they have had so many faults: `python -m tests.simulation`."""

import argparse
import gc
import math
import multiprocessing
import sys
import time
from collections import Counter

from tests.simulation.report import describe, simulate, summary
from tests.simulation.world import FAULTS_IN_A_WORLD

_MOST_DESCRIBED = 3


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("--faults", type=int, help="at least so many (default: 1,000,000)")
    parser.add_argument("--seed", type=int, help="the first seed. Alone, it runs only that one")
    parser.add_argument("--seeds", type=int, help="how many seeds, in the place of --faults")
    parser.add_argument("--processes", type=int, default=2)
    asked = parser.parse_args()
    faults = asked.faults or (1_000_000 if asked.seed is None else 1)
    first = 1 if asked.seed is None else asked.seed
    seeds = range(first, first + (asked.seeds or math.ceil(faults / FAULTS_IN_A_WORLD)))

    counts, failed, began = Counter(), [], time.monotonic()
    with multiprocessing.Pool(asked.processes, _collect_seldom) as pool:
        for done, outcome in enumerate(pool.imap(simulate, seeds), 1):
            counts += outcome.counts
            if outcome.offences:
                failed.append(outcome.seed)
                print(describe(outcome, timeline=len(failed) <= _MOST_DESCRIBED), flush=True)
            if done % 100 == 0:
                print(f"{counts['faults']:,} faults so far", file=sys.stderr, flush=True)
    print(summary(counts))
    print(f"Seeds {seeds[0]} to {seeds[-1]} took {time.monotonic() - began:.0f} s.")
    print(f"These seeds broke a promise: {failed}" if failed else "No promise was broken.")
    return bool(failed)


def _collect_seldom():
    gc.freeze()
    gc.set_threshold(100_000)


if __name__ == "__main__":
    sys.exit(main())
