"""Whether one GPU's samples show a symptom. No single sample decides, either way."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from nodeward.faults.symptoms import BitErrorRate, States
from nodeward.faults.thresholds import Thresholds
from nodeward.faults.types import Symptom, Test
from nodeward.model.fields import MINUTE

Samples = Sequence[tuple[float, float]]


@dataclass(frozen=True, slots=True)
class Series:
    metric: str
    gpu: str
    samples: Samples
    labels: Mapping[str, str] = field(default_factory=dict)


def verdict(
    symptom: Symptom, found: Sequence[Series], since: float, now: float, thresholds: Thresholds
) -> bool | None:
    """None: too few of the samples after `since` are possible, or they disagree."""
    limit, (least, most) = symptom.limit(thresholds), symptom.possible

    def usable(series: Series, oldest: float) -> Samples:
        return [
            (at, value) for at, value in series.samples if at > oldest and least <= value <= most
        ]

    if symptom.test is Test.RISES_PER_MINUTE:
        oldest = max(since, now - thresholds.rate_window)
        answers = {_keeps_rising(usable(series, oldest), limit) for series in found} - {None}
        return any(answers) if answers else None
    # Pods and MIG instances split one reading into several series.
    scrapes: defaultdict[float, bool] = defaultdict(bool)
    for series in found:
        for at, value in usable(series, since):
            scrapes[at] |= _is_bad(symptom, series, value, limit)
    latest = [scrapes[at] for at in sorted(scrapes)[-3:]]
    if latest.count(True) > 1:
        return True
    # A bad last sample may be the fault coming back.
    return False if latest.count(False) > 1 and not latest[-1] else None


def before_last_scrape(found: Sequence[Series]) -> list[Series]:
    return [replace(series, samples=series.samples[:-1]) for series in found]


def ever_shows(symptom: Symptom, series: Series, thresholds: Thresholds) -> bool:
    """Whether a rule that trusts every sample would have fired."""
    limit = symptom.limit(thresholds)
    if symptom.test is Test.RISES_PER_MINUTE:
        return any(rise > limit * minutes for rise, minutes in _steps(series.samples))
    return any(_is_bad(symptom, series, value, limit) for _, value in series.samples)


def _is_bad(symptom: Symptom, series: Series, value: float, limit: int) -> bool:
    if symptom.error_codes and series.labels.get("health_error_code") not in symptom.error_codes:
        return False
    if isinstance(symptom, BitErrorRate):
        return value >= 256 and -(value % 256) > limit
    if isinstance(symptom, States):
        return value in symptom.bad
    if symptom.test is Test.HAS_BIT:
        return bool(int(value) & limit)
    return value == limit if symptom.test is Test.EQUALS else value > limit


def _keeps_rising(samples: Samples, limit: int) -> bool | None:
    steps = sorted(step for step in _steps(samples) if step[0] >= 0)
    if steps and steps[-1][0] > limit * steps[-1][1]:
        # The largest rise may be one burst, or one wrong sample.
        steps.pop()
    if not steps:
        return None
    return sum(rise for rise, _ in steps) > limit * sum(minutes for _, minutes in steps)


def _steps(samples: Samples) -> list[tuple[float, float]]:
    """Each rise of a counter, and the minutes that it took."""
    return [(b - a, (end - start) / MINUTE) for (start, a), (end, b) in pairwise(samples)]
