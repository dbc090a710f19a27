"""What the catalogue says of one type of fault."""

from dataclasses import dataclass
from enum import Enum, auto

from nodeward.faults.thresholds import Thresholds
from nodeward.faults.xids import XIDS
from nodeward.model.runbooks import Runbook

COUNT = (0, 2 * 10**9)


class Test(Enum):
    ABOVE = auto()
    EQUALS = auto()
    HAS_BIT = auto()
    RISES_PER_MINUTE = auto()


@dataclass(frozen=True)
class Symptom:
    """A dcgm-exporter reading that shows a fault. `metrics` are the names its field has had."""

    metrics: tuple[str, ...]
    test: Test
    # A number that the hardware fixes, or the name of one of the Thresholds.
    threshold: int | str
    # The lowest and the highest value that a GPU can really have.
    possible: tuple[int, int] = COUNT
    # Where there are any, only series with one of these as their health_error_code count.
    error_codes: tuple[str, ...] = ()

    def limit(self, thresholds: Thresholds) -> int:
        given = self.threshold
        return given if isinstance(given, int) else int(getattr(thresholds, given))


@dataclass(frozen=True)
class FaultType:
    name: str
    meaning: str
    runbook: Runbook
    duration: float
    symptoms: tuple[Symptom, ...] = ()
    # No policy may act on it, so its runbook is never run.
    only_reported: bool = False
    # Prometheus can show it if it has one of these metrics. Empty: it needs no metric.
    needs: tuple[str, ...] = ()
    # One sentence on how to get them.
    turn_on: str = ""
    # Its readings miss some of its causes, which only a node condition shows.
    needs_condition: bool = False

    @property
    def xids(self) -> tuple[int, ...]:
        return tuple(code for code, xid in XIDS.items() if xid.fault == self.name)
