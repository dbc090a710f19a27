"""What one process tells Prometheus. Its counters are of its own work, so replicas add up."""

from collections.abc import Iterable, Sequence
from itertools import product

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)

from nodeward.model.audit import Action, Entry
from nodeward.model.fields import parse_duration
from nodeward.policies.remediation.timings import TIMED_PHASES, PhaseTime, RepairTime
from nodeward.server.clusters import Cluster
from nodeward.server.gauges import Gauges

_OUTCOMES = ("stored", "repeated", "unmatched", "unreadable", "refused")
_BOUNDS = ("1s", "5s", "15s", "1m", "2m", "5m", "10m", "20m", "30m", "1h", "4h", "1d", "1w", "30d")


class Metrics:
    """Series begin at zero where they can: `rate` misses the first rise of one that does not."""

    def __init__(self, clusters: Sequence[Cluster]) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._clusters = [cluster.name for cluster in clusters]
        self._registry = registry = CollectorRegistry()
        self._gauges = Gauges({cluster.name: cluster.workflows for cluster in clusters})
        registry.register(self._gauges)
        ProcessCollector(registry=registry)
        self._alerts = Counter(
            "nodeward_alerts", "Alerts received.", ["outcome"], registry=registry
        )
        self._refused = Counter(
            "nodeward_webhooks_refused", "Webhooks refused.", ["sender", "code"], registry=registry
        )
        self._actions = Counter(
            "nodeward_actions", "Lines of the audit log.", ["cluster", "action"], registry=registry
        )
        self._steps = self._histogram("step_duration", "Time spent in a phase.", "phase")
        self._repairs = self._histogram("time_to_repair", "From cordon to release.", "by")

    def expect_alerts(self) -> None:
        for outcome in _OUTCOMES:
            self._alerts.labels(outcome)
        for sender, code in product(("alertmanager", "slack"), (400, 401, 403, 413, 503)):
            self._refused.labels(sender, code)

    def expect_work(self, cluster: str, pools: Iterable[str]) -> None:
        for action in Action:
            self._actions.labels(cluster, action)
        for pool in pools:
            for phase in TIMED_PHASES:
                self._steps.labels(cluster, pool, phase)
            for by in ("engine", "person"):
                self._repairs.labels(cluster, pool, by)

    def count_alerts(self, **by_outcome: int) -> None:
        for outcome, count in by_outcome.items():
            self._alerts.labels(outcome).inc(count)

    def count_refusal(self, sender: str, code: int) -> None:
        self._refused.labels(sender, code).inc()

    def hear(self, news: Entry | PhaseTime | RepairTime) -> None:
        if isinstance(news, Entry):
            self._actions.labels(news.cluster, news.action).inc()
        elif isinstance(news, PhaseTime):
            self._steps.labels(news.cluster, news.pool, news.phase).observe(news.seconds)
        else:
            by = "person" if news.by_hand else "engine"
            self._repairs.labels(news.cluster, news.pool, by).observe(news.seconds)

    async def scrape(self) -> bytes:
        await self._gauges.refresh()
        return generate_latest(self._registry)

    def _histogram(self, name: str, meaning: str, label: str) -> Histogram:
        return Histogram(
            f"nodeward_{name}_seconds",
            meaning,
            ["cluster", "pool", label],
            buckets=[parse_duration(bound) for bound in _BOUNDS],
            registry=self._registry,
        )
