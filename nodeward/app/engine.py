"""Puts the parts together, for `nodeward serve` and `nodeward worker`."""

import asyncio
import logging
import socket
import zlib
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from typing import Any

from nodeward.activities.informing import Readiness
from nodeward.activities.shutdown import FINISH_WITHIN
from nodeward.adapters.history.service import open_history
from nodeward.adapters.registry import open_adapters, open_services
from nodeward.adapters.schedulers.kubernetes.resources import cluster_jobs
from nodeward.adapters.temporal.connection import connect, ping
from nodeward.adapters.temporal.embedded import embedded_temporal, running_embedded
from nodeward.adapters.temporal.workflows import Workflows
from nodeward.app.audit import Announcer, audit_log, timings
from nodeward.app.logs import CLUSTER
from nodeward.config.live import LivePolicies
from nodeward.config.models import Config, Temporal
from nodeward.errors import ConfigError, ServiceError
from nodeward.model.links import Links
from nodeward.server.app import create_app, create_probes
from nodeward.server.buttons import Buttons
from nodeward.server.clusters import Cluster, require_started
from nodeward.server.metrics import Metrics
from nodeward.server.operator import OperatorService
from nodeward.server.serving import Certificate, listen, serve
from nodeward.worker import Installation, run_fleet_worker, run_worker

log = logging.getLogger(__name__)


async def run_engine(config: Config, *, receiver: bool, worker: bool, probes: str = "") -> None:
    """Run until cancelled. Whatever is wrong with the config is raised before anything starts.

    `probes` is where a worker with no receiver serves its health and its metrics.
    """
    policies = LivePolicies(config)
    certificate = Certificate(config.tls) if config.tls and receiver else None
    async with AsyncExitStack() as stack:
        connections = [
            await stack.enter_async_context(open_adapters(config, c)) for c in config.clusters
        ]
        services = await stack.enter_async_context(open_services(config))
        address = config.listen if receiver else probes
        listener = stack.enter_context(listen(address)) if address else None
        temporal, embedded = config.temporal, None
        if temporal is None and receiver:
            embedded = await stack.enter_async_context(embedded_temporal(config.embedded_temporal))
            temporal = embedded.settings
            log.info(
                "The embedded Temporal keeps its data in %s", config.embedded_temporal.data_dir
            )
            log.info("The Temporal UI is at %s", embedded.ui_url)
        temporal = temporal or _borrow_embedded(config)
        for blind in (c for c in connections if not c.metrics):
            log.warning(
                "No Prometheus is configured for %s, so verification uses only what the scheduler "
                "reports.",
                blind.cluster,
            )

        ui = config.links.temporal_ui or (embedded.ui_url if embedded else "")
        links = Links(config.links.fleet_page or "", ui, temporal.namespace)
        client = await connect(temporal, lazy=True)
        history = await stack.enter_async_context(open_history(config, temporal, client))
        clusters = [
            Cluster(
                c.name,
                a.scheduler.inventory,
                Workflows(client, c.name),
                links,
                c.node_names,
                history,
                a.scheduler.pods,
                config.rack_label,
            )
            for c, a in zip(config.clusters, connections, strict=True)
        ]
        announcer = Announcer({c.cluster: c.scheduler for c in connections})
        metrics = Metrics(clusters)
        stack.enter_context(audit_log(config.audit_log, announcer.hear, metrics.hear))
        stack.enter_context(timings(metrics.hear))
        working = {c.cluster: Readiness() for c in connections if worker}

        async def require_ready() -> None:
            await ping(client)
            # A cluster with policies of its own does not wait for the NodeHealer resources.
            if not any(cluster.is_loaded for cluster in clusters):
                policies.require_loaded()
            for cluster in require_started(clusters):
                # A receiver alone stays ready, so that alerts are stored and `status` can say why.
                if worker and (trouble := working[cluster.name].trouble):
                    raise ServiceError(trouble)

        jobs = [policies.follow(), history.run()]
        for adapters, served in zip(connections, clusters, strict=True):
            following = cluster_jobs(adapters.scheduler, served.workflows, policies, write=worker)
            jobs += [_for(served.name, job) for job in following]
        if worker:
            _expect_work(metrics, clusters, policies)
            policies.listeners.append(lambda: _expect_work(metrics, clusters, policies))
            name = _engine_name(config, address)
            shared = Installation(
                temporal, policies, services, links, config.thresholds, history, name, config.fleet
            )
            jobs += [run_fleet_worker(temporal)] if shared.fleet else []
            for c, served in zip(connections, clusters, strict=True):
                jobs.append(
                    _for(c.cluster, run_worker(shared, c, served.workflows, working[c.cluster]))
                )
                jobs.append(_for(c.cluster, announcer.run(c.cluster)))
        if embedded:
            jobs.append(embedded.keep_running())
        if listener and receiver:
            app = create_app(config, clusters, policies, require_ready, metrics)
            buttons = Buttons(services.chat, OperatorService(clusters, policies))
            app.include_router(buttons.router)
            jobs += [serve(app, listener, certificate), buttons.listen()]
            log.info("Listening on %s", config.url)
        elif listener:
            jobs.append(serve(create_probes(require_ready, metrics), listener))
            log.info("Probes and metrics are at %s", probes)
        await _run_together(jobs)


def _expect_work(metrics: Metrics, clusters: list[Cluster], policies: LivePolicies) -> None:
    for cluster in clusters:
        metrics.expect_work(cluster.name, policies.of(cluster.name).specs)


def _engine_name(config: Config, address: str) -> str:
    """Two engines on one machine differ in their address, or in the files that they read."""
    files = zlib.crc32(repr((config.folder.resolve(), config.policies, address)).encode())
    return f"{socket.gethostname()}-{files:08x}"


async def _for(cluster: str, job: Coroutine[Any, Any, None]) -> None:
    CLUSTER.set(cluster)
    await job


def _borrow_embedded(config: Config) -> Temporal:
    if temporal := running_embedded(config.embedded_temporal):
        return temporal
    raise ConfigError(
        "A worker needs a Temporal. Add a temporal section to the config, "
        "or start `nodeward serve` on this machine first, which runs an embedded one."
    )


async def _run_together(jobs: list[Coroutine[Any, Any, None]]) -> None:
    """Each job runs for ever. If one ends, so do all, and its error is the engine's."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=FINISH_WITHIN + 5)
