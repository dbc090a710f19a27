"""Builds the adapters that the config names. A new one is registered here."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from nodeward.adapters.chat.base import Chat
from nodeward.adapters.metrics.base import Metrics
from nodeward.adapters.metrics.prometheus import PrometheusMetrics
from nodeward.adapters.power.base import Rebooter
from nodeward.adapters.power.command import CommandRebooter
from nodeward.adapters.power.deletion import Deleter
from nodeward.adapters.power.ipmi import IpmiRebooter
from nodeward.adapters.power.pod import PodRebooter
from nodeward.adapters.power.redfish import RedfishRebooter
from nodeward.adapters.power.slurm import SlurmRebooter
from nodeward.adapters.power.ssh import SshRebooter
from nodeward.adapters.schedulers.base import Scheduler
from nodeward.adapters.schedulers.gridengine.scheduler import GridEngineScheduler
from nodeward.adapters.schedulers.kubernetes.api import Api
from nodeward.adapters.schedulers.kubernetes.scheduler import KubernetesScheduler
from nodeward.adapters.schedulers.slurm.scheduler import SlurmScheduler
from nodeward.adapters.schedulers.yarn.scheduler import YarnScheduler
from nodeward.adapters.silences.alertmanager import AlertmanagerSilences
from nodeward.adapters.silences.base import Silences
from nodeward.adapters.temporal.locks import Locks
from nodeward.adapters.tickets.base import Tracker
from nodeward.adapters.tickets.registry import open_tracker
from nodeward.config.models import (
    Cluster,
    Config,
    Kubernetes,
    PowerCycle,
    Reboot,
    RebootPod,
    Replace,
)
from nodeward.config.power import Ipmi, Redfish, Ssh
from nodeward.errors import ConfigError
from nodeward.model.runbooks import Step
from nodeward.policies.spec.budgets import Limits


@dataclass(frozen=True)
class Services:
    """The connections that all clusters share, and with them their rate limits."""

    tracker: Tracker | None
    chat: Chat | None
    silences: Silences | None


@dataclass(frozen=True)
class Adapters:
    """One cluster's connections to the outside."""

    cluster: str
    scheduler: Scheduler
    limits: Limits
    drivers: dict[Step, Rebooter]
    metrics: Metrics | None
    locks: Locks


@asynccontextmanager
async def open_services(config: Config) -> AsyncIterator[Services]:
    services = Services(open_tracker(config.tickets), _chat(config), _silences(config))
    async with AsyncExitStack() as stack:
        for service in (services.tracker, services.chat, services.silences):
            if service:
                stack.push_async_callback(service.close)
        yield services


@asynccontextmanager
async def open_adapters(config: Config, cluster: Cluster) -> AsyncIterator[Adapters]:
    async with AsyncExitStack() as stack:
        locks = Locks(cluster.name)
        scheduler = await _scheduler(config, cluster, locks)
        stack.push_async_callback(scheduler.close)
        if metrics := _metrics(config, cluster, scheduler):
            stack.callback(metrics.close)
        yield Adapters(
            cluster.name,
            scheduler,
            cluster.limits,
            _drivers(config, cluster, scheduler),
            metrics,
            locks,
        )


async def _scheduler(config: Config, cluster: Cluster, locks: Locks) -> Scheduler:
    if cluster.slurm:
        return SlurmScheduler(cluster.slurm, config.folder, locks)
    if cluster.gridengine:
        return GridEngineScheduler(cluster.gridengine, config.folder, locks)
    if cluster.yarn:
        return YarnScheduler(cluster.yarn, config.folder, locks)
    api = Api(settings := cluster.kubernetes or Kubernetes())
    await api.connect()
    return KubernetesScheduler(api, settings)


def _drivers(config: Config, cluster: Cluster, scheduler: Scheduler) -> dict[Step, Rebooter]:
    def build(chosen: Reboot | PowerCycle | Replace) -> Rebooter:
        folder, timeout = config.folder, chosen.timeout
        if chosen.command:
            return CommandRebooter(chosen.command, cluster.name, folder, timeout)
        match chosen:
            case Reboot(ssh=Ssh() as ssh):
                return SshRebooter(ssh, folder, timeout)
            case PowerCycle(redfish=Redfish() as redfish):
                return RedfishRebooter(redfish, timeout)
            case PowerCycle(ipmi=Ipmi() as ipmi):
                return IpmiRebooter(ipmi, folder, timeout)
        match chosen, scheduler:
            case Replace(delete=str(kind)), KubernetesScheduler(api=api):
                return Deleter(api, kind)
            case Reboot(pod=pod), KubernetesScheduler(api=api):
                return PodRebooter(api, pod or RebootPod())
            case Reboot(), SlurmScheduler() as slurm:
                return SlurmRebooter(slurm)
        raise ConfigError(f"{cluster.name} names a driver that its scheduler does not have")

    sections: dict[Step, Reboot | PowerCycle | Replace | None] = {
        Step.REBOOT: cluster.reboot,
        Step.POWER_CYCLE: cluster.power_cycle,
        Step.REPLACE: cluster.replace,
    }
    return {step: build(section) for step, section in sections.items() if section}


def _metrics(config: Config, cluster: Cluster, scheduler: Scheduler) -> Metrics | None:
    if not config.prometheus:
        return None
    return PrometheusMetrics(
        config.prometheus, scheduler.inventory, cluster.name if len(config.clusters) > 1 else ""
    )


def _silences(config: Config) -> Silences | None:
    if not config.alertmanager:
        return None
    clusters = [cluster.name for cluster in config.clusters]
    return AlertmanagerSilences(config.alertmanager, clusters, config.node_labels)


def _chat(config: Config) -> Chat | None:
    if not config.slack:
        return None
    from nodeward.adapters.chat.slack import SlackChat  # noqa: PLC0415 - its SDK is slow to load

    return SlackChat(config.slack)
