"""Builds the adapters that the config names."""

import inspect
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

from nodeward.adapters.actions.base import ActionRunner
from nodeward.adapters.actions.runners import runners_of
from nodeward.adapters.chat.base import Chat
from nodeward.adapters.inboxes.base import Inboxes
from nodeward.adapters.inboxes.places import build_inboxes
from nodeward.adapters.metrics.base import Metrics
from nodeward.adapters.metrics.prometheus import PrometheusMetrics
from nodeward.adapters.paging.base import Pager
from nodeward.adapters.paging.pagerduty import PagerDutyPager
from nodeward.adapters.paging.webhook import WebhookPager
from nodeward.adapters.power.base import Rebooter
from nodeward.adapters.schedulers.base import Scheduler
from nodeward.adapters.silences.alertmanager import AlertmanagerSilences
from nodeward.adapters.silences.base import Silences
from nodeward.adapters.temporal.locks import Locks
from nodeward.adapters.tickets.base import Tracker
from nodeward.adapters.tickets.client import Timing
from nodeward.config.connections import Alertmanager
from nodeward.config.drivers import (
    POWER_DRIVERS,
    SCHEDULERS,
    TRACKERS,
    load_factory,
    redact,
    secrets_in,
)
from nodeward.config.models import Cluster, Config, RebootPod
from nodeward.errors import ConfigError, NodewardError, ServiceError
from nodeward.model.runbooks import Step
from nodeward.policies.spec.budgets import Limits


@dataclass(frozen=True)
class Services:
    """The connections that all clusters share, and with them their rate limits."""

    tracker: Tracker | None
    chat: Chat | None
    # By cluster. Clusters with the same Alertmanager share one.
    silences: Mapping[str, Silences]
    pager: Pager | None
    inboxes: Inboxes | None


@dataclass(frozen=True)
class Adapters:
    """One cluster's connections to the outside."""

    cluster: str
    scheduler: Scheduler
    limits: Limits
    drivers: dict[Step, Rebooter]
    metrics: Metrics | None
    locks: Locks
    actions: dict[str, ActionRunner]


@asynccontextmanager
async def open_services(config: Config) -> AsyncIterator[Services]:
    named = config.tickets.drivers
    tracker = await build(TRACKERS, named, folder=config.folder, timing=Timing()) if named else None
    inboxes = build_inboxes(config.job_owners, config.slack) if config.job_owners else None
    services = Services(tracker, _chat(config), _silences(config), _pager(config), inboxes)
    async with AsyncExitStack() as stack:
        for service in (
            tracker,
            services.chat,
            services.pager,
            inboxes,
            *{*services.silences.values()},
        ):
            if service:
                stack.push_async_callback(service.close)
        yield services


@asynccontextmanager
async def open_adapters(config: Config, cluster: Cluster) -> AsyncIterator[Adapters]:
    async with AsyncExitStack() as stack:
        locks = Locks(cluster.name)
        scheduler = await build(
            SCHEDULERS, cluster.drivers, cluster=cluster.name, folder=config.folder, locks=locks
        )
        stack.push_async_callback(scheduler.close)
        if metrics := _metrics(config, cluster, scheduler):
            stack.callback(metrics.close)
        yield Adapters(
            cluster.name,
            scheduler,
            cluster.limits,
            await _drivers(config, cluster, scheduler),
            metrics,
            locks,
            runners_of(config, scheduler),
        )


async def build(group: str, named: Mapping[str, object], **offered: object) -> Any:
    """Call the one named driver's factory, with the arguments that it has parameters for."""
    ((name, offered["settings"]),) = named.items()
    factory = load_factory(group, name)
    wanted = inspect.signature(factory).parameters
    try:
        driver = factory(**{key: value for key, value in offered.items() if key in wanted})
        return await driver if inspect.isawaitable(driver) else driver
    except Exception as error:  # noqa: BLE001 - another package's code may raise anything
        ours = isinstance(error, NodewardError)
        said = str(error) if ours else f"the driver {name} failed to start ({error!r})"
        kind = ServiceError if isinstance(error, ServiceError) else ConfigError
        # The cause is dropped, since it may quote a secret.
        raise kind(redact(said, secrets_in(named))) from None


async def _drivers(config: Config, cluster: Cluster, scheduler: Scheduler) -> dict[Step, Rebooter]:
    # Only `reboot` may name no driver, and only on these two schedulers.
    default = {"pod": RebootPod()} if cluster.kubernetes else {"slurm": None}
    sections = {
        Step.REBOOT: cluster.reboot,
        Step.POWER_CYCLE: cluster.power_cycle,
        Step.REPLACE: cluster.replace,
    }
    return {
        step: await build(
            POWER_DRIVERS,
            section.drivers or default,
            cluster=cluster.name,
            folder=config.folder,
            scheduler=scheduler,
            step=step,
            timeout=section.timeout,
        )
        for step, section in sections.items()
        if section
    }


def _metrics(config: Config, cluster: Cluster, scheduler: Scheduler) -> Metrics | None:
    if not (prometheus := config.for_cluster(cluster).prometheus):
        return None
    return PrometheusMetrics(prometheus, scheduler.inventory, cluster.label_value)


def _silences(config: Config) -> dict[str, Silences]:
    def serving(settings: Alertmanager, clusters: list[Cluster]) -> dict[str, Silences]:
        labels = {cluster.name: cluster.label_value for cluster in clusters}
        return dict.fromkeys(labels, AlertmanagerSilences(settings, labels, config.node_labels))

    others = [cluster for cluster in config.clusters if not cluster.alertmanager]
    silences = serving(config.alertmanager, others) if config.alertmanager and others else {}
    for cluster in config.clusters:
        if cluster.alertmanager:
            silences |= serving(cluster.alertmanager, [cluster])
    return silences


def _pager(config: Config) -> Pager | None:
    if not (paging := config.paging):
        return None
    if paging.pagerduty:
        return PagerDutyPager(paging.pagerduty)
    return WebhookPager(paging.webhook) if paging.webhook else None


def _chat(config: Config) -> Chat | None:
    if not config.slack:
        return None
    from nodeward.adapters.chat.slack import SlackChat  # noqa: PLC0415 - its SDK is slow to load

    return SlackChat(config.slack)
