"""A whole report: the figures, the same for each group, and a series over time."""

import gc
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import Any

from nodeward.model.planned import PLANNED
from nodeward.model.records import GroupBy, IncidentRecords, Raised, Record
from nodeward.reports.series import Series
from nodeward.reports.totals import Figures, Totals
from nodeward.views.models import View

UNKNOWN = "(unknown)"
_NAMES: dict[GroupBy, Callable[[Any], str]] = {
    GroupBy.POOL: lambda one: one.pool and f"{one.cluster}/{one.pool}",
    GroupBy.CLUSTER: attrgetter("cluster"),
    GroupBy.MODEL: attrgetter("model"),
}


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
    records: defaultdict[str, list[Record]] = defaultdict(list)
    alarms: defaultdict[str, list[Raised]] = defaultdict(list)
    if by is GroupBy.FAULT:
        for record in totals.records:
            for fault in record.faults or [UNKNOWN]:
                records[fault].append(record)
    else:
        name_of = _NAMES[by]
        for record in totals.records + totals.planned:
            records[name_of(record) or UNKNOWN].append(record)
        for alarm in totals.alarms if by is not GroupBy.MODEL else ():
            alarms[name_of(alarm) or UNKNOWN].append(alarm)
    names = {*records, *alarms} - (PLANNED if by is GroupBy.FAULT else set())
    parts = {name: IncidentRecords(0, records[name], alarms[name]) for name in names}
    return [Group(name=name, figures=totals.of(part).figures(0)) for name, part in parts.items()]
