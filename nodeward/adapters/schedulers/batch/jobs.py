"""A job's part on one node is a `Pod`, whose UID begins with that node's name."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from nodeward.model.nodes import Node
from nodeward.policies.drain.pods import Pod

_UNLISTED = "unlisted-work"


def uid_on(node: str, *parts: str) -> str:
    return "/".join((node, *parts))


def node_of(pod: Pod) -> str:
    return pod.uid.partition("/")[0]


def unlisted_work(node: str) -> Pod:
    """For a node that counts as busy although no job is listed. It may be a running job."""
    return Pod(node, _UNLISTED, uid_on(node, _UNLISTED), terminating=True)


class Endings:
    """Dates the jobs that are ending, which these schedulers do not, so that a hung one is known.

    A job is dated when this process first sees it so, which can only make the wait longer.
    """

    def __init__(self, grace_of: Callable[[Pod], Awaitable[float]]) -> None:
        self._grace_of = grace_of
        self._seen: dict[tuple[str, str], dict[str, tuple[float, float]]] = {}

    async def dated(self, node: Node | None, jobs: Sequence[Pod]) -> Sequence[Pod]:
        if not (node and node.hold):
            return jobs
        key, ending = (node.name, node.hold.incident), {}
        before = self._seen.get(key, {})
        for job in jobs:
            if job.terminating and job.name != _UNLISTED:
                ending[job.uid] = before.get(job.uid) or (time.time(), await self._grace_of(job))
        if ending:
            self._seen[key] = ending
        else:
            self._seen.pop(key, None)
        return [
            replace(job, grace=seen[1], grace_ends=sum(seen))
            if (seen := ending.get(job.uid))
            else job
            for job in jobs
        ]


class JobWatch:
    def __init__(
        self, pods: Sequence[Pod], read: Callable[[], Awaitable[Sequence[Pod]]], every: float
    ) -> None:
        self.pods, self._read, self._every = pods, read, every
        self._due = time.monotonic() + every

    async def changed(self, within: float) -> None:
        end, before = time.monotonic() + within, self.pods
        while self._due <= end and self.pods == before:
            await asyncio.sleep(self._due - time.monotonic())
            self.pods = await self._read()
            self._due = time.monotonic() + self._every
        if self.pods == before:
            await asyncio.sleep(end - time.monotonic())
