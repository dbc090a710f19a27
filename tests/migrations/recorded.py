"""The histories that format 1's code recorded."""

import gzip
import json
import lzma
from functools import cache
from pathlib import Path

from temporalio.client import WorkflowHistory

FOLDER = Path(__file__).with_name("histories")
NAMES = sorted(file.name.removesuffix(".json.gz") for file in FOLDER.glob("*-*.json.gz"))


def history_in(file):
    return WorkflowHistory.from_json("recorded", gzip.decompress(file.read_bytes()).decode())


def history(name):
    return history_in(FOLDER / f"{name}.json.gz")


@cache
def _expected():
    return json.loads(lzma.decompress((FOLDER / "expected.json.xz").read_bytes()))


def expected(name):
    """The state in which the old code ends it, as `oracle` wrote it down."""
    return _expected()[name]
