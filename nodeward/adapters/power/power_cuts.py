"""No machine stays off: a cut of its power is noted on the node until the power is back.

The note outlives a worker and a workflow, and nothing but the note leads to a later `On`. So a
machine that a technician has switched off is left alone.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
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


def _has_outlived_cut(node: Node) -> bool:
    """A new boot ID alone proves nothing: a slow reboot may have ended just before the cut."""
    intent = node.reboot_intent
    has_booted = bool(intent and node.boot_id not in ("", intent.boot_id))
    return has_booted and node.ready and time.time() > cut_at(node) + _NOT_READY_WITHIN


def require_power(node: Node) -> None:
    """A release erases the note, so it first leaves time for the power to be restored."""
    if time.time() < cut_at(node) + _RELEASE_WAITS:
        raise ServiceError("it is not yet confirmed that the machine's power is back")


@asynccontextmanager
async def cutting(scheduler: Scheduler, name: str) -> AsyncIterator[float]:
    """Notes a cut, and gives its time. The note stays unless the cut was certainly not sent."""
    at = time.time()
    try:
        try:
            if not await _change_note(scheduler, name, at):
                raise ServiceError("the node has no reboot intent")  # noqa: TRY301
        except ServiceError as error:
            raise NotSentYetError(
                f"the power cut cannot be recorded on the node: {error}"
            ) from None
        yield at
    except NotSentError:
        # A note that stays is cleared by `restore_power`, or ends with the next boot.
        with suppress(ServiceError):
            await clear_cut(scheduler, name, at)
        raise


async def is_cut_over(scheduler: Scheduler, node: Node) -> bool:
    """Whether the machine is known to be back, in which case its note is cleared."""
    # A watch may be behind. But the power must come back even while the scheduler is down.
    with suppress(ServiceError):
        if cut_at(await scheduler.read(node.name)) != cut_at(node):
            return True
    if is_over := _has_outlived_cut(node):
        await clear_cut(scheduler, node.name, cut_at(node))
    return is_over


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
    begun: dict[tuple[str, float], asyncio.Task[bool]] = {}
    async with asyncio.TaskGroup() as tasks:
        while True:
            before = time.time() - _LEAVE_FOR
            cuts = {
                (n.name, at) for n in inventory.nodes.values() if 0 < (at := cut_at(n)) < before
            }
            # A note can come back: the next rung hides it, until that turns out not to be sent.
            begun = {
                cut: task
                for cut, task in begun.items()
                if not task.done() or (task.result() and cut in cuts)
            }
            for cut in cuts - begun.keys():
                begun[cut] = tasks.create_task(_restore(driver, inventory, *cut))
            await asyncio.sleep(_LOOK_EVERY)


async def _restore(driver: CutsPower, inventory: Inventory, name: str, at: float) -> bool:
    """True: it has given up."""
    while (node := inventory.nodes.get(name)) and cut_at(node) == at:
        try:
            if await driver.restore_power(node):
                log.info("%s was off in a power cycle, and is now powered on", name)
        except Exception as error:  # noqa: BLE001 - the other machines must not depend on this one
            # A wrong password is not tried again, since that would lock the account.
            if isinstance(error, NotSentError) and not isinstance(error, NotSentYetError):
                log.error("%s may be off. Power it on by hand: %s", name, error)  # noqa: TRY400
                return True
            log.warning("%s may be off, and cannot be powered on yet: %s", name, error)
            await asyncio.sleep(_RETRY_AFTER)
        else:
            break
    return False
