"""Everything that one cluster's coordinator remembers. It is carried from run to run."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from nodeward.model.approvals import Approval
from nodeward.model.audit import Action, Entry
from nodeward.model.incidents import Command, Evidence, Note, Phase, Verb
from nodeward.model.nodes import Hold
from nodeward.model.protocol import Records
from nodeward.model.reasons import Reason
from nodeward.model.records import Raised, Record
from nodeward.model.runbooks import Step
from nodeward.model.wording import one_line
from nodeward.policies.coordinator.dirty import DirtySet
from nodeward.policies.drain.jobs import Damage
from nodeward.policies.machine import Pending
from nodeward.policies.matching.alerts import Alert, Unmatched
from nodeward.policies.messages import Progress
from nodeward.policies.notifications.outbox import Member, Outbox
from nodeward.policies.notifications.threads import Channel, Thread
from nodeward.policies.records import BY_NODE, NOT_RECORDED, Schema
from nodeward.policies.spec.budgets import Limits
from nodeward.policies.spec.drains import Drain
from nodeward.policies.spec.policy import Spec

MOST_NOTES = 20


@dataclass(frozen=True)
class NodeFacts:
    """The little that decisions need to know about a node."""

    uid: str
    boot_id: str = ""
    pools: tuple[str, ...] = ()
    ready: bool = True
    cordoned: bool = False
    held_for: str = ""
    # What another controller is doing to the node.
    busy: str = ""
    opted_out: bool = False
    # The labels that limits go by, and those that faulty nodes might have in common.
    traits: dict[str, str] = field(default_factory=dict)
    grouped_by: tuple[str, ...] = ()
    # What its conditions and its count of GPUs show.
    node_faults: tuple[Alert, ...] = ()
    # When the present boot began, if that is known.
    booted_at: float = 0.0

    def group(self, label: str) -> str:
        return f"{label}={self.traits.get(label, '')}"

    @cached_property
    def pool(self) -> str:
        """A node that two policies select belongs to neither."""
        return self.pools[0] if len(self.pools) == 1 else ""

    @property
    def counted_in(self) -> list[str]:
        """The node's pool and its racks or zones, as `State.sizes` names them."""
        groups = (group_name(self.pool, self.group(label)) for label in self.grouped_by)
        return [self.pool, *groups] if self.pool else []

    @property
    def unavailable(self) -> bool:
        return self.cordoned or not self.ready

    @property
    def is_noteworthy(self) -> bool:
        """Whether the coordinator must know of it, even with no incident."""
        return bool(self.unavailable or self.held_for or self.node_faults)


def group_name(pool: str, group: str) -> str:
    """The key in `State.sizes` of one rack or zone of a pool."""
    return f"{pool} {group}"


@dataclass(frozen=True, slots=True)
class Setup:
    """What the config says of the cluster. `digest` covers this and the policies."""

    digest: str = ""
    has_metrics: bool = False
    remedies: list[Step] = field(default_factory=list)
    limits: Limits = field(default_factory=Limits)
    has_chat: bool = False
    reads_tickets: bool = False
    searchable: bool = False
    # The cluster has a scheduler that can requeue a gang as a whole.
    has_gangs: bool = False
    silences: bool = False


@dataclass(frozen=True, slots=True)
class Engine:
    """What one worker process has announced, and the last roll call that it has answered."""

    setup: Setup
    policies: dict[str, Spec]
    answered: float
    missed: int = 0


@dataclass(frozen=True, slots=True)
class FoundHold:
    hold: Hold
    # It was there when this state began, so an earlier state may have known of it.
    records_lost: bool
    # The node has been seen in service with it.
    is_stale: bool


@dataclass(frozen=True, slots=True)
class Stop:
    """A pause or a tripped breaker. Its number lets a resume name the stop that it is for."""

    number: int
    reason: Reason


@dataclass(frozen=True, slots=True)
class SharedCause:
    """The tripped breaker of one rack or row."""

    label: str
    stop: Stop
    faults: list[str]
    verify_when_cleared: bool


@dataclass(slots=True)
class Pool:
    spec: Spec
    paused: Stop | None = None
    tripped: Stop | None = None
    shared_causes: dict[str, SharedCause] = field(default_factory=dict)
    breaker_reset_at: float = 0.0
    # The maintenance window that is open, or else the next one.
    window: tuple[float, float] | None = None
    # The keys in which the engines' policies differ, with neither the stricter.
    conflicts: list[str] = field(default_factory=list)

    def shut(self, now: float) -> float:
        """Outside its maintenance windows, the time at which the next opens. Otherwise 0."""
        is_shut = self.window and not self.window[0] <= now < self.window[1]
        return max(self.window[0], now) if self.window and is_shut else 0.0

    def reset_breaker(self, at: float) -> None:
        self.tripped, self.shared_causes, self.breaker_reset_at = None, {}, at


