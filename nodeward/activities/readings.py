"""Checks an alert against fresh readings."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from temporalio import activity

from nodeward.activities.metrics_probe import metrics_trouble
from nodeward.activities.parallel import in_parallel
from nodeward.adapters.metrics.base import Metrics
from nodeward.errors import ServiceError
from nodeward.faults.disks import MOUNTS, is_a_pods
from nodeward.faults.expressions import longest_window, metrics_in, offset_of, since_repair
from nodeward.faults.gpus import WIDEST
from nodeward.faults.host_readings import (
    Expression,
    HostReadings,
    memories_of,
    metrics_of,
    symptoms_of,
    types_of,
)
from nodeward.faults.host_symptoms import REPEATS_WITHIN, memory_length
from nodeward.faults.hosts import SYMPTOMS
from nodeward.faults.readings import FRESH_FOR, Readings, metrics_for
from nodeward.faults.samples import Series, before_last_scrape
from nodeward.faults.thresholds import DEFAULT_THRESHOLDS, Thresholds
from nodeward.model.fields import HOUR, MINUTE
from nodeward.model.incidents import Disk, Question
from nodeward.policies.remediation.activities import Outcome, Result

# An Xid from longer ago has had an alert of its own, and reading that far back is costly.
_XIDS_OF_THE_LAST = HOUR
# How long before its alert arrived a sample may have been taken.
_ALERTS_LAG = 10 * MINUTE

_Asked = TypeVar("_Asked", Question, Disk)
_Read = TypeVar("_Read", Readings, HostReadings)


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


async def with_links_at(metrics: Metrics, node: str, readings: Readings, at: float) -> Readings:
    """The rules may have forgotten how wide each link was while the node waited for its repair."""
    widest = await metrics.series(
        node, [WIDEST], at - _ALERTS_LAG, min(readings.now, at + FRESH_FOR)
    )
    return replace(readings, series=[*readings.series, *widest])


async def read_host(
    metrics: Metrics,
    node: str,
    raised: Mapping[str, float],
    since: float,
    exprs: Mapping[str, str],
    thresholds: Thresholds = DEFAULT_THRESHOLDS,
) -> HostReadings:
    """`raised` has the time of each fault. Only samples after `since` count."""
    now, symptoms = time.time(), symptoms_of(raised)
    own = {fault: exprs[fault] for fault in raised if exprs.get(fault)}
    names = [*metrics_of(symptoms), *(name for expr in own.values() for name in metrics_in(expr))]
    if not names:
        return HostReadings()
    look = partial(metrics.host_series, node, where=types_of(symptoms))
    back = max(REPEATS_WITHIN, thresholds.rate_window)
    series = await look(names, now - back, now)
    then: list[Series] = []
    for fault, at in raised.items():
        its = metrics_in(own[fault]) if fault in own else metrics_of(symptoms_of([fault]))
        if its and at:
            then += await look(its, at - _ALERTS_LAG, min(now, at + FRESH_FOR))
    # The rules may have forgotten a part while the node waited for its repair.
    first = min(at or now for at in raised.values()) - memory_length(thresholds)
    memory = await look(memories, first, now) if (memories := memories_of(symptoms)) else []
    expressions = {}
    for fault, expr in own.items():
        asked = since_repair(expr, now - since)
        has_result = await metrics.has_result(node, asked, now)
        reach = offset_of(expr) + (longest_window(asked) if has_result and asked == expr else 0)
        read_by_it = [one for one in series if one.metric in metrics_in(expr)]
        # A window has whole seconds.
        is_too_early = asked != expr and not _has_two_samples(read_by_it, now - int(now - since))
        expressions[fault] = Expression(
            metrics_in(expr), has_result, now - reach < since, is_too_early
        )
    return HostReadings(series, since, now, then, memory, expressions, thresholds)


def _has_two_samples(series: list[Series], after: float) -> bool:
    return any(sum(at > after for at, _ in one.samples) >= 2 for one in series)


class ReadingActivities:
    def __init__(
        self, metrics: Metrics | None, thresholds: Thresholds = DEFAULT_THRESHOLDS
    ) -> None:
        self._metrics = metrics
        self._read = partial(read, thresholds=thresholds)
        self._read_host = partial(read_host, thresholds=thresholds)

    @activity.defn(name="confirmFaults")
    async def confirm(self, questions: list[Question]) -> list[str]:
        """The old alerts whose fault shows in readings taken after `since`."""
        if not (metrics := self._metrics):
            return []

        async def shows(asked: Question) -> bool:
            readings: Readings | HostReadings
            if _is_of_the_host(asked):
                readings = await self._of_the_host(metrics, asked, asked.since)
            else:
                readings = await self._read(metrics, asked.node, [asked.fault], asked.since)
            return bool(readings.shows(asked.fault))

        return await _keys_where(shows, questions, metrics)

    @activity.defn(name="findPodVolumes")
    async def find_pod_volumes(self, disks: list[Disk]) -> list[str]:
        """The alerts whose disk has no filesystem of the node's own."""
        if not (metrics := self._metrics):
            return []

        async def is_a_volume(disk: Disk) -> bool:
            now = time.time()
            mounts = await metrics.host_series(disk.node, MOUNTS, now - HOUR, now, {})
            return is_a_pods(disk.name, mounts)

        return await _keys_where(is_a_volume, disks, metrics)

    @activity.defn(name="readAgain")
    async def read_again(self, questions: list[Question]) -> Outcome:
        """DONE: fresh readings show every fault gone. REFUSED: Prometheus does not answer."""
        if not ((metrics := self._metrics) and questions):
            return Outcome(Result.UNKNOWN)
        try:
            async with asyncio.timeout(10):
                gone = [one.fault for one in questions if await self._has_passed(metrics, one)]
        except (ServiceError, TimeoutError):
            trouble = await metrics_trouble(metrics)
            return Outcome(Result.REFUSED if trouble else Result.UNKNOWN, trouble)
        return Outcome(Result.DONE if len(gone) == len(questions) else Result.FAILED, gone=gone)

    async def _has_passed(self, metrics: Metrics, asked: Question) -> bool:
        try:
            return await self._shows_gone(metrics, asked)
        except ServiceError:
            # One lost query must not cost a job.
            return await self._shows_gone(metrics, asked)

    async def _shows_gone(self, metrics: Metrics, asked: Question) -> bool:
        if _is_of_the_host(asked):
            host = await self._of_the_host(metrics, asked, 0.0)
            return any(one.explain_away(asked.fault) for one in _latest(host, asked.fault))
        about = metrics, asked.node, [asked.fault], 0.0
        latest = _latest(await self._read(*about), asked.fault)
        for at in _times_raised(asked) if latest else ():
            then = await self._read(*about, at=at, back=_ALERTS_LAG)
            if any(one.explain_away(asked.fault, then) for one in latest):
                return True
        return False

    async def _of_the_host(self, metrics: Metrics, asked: Question, since: float) -> HostReadings:
        raised, exprs = {asked.fault: asked.since}, {asked.fault: asked.expr}
        return await self._read_host(metrics, asked.node, raised, since, exprs)


