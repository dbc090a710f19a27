"""Hands a state machine's journal to the audit log. A replay writes nothing again."""

import logging
from collections.abc import Callable
from typing import NoReturn

from temporalio import workflow

from nodeward import names
from nodeward.model.audit import Entry

_log = logging.getLogger(names.AUDIT_LOGGER)
_A_STORM = 100


async def keep_audit(audit_entries: Callable[[], list[Entry]]) -> NoReturn:
    while True:
        await workflow.wait_condition(lambda: bool(audit_entries()))
        flush(audit_entries())


def flush(audit_entries: list[Entry]) -> None:
    if not workflow.unsafe.is_replaying():
        _write(audit_entries)
    audit_entries.clear()


def _write(entries: list[Entry]) -> None:
    if len(entries) < _A_STORM:
        for entry in entries:
            _log.info("%s: %s", entry.node or entry.cluster, entry.text, extra={"news": [entry]})
    else:
        # One at a time, thousands of writes would hold the coordinator up for seconds.
        said = entries[0].cluster, len(entries)
        _log.info("%s: %d lines went to the audit log.", *said, extra={"news": [*entries]})
