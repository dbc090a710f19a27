"""Runs a long job until it ends or a signal stops it, letting it clean up either way."""

import asyncio
import signal
from collections.abc import Coroutine
from typing import Any, TypeVar

Result = TypeVar("Result")


def run_until_signal(job: Coroutine[Any, Any, Result]) -> Result | None:
    """The job's result, or None if it was stopped."""

    async def supervised() -> Result | None:
        task = asyncio.create_task(job)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        try:
            return await task
        except asyncio.CancelledError:
            return None

    return asyncio.run(supervised())
