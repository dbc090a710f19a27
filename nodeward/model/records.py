"""The little that is kept of an incident for reports. It is drawn from the journal's entries."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from nodeward.model.audit import Action, Entry
from nodeward.model.incidents import Past

BREAKER, PAUSE = "breaker", "pause"

# An entry is a sentence, in a saved audit log too. A gate's sentence begins with its key.
_LIMIT = re.compile(r"(m(?:ax|in)[A-Z]\w+) is [\d.]+(?: for ([^=]+)=| across the (cluster))?")
_STOPS = (
    (re.compile(r"The breaker "), BREAKER),
    (re.compile(r"The next of the maintenanceWindows"), "maintenanceWindows"),
    (re.compile(r"(Pool \S+|Every pool|nodeward) is paused"), PAUSE),
)
_TRIPS = ("The breaker of pool ", "Facility: ")
_GPU = re.compile(r"Fault: \S+ \((?!Xid |from )([^,)]+)")
_ENDS_A_WAIT = (
    Action.CORDONED,
    Action.PERMITTED,
    Action.ABORTED,
    Action.APPROVAL_ASKED,
    Action.JOBS_AWAITED,
)
_ENDINGS = (Action.RELEASED, Action.CLOSED)
_MOST_WAITS, _MOST_GPUS = 50, 16

COUNTED = frozenset(
    {
        Action.APPROVAL_ASKED,
        Action.DRAIN_FORCED,
        Action.PLUGIN_RESTARTED,
        Action.GPU_RESET,
        Action.REBOOT_REQUESTED,
        Action.POWER_CYCLE_REQUESTED,
        Action.REPLACE_REQUESTED,
        Action.TICKET_OPENED,
        Action.RELEASED,
    }
)


@dataclass(slots=True)
class Wait:
    limit: str
    since: float
    until: float = 0.0


@dataclass(slots=True)
class Record:
    """One incident. A time of 0 has not come."""

    cluster: str = ""
    node: str = ""
    incident: str = ""
    faults: list[str] = field(default_factory=list)
    opened_at: float = 0.0
    cordoned_at: float = 0.0
    ended_at: float = 0.0
    # How many GPUs the node has, if that is known, and those that its alerts named.
    cards: int = 0
    gpus: list[str] = field(default_factory=list)
    done: dict[Action, int] = field(default_factory=dict)
    waits: list[Wait] = field(default_factory=list)
    firing: int = 0

    def hear(self, entry: Entry) -> None:
        action = entry.action
        self.faults += [fault for fault in entry.faults if fault not in self.faults]
        count(self.done, action)
        if action in (Action.CORDONED, Action.ADOPTED):
            self.cordoned_at = self.cordoned_at or entry.at
        if action is Action.FAULT_SEEN:
            self.firing += 1
            named = _GPU.match(entry.text)
            if named and named[1] not in self.gpus and len(self.gpus) < _MOST_GPUS:
                self.gpus.append(named[1])
        self.firing -= action is Action.FAULT_RESOLVED
        cleared = action is Action.FAULT_RESOLVED and self.firing <= 0
        by_hand = action is Action.COMMAND and entry.text.startswith(("repaired:", "release:"))
        if action is Action.HELD_BACK:
            self.queue(entry.text, entry.at)
        elif cleared or by_hand or action in _ENDS_A_WAIT:
            self.queue("", entry.at)

    def queue(self, reason: str, at: float) -> None:
        """From now on it waits at the gate that `reason` names, or at none."""
        limit = reason and limit_of(reason)
        if self.waits and not (last := self.waits[-1]).until:
            if last.limit == limit:
                return
            last.until = at
        if limit and len(self.waits) < _MOST_WAITS:
            self.waits.append(Wait(limit, at))

    def end(self, at: float) -> None:
        self.queue("", at)
        self.ended_at = at


@dataclass(frozen=True, slots=True)
class Raised:
    """An alarm, which is one ticket about many nodes."""

    at: float
    pool: str
    breaker: bool
    key: str = ""


@dataclass(slots=True)
class IncidentRecords:
    """The records of a stretch of time."""

    since: float = 0.0
    records: list[Record] = field(default_factory=list)
    alarms: list[Raised] = field(default_factory=list)
    past: list[Past] = field(default_factory=list)
    # Incidents for which there was no room.
    left_out: int = 0

    def hear(self, entry: Entry) -> None:
        """An entry that is about no incident."""
        if entry.action is Action.ALARM_RAISED:
            self.alarms.append(Raised(entry.at, entry.pool, is_trip(entry)))


@dataclass(slots=True)
class Archive:
    """A batch of finished records, on its way to the history database."""

    cluster: str
    number: int
    records: IncidentRecords


def count(done: dict[Action, int], action: Action) -> None:
    if action in COUNTED:
        done[action] = done.get(action, 0) + 1


def is_trip(entry: Entry) -> bool:
    return entry.action is Action.ALARM_RAISED and entry.text.startswith(_TRIPS)


@lru_cache(maxsize=256)
def limit_of(reason: str) -> str:
    """The limit that a gate's sentence names, or nothing if the node does not queue."""
    if found := _LIMIT.match(reason):
        scope = found[2] or found[3]
        return f"{found[1]} ({scope})" if scope else found[1]
    return next((name for pattern, name in _STOPS if pattern.match(reason)), "")


def books_from(entries: Iterable[Entry]) -> IncidentRecords:
    """What an audit log adds up to. The entries must be in the order of their times."""
    books = IncidentRecords()
    known: dict[tuple[str, str], Record] = {}
    latest: dict[tuple[str, str], Record] = {}
    for entry in entries:
        books.since = books.since or entry.at
        place, last = (entry.cluster, entry.node), latest.get((entry.cluster, entry.node))
        record = known.get((entry.cluster, entry.incident))
        # An incident that is put aside by hand, or merely forgotten, has no entry for its end.
        superseded = not record and (entry.incident or entry.action is Action.COMMAND)
        if superseded and last and not last.ended_at:
            last.end(entry.at)
        if not entry.incident:
            books.hear(entry)
            continue
        if record is None:
            record = Record(entry.cluster, entry.node, entry.incident, opened_at=entry.at)
            known[entry.cluster, entry.incident] = latest[place] = record
            books.records.append(record)
        record.hear(entry)
        passed = entry.action is Action.FAULT_RESOLVED and not (entry.faults or record.cordoned_at)
        if passed or entry.action in _ENDINGS:
            record.end(entry.at)
    return books
