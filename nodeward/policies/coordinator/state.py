"""Everything that one cluster's coordinator remembers. It is carried from run to run."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from nodeward.model.audit import Action, Entry
from nodeward.model.checks import CheckResult, Tally
from nodeward.model.incidents import Note, Phase
from nodeward.model.nodes import Hold
from nodeward.model.protocol import Records
from nodeward.model.reasons import Reason
from nodeward.model.records import Raised, Record
from nodeward.model.rollouts import Order, Result, Rollout
from nodeward.model.runbooks import Step
from nodeward.model.wording import one_line
from nodeward.policies.coordinator.dirty import DirtySet
from nodeward.policies.coordinator.facts import NodeFacts
from nodeward.policies.coordinator.incident import History, Incident
from nodeward.policies.drain.jobs import Damage
from nodeward.policies.fleet.messages import FleetLink, FleetRules
from nodeward.policies.machine import Pending
from nodeward.policies.matching.alerts import Alert, Unmatched
from nodeward.policies.matching.heartbeat import Heartbeat, Rules
from nodeward.policies.notifications.outbox import Member, Outbox
from nodeward.policies.notifications.pages import Page, Paged
from nodeward.policies.notifications.threads import Channel, Thread
from nodeward.policies.records import BY_NODE, NOT_RECORDED, Schema
from nodeward.policies.spec.budgets import Limits
from nodeward.policies.spec.drains import Drain
from nodeward.policies.spec.policy import Spec

MOST_NOTES = 20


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
    runs_checks: bool = False
    has_tracker: bool = False
    # The fingerprint of the pager, if there is one.
    pager: str = ""
    fleet: FleetRules | None = None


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
    checks: dict[str, Tally] = field(default_factory=dict)
    # Since when its new nodes are checked.
    checks_new_since: float = 0.0

    def shut(self, now: float) -> float:
        """Outside its maintenance windows, the time at which the next opens. Otherwise 0."""
        is_shut = self.window and not self.window[0] <= now < self.window[1]
        return max(self.window[0], now) if self.window and is_shut else 0.0

    def reset_breaker(self, at: float) -> None:
        self.tripped, self.shared_causes, self.breaker_reset_at = None, {}, at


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
    reason: str = ""


@dataclass(frozen=True, slots=True)
class Outage:
    """A node that was in service is not Ready."""

    since: float
    uid: str
    boot_id: str
    # It announced a shutdown. Its Node no longer says so once the machine is off.
    on_purpose: bool = False
    # Other nodes went with it, so the network or the power is the likelier cause.
    shared: bool = False
    was_shared: bool = False


@dataclass(frozen=True, slots=True)
class GangCheck:
    node: str
    incident: str
    damage: Damage
    rules: Drain
    cause: Reason | None = None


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
    rules: Rules = field(default_factory=Rules)
    heartbeat: Heartbeat | None = None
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
    fleet: FleetLink = field(default_factory=FleetLink)

    # By name, and what has become of their nodes by `name/node`.
    rollouts: dict[str, Rollout] = field(default_factory=dict)
    rollout_orders: dict[str, Order] = field(default_factory=dict)
    rollout_results: dict[str, Result] = field(default_factory=dict)
    # Which of the nodes that are next in turn ran no job, and when that was looked up.
    idle: list[str] = field(default_factory=list)
    idle_at: float = 0.0
    # By node: the notice that has been dealt with, and the rollout that answers its request.
    notices: dict[str, str] = field(default_factory=dict)
    reboot_requests: dict[str, str] = field(default_factory=dict)

    # By UID: young nodes that were there before `newNodes`, or have had their turn.
    not_new: dict[str, float] = field(default_factory=dict)
    # By node: the checks that were just found due, and the failure that is yet to be judged.
    due_checks: dict[str, list[str]] = field(default_factory=dict)
    failed_checks: dict[str, CheckResult] = field(default_factory=dict)
    look_for_checks_at: float = 0.0

    unmatched: dict[str, Unmatched] = field(default_factory=dict)
    # When Alertmanager last cut a webhook short, and by how many alerts.
    truncated: tuple[float, int] = (0.0, 0)
    # By HTTP status: when a receiver last refused a webhook, and why.
    refused: dict[str, tuple[float, str]] = field(default_factory=dict)
    # Since when each node has offered too few GPUs.
    short_since: dict[str, float] = field(default_factory=dict)
    outages: dict[str, Outage] = field(default_factory=dict)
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
    # What needs a person, and the pages for that.
    paged: dict[str, Paged] = field(default_factory=dict)
    pages: dict[str, Page] = field(default_factory=dict)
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

    def is_cut_off(self, node: str) -> bool:
        """Whether it is not Ready together with other nodes."""
        return node in self.outages and self.outages[node].shared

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
