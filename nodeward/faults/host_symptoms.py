"""How a reading of a server's part shows a fault. The alert rules and verification both use it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from nodeward.faults.thresholds import Thresholds
from nodeward.faults.types import COUNT
from nodeward.model.fields import MINUTE

Range = tuple[float, float]

# An event repeats if this many scrapes in the window saw it.
REPEATS, REPEATS_WITHIN = 3, 30 * MINUTE


class Change(Enum):
    # The value is in `bad`.
    IS_BAD = auto()
    # The same, on a part that was in `good`. So what never worked, or is not fitted, is no fault.
    TURNS_BAD = auto()
    # The value is below its highest, or above its lowest.
    FALLS = auto()
    GROWS = auto()
    # A counter keeps rising faster than `threshold` a minute.
    KEEPS_RISING = auto()
    REPEATS = auto()


@dataclass(frozen=True, eq=False)
class Excuse:
    """A reading in `values`, with the same `shared` labels, that makes a bad value harmless."""

    metric: str
    shared: tuple[str, ...]
    values: Range
    where: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class HostSymptom:
    metric: str
    # The labels that tell one part of a server from another.
    part: tuple[str, ...]
    change: Change
    # What is wrong, with the part's labels in braces.
    words: str
    good: Range = (0, 0)
    bad: Range = (1, 1)
    possible: Range = COUNT
    # Only series whose labels match these patterns count, and none that match `but`.
    where: Mapping[str, str] = field(default_factory=dict)
    but: Mapping[str, str] = field(default_factory=dict)
    # The metric to subtract first.
    minus: str = ""
    excuse: Excuse | None = None
    # The name of one of the Thresholds.
    threshold: str = ""
    # The recorded series that remembers each part at its best.
    memory: str = ""
    # The recorded sum over the node. A boot may renumber parts, so the sum must have fallen too.
    total: str = ""

    def limit(self, thresholds: Thresholds) -> int:
        return int(getattr(thresholds, self.threshold))

    @property
    def total_memory(self) -> str:
        return f"{self.total}:saved"


def saved_every(thresholds: Thresholds) -> float:
    """A memory gets 24 samples in its length, which keeps it cheap to read."""
    return thresholds.forget_after / 24


def memory_length(thresholds: Thresholds) -> float:
    return thresholds.forget_after + saved_every(thresholds)
