"""The part of the `Scheduler` protocol that is the same wherever nodes have to be polled.

None of these schedulers can guard a write. So each change takes the node's lock, reads the node,
and writes only if it is as the caller saw it.
"""

import asyncio
import hashlib
import itertools
import logging
import re
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from nodeward.adapters.schedulers.base import nothing_to_write
from nodeward.adapters.schedulers.batch.checkup import Checkup
from nodeward.adapters.schedulers.batch.hosts import HostShell
from nodeward.adapters.schedulers.batch.jobs import Endings, JobWatch, node_of
from nodeward.adapters.schedulers.batch.marks import Marks
from nodeward.adapters.schedulers.batch.shell import Shared, Shell
from nodeward.adapters.schedulers.inventory import Inventory
from nodeward.adapters.temporal.locks import Locks
from nodeward.config.schedulers import GridEngine, Slurm, Yarn
from nodeward.errors import ServiceError
from nodeward.faults.health import FailedCheck
from nodeward.model.actions import ActionIntent
from nodeward.model.audit import Entry
from nodeward.model.nodes import GPU, Gpus, Hold, Node, RebootIntent
from nodeward.model.runbooks import Step
from nodeward.policies.coordinator.cordons import Cordon, Cordoned
from nodeward.policies.drain.pods import Pod

log = logging.getLogger(__name__)

# Anything else could be read as an option, a pattern or a list of nodes. So could Slurm's "ALL".
_PLAIN_NAME = re.compile(r"(?!all$)[a-z0-9][a-z0-9._-]{0,252}", re.IGNORECASE | re.ASCII)


