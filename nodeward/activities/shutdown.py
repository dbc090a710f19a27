"""On shutdown, finish calls that are unsafe to repeat, such as a reboot request."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from temporalio import activity

Answer = TypeVar("Answer")

# Kubernetes allows 30 s from SIGTERM to SIGKILL.
FINISH_WITHIN = 20.0


async def finish_despite_shutdown(work: Coroutine[Any, Any, Answer]) -> Answer:
    """For work whose outcome the next worker could not find out, such as sending a reboot."""
    task = asyncio.create_task(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        if activity.is_worker_shutdown() and (await asyncio.wait([task], timeout=FINISH_WITHIN))[0]:
            return task.result()
        raise
    finally:
        task.cancel()
