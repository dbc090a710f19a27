"""Finds out whether Prometheus answers. Without it, no remedy could be verified."""

import asyncio
from collections.abc import Callable
from typing import NoReturn

from nodeward.adapters.metrics.base import Metrics
from nodeward.errors import ServiceError

_PROBE_EVERY = 5.0


async def metrics_trouble(metrics: Metrics | None) -> str:
    try:
        if metrics:
            await metrics.ping()
    except ServiceError as error:
        return str(error).rstrip(".")
    return ""


async def keep_probing(metrics: Metrics | None, report: Callable[[str], None]) -> NoReturn:
    while True:
        report(await metrics_trouble(metrics))
        await asyncio.sleep(_PROBE_EVERY)
