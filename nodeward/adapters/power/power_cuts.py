"""No machine stays off: a cut of its power is noted on the node until the power is back.

The note outlives a worker and a workflow, and nothing but the note leads to a later `On`. So a
machine that a technician has switched off is left alone.
"""

import asyncio
import logging
import time
from dataclasses import replace
from typing import Protocol, runtime_checkable

from nodeward.adapters.power.base import NotSentError, NotSentYetError
from nodeward.adapters.schedulers.base import Scheduler
from nodeward.adapters.schedulers.inventory import Inventory
from nodeward.errors import ServiceError
from nodeward.model.nodes import Node

log = logging.getLogger(__name__)

_LOOK_EVERY = 2.0
# The worker that cut the power has this long to itself.
_LEAVE_FOR = 15.0
_RETRY_AFTER = 30.0
_MOST_CONFLICTS = 5
# By then, a scheduler has noticed a machine that is off.
_NOT_READY_WITHIN = 600.0
_RELEASE_WAITS = 180.0


@runtime_checkable
class CutsPower(Protocol):
    async def restore_power(self, node: Node) -> bool:
        """End the cut that is noted on the node. True: the machine was off. It never cuts power."""


def cut_at(node: Node | None) -> float:
    """When nodeward cut the machine's power, if it may still be off. Otherwise 0."""
    return node.reboot_intent.cut_at if node and node.reboot_intent else 0.0


def has_outlived_cut(node: Node) -> bool:
    """A new boot ID alone proves nothing: a slow reboot may have ended just before the cut."""
    intent = node.reboot_intent
    has_booted = bool(intent and node.boot_id not in ("", intent.boot_id))
    return has_booted and node.ready and time.time() > cut_at(node) + _NOT_READY_WITHIN


def require_power(node: Node) -> None:
    """A release erases the note, so it first leaves time for the power to be restored."""
    if time.time() < cut_at(node) + _RELEASE_WAITS:
        raise ServiceError("the machine's BMC has not yet confirmed that its power is back")


async def note_cut(scheduler: Scheduler, name: str, at: float) -> None:
    if not await _change_note(scheduler, name, at):
        raise ServiceError("the node has no reboot intent")


async def clear_cut(scheduler: Scheduler, name: str, at: float) -> None:
    await _change_note(scheduler, name, 0.0, only=at)


async def _change_note(scheduler: Scheduler, name: str, to: float, only: float = 0.0) -> bool:
    for _ in range(_MOST_CONFLICTS):
        node = await scheduler.read(name)
        if not (node and (intent := node.reboot_intent)) or (only and intent.cut_at != only):
            return False
        if await scheduler.record_reboot(node, replace(intent, cut_at=to)):
            return True
    raise ServiceError("the node keeps changing")


async def keep_restoring(driver: object, inventory: Inventory) -> None:
    """Runs beside the workflows, so that neither a pause nor an abort can stop it."""
    if not isinstance(driver, CutsPower):
        return
    begun: set[tuple[str, float]] = set()
    async with asyncio.TaskGroup() as tasks:
        while True:
            before = time.time() - _LEAVE_FOR
            cuts = {
                (n.name, at) for n in inventory.nodes.values() if 0 < (at := cut_at(n)) < before
            }
            for name, at in cuts - begun:
                tasks.create_task(_restore(driver, inventory, name, at))
            begun = cuts
            await asyncio.sleep(_LOOK_EVERY)


async def _restore(driver: CutsPower, inventory: Inventory, name: str, at: float) -> None:
    while (node := inventory.nodes.get(name)) and cut_at(node) == at:
        try:
            if await driver.restore_power(node):
                log.warning("%s was left off in a power cycle, and is now powered on", name)
        except Exception as error:  # noqa: BLE001 - the other machines must not depend on this one
            # A wrong password is not tried again, since that would lock the account.
            if isinstance(error, NotSentError) and not isinstance(error, NotSentYetError):
                log.error("%s may be off. Power it on by hand: %s", name, error)  # noqa: TRY400
                return
            log.warning("%s may be off, and cannot be powered on yet: %s", name, error)
            await asyncio.sleep(_RETRY_AFTER)
        else:
            return