class BatchScheduler(ABC):
    """A subclass keeps in `Node.shared_marks` whatever else it needs to know of a node."""

    def __init__(
        self, settings: Slurm | GridEngine | Yarn, shell: Shell, folder: Path, locks: Locks
    ) -> None:
        self.inventory, self.shell = Inventory(), shell
        self._common, self._locks = settings, locks
        self._hosts = HostShell(settings.hosts, folder) if settings.hosts else None
        self._checkup = Checkup(self._hosts, settings.timeout) if self._hosts else None
        self._poll = Shared(self._poll_once)
        self._endings = Endings(self._grace)
        # Each reading is numbered as it begins, so that a slow one cannot undo a later one.
        self._readings = itertools.count(1)
        self._read_by: dict[str, int] = {}

    @abstractmethod
    async def _list(self) -> list[Node]: ...

    @abstractmethod
    async def _fetch(self, name: str) -> Node | None: ...

    @abstractmethod
    async def _first_hold(self, node: Node, hold: Hold) -> Hold:
        """Complete a new hold with the values that need an extra call."""

    @abstractmethod
    async def _apply_hold(self, node: Node, hold: Hold) -> None:
        """Cordon the node and store the hold, with the values to restore."""

    @abstractmethod
    async def _store(self, node: Node, marks: Marks) -> None: ...

    @abstractmethod
    async def _undo_hold(self, node: Node, hold: Hold, left: Marks) -> None:
        """Undo the hold. `left` replaces its marks last, so that a retry finds what to do."""

    @abstractmethod
    async def _jobs(self, name: str) -> list[Pod]: ...

    async def _grace(self, job: Pod) -> float:
        """How long the scheduler gives a job between its warning and SIGKILL."""
        return 0.0

    @abstractmethod
    async def _requeue(self, job: Pod) -> str:
        """Returns what the scheduler said, which matters only if the job stays."""

    @abstractmethod
    async def _kill(self, job: Pod) -> str:
        """Returns why the job may still be there, or nothing."""

    @abstractmethod
    async def _failed_check(self, node: Node) -> FailedCheck | None: ...

    @abstractmethod
    async def _setup_problems(self) -> list[str]: ...

    async def follow(self) -> None:
        while True:
            try:
                await self._poll()
            except ServiceError as error:
                if not self.inventory.trouble:
                    log.warning("The nodes cannot be listed: %s", error)
                self.inventory.trouble = str(error)
            await asyncio.sleep(self._common.poll_every)

    async def read(self, name: str) -> Node | None:
        if not await self._is_listed(name):
            return None
        node, known = await self._read_once(name), self.inventory.nodes.get(name)
        # A later poll wins, but shows the boot as it was last seen. Checks go by the known boot.
        if node and known and node.boot_id != known.boot_id:
            return await self._read_once(name)
        return node

    async def read_switch(self) -> str:
        return ""

    async def hold(self, cordon: Cordon) -> Cordoned:
        async with self._changing(cordon.node) as node:
            if node is None or node.uid != cordon.uid:
                return Cordoned(cordon.node)
            if outcome := nothing_to_write(node, cordon):
                return outcome
            hold = await self._hold_for(node, cordon)
            await self._apply_hold(node, hold)
            after = await self.read(node.name)
        if not (after and after.cordoned and after.is_held_for(cordon.incident)):
            raise ServiceError("the scheduler took the order, but does not show the node as held")
        return Cordoned(
            node.name, after.hold, was_open=not node.cordoned, mark_only=cordon.mark_only
        )

    async def release(self, node: Node) -> bool:
        async def undo(fresh: Node) -> None:
            if self._checkup:
                self._checkup.forget(node.name)
            if fresh.hold:
                await self._undo_hold(fresh, fresh.hold, Marks(released_at=int(time.time())))

        return await self._if_unchanged(node, undo)

    async def record_reboot(self, node: Node, intent: RebootIntent | None) -> bool:
        return await self._if_unchanged(node, lambda n: self._store(n, Marks(n.hold, intent)))

    async def record_actions(self, node: Node, intents: list[ActionIntent]) -> bool:
        marks = Marks(node.hold and replace(node.hold, actions=intents), node.reboot_intent)
        return await self._if_unchanged(node, lambda fresh: self._store(fresh, marks))

    async def pods(self, name: str) -> Sequence[Pod]:
        jobs = await self._jobs(name) if await self._is_listed(name) else []
        return await self._endings.dated(self.inventory.nodes.get(name), jobs)

    @asynccontextmanager
    async def watch_pods(self, name: str) -> AsyncIterator[JobWatch]:
        yield JobWatch(await self.pods(name), partial(self.pods, name), self._common.poll_every)

    async def evict(self, pod: Pod) -> str:
        # By now the job may have moved to healthy nodes, where it must not be disturbed.
        if not (job := await self._still_there(pod)):
            return ""
        said = await self._requeue(job)
        return f"job {pod} cannot be requeued ({said})" if await self._still_there(pod) else ""

    async def delete(self, pod: Pod) -> str:
        refusal = await self._kill(job) if (job := await self._still_there(pod)) else ""
        stays = refusal and await self._still_there(pod)
        return f"job {pod} cannot be ended ({refusal})" if stays else ""

    async def inspect(self, name: str) -> FailedCheck | None:
        if not (node := self.inventory.nodes.get(name)):
            return FailedCheck("the node is gone", unknown=True)
        return await self._failed_check(node) or (
            await self._checkup.check(node) if self._checkup else None
        )

    async def announce(self, entry: Entry) -> None:  # noqa: B027 - there is nothing to do
        """These schedulers keep no events on a node."""

    async def check(self, steps: Collection[Step]) -> list[str]:
        problems = await self.shell.check()
        problems += await self._hosts.check(self._common.timeout) if self._hosts else []
        return problems or await self._setup_problems()

    async def close(self) -> None:
        if self._checkup:
            self._checkup.close()

    async def _read_once(self, name: str) -> Node | None:
        reading = next(self._readings)
        return self._remember(name, await self._fetch(name), reading)

    async def _poll_once(self) -> None:
        reading = next(self._readings)
        listed = {node.name: node for node in await self._list() if _is_plain(node.name)}
        for name in listed.keys() | self.inventory.nodes.keys():
            self._remember(name, listed.get(name), reading)
        self.inventory.trouble = ""
        self.inventory.loaded.set()

    async def _is_listed(self, name: str) -> bool:
        """No name goes into a command unless the scheduler has listed it."""
        if name not in self.inventory.nodes and _is_plain(name):
            await self._poll()
        return name in self.inventory.nodes

    def _remember(self, name: str, found: Node | None, reading: int) -> Node | None:
        known = self.inventory.nodes.get(name)
        node = self._completed(found, known) if found else None
        if reading > self._read_by.get(name, 0):
            self._read_by[name] = reading
            if node != known:
                self.inventory.put(name, node)
        return node

    def _completed(self, node: Node, known: Node | None) -> Node:
        if not node.whole_gpus.resources and (count := self._common.gpus_per_node):
            node = replace(node, whole_gpus=gpus(count), usable_gpus={GPU: count})
        labels = {"nvidia.com/gpu.present": "true"} if node.whole_gpus.resources else {}
        since = known.ready_since if known else node.ready_since
        if known and (known.ready, known.boot_id) != (node.ready, node.boot_id):
            since = time.time()
        # The revision covers every field that a caller's decision to write depends on.
        state = (node.hold, node.reboot_intent, node.boot_id, node.ready, node.cordoned)
        flags = (node.keep_cordoned, node.hands_off)
        return replace(
            node,
            labels={**labels, **node.labels, **self._common.labels},
            ready_since=since,
            revision=hashlib.sha256(ascii((state, flags)).encode()).hexdigest()[:16],
        )

    @asynccontextmanager
    async def _changing(self, name: str) -> AsyncIterator[Node | None]:
        async with self._locks.holding(name, self._common.timeout):
            yield await self.read(name)

    async def _if_unchanged(self, seen: Node, write: Callable[[Node], Awaitable[None]]) -> bool:
        async with self._changing(seen.name) as node:
            if node is None or node.revision != seen.revision:
                return False
            if node.unreadable:
                raise ServiceError(node.busy)
            await write(node)
        # The write is done, and must not be reported as failed. The next poll would show it too.
        with suppress(ServiceError):
            await self.read(seen.name)
        return True

    async def _hold_for(self, node: Node, cordon: Cordon) -> Hold:
        hold = cordon.again or (node.hold if node.is_held_for(cordon.incident) else None)
        if hold is None:
            hold = Hold(cordon.incident, [], time.time(), node.boot_id, node.whole_gpus)
            hold = await self._first_hold(node, hold)
        return replace(
            hold,
            faults=sorted({*hold.faults, *cordon.faults}),
            restore=(node.hold or hold).restore,
            aborted_by=cordon.aborted_by,
            actions=node.action_intents(cordon.incident),
        )

    async def _still_there(self, pod: Pod) -> Pod | None:
        jobs = await self.pods(node_of(pod))
        return next((job for job in jobs if job.uid == pod.uid and not job.terminating), None)


def gpus(count: int) -> Gpus:
    return Gpus({GPU: count}) if count else Gpus()


def _is_plain(name: str) -> bool:
    return _PLAIN_NAME.fullmatch(name) is not None
