"""Counts, logs and shows each webhook that is refused."""

import logging
import time
from collections.abc import Callable

from nodeward.model.fields import MINUTE
from nodeward.model.wording import one_line
from nodeward.server.limits import ALERTS_PATH, SLACK_PATH
from nodeward.server.metrics import Metrics

log = logging.getLogger(__name__)

_SENDERS = {ALERTS_PATH: "alertmanager", SLACK_PATH: "slack"}


class Refusals:
    def __init__(self, metrics: Metrics, show: Callable[[int, str], None]) -> None:
        self._metrics, self._show = metrics, show
        self._told_at: dict[tuple[str, int], float] = {}

    def record(self, path: str, code: int, detail: str) -> None:
        if not (sender := _SENDERS.get(path)):
            return
        self._metrics.count_refusal(sender, code)
        # Anybody can cause a refusal, and must not be able to flood the log or Temporal.
        if time.monotonic() < self._told_at.get((sender, code), -MINUTE) + MINUTE:
            return
        self._told_at[sender, code] = time.monotonic()
        log.warning("A webhook to %s was refused with %d: %s", path, code, detail)
        if path == ALERTS_PATH:
            self._show(code, one_line(detail))
