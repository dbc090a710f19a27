"""Finds out whether Prometheus answers, and whether the monitors are the current ones."""

import asyncio
import itertools
from contextlib import suppress
from typing import NoReturn

from nodeward.activities.node_cache import NodeCache
from nodeward.adapters.metrics.base import Metrics
from nodeward.config.live import LivePolicies
from nodeward.config.rules import wanted_fingerprint
from nodeward.errors import ServiceError
from nodeward.policies.matching.heartbeat import Rules

_PROBE_EVERY = 5.0
_PROBES_FOR_EACH_LOOK_AT_RULES = 3


async def metrics_trouble(metrics: Metrics | None) -> str:
    try:
        if metrics:
            await metrics.ping()
    except ServiceError as error:
        return str(error).rstrip(".")
    return ""


async def rules_in(metrics: Metrics | None, wanted: str) -> Rules:
    with suppress(ServiceError):
        if metrics and wanted:
            return Rules(wanted, await metrics.loaded_rules())
    return Rules(wanted)


async def keep_probing(
    metrics: Metrics | None, policies: LivePolicies, nodes: NodeCache
) -> NoReturn:
    probes, rules = itertools.count(), Rules()
    while True:
        trouble = await metrics_trouble(metrics)
        if not trouble and next(probes) % _PROBES_FOR_EACH_LOOK_AT_RULES == 0:
            from_files = policies.from_files | policies.of_clusters
            wanted = wanted_fingerprint(policies.config, from_files, policies.specs.values())
            rules = await rules_in(metrics, wanted)
        nodes.set_monitoring(trouble, rules)
        await asyncio.sleep(_PROBE_EVERY)