@dataclass(slots=True)
class Incident:
    id: str
    node: str
    opened_at: float
    evidence: dict[str, Evidence] = field(default_factory=dict)
    phase: Phase = Phase.OBSERVING
    reason: Reason | None = None
    notes: list[Note] = field(default_factory=list)
    uid: str = ""
    faulty_boot: str = ""
    # The last pool that the node was in. Its rules still let the node be verified and released.
    pool: str = ""
    # The faults that the node is held for. They outlive their alerts.
    faults: list[str] = field(default_factory=list)
    asked_by_hand: bool = False
    aborted_by: str = ""
    # An abort covers the faults that were known then, and no later one.
    aborted_for: list[str] = field(default_factory=list)
    shared_cause: str = ""
    dry_run: bool = False
    queued_since: float = 0.0
    # The gate at which it last had to wait, as written to the audit log.
    held_back: Reason | None = None
    last_command: Command | None = None

    # A cordon is asked about before there is any remediation.
    cordon_approval: Approval | None = None
    cordon_approved_until: float = 0.0
    cordon_unanswered: bool = False
    calls: int = 0

    hold: Hold | None = None
    cordon_error: str = ""
    cordon_not_before: float = 0.0
    cordoned_again: list[float] = field(default_factory=list)
    # Why nodeward has given up on the node, until a person retries.
    alarm: Reason | None = None

    # The faults for which its gangs have been looked at.
    gangs_seen_for: list[str] = field(default_factory=list)

    permit: int = 0
    charged: bool = False
    attempt: int = 0

    # The remediation: whether one is called for, whether it runs, and its last report.
    launched: bool = False
    running: bool = False
    progress: Progress | None = None
    commands: list[Command] = field(default_factory=list)
    due_count: int = 0
    # Its remediation needs a new assignment.
    unsent: bool = False
    record: Record = field(default_factory=Record)

    @property
    def turn(self) -> int:
        return self.last_command.number if self.last_command else 0

    @property
    def has_raised(self) -> bool:
        """Deciding about it has raised an exception, and nobody has asked for another try."""
        return self.alarm is not None and self.alarm.code == "InternalError"

    @property
    def is_being_released(self) -> bool:
        return self.last_command is not None and self.last_command.verb is Verb.RELEASE

    @property
    def seniority(self) -> tuple[float, str, str]:
        return self.opened_at, self.id, self.node

    @property
    def known_faults(self) -> list[str]:
        return sorted({*self.faults, *(evidence.fault for evidence in self.evidence.values())})

    def open_approval(self, now: float) -> Approval | None:
        """The approval request that may still be answered."""
        asked = (self.progress and self.progress.approval) if self.hold else self.cordon_approval
        if not asked or self.aborted_by or asked.expires <= now:
            return None
        # Any command that is still on its way to the remediation answers or overtakes it.
        return None if self.commands else asked

    def set_phase(self, phase: Phase, reason: Reason | None) -> None:
        self.phase, self.reason = phase, reason

    def abort(self, by: str) -> None:
        self.aborted_by, self.aborted_for = by, self.known_faults

    def launch(self) -> None:
        if not self.launched:
            self.launched = self.unsent = True


@dataclass(slots=True)
class History:
    """What is remembered of a node between incidents."""

    keep_until: float = 0.0
    uid: str = ""
    last_incident: str = ""
    last_was_held: bool = False
    # When each fault was last repaired, and single alerts to ignore, each until a time.
    cured: dict[str, float] = field(default_factory=dict)
    spent_alerts: dict[str, float] = field(default_factory=dict)
    # Who released the node while each of these alerts still fired.
    dismissed: dict[str, str] = field(default_factory=dict)
    # The faults that a node had when it was deleted, for as long as that boot may register again.
    left: list[Evidence] = field(default_factory=list)
    left_boot: str = ""
    strikes: list[float] = field(default_factory=list)
    last_heal_ended: float = 0.0


@dataclass(frozen=True, slots=True)
class Spend:
    """One heal. It counts against every pool and rack that its node has been in since."""

    node: str
    at: float
    counted_in: list[str]


@dataclass(frozen=True, slots=True)
class RecentCordon:
    at: float
    faults: list[str]
    # When its latest evidence came. A resume accepts the faults that were known by then.
    known_at: float


