"""A job's part on one node is a `Pod`, whose UID begins with that node's name."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence

from nodeward.policies.drain.pods import Pod


def uid_on(node: str, *parts: str) -> str:
    return "/".join((node, *parts))


def node_of(pod: Pod) -> str:
    return pod.uid.partition("/")[0]


def unlisted_work(node: str) -> Pod:
    """For a node that counts as busy although no job is listed, as while an epilog runs."""
    return Pod(node, "unlisted-work", uid_on(node, "unlisted-work"), terminating=True)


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
