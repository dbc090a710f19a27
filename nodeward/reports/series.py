"""A report's period in equal steps, for plots."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from math import ceil, inf

from nodeward.model.fields import DAY, HOUR
from nodeward.model.wording import as_time
from nodeward.reports.tally import Tally
from nodeward.views.models import View

_MOST_POINTS = 400


class Point(View):
    start: datetime
    # Those that began in this step.
    incidents: int
    peak_unavailable: int
    gpu_hours_lost: float
    planned_gpu_hours: float


class Series(View):
    """Steps begin on the hour or at midnight in UTC, so the first and the last are partial."""

    step_seconds: int
    points: list[Point]


class Overlaps:
    """How many nodes are held at once."""

    def __init__(self, held: Tally) -> None:
        self.held = held
        self._starts = sorted(held.starts)
        self._ends = ends = [*sorted(held.ends), inf]
        self._at_starts, ended = [], 0
        for begun, at in enumerate(self._starts, 1):
            while ends[ended] <= at:
                ended += 1
            self._at_starts.append(begun - ended)

    def peak(self, since: float, until: float) -> int:
        at_first = bisect_right(self._starts, since) - bisect_right(self._ends, since)
        first, last = bisect_left(self._starts, since), bisect_left(self._starts, until)
        return max(at_first, *self._at_starts[first:last], 0)


def series(
    start: float, end: float, opened: Sequence[float], faulty: Overlaps, planned: Tally
) -> Series:
    """The times that nodes were held are cut to the period."""
    step = int(HOUR if end - start <= 7 * DAY else DAY * ceil((end - start) / DAY / _MOST_POINTS))
    first = int(start // step)
    steps = range(first, max(first + 1, ceil(end / step)))
    begun = Counter([at // step for at in opened if at >= start])
    begun[steps[-1]] += begun[steps.stop]
    lost, spent = _per_step(faulty.held, step), _per_step(planned, step)
    points = [
        Point(
            start=as_time(n * step),
            incidents=begun[n],
            peak_unavailable=faulty.peak(n * step, (n + 1) * step),
            gpu_hours_lost=round(lost.get(n, 0) / HOUR, 4),
            planned_gpu_hours=round(spent.get(n, 0) / HOUR, 4),
        )
        for n in steps
    ]
    return Series(step_seconds=step, points=points)


def _per_step(held: Tally, step: int) -> dict[float, float]:
    seconds: dict[float, float] = {}
    for since, until, gpus in zip(held.starts, held.ends, held.gpus, strict=True):
        at, n = since, since // step
        while (edge := (n + 1) * step) < until:
            seconds[n] = seconds.get(n, 0) + (edge - at) * gpus
            at, n = edge, n + 1
        seconds[n] = seconds.get(n, 0) + (until - at) * gpus
    return seconds
