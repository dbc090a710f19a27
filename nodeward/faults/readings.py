"""Checks a node's GPU readings for a fault. Missing data never counts as healthy."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter

from nodeward.faults import amd
from nodeward.faults.catalog import FAULTS
from nodeward.faults.gpus import (
    BUSY,
    DEVICE_LOST,
    MOST_LANES,
    NEEDS_RESET,
    NEVER_BLANK,
    PCIE_DEGRADED,
    TEMPERATURE,
    UNRESPONSIVE,
    WIDEST,
    XID,
    XID_COUNTS,
    XID_WARNING,
)
from nodeward.faults.health import FailedCheck
from nodeward.faults.samples import Series, ever_shows, verdict
from nodeward.faults.symptoms import Fallback, LostLanes
from nodeward.faults.thresholds import DEFAULT_THRESHOLDS, Thresholds
from nodeward.faults.types import Symptom
from nodeward.faults.xids import fault_of_xid
from nodeward.model.fields import MINUTE

# dcgm-exporter samples every 30 s and is often scraped every minute.
FRESH_FOR = 2 * MINUTE
NO_TEMPERATURE = "Prometheus has no fresh GPU temperature"
_BLANK = "its exporter answers, but reads nothing from any GPU"
_UNREAD_AFTER_XID = (
    "its GPUs give no readings. After Xid 119, DCGM reads none until the next boot, unless it "
    "runs with __DCGM_FATAL_XIDS__=-119"
)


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

    @property
    def are_amds(self) -> bool:
        return any(amd.is_reading(series.metric) for series in self.fresh(TEMPERATURE))

    def fresh(self, metrics: Sequence[str]) -> list[Series]:
        """The series that still report, except those of a GPU that was swapped out."""
        oldest = max(self.since, self.now - FRESH_FOR)
        live = [s for s in self.series if s.samples and s.samples[-1][0] > oldest]
        live = [s for s in live if s.labels.get(amd.PARTITION, "") in amd.WHOLE_CARD]
        in_slot = {_slot(s): s.gpu for s in sorted(live, key=_last_at) if s.metric in TEMPERATURE}
        return [s for s in live if s.metric in metrics and in_slot.get(_slot(s), s.gpu) == s.gpu]

    def shows(self, fault: str) -> str:
        """The reading that shows the fault, in words, or nothing."""
        if fault == UNRESPONSIVE and self._blank_scrapes() > 1:
            return _BLANK
        for (symptom, gpu), (shown, series) in self._verdicts(fault).items():
            if shown:
                return _in_words(symptom, series, gpu)
        for gpu in sorted({series.gpu for series in self.fresh(metrics_for([]))}):
            for xid in self._new_xids(gpu):
                if fault in FAULTS and fault_of_xid(xid, self.xids) == fault:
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
                return FailedCheck(f"{fault} still shows: {reading}", fault=fault)
        kinds = [FAULTS[fault] for fault in faults if fault in FAULTS]
        if faults and not kinds:
            # No GPU reading decides the other types, and their node may have no GPU.
            return None
        if not self.cards:
            return self._unread(faults)
        if self.cards < cards:
            return FailedCheck(
                f"Prometheus has fresh readings of only {self.cards} of {cards} GPUs"
            )
        for kind in kinds:
            for (symptom, gpu), (shown, series) in self._verdicts(kind.name).items():
                if shown is None and isinstance(symptom, LostLanes):
                    unclear = f"{gpu} has shown no full PCIe link, which may be because it is idle"
                    return FailedCheck(unclear, unknown=True)
                if shown is None:
                    unclear = f"{series.metric} on {gpu} has too few valid readings that agree"
                    return FailedCheck(
                        f"{unclear} to confirm that {kind.name} is gone", unknown=True
                    )
            needed = self._needed(kind.name)
            if needed and kind.name not in seen_otherwise and not self.show_gone(kind.name):
                lacking = f"Prometheus lacks fresh {needed[0]} readings"
                return FailedCheck(
                    f"{lacking}, which are needed to confirm that {kind.name} is gone", unknown=True
                )
        return None

    def show_gone(self, fault: str) -> bool:
        """Whether every GPU that reports at all has a reading for this fault, and all are good."""
        if fault == UNRESPONSIVE:
            return bool(self.cards)
        verdicts = self._verdicts(fault)
        unread = {series.gpu for series in self.fresh(TEMPERATURE)} - {gpu for _, gpu in verdicts}
        return bool(self.cards) and not unread and all(v is False for v, _ in verdicts.values())

    def explain_away(self, fault: str, then: "Readings") -> bool:
        """Whether each reading that could have raised the fault `then` is now good.

        If none could, the alert rests on something else, and these readings say nothing of it.
        """
        if self.failed_check([fault], then.cards):
            return False
        if fault == DEVICE_LOST:
            return 0 < then.cards < self.cards
        if fault == UNRESPONSIVE:
            return not then.cards
        suspects = {
            (symptom, series.gpu)
            for symptom in _symptoms(fault)
            for series in _read_for(symptom, then.series)
            if ever_shows(symptom, series, self.thresholds)
        }
        return bool(suspects) and suspects <= self._verdicts(fault).keys()

    def _blank_scrapes(self) -> int:
        last_read = max(map(_last_at, self.fresh(TEMPERATURE)), default=self.since)
        return len({at for s in self.fresh(NEVER_BLANK) for at, _ in s.samples if at > last_read})

    def _needed(self, fault: str) -> tuple[str, ...]:
        """The readings of this node's vendor that can show the fault."""
        names, are_amds = (symptom.metrics[0] for symptom in _symptoms(fault)), self.are_amds
        return tuple(dict.fromkeys(name for name in names if amd.is_reading(name) == are_amds))

    def _unread(self, faults: Sequence[str]) -> FailedCheck:
        """DCGM reads no GPU while the kernel log holds Xid 119, so a reset must lead to a boot.

        Released without one, the node would run jobs with nothing watching its GPUs.
        """
        had_xid = {XID_WARNING, NEEDS_RESET} & {*faults}
        if had_xid and not self.rebooted:
            return FailedCheck(_UNREAD_AFTER_XID)
        return FailedCheck(f"{NO_TEMPERATURE} of it", unknown=True)

    def _verdicts(self, fault: str) -> dict[tuple[Symptom, str], tuple[bool | None, Series]]:
        """For each symptom on each GPU: whether it shows, and the series that is the newest."""
        found: defaultdict[tuple[Symptom, str], list[Series]] = defaultdict(list)
        fresh = sorted(self.fresh(metrics_for([fault])), key=_last_at)
        # A card that was swapped out still tells how wide its slot is.
        fresh += [series for series in self.series if series.metric == WIDEST]
        for symptom in _symptoms(fault):
            for series in _read_for(symptom, fresh):
                found[symptom, series.gpu].append(series)
        return {
            key: (verdict(key[0], series, self.since, self.now, self.thresholds), series[-1])
            for key, series in found.items()
        }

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
        oldest = self.since if self.rebooted else 0
        before: dict[tuple[str, int], float] | None = {} if self.rebooted else None
        for at in sorted(at for at in {*complete, *scrapes} if at > oldest):
            shown = scrapes[at]
            if before is not None and at > self.since:
                yield from (key[1] for key, count in shown.items() if count > before.get(key, 0))
            before = shown if at in complete else (before or {}) | shown


