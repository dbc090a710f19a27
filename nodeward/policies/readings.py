"""What a node's GPU readings say about a fault. No data is never taken for health."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from nodeward.policies.faults import FAULTS, TEMPERATURE, XID, FaultType, Symptom, Test
from nodeward.policies.fields import MINUTE

# dcgm-exporter samples every 30 s and is often scraped every minute.
FRESH_FOR = 2 * MINUTE
RATE_WINDOW = 5 * MINUTE


@dataclass(frozen=True, slots=True)
class Series:
    metric: str
    gpu: str
    samples: Sequence[tuple[float, float]]


@dataclass(frozen=True, slots=True)
class Readings:
    """One node's series, judged at `now`. Only samples after `since` can speak for the node."""

    series: Sequence[Series]
    since: float
    now: float
    # The Xid gauge keeps its last code until the exporter restarts, which a reboot guarantees.
    rebooted: bool = False
    # Series that reach back to `since`.
    earlier: Sequence[Series] = ()

    @property
    def cards(self) -> int:
        return len({series.gpu for series in self.fresh(TEMPERATURE)})

    def fresh(self, metrics: Sequence[str]) -> list[Series]:
        oldest = max(self.since, self.now - FRESH_FOR)
        return [
            s
            for s in self.series
            if s.metric in metrics and s.samples and s.samples[-1][0] > oldest
        ]

    def shows(self, fault: str) -> str:
        """The reading that shows the fault, in words, or nothing."""
        kind = FAULTS[fault]
        for symptom in kind.symptoms:
            for series in self.fresh(symptom.metrics):
                if self._has(symptom, series):
                    return f"{series.metric} is {series.samples[-1][1]:g} on {series.gpu}"
        for series in self.fresh(XID):
            if (xid := series.samples[-1][1]) in kind.xids and self._is_new(series):
                return f"{series.gpu} reports Xid {xid:g}"
        return ""

    def doubt(self, faults: Iterable[str], cards: int, seen_as_xid: Sequence[str] = ()) -> str:
        """Why these readings do not prove the faults gone, or nothing if they do."""
        if not (reporting := self.cards):
            return f"Prometheus has no fresh {TEMPERATURE[0]} reading of the node"
        if reporting < cards:
            return f"Prometheus has fresh readings of only {reporting} of {cards} GPUs"
        for fault in faults:
            if reading := self.shows(fault):
                return f"{fault} still shows: {reading}"
            kind = FAULTS[fault]
            # A healthy GPU may have no Xid series at all, so silence there is an answer.
            if kind.symptoms and not (kind.xids and fault in seen_as_xid) and not self._sees(kind):
                metric = kind.symptoms[0].metrics[0]
                return f"Prometheus lacks fresh {metric} readings, which would show {fault} gone"
        return ""

    def _sees(self, kind: FaultType) -> bool:
        """Whether every GPU that reports at all has a usable reading for this fault."""
        seen = {
            series.gpu
            for symptom in kind.symptoms
            for series in self.fresh(symptom.metrics)
            if symptom.test is not Test.RISES_PER_MINUTE or len(self._recent(series)) > 1
        }
        return seen >= {series.gpu for series in self.fresh(TEMPERATURE)}

    def _recent(self, series: Series) -> list[tuple[float, float]]:
        oldest = max(self.since, self.now - RATE_WINDOW)
        return [(at, value) for at, value in series.samples if at > oldest]

    def _has(self, symptom: Symptom, series: Series) -> bool:
        value = series.samples[-1][1]
        match symptom.test:
            case Test.ABOVE:
                return value > symptom.threshold
            case Test.EQUALS:
                return value == symptom.threshold
            case Test.HAS_BIT:
                return bool(int(value) & symptom.threshold)
            case Test.RISES_PER_MINUTE:
                recent = self._recent(series)
                rise = sum(b - a if b >= a else b for (_, a), (_, b) in pairwise(recent))
                return rise > symptom.threshold * (recent[-1][0] - recent[0][0]) / MINUTE

    def _is_new(self, series: Series) -> bool:
        """Whether the gauge took its present code after `since`."""
        if self.rebooted:
            return True
        code = series.samples[-1][1]
        same_gauge = (s for s in self.earlier if s.metric in XID and s.gpu == series.gpu)
        before = max(
            (sample for s in same_gauge for sample in s.samples if sample[0] <= self.since),
            default=(0.0, 0.0),
        )
        return before[1] != code or any(v != code for at, v in series.samples if at > self.since)


def metrics_for(faults: Iterable[str]) -> list[str]:
    symptoms = (symptom for fault in faults for symptom in FAULTS[fault].symptoms)
    return sorted({*TEMPERATURE, *XID, *(name for s in symptoms for name in s.metrics)})
