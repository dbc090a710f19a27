"""Builds the adapters that the config names. A new one is registered here."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from nodeward.adapters.metrics.base import Metrics
from nodeward.adapters.metrics.prometheus import PrometheusMetrics
from nodeward.adapters.power.base import Rebooter
from nodeward.adapters.power.command import CommandRebooter
from nodeward.adapters.power.pod import PodRebooter
from nodeward.adapters.schedulers.base import Scheduler
from nodeward.adapters.schedulers.kubernetes.api import Api
from nodeward.adapters.schedulers.kubernetes.scheduler import KubernetesScheduler
from nodeward.adapters.tickets.base import Tracker
from nodeward.adapters.tickets.webhook import WebhookTracker
from nodeward.config.models import Cluster, Config, RebootPod


@dataclass(frozen=True)
class Adapters:
    """One cluster's connections to the outside."""

    cluster: str
    scheduler: Scheduler
    rebooter: Rebooter
    metrics: Metrics | None
    tracker: Tracker | None


@asynccontextmanager
async def open_adapters(config: Config, cluster: Cluster) -> AsyncIterator[Adapters]:
    async with AsyncExitStack() as stack:
        api = Api(cluster.kubernetes)
        await api.connect()
        scheduler = KubernetesScheduler(api, cluster.kubernetes)
        stack.push_async_callback(scheduler.close)
        if metrics := _metrics(config, cluster):
            stack.callback(metrics.close)
        if tracker := _tracker(config):
            stack.push_async_callback(tracker.close)
        yield Adapters(cluster.name, scheduler, _rebooter(config, cluster, api), metrics, tracker)


def _rebooter(config: Config, cluster: Cluster, api: Api) -> Rebooter:
    reboot = cluster.reboot
    if reboot.command:
        return CommandRebooter(reboot.command, cluster.name, config.folder, reboot.timeout)
    return PodRebooter(api, reboot.pod or RebootPod())


def _metrics(config: Config, cluster: Cluster) -> Metrics | None:
    if not config.prometheus:
        return None
    return PrometheusMetrics(config.prometheus, cluster.name if len(config.clusters) > 1 else "")


def _tracker(config: Config) -> Tracker | None:
    return WebhookTracker(config.tickets.webhook) if config.tickets.webhook else None
