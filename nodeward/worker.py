"""Wires one cluster's adapters to the activities, and runs its workflows."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial

from temporalio import workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from nodeward import names
from nodeward.activities.actions import ActionActivities
from nodeward.activities.chat import ChatActivities
from nodeward.activities.checks import CheckActivities
from nodeward.activities.cleanup import Cleanup
from nodeward.activities.coordination import CoordinationActivities
from nodeward.activities.decide_cluster import ClusterDecider
from nodeward.activities.decide_node import NodeDecider
from nodeward.activities.decoding import prepare_decoding
from nodeward.activities.drain import DrainActivities
from nodeward.activities.evidence import EvidenceActivities
from nodeward.activities.fleet import FleetActivities, FleetDecider
from nodeward.activities.history import HistoryActivities
from nodeward.activities.idle import IdleActivities
from nodeward.activities.informing import Readiness, keep_informed
from nodeward.activities.job_owners import JobOwners
from nodeward.activities.jobs import JobActivities
from nodeward.activities.metrics_probe import keep_probing
from nodeward.activities.node_cache import NodeCache
from nodeward.activities.one_gpu import OneGpuActivities
from nodeward.activities.owner_messages import OwnerActivities
from nodeward.activities.paging import PagingActivities
from nodeward.activities.progress import ProgressActivities
from nodeward.activities.readings import ReadingActivities
from nodeward.activities.reboot import RebootActivities
from nodeward.activities.silences import SilenceActivities
from nodeward.activities.task_pods import TaskPodActivities
from nodeward.activities.tickets import TicketActivities
from nodeward.activities.verify import VerifyActivities
from nodeward.adapters.history.past import PastIncidents
from nodeward.adapters.history.service import History
from nodeward.adapters.power.power_cuts import keep_restoring
from nodeward.adapters.registry import Adapters, Services
from nodeward.adapters.schedulers.extras import extras_of
from nodeward.adapters.temporal.connection import connect, ping
from nodeward.adapters.temporal.owner_notices import store_notice
from nodeward.adapters.temporal.search import prepare_search
from nodeward.adapters.temporal.upgrades import migration
from nodeward.adapters.temporal.workflows import Workflows
from nodeward.config.live import LivePolicies
from nodeward.config.models import Temporal
from nodeward.errors import ServiceError
from nodeward.faults.thresholds import Thresholds
from nodeward.model.links import Links
from nodeward.model.runbooks import Step
from nodeward.policies.coordinator.state import Setup
from nodeward.policies.fleet.messages import FleetRules
from nodeward.workflows.archive import ArchiveWorkflow
from nodeward.workflows.coordinator import CoordinatorWorkflow
from nodeward.workflows.fleet import FleetWorkflow
from nodeward.workflows.job_owners import JobOwnersWorkflow
from nodeward.workflows.remediation import RemediationWorkflow

log = logging.getLogger(__name__)

WORKFLOWS = [CoordinatorWorkflow, RemediationWorkflow, ArchiveWorkflow, JobOwnersWorkflow]
# The sandbox took a quarter of a busy worker's time. The import contracts keep I/O out of the
# workflows instead, and their modules hold no state.
RUNNER = UnsandboxedWorkflowRunner()

_BOOT_TIMES_WITHIN = 3.0


@dataclass(frozen=True)
class Installation:
    """What the workers of all clusters share."""

    temporal: Temporal
    policies: LivePolicies
    services: Services
    links: Links
    thresholds: Thresholds
    history: History
    # Names this process among the engines, and is the same after a restart.
    engine: str
    fleet: FleetRules | None
    fleet_turns: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(4))


async def run_worker(
    shared: Installation, adapters: Adapters, workflows: Workflows, readiness: Readiness
) -> None:
    workflow.logger.workflow_info_on_message = False
    client, searchable = await _connect_when_up(shared.temporal)
    adapters.locks.share(client)
    inventory = adapters.scheduler.inventory
    # An empty inventory would tell the coordinator that every node has been deleted.
    await inventory.loaded.wait()
    extras = extras_of(adapters.scheduler)
    tracker, gangs = shared.services.tracker, extras.gangs
    silences = shared.services.silences.get(adapters.cluster)
    setup = Setup(
        has_metrics=adapters.metrics is not None,
        remedies=list(adapters.drivers),
        limits=adapters.limits,
        has_chat=shared.services.chat is not None,
        reads_tickets=bool(tracker and tracker.poll_every),
        searchable=searchable,
        runs_checks=extras.checks is not None,
        silences=bool(silences and silences.enabled),
        has_tracker=tracker is not None,
        pager=shared.services.pager.fingerprint if shared.services.pager else "",
        fleet=shared.fleet,
    )
    if adapters.metrics:
        with suppress(ServiceError, TimeoutError):
            times = await asyncio.wait_for(adapters.metrics.boot_times(), _BOOT_TIMES_WITHIN)
            inventory.boots.recall(times, time.time())
    node_cache = NodeCache(inventory, shared.policies.of(adapters.cluster), setup, shared.engine)
    if gangs:
        node_cache.set_has_gangs(gangs.can_requeue)
        gangs.listeners.append(lambda: node_cache.set_has_gangs(gangs.can_requeue))
    store = partial(store_notice, client, adapters.cluster) if extras.owners else None
    owners = JobOwners(store, has_inboxes=shared.services.inboxes is not None)
    async with aclosing(owners), _worker(client, shared, adapters, node_cache, workflows, owners):
        upgraded = asyncio.Event()
        beside = (
            prepare_decoding(),
            Cleanup(adapters.scheduler).run(),
            keep_restoring(adapters.drivers.get(Step.POWER_CYCLE), inventory),
            keep_probing(adapters.metrics, shared.policies, node_cache),
            migration().take_over(client, adapters.cluster, upgraded),
            *([extras.background()] if extras.background else []),
        )
        tasks = [asyncio.create_task(work) for work in beside]
        try:
            await upgraded.wait()
            await keep_informed(client, node_cache, workflows, readiness)
        finally:
            for task in tasks:
                task.cancel()


async def run_fleet_worker(temporal: Temporal) -> None:
    """It is apart from the clusters' workers, so that it needs none of them to be up."""
    client, _ = await _connect_when_up(temporal)
    async with Worker(
        client,
        task_queue=names.FLEET_QUEUE,
        workflows=[FleetWorkflow],
        activities=[FleetDecider().decide],
        workflow_runner=RUNNER,
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
    ):
        await asyncio.Event().wait()


