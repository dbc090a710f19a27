"""Verification on the node itself: the count of its GPUs, and the operator's check command."""

import asyncio
import time
from dataclasses import dataclass

from nodeward.adapters.schedulers.batch.hosts import HostShell
from nodeward.errors import ServiceError
from nodeward.faults.health import FailedCheck
from nodeward.model.nodes import Node

_TRY_AGAIN_AFTER = 15.0
# Verification asks far more often than this. After such a gap, it is a new verification.
_FORGET_AFTER = 60.0
_SHORT_WAIT = 1.0
_IN_PROGRESS = FailedCheck("the checks on the node have not ended yet", unknown=True)


@dataclass(slots=True)
class _Run:
    key: tuple[str, str]
    task: asyncio.Task[None] | None = None
    failure: FailedCheck | None = _IN_PROGRESS
    again_at: float = 0.0
    asked_at: float = 0.0


class Checkup:
    """A pass counts for one verification of one boot. A failure is tried again, at a slow pace."""

    def __init__(self, hosts: HostShell, limit: float) -> None:
        self._hosts, self._limit = hosts, limit
        self._runs: dict[str, _Run] = {}

    async def check(self, node: Node) -> FailedCheck | None:
        now, key = time.monotonic(), (node.hold.incident if node.hold else "", node.boot_id)
        run = self._runs.get(node.name)
        if not run or run.key != key or now > run.asked_at + _FORGET_AFTER:
            self.forget(node.name)
            run = self._runs[node.name] = _Run(key)
        run.asked_at = now
        if run.failure and now > run.again_at and (not run.task or run.task.done()):
            run.task = asyncio.create_task(self._run(node, run))
            await asyncio.wait([run.task], timeout=_SHORT_WAIT)
        return run.failure

    def forget(self, name: str) -> None:
        if (run := self._runs.pop(name, None)) and run.task:
            run.task.cancel()

    def close(self) -> None:
        for name in list(self._runs):
            self.forget(name)

    async def _run(self, node: Node, run: _Run) -> None:
        try:
            run.failure = await self._count_gpus(node) or await self._check(node.name)
        except ServiceError as error:
            run.failure = FailedCheck(
                f"the checks on the node gave no result ({error})", unknown=True
            )
        run.again_at = time.monotonic() + _TRY_AGAIN_AFTER

    async def _count_gpus(self, node: Node) -> FailedCheck | None:
        """The scheduler's own count is often only what an administrator has typed."""
        ended = await self._hosts.run(node.name, self._hosts.settings.gpu_command, self._limit)
        if ended.status:
            return _failure(str(ended), ended.status)
        # With MIG, the scheduler counts the slices and the command lists them under each card.
        lines = [line.split()[0] for line in ended.answer.splitlines() if "UUID" in line]
        following = zip(lines, [*lines[1:], ""], strict=False)
        count = sum(kind == "MIG" or (kind == "GPU" and then != "MIG") for kind, then in following)
        expected = sum((node.hold.gpus if node.hold else node.whole_gpus).resources.values())
        if count < expected:
            return FailedCheck(f"{ended.program} lists {count} of {expected} GPUs")
        return None

    async def _check(self, name: str) -> FailedCheck | None:
        settings = self._hosts.settings
        if not settings.check_command:
            return None
        ended = await self._hosts.run(name, settings.check_command, settings.check_timeout)
        return _failure(f"the check command {ended}", ended.status) if ended.status else None


def _failure(reason: str, status: int) -> FailedCheck:
    # A command that is missing or cannot be run is not a fault of the node.
    return FailedCheck(reason, unknown=status in (126, 127))
