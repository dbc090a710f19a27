"""Everything that one cluster's coordinator remembers. It is carried from run to run."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property

from nodeward.model.approvals import Approval
from nodeward.model.audit import Action, Entry
from nodeward.model.incidents import Command, Evidence, Note, Past, Phase
from nodeward.model.nodes import Hold
from nodeward.model.records import IncidentRecords, Record
from nodeward.model.runbooks import Step
from nodeward.model.tickets import Outbox
from nodeward.policies.coordinator.dirty import DirtySet
from nodeward.policies.drain.jobs import Damage
from nodeward.policies.matching.alerts import Alert, Unmatched
from nodeward.policies.messages import Progress
from nodeward.policies.notifications.threads import Channel
from nodeward.policies.spec.budgets import Limits
from nodeward.policies.spec.drains import Drain
from nodeward.policies.spec.policy import Spec

MOST_NOTES = 20
# The one pause that no person has asked for.
NO_RECORDS = "because there is no record of the budget that was spent"


@dataclass(frozen=True)
class NodeFacts:
    """The little that decisions need to know about a node."""

    uid: str
    boot_id: str = ""
    pools: tuple[str, ...] = ()
    ready: bool = True
    cordoned: bool = False
    held_for: str = ""
    hands_off: str = ""
    opted_out: bool = False
    # The labels that limits go by, and those that faulty nodes might have in common.
    traits: dict[str, str] = field(default_factory=dict)
    grouped_by: tuple[str, ...] = ()
    # What its conditions and its count of GPUs show.
    node_faults: tuple[Alert, ...] = ()

    def group(self, label: str) -> str:
        return f"{label}={self.traits.get(label, '')}"

    @cached_property
    def digest(self) -> str:
        """Stands for all of these facts when the coordinator asks which have changed."""
        return hashlib.blake2b(repr(self).encode(), digest_size=8).hexdigest()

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
class SharedCause:
    """The tripped breaker of one rack or row."""

    label: str
    reason: str
    faults: list[str]
    verify_when_cleared: bool


@dataclass(slots=True)
class Pool:
    spec: Spec
    paused: str = ""
    tripped: str = ""
    shared_causes: dict[str, SharedCause] = field(default_factory=dict)
    breaker_reset_at: float = 0.0
    # The maintenance window that is open, or else the next one.
    window: tuple[float, float] | None = None

    def shut(self, now: float) -> float:
        """Outside its maintenance windows, the time at which the next opens. Otherwise 0."""
        is_shut = self.window and not self.window[0] <= now < self.window[1]
        return max(self.window[0], now) if self.window and is_shut else 0.0

    def reset_breaker(self, at: float) -> None:
        self.tripped, self.shared_causes, self.breaker_reset_at = "", {}, at


@dataclass(slots=True)
class Incident:
    id: str
    node: str
    opened_at: float
    evidence: dict[str, Evidence] = field(default_factory=dict)
    phase: Phase = Phase.OBSERVING
    waiting_for: str = ""
    notes: list[Note] = field(default_factory=list)
    uid: str = ""
    faulty_boot: str = ""
    # The last pool that the node was in. Its rules still let the node be verified and released.
    pool: str = ""
    # The faults that the node is held for. They outlive their alerts.
    faults: list[str] = field(default_factory=list)
    asked_by_hand: bool = False
    aborted_by: str = ""
    # An abort speaks for the faults that were known then, and for no later one.
    aborted_for: list[str] = field(default_factory=list)
    shared_cause: str = ""
    dry_run: bool = False
    queued_since: float = 0.0
    # The gate at which it last had to wait, as it was put on record.
    held_back: str = ""
    last_word: Command | None = None

    # A cordon is asked about before there is any remediation.
    cordon_approval: Approval | None = None
    cordon_approved_until: float = 0.0
    cordon_unanswered: bool = False
    calls: int = 0

    hold: Hold | None = None
    cordon_error: str = ""
    cordon_not_before: float = 0.0
    cordoned_again: list[float] = field(default_factory=list)
    alarm: str = ""

    # The faults for which its gangs have been looked at.
    gangs_seen_for: list[str] = field(default_factory=list)

    permit: int = 0
    charged: bool = False
    attempt: int = 0

    # The remediation: whether one is called for, whether it runs, and what it has said.
    launched: bool = False
    running: bool = False
    progress: Progress | None = None
    commands: list[Command] = field(default_factory=list)
    due_count: int = 0
    news: bool = False
    record: Record = field(default_factory=Record)

    @property
    def turn(self) -> int:
        return self.last_word.number if self.last_word else 0

    @property
    def seniority(self) -> tuple[float, str, str]:
        return self.opened_at, self.id, self.node

    @property
    def known_faults(self) -> list[str]:
        return sorted({*self.faults, *(evidence.fault for evidence in self.evidence.values())})

    def open_approval(self, now: float) -> Approval | None:
        """The question that may still be answered."""
        asked = (self.progress and self.progress.approval) if self.hold else self.cordon_approval
        if not asked or self.aborted_by or asked.expires <= now:
            return None
        # Any word that is still on its way to the remediation answers or overtakes it.
        return None if self.commands else asked

    def say(self, phase: Phase, waiting_for: str) -> None:
        self.phase, self.waiting_for = phase, waiting_for

    def abort(self, by: str) -> None:
        self.aborted_by, self.aborted_for = by, self.known_faults

    def launch(self) -> None:
        if not self.launched:
            self.launched = self.news = True


@dataclass(slots=True)
class History:
    """What is remembered of a node between incidents."""

    keep_until: float = 0.0
    uid: str = ""
    last_incident: str = ""
    # When each fault was last cured, and single alerts that are spent, each until a time.
    cured: dict[str, float] = field(default_factory=dict)
    spent_alerts: dict[str, float] = field(default_factory=dict)
    strikes: list[float] = field(default_factory=list)
    last_heal_ended: float = 0.0
    past: list[Past] = field(default_factory=list)


@dataclass(slots=True)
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
    title: str
    told_at: float
    body: str = ""


@dataclass
class State:
    cluster: str
    version: int = 1
    counter: int = 0
    # When the first run began. Nothing is known of what was spent before that.
    records_begin: float = 0.0
    surveyed: bool = False
    setup: Setup = field(default_factory=Setup)
    sizes: dict[str, int] = field(default_factory=dict)
    pools: dict[str, Pool] = field(default_factory=dict)
    # Pools whose policy is gone while some of their nodes are still held.
    retired: dict[str, Spec] = field(default_factory=dict)
    # The pause and the trip of pools that are gone. The next new pool may be one of them again.
    left_paused: str = ""
    left_tripped: str = ""
    all_paused: str = ""
    # Why the switch in the cluster itself says stop.
    switch: str = ""
    maintenance: dict[str, Maintenance] = field(default_factory=dict)
    alarms: dict[str, Alarm] = field(default_factory=dict)
    outbox: Outbox = field(default_factory=Outbox)
    nodes: dict[str, NodeFacts] = field(default_factory=dict)
    incidents: dict[str, Incident] = field(default_factory=dict)
    histories: dict[str, History] = field(default_factory=dict)
    spend: list[Spend] = field(default_factory=list)
    # When each node was cordoned lately: a storm is still a storm if its first nodes are healed.
    recent_cordons: dict[str, RecentCordon] = field(default_factory=dict)
    unmatched: dict[str, Unmatched] = field(default_factory=dict)
    # When Alertmanager last cut a webhook short, and by how many alerts.
    truncated: tuple[float, int] = (0.0, 0)
    # Since when each node has offered too few GPUs.
    short_since: dict[str, float] = field(default_factory=dict)
    # Nodes that are to be looked at for broken gangs.
    gang_checks: dict[str, GangCheck] = field(default_factory=dict)
    # Old alerts that still fire, to be checked against fresh readings.
    rechecks: dict[str, Alert] = field(default_factory=dict)
    # Webhooks of which more parts are coming, each with the time to stop waiting.
    partial: dict[str, float] = field(default_factory=dict)
    # Remediations to dismiss, by node: the incident and the reason.
    dismissals: dict[str, tuple[str, str]] = field(default_factory=dict)
    swept_at: float = 0.0
    # When the remediations that hold a slot are next looked for, and when all of them are.
    slot_check_at: float = 0.0
    roll_call_at: float = 0.0
    # Since when this state has been too large for Temporal to carry into a new run.
    too_large_since: float = 0.0
    channel: Channel = field(default_factory=Channel)
    # What is yet to be written to the audit log.
    audit_entries: list[Entry] = field(default_factory=list)
    # What has ended during this run, for reports.
    books: IncidentRecords = field(default_factory=IncidentRecords)

    @cached_property
    def dirty(self) -> DirtySet:
        return DirtySet({*self.nodes, *self.incidents})

    def mark_dirty(self, node: str) -> None:
        """Have the next round look at the node. Whatever changes it or its incident must."""
        self.dirty.add(node)

    def mark_all_dirty(self) -> None:
        vars(self).pop("dirty", None)

    def note(self, incident: Incident, now: float, action: Action, text: str, by: str = "") -> None:
        """Add to the incident's timeline, and to the audit log."""
        incident.notes.append(Note(now, text))
        # The first notes say how it began, so the middle is what goes.
        if len(incident.notes) > MOST_NOTES:
            del incident.notes[MOST_NOTES // 2]
        incident.news = True
        self.record(now, action, text, by, incident.node)

    def record(
        self, now: float, action: Action, text: str, by: str = "", node: str = "", pool: str = ""
    ) -> None:
        incident = self.incidents.get(node)
        name, faults = (incident.id, incident.known_faults) if incident else ("", [])
        pool = pool or (incident.pool if incident else "")
        entry = Entry(now, self.cluster, action, text, by, pool, node, name, faults)
        self.audit_entries.append(entry)
        if node:
            self.mark_dirty(node)
        (incident.record if incident else self.books).hear(entry)

    def next_number(self, now: float) -> int:
        """A number that only rises, even if this state is lost and begun again."""
        self.counter = max(self.counter + 1, int(now * 1000))
        return self.counter

    def open_incident(self, node: str, now: float) -> Incident:
        self.mark_dirty(node)
        if node not in self.incidents:
            self.incidents[node] = Incident(f"{self.next_number(now):x}", node, now)
        return self.incidents[node]

    def history(self, node: str, keep_until: float) -> History:
        history = self.histories.setdefault(node, History())
        history.keep_until = max(history.keep_until, keep_until)
        return history

    def past_of(self, node: str) -> list[Past]:
        history, facts = self.histories.get(node), self.nodes.get(node)
        return history.past if history and (not facts or facts.uid == history.uid) else []

    def pool_of(self, node: str) -> Pool | None:
        facts = self.nodes.get(node)
        return self.pools.get(facts.pool) if facts else None

    def spec_of(self, incident: Incident) -> Spec | None:
        """The policy that judges the incident. A held node keeps its last one."""
        pool = self.pool_of(incident.node) or (incident.hold and self.pools.get(incident.pool))
        if pool:
            return pool.spec
        return self.retired.get(incident.pool) if incident.hold else None
