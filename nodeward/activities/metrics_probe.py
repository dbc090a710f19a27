"""Finds out whether Prometheus answers, and whether the monitors are those of an older release."""

import asyncio
import itertools
from contextlib import suppress
from typing import NoReturn

from nodeward.activities.node_cache import NodeCache
from nodeward.adapters.metrics.base import Metrics
from nodeward.adapters.schedulers.inventory import Inventory
from nodeward.errors import ServiceError
from nodeward.faults.conditions import has_older_detector

_PROBE_EVERY = 5.0
_PROBES_FOR_EACH_AGE_CHECK = 12


async def metrics_trouble(metrics: Metrics | None) -> str:
    try:
        if metrics:
            await metrics.ping()
    except ServiceError as error:
        return str(error).rstrip(".")
    return ""


async def keep_probing(metrics: Metrics | None, inventory: Inventory, nodes: NodeCache) -> NoReturn:
    probes, warnings = itertools.count(), list[str]()
    while True:
        trouble = await metrics_trouble(metrics)
        if not trouble and next(probes) % _PROBES_FOR_EACH_AGE_CHECK == 0:
            with suppress(ServiceError):
                warnings = await _outdated(metrics, inventory)
        nodes.set_monitoring(trouble, warnings)
        await asyncio.sleep(_PROBE_EVERY)


async def _outdated(metrics: Metrics | None, inventory: Inventory) -> list[str]:
    found = [f"{rules}."] if metrics and (rules := await metrics.outdated_rules()) else []
    if any(has_older_detector(node.conditions) for node in inventory.nodes.values()):
        found.append(
            "The GPU problem detector is an older release's, and trusts single samples. "
            "Apply deploy/node-problem-detector again."
        )
    return found
