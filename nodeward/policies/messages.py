"""What the coordinator and a remediation tell each other, and what people ask of both.

Both directions carry the sender's whole view, never a change to it, so a message that is
repeated, or overtaken by a newer one, does no harm. Times are seconds since the epoch.
"""

from dataclasses import dataclass, field

from nodeward.faults.bundle import DiagnosticBundle
from nodeward.model.approvals import Approval
from nodeward.model.audit import Action
from nodeward.model.checks import CheckResult
from nodeward.model.incidents import Command, Evidence, Note, Phase, Repair, Verb
from nodeward.model.nodes import Hold
from nodeward.model.planned import Outcome, Work
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import Runbook, Step
from nodeward.model.tickets import TicketRef
from nodeward.policies.matching.node_faults import Heeded
from nodeward.policies.spec.checks import Check
from nodeward.policies.spec.drains import DrainPlan
from nodeward.policies.spec.policy import Collector, Timeouts, Verify


@dataclass(frozen=True, slots=True)
class CheckOrders:
    named: list[Check] = field(default_factory=list)
    is_new: bool = False
    stopped: list[str] = field(default_factory=list)
    # The time up to which the node's results have been judged.
    judged: float = 0.0
    # False: the policy only reports `CheckFailed`.
    failure_counts: bool = True


@dataclass(slots=True)
class Assignment:
    """From the coordinator: everything that a remediation may rely on."""

    number: int
    cluster: str
    node: str
    incident: str
    uid: str = ""
    pool: str = ""
    hold: Hold | None = None
    # The boot on which the fault was seen, and the one that the node is on now.
    faulty_boot: str = ""
    current_boot: str = ""
    due: list[Evidence] = field(default_factory=list)
    not_due: list[Evidence] = field(default_factory=list)
    runbooks: dict[str, Runbook] = field(default_factory=dict)
    # The remedies that this cluster has a driver for.
    remedies: list[Step] = field(default_factory=list)
    repeat_offender: Reason | None = None
    approve: list[Step] = field(default_factory=list)
    timeouts: Timeouts = field(default_factory=Timeouts)
    drain: DrainPlan = field(default_factory=DrainPlan)
    verify: Verify = field(default_factory=Verify)
    most_gpus_unasked: int | None = None
    collector: Collector | None = None
    xids: dict[int, str] = field(default_factory=dict)
    permit: int = 0
    # Rises when a person asks for another try. One attempt sends each remedy at most once.
    attempt: int = 0
    commands: list[Command] = field(default_factory=list)
    aborted_by: str = ""
    aborted_why: str = ""
    alarm: Reason | None = None
    notes: list[Note] = field(default_factory=list)
    # What the coordinator last heard, so that a remediation can tell when to repeat itself.
    heard: bool = False
    ticket: str = ""
    filing: TicketRef = field(default_factory=TicketRef)
    closed: Reason | None = None
    # The gate at which the node last had to wait.
    held_back: Reason | None = None
    # Whether Temporal knows our search attributes, and whether the tracker can be read.
    searchable: bool = False
    reads_tickets: bool = False
    has_gangs: bool = False
    silences: bool = False
    has_metrics: bool = False
    heeded: Heeded = field(default_factory=Heeded)
    # When `current_boot` began, if that is known.
    booted_at: float = 0.0
    work: Work | None = None
    # The fault types with `scope: gpu`.
    gpu_faults: list[str] = field(default_factory=list)
    checks: CheckOrders = field(default_factory=CheckOrders)
    # So many nodes have a permit that their usual heartbeats and reports would overload Temporal.
    is_one_of_many: bool = False

    @property
    def evidence(self) -> list[Evidence]:
        return self.due + self.not_due


@dataclass(frozen=True, slots=True)
class Progress:
    """From a remediation: where it stands, and what it needs."""

    node: str
    incident: str
    phase: Phase
    reason: Reason | None = None
    next_steps: list[Step] = field(default_factory=list)
    wants_permit: Step | None = None
    returned_permit: int = 0
    last_command: int = 0
    approval: Approval | None = None
    ticket: str = ""
    ticket_error: str = ""
    # Set once verification has passed, or a person has released the node.
    repair: Repair | None = None
    filing: TicketRef = field(default_factory=TicketRef)
    # How often people have been called for, and when the timeline last grew.
    calls: int = 0
    last_note: float = 0.0
    # How it ended, once it has.
    outcome: Reason | None = None
    # It waits for hardware work, and has no step to try again.
    for_parts: bool = False
    # The steps that `retry` would take, while it waits for a person.
    stuck: list[Step] = field(default_factory=list, kw_only=True)
    ticket_is_closed: bool = field(default=False, kw_only=True)
    # Its own part of the timeline, once it has closed.
    notes: list[Note] = field(default_factory=list, kw_only=True)
    # As `RemediationState.committed`.
    committed: bool = False
    # The ID of the planned work that it knows of, and how far that has come.
    work: str = ""
    work_outcome: Outcome = Outcome.NOT_BEGUN
    # How often it has taken each step that reports count. This alone is no cause for a signal.
    done: dict[Action, int] = field(default_factory=dict, compare=False)
    # Rises with each signal, since Temporal may deliver them out of order.
    number: int = field(default=0, compare=False)
    # As `RemediationState.needs_cordon`.
    needs_cordon: bool = False
    # As `RemediationState.step_waits`. This alone is no cause for a signal.
    step_waits: bool = field(default=False, compare=False, kw_only=True)
    checked: list[CheckResult] = field(default_factory=list)
    # What was read of the faulty GPUs, for their history.
    bundle: DiagnosticBundle | None = field(default=None, compare=False)

    @property
    def at(self) -> float:
        """About when it was sent."""
        return self.number / 1000


@dataclass(frozen=True, slots=True)
class Request:
    """A person's command."""

    verb: Verb
    nodes: list[str]
    by: str
    fault: str = ""
    approval: str = ""
    seconds: float = 0.0
    # What the caller saw, if they say.
    incident: str = ""
    turn: int | None = None
    reason: str = ""
    check: str = ""
    # The nodes whose faults the caller may not dismiss.
    must_verify: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Answer:
    node: str
    accepted: bool
    reason: Reason
