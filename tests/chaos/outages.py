"""Stands between the engine and a service, and fails for a while."""

import asyncio
import time
from contextlib import asynccontextmanager, suppress
from math import inf

from nodeward.programs.process import free_port
from tests.chaos.judge import GRACE

# From the first call that meets it. The judge needs some time beyond its grace.
_LASTS = GRACE + 4


class Outage:
    def __init__(self):
        self.spans, self._is_down, self._hangs = [], False, False
        self._met, self._over = asyncio.Event(), asyncio.Event()

    async def happen(self, hangs, took_place):
        """It counts only when a call has met it."""
        began, self._is_down, self._hangs = time.time(), True, hangs
        self.spans.append((began, inf))
        await self._met.wait()
        took_place()
        await asyncio.sleep(_LASTS)
        self.spans[-1], self._is_down = (began, time.time()), False
        self._over.set()

    async def fails(self):
        """Whether this call fails. If the service hangs, it does so when the outage ends."""
        if not self._is_down:
            return False
        self._met.set()
        if self._hangs:
            await self._over.wait()
        return True


@asynccontextmanager
async def relay(target, outage):
    """Yields a port that leads to the loopback port `target`. An outage also loses answers."""
    tasks = set()

    async def copy(reader, writer):
        with suppress(OSError):
            while (data := await reader.read(1 << 16)) and not await outage.fails():
                writer.write(data)
                await writer.drain()
        writer.close()

    async def connect(reader, writer):
        tasks.add(task := asyncio.current_task())
        task.add_done_callback(tasks.discard)
        with suppress(OSError, asyncio.CancelledError):
            answers, service = await asyncio.open_connection("127.0.0.1", target)
            await asyncio.gather(copy(reader, service), copy(answers, writer))
        writer.close()

    port = free_port()
    server = await asyncio.start_server(connect, "127.0.0.1", port)
    try:
        yield port
    finally:
        server.close()
        for task in tasks:
            task.cancel()
