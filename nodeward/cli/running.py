"""Runs a long job until it ends or a signal stops it, letting it clean up either way."""

import asyncio
import logging
import signal
from collections.abc import Coroutine
from pathlib import Path
from typing import Any, TypeVar

from nodeward.cli.memory import tune_memory
from nodeward.config.loading import load_config
from nodeward.errors import NodewardError

log = logging.getLogger(__name__)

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


def run_from(file: Path, *, receiver: bool, worker: bool, probes: str = "") -> None:
    """Run the engine that this config describes."""
    config = load_config(file)
    from nodeward.app.engine import run_engine
    from nodeward.app.logs import set_up_logs

    set_up_logs(config.log_format)
    tune_memory()
    try:
        run_until_signal(run_engine(config, receiver=receiver, worker=worker, probes=probes))
    except Exception as error:
        if config.log_format == "text":
            raise
        # Log collectors expect JSON, also for the final error.
        log.critical("%s", error, exc_info=not isinstance(error, NodewardError))
        raise SystemExit(1) from None
    log.info("Stopped.")
