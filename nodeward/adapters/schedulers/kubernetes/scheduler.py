"""Cordon, evict and release on Kubernetes."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from math import inf
from urllib.parse import quote

from pydantic_core import to_json

from nodeward.adapters.schedulers.base import nothing_to_write
from nodeward.adapters.schedulers.extras import Extras
from nodeward.adapters.schedulers.inventory import Inventory
from nodeward.adapters.schedulers.kubernetes import evictions, gpu_operator, volcano
from nodeward.adapters.schedulers.kubernetes.api import Api, Json
from nodeward.adapters.schedulers.kubernetes.boots import announced_boots
from nodeward.adapters.schedulers.kubernetes.budgets import follow_budgets
from nodeward.adapters.schedulers.kubernetes.checks import KubernetesChecks, without_startup_taint
from nodeward.adapters.schedulers.kubernetes.device_taints import DeviceTaints
from nodeward.adapters.schedulers.kubernetes.events import EVENTS, event_of
from nodeward.adapters.schedulers.kubernetes.feed import Feed, items
from nodeward.adapters.schedulers.kubernetes.gangs import KubernetesGangs
from nodeward.adapters.schedulers.kubernetes.neighbours import Neighbours
from nodeward.adapters.schedulers.kubernetes.objects import (
    AUTOSCALER_MARKS,
    HOLD,
    REBOOT,
    RELEASED_AT,
    SWITCH,
    read_node,
    read_switch,
    unshielded,
)
from nodeward.adapters.schedulers.kubernetes.operations import KubernetesOperations
from nodeward.adapters.schedulers.kubernetes.owners import KubernetesOwners
from nodeward.adapters.schedulers.kubernetes.permissions import lacking
from nodeward.adapters.schedulers.kubernetes.pods import read_pod
from nodeward.adapters.temporal.locks import Locks
from nodeward.config.models import Kubernetes
from nodeward.errors import ServiceError
from nodeward.faults.catalog import ALLOCATABLE_LOW
from nodeward.faults.health import FailedCheck, as_offered
from nodeward.model.actions import ActionIntent
from nodeward.model.audit import Entry
from nodeward.model.fields import MINUTE
from nodeward.model.nodes import Hold, Node, RebootIntent
from nodeward.model.runbooks import Step
from nodeward.model.wording import as_time
from nodeward.policies.coordinator.cordons import Cordon, Cordoned
from nodeward.policies.drain.pods import Pod

log = logging.getLogger(__name__)

_NODES, _PODS = "/api/v1/nodes", "/api/v1/pods"
_MAX_CONFLICTS = 8


class _PodWatch:
    def __init__(self, gpu_resources: Sequence[str], independent: Collection[str]) -> None:
        self._gpu_resources, self._independent = gpu_resources, independent
        self._pods: dict[str, Pod] = {}
        # Most of a drain's pods change and go between two looks, and need not be read.
        self._unread: dict[str, Json] = {}
        self._changed = asyncio.Event()

    @property
    def pods(self) -> Sequence[Pod]:
        self._changed.clear()
        for name, raw in self._unread.items():
            self._pods[name] = read_pod(raw, self._gpu_resources, self._independent)
        self._unread = {}
        return list(self._pods.values())

    async def changed(self, within: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._changed.wait(), within)

    def put(self, name: str, raw: Json | None) -> None:
        if raw:
            self._unread[name] = raw
        else:
            self._unread.pop(name, None)
            self._pods.pop(name, None)
        self._changed.set()


class KubernetesScheduler:
    def __init__(self, api: Api, settings: Kubernetes, locks: Locks) -> None:
        self.api, self._settings = api, settings
        self.inventory = Inventory()
        self._switches = f"/api/v1/namespaces/{settings.namespace}/configmaps"
        self._troubles: dict[str, str] = {}
        self._neighbours = Neighbours(api, self.inventory)
        self._device_taints = DeviceTaints(api, self.inventory)
        self._operations = KubernetesOperations(api, settings, self.read, self._device_taints)
        self._gangs = KubernetesGangs(api, self.inventory, settings.gpu_resources, locks)
        self._checks = KubernetesChecks(api, settings.gpu_resources)
        self.extras = Extras(
            self._operations,
            self._gangs,
            partial(follow_budgets, api),
            self._keep_taints,
            checks=self._checks,
            owners=KubernetesOwners(api),
        )

    async def follow(self) -> None:
        switch = Feed(
            self.api,
            self._switches,
            self._switch_changed,
            {"fieldSelector": f"metadata.name={SWITCH}"},
        )
        others = await self._load_others()
        await asyncio.gather(
            *(feed.follow(lambda _: None) for feed in others),
            self._gangs.follow(),
            Feed(self.api, _NODES, self._node_changed).follow(partial(self._feed_changed, "nodes")),
            switch.follow(partial(self._feed_changed, "switch")),
        )

    async def read_switch(self) -> str:
        reply = await self.api.call("GET", f"{self._switches}/{SWITCH}")
        return "" if reply.status == 404 else read_switch(reply.require())

    async def read(self, name: str) -> Node | None:
        reply = await self.api.call("GET", _node_path(name))
        return None if reply.status == 404 else self._remember(reply.require())

    async def hold(self, cordon: Cordon) -> Cordoned:
        # The write is guarded by the node's revision, so the first try may trust the inventory.
        node = self.inventory.nodes.get(cordon.node)
        if node is None or node.cordoned or node.hold or node.uid != cordon.uid:
            node = await self.read(cordon.node)
        for _ in range(_MAX_CONFLICTS):
            if node is None or node.uid != cordon.uid:
                return Cordoned(cordon.node)
            if outcome := nothing_to_write(node, cordon):
                return outcome
            hold = _hold_for(node, cordon, self.inventory.first_seen.get(node.name, inf))
            hold = replace(hold, tainted=await self._device_taints.taint(node, cordon))
            marks = {HOLD: to_json(hold).decode(), **dict.fromkeys(_marks_for(node), "true")}
            if await self._patch(node, marks, {} if hold.tainted else {"unschedulable": True}):
                if (node.only_taints or node.tainted_gpus) and not hold.tainted:
                    # If this fails, the rule is swept away.
                    with suppress(ServiceError):
                        await self._device_taints.remove(node)
                at_boot = not node.cordoned and gpu_operator.has_taint(node)
                was_open = not (node.cordoned or node.gpu_is_tainted)
                return Cordoned(cordon.node, hold, "", was_open, at_boot, cordon.mark_only)
            node = await self.read(cordon.node)
        raise ServiceError("something else keeps changing the node")

    async def release(self, node: Node) -> bool:
        if node.stand_down:
            await self._operations.clean_up(node.name)
            return False
        await self._device_taints.remove(node)
        spec = {} if node.stays_cordoned else {"unschedulable": None}
        marks = {HOLD: None, REBOOT: None, **unshielded(node)}
        if node.cordoned:
            marks[RELEASED_AT] = as_time(time.time()).isoformat(timespec="seconds")
        spec |= gpu_operator.taints(node, booting=False)
        return await self._patch(
            node, marks, without_startup_taint(node, spec) if node.cordoned else spec
        )

    async def record_reboot(self, node: Node, intent: RebootIntent | None) -> bool:
        spec = gpu_operator.taints(node, booting=bool(intent and intent.boot_id == node.boot_id))
        return await self._patch(node, {REBOOT: intent and to_json(intent).decode()}, spec)

    async def record_actions(self, node: Node, intents: list[ActionIntent]) -> bool:
        hold = node.hold and to_json(replace(node.hold, actions=intents)).decode()
        return await self._patch(node, {HOLD: hold}, {})

    async def pods(self, name: str) -> Sequence[Pod]:
        found = await items(self.api, _PODS, _on_node(name))
        independent = await volcano.independent_jobs(self.api, found)
        return [read_pod(item, self._settings.gpu_resources, independent) for item in found]

    @asynccontextmanager
    async def watch_pods(self, name: str) -> AsyncIterator[_PodWatch]:
        # Only a cluster with a gang scheduler pays for a second list.
        found = await items(self.api, _PODS, _on_node(name)) if self._gangs.can_requeue else []
        independent = await volcano.independent_jobs(self.api, found)
        watch = _PodWatch(self._settings.gpu_resources, independent)
        feed = Feed(self.api, _PODS, watch.put, _on_node(name))
        await feed.load()
        following = asyncio.create_task(feed.follow(lambda _: None))
        try:
            yield watch
        finally:
            following.cancel()

    async def evict(self, pod: Pod) -> str:
        return await evictions.evict(self.api, pod)

    async def delete(self, pod: Pod) -> str:
        return await evictions.delete(self.api, pod)

    async def inspect(self, name: str) -> FailedCheck | None:
        node = self.inventory.nodes.get(name)
        return await self._operations.check_validator(node) if node else None

    async def announce(self, entry: Entry) -> None:
        if node := self.inventory.nodes.get(entry.node):
            (await self.api.call("POST", EVENTS, event_of(entry, node))).require()

    async def check(self, steps: Collection[Step]) -> list[str]:
        return await lacking(self.api, steps, self._settings.namespace)

    async def close(self) -> None:
        self._checks.close()
        await self.api.close()

    async def _keep_taints(self) -> None:
        at_boots = gpu_operator.BootTaints(self.inventory, self._patch)
        await asyncio.gather(at_boots.run(), self._device_taints.run())

    async def _load_others(self) -> list[Feed]:
        """Load exporters, DRA devices and workloads first, so that every node is complete."""
        while True:
            try:
                await self._gangs.discover()
                feeds = await self._neighbours.feeds() + await self._device_taints.feeds()
                for feed in feeds:
                    await feed.load()
            except ServiceError as error:
                self._feed_changed("nodes", str(error))
                await asyncio.sleep(1)
            else:
                self.inventory.boots.recall(await announced_boots(self.api), time.time())
                return feeds

    async def _patch(self, node: Node, annotations: Json, spec: Json) -> bool:
        meta = {"resourceVersion": node.revision, "annotations": annotations}
        reply = await self.api.call(
            "PATCH", _node_path(node.name), {"metadata": meta, "spec": spec}
        )
        if reply.status in (404, 409):
            return False
        self._remember(reply.require())
        return True

    def _remember(self, raw: Json) -> Node:
        """Update the inventory from a reply. Only the watch may add a node to it."""
        known = self.inventory.nodes.get(raw["metadata"]["name"])
        node = self._read_node(raw, known)
        if known and _is_newer(node.revision, known):
            self.inventory.put(node.name, node)
        return node

    def _node_changed(self, name: str, raw: Json | None) -> None:
        known = self.inventory.nodes.get(name)
        if raw is None:
            self.inventory.put(name, None)
            return
        revision = raw["metadata"]["resourceVersion"]
        # Reading a whole fleet again after a broken watch would delay the other watches too.
        if known and (known.uid, known.revision) == (raw["metadata"].get("uid"), revision):
            return
        # After a broken watch, accept an older revision too: etcd may have been restored.
        if not known or self.inventory.trouble or _is_newer(revision, known):
            self.inventory.put(name, self._read_node(raw, known))

    def _read_node(self, raw: Json, known: Node | None) -> Node:
        dra = self._neighbours.dra(raw["metadata"]["name"])
        return self._device_taints.on(read_node(raw, self._settings, known, dra))

    def _switch_changed(self, _: str, raw: Json | None) -> None:
        self.inventory.set_switch(read_switch(raw) if raw else "")

    def _feed_changed(self, feed: str, trouble: str) -> None:
        if trouble and not self._troubles.get(feed):
            log.warning("The watch on the %s is broken: %s", feed, trouble)
        self._troubles[feed] = trouble
        self.inventory.trouble = self._troubles.get("nodes") or self._troubles.get("switch", "")
        # An engine that cannot see its stop switch must not start.
        if len(self._troubles) == 2 and not self.inventory.trouble:
            self.inventory.loaded.set()


async def connect(settings: Kubernetes, locks: Locks) -> KubernetesScheduler:
    api = Api(settings)
    await api.connect()
    return KubernetesScheduler(api, settings, locks)


def _marks_for(node: Node) -> tuple[str, ...]:
    """The annotations that tell other controllers to leave a held node as it is."""
    is_first = not (node.hold or node.cordoned)
    if is_first and gpu_operator.is_queued_for_upgrade(node):
        return (*AUTOSCALER_MARKS, gpu_operator.WAS_CORDONED)
    return AUTOSCALER_MARKS


def _hold_for(node: Node, cordon: Cordon, first_seen: float) -> Hold:
    # An alert begins some time after its fault. A shortage is itself a claim of the labels.
    was_seen_whole = (
        first_seen + 10 * MINUTE < cordon.since and ALLOCATABLE_LOW not in cordon.faults
    )
    gpus = as_offered(node.whole_gpus) if was_seen_whole else node.whole_gpus
    first = Hold(cordon.incident, cordon.faults, time.time(), node.boot_id, gpus)
    earlier = node.hold or cordon.again
    marks = {key: node.shared_marks.get(key) for key in _marks_for(node)}
    return replace(
        cordon.again or first,
        faults=sorted({*cordon.faults, *(cordon.again.faults if cordon.again else ())}),
        aborted_by=cordon.aborted_by,
        foreign_cordon=node.cordoned
        and (node.hold is None or node.hold.foreign_cordon or node.only_taints),
        actions=node.action_intents(cordon.incident),
        restore=earlier.restore if earlier else {k: v for k, v in marks.items() if v != "true"},
    )


def _node_path(name: str) -> str:
    return f"{_NODES}/{quote(name, safe='')}"


def _on_node(name: str) -> dict[str, str]:
    return {"fieldSelector": f"spec.nodeName={name}"}


def _is_newer(revision: str, known: Node) -> bool:
    # Revisions are decimal numbers, so the longer one is the later.
    return (len(revision), revision) > (len(known.revision), known.revision)
