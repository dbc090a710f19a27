"""How long a rehearsal takes, and how that grows with ten times the faults.

python -m benchmarks.rehearsal [TRACE]
"""

import gc
import random
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import mean, median

from nodeward.faults.catalog import DEFAULT_FAULTS
from nodeward.model.fields import DAY, HOUR
from nodeward.policies.spec.policy import Spec
from nodeward.rehearsal.assumptions import Assumptions
from nodeward.rehearsal.run import rehearse
from nodeward.rehearsal.traces.mapping import Mapping
from nodeward.rehearsal.traces.reading import Reading, read_file
from nodeward.rehearsal.traces.trace import Fault

NODES, DAYS, TIMES, TURNS = 400, 174, 10, 5
SELECTOR = {"nodeSelector": {"matchLabels": {"pool": "gpu"}}}


def generated(count: int = 312) -> list[Fault]:
    """As many faults as the public trace has. One in five needs a repair, and some come at once."""
    luck, faults = random.Random(1), []  # noqa: S311 - it need only be repeatable
    weights = [1 if fault.runbook.fatal else 5.6 for fault in DEFAULT_FAULTS.values()]
    while len(faults) < count:
        at = Reading().day_zero + luck.uniform(0, DAYS * DAY)
        (name,) = luck.choices(list(DEFAULT_FAULTS), weights)
        for node in luck.sample(range(NODES), 8 if luck.random() < 0.03 else 1):
            end = at + luck.lognormvariate(0, 2) * 12 * HOUR
            faults.append(Fault(f"node-{node}", name, at, end, type=name))
    return sorted(faults[:count], key=lambda fault: fault.start)


def copies(faults: Sequence[Fault], apart: float, *, other_nodes: bool) -> list[Fault]:
    moved = (
        replace(
            fault,
            node=f"{fault.node}-{n}" if other_nodes else fault.node,
            start=fault.start + n * apart,
            end=fault.end and fault.end + n * apart,
        )
        for n in range(TIMES)
        for fault in faults
    )
    return sorted(moved, key=lambda fault: fault.start)


def cpu_seconds(faults: Sequence[Fault], scale: int = 1) -> float:
    """A fleet of `scale` times the nodes has as many times the default budgets."""
    budgets = {"maxHealConcurrency": 3, "maxHealNodesPerHour": 5, "maxHealNodesPerDay": 20}
    scaled = {key: limit * scale for key, limit in budgets.items()}
    policy = Spec.model_validate({**SELECTOR, "nodeHealingPolicy": scaled})
    assumed = Assumptions.model_validate({"nodes": NODES * scale})
    gc.collect()
    began = time.process_time()
    rehearse(faults, "gpu", policy, assumed).totals.figures()
    return time.process_time() - began


def main(files: list[str]) -> None:
    faults = generated()
    if files:
        trace = read_file(Path(files[0]), Reading())
        faults = Mapping(None, [], otherwise="GPUXIDWarningError").apply(trace).faults
    longer = copies(faults, DAYS * DAY, other_nodes=False)
    wider = copies(faults, 0.7 * DAY, other_nodes=True)
    # They take turns, since a shared host's speed drifts.
    turns = [
        (
            mean(cpu_seconds(faults) for _ in range(TIMES)),
            cpu_seconds(longer),
            cpu_seconds(wider, TIMES),
        )
        for _ in range(TURNS)
    ]
    cases = {
        f"{DAYS} days of {NODES} nodes": faults,
        f"{TIMES} times the days": longer,
        f"{TIMES} times the nodes": wider,
    }
    sys.stdout.write(f"CPU time, median of {TURNS}. The targets are under 2 s, and at most 12x.\n")
    for index, (name, trace) in enumerate(cases.items()):
        took = median(turn[index] for turn in turns)
        least, *_, most = ratios = sorted(turn[index] / turn[0] for turn in turns)
        growth = f"{median(ratios):7.1f}x, from {least:.1f} to {most:.1f}" if index else ""
        sys.stdout.write(f"{name:24}{len(trace):6} faults{took:8.2f} s{growth}\n")


if __name__ == "__main__":
    main(sys.argv[1:])
