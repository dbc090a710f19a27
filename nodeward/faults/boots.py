"""When each node's present boot began. A new boot ID proves a boot, and Ready may just blip."""

from collections.abc import Mapping
from math import inf

from nodeward.model.fields import MINUTE
from nodeward.model.nodes import Node

# How long a kernel may run, and log Xids, before its node reports the boot.
REPORTS_WITHIN = 2 * MINUTE


def kernel_start(down_at: float, up_at: float) -> float:
    """An estimate. The first half of the time away is left to the shutdown and the firmware."""
    return max(min((down_at + up_at) / 2, up_at), up_at - REPORTS_WITHIN)


class Boots:
    def __init__(self) -> None:
        self._began: dict[str, float] = {}
        self._down_at: dict[str, float] = {}
        # The earliest sign that each node was up, such as a change to Ready. It may be a boot.
        self._guessed: dict[str, float] = {}
        self._are_announced = False

    def began(self, node: str) -> float:
        """0 if that is unknown. It may be the start of an earlier boot, if one was missed."""
        guess = 0.0 if self._are_announced else self._guessed.get(node, 0.0)
        return self._began.get(node) or guess

    def recall(self, times: Mapping[str, float], now: float) -> None:
        """Add the times of earlier boots, from Prometheus or from the kubelet's Events."""
        # If these sources work, a change of Ready that they do not report was no boot.
        self._are_announced |= bool(times)
        known = self._began
        known |= {node: at for node, at in times.items() if known.get(node, 0.0) < at <= now}

    def ran_since(self, node: str, at: float) -> None:
        """A container has run on the node since then, so a later change of Ready was no boot."""
        if at:
            self._guessed[node] = min(self._guessed.get(node, inf), at)

    def follow(self, name: str, before: Node | None, node: Node | None, now: float) -> None:
        if node is None:
            for times in (self._began, self._down_at, self._guessed):
                times.pop(name, None)
            return
        if before is None and node.ready and node.ready_since <= now:
            self.ran_since(name, node.ready_since)
        if node.booted_at:
            self._began[name] = min(node.booted_at, now)
        elif before and before.boot_id and node.boot_id not in ("", before.boot_id):
            # After a broken watch, the boot may be much older than its news.
            is_dated = node.ready and node.ready_since > before.ready_since
            up_at = min(node.ready_since, now) if is_dated else now
            self._began[name] = kernel_start(self._down_at.get(name, up_at), up_at)
        if node.ready:
            self._down_at.pop(name, None)
        else:
            self._down_at.setdefault(name, now)
