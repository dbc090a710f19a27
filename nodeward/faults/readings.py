"""Checks a node's GPU readings for a fault. Missing data never counts as healthy."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from nodeward.faults.catalog import FAULTS, TEMPERATURE, XID, XID_COUNTS, FaultType, Symptom, Test
from nodeward.faults.health import FailedCheck
from nodeward.faults.thresholds import DEFAULT_THRESHOLDS, Thresholds
from nodeward.faults.xids import fault_of_xid
from nodeward.model.fields import MINUTE

# dcgm-exporter samples every 30 s and is often scraped every minute.
FRESH_FOR = 2 * MINUTE


@dataclass(frozen=True, slots=True)
class Series:
    metric: str
    gpu: str
    samples: Sequence[tuple[float, float]]
    labels: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Missing:
    """Detecting the fault needs one of `metrics`. Without them, at most an Xid can show it."""

    metrics: tuple[str, ...]
    through_xids: bool

    def __str__(self) -> str:
        how = "is detected only through Xids" if self.through_xids else "is not detected"
        return f"{how}, for lack of {' or '.join(self.metrics)}"


@dataclass(frozen=True, slots=True)
class Readings:
    """One node's series, evaluated at `now`. Only samples after `since` count."""

    series: Sequence[Series]
    since: float
    now: float
    # The Xid gauge keeps its last code until the exporter restarts, which a reboot guarantees.
    rebooted: bool = False
    # Xids and temperatures that reach back to just before `since`.
    earlier: Sequence[Series] = ()
    thresholds: Thresholds = DEFAULT_THRESHOLDS
    # Where the policy departs from the table of Xids.
    xids: Mapping[int, str] = field(default_factory=dict)

    @property
    def cards(self) -> int:
        return len({series.gpu for series in self.fresh(TEMPERATURE)})

    def fresh(self, metrics: Sequence[str]) -> list[Series]:
        """The series that still report, except those of a GPU that was swapped out."""
        oldest = max(self.since, self.now - FRESH_FOR)
        live = [s for s in self.series if s.samples and s.samples[-1][0] > oldest]
        in_slot = {_slot(s): s.gpu for s in sorted(live, key=_last_at) if s.metric in TEMPERATURE}
        return [s for s in live if s.metric in metrics and in_slot.get(_slot(s), s.gpu) == s.gpu]

    def shows(self, fault: str) -> str:
        """The reading that shows the fault, in words, or nothing."""
        if not (kind := FAULTS.get(fault)):
            return ""
        for symptom in kind.symptoms:
            found = self.fresh(symptom.metrics)
            for series in found if symptom.test is Test.RISES_PER_MINUTE else _latest(found):
                if self._has(symptom, series):
                    return f"{series.metric} is {series.samples[-1][1]:g} on {series.gpu}"
        for gpu in sorted({series.gpu for series in self.fresh(metrics_for([]))}):
            for xid in self._new_xids(gpu):
                if fault_of_xid(xid, self.xids) == fault:
                    return f"{gpu} reports Xid {xid}"
        return ""

    def failed_check(
        self, faults: Sequence[str], cards: int, seen_otherwise: Sequence[str] = ()
    ) -> FailedCheck | None:
        """Why these readings do not prove the faults gone, or None if they do.

        `seen_otherwise` came as an Xid or a condition, so their own field need not be exported.
        """
        for fault in faults:
            if reading := self.shows(fault):
                return FailedCheck(f"{fault} still shows: {reading}")
        kinds = [FAULTS[fault] for fault in faults if fault in FAULTS]
        if faults and not kinds:
            # No GPU reading decides the other types, and their node may have no GPU.
            return None
        if not self.cards:
            return FailedCheck(
                f"Prometheus has no fresh {TEMPERATURE[0]} reading of it", unknown=True
            )
        if self.cards < cards:
            return FailedCheck(
                f"Prometheus has fresh readings of only {self.cards} of {cards} GPUs"
            )
        for kind in kinds:
            if (
                kind.symptoms
                and kind.name not in seen_otherwise
                and not self._has_readings_for(kind)
            ):
                lacking = f"Prometheus lacks fresh {kind.symptoms[0].metrics[0]} readings"
                return FailedCheck(f"{lacking}, which would show {kind.name} gone", unknown=True)
        return None

    def missing(self, fault: str) -> Missing | None:
        """What this node's exporter lacks to show the fault, or None if it lacks nothing."""
        if not (kind := FAULTS.get(fault)):
            return None
        if not self.cards:
            return Missing(TEMPERATURE[:1], through_xids=False)
        reporting = {s.gpu for symptom in kind.symptoms for s in self.fresh(symptom.metrics)}
        if not kind.symptoms or reporting >= {s.gpu for s in self.fresh(TEMPERATURE)}:
            return None
        # A healthy GPU may have no Xid series, so whether the gauge is exported cannot be told.
        return Missing(tuple(symptom.metrics[0] for symptom in kind.symptoms), bool(kind.xids))

    def _has_readings_for(self, kind: FaultType) -> bool:
        """Whether every GPU that reports at all has a usable reading for this fault."""
        seen = {
            series.gpu
            for symptom in kind.symptoms
            for series in self.fresh(symptom.metrics)
            if symptom.test is not Test.RISES_PER_MINUTE or len(self._recent(series)) > 1
        }
        return seen >= {series.gpu for series in self.fresh(TEMPERATURE)}

    def _recent(self, series: Series) -> list[tuple[float, float]]:
        oldest = max(self.since, self.now - self.thresholds.rate_window)
        return [(at, value) for at, value in series.samples if at > oldest]

    def _has(self, symptom: Symptom, series: Series) -> bool:
        codes = symptom.error_codes
        if codes and series.labels.get("health_error_code") not in codes:
            return False
        value, limit = series.samples[-1][1], symptom.limit(self.thresholds)
        match symptom.test:
            case Test.ABOVE:
                return value > limit
            case Test.EQUALS:
                return value == limit
            case Test.HAS_BIT:
                return bool(int(value) & limit)
            case Test.RISES_PER_MINUTE:
                recent = self._recent(series)
                rise = sum(b - a if b >= a else b for (_, a), (_, b) in pairwise(recent))
                return rise > 0 and rise > limit * (recent[-1][0] - recent[0][0]) / MINUTE

    def _new_xids(self, gpu: str) -> Iterator[int]:
        """The codes that came after `since`, judged as the alert rules judge them.

        A code is new if its reading rose since the previous scrape. A code in the first scrape
        may be of any age, unless a reboot has reset the exporter.
        """
        scrapes: defaultdict[float, dict[tuple[str, int], float]] = defaultdict(dict)
        complete = set()
        for series in (*self.earlier, *self.series):
            for at, value in series.samples if series.gpu == gpu else ():
                if series.metric in TEMPERATURE or series.metric in XID:
                    complete.add(at)
                if series.metric in XID:
                    scrapes[at]["gauge", int(value)] = 1
                elif series.metric in XID_COUNTS and series.labels.get("xid", "").isdecimal():
                    counted = series.metric, int(series.labels["xid"])
                    scrapes[at][counted] = max(value, scrapes[at].get(counted, 0))
        oldest = self.since if self.rebooted else self.since - FRESH_FOR
        before: dict[tuple[str, int], float] | None = {} if self.rebooted else None
        for at in sorted(at for at in {*complete, *scrapes} if at > oldest):
            shown = scrapes[at]
            if before is not None and at > self.since:
                yield from (key[1] for key, count in shown.items() if count > before.get(key, 0))
            before = shown if at in complete else (before or {}) | shown


def _slot(series: Series) -> str:
    return series.labels.get("gpu", series.gpu)


def _last_at(series: Series) -> float:
    return series.samples[-1][0]


def _latest(found: Sequence[Series]) -> list[Series]:
    """Drops the series that ended when a label changed, as it does when a pod starts or ends."""
    newest = {(s.metric, s.gpu): _last_at(s) for s in sorted(found, key=_last_at)}
    return [s for s in found if _last_at(s) == newest[s.metric, s.gpu]]


def metrics_for(faults: Iterable[str]) -> list[str]:
    symptoms = (symptom for f in faults if f in FAULTS for symptom in FAULTS[f].symptoms)
    names = (name for symptom in symptoms for name in symptom.metrics)
    return sorted({*TEMPERATURE, *XID, *XID_COUNTS, *names})
