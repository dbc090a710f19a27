"""Runs one seed, has it judged, and puts the result into words."""

import time
from collections import Counter
from typing import NamedTuple

from tests.simulation.judge import Offence, judge
from tests.simulation.log import Line
from tests.simulation.world import World

_LINES_SHOWN = 80
# What happens to a whole cluster, and bears on each of its nodes.
_FOR_ALL = ("policy", "down", "paused", "rollout", "clock jumped", "decision lost", "silence")
_GROUPS = {
    "Of the faults": ("ended in service", "ended while held"),
    "The engine's work": (
        *("decisions", "cordons", "permits", "evictions", "reboots", "powerCycles", "actions"),
        *("verified releases", "tickets", "alarms", "reports to the fleet"),
    ),
    "Its troubles": (
        *("crashes", "decisions lost", "decisions lost after a cordon", "states reloaded"),
        *("new runs", "activities run twice", "calls failed", "outages", "messages late"),
        *("messages doubled", "clock jumps", "storms", "policy edits", "commands"),
        *("pods that came after the drain", "crashes just after a remedy"),
    ),
}


class Outcome(NamedTuple):
    seed: int
    counts: Counter
    offences: list[Offence]
    # What led up to the first offence.
    timeline: list[Line]


def simulate(seed):
    began = time.process_time()
    world = World(seed).run()
    offences, counts = judge(world.log)
    counts += world.counts + Counter({"seconds of CPU": time.process_time() - began})
    timeline = _timeline(world.log, offences[0].line) if offences else []
    return Outcome(seed, counts, offences, timeline)


def describe(outcome, timeline=True):
    promise, what, line = outcome.offences[0]
    where = f"{line.cluster}/{line.node or '*'} at {line.elapsed:.2f} s"
    heading = f"Seed {outcome.seed} breaks promise {promise}: {what} ({where})."
    replay = f"Replay it with: python -m tests.simulation --seed {outcome.seed}"
    return "\n".join([heading, *map(str, outcome.timeline), replay] if timeline else [heading])


def summary(counts):
    each = 1000 * counts["seconds of CPU"] / counts["faults"]
    lines = [f"{counts['faults']:,} faults, at {each:.2f} ms of CPU each."]
    for heading, names in _GROUPS.items():
        lines += [f"{heading}:", *(f"{counts[name]:>12,} {name}" for name in names)]
    return "\n".join(lines)


def _timeline(log, last):
    its = (line for line in log if line.cluster == last.cluster and line.elapsed <= last.elapsed)
    return [line for line in its if line.what in _FOR_ALL or line.node == last.node][-_LINES_SHOWN:]
