"""A rollout takes many nodes through one runbook, a few at a time."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from nodeward.model.reasons import Reason

MOST_NODES, MOST_OPEN = 20_000, 20
# What has become of a node. One that has none of these is pending or active.
Result = Literal["done", "failed", "skipped"]


class Phase(StrEnum):
    RUNNING = "running"
    PAUSED = "paused"
    DONE = "done"
    CANCELLED = "cancelled"


@dataclass(frozen=True, slots=True)
class Settings:
    # Empty: drain, reboot and verify.
    runbook: str = ""
    max_unavailable: int = 1
    # 0: no limit.
    max_per_hour: int = 0
    max_failed: int = 3
    racks_at_once: int = 1
    selector: str = ""
    reason: str = ""


@dataclass(frozen=True, slots=True)
class Order:
    """Its nodes by rack, in the order of their turns."""

    racks: list[list[str]] = field(default_factory=list)

    @property
    def nodes(self) -> list[str]:
        return [node for rack in self.racks for node in rack]


@dataclass(slots=True)
class Rollout:
    id: str
    name: str
    by: str
    started_at: float
    settings: Settings
    phase: Phase = Phase.RUNNING
    # Why it is paused or over, or what it waits for.
    reason: Reason | None = None
    ended_at: float = 0.0
    done: int = 0
    # So many of its first racks have a result for every node.
    racks_over: int = 0
    # The nodes that have failed since it was started or resumed.
    failures: list[str] = field(default_factory=list)
    # When the nodes of the last hour got their turns.
    turns: list[float] = field(default_factory=list)
    # A policy has started it, for nodes that ask for a reboot.
    on_request: bool = False
    # How often people have been called for.
    calls: int = 0

    @property
    def canary_passed(self) -> bool:
        return self.done > 0

    @property
    def is_open(self) -> bool:
        return self.phase in (Phase.RUNNING, Phase.PAUSED)


@dataclass(frozen=True, slots=True)
class RolloutRequest:
    verb: Literal["start", "pause", "resume", "cancel"]
    name: str
    by: str
    settings: Settings = Settings()
    order: Order = field(default_factory=Order)
    # For a button: the rollout that its card showed.
    id: str = ""
    reason: str = ""


def progress(counts: dict[str, int]) -> str:
    others = (f"{counts[key]} {key}" for key in ("active", "failed", "skipped") if counts[key])
    return ", ".join([f"{counts['done']} of {sum(counts.values())} done", *others])
