"""Sends each planned signal when its effect comes."""

import asyncio
from collections import Counter

_DOWN_FOR = 0.5
# Longer than the timeouts of a heartbeat and of a workflow task, so live work is given out again.
_FROZEN_FOR = 12.0


class Killer:
    def __init__(self, took_place):
        self.waiting, self._took_place = [], took_place
        self._seen, self._timers = Counter(), []

    def arm(self, kills):
        self.waiting += [(kill, self._seen[kill.effect, kill.moment] + n) for kill, n in kills]

    def strike(self, servers, effect, moment):
        """Called around each effect, with the servers that take part. Returns those it killed."""
        self._seen[effect, moment] += 1
        killed = []
        for kill, occurrence in list(self.waiting):
            is_due = self._seen[effect, moment] >= occurrence
            if is_due and (kill.effect, kill.moment) == (effect, moment):
                victim = servers[kill.victim]
                if victim.is_up:
                    self.waiting.remove((kill, occurrence))
                    self._signal(kill, victim)
                    killed.append(victim)
        return killed

    def stop(self):
        for timer in self._timers:
            timer.cancel()

    def _signal(self, kill, victim):
        later = asyncio.get_running_loop().call_later
        if kill.signal == "SIGSTOP":
            victim.freeze()
            self._timers.append(later(_FROZEN_FOR, victim.thaw))
        else:
            victim.kill()
            self._timers.append(later(_DOWN_FOR, victim.start))
        self._took_place(str(kill), victim.process.name)
