"""A rehearsal's result as one HTML file, with no script and nothing to fetch."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from nodeward.model.fields import DAY
from nodeward.model.wording import as_time
from nodeward.rehearsal.result import Result
from nodeward.reports import tables as sheets
from nodeward.reports.tally import Span
from nodeward.reports.totals import Figures, at_once

_COLUMNS, _HEIGHT, _TICKS = 300, 100, 4


@dataclass(frozen=True)
class Plot:
    """One strip for each policy, all on one scale."""

    title: str
    most: int
    # Each strip's name, the outline of its area, and its own peak.
    strips: list[tuple[str, str, int]]


@dataclass(frozen=True)
class Bars:
    title: str
    # Each name with a bar for each policy: its length in percent, and its label.
    groups: list[tuple[str, list[tuple[float, str]]]]


def page(result: Result, source: str) -> str:
    start, end = result.totals[0].start, max(result.totals[0].end, result.totals[0].start + 1)
    names = [name for name, _ in result.columns]

    def plot(title: str, each: list[list[Span]]) -> Plot:
        return _plot(title, names, [_peaks(spans, start, end) for spans in each])

    begun = Counter(_column(fault.start, start, end) for fault in result.trace.faults)
    width = sheets.span((end - start) / _COLUMNS / 3600)
    form = "%d %b %Y" if end - start > _TICKS * DAY else "%d %b %H:%M"
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    return environment.get_template("page.html").render(
        result=result,
        source=source,
        names=names,
        box=f"0 0 {_COLUMNS} {_HEIGHT}",
        ticks=[
            as_time(start + (end - start) * n / _TICKS).strftime(form) for n in range(_TICKS + 1)
        ],
        totals=sheets.totals(result.columns),
        faults=_plot(f"Faults begun, per {width}", [""], [[begun[n] for n in range(_COLUMNS)]]),
        plots=[
            plot("Nodes unavailable", [one.held() for one in result.totals]),
            plot("Nodes queued", [one.waiting() for one in result.totals]),
        ],
        bars=[
            _bars("Time queued, by limit", result, lambda f: {q.limit: q.hours for q in f.queued}),
            _bars(
                "Median time to repair",
                result,
                lambda f: {r.fault: r.median_hours for r in f.repairs if r.median_hours},
            ),
        ],
    )


def _column(at: float, start: float, end: float) -> int:
    return min(_COLUMNS - 1, int((at - start) / (end - start) * _COLUMNS))


def _peaks(spans: list[Span], start: float, end: float) -> list[int]:
    """The most at once in each column, so that no short peak is lost."""
    peaks, column, level = [0] * _COLUMNS, 0, 0
    for at, count in at_once(spans):
        reached = _column(at, start, end)
        peaks[column + 1 : reached + 1] = [level] * (reached - column)
        column, level = reached, count
        peaks[column] = max(peaks[column], level)
    return peaks


def _plot(title: str, names: Sequence[str], series: Sequence[list[int]]) -> Plot:
    most = max(1, *(max(heights) for heights in series))

    def outline(heights: list[int]) -> str:
        steps = "".join(f"V{_HEIGHT * (1 - height / most):.3g}h1" for height in heights)
        return f"M0 {_HEIGHT}{steps}V{_HEIGHT}z"

    return Plot(title, most, [(n, outline(s), max(s)) for n, s in zip(names, series, strict=True)])


def _bars(title: str, result: Result, hours: Callable[[Figures], dict[str, float]]) -> Bars:
    each = [hours(figures) for _, figures in result.columns]
    most = max((value for values in each for value in values.values()), default=0) or 1
    groups = [
        (name, [(100 * its.get(name, 0) / most, sheets.span(its.get(name))) for its in each])
        for name in dict.fromkeys(name for values in each for name in values)
    ]
    return Bars(title, groups)
