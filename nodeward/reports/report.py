"""A whole report: the figures, the same for each group, and a series over time."""

import gc
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import Any

from nodeward.model.planned import PLANNED
from nodeward.model.records import GroupBy
from nodeward.reports.series import Series
from nodeward.reports.totals import Figures, Part, Totals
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
    whole, parts = totals.whole, defaultdict[str, Part](Part)
    if by is GroupBy.FAULT:
        for kind, tally in whole.faulty.items():
            for fault in {*(kind.faults or [UNKNOWN])} - PLANNED:
                parts[fault].faulty[kind] = tally
    else:
        name_of = _NAMES[by]
        for kind, tally in whole.faulty.items():
            parts[name_of(kind) or UNKNOWN].faulty[kind] = tally
        for kind, tally in whole.planned.items():
            parts[name_of(kind) or UNKNOWN].planned[kind] = tally
        for alarm in whole.alarms if by is not GroupBy.MODEL else ():
            parts[name_of(alarm) or UNKNOWN].alarms.append(alarm)
    return [Group(name=name, figures=totals.figures_of(part)) for name, part in parts.items()]
