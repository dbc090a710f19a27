"""Reads the body of an Alertmanager webhook."""

import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from pydantic_core import from_json

from nodeward.errors import BadRequestError
from nodeward.model.wording import one_line


@dataclass(frozen=True, slots=True)
class Incoming:
    key: str
    firing: bool
    since: float
    labels: dict[str, str]
    summary: str
    # Grafana fires a rule that it cannot evaluate, with all the labels of a real alert.
    blind: bool = False


@dataclass(frozen=True, slots=True)
class Webhook:
    alerts: list[Incoming]
    # What is wrong with each alert that could not be read. The others are still good.
    unreadable: list[str]
    truncated: int


def parse_webhook(body: bytes) -> Webhook:
    try:
        message = from_json(body.decode("utf-8-sig"), allow_inf_nan=False)
    except ValueError as error:
        raise BadRequestError(f"The body is not JSON: {error}.") from None
    if not isinstance(message, dict) or not isinstance(message.get("alerts"), list):
        raise BadRequestError('The body must be an object with a list called "alerts".')
    alerts, unreadable = [], []
    for index, raw in enumerate(message["alerts"]):
        try:
            alerts.append(read_alert(raw, message.get("status")))
        except BadRequestError as error:
            unreadable.append(f"alerts[{index}]: {error}")
    if unreadable and not alerts:
        raise BadRequestError(unreadable[0])
    truncated = message.get("truncatedAlerts")
    return Webhook(
        alerts, unreadable, truncated if type(truncated) is int and 0 < truncated < 10**9 else 0
    )


def read_alert(raw: Any, group_status: object) -> Incoming:
    if not isinstance(raw, dict) or not isinstance(raw.get("labels"), dict):
        raise BadRequestError('an alert must be an object with an object called "labels"')
    # A firing group can hold resolved alerts, so the alert's own status comes first.
    status = raw.get("status") or group_status
    if status not in ("firing", "resolved"):
        raise BadRequestError('status must be "firing" or "resolved"')
    labels = {name: str(value) for name, value in raw["labels"].items() if value is not None}
    since = _read_time(raw.get("startsAt"))
    annotations = raw["annotations"] if isinstance(raw.get("annotations"), dict) else {}
    said = annotations.get("summary") or annotations.get("description") or ""
    blind = labels.get("alertname") in ("DatasourceNoData", "DatasourceError") or (
        status == "firing" and annotations.get("grafana_state_reason") in ("NoData", "Error")
    )
    # Not every sender gives a fingerprint, and one stays the same when its alert fires anew.
    series = hashlib.blake2b(repr(sorted(labels.items())).encode(), digest_size=6).hexdigest()
    key = f"{series}.{round(since * 1000):x}"
    return Incoming(key, status == "firing", since, labels, one_line(str(said), 200), blind)


def _read_time(text: object) -> float:
    try:
        moment = datetime.fromisoformat(str(text).upper())
    except ValueError:
        moment = None
    # Year 1 is Go's zero time. Accepting it would skip every durationTime.
    if moment is None or not 1970 < moment.year < 9000:
        raise BadRequestError("startsAt must be a time such as 2026-01-31T12:00:00Z")
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
