"""The little that is kept of an incident for reports. It is built from audit entries."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from nodeward.model.audit import Action, Entry
from nodeward.model.incidents import Past
from nodeward.model.planned import PLANNED
from nodeward.model.reasons import Reason

# What a report calls each gate that is no limit of the policy.
_GATES = {
    "BreakerTripped": "breaker",
    "GroupBreakerTripped": "breaker",
    "OutsideMaintenanceWindow": "maintenanceWindows",
    **dict.fromkeys(("PoolPaused", "AllPaused", "PausedByConfigMap"), "pause"),
}
_TRIPS = ("BreakerAlarm", "FacilityAlarm")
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
        Action.ACTION_RUN,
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

    @property
    def is_planned(self) -> bool:
        return bool(self.faults) and PLANNED.issuperset(self.faults)

    def hear(self, entry: Entry) -> None:
        action = entry.action
        self.faults += [fault for fault in entry.faults if fault not in self.faults]
        count(self.done, action)
        if action in (Action.CORDONED, Action.ADOPTED):
            self.cordoned_at = self.cordoned_at or entry.at
        if action is Action.FAULT_SEEN:
            self.firing += 1
            gpu = entry.reason.params.get("gpu")
            if gpu and gpu not in self.gpus and len(self.gpus) < _MOST_GPUS:
                self.gpus.append(gpu)
        self.firing -= action is Action.FAULT_RESOLVED
        cleared = action is Action.FAULT_RESOLVED and self.firing <= 0
        verb = entry.reason.params.get("verb")
        by_hand = action is Action.COMMAND and verb in ("repaired", "release")
        if action is Action.HELD_BACK:
            self.queue(entry.reason, entry.at)
        elif cleared or by_hand or action in _ENDS_A_WAIT:
            self.queue(None, entry.at)

    def queue(self, reason: Reason | None, at: float) -> None:
        """From now on it waits at the gate that `reason` names, or at none."""
        limit = limit_of(reason) if reason else ""
        if self.waits and not (last := self.waits[-1]).until:
            if last.limit == limit:
                return
            last.until = at
        if limit and len(self.waits) < _MOST_WAITS:
            self.waits.append(Wait(limit, at))

    def end(self, at: float) -> None:
        self.queue(None, at)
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
    alarm = entry.reason.cause
    return entry.action is Action.ALARM_RAISED and bool(alarm and alarm.code in _TRIPS)


def limit_of(reason: Reason) -> str:
    """The limit that a gate's reason names, or nothing if the node does not queue."""
    if limit := reason.params.get("limit"):
        scope = reason.params.get("scope", "").partition("=")[0]
        return f"{limit} ({scope})" if scope else str(limit)
    return _GATES.get(reason.code, "")


def records_from(entries: Iterable[Entry]) -> IncidentRecords:
    """What an audit log adds up to. The entries must be in the order of their times."""
    recorded = IncidentRecords()
    known: dict[tuple[str, str], Record] = {}
    latest: dict[tuple[str, str], Record] = {}
    for entry in entries:
        recorded.since = recorded.since or entry.at
        place, last = (entry.cluster, entry.node), latest.get((entry.cluster, entry.node))
        record = known.get((entry.cluster, entry.incident))
        # An incident that is put aside by hand, or merely forgotten, has no entry for its end.
        superseded = not record and (entry.incident or entry.action is Action.COMMAND)
        if superseded and last and not last.ended_at:
            last.end(entry.at)
        if not entry.incident:
            recorded.hear(entry)
            continue
        if record is None:
            record = Record(entry.cluster, entry.node, entry.incident, opened_at=entry.at)
            known[entry.cluster, entry.incident] = latest[place] = record
            recorded.records.append(record)
        record.hear(entry)
        passed = entry.action is Action.FAULT_RESOLVED and not (entry.faults or record.cordoned_at)
        if passed or entry.action in _ENDINGS:
            record.end(entry.at)
    return recorded
