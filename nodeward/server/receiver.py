"""Turns a webhook into faults on nodes, and stores them in Temporal."""

import asyncio
import logging
import time
import uuid
from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from fastapi import HTTPException
from starlette.requests import ClientDisconnect

from nodeward.adapters.temporal.connection import as_service_error
from nodeward.config.live import LivePolicies
from nodeward.config.models import Config
from nodeward.errors import ServiceError
from nodeward.model.fields import MINUTE
from nodeward.policies.coordinator.alerts import MOST_UNMATCHED, Batch
from nodeward.policies.matching.alerts import Alert, Unmatched
from nodeward.server.alertmanager import Incoming, Webhook
from nodeward.server.clusters import Cluster
from nodeward.server.heartbeats import Heartbeats, is_heartbeat
from nodeward.server.json_stream import TooLargeError
from nodeward.server.metrics import Metrics
from nodeward.server.routing import Router

log = logging.getLogger(__name__)

_STORE_A_BATCH_WITHIN = 8.0
_CHECK_A_RUN_WITHIN = 2.0
_BATCH = 500
# The worker and the API share this process. Merely yielding would not do: a loop that never
# sleeps takes Python's lock back at once, and the workflows' threads starve.
_REST_AFTER_A_BATCH = 0.01
_DROP_REPEATS_FOR = 5 * MINUTE
_MOST_REMEMBERED = 200_000
# Read and not yet stored: in the oldest webhook, and in all together. Each takes under 1 KiB.
_MOST_WAITING = 100_000
# Temporal refuses signals past 10,000, and ends a workflow whose history reaches 50 MiB.
_MOST_EVENTS, _MOST_BYTES = 8000, 16 * 2**20
# A resolve can spare a job, so resolves are taken for longer than faults are.
_MOST_EVENTS_FOR_RESOLVES, _MOST_BYTES_FOR_RESOLVES = 9000, 24 * 2**20
_MOST_WAITING_FOR_RESOLVES = 150_000
_MEASURE_EVERY = 2000
_COST_OF_A_SIGNAL = 10
_NO_ROOM = (
    "Too many alerts are waiting in Temporal. Is a worker running? If one is, this cluster has "
    "more firing alerts than nodeward can hold. Fix or silence the rule that fires most."
)
_TOO_MANY = (
    "Too many alerts came at once. Send them again. If this goes on, add `cluster` to `group_by` "
    "in Alertmanager's route."
)


class _NoRoomError(ServiceError):
    pass


@dataclass
class Receipt:
    stored: int = 0
    repeated: int = 0
    unmatched: int = 0
    unreadable: list[str] = field(default_factory=list)


class _Stored(NamedTuple):
    at: float
    firing: bool
    node: str
    cluster: Cluster
    run: str


@dataclass(eq=False)
class _Intake:
    """What one webhook has brought so far."""

    receipt: Receipt = field(default_factory=Receipt)
    alerts: defaultdict[str, list[Alert]] = field(default_factory=lambda: defaultdict(list))
    unmatched: defaultdict[str, list[Unmatched]] = field(default_factory=lambda: defaultdict(list))
    heartbeats: dict[str, Incoming] = field(default_factory=dict)
    # Why the sender must send it again. What was read is stored all the same.
    error: Exception | None = None
    cut_short: bool = False
    runs_checked: set[str] = field(default_factory=set)


