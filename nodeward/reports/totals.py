"""Adds up the records of incidents, real or rehearsed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import accumulate
from operator import mul, sub
from statistics import median

from nodeward.model.audit import Action
from nodeward.model.fields import HOUR
from nodeward.model.planned import PLANNED
from nodeward.model.records import IncidentRecords, Raised, Record
from nodeward.model.wording import as_time
from nodeward.reports.offenders import Offender, worst_gpus, worst_nodes
from nodeward.reports.series import Overlaps, Series, series
from nodeward.reports.tally import Kind, Period, Span, Tally, merged
from nodeward.views.models import View


class Queue(View):
    limit: str
    incidents: int
    hours: float
    longest_hours: float


class Repairs(View):
    """From the first alert to the release. An incident counts for each of its faults."""

    fault: str
    incidents: int
    released: int
    median_hours: float | None
    longest_hours: float | None


class PlannedWork(View):
    """It is in no other figure, unless it failed and so became an incident."""

    kind: str
    nodes: int
    reboots: int
    gpu_hours_lost: float


class Figures(View):
    start: datetime
    end: datetime
    incidents: int
    cordoned: int
    released: int
    still_open: int
    plugin_restarts: int
    gpu_resets: int
    reboots: int
    power_cycles: int
    replacements: int
    forced_drains: int
    tickets: int
    alarms: int
    approvals_asked: int
    breaker_trips: int
    peak_unavailable: int
    gpu_hours_lost: float
    hours_queued: float
    # A tight budget loses fewer GPU-hours only because it leaves faulty nodes at work.
    hours_faulty_in_service: float
    queued: list[Queue]
    repairs: list[Repairs]
    worst_nodes: list[Offender]
    worst_gpus: list[Offender]
    planned: list[PlannedWork] = []


@dataclass(slots=True)
class Part:
    """The incidents of a whole report, or of one of its groups."""

    faulty: dict[Kind, Tally] = field(default_factory=dict)
    planned: dict[Kind, Tally] = field(default_factory=dict)
    alarms: list[Raised] = field(default_factory=list)


class Totals:
    """Each incident that was open in the period counts with all its steps. Hours are cut to it."""

    def __init__(
        self, recorded: IncidentRecords, start: float, end: float, gpus_per_node: int = 0
    ) -> None:
        """`gpus_per_node` is for the records that do not say."""
        self.start, self.end, self._period = start, end, Period(start, end, gpus_per_node)
        self.records: list[Record] = []
        self.planned: list[Record] = []
        for record in recorded.records:
            if record.opened_at <= end and (record.ended_at or end) >= start:
                if PLANNED.isdisjoint(record.faults) or not record.is_planned:
                    self.records.append(record)
                elif 0 < record.cordoned_at <= end:
                    self.planned.append(record)
        self.alarms = [alarm for alarm in recorded.alarms if start <= alarm.at <= end]
        tally = self._period.tally
        self.whole = Part(tally(self.records), tally(self.planned), self.alarms)
        self._faulty = merged(self.whole.faulty.values())
        self._overlaps = Overlaps(self._faulty)

    def held(self) -> list[Span]:
        return list(zip(self._faulty.starts, self._faulty.ends, strict=True))

    def waiting(self) -> list[Span]:
        return [self._period.cut(wait.since, wait.until) for r in self.records for wait in r.waits]

    def series(self) -> Series:
        opened = [record.opened_at for record in self.records]
        planned = merged(self.whole.planned.values())
        return series(self.start, self.end, opened, self._overlaps, planned)

    def figures(self, worst: int = 10) -> Figures:
        figures = self._figures(self.whole, self._overlaps)
        if worst:
            figures.worst_nodes = worst_nodes(self.records, worst, self._lost)
            figures.worst_gpus = worst_gpus(self.records, worst, self._lost)
        return figures

    def figures_of(self, part: Part) -> Figures:
        return self._figures(part, Overlaps(merged(part.faulty.values())))

    def _figures(self, part: Part, overlaps: Overlaps) -> Figures:
        tally, done = overlaps.held, overlaps.held.done
        return Figures(
            start=as_time(self.start),
            end=as_time(self.end),
            incidents=tally.incidents,
            cordoned=len(tally.starts),
            released=len(tally.took),
            still_open=tally.still_open,
            plugin_restarts=done[Action.PLUGIN_RESTARTED],
            gpu_resets=done[Action.GPU_RESET],
            reboots=done[Action.REBOOT_REQUESTED],
            power_cycles=done[Action.POWER_CYCLE_REQUESTED],
            replacements=done[Action.REPLACE_REQUESTED],
            forced_drains=done[Action.DRAIN_FORCED],
            tickets=done[Action.TICKET_OPENED],
            alarms=len(part.alarms),
            approvals_asked=done[Action.APPROVAL_ASKED],
            breaker_trips=sum(alarm.breaker for alarm in part.alarms),
            peak_unavailable=overlaps.peak(self.start, self.end),
            gpu_hours_lost=_gpu_hours(tally),
            hours_queued=_in_hours(sum(map(sum, tally.waited.values()))),
            hours_faulty_in_service=_in_hours(tally.in_service),
            queued=_queues(tally),
            repairs=_repairs(part.faulty),
            worst_nodes=[],
            worst_gpus=[],
            planned=_planned_work(part.planned),
        )

    def _lost(self, records: Sequence[Record]) -> float:
        return _gpu_hours(merged(self._period.tally(records).values()))


def _planned_work(planned: dict[Kind, Tally]) -> list[PlannedWork]:
    return [
        PlannedWork(
            kind=name,
            nodes=its.incidents,
            reboots=its.done[Action.REBOOT_REQUESTED],
            gpu_hours_lost=_gpu_hours(its),
        )
        for name in sorted({kind.faults[0] for kind in planned})
        for its in [merged(one for kind, one in planned.items() if kind.faults[0] == name)]
    ]


def _queues(tally: Tally) -> list[Queue]:
    queues = (
        Queue(
            limit=limit,
            incidents=len(each),
            hours=_in_hours(sum(each)),
            longest_hours=_in_hours(max(each)),
        )
        for limit, each in tally.waited.items()
    )
    return sorted(queues, key=lambda queue: (-queue.hours, queue.limit))


def _repairs(faulty: dict[Kind, Tally]) -> list[Repairs]:
    had: defaultdict[str, int] = defaultdict(int)
    took: defaultdict[str, list[float]] = defaultdict(list)
    for kind, tally in faulty.items():
        for fault in kind.faults:
            had[fault] += tally.incidents
            took[fault] += tally.took
    return [
        Repairs(
            fault=fault,
            incidents=had[fault],
            released=len(took[fault]),
            median_hours=_in_hours(median(took[fault])) if took[fault] else None,
            longest_hours=_in_hours(max(took[fault])) if took[fault] else None,
        )
        for fault in sorted(had.keys() - PLANNED, key=lambda fault: (-had[fault], fault))
    ]


def at_once(spans: Iterable[Span]) -> list[tuple[float, int]]:
    """How many spans overlap, from each time at which that changes."""
    changes: defaultdict[float, int] = defaultdict(int)
    for since, until in spans:
        changes[since] += 1
        changes[until] -= 1
    times = sorted(changes)
    return list(zip(times, accumulate(changes[at] for at in times), strict=True))


def _gpu_hours(held: Tally) -> float:
    return _in_hours(sum(map(mul, map(sub, held.ends, held.starts), held.gpus)))


def _in_hours(seconds: float) -> float:
    return round(seconds / HOUR, 4)
