"""What the engine needs from a scheduler. A call that fails raises ServiceError."""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from nodeward.adapters.schedulers.inventory import Inventory
from nodeward.errors import ServiceError
from nodeward.faults.health import FailedCheck
from nodeward.model.actions import ActionIntent
from nodeward.model.audit import Entry
from nodeward.model.nodes import Node, RebootIntent
from nodeward.model.runbooks import Step
from nodeward.policies.coordinator.cordons import Cordon, Cordoned
from nodeward.policies.drain.pods import Pod


class PodWatch(Protocol):
    """The pods on one node, kept up to date."""

    @property
    def pods(self) -> Sequence[Pod]: ...

    async def changed(self, within: float) -> None:
        """Return at the next change, or after `within` seconds."""


class Scheduler(Protocol):
    inventory: Inventory

    async def follow(self) -> None:
        """Keep the inventory up to date, for ever."""

    async def read(self, name: str) -> Node | None:
        """The node as it is this moment, not as the inventory has it."""

    async def read_switch(self) -> str:
        """The reason why the pause switch is on right now, or nothing."""

    async def hold(self, cordon: Cordon) -> Cordoned:
        """Cordon the node and mark it as ours, in one write."""

    async def release(self, node: Node) -> bool:
        """Undo the hold, and only that. False: the node has changed since it was read."""

    async def record_reboot(self, node: Node, intent: RebootIntent | None) -> bool:
        """Write or erase the intent. False: the node has changed since it was read."""

    async def record_actions(self, node: Node, intents: list[ActionIntent]) -> bool:
        """Write them into the node's hold. False: the node has changed since it was read."""

    async def pods(self, name: str) -> Sequence[Pod]: ...

    def watch_pods(self, name: str) -> AbstractAsyncContextManager[PodWatch]: ...

    async def evict(self, pod: Pod) -> str:
        """Evict the pod with this UID. Returns what forbids that, or nothing."""

    async def delete(self, pod: Pod) -> str:
        """Delete this pod, despite any budget. Returns what forbids that, or nothing."""

    async def inspect(self, name: str) -> FailedCheck | None:
        """Scheduler-specific health checks, beyond what `read` shows. Called often."""

    async def announce(self, entry: Entry) -> None:
        """Record a step where the scheduler's users see it, such as in an Event."""

    async def check(self, steps: Collection[Step]) -> list[str]:
        """The permissions that are missing for these steps."""

    async def close(self) -> None: ...


def nothing_to_write(node: Node, cordon: Cordon) -> Cordoned | None:
    """The outcome, if the node is already held as asked, or is not ours to hold."""
    # A hold that only taints a GPU will not do where a cordon is asked for.
    is_closed = (node.cordoned or node.gpu_is_tainted) and (cordon.gpus or not node.only_taints)
    ours = node.hold if is_closed and node.is_held_for(cordon.incident) else None
    if ours and {*cordon.faults} <= {*ours.faults} and cordon.aborted_by == ours.aborted_by:
        return Cordoned(cordon.node, ours, mark_only=cordon.mark_only)
    foreign = node.cordoned and not (node.hold or cordon.take_over)
    if node.hands_off or foreign or (cordon.mark_only and not ours):
        return Cordoned(cordon.node)
    return None


async def list_nodes(scheduler: Scheduler) -> list[Node]:
    """Fill the inventory once, for a command that does not go on following it."""
    inventory, following = scheduler.inventory, asyncio.create_task(scheduler.follow())
    try:
        while not (inventory.loaded.is_set() or inventory.trouble):
            if (await asyncio.wait([following], timeout=0.05))[0]:
                following.result()
    finally:
        following.cancel()
    if inventory.trouble:
        raise ServiceError(inventory.trouble)
    return list(inventory.nodes.values())
