"""Runs several seeds, each in a process of its own, and adds up what they found."""

import multiprocessing
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

from nodeward.cli.running import run_until_signal
from tests.chaos.run import Report, run_chaos


def run_seeds(seeds, faults, jobs):
    with multiprocessing.get_context("spawn").Pool(jobs, maxtasksperchild=1) as pool:
        # Leaving the pool stops each seed, which then ends its servers.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        return dict(zip(seeds, pool.map(partial(_run_seed, faults), seeds, 1), strict=True))


def summary(reports):
    """The lines to show, and whether the run has passed."""
    happened, work, offences = Counter(), Counter(), defaultdict(list)
    for seed, report in reports.items():
        happened.update(report.disturbances)
        work.update(report.work)
        for kind, found in report.offences.items():
            offences[kind] += [f"{one} (seed {seed})" for one in found]
    lines = [_listing(work), "", "Disturbances that took place:"]
    lines += [f"  {what:36} {count or 'NEVER'}" for what, count in sorted(happened.items())]
    lines += ["", "Offences:"]
    lines += [
        f"  {kind:22} {len(found)}  {', '.join(found[:10])}".rstrip()
        for kind, found in offences.items()
    ]
    return lines, all(happened.values()) and not any(offences.values())


def _run_seed(faults, seed):
    folder, began = Path(tempfile.mkdtemp(prefix=f"nodeward-chaos-{seed}-")), time.monotonic()

    def say(text):
        sys.stdout.write(f"seed {seed} {time.monotonic() - began:4.0f} s  {text}\n")
        sys.stdout.flush()

    try:
        report = run_until_signal(run_chaos(folder, faults, seed, say))
    except Exception:  # noqa: BLE001 - the other seeds go on
        say(traceback.format_exc())
        report = None
    if report is None:
        report = Report({"broken runs": ["it did not finish"]}, {}, {}, {})
    say(f"{_listing(report.work)}")
    say(f"{sum(report.cpu.values()):.0f} s of CPU: {_listing(report.cpu)}")
    if missed := [what for what, count in report.disturbances.items() if not count]:
        say(f"did not take place: {', '.join(missed)}")
    if any(report.offences.values()) or missed:
        say(f"offences: { {kind: found for kind, found in report.offences.items() if found} }")
        say(f"The logs and evidence.json are in {folder}")
    else:
        shutil.rmtree(folder)
    return report


def _listing(counts):
    return ", ".join(f"{name} {count:.0f}" for name, count in counts.items())