def _worker(
    client: Client,
    shared: Installation,
    adapters: Adapters,
    node_cache: NodeCache,
    workflows: Workflows,
    owners: JobOwners,
) -> Worker:
    coordination = CoordinationActivities(adapters.scheduler, workflows)
    readings = ReadingActivities(adapters.metrics, shared.thresholds)
    drain = DrainActivities(adapters.scheduler, workflows, adapters.metrics, owners)
    jobs = JobActivities(adapters.scheduler, workflows, owners=owners)
    task_pods = TaskPodActivities(adapters.scheduler, workflows, adapters.metrics)
    checks = CheckActivities(adapters.scheduler, workflows)
    evidence = EvidenceActivities(adapters.scheduler, adapters.metrics)
    decider = ClusterDecider(client, adapters.cluster, node_cache, shared.history)
    workflows.replica.borrow = decider.state_since
    decider.on_change = workflows.replica.follow
    past = PastIncidents(workflows, shared.history)
    history = HistoryActivities(shared.history, client, adapters.cluster)
    tickets = TicketActivities(shared.services.tracker, past)
    reboot = RebootActivities(adapters.scheduler, workflows, adapters.drivers, adapters.metrics)
    actions = ActionActivities(
        adapters.scheduler, workflows, adapters.actions, adapters.cluster, adapters.metrics
    )
    verify = VerifyActivities(
        adapters.scheduler,
        workflows,
        adapters.metrics,
        adapters.drivers[Step.REBOOT],
        shared.thresholds,
    )
    telling: list[Callable[..., object]] = []
    if events := extras_of(adapters.scheduler).owners:
        tell = OwnerActivities(adapters.cluster, events, shared.services.inboxes)
        telling = [tell.plan, tell.write, tell.send]
    silences = SilenceActivities(
        shared.services.silences.get(adapters.cluster),
        adapters.cluster,
        adapters.scheduler.inventory,
        shared.policies.of(adapters.cluster),
    )
    return Worker(
        client,
        task_queue=names.task_queue(adapters.cluster),
        workflows=WORKFLOWS,
        activities=[
            decider.decide,
            NodeDecider(client).decide,
            FleetActivities(client, shared.fleet_turns).report,
            history.archive,
            history.store,
            history.find_strikes,
            ProgressActivities(workflows.report).send,
            coordination.cordon,
            coordination.cordon_burst,
            coordination.deliver,
            coordination.pass_on,
            coordination.report_repair,
            coordination.find_ended,
            coordination.read_uids,
            coordination.remove_stale_holds,
            IdleActivities(adapters.scheduler).find_idle,
            readings.confirm,
            readings.find_pod_volumes,
            readings.read_again,
            evidence.collect,
            OneGpuActivities(adapters.scheduler, workflows, adapters.metrics).find_pods,
            jobs.list_jobs,
            jobs.await_jobs,
            jobs.requeue_broken,
            task_pods.restart_plugin,
            task_pods.reset_gpu,
            checks.test,
            checks.await_idle,
            checks.await_gpus,
            checks.find_due,
            task_pods.clean_up,
            drain.drain,
            drain.force,
            actions.run,
            reboot.reboot,
            reboot.await_boot,
            reboot.withdraw,
            verify.verify,
            verify.uncordon,
            tickets.post,
            tickets.watch,
            silences.silence,
            silences.end,
            *telling,
            ChatActivities(shared.services.chat, workflows, past, shared.links).update_thread,
            PagingActivities(shared.services.pager, adapters.cluster, shared.links).send,
        ],
        workflow_runner=RUNNER,
        # Steps mostly wait, and the coordinator's activities must never queue behind them.
        max_concurrent_activities=10_000,
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
        max_heartbeat_throttle_interval=timedelta(seconds=2),
        graceful_shutdown_timeout=timedelta(seconds=1),
    )


async def _connect_when_up(temporal: Temporal) -> tuple[Client, bool]:
    """The client, and whether workflows may set search attributes."""
    said = ""
    while True:
        try:
            client = await connect(temporal)
            await ping(client)
            return client, await prepare_search(client)
        except ServiceError as error:
            if str(error) != said:
                said = str(error)
                log.warning("Waiting for Temporal at %s. %s", temporal.address, said)
            await asyncio.sleep(1)
