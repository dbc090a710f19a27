"""A whole report: the figures, the same for each group, and a series over time."""

import gc
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from nodeward.model.planned import PLANNED
from nodeward.model.records import GroupBy, IncidentRecords, Record
from nodeward.reports.series import Series
from nodeward.reports.totals import Figures, Totals
from nodeward.views.models import View

UNKNOWN = "(unknown)"


class Group(View):
    name: str
    figures: Figures


class Report(View):
    figures: Figures
    # What the figures cover, and what they do not.
    coverage: list[str]
    by: GroupBy | None = None
    # Those that lost the most GPU-hours come first.
    groups: list[Group] = []
    series: Series | None = None


def report_of(totals: Totals, coverage: list[str], worst: int, by: GroupBy | None) -> Report:
    groups = _groups(totals, by) if by else []
    if by is GroupBy.FAULT:
        coverage = [*coverage, "An incident with several faults counts in the group of each."]
    return Report(
        figures=totals.figures(worst),
        coverage=coverage,
        by=by,
        groups=sorted(groups, key=lambda group: (-group.figures.gpu_hours_lost, group.name)),
        series=totals.series(),
    )


@contextmanager
def without_collection() -> Iterator[None]:
    """Records hold no cycles, and looking for some takes as long as a year's report does."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _groups(totals: Totals, by: GroupBy) -> list[Group]:
    parts: defaultdict[str, IncidentRecords] = defaultdict(IncidentRecords)
    # A rollout has no fault.
    for record in totals.records + (totals.planned if by is not GroupBy.FAULT else []):
        for name in _groups_of(record, by):
            parts[name or UNKNOWN].records.append(record)
    for alarm in totals.alarms if by in (GroupBy.POOL, GroupBy.CLUSTER) else ():
        pool = alarm.pool and f"{alarm.cluster}/{alarm.pool}"
        parts[(pool if by is GroupBy.POOL else alarm.cluster) or UNKNOWN].alarms.append(alarm)
    return [Group(name=name, figures=totals.of(part).figures(0)) for name, part in parts.items()]


def _groups_of(record: Record, by: GroupBy) -> list[str]:
    if by is GroupBy.FAULT:
        return [fault for fault in record.faults if fault not in PLANNED] or [""]
    if by is GroupBy.POOL:
        return [record.pool and f"{record.cluster}/{record.pool}"]
    return [record.model if by is GroupBy.MODEL else record.cluster]
