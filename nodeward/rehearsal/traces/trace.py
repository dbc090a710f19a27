"""Recorded faults, whatever they were read from."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from math import inf

from nodeward.policies.matching.alerts import Alert


class DateOrder(StrEnum):
    DAY_FIRST = "dmy"
    MONTH_FIRST = "mdy"


@dataclass(frozen=True, slots=True)
class Fault:
    node: str
    # The trace's own name for it.
    name: str
    start: float
    end: float | None = None
    gpu: str = ""
    xid: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    # nodeward's name for it, once it is mapped.
    type: str = ""

    @property
    def lasted(self) -> float:
        return inf if self.end is None else self.end - self.start

    @property
    def key(self) -> str:
        """As an alert's: its series, a dot, and its start."""
        series = f"{self.node}|{self.type}|{self.gpu}|{self.xid}".replace(".", "|")
        return f"{series}.{round(self.start * 1000):x}"

    def alert(self) -> Alert:
        return Alert(self.key, self.type, self.node, self.start, gpu=self.gpu, xid=self.xid)


@dataclass(slots=True)
class Trace:
    faults: list[Fault] = field(default_factory=list)
    # The rows that are not rehearsed, by their name and the reason.
    skipped: Counter[tuple[str, str]] = field(default_factory=Counter)
    # What a reader of the result should know about the trace.
    notes: list[str] = field(default_factory=list)