@dataclass(frozen=True, slots=True)
class Maintenance:
    until: float
    by: str


@dataclass(frozen=True, slots=True)
class GangCheck:
    node: str
    incident: str
    damage: Damage
    rules: Drain


@dataclass(slots=True)
class Alarm:
    key: str
    reason: Reason
    told_at: float
    members: list[Member] = field(default_factory=list)
    unlisted: int = 0


@dataclass(frozen=True, slots=True)
class Finished:
    """An incident that is over, or an alarm that was raised, on its way to the database."""

    at: float
    record: Record | None = None
    alarm: Raised | None = None
    # For a node that was held: its UID and how the incident ended.
    uid: str = ""
    outcome: Reason | None = None
    archived: bool = False


@dataclass
class State:
    cluster: str
    counter: int = 0
    # When the first run began. Nothing is known of what was spent before that.
    records_begin: float = 0.0
    # When it was read from an older release's format.
    upgraded_at: float = 0.0
    synced: bool = False
    setup: Setup = field(default_factory=Setup)
    sizes: dict[str, int] = field(default_factory=dict)
    pools: dict[str, Pool] = field(default_factory=dict)
    # Pools whose policy is gone while some of their nodes are still held.
    retired: dict[str, Spec] = field(default_factory=dict)
    # The pause and the trip of pools that are gone. The next new pool may be one of them again.
    left_paused: Stop | None = None
    left_tripped: Stop | None = None
    all_paused: Stop | None = None
    # What the scheduler says of its own pause switch, if that is on.
    switch: str = ""
    # Why the deciding worker's watch of the nodes is broken, and why Prometheus does not answer it.
    watch_trouble: str = ""
    metrics_trouble: str = ""
    # What that worker has found wrong with the set-up.
    warnings: list[str] = field(default_factory=list)
    engines: dict[str, Engine] = field(default_factory=dict)
    # When the engines were last asked to announce themselves again.
    roll_call: float = 0.0
    maintenance: dict[str, Maintenance] = field(default_factory=dict)
    alarms: dict[str, Alarm] = field(default_factory=dict)
    outbox: Outbox = field(default_factory=Outbox)

    nodes: dict[str, NodeFacts] = field(default_factory=dict, metadata=BY_NODE)
    incidents: dict[str, Incident] = field(default_factory=dict, metadata=BY_NODE)
    histories: dict[str, History] = field(default_factory=dict, metadata=BY_NODE)
    found_holds: dict[str, FoundHold] = field(default_factory=dict)
    # Nodes with an incident that the worker's cache lacks, or has under another UID. Each has the
    # UID that a fresh read gave, which is empty if the node is gone, or None until it is read.
    missing: dict[str, str | None] = field(default_factory=dict)
    # By the number of the permit.
    spend: dict[str, Spend] = field(default_factory=dict)
    # When each node was cordoned lately: a storm is still a storm if its first nodes are healed.
    recent_cordons: dict[str, RecentCordon] = field(default_factory=dict)
    # The nodes of the burst of cordons that is being written, until a command overtakes it.
    burst: list[str] = field(default_factory=list)

    unmatched: dict[str, Unmatched] = field(default_factory=dict)
    # When Alertmanager last cut a webhook short, and by how many alerts.
    truncated: tuple[float, int] = (0.0, 0)
    # By HTTP status: when a receiver last refused a webhook, and why.
    refused: dict[str, tuple[float, str]] = field(default_factory=dict)
    # Since when each node has offered too few GPUs.
    short_since: dict[str, float] = field(default_factory=dict)
    # Nodes that are to be looked at for broken gangs.
    gang_checks: dict[str, GangCheck] = field(default_factory=dict)
    # Old alerts that still fire, to be checked against fresh readings.
    rechecks: dict[str, Alert] = field(default_factory=dict)
    # Webhooks of which more parts are coming, each with the time to stop waiting.
    partial: dict[str, float] = field(default_factory=dict)
    # Remediations to dismiss, by node: the incident and the reason.
    dismissals: dict[str, tuple[str, Reason]] = field(default_factory=dict)
    swept_at: float = 0.0
    # When to check next that the remediations with a slot still run, and that all of them do.
    slot_check_at: float = 0.0
    full_check_at: float = 0.0

    channel: Channel = field(default_factory=Channel)
    # By the ID of the incident, stop, alarm or digest.
    threads: dict[str, Thread] = field(default_factory=dict)
    # The incidents that have no thread of their own, each with its node.
    in_digest: dict[str, str] = field(default_factory=dict)
    finished: dict[str, Finished] = field(default_factory=dict)
    # How many batches of them have been archived.
    archives: int = 0
    pending: Pending = field(default_factory=Pending)

    # The caller of a decision empties these: audit entries, exceptions, and the changed nodes.
    audit_entries: list[Entry] = field(default_factory=list, metadata=NOT_RECORDED)
    errors: list[Exception] = field(default_factory=list, compare=False, metadata=NOT_RECORDED)
    unsaved: set[str] = field(default_factory=set, compare=False, metadata=NOT_RECORDED)

    @cached_property
    def dirty(self) -> DirtySet:
        return DirtySet({*self.nodes, *self.incidents})

    def mark_dirty(self, node: str) -> None:
        """Have the next round look at the node. Whatever changes it or its incident must."""
        self.dirty.add(node)
        self.unsaved.add(node)

    def mark_all_dirty(self) -> None:
        vars(self).pop("dirty", None)
        self.unsaved.update(self.incidents)

    def note(
        self, incident: Incident, now: float, action: Action, reason: Reason, by: str = ""
    ) -> None:
        """Add to the incident's timeline, and to the audit log."""
        incident.notes.append(Note(now, reason))
        # The first notes say how it began, so the middle is what goes.
        if len(incident.notes) > MOST_NOTES:
            del incident.notes[MOST_NOTES // 2]
        incident.unsent = True
        self.audit(now, action, reason, by, incident.node)

    def audit(
        self,
        now: float,
        action: Action,
        reason: Reason,
        by: str = "",
        node: str = "",
        pool: str = "",
    ) -> Entry:
        incident = self.incidents.get(node)
        name, faults = (incident.id, incident.known_faults) if incident else ("", [])
        pool = pool or (incident.pool if incident else "")
        entry = Entry(now, self.cluster, action, reason, by, pool, node, name, faults)
        self.audit_entries.append(entry)
        if node:
            self.mark_dirty(node)
        if incident:
            incident.record.hear(entry)
        return entry

    def give_up_on(self, node: str, error: Exception, now: float) -> None:
        """Deciding about this node has raised an exception. It goes to a person; the rest go on."""
        incident = self.incidents.get(node) or self.open_incident(node, now)
        if not incident.alarm:
            self.errors.append(error)
            incident.alarm = Reason("InternalError", detail=one_line(repr(error)))
            incident.calls += 1
            self.note(incident, now, Action.ESCALATED, incident.alarm)
        incident.set_phase(Phase.NEEDS_PERSON, incident.alarm)
        incident.queued_since = incident.queued_since or now
        if not incident.running:
            incident.permit = 0
        self.unsaved.add(node)

    @contextmanager
    def isolating(self, node: str, now: float) -> Iterator[None]:
        """For code about one node, so that its bad data stops no other."""
        try:
            yield
        except Exception as error:  # noqa: BLE001 - it is logged, and a person is called
            self.give_up_on(node, error, now)

    def next_number(self, now: float) -> int:
        """A number that only rises, even if this state is lost and begun again."""
        self.counter = max(self.counter + 1, int(now * 1000))
        return self.counter

    def new_stop(self, reason: Reason, now: float) -> Stop:
        # Stops and incidents share the counter, since the IDs of both name chat threads.
        return Stop(self.next_number(now), reason)

    def open_incident(self, node: str, now: float) -> Incident:
        self.mark_dirty(node)
        if node not in self.incidents:
            self.incidents[node] = Incident(f"{self.next_number(now):x}", node, now)
        return self.incidents[node]

    def history(self, node: str, keep_until: float) -> History:
        self.unsaved.add(node)
        history = self.histories.setdefault(node, History())
        history.keep_until = max(history.keep_until, keep_until)
        return history

    def set_outcome(self, topic: str, outcome: Reason) -> None:
        if thread := self.threads.get(topic):
            thread.outcome = outcome

    def pool_of(self, node: str) -> Pool | None:
        facts = self.nodes.get(node)
        return self.pools.get(facts.pool) if facts else None

    def spec_of(self, incident: Incident) -> Spec | None:
        """The policy that applies to the incident. A held node keeps its last one."""
        pool = self.pool_of(incident.node) or (incident.hold and self.pools.get(incident.pool))
        if pool:
            return pool.spec
        return self.retired.get(incident.pool) if incident.hold else None


SCHEMA = Schema[State](State)


def read_state(records: Records, now: float) -> State:
    state, unreadable = SCHEMA.read(records)
    for node, error in unreadable.items():
        state.give_up_on(node, error, now)
    return state
