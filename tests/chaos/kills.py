"""Who is killed, and when."""

import asyncio
import itertools
from collections import Counter
from dataclasses import dataclass

EFFECTS = ("cordon", "evict", "intent", "reboot", "uncordon", "ticket", "action")
MOMENTS = ("before", "after")
VICTIMS = ("worker", "temporal", "apiserver")


@dataclass(frozen=True)
class Kill:
    victim: str
    moment: str
    effect: str


EVERY_KILL = [
    *itertools.starmap(Kill, itertools.product(VICTIMS, MOMENTS, EFFECTS)),
    *(Kill(victim, "during", "alert") for victim in ("receiver",) * 4 + VICTIMS),
    *(Kill(victim, "after", "alert") for victim in ("receiver", "temporal")),
]
FEW_KILLS = [
    Kill("receiver", "during", "alert"),
    Kill("worker", "after", "cordon"),
    Kill("apiserver", "after", "evict"),
    Kill("worker", "after", "reboot"),
    Kill("temporal", "before", "uncordon"),
    Kill("worker", "after", "action"),
]


class Killer:
    def __init__(self, kills, random, faults, say):
        # Each waits for a seeded occurrence of its effect. One fault in five ends in a ticket.
        expected = dict.fromkeys((*EFFECTS, "alert"), faults * 0.6) | {
            "ticket": faults * 0.3,
            "action": faults * 0.08,
        }
        self.waiting = [
            (kill, random.randint(1, max(1, int(expected[kill.effect])))) for kill in kills
        ]
        self.done, self.servers, self._say = [], {}, say
        self._seen, self._restarts = Counter(), set()

    def strike(self, actor, effect, moment):
        """Called around each effect. Returns whether the process that acts was killed."""
        self._seen[effect, moment] += 1
        for entry in self.waiting:
            kill, occurrence = entry
            due = (kill.effect, kill.moment) == (effect, moment) and self._seen[
                effect, moment
            ] >= occurrence
            victim = self.servers.get(kill.victim, actor)
            if kill.victim == "worker" and effect == "alert":
                victim = self.servers["some worker"]
            if due and victim.running:
                self.waiting.remove(entry)
                self.done.append(kill)
                self._say(f"SIGKILL {victim.name} {moment} {effect}")
                victim.kill()
                self._restarts.add(asyncio.get_running_loop().call_later(0.5, victim.start))
                return victim is actor
        return False

    def stop(self):
        for restart in self._restarts:
            restart.cancel()
