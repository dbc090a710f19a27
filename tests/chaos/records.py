"""What the judge is given: all that the machines, the services and the people have seen."""

from dataclasses import dataclass, field
from datetime import datetime
from math import inf

from nodeward.lab.machines import Machine


@dataclass(frozen=True)
class Limits:
    at_once: int
    in_all: int
    unavailable: int


@dataclass
class Command:
    """One request. One that is repeated is several."""

    verb: str
    # A node, or a pool as `cluster/pool`.
    target: str
    sent: float
    ended: float = inf
    # None: no answer came, so it may have been applied.
    accepted: bool | None = None


@dataclass(frozen=True)
class Poll:
    sent: float
    ended: float
    code: int
    # The nodes that it lists, if it claims to be complete.
    nodes: frozenset[str] | None = None


@dataclass(frozen=True)
class Thread:
    title: str
    buttons: frozenset[str] = frozenset()


@dataclass
class Records:
    machines: list[Machine] = field(default_factory=list)
    # By `cluster/pool`.
    limits: dict[str, Limits] = field(default_factory=dict)
    # How many nodes all clusters may heal at once, from the upgrade on.
    fleet_at_once: float = inf
    upgraded_at: float = inf
    # When each node's alert was first sent, and the nodes whose alert got a 2xx.
    alerted: dict[str, float] = field(default_factory=dict)
    accepted: set[str] = field(default_factory=set)
    # The nodes whose reboot needs an approval, and those that no reboot cures.
    to_approve: set[str] = field(default_factory=set)
    to_repair: set[str] = field(default_factory=set)
    # When a technician first repaired each.
    repaired: dict[str, float] = field(default_factory=dict)
    commands: list[Command] = field(default_factory=list)
    polls: list[Poll] = field(default_factory=list)
    # From when to when Prometheus could not be reached.
    blind: list[tuple[float, float]] = field(default_factory=list)
    harm: list[str] = field(default_factory=list)
    tickets: list[dict] = field(default_factory=list)
    threads: list[Thread] = field(default_factory=list)
    # The nodes that have an incident in the history database.
    archived: set[str] = field(default_factory=set)
    audit: list[dict] = field(default_factory=list)
    # The nodes of the rollouts, the nodes whose check was asked for, and each run of either's.
    rolled: set[str] = field(default_factory=set)
    to_check: set[str] = field(default_factory=set)
    actions: list[tuple[str, float]] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)

    def given(self, target, *verbs):
        """The commands that were applied, or may have been."""
        mine = (c for c in self.commands if c.target == target and c.verb in verbs)
        return [command for command in mine if command.accepted is not False]

    def first(self, target, *verbs, after=-inf):
        """From when such a command may have been in force."""
        return min((c.sent for c in self.given(target, *verbs) if c.sent > after), default=inf)


@dataclass
class Timeline:
    cordons: list[float] = field(default_factory=list)
    evictions: list[float] = field(default_factory=list)
    # Reboots and actions.
    remedies: list[float] = field(default_factory=list)
    uncordons: list[float] = field(default_factory=list)

    @property
    def disruptions(self):
        return sorted(self.evictions + self.remedies)

    def holds(self):
        """From each cordon of an open node to the next uncordon."""
        back = -inf
        for at in sorted(self.cordons):
            if at > back:
                back = min((later for later in self.uncordons if later > at), default=inf)
                yield at, back


def pool_of(machine):
    return "{cluster}/{pool}".format(**machine.labels)


def timelines(records):
    """What was done to each node, and when. The audit log is never late."""
    times = {m.name: Timeline(remedies=list(m.reboots)) for m in records.machines}
    for name, at in records.actions:
        times[name].remedies.append(at)
    for line in records.audit:
        if line["responseStatus"]["code"] >= 300:
            continue
        at, target = datetime.fromisoformat(line["stageTimestamp"]).timestamp(), line["objectRef"]
        spec = line.get("requestObject", {}).get("spec", {})
        if target.get("subresource") == "eviction":
            times[target["name"].rpartition("-job")[0]].evictions.append(at)
        elif target["resource"] == "nodes" and "unschedulable" in spec:
            seen = times[target["name"]]
            (seen.cordons if spec["unschedulable"] else seen.uncordons).append(at)
    for machine in records.machines:
        seen = times[machine.name]
        # An API server that is killed may have made a change that it never logged.
        seen.uncordons += machine.uncordons
        if len(machine.cordons) > len(seen.cordons):
            seen.cordons = list(machine.cordons)
    return times
