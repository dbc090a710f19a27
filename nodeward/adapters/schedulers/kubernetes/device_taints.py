"""Keeps new pods off one GPU with a DeviceTaintRule, while the node's other GPUs take jobs.

The rule is written before the hold that names it. One that no hold names is swept away.
"""

import asyncio
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from urllib.parse import quote

from nodeward.adapters.schedulers.inventory import Inventory
from nodeward.adapters.schedulers.kubernetes import dra
from nodeward.adapters.schedulers.kubernetes.api import Api, Json
from nodeward.adapters.schedulers.kubernetes.devices import DRA
from nodeward.adapters.schedulers.kubernetes.feed import Feed, served
from nodeward.errors import ServiceError
from nodeward.model.cards import Card
from nodeward.model.fields import MINUTE
from nodeward.model.nodes import Node
from nodeward.model.reasons import Reason
from nodeward.policies.coordinator.cordons import Cordon
from nodeward.policies.drain.one_gpu import doubt_about, find_card

log = logging.getLogger(__name__)

# The taint's key, and the label of its rule.
FAULTY_GPU = "nodeward.dev/faulty-gpu"
_VERSIONS = ("v1", "v1beta2", "v1alpha3")
_TAINT_WITHIN = 2.0
_SWEEP_EVERY, _HOLD_FOLLOWS_WITHIN = 10.0, MINUTE


@dataclass(frozen=True, slots=True)
class _Rule:
    node: str
    device: str
    seen_at: float


class DeviceTaints:
    def __init__(self, api: Api, inventory: Inventory) -> None:
        self._api, self._inventory = api, inventory
        self._version = ""
        self._rules: dict[str, _Rule] = {}

    @property
    def _path(self) -> str:
        return f"/apis/{dra.GROUP}/{self._version}/devicetaintrules"

    async def feeds(self) -> list[Feed]:
        self._version = await served(self._api, dra.GROUP, "devicetaintrules", _VERSIONS)
        ours = {"labelSelector": FAULTY_GPU}
        return [Feed(self._api, self._path, self._rule_changed, ours)] if self._version else []

    def on(self, node: Node) -> Node:
        """The node, with the devices that its rules taint now."""
        devices = tuple(sorted(r.device for r in self._rules.values() if r.node == node.name))
        return node if devices == node.tainted_gpus else replace(node, tainted_gpus=devices)

    async def taint(self, node: Node, cordon: Cordon) -> Card | None:
        """The GPU whose taint stands in for the cordon. None: the node must be cordoned."""
        if not (cordon.gpus and self._version):
            return None
        if cordon.again or node.hold:
            # A rule that is lost is not written again: whoever deleted it would only repeat that.
            stands = node.is_held_for(cordon.incident) and node.gpu_is_tainted
            return node.hold.tainted if node.hold and stands else None
        if node.cordoned or DRA not in node.whole_gpus.resources or doubt_about(node):
            return None
        try:
            async with asyncio.timeout(_TAINT_WITHIN):
                return await self._create(node, cordon.gpus)
        except (ServiceError, TimeoutError) as error:
            log.warning("%s is cordoned, since its GPU cannot be tainted. %r", node.name, error)
            return None

    async def remove(self, node: Node) -> None:
        names = {name for name, rule in self._rules.items() if rule.node == node.name}
        # The watch may be behind.
        if node.hold and node.hold.tainted and self._version:
            names.add(_name(node, node.hold.tainted))
        for name in sorted(names):
            await self._delete(name)

    async def run(self) -> None:
        while self._version:
            try:
                await self.sweep(time.time())
            except ServiceError as error:
                log.warning("A DeviceTaintRule that is left over cannot be deleted. %s", error)
            await asyncio.sleep(_SWEEP_EVERY)

    async def sweep(self, now: float) -> None:
        for name, rule in [] if self._inventory.trouble else [*self._rules.items()]:
            node = self._inventory.nodes.get(rule.node)
            is_held = (
                node and node.hold and (card := node.hold.tainted) and _name(node, card) == name
            )
            if not is_held and now > rule.seen_at + _HOLD_FOLLOWS_WITHIN:
                await self._delete(name)

    async def _create(self, node: Node, gpus: Sequence[str]) -> Card | None:
        cards = await dra.cards_of(self._api, node.name)
        if isinstance(cards, Reason) or isinstance(card := find_card(gpus, cards), Reason):
            return None
        name = _name(node, card)
        owner = {"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.uid}
        rule = {
            "metadata": {"name": name, "labels": {FAULTY_GPU: "true"}, "ownerReferences": [owner]},
            "spec": {
                "deviceSelector": {"driver": DRA, "pool": card.pool, "device": card.device},
                # NoExecute would delete its pods past every budget and approval.
                "taint": {"key": FAULTY_GPU, "effect": "NoSchedule"},
            },
        }
        with self._inventory.changes(node.name) as changes:
            reply = await self._api.call("POST", self._path, rule)
            if reply.status != 409:
                reply.require()
            # Only the watch can tell that the rule is lost, so it must have seen it.
            while name not in self._rules:
                await changes.get()
        return card

    async def _delete(self, name: str) -> None:
        reply = await self._api.call("DELETE", f"{self._path}/{name}")
        if reply.status != 404:
            reply.require()

    def _rule_changed(self, name: str, raw: Json | None) -> None:
        rule = self._rules.pop(name, None)
        if raw:
            device = raw["spec"].get("deviceSelector", {}).get("device", "")
            node = next((o["name"] for o in raw["metadata"].get("ownerReferences", [])), "")
            rule = self._rules[name] = _Rule(node, device, rule.seen_at if rule else time.time())
        if rule and (known := self._inventory.nodes.get(rule.node)):
            self._inventory.put(rule.node, self.on(known))


def _name(node: Node, card: Card) -> str:
    # The device's name may come from the hold, which a node can write.
    return f"nodeward-{node.uid}-{quote(card.device, safe='')}"
