"""Where actions and decisions go: a line of JSON each, and for a step, an event on its node."""

import asyncio
import json
import logging
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import fields
from datetime import UTC, datetime
from logging.handlers import WatchedFileHandler
from pathlib import Path
from typing import Any, NoReturn

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from nodeward import names
from nodeward.adapters.schedulers.base import Scheduler
from nodeward.adapters.temporal.chunks import unpack
from nodeward.errors import ConfigError, ServiceError
from nodeward.model.audit import STEPS, Entry
from nodeward.policies.remediation.timings import PhaseTime, RepairTime
from nodeward.views.sentences import text

log = logging.getLogger(names.AUDIT_LOGGER)

_MOST_WAITING = 20_000
_A_STORM = 100
_KEYS = [key.name for key in fields(Entry)]
_ENTRIES, _TIMINGS = TypeAdapter(list[Entry]), TypeAdapter(list[PhaseTime | RepairTime])


def as_line(entry: Entry) -> str:
    line: dict[str, Any] = {key: getattr(entry, key) for key in _KEYS}
    reason = entry.reason
    line["at"] = datetime.fromtimestamp(entry.at, UTC).isoformat(timespec="milliseconds")
    line |= {"text": text(reason), "reason": reason.code, "params": reason.params}
    return json.dumps(line | {"cause": to_jsonable_python(reason.cause)})


class _Rotatable(WatchedFileHandler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            super().emit(record)
        except OSError as error:
            log.error("The audit log cannot be written (%s): %s", error, self.format(record))  # noqa: TRY400


class _ToEventLoop(logging.Handler):
    """Workflows run in threads of their own, and log what their decisions have recorded."""

    def __init__(self, take: Callable[[str], None]) -> None:
        super().__init__()
        self._take, self._loop = take, asyncio.get_running_loop()

    def emit(self, record: logging.LogRecord) -> None:
        self._loop.call_soon_threadsafe(self._take, record.msg)


@contextmanager
def audit_log(file: Path | None, *listeners: Callable[[Entry], None]) -> Iterator[None]:
    """Write to `file`, which may be rotated, or else to standard output."""
    try:
        writer = _Rotatable(file) if file else logging.StreamHandler(sys.stdout)
    except OSError as error:
        raise ConfigError(f"auditLog: {file} cannot be written: {error.strerror}") from error

    def write(data: str) -> None:
        # Write every line before the workflow task completes. After that, a crash would lose
        # the rest, because a replay does not log them again.
        entries = _ENTRIES.validate_json(unpack(data))
        writer.handle(logging.makeLogRecord({"msg": "\n".join(map(as_line, entries))}))
        if len(entries) >= _A_STORM:
            log.info("%s: %d lines went to the audit log.", entries[0].cluster, len(entries))
        for entry in entries:
            if len(entries) < _A_STORM:
                about = entry.node or entry.cluster
                log.info("%s: %s", about, text(entry.reason), extra={"entry": entry})
            for listener in listeners:
                listener(entry)

    with closing(writer), _listening(names.ENTRIES_LOGGER, write):
        yield


@contextmanager
def timings(listener: Callable[[PhaseTime | RepairTime], None]) -> Iterator[None]:
    """Hear how long this process's remediations take. That is for metrics, and is not logged."""

    def take(data: str) -> None:
        for timing in _TIMINGS.validate_json(data):
            listener(timing)

    with _listening(names.TIMINGS_LOGGER, take):
        yield


@contextmanager
def _listening(name: str, take: Callable[[str], None]) -> Iterator[None]:
    logger, handler = logging.getLogger(name), _ToEventLoop(take)
    logger.propagate = False
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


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
