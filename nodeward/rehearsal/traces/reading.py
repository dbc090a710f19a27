"""Reads a trace from Prometheus, or from a file in any of the supported formats."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, tzinfo
from pathlib import Path

from nodeward.config.models import Config
from nodeward.config.text import decode
from nodeward.errors import BadRequestError
from nodeward.model.fields import DAY, MINUTE, format_duration
from nodeward.rehearsal.traces.alerts import read_reply, read_series
from nodeward.rehearsal.traces.public import read_events
from nodeward.rehearsal.traces.spreadsheet import read_table
from nodeward.rehearsal.traces.trace import DateOrder, Trace


@dataclass(frozen=True)
class Reading:
    """Settings for what a trace does not specify."""

    # A Monday, for maintenance windows.
    day_zero: float = 1_704_067_200.0
    date_order: DateOrder | None = None
    zone: tzinfo = UTC
    node_labels: Sequence[str] = tuple(Config.model_fields["node_labels"].default)
    # How far back a Prometheus is read, and how finely.
    last: float = 365 * DAY
    step: float = MINUTE


def read_file(file: Path, how: Reading) -> Trace:
    try:
        raw = file.read_bytes()
    except OSError as error:
        raise BadRequestError(f"{file}: cannot be read: {error.strerror}") from None
    try:
        return _read(raw, how)
    except BadRequestError as error:
        raise BadRequestError(f"{file}: {error}") from None


def read_prometheus(url: str, how: Reading) -> Trace:
    # Its client takes longer to import than a file takes to rehearse.
    from nodeward.adapters.metrics.alert_history import alert_history  # noqa: PLC0415

    now = time.time()
    trace = read_series(
        alert_history(url, now - how.last, now, how.step), how.node_labels, how.step
    )
    trace.notes.append(f"Prometheus was asked for {format_duration(how.last)}, and may keep less.")
    return trace


def _read(raw: bytes, how: Reading) -> Trace:
    text = decode(raw)
    if text is None or raw.startswith(b"PK\x03\x04"):
        raise BadRequestError("this is not UTF-8 text. Save a workbook as CSV UTF-8")
    if not text.lstrip().startswith(("[", "{")):
        return read_table(text, how.date_order, how.zone)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadRequestError(f"this is not JSON: {error}") from None
    if isinstance(document, list):
        return read_events(document, how.day_zero)
    return read_reply(document, how.node_labels)
