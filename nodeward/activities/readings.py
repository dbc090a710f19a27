"""Checks an alert against fresh GPU readings."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from functools import partial

from temporalio import activity

from nodeward.activities.metrics_probe import metrics_trouble
from nodeward.activities.parallel import in_parallel
from nodeward.adapters.metrics.base import Metrics
from nodeward.errors import ServiceError
from nodeward.faults.readings import FRESH_FOR, Readings, metrics_for
from nodeward.faults.samples import Series
from nodeward.faults.thresholds import DEFAULT_THRESHOLDS, Thresholds
from nodeward.model.fields import HOUR, MINUTE
from nodeward.model.incidents import Question
from nodeward.policies.remediation.activities import Outcome, Result

# An Xid from longer ago has had an alert of its own, and reading that far back is costly.
_XIDS_OF_THE_LAST = HOUR
# How long before its alert arrived a sample may have been taken.
_ALERTS_LAG = 10 * MINUTE


async def read(
    metrics: Metrics,
    node: str,
    faults: Sequence[str],
    since: float,
    rebooted: bool = False,
    at: float | None = None,
    thresholds: Thresholds = DEFAULT_THRESHOLDS,
    xids: Mapping[int, str] | None = None,
    back: float = FRESH_FOR,
) -> Readings:
    now = time.time() if at is None else at
    start = now - max(thresholds.rate_window, back)
    series = await metrics.series(node, metrics_for(faults), start, now)
    earlier: list[Series] = []
    # What the GPUs showed just before `since` tells a sticky code from a new one.
    # A reset stops the exporter for some minutes.
    before = since - (FRESH_FOR if rebooted else _ALERTS_LAG)
    if since and (first := max(before, now - _XIDS_OF_THE_LAST)) < start:
        earlier = await metrics.series(node, metrics_for([]), first, now)
    return Readings(series, since, now, rebooted, earlier, thresholds, xids or {})


class ReadingActivities:
    def __init__(
        self, metrics: Metrics | None, thresholds: Thresholds = DEFAULT_THRESHOLDS
    ) -> None:
        self._metrics = metrics
        self._read = partial(read, thresholds=thresholds)

    @activity.defn(name="confirmFaults")
    async def confirm(self, questions: list[Question]) -> list[str]:
        """The old alerts whose fault shows in readings taken after `since`."""
        if not (metrics := self._metrics):
            return []

        async def shows(asked: Question) -> bool:
            try:
                readings = await self._read(metrics, asked.node, [asked.fault], asked.since)
            except ServiceError:
                # An outage is tried again. A query that fails for one node must not block the rest.
                await metrics.ping()
                return False
            return bool(readings.shows(asked.fault))

        answers = await in_parallel(questions, shows, at_once=4)
        return [asked.key for asked, shown in zip(questions, answers, strict=True) if shown]

    @activity.defn(name="readAgain")
    async def read_again(self, questions: list[Question]) -> Outcome:
        """DONE: fresh readings show every fault gone. REFUSED: Prometheus does not answer."""
        if not (self._metrics and questions):
            return Outcome(Result.UNKNOWN)
        try:
            async with asyncio.timeout(10):
                for asked in questions:
                    about = self._metrics, asked.node, [asked.fault], 0.0
                    then = await self._read(*about, at=asked.since, back=_ALERTS_LAG)
                    if not (await self._read(*about)).explain_away(asked.fault, then):
                        return Outcome(Result.FAILED)
        except (ServiceError, TimeoutError):
            trouble = await metrics_trouble(self._metrics)
            return Outcome(Result.REFUSED if trouble else Result.UNKNOWN, trouble)
        return Outcome(Result.DONE)