class Receiver:
    def __init__(
        self, clusters: Sequence[Cluster], config: Config, policies: LivePolicies, metrics: Metrics
    ) -> None:
        self._clusters, self._metrics = clusters, metrics
        self._router = Router({c.name: c.inventory for c in clusters}, config, policies)
        self._heartbeats = Heartbeats(config.clusters)
        self._stored: OrderedDict[str, _Stored] = OrderedDict()
        # A new policy may match an alert anew, or be waiting for a repeat to confirm it.
        policies.listeners.append(self._stored.clear)
        self._unmeasured: defaultdict[str, int] = defaultdict(int)
        # The webhooks that are not answered yet, oldest first.
        self._intakes: list[_Intake] = []
        self._waiting = 0
        # Refusals that no coordinator knows of yet. Any batch takes them along.
        self._refused: dict[str, tuple[float, str]] = {}
        self._showing: set[asyncio.Task[None]] = set()

    async def receive(self, webhook: Webhook) -> Receipt:
        """Returns only once Temporal holds every alert, and raises if it does not."""
        intake = _Intake()
        receipt = intake.receipt
        self._intakes.append(intake)
        try:
            await self._read(webhook, intake)
            await self._store_all(webhook, intake)
            await self._store_heartbeats(webhook, intake)
        except Exception:
            self._metrics.count_alerts(refused=webhook.readable)
            raise
        finally:
            self._intakes.remove(intake)
            self._waiting -= receipt.stored
            # The error refers to this frame, and the cycle would keep the alerts in memory.
            intake.error = None
        self._metrics.count_alerts(
            stored=receipt.stored,
            repeated=receipt.repeated,
            unmatched=receipt.unmatched,
            unreadable=webhook.unreadable,
        )
        return receipt

    def show_refusal(self, code: int, detail: str) -> None:
        """Tell a coordinator, so that `status` has it on every replica. Nothing waits for that."""

        async def tell() -> None:
            with suppress(ServiceError):
                await self._send(self._first, Batch())

        self._refused[str(code)] = (time.time(), detail)
        task = asyncio.create_task(tell())
        self._showing.add(task)
        task.add_done_callback(self._showing.discard)

    @property
    def _first(self) -> Cluster:
        """Keeps what concerns no one cluster."""
        return max(self._clusters, key=lambda cluster: cluster.is_loaded)

    async def _read(self, webhook: Webhook, intake: _Intake) -> None:
        try:
            async for incoming in webhook.alerts():
                if webhook.readable % _BATCH == 0:
                    await asyncio.sleep(_REST_AFTER_A_BATCH)
                # If several storms shared the room, none might ever be stored whole.
                waiting = intake.receipt.stored if intake is self._intakes[0] else self._waiting
                if waiting >= _MOST_WAITING:
                    intake.error = ServiceError(_TOO_MANY)
                    intake.cut_short = True
                    if waiting >= _MOST_WAITING_FOR_RESOLVES:
                        return
                    if incoming.firing:
                        continue
                await self._forget_if_lost(incoming.key, intake)
                try:
                    self._take(incoming, intake)
                except ServiceError as not_loaded:
                    intake.error = not_loaded
        except (HTTPException, ClientDisconnect, TooLargeError) as error:
            # The next try skips what is stored now, so even a slow storm gets through.
            intake.error, intake.cut_short = error, True

    def _take(self, incoming: Incoming, intake: _Intake) -> None:
        if is_heartbeat(incoming):
            self._heartbeats.hear(incoming, intake.heartbeats)
            return
        stored_for = self._stored_for(incoming.key, firing=incoming.firing)
        if stored_for and not incoming.blind:
            intake.receipt.repeated += 1
            return
        cluster, item = self._router.route(incoming)
        if item is None:
            return
        if isinstance(item, Alert):
            intake.alerts[cluster].append(item)
            intake.receipt.stored += 1
            self._waiting += 1
        # An alert that found no node was looked at again, since its node may have come.
        elif stored_for == "":
            intake.receipt.repeated += 1
        else:
            intake.receipt.unmatched += 1
            (listed := intake.unmatched[cluster]).append(item)
            if len(listed) >= 2 * MOST_UNMATCHED:
                listed[:] = _worth_listing(listed)

    def _stored_for(self, key: str, *, firing: bool) -> str | None:
        """If this is a repeat, the node that it was stored for, which is empty if it found none."""
        stored = self._recent(key)
        return stored.node if stored and stored.firing == firing else None

    def _recent(self, key: str) -> _Stored | None:
        stored = self._stored.get(key)
        return stored if stored and time.time() < stored.at + _DROP_REPEATS_FOR else None

    async def _forget_if_lost(self, key: str, intake: _Intake) -> None:
        """Once Temporal has lost its data, a repeat is news."""
        if (stored := self._recent(key)) and stored.run not in intake.runs_checked:
            intake.runs_checked.add(stored.run)
            with suppress(ServiceError, TimeoutError):
                async with asyncio.timeout(_CHECK_A_RUN_WITHIN):
                    if not await stored.cluster.workflows.has_run(stored.run):
                        self._stored.clear()

    async def _store_all(self, webhook: Webhook, intake: _Intake) -> None:
        intake.receipt.unreadable = webhook.problems
        for problem in webhook.problems:
            alert = Alert(f"unreadable/{problem.partition(': ')[2]}", "", "", time.time())
            intake.unmatched[self._first.name].append(Unmatched(alert, "(unreadable)", problem))
        if webhook.truncated:
            log.warning("Alertmanager left out %d alerts. Set max_alerts: 0.", webhook.truncated)
        # At once, so that a cluster which takes no alerts holds up no other's.
        storing = (self._store(cluster, webhook, intake) for cluster in self._clusters)
        for error in filter(None, await asyncio.gather(*storing, return_exceptions=True)):
            raise error
        if intake.error:
            raise intake.error

    async def _store(self, cluster: Cluster, webhook: Webhook, intake: _Intake) -> None:
        alerts, unmatched = intake.alerts[cluster.name], intake.unmatched[cluster.name]
        # `status` must show a truncation, even if every alert is a repeat.
        if not (alerts or unmatched or (webhook.truncated and cluster is self._first)):
            return
        alerts = _each_node_first(alerts)
        batches = [Batch(alerts[at : at + _BATCH]) for at in range(0, len(alerts) or 1, _BATCH)]
        batches[-1].unmatched = _worth_listing(unmatched)
        batches[-1].truncated = webhook.truncated
        # One name for all the parts lets the breaker judge the whole.
        awaits_more = intake.cut_short and bool(alerts)
        name = uuid.uuid4().hex[:8] if awaits_more or len(batches) > 1 else ""
        for number, batch in enumerate(batches):
            batch.webhook, batch.more_to_come = name, awaits_more or batch is not batches[-1]
            try:
                await self._send(cluster, batch)
            except _NoRoomError:
                await self._store_resolves(cluster, alerts[number * _BATCH :])
                raise

    async def _store_resolves(self, cluster: Cluster, alerts: list[Alert]) -> None:
        firing = {alert.key for alert in alerts if alert.firing}
        resolves = [alert for alert in alerts if alert.key not in firing]
        for at in range(0, len(resolves), _BATCH):
            await self._send(cluster, Batch(resolves[at : at + _BATCH]))

    async def _store_heartbeats(self, webhook: Webhook, intake: _Intake) -> None:
        """They go last, so that no fault waits for another cluster's heartbeat."""
        due = dict(self._heartbeats.due(intake.heartbeats, webhook.route))
        for cluster in sorted(self._clusters, key=lambda cluster: not cluster.is_loaded):
            if heartbeat := due.get(cluster.name):
                await self._send(cluster, Batch(heartbeat=heartbeat))
                self._heartbeats.stored[cluster.name] = heartbeat

    async def _send(self, cluster: Cluster, batch: Batch) -> None:
        batch.refused, batch.taken_at = dict(self._refused), time.time()
        with as_service_error():
            async with asyncio.timeout(_STORE_A_BATCH_WITHIN):
                await self._make_room(cluster, batch)
                run = await cluster.workflows.store(batch)
        self._refused = dict(self._refused.items() - batch.refused.items())
        for alert in (*batch.alerts, *(one.alert for one in batch.unmatched)):
            self._stored[alert.key] = _Stored(time.time(), alert.firing, alert.node, cluster, run)
            self._stored.move_to_end(alert.key)
        while len(self._stored) > _MOST_REMEMBERED:
            self._stored.popitem(last=False)

    async def _make_room(self, cluster: Cluster, batch: Batch) -> None:
        """With no worker, nothing empties the coordinator's history. Stop before it overflows."""
        alerts = [*batch.alerts, *(one.alert for one in batch.unmatched)]
        self._unmeasured[cluster.name] += len(alerts) + _COST_OF_A_SIGNAL
        if self._unmeasured[cluster.name] < _MEASURE_EVERY:
            return
        events, size = await cluster.workflows.backlog()
        if events <= _MOST_EVENTS and size <= _MOST_BYTES:
            self._unmeasured[cluster.name] = 0
            return
        only_resolves = alerts and not any(alert.firing for alert in alerts)
        has_room = events <= _MOST_EVENTS_FOR_RESOLVES and size <= _MOST_BYTES_FOR_RESOLVES
        if not (only_resolves and has_room):
            raise _NoRoomError(_NO_ROOM)


def _each_node_first(alerts: list[Alert]) -> list[Alert]:
    """If only a part can be stored, the breaker still sees every node. Each keeps its order.

    The rest go by node, since a decision records the whole of each incident that it changes.
    """
    by_node: defaultdict[str, list[Alert]] = defaultdict(list)
    for alert in alerts:
        by_node[alert.node].append(alert)
    first = [its[0] for its in by_node.values()]
    return first + [alert for its in by_node.values() for alert in its[1:]]


def _worth_listing(unmatched: list[Unmatched]) -> list[Unmatched]:
    return sorted(unmatched, key=lambda one: one.worth)[-MOST_UNMATCHED:]
