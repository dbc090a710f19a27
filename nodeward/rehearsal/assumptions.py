"""What no trace records, and so must be assumed. Each is a flag of `nodeward rehearse`."""

import hashlib
from math import exp
from statistics import NormalDist
from typing import Annotated, Any

from pydantic import Field

from nodeward.model.fields import Duration, Section

Chance = Annotated[float, Field(ge=0, le=1)]
_NORMAL = NormalDist()


def _assume(default: object, meaning: str, **bounds: Any) -> Any:
    return Field(default, description=meaning, validate_default=True, **bounds)


class Assumptions(Section):
    nodes: int = _assume(0, "Nodes in the pool. You must give this.", ge=0, le=10**6)
    gpus_per_node: int = _assume(8, "GPUs in each node.", ge=1)
    rack_size: int = _assume(16, "Nodes in a rack or zone that the trace does not name.", ge=1)
    seed: int = _assume(1, "The random seed.")
    seeds: int = _assume(6, "How many seeds a comparison tries, from that one on.", ge=1, le=1000)
    spread: float = _assume(0.5, "How times scatter: a log-normal's sigma. 0: none.", ge=0, le=3)
    passes_within: Duration = _assume("30m", "A fault recorded as shorter goes away by itself.")
    busy: Chance = _assume(0.9, "The share of nodes that run a job when they are cordoned.")
    job_length: Duration = _assume("6h", "From the cordon to that job's own end.")
    job_gpus: int = _assume(64, "The GPUs of that job, on all its nodes.", ge=1)
    checkpoint_time: Duration = _assume("5m", "Until a job has the checkpoint it was asked for.")
    drain_time: Duration = _assume("2m", "From the eviction to an empty node.")
    drains_blocked: Chance = _assume(0.0, "The share of drains that a disruption budget blocks.")
    chore_time: Duration = _assume("1m", "A device plugin's restart, a GPU reset or a collector.")
    chore_cures: Chance = _assume(0.5, "The share of faults that such a restart or reset cures.")
    reboot_time: Duration = _assume("6m", "From a reboot or power cycle to a Ready node.")
    reboot_cures: Chance = _assume(0.7, "The share of faults that a reboot cures.")
    power_cycle_cures: Chance = _assume(0.0, "The same for a power cycle. 0: there is no driver.")
    replace_time: Duration = _assume("0s", "Until a new node stands in. 0s: there is no driver.")
    test_time: Duration = _assume("10m", "The active test, where the policy has one.")
    repair_time: Duration = _assume("2d", "From the handover to a person to the finished repair.")
    recorded_repairs: bool = _assume(False, "A repair takes as long as the fault did in the trace.")
    approve_time: Duration = _assume("30m", "Until a person approves.")
    resume_time: Duration = _assume("1h", "Until a person resumes a pool or retries a step.", gt=0)
    run_on: Duration = _assume("7d", "How long the clock runs after the last fault begins.")

    def as_flags(self) -> list[tuple[str, str, str]]:
        """Each flag with its value and its meaning."""
        values = self.model_dump(by_alias=False)
        return [
            (flag_of(name), str(values[name]).lower(), field.description or "")
            for name, field in type(self).model_fields.items()
        ]

    def luck(self, *about: object) -> float:
        """A random number between 0 and 1 that depends only on the seed and on `about`.

        Policies that are compared thus get the same outcome for the same fault and remedy.
        """
        digest = hashlib.blake2b(repr((self.seed, *about)).encode(), digest_size=6).digest()
        return (int.from_bytes(digest) + 0.5) / 2**48

    def time(self, median: float, *about: object) -> float:
        return median * exp(self.spread * _NORMAL.inv_cdf(self.luck(*about)))


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"
