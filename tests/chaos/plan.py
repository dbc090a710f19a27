"""What a seed does: which machine breaks in which round, and what goes wrong meanwhile."""

import itertools
from dataclasses import dataclass, field
from random import Random

from tests.builders import FATAL, HOT, NVLINK, REBOOTABLE

CLUSTERS = ("east", "west")
EFFECTS = ("cordon", "evict", "intent", "reboot", "uncordon", "ticket", "action")
MOMENTS = ("before", "after")
VICTIMS = ("worker", "temporal", "apiserver")
SERVICES = ("prometheus", "database", "slack", "tracker")
COMMANDS = ("pause", "resume", "approve", "abort", "retry", "heal", "release", "repaired")
# This many seeds in a row make every kill between them.
SPREAD = 3

# The first round runs on the release, and the upgrade begins the second. Each row is repeated.
_ROLES = (
    ("tight", "approve", "fatal", "plain"),
    ("tight", "abort", "fatal", "plain"),
    ("tight", "release", "approve", "plain"),
    ("tight", "hasty", "abort", "plain"),
    ("plain", "fatal", "plain", "plain"),
)
FEWEST_FAULTS = sum(map(len, _ROLES))
_BY_REBOOT = [fault for fault in REBOOTABLE if fault != NVLINK]
_FAULTS = {
    "approve": [NVLINK],
    "fatal": FATAL,
    "release": FATAL,
    # Its technician says "repaired" too soon, which only a reading can show.
    "hasty": [HOT],
}


@dataclass(frozen=True)
class Kill:
    victim: str
    moment: str
    effect: str
    signal: str = "SIGKILL"

    def __str__(self):
        return f"{self.signal} {self.victim} {self.moment} {self.effect}"


@dataclass(frozen=True)
class Fault:
    node: str
    cluster: str
    role: str
    kind: str


@dataclass
class Round:
    faults: list[Fault]
    # Healthy nodes that a person heals, each with its cluster.
    heals: dict[str, str] = field(default_factory=dict)
    # Each waits for that occurrence of its effect, counted from the start of the round.
    kills: list[tuple[Kill, int]] = field(default_factory=list)
    # Each service that fails, and whether it hangs or refuses.
    outages: dict[str, bool] = field(default_factory=dict)
    paused: str = ""


class Plan:
    def __init__(self, faults, seed):
        self.size, self.random = faults, Random(seed)
        self.rounds = [Round(self._faults(number)) for number in range(len(_ROLES))]
        later, random = self.rounds[1:], self.random
        for number in range(faults // FEWEST_FAULTS):
            random.choice(later).heals[f"asked-{number}"] = random.choice(CLUSTERS)
        self._place_kills(kills_of(seed))
        # The last round is left for finding out that each service is used again.
        for service in SERVICES:
            random.choice(later[1:-1] if service == "database" else later[:-1]).outages[service] = (
                random.random() < 0.5
            )
        # One pause is given to the release, and lifted after the upgrade.
        first, second = random.sample(CLUSTERS, 2)
        later[0].paused, random.choice(later[1:-1]).paused = first, second

    @property
    def faults(self):
        return [fault for one in self.rounds for fault in one.faults]

    @property
    def disturbances(self):
        kills = [str(kill) for one in self.rounds for kill, _ in one.kills]
        return ["upgrade", *kills, *(f"{name} fails" for name in SERVICES), *COMMANDS, "status"]

    def _faults(self, number):
        faults, row = [], _ROLES[number]
        for turn, node in enumerate(range(number, self.size, len(_ROLES))):
            role = row[turn % len(row)]
            role = (
                role if turn < len(row) or role in ("fatal", "plain") or turn % 3 == 0 else "plain"
            )
            role = "plain" if role == "tight" and turn else role
            cluster = CLUSTERS[0] if role == "tight" else self.random.choice(CLUSTERS)
            kind = self.random.choice(_FAULTS.get(role, _BY_REBOOT))
            faults.append(Fault(f"gpu-{node}", cluster, role, kind))
        return self.random.sample(faults, len(faults))

    def _place_kills(self, kills):
        """The kills of a round come close together, so the engine waits out their timeouts once."""
        random, rounds = self.random, itertools.cycle(self.rounds[1:-1])
        # Temporal stops everything, so its kills are dealt evenly.
        for kill in sorted(random.sample(kills, len(kills)), key=lambda kill: kill.victim):
            # Actions come only with the rollouts, at their own pace.
            one = self.rounds[1] if kill.effect == "action" else next(rounds)
            is_rare = kill.effect in ("ticket", "action")
            one.kills.append(
                (kill, random.randint(1, max(1, len(one.faults) // (8 if is_rare else 3))))
            )


def kills_of(seed):
    """Each seed has every victim, and every effect at both moments."""
    places = [*itertools.product(MOMENTS, EFFECTS), ("during", "alert")]
    kills = [Kill(VICTIMS[(seed + n) % SPREAD], *place) for n, place in enumerate(places)]
    return [
        *kills,
        Kill("receiver", "during", "alert"),
        Kill(("receiver", "temporal")[seed % 2], "after", "alert"),
        Kill("temporal", MOMENTS[seed % 2], EFFECTS[seed % 5], "SIGSTOP"),
    ]