def _read_for(symptom: Symptom, found: Sequence[Series]) -> list[Series]:
    """The series that a symptom's limit is about."""
    mine = [series for series in found if series.metric in symptom.metrics]
    if isinstance(symptom, Fallback):
        better = {
            s.gpu for s in found if s.metric in symptom.better and any(v for _, v in s.samples)
        }
        return [series for series in mine if series.gpu not in better]
    if isinstance(symptom, LostLanes):
        return [_lost_lanes(series, found) for series in mine]
    return mine


def _lost_lanes(width: Series, found: Sequence[Series]) -> Series:
    """An idle GPU may narrow its link to save power, so such a sample says nothing."""

    def samples(metric: str) -> list[tuple[float, float]]:
        key = _link if metric == WIDEST else attrgetter("gpu")
        its = (s for s in found if s.metric == metric and key(s) == key(width))
        return [one for series in its for one in series.samples]

    limits = (
        max((lanes for _, lanes in samples(name)), default=0) for name in (WIDEST, MOST_LANES)
    )
    full = min(filter(None, limits), default=16)
    idle = {at for at, busy in samples(BUSY) if not busy}
    lost = [(at, max(0, full - n)) for at, n in width.samples if n >= full or at not in idle]
    return replace(width, samples=lost)


def _in_words(symptom: Symptom, series: Series, gpu: str) -> str:
    value = series.samples[-1][1] if series.samples else 0
    if isinstance(symptom, LostLanes):
        return f"the PCIe link of {gpu} lacks {value:g} lanes"
    where = f"GPU {gpu}" if gpu.isdecimal() else gpu or "the node"
    return f"{series.metric} is {value:g} on {where}"


def _slot(series: Series) -> str:
    return series.labels.get("gpu", series.gpu)


def _link(series: Series) -> tuple[str, str]:
    """Lanes belong to the slot, but a card of another model may use fewer."""
    return series.labels.get("pci_bus_id") or _slot(series), series.labels.get("modelName", "")


def _last_at(series: Series) -> float:
    return series.samples[-1][0]


def _symptoms(fault: str) -> tuple[Symptom, ...]:
    return FAULTS[fault].symptoms if fault in FAULTS else ()


def metrics_for(faults: Iterable[str]) -> list[str]:
    faults = {*faults}
    names = {name for fault in faults for symptom in _symptoms(fault) for name in symptom.metrics}
    if PCIE_DEGRADED in faults:
        names |= {WIDEST, MOST_LANES, BUSY}
    if UNRESPONSIVE in faults:
        names |= {*NEVER_BLANK}
    return sorted({*TEMPERATURE, *XID, *XID_COUNTS, *names})
