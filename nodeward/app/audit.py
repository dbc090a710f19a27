"""Where actions and decisions go: a line of JSON each, and for a step, word on its node."""

import asyncio
import json
import logging
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import fields
from datetime import UTC, datetime
from logging.handlers import WatchedFileHandler
from pathlib import Path
from typing import Any, NoReturn

from nodeward import names
from nodeward.adapters.schedulers.base import Scheduler
from nodeward.errors import ConfigError, ServiceError
from nodeward.model.audit import STEPS, Entry
from nodeward.policies.remediation.timings import TIMINGS_LOGGER, PhaseTime, RepairTime

# This module's own name is that of the audit logger, whose handlers take nothing but entries.
log = logging.getLogger("nodeward.app.engine")

_MOST_WAITING = 20_000
_KEYS = [key.name for key in fields(Entry)]


class _AsJson(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return "\n".join(map(_as_line, record.__dict__["news"]))


def _as_line(entry: Entry) -> str:
    at = datetime.fromtimestamp(entry.at, UTC).isoformat(timespec="milliseconds")
    return json.dumps({key: getattr(entry, key) for key in _KEYS} | {"at": at})


class _Rotatable(WatchedFileHandler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            super().emit(record)
        except OSError as error:
            # Raised into a workflow, this would end its record-keeping for good.
            log.error("The audit log cannot be written (%s): %s", error, self.format(record))  # noqa: TRY400


class _Calling(logging.Handler):
    def __init__(self, listener: Callable[[Any], None]) -> None:
        super().__init__()
        self._listener, self._loop = listener, asyncio.get_running_loop()

    def emit(self, record: logging.LogRecord) -> None:
        # Workflows run in threads of their own.
        self._loop.call_soon_threadsafe(self._tell, record.__dict__["news"])

    def _tell(self, news: list[Any]) -> None:
        for item in news:
            self._listener(item)


@contextmanager
def audit_log(file: Path | None, *listeners: Callable[[Entry], None]) -> Iterator[None]:
    """Write to `file`, which may be rotated, or else to standard output."""
    try:
        writer = _Rotatable(file) if file else logging.StreamHandler(sys.stdout)
    except OSError as error:
        raise ConfigError(f"auditLog: {file} cannot be written: {error.strerror}") from error
    writer.setFormatter(_AsJson())
    with _handling(logging.getLogger(names.AUDIT_LOGGER), writer, *map(_Calling, listeners)):
        yield


@contextmanager
def timings(listener: Callable[[PhaseTime | RepairTime], None]) -> Iterator[None]:
    """Hear how long this process's remediations take. That is for metrics, and is not logged."""
    logger = logging.getLogger(TIMINGS_LOGGER)
    logger.propagate = False
    with _handling(logger, _Calling(listener)):
        yield


@contextmanager
def _handling(logger: logging.Logger, *handlers: logging.Handler) -> Iterator[None]:
    logger.setLevel(logging.INFO)
    with ExitStack() as stack:
        for handler in handlers:
            logger.addHandler(handler)
            stack.callback(handler.close)
            stack.callback(logger.removeHandler, handler)
        yield


class Announcer:
    """Tells each scheduler of the steps on its nodes, one at a time and never in a step's way."""

    def __init__(self, schedulers: Mapping[str, Scheduler]) -> None:
        self._schedulers = schedulers
        self._waiting = {name: asyncio.Queue[Entry](_MOST_WAITING) for name in schedulers}

    def hear(self, entry: Entry) -> None:
        if entry.action in STEPS and entry.cluster in self._waiting:
            with suppress(asyncio.QueueFull):
                self._waiting[entry.cluster].put_nowait(entry)

    async def run(self, cluster: str) -> NoReturn:
        failing = False
        while True:
            entry = await self._waiting[cluster].get()
            try:
                await self._schedulers[cluster].announce(entry)
                failing = False
            except ServiceError as error:
                if not failing:
                    log.warning("Steps are not shown on the nodes of %s. %s", cluster, error)
                failing = True
