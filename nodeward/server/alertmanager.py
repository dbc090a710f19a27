"""Reads the body of an Alertmanager webhook."""

import hashlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from nodeward.errors import BadRequestError
from nodeward.model.wording import one_line
from nodeward.server.json_stream import JsonStream

_NO_ALERTS = 'The body must be an object with a list called "alerts".'
_MOST_KEYS, _MOST_UNREADABLE, _MOST_LISTED = 100, 1000, 20
_WAIT_FOR_STATUS_UNTIL = 2**20


@dataclass(frozen=True, slots=True)
class Incoming:
    key: str
    firing: bool
    since: float
    labels: dict[str, str]
    summary: str
    # Grafana fires a rule that it cannot evaluate, with all the labels of a real alert.
    blind: bool = False


class Webhook:
    """Gives one alert at a time, since the body of a storm can be larger than the memory."""

    def __init__(self, body: AsyncIterator[bytes]) -> None:
        self._json = JsonStream(body)
        self.readable = self.unreadable = self.truncated = 0
        # What is wrong with the first alerts that could not be read. The others are still good.
        self.problems: list[str] = []
        # The matchers of the routes that led here. It is known once the whole body is read.
        self.route = ""

    async def alerts(self) -> AsyncIterator[Incoming]:
        """Raises BadRequestError, perhaps after some alerts."""
        json, keys, status, early = self._json, list[str](), None, list[tuple[int, Any]]()
        async for key in json.keys(_NO_ALERTS):
            keys.append(key[:100])
            if len(keys) > _MOST_KEYS:
                raise BadRequestError(f"The body has more than {_MOST_KEYS} keys.")
            if key == "alerts":
                async for index, raw in json.items(_NO_ALERTS):
                    # An alert with no status has the group's, which may come after the list.
                    may_wait = "status" not in keys and json.taken < _WAIT_FOR_STATUS_UNTIL
                    lacks_status = isinstance(raw, dict) and not raw.get("status")
                    if lacks_status and may_wait and len(early) < _MOST_UNREADABLE:
                        early.append((index, raw))
                    elif alert := self._read(index, raw, status):
                        yield alert
                continue
            value = await json.value()
            if key == "status":
                status = value
            elif key == "groupKey":
                self.route = str(value).partition("}:{")[0]
            elif key == "truncatedAlerts" and type(value) is int and 0 < value < 10**9:
                self.truncated = value
        for index, raw in early:
            if alert := self._read(index, raw, status):
                yield alert
        if "alerts" not in keys:
            raise BadRequestError(_NO_ALERTS)
        if self.unreadable and not self.readable:
            raise BadRequestError(self.problems[0])

    def _read(self, index: int, raw: Any, group_status: object) -> Incoming | None:
        try:
            alert = read_alert(raw, group_status)
        except BadRequestError as error:
            self.unreadable += 1
            if len(self.problems) < _MOST_LISTED:
                self.problems.append(f"alerts[{index}]: {error}")
            if self.unreadable > _MOST_UNREADABLE + self.readable:
                raise BadRequestError(f"Most alerts cannot be read. {self.problems[0]}") from None
            return None
        self.readable += 1
        return alert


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