async def _keys_where(
    holds: Callable[[_Asked], Awaitable[bool]], questions: list[_Asked], metrics: Metrics
) -> list[str]:
    async def ask(one: _Asked) -> bool:
        try:
            return await holds(one)
        except ServiceError:
            # An outage is tried again. A query that fails for one node must not block the rest.
            await metrics.ping()
            return False

    answers = await in_parallel(questions, ask, at_once=4)
    return [one.key for one, answer in zip(questions, answers, strict=True) if answer]


def _latest(readings: _Read, fault: str) -> list[_Read]:
    """One bad sample evicts no job. If it is the fault coming back, verification finds that."""
    if readings.shows(fault):
        return []
    return [readings, replace(readings, series=before_last_scrape(readings.series))]


def _times_raised(asked: Question) -> list[float]:
    """The ends of the periods in which readings may have raised the alert."""
    # The alert may have waited for a worker, and the worker's clock may be behind Prometheus's.
    has_waited = 0 < asked.began < asked.since - _ALERTS_LAG / 2
    at_first = [asked.began + _ALERTS_LAG / 2] if has_waited else []
    return [asked.since, *at_first, min(time.time(), asked.since + MINUTE)]


def _is_of_the_host(asked: Question) -> bool:
    return asked.fault in SYMPTOMS or bool(asked.expr)
