"""Turns a webhook into faults on nodes, and stores them in Temporal."""

import asyncio
import logging
import time
import uuid
from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from nodeward.adapters.temporal.connection import as_service_error
from nodeward.config.live import LivePolicies
from nodeward.errors import ServiceError
from nodeward.model.fields import MINUTE
from nodeward.policies.coordinator.alerts import MOST_UNMATCHED, Batch
from nodeward.policies.matching.alerts import Alert, Unmatched
from nodeward.server.alertmanager import Webhook
from nodeward.server.clusters import Cluster
from nodeward.server.routing import Router

log = logging.getLogger(__name__)

_ANSWER_WITHIN = 8.0
_BATCH = 500
# The worker and the API share this process. Merely yielding would not do: a loop that never
# sleeps takes Python's lock back at once, and the workflows' threads starve.
_REST_AFTER_A_BATCH = 0.02
_DROP_REPEATS_FOR = 5 * MINUTE
_MOST_REMEMBERED = 200_000
# Temporal refuses signals past 10,000, and ends a workflow whose history reaches 50 MiB.
_MOST_EVENTS, _MOST_BYTES = 8000, 12 * 2**20
_MEASURE_EVERY = 2000
_COST_OF_A_SIGNAL = 10


@dataclass
class Receipt:
    stored: int = 0
    repeated: int = 0
    unmatched: int = 0
    unreadable: list[str] = field(default_factory=list)


class Receiver:
    def __init__(
        self, clusters: Sequence[Cluster], node_labels: Sequence[str], policies: LivePolicies
    ) -> None:
        self._clusters = {c.name: c for c in clusters}
        names = {c.name: c.node_names for c in clusters}
        self._router = Router({c.name: c.inventory for c in clusters}, node_labels, policies, names)
        self._stored: OrderedDict[str, tuple[float, bool, str]] = OrderedDict()
        # A new policy may match an alert anew, or be waiting for a repeat to confirm it.
        policies.listeners.append(self._stored.clear)
        self._unmeasured: defaultdict[str, int] = defaultdict(int)

    async def receive(self, webhook: Webhook) -> Receipt:
        """Returns only once Temporal holds every alert. Raises ServiceError if it does not."""
        receipt = Receipt(unreadable=webhook.unreadable[:20])
        routed: defaultdict[str, list[Alert | Unmatched]] = defaultdict(list)
        if webhook.truncated:
            log.warning("Alertmanager left out %d alerts. Set max_alerts: 0.", webhook.truncated)
            # `status` must show the truncation, even if every alert is a repeat.
            routed[next(iter(self._clusters))] = []
        not_loaded: ServiceError | None = None
        for number, incoming in enumerate(webhook.alerts):
            if number and number % _BATCH == 0:
                await asyncio.sleep(_REST_AFTER_A_BATCH)
            stored_for = self._stored_for(incoming.key, firing=incoming.firing)
            if stored_for and not incoming.blind:
                receipt.repeated += 1
                continue
            try:
                cluster, item = self._router.route(incoming)
            except ServiceError as error:
                not_loaded = error
                continue
            # An alert that found no node is looked at again, since its node may have come.
            if stored_for == "" and isinstance(item, Unmatched):
                receipt.repeated += 1
                continue
            routed[cluster].append(item)
            receipt.stored += isinstance(item, Alert)
            receipt.unmatched += isinstance(item, Unmatched)
        for problem in receipt.unreadable:
            alert = Alert(f"unreadable/{problem.partition(': ')[2]}", "", "", time.time())
            routed[next(iter(self._clusters))].append(Unmatched(alert, "(unreadable)", problem))
        with as_service_error():
            async with asyncio.timeout(_ANSWER_WITHIN):
                for name, items in routed.items():
                    await self._store(self._clusters[name], items, webhook.truncated)
        if not_loaded:
            raise not_loaded
        return receipt

    def _stored_for(self, key: str, *, firing: bool) -> str | None:
        """If this is a repeat, the node that it was stored for, which is empty if it found none."""
        at, was_firing, node = self._stored.get(key, (0.0, False, ""))
        return node if was_firing == firing and time.time() < at + _DROP_REPEATS_FOR else None

    async def _store(
        self, cluster: Cluster, items: list[Alert | Unmatched], truncated: int
    ) -> None:
        alerts = [item for item in items if isinstance(item, Alert)]
        not_matched = [item for item in items if isinstance(item, Unmatched)]
        # The list that keeps these is bounded, and prefers those that may yet be matched.
        not_matched = sorted(not_matched, key=lambda one: bool(one.candidates))[-MOST_UNMATCHED:]
        batches = [Batch(alerts[at : at + _BATCH]) for at in range(0, len(alerts), _BATCH)] or [
            Batch()
        ]
        batches[-1].unmatched, batches[-1].truncated = not_matched, truncated
        # One name for all the parts lets the breaker judge the whole.
        webhook = uuid.uuid4().hex[:8] if len(batches) > 1 else ""
        for batch in batches:
            batch.webhook, batch.more_to_come = webhook, batch is not batches[-1]
            await self._make_room(cluster, len(batch.alerts) + len(batch.unmatched))
            await cluster.workflows.store(batch)
            for alert in (*batch.alerts, *(one.alert for one in batch.unmatched)):
                self._stored[alert.key] = (time.time(), alert.firing, alert.node)
                self._stored.move_to_end(alert.key)
        while len(self._stored) > _MOST_REMEMBERED:
            self._stored.popitem(last=False)

    async def _make_room(self, cluster: Cluster, alerts: int) -> None:
        """With no worker, nothing empties the coordinator's history. Stop before it overflows."""
        self._unmeasured[cluster.name] += alerts + _COST_OF_A_SIGNAL
        if self._unmeasured[cluster.name] >= _MEASURE_EVERY:
            events, size = await cluster.workflows.backlog()
            if events > _MOST_EVENTS or size > _MOST_BYTES:
                raise ServiceError("Too many alerts are waiting in Temporal. Is a worker running?")
            self._unmeasured[cluster.name] = 0
