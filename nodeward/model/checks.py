"""What active checks have found, and how far they have come."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import isfinite
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from nodeward.model.fields import HOUR
from nodeward.model.nodes import Gpus
from nodeward.model.reasons import Reason

# After this, a node that has joined with no startup taint is taken to have served.
NEW_FOR = HOUR
# The name of `verify.test` among the checks, and that of the work which checks an idle node.
VERIFY_TEST, PERIODIC = "verify", "periodic"
# A failed check's evidence has this key, followed by the check's name.
FAILED = "check/"

# `slow`: it has ended well, with a figure far below that of its peers.
Verdict = Literal["passed", "slow", "failed", "not-run"]


@dataclass(frozen=True, slots=True)
class CheckResult:
    check: str
    verdict: Verdict
    at: float
    detail: str = ""
    # By name for the node, and by `name/index` for one GPU. Higher is better.
    figures: dict[str, float] = field(default_factory=dict)
    # Figures are compared only with those that the same program gave.
    program: str = ""

    @property
    def has_failed(self) -> bool:
        return self.verdict in ("slow", "failed")


@dataclass(slots=True)
class CheckRuns:
    """What one remediation remembers of its checks."""

    # Those that need not run again until something is done to the machine.
    done: list[str] = field(default_factory=list)
    # The latest of each check. The coordinator judges them.
    results: dict[str, CheckResult] = field(default_factory=dict)
    was_slow: str = ""
    # When the wait for the node's jobs, or for a new node's GPUs, ends.
    until: float = 0.0
    # What a new node has come to offer, and on which boot and repair.
    gpus: Gpus | None = None
    gpus_for: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Tally:
    """How one check has lately done in one pool."""

    # The last few nodes on which it gave a verdict, each with the time and whether it failed.
    recent: list[tuple[str, float, bool]] = field(default_factory=list)
    stopped: Reason | None = None
    # Why its last run gave no verdict.
    trouble: Reason | None = None


_RESULT = TypeAdapter(CheckResult)


def to_keep(result: CheckResult) -> str:
    """Many can read a node, so the check's output is not kept on it."""
    return _RESULT.dump_json(result, exclude={"detail"}).decode()


def last_result(kept: Mapping[str, str], check: str) -> CheckResult | None:
    """A node can write its own record, so one that cannot be read is none."""
    try:
        result = _RESULT.validate_json(kept[check]) if check in kept else None
    except ValidationError:
        return None
    return result if result and isfinite(result.at) else None
