"""Adds up the records of incidents, real or rehearsed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import accumulate
from statistics import median

from nodeward.model.audit import Action
from nodeward.model.fields import HOUR
from nodeward.model.planned import PLANNED
from nodeward.model.records import IncidentRecords, Record
from nodeward.model.wording import as_time
from nodeward.reports.offenders import Offender, worst_gpus, worst_nodes
from nodeward.reports.series import Held, Overlaps, Series, series
from nodeward.views.models import View

Span = tuple[float, float]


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


class Totals:
    """Each incident that was open in the period counts with all its steps. Hours are cut to it."""

    def __init__(
        self, recorded: IncidentRecords, start: float, end: float, gpus_per_node: int = 0
    ) -> None:
        """`gpus_per_node` is for the records that do not say."""
        self.start, self.end, self._gpus_per_node = start, end, gpus_per_node
        self.records: list[Record] = []
        self.planned: list[Record] = []
        for record in recorded.records:
            if record.opened_at <= end and (record.ended_at or end) >= start:
                if not record.is_planned:
                    self.records.append(record)
                elif 0 < record.cordoned_at <= end:
                    self.planned.append(record)
        self.alarms = [alarm for alarm in recorded.alarms if start <= alarm.at <= end]
        self._faulty = Overlaps(self._held(self.records))

    def of(self, part: IncidentRecords) -> "Totals":
        return Totals(part, self.start, self.end, self._gpus_per_node)

    def held(self) -> list[Span]:
        return [(since, until) for since, until, _ in self._faulty.held]

    def waiting(self) -> list[Span]:
        return [self._cut(wait.since, wait.until) for r in self.records for wait in r.waits]

    def series(self) -> Series:
        opened = [record.opened_at for record in self.records]
        return series(self.start, self.end, opened, self._faulty, self._held(self.planned))

    def figures(self, worst: int = 10) -> Figures:
        records, held, end = self.records, self._faulty.held, self.end
        done: defaultdict[Action, int] = defaultdict(int)
        # By fault: how many incidents had it, and how long each took that was released.
        had: defaultdict[str, int] = defaultdict(int)
        took: defaultdict[str, list[float]] = defaultdict(list)
        released = still_open = 0
        exposed, release = 0.0, Action.RELEASED
        for record in records:
            for action, times in record.done.items():
                done[action] += times
            is_over = 0 < record.ended_at <= end
            is_released = is_over and release in record.done
            released += is_released
            still_open += not is_over
            since, until = self._cut(record.opened_at, record.cordoned_at or record.ended_at)
            exposed += until - since
            for fault in record.faults:
                had[fault] += 1
                if is_released:
                    took[fault].append(record.ended_at - record.opened_at)
        queued, seconds_queued = self._queues()
        return Figures(
            start=as_time(self.start),
            end=as_time(end),
            incidents=len(records),
            cordoned=len(held),
            released=released,
            still_open=still_open,
            plugin_restarts=done[Action.PLUGIN_RESTARTED],
            gpu_resets=done[Action.GPU_RESET],
            reboots=done[Action.REBOOT_REQUESTED],
            power_cycles=done[Action.POWER_CYCLE_REQUESTED],
            replacements=done[Action.REPLACE_REQUESTED],
            forced_drains=done[Action.DRAIN_FORCED],
            tickets=done[Action.TICKET_OPENED],
            alarms=len(self.alarms),
            approvals_asked=done[Action.APPROVAL_ASKED],
            breaker_trips=sum(alarm.breaker for alarm in self.alarms),
            peak_unavailable=self._faulty.peak(self.start, end),
            gpu_hours_lost=_gpu_hours(held),
            hours_queued=_in_hours(seconds_queued),
            hours_faulty_in_service=_in_hours(exposed),
            queued=queued,
            repairs=_repairs(had, took),
            worst_nodes=worst_nodes(records, worst, self._lost) if worst else [],
            worst_gpus=worst_gpus(records, worst, self._lost) if worst else [],
            planned=self._planned_work(),
        )

    def _cut(self, since: float, until: float) -> Span:
        # This runs several times for each record, and `min` and `max` take three times as long.
        since = self.start if since < self.start else since  # noqa: FURB136
        until = until if 0 < until < self.end else self.end
        return since, (since if until < since else until)  # noqa: FURB136

    def _held(self, records: Sequence[Record]) -> list[Held]:
        cut, end, usual = self._cut, self.end, self._gpus_per_node
        return [
            cut(r.cordoned_at, r.ended_at) + (r.cards or usual,)  # noqa: RUF005 - it is faster
            for r in records
            if 0 < r.cordoned_at <= end
        ]

    def _lost(self, records: Sequence[Record]) -> float:
        return _gpu_hours(self._held(records))

    def _planned_work(self) -> list[PlannedWork]:
        kinds = sorted({record.faults[0] for record in self.planned})
        by_kind = {kind: [r for r in self.planned if r.faults[0] == kind] for kind in kinds}
        return [
            PlannedWork(
                kind=kind,
                nodes=len(its),
                reboots=sum(r.done.get(Action.REBOOT_REQUESTED, 0) for r in its),
                gpu_hours_lost=self._lost(its),
            )
            for kind, its in by_kind.items()
        ]

    def _queues(self) -> tuple[list[Queue], float]:
        """Each limit's queue, and the seconds in all of them."""
        waited: defaultdict[str, defaultdict[int, float]] = defaultdict(lambda: defaultdict(float))
        for number, record in enumerate(self.records):
            for wait in record.waits:
                since, until = self._cut(wait.since, wait.until)
                if until > since:
                    waited[wait.limit][number] += until - since
        queues = (
            Queue(
                limit=limit,
                incidents=len(each),
                hours=_in_hours(sum(each.values())),
                longest_hours=_in_hours(max(each.values())),
            )
            for limit, each in waited.items()
        )
        in_all = sum(sum(each.values()) for each in waited.values())
        return sorted(queues, key=lambda queue: (-queue.hours, queue.limit)), in_all


def _repairs(had: dict[str, int], took: defaultdict[str, list[float]]) -> list[Repairs]:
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


def _gpu_hours(held: Iterable[Held]) -> float:
    return _in_hours(sum([(until - since) * gpus for since, until, gpus in held]))


def _in_hours(seconds: float) -> float:
    return round(seconds / HOUR, 4)
