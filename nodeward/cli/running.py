"""Runs a long job until it ends or a signal stops it, letting it clean up either way."""

import asyncio
import ctypes
import gc
import logging
import signal
from collections.abc import Coroutine
from pathlib import Path
from typing import Any, TypeVar

from nodeward.config.loading import load_config
from nodeward.errors import NodewardError

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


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


def run_from(file: Path, *, receiver: bool, worker: bool, probes: str = "") -> None:
    """Run the engine that this config describes."""
    config = load_config(file)
    from nodeward.app.engine import run_engine
    from nodeward.app.logs import set_up_logs

    set_up_logs(config.log_format)
    _tune_memory()
    try:
        run_until_signal(run_engine(config, receiver=receiver, worker=worker, probes=probes))
    except Exception as error:
        if config.log_format == "text":
            raise
        # Log collectors expect JSON, also for the final error.
        log.critical("%s", error, exc_info=not isinstance(error, NodewardError))
        raise SystemExit(1) from None
    log.info("Stopped.")


def _tune_memory() -> None:
    # By default, the garbage collector would scan a large fleet's objects in every round.
    gc.freeze()
    gc.set_threshold(50_000, 2, 2)
    # By default, glibc keeps a heap for each thread, and a storm's large buffers stay in them.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
        # Above the 256 KiB that asyncio allocates for each read from a socket.
        mallopt(_M_MMAP_THRESHOLD, 512 * 1024)
        mallopt(_M_TRIM_THRESHOLD, 2 * 1024 * 1024)
