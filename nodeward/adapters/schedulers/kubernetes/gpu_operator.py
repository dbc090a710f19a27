"""What the GPU Operator does to a node's cordon, and how a hold lasts through that."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import NoReturn

from nodeward.adapters.schedulers.inventory import Inventory
from nodeward.adapters.schedulers.kubernetes.api import Json
from nodeward.errors import ServiceError
from nodeward.model.fields import MINUTE
from nodeward.model.nodes import Node

log = logging.getLogger(__name__)

_UPGRADE_STATE = "nvidia.com/gpu-driver-upgrade-state"
# With this annotation, its upgrade controller does not uncordon the node afterwards.
WAS_CORDONED = "nvidia.com/gpu-driver-upgrade.node-initial-state.unschedulable"
# A node can stay in these states for weeks, and nothing is done to it meanwhile.
_AT_REST = ("", "upgrade-done", "upgrade-required", "upgrade-failed")

BOOTING = {"key": "nodeward.dev/booting", "effect": "NoSchedule"}
# The taint keeps new DaemonSet pods off the node too, so it must go soon after the boot.
_TAINT_AFTER_BOOT, _TAINT_IF_IGNORED = 30.0, 20 * MINUTE
_LOOK_EVERY = 1.0


def upgrade_under_way(labels: Mapping[str, str]) -> str:
    state = labels.get(_UPGRADE_STATE, "")
    return (
        "" if state in _AT_REST else f"The GPU Operator is upgrading the node's driver ({state})."
    )


def is_queued_for_upgrade(node: Node) -> bool:
    return node.labels.get(_UPGRADE_STATE) == "upgrade-required"


def has_taint(node: Node) -> bool:
    return any(taint.get("key") == BOOTING["key"] for taint in node.taints)


def taints(node: Node, *, booting: bool) -> Json:
    """The part of a patch's `spec` that puts the taint on, or takes it off."""
    if has_taint(node) == booting:
        return {}
    others = [taint for taint in node.taints if taint.get("key") != BOOTING["key"]]
    return {"taints": [*others, BOOTING] if booting else others or None}


class BootTaints:
    """The driver manager uncordons a node at every boot, whoever cordoned it. A taint stays.

    The taint is written with a reboot's intent, and whenever the driver manager is seen at work on
    a held node, as after a technician has switched it on.
    """

    def __init__(
        self, inventory: Inventory, patch: Callable[[Node, Json, Json], Awaitable[bool]]
    ) -> None:
        self._inventory, self._patch = inventory, patch
        self._watched: set[str] = set()
        self._booted_at: dict[str, float] = {}
        self._changed = asyncio.Event()

    async def run(self) -> NoReturn:
        self._inventory.listeners.append(self._node_changed)
        for name in self._inventory.nodes:
            self._node_changed(name)
        while True:
            self._changed.clear()
            try:
                await self.sweep(time.time())
            except ServiceError as error:
                log.warning("The taint %s cannot be changed. %s", BOOTING["key"], error)
            await (asyncio.sleep(_LOOK_EVERY) if self._watched else self._changed.wait())

    async def sweep(self, now: float) -> None:
        for node in filter(None, map(self._inventory.nodes.get, sorted(self._watched))):
            if spec := taints(node, booting=self._needs_taint(node, now)):
                # The node has taken no jobs so far, and must not begin to now.
                cordon = {"unschedulable": True} if _is_guarded(node) else {}
                await self._patch(node, {}, spec | cordon)

    def _needs_taint(self, node: Node, now: float) -> bool:
        if not _is_guarded(node):
            return False
        if _driver_manager_runs(node):
            return True
        intent = node.reboot_intent
        if not (intent and has_taint(node)):
            return False
        if node.boot_id in ("", intent.boot_id):
            self._booted_at.pop(node.name, None)
            return not node.ready or now < intent.at + _TAINT_IF_IGNORED
        return now < self._booted_at.setdefault(node.name, now) + _TAINT_AFTER_BOOT

    def _node_changed(self, name: str) -> None:
        node = self._inventory.nodes.get(name)
        if node and (has_taint(node) or (_is_guarded(node) and _driver_manager_runs(node))):
            self._watched.add(name)
            self._changed.set()
        else:
            self._watched.discard(name)
            self._booted_at.pop(name, None)


def _is_guarded(node: Node) -> bool:
    return bool(node.hold and not (node.hold.aborted_by or node.hands_off))


def _driver_manager_runs(node: Node) -> bool:
    """It pauses the Operator's other pods as it starts, and uncordons before it resumes them."""
    return (node.cordoned or has_taint(node)) and any(
        label.startswith("nvidia.com/gpu.deploy.") and value.endswith("paused-for-driver-upgrade")
        for label, value in node.labels.items()
    )
