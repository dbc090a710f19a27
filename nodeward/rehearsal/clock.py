"""Time that jumps to whatever is due next."""

import heapq
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from math import inf

# A deadline is looked at this much later, so that no rounding leaves it just ahead.
TICK = 0.001


@dataclass(slots=True)
class Timer:
    fire: Callable[[], object] | None

    def cancel(self) -> None:
        self.fire = None


class Clock:
    def __init__(self, now: float) -> None:
        self.now = now
        self._timers: list[tuple[float, int, Timer]] = []
        self._order = itertools.count()

    def at(self, when: float, fire: Callable[[], object]) -> Timer:
        timer = Timer(fire)
        heapq.heappush(self._timers, (when, next(self._order), timer))
        return timer

    def after(self, seconds: float, fire: Callable[[], object]) -> Timer:
        return self.at(self.now + seconds, fire)

    @property
    def next_due(self) -> float:
        while self._timers and not self._timers[0][2].fire:
            heapq.heappop(self._timers)
        return self._timers[0][0] if self._timers else inf

    def advance(self, to: float) -> None:
        """Fire all that is due by then, in the order in which it was set."""
        self.now = max(self.now, to)
        while self._timers and self._timers[0][0] <= self.now:
            if fire := heapq.heappop(self._timers)[2].fire:
                fire()
