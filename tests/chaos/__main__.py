"""`make chaos`."""

import argparse
import shutil
import sys
import tempfile
import time
from pathlib import Path

from nodeward.cli.running import run_until_signal
from tests.chaos.kills import EVERY_KILL
from tests.chaos.run import run_chaos

parser = argparse.ArgumentParser(description="Kill every part of the engine, then judge the fleet.")
parser.add_argument("--faults", type=int, default=200)
parser.add_argument("--seed", type=int, default=1)
asked = parser.parse_args()
folder, began = Path(tempfile.mkdtemp(prefix="nodeward-chaos-")), time.monotonic()


def say(text):
    sys.stdout.write(f"{time.monotonic() - began:5.0f} s  {text}\n")
    sys.stdout.flush()


report = run_until_signal(run_chaos(folder, asked.faults, EVERY_KILL, asked.seed, say))
if report is None:
    sys.exit(f"Stopped. The logs are in {folder}")
say(f"seed {asked.seed}: {asked.faults} faults, {report.reboots} reboots, {report.tickets} tickets")
say(f"planned work: {report.actions} actions, {report.checks} checks")
say(f"{len(report.kills)} of {len(EVERY_KILL)} kills. Not reached: {report.missed or 'none'}")
for offence, found in report.offences.items():
    say(f"{offence:22} {len(found)}  {', '.join(found[:10])}")
if any(report.offences.values()):
    sys.exit(f"The logs are in {folder}")
shutil.rmtree(folder)
