"""What has happened in a world. This is all that the judge gets."""

from typing import Any, NamedTuple

# The types of fault. No policy acts on NOISE, and only a technician cures HOT.
PAGES, LINK, LOST = "GPUPendingRetiredPages", "GPUNvlinkError", "GPUDeviceLost"
XID, HOT, DEAD, NOISE = "GPUXIDWarningError", "GPUTempError", "NodeNotReady", "GPUPCIeError"


class Line(NamedTuple):
    # Seconds since the world began, and the time of day, which may jump.
    elapsed: float
    now: float
    cluster: str
    node: str
    what: str
    details: tuple[Any, ...]

    def __str__(self):
        details = " ".join(map(str, self.details))
        return f"{self.elapsed:9.2f} {self.cluster}/{self.node or '*':4} {self.what} {details}"


class Rules(NamedTuple):
    """A policy, as its author means it. Times are seconds."""

    name: str
    slots: int
    rack_slots: int
    per_hour: int
    per_day: int
    cooling: int
    most_out: int
    most_faulted: int
    duration: int
    cordons_at_once: bool
    acts_on: tuple[str, ...]
    approve: tuple[str, ...]
    forces: bool
    lets_jobs_finish: bool
    dry_run: bool


# These are the same in every policy.
STABLE_FOR, APPROVAL_LASTS, REMIND_EVERY, DRAIN_FOR, DEAD_FOR = 10, 600, 1800, 60, 180
BREAKER_WITHIN = 120
# How long an evicted pod has to shut down.
POD_GRACE = 5
# An exception that the world has caused says this.
POISON = "poisoned on purpose"


class Shown(NamedTuple):
    """What `nodeward status` says of one node."""

    incident: str
    phase: str
    reason: str
    waiting_for: str
    faults: list[str]
    # The open request for approval, and its step.
    approval: str
    step: str


class Screen(NamedTuple):
    """What `nodeward status` says."""

    nodes: dict[str, Shown]
    spent: dict[str, int]
    paused: bool
    tripped: bool
    warnings: list[str]
    open_rollouts: list[str]

    def __str__(self):
        return " ".join(f"{node}:{shown.reason}" for node, shown in self.nodes.items())
