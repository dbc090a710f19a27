"""Asks the GPUs themselves whether an alert still tells the truth."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass

from temporalio import activity

from nodeward.activities.lanes import in_lanes
from nodeward.adapters.metrics.base import Metrics
from nodeward.errors import ServiceError
from nodeward.policies.readings import FRESH_FOR, RATE_WINDOW, Readings, metrics_for


@dataclass(frozen=True, slots=True)
class Question:
    key: str
    node: str
    fault: str
    since: float


async def read(
    metrics: Metrics,
    node: str,
    faults: Sequence[str],
    since: float,
    rebooted: bool = False,
    at: float | None = None,
) -> Readings:
    now = time.time() if at is None else at
    series = await metrics.series(node, metrics_for(faults), now - RATE_WINDOW, now)
    if not rebooted and 0 < since < now - RATE_WINDOW + FRESH_FOR:
        # What the Xid gauge said at `since` tells a sticky code from a new one.
        before = await metrics.series(node, metrics_for([]), since - FRESH_FOR, since)
        return Readings(series, since, now, rebooted, before)
    return Readings(series, since, now, rebooted, series)


class ReadingActivities:
    def __init__(self, metrics: Metrics | None) -> None:
        self._metrics = metrics

    @activity.defn(name="confirmFaults")
    async def confirm(self, questions: list[Question]) -> list[str]:
        """The old alerts whose fault shows in readings taken after `since`."""
        if not (metrics := self._metrics):
            return []

        async def shows(asked: Question) -> bool:
            try:
                readings = await read(metrics, asked.node, [asked.fault], asked.since)
            except ServiceError:
                # The alert repeats, and is asked about again then.
                return False
            return bool(readings.shows(asked.fault))

        answers = await in_lanes(questions, shows, lanes=4)
        return [asked.key for asked, shown in zip(questions, answers, strict=True) if shown]

    @activity.defn(name="readAgain")
    async def have_passed(self, questions: list[Question]) -> bool:
        """Whether the very readings that showed each fault at `since` now show it gone."""
        if not self._metrics:
            return False
        try:
            async with asyncio.timeout(10):
                for asked in questions:
                    then = await read(self._metrics, asked.node, [asked.fault], 0, at=asked.since)
                    now = await read(self._metrics, asked.node, [asked.fault], asked.since)
                    if not then.shows(asked.fault) or now.doubt([asked.fault], then.cards):
                        return False
        except (ServiceError, TimeoutError):
            return False
        return True
