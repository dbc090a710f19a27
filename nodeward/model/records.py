"""The little that is kept of an incident for reports. It is built from audit entries."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from nodeward.model.audit import Action, Entry
from nodeward.model.fields import MINUTE
from nodeward.model.incidents import Evidence, Note, Past
from nodeward.model.planned import PLANNED, WORK_FAILED
from nodeward.model.reasons import Reason
from nodeward.model.suspects import Strike, Suspect

# What a report calls each gate that is no limit of the policy.
_GATES = {
    "BreakerTripped": "breaker",
    "GroupBreakerTripped": "breaker",
    "WaitsForFleet": "limits (fleet)",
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
_MOST_WAITS, _MOST_GPUS, _MOST_XIDS = 50, 16, 16
# So many nodes of a pool with one fault at once are a storm, even if no breaker trips.
A_STORM = 4
# An audit log does not give the breaker's `within`, so this is its default.
_STORM_WITHIN = 10 * MINUTE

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


class GroupBy(StrEnum):
    POOL = "pool"
    CLUSTER = "cluster"
    FAULT = "fault"
    MODEL = "model"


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
    # How many GPUs the node has, if that is known, and those that a fault singled out.
    cards: int = 0
    gpus: list[str] = field(default_factory=list)
    done: dict[Action, int] = field(default_factory=dict)
    waits: list[Wait] = field(default_factory=list)
    firing: int = 0
    pool: str = ""
    model: str = ""
    # Many nodes had a fault at the same time, so it says little of this one.
    in_storm: bool = False
    # The rest is for `history` and for tickets. Reports do not load it.
    suspects: tuple[Suspect, ...] = ()
    driver: str = ""
    readings: tuple[str, ...] = ()
    ticket: str = ""
    outcome: Reason | None = None
    timeline: tuple[Note, ...] = ()
    # The strikes that its GPUs have from other nodes, and whether those are still to be read.
    earlier: tuple[Strike, ...] = ()
    must_look_up: bool = False

    @property
    def is_planned(self) -> bool:
        return bool(self.faults) and PLANNED.issuperset(self.faults)

    @property
    def gpu_ids(self) -> set[str]:
        return {one for suspect in self.named for one in suspect.ids}

    @property
    def named(self) -> Sequence[Suspect]:
        """An older release kept only the names."""
        return self.suspects or [Suspect(gpu, faults=self.faults) for gpu in self.gpus]

    def strikes(self) -> list[Strike]:
        return [
            Strike(sorted(gpu.ids), self.cluster, self.node, self.opened_at, gpu.faults, gpu.xids)
            for gpu in self.suspects
            if gpu.strike
        ]

    def see(self, evidence: Evidence) -> None:
        """Evidence goes when its alert resolves, so what it says of its GPU is kept here."""
        gpu = next((one for one in self.suspects if one.name == evidence.gpu), None)
        if not gpu:
            if not evidence.gpu or len(self.suspects) >= _MOST_GPUS:
                return
            self.suspects = (*self.suspects, gpu := Suspect(evidence.gpu))
        known = gpu.ids if gpu.faults else set()
        gpu.serial, gpu.hardware = gpu.serial or evidence.serial, gpu.hardware or evidence.hardware
        gpu.faults = sorted({*gpu.faults, evidence.fault})
        gpu.xids = sorted({*gpu.xids, evidence.xid} - {""})[:_MOST_XIDS]
        self.must_look_up |= gpu.ids != known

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
        self.in_storm |= limit == "breaker"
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
    # Filled in when it is read for a report.
    cluster: str = ""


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
            self.alarms.append(Raised(entry.at, entry.pool, is_trip(entry), cluster=entry.cluster))


@dataclass(slots=True)
class Archive:
    """A batch of finished records, on its way to the history database."""

    cluster: str
    number: int
    records: IncidentRecords


def latest_of_each(records: Iterable[Record]) -> list[Record]:
    """An open record has an end of 0, so a finished one replaces it."""
    by_end = sorted(records, key=lambda record: record.ended_at)
    return list({(r.cluster, r.node, r.incident): r for r in by_end}.values())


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
    # The incidents that are planned work so far, each with its kind.
    planned: dict[tuple[str, str], list[str]] = {}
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
        _follow_work(planned, record, entry)
        record.pool = entry.pool or record.pool
        record.hear(entry)
        passed = entry.action is Action.FAULT_RESOLVED and not (entry.faults or record.cordoned_at)
        if passed or entry.action in _ENDINGS:
            record.end(entry.at)
    for key, kind in planned.items():
        known[key].faults, known[key].gpus = kind, []
    _mark_storms([r for r in recorded.records if r.cordoned_at and not r.is_planned])
    return recorded


def _mark_storms(records: Iterable[Record]) -> None:
    alike: defaultdict[tuple[str, ...], list[Record]] = defaultdict(list)
    for record in records:
        (its := alike[record.cluster, record.pool, *record.faults[:1]]).append(record)
        last = its[-A_STORM:]
        if (
            len({one.node for one in last if one.opened_at + _STORM_WITHIN > record.opened_at})
            == A_STORM
        ):
            for one in last:
                one.in_storm = True


def _follow_work(planned: dict[tuple[str, str], list[str]], record: Record, entry: Entry) -> None:
    """As in the engine: an alert during planned work does not make it a repair."""
    key, kinds = (entry.cluster, entry.incident), [f for f in entry.faults if f in PLANNED]
    if entry.action is Action.PLANNED and (key in planned or not record.cordoned_at):
        planned[key] = kinds[-1:]
    has_failed = entry.reason.code == WORK_FAILED
    gave_way = entry.faults and not kinds
    is_repaired = gave_way and (entry.action is Action.PERMITTED or not record.cordoned_at)
    if has_failed or is_repaired or entry.action is Action.TICKET_OPENED:
        planned.pop(key, None)
    record.faults += [WORK_FAILED] * has_failed
