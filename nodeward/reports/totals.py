"""Adds up the records of incidents, real or rehearsed."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import accumulate
from statistics import median

from nodeward.model.audit import Action
from nodeward.model.fields import HOUR
from nodeward.model.records import IncidentRecords, Record
from nodeward.model.wording import as_time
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


class Offender(View):
    cluster: str
    node: str
    gpu: str | None = None
    incidents: int
    reboots: int
    tickets: int
    gpu_hours_lost: float
    faults: list[str]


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


class Report(View):
    figures: Figures
    # What the figures cover, and what they do not.
    coverage: list[str]


class Totals:
    """Each incident that was open in the period counts whole. Hours are cut to the period."""

    def __init__(
        self, recorded: IncidentRecords, start: float, end: float, gpus_per_node: int = 0
    ) -> None:
        """`gpus_per_node` is for the records that do not say."""
        self.start, self.end, self._gpus_per_node = start, end, gpus_per_node
        in_period = [
            r for r in recorded.records if r.opened_at <= end and (r.ended_at or end) >= start
        ]
        self.records = [record for record in in_period if not record.is_planned]
        self._planned = [r for r in in_period if r.is_planned and r.cordoned_at]
        self.alarms = [alarm for alarm in recorded.alarms if start <= alarm.at <= end]

    def held(self) -> list[Span]:
        return [self._cut(r.cordoned_at, r.ended_at) for r in self.records if r.cordoned_at]

    def waiting(self) -> list[Span]:
        return [self._cut(wait.since, wait.until) for r in self.records for wait in r.waits]

    def figures(self, worst: int = 10) -> Figures:
        records = self.records
        done: Counter[Action] = Counter()
        for record in records:
            done.update(record.done)
        exposed = (self._cut(r.opened_at, r.cordoned_at or r.ended_at) for r in records)
        return Figures(
            start=as_time(self.start),
            end=as_time(self.end),
            incidents=len(records),
            cordoned=len(self.held()),
            released=sum(Action.RELEASED in record.done for record in records),
            still_open=sum(not record.ended_at for record in records),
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
            peak_unavailable=max((count for _, count in at_once(self.held())), default=0),
            gpu_hours_lost=self._lost(records),
            hours_queued=_hours(self.waiting()),
            hours_faulty_in_service=_hours(exposed),
            queued=self._queues(),
            repairs=self._repairs(),
            worst_nodes=self._offenders((r, "") for r in records)[:worst],
            worst_gpus=self._offenders((r, gpu) for r in records for gpu in r.gpus)[:worst],
            planned=self._planned_work(),
        )

    def _cut(self, since: float, until: float) -> Span:
        since = max(since, self.start)
        return since, max(since, min(until or self.end, self.end))

    def _lost(self, records: Sequence[Record]) -> float:
        spans = ((r, *self._cut(r.cordoned_at, r.ended_at)) for r in records if r.cordoned_at)
        return _in_hours(sum((b - a) * (r.cards or self._gpus_per_node) for r, a, b in spans))

    def _planned_work(self) -> list[PlannedWork]:
        kinds = sorted({record.faults[0] for record in self._planned})
        by_kind = {kind: [r for r in self._planned if r.faults[0] == kind] for kind in kinds}
        return [
            PlannedWork(
                kind=kind,
                nodes=len(its),
                reboots=sum(r.done.get(Action.REBOOT_REQUESTED, 0) for r in its),
                gpu_hours_lost=self._lost(its),
            )
            for kind, its in by_kind.items()
        ]

    def _queues(self) -> list[Queue]:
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
        return sorted(queues, key=lambda queue: (-queue.hours, queue.limit))

    def _repairs(self) -> list[Repairs]:
        by_fault: defaultdict[str, list[Record]] = defaultdict(list)
        for record in self.records:
            for fault in record.faults:
                by_fault[fault].append(record)
        rows = []
        for fault, its in sorted(by_fault.items(), key=lambda item: (-len(item[1]), item[0])):
            took = [r.ended_at - r.opened_at for r in its if Action.RELEASED in r.done]
            rows.append(
                Repairs(
                    fault=fault,
                    incidents=len(its),
                    released=len(took),
                    median_hours=_in_hours(median(took)) if took else None,
                    longest_hours=_in_hours(max(took)) if took else None,
                )
            )
        return rows

    def _offenders(self, named: Iterable[tuple[Record, str]]) -> list[Offender]:
        by_name: defaultdict[tuple[str, str, str], list[Record]] = defaultdict(list)
        for record, gpu in named:
            by_name[record.cluster, record.node, gpu].append(record)
        offenders = (
            Offender(
                cluster=cluster,
                node=node,
                gpu=gpu or None,
                incidents=len(its),
                reboots=sum(r.done.get(Action.REBOOT_REQUESTED, 0) for r in its),
                tickets=sum(r.done.get(Action.TICKET_OPENED, 0) for r in its),
                gpu_hours_lost=self._lost(its),
                faults=sorted({fault for r in its for fault in r.faults}),
            )
            for (cluster, node, gpu), its in sorted(by_name.items())
        )
        return sorted(offenders, key=lambda one: (-one.incidents, -one.gpu_hours_lost))


def at_once(spans: Iterable[Span]) -> list[tuple[float, int]]:
    """How many spans overlap, from each time at which that changes."""
    changes: defaultdict[float, int] = defaultdict(int)
    for since, until in spans:
        changes[since] += 1
        changes[until] -= 1
    times = sorted(changes)
    return list(zip(times, accumulate(changes[at] for at in times), strict=True))


def _hours(spans: Iterable[Span]) -> float:
    return _in_hours(sum(until - since for since, until in spans))


def _in_hours(seconds: float) -> float:
    return round(seconds / HOUR, 4)
