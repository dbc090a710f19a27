"""The metrics that come from the coordinators. Every replica gives the same values."""

import asyncio
import time
from collections.abc import Iterator, Mapping, Sequence
from math import inf

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from nodeward.adapters.temporal.workflows import Workflows
from nodeward.errors import ServiceError
from nodeward.model.fields import MINUTE
from nodeward.views import blindness
from nodeward.views.summary import Summary

_WAIT_FOR = 2.0
# However often /metrics is called, and it needs no token, the coordinator is not asked more often.
_ASK_EVERY = 1.0
_GOOD_FOR = 2 * MINUTE

_GAUGES = {
    "coordinator_up": ("Whether Temporal and a worker answered for this cluster.", ()),
    "coordinator_stuck": ("Whether the coordinator fails every time it processes events.", ()),
    "blind": ("Whether faults may be missed, for this reason.", ("reason",)),
    "unmatched_alerts": ("Alerts that name no known fault or node.", ()),
    "incidents": ("Open incidents.", ("pool", "phase")),
    "faults": ("Open incidents that have this fault.", ("pool", "fault")),
    "incident_idle_seconds": ("The longest time since an incident's last step.", ("pool", "phase")),
    "budget_used": ("How much of a budget is in use.", ("pool", "budget")),
    "budget_limit": ("What a budget allows.", ("pool", "budget")),
    "fleet_budget_used": ("How much of one of the fleet's budgets this cluster uses.", ("budget",)),
    "fleet_budget_limit": ("What one of the fleet's budgets allows.", ("budget",)),
    "breaker_tripped": ("Whether the breaker stops the pool, or a rack of it.", ("pool",)),
    "paused": ("Whether the pool is paused.", ("pool",)),
    "maintenance_nodes": ("Nodes that are in maintenance, or taken out.", ()),
    "rollout_nodes": ("An open rollout's nodes, by state.", ("rollout", "state")),
    "rollout_paused": ("Whether an open rollout is paused, or has stopped.", ("rollout",)),
}


class _Source:
    """One coordinator's latest summary. One question is in flight at a time."""

    def __init__(self, workflows: Workflows) -> None:
        self._workflows = workflows
        self._summary: Summary | None = None
        self._heard_at = -inf
        self._asking: asyncio.Task[None] | None = None

    @property
    def summary(self) -> Summary | None:
        return self._summary if time.monotonic() < self._heard_at + _GOOD_FOR else None

    async def refresh(self) -> None:
        """An answer that is too late for this scrape serves the next."""
        if not self._asking and time.monotonic() > self._heard_at + _ASK_EVERY:
            self._asking = asyncio.create_task(self._ask())
        if self._asking:
            await asyncio.wait([self._asking], timeout=_WAIT_FOR)

    async def _ask(self) -> None:
        try:
            self._summary = await self._workflows.summary()
        except ServiceError:
            self._summary = None
        finally:
            self._heard_at, self._asking = time.monotonic(), None


class Gauges(Collector):
    def __init__(self, clusters: Mapping[str, Workflows]) -> None:
        self._sources = {name: _Source(workflows) for name, workflows in clusters.items()}

    async def refresh(self) -> None:
        await asyncio.gather(*(source.refresh() for source in self._sources.values()))

    def collect(self) -> Iterator[Metric]:
        families = {
            name: GaugeMetricFamily(f"nodeward_{name}", meaning, labels=("cluster", *labels))
            for name, (meaning, labels) in _GAUGES.items()
        }
        for cluster, source in self._sources.items():
            for name, labels, value in _samples(source.summary):
                families[name].add_metric((cluster, *labels), value)
        yield from families.values()


def _samples(summary: Summary | None) -> Iterator[tuple[str, Sequence[str], float]]:
    """What is not known is left out. A zero would say that all is well."""
    yield "coordinator_up", (), summary is not None
    if summary is None:
        return
    yield "coordinator_stuck", (), summary.stuck
    yield "unmatched_alerts", (), summary.unmatched
    yield "maintenance_nodes", (), summary.maintenance
    for rollout in (r for r in summary.rollouts if r.phase in ("running", "paused")):
        yield "rollout_paused", (rollout.name,), rollout.phase == "paused"
        yield from (("rollout_nodes", (rollout.name, k), n) for k, n in rollout.counts.items())
    for code in blindness.CODES:
        yield "blind", (code,), code in summary.blind
    for tally in summary.counts:
        yield "incidents", (tally.pool, tally.phase), tally.count
        yield "incident_idle_seconds", (tally.pool, tally.phase), round(tally.idle_for)
    for labels, count in summary.faults.items():
        yield "faults", labels, count
    for budget, gauge in summary.fleet_budgets.items():
        yield "fleet_budget_used", (budget,), gauge.used
        yield "fleet_budget_limit", (budget,), gauge.limit
    for pool in summary.pools:
        tripped = pool.breaker or summary.tripped_groups[pool.name]
        yield "breaker_tripped", (pool.name,), bool(tripped)
        yield "paused", (pool.name,), bool(pool.paused)
        for budget, gauge in pool.budgets.items():
            yield "budget_used", (pool.name, budget), gauge.used
            yield "budget_limit", (pool.name, budget), gauge.limit
