"""Everything that one remediation remembers."""

from dataclasses import dataclass, field, replace
from typing import Literal

from nodeward.faults.bundle import DiagnosticBundle
from nodeward.faults.catalog import FAULTS
from nodeward.model.approvals import Approval
from nodeward.model.audit import Action, Entry
from nodeward.model.checks import CheckRuns
from nodeward.model.fields import MINUTE
from nodeward.model.incidents import Evidence, Note, Phase, Repair
from nodeward.model.planned import PLANNED, Outcome
from nodeward.model.reasons import Reason
from nodeward.model.records import count
from nodeward.model.runbooks import Runbook, Step
from nodeward.model.tickets import TicketRef, TicketStatus
from nodeward.policies.drain.jobs import DrainDeadlines, Job, damage_of
from nodeward.policies.drain.one_gpu import OneGpu
from nodeward.policies.drain.pods import Pod
from nodeward.policies.machine import Pending
from nodeward.policies.matching.node_faults import condition_of
from nodeward.policies.messages import Assignment, Progress
from nodeward.policies.notifications.outbox import Findings, Notice, Outbox
from nodeward.policies.records import NOT_RECORDED, Schema

READING_LASTS = MINUTE
_MOST_NOTES = 200
MOST_EVIDENCE = 16
# The steps that `scope: gpu` narrows.
ON_ONE_GPU = (Step.DRAIN, Step.FORCE_DRAIN, Step.RESET_GPU)
REMEDY_ACTIONS = {
    Step.RESTART_PLUGIN: Action.PLUGIN_RESTARTED,
    Step.RESET_GPU: Action.GPU_RESET,
    Step.REBOOT: Action.REBOOT_REQUESTED,
    Step.POWER_CYCLE: Action.POWER_CYCLE_REQUESTED,
    Step.REPLACE: Action.REPLACE_REQUESTED,
}


@dataclass(frozen=True, slots=True)
class Wait:
    """The step has no activity running, and is entered again when this is over."""

    on: Literal["permit", "approval", "coordinator", "cordon", "time"]
    until: float | None = None
    summary: str = ""


@dataclass(frozen=True, slots=True)
class SetAside:
    """The wait for a person that a take-out has interrupted."""

    trouble: Reason | None
    phase: Phase
    steps: list[Step]
    stuck: list[Step]


@dataclass(slots=True)
class RemediationState:
    assignment: Assignment
    # One that has come while an activity ran that must finish, and the next incident's.
    unread: Assignment | None = None
    successor: Assignment | None = None
    steps: list[Step] = field(default_factory=list)
    phase: Phase = Phase.QUEUED
    reason: Reason | None = field(default_factory=lambda: Reason("RemediationStarting"))
    wait: Wait | None = None
    # The step's activity is known to be waiting for something.
    step_waits: bool = False
    # Rises whenever `steps` is replaced, which tells a step under way to stop.
    plan: int = 0
    deadline: float | None = None
    notes: list[Note] = field(default_factory=list)
    # What is yet to be written to the audit log.
    audit_entries: list[Entry] = field(default_factory=list, metadata=NOT_RECORDED)
    done: dict[Action, int] = field(default_factory=dict)

    # The latest evidence of each fault, kept after its alert has resolved.
    faults: dict[str, Evidence] = field(default_factory=dict)
    # One piece for each fault, GPU and Xid.
    evidence: list[Evidence] = field(default_factory=list)
    # The first bundle and the latest, and the boot and the faults that the latest is about.
    bundles: list[DiagnosticBundle] = field(default_factory=list)
    collected_for: list[str] = field(default_factory=list)
    # The jobs on the node when they were last looked at, or why that failed.
    jobs: list[Job] | None = None
    jobs_trouble: str = ""
    # When the drain last began. Its deadlines are evaluated as of then, as a person saw them.
    drain_entered_at: float = 0.0
    runbooks: dict[str, Runbook] = field(default_factory=dict)
    # The runbook being followed, the rungs left above it, and the faults it has answered.
    runbook: Runbook | None = None
    ladder: list[Step] = field(default_factory=list)
    answered: list[str] = field(default_factory=list)
    boot_id: str = ""
    # The newest boot that an assignment has named, and when one first did.
    heard_of_boot: str = ""
    heard_of_boot_at: float = 0.0

    # Until the runbook has begun, a reboot by somebody else is verified first.
    begun: bool = False
    second_look: bool = False
    # Verification has looked for the fault, so no reading or resolved alert stops a ticket now.
    was_rechecked: bool = False
    # It could not tell, or a reading has shown a fault gone. So readings may still spare the jobs
    # of a node that has its ticket.
    is_in_doubt: bool = False
    read_again_at: float = 0.0
    # The faults that this reading showed gone, beside others that it did not.
    read_as_gone: list[str] = field(default_factory=list)
    # How often a step has had to be begun again. It bounds loops that no deadline covers.
    setbacks: int = 0
    # When the node was first due to be drained, and when its jobs were asked for checkpoints.
    drain_due_at: float = 0.0
    checkpoints_asked_at: float = 0.0
    # Why a person must approve the drain, although the policy does not ask that for every drain.
    too_costly: Reason | None = None
    # The jobs that an approval of the drain is about, and those known to be on their last retry.
    jobs_shown: list[str] = field(default_factory=list)
    last_retries: list[str] = field(default_factory=list)
    drained: bool = False
    has_evicted: bool = False
    # With `scope: gpu`: the GPU and its pods, whether they have left, and whether that is given up.
    one_gpu: OneGpu | None = None
    gpu_is_free: bool = False
    whole_node: bool = False
    # The pods that the drain could not move. A forced drain deletes these, and no others.
    in_the_way: list[Pod] = field(default_factory=list)
    # Its pods are evicted, but the kubelet is dead and cannot say that they have ended.
    stranded: bool = False
    # The UIDs of evicted pods that do not end. Their records may outlive the reboot.
    hung: list[str] = field(default_factory=list)
    rebooting: bool = False
    reboot_trouble: str = ""
    reboot_to_withdraw: bool = False
    # A person who was told that the machine is off has asked for a retry. It counts once.
    may_power_on: bool = False
    # A step may have left pods or labels of its own behind, or a workload deactivated.
    needs_cleanup: bool = False
    repair: Repair | None = None
    # The boot and the repair that `checks.done` is about.
    tested_for: list[str] = field(default_factory=list)
    checks: CheckRuns = field(default_factory=CheckRuns)
    # The faults that verification has looked for, or that a person has released it with.
    verified: list[str] = field(default_factory=list)
    released_by: str = ""
    released_why: str = ""

    # The ID of the planned work that it has taken up, and how far that has come.
    work: str = ""
    work_outcome: Outcome = Outcome.NOT_BEGUN
    set_aside: SetAside | None = None

    # Why a person is needed, how to show that, and the steps that `retry` goes back to.
    trouble: Reason | None = None
    trouble_phase: Phase = Phase.NEEDS_PERSON
    stuck: list[Step] = field(default_factory=list)
    alarm: Reason | None = None
    aborted: bool = False

    wants_permit: Step | None = None
    returned_permit: int = 0
    last_command: int = 0
    approval: Approval | None = None
    approved_until: dict[Step, float] = field(default_factory=dict)
    calls: int = 0

    ticket: Notice | None = None
    outbox: Outbox = field(default_factory=Outbox)
    ticket_status: TicketStatus = field(default_factory=TicketStatus)
    # Who closed the ticket as done, until the coordinator has been told.
    ticket_closed_by: str = ""
    # The same name, kept to recognise it when it comes back as a command.
    repair_reported_by: str = ""
    # When it was last known to be open, and when the node last called for more work.
    ticket_seen_at: float = 0.0
    work_asked_at: float = 0.0
    # Why the ticket cannot be read.
    tracker_trouble: str = ""

    # Alertmanager may hold silences for the node.
    silenced: bool = False
    renew_silence_at: float = 0.0
    failed_silence_ends: int = 0
    # What the coordinator was last sent, and whether that is known to have arrived.
    reported: Progress | None = None
    report_confirmed: bool = False
    reports: int = 0
    pending: Pending = field(default_factory=Pending)
    # The phase that is being timed, and when it began.
    timed_phase: Phase = Phase.QUEUED
    timed_since: float = 0.0

    @property
    def step(self) -> Step | None:
        return self.steps[0] if self.steps else None

    @property
    def closed(self) -> bool:
        return self.phase is Phase.CLOSED

    @property
    def has_cleanup_left(self) -> bool:
        return self.reboot_to_withdraw or self.needs_cleanup

    @property
    def committed(self) -> bool:
        """An alert that resolves now proves nothing: its load is gone, or its exporter is down."""
        emptied = self.has_evicted and (self.drained or self.stranded or self.gpu_is_free)
        # An action before the drain may cure the fault, and then no job need leave.
        may_spare_jobs = Step.DRAIN in self.steps and not (self.drained or self.was_rechecked)
        has_remedied = any(map(self.done.get, REMEDY_ACTIONS.values()))
        return (
            emptied or has_remedied or (self.touched and (self.has_no_fault or not may_spare_jobs))
        )

    @property
    def touched(self) -> bool:
        """Whether anything has been done to the machine itself."""
        return any(map(self.done.get, (*REMEDY_ACTIONS.values(), Action.ACTION_RUN)))

    @property
    def stays_out(self) -> bool:
        """A technician or the cloud works on the node."""
        work = self.assignment.work
        return bool(work and work.stays_out and not (work.id == self.work and self.work_outcome))

    @property
    def has_no_fault(self) -> bool:
        return bool(self.faults) and PLANNED.issuperset(self.faults)

    @property
    def needs_cordon(self) -> bool:
        """Whether the GPU's taint must give way. DCGM and tests claim every GPU of the node."""
        hold, named = self.assignment.hold, self.assignment.checks.named
        follows = any(not self.faults.keys().isdisjoint(check.after) for check in named)
        tests = self.step is Step.VERIFY and (self.assignment.verify.test or follows)
        return bool(hold and hold.tainted and (self.whole_node or self.gpu_is_free or tests))

    @property
    def occasion(self) -> list[str]:
        """Changes whenever something has been done to the machine."""
        return [self.boot_id, str(self.repair.at if self.repair else "")]

    @property
    def gpus(self) -> list[str]:
        """Those that the evidence names."""
        return sorted({evidence.gpu for evidence in self.evidence} - {""})

    @property
    def conditions(self) -> list[str]:
        """The types of the node conditions that have raised its faults."""
        return sorted({condition_of(evidence.key) for evidence in self.evidence} - {""})

    @property
    def seen_otherwise(self) -> list[str]:
        """The faults that came as an Xid or a condition."""
        return sorted({e.fault for e in self.evidence if e.xid or condition_of(e.key)})

    def deadlines(self, now: float) -> DrainDeadlines:
        assignment = self.assignment
        gpus = sum(assignment.hold.gpus.resources.values()) if assignment.hold else 0
        return DrainDeadlines(
            assignment.drain,
            damage_of(assignment.due, assignment.not_due, gpus),
            self.drain_due_at or now,
            self.checkpoints_asked_at,
            f"{assignment.incident}-{assignment.attempt}",
            now,
        )

    @property
    def fatal(self) -> bool:
        return self.runbook is not None and self.runbook.fatal

    @property
    def needs_drain(self) -> bool:
        return self.runbook is None or Step.DRAIN in self.runbook.steps

    @property
    def may_force(self) -> bool:
        assignment = self.assignment
        return assignment.drain.when_blocked == "force" or Step.FORCE_DRAIN in assignment.approve

    @property
    def is_reported(self) -> bool:
        return self.report_confirmed and self.reported == self.progress()

    @property
    def has_permit(self) -> bool:
        return self.assignment.permit > self.returned_permit

    @property
    def ticket_key(self) -> str:
        return self.ticket.key if self.ticket else self.assignment.ticket

    @property
    def filing(self) -> TicketRef:
        known = self.outbox.ref(self.ticket_key)
        return TicketRef(known.ref, known.url)

    @property
    def dismissal(self) -> Reason | None:
        if self.ticket_status.state != "dismissed":
            return None
        how = self.ticket_status.resolution
        return Reason("TicketDismissed", ticket=self.filing.ref, resolution=how or "not done")

    @property
    def waits_for(self) -> Reason | None:
        if self.step is Step.AWAIT_PERSON and self.reason and (dismissal := self.dismissal):
            return Reason("TicketNotDone", self.reason, **dismissal.params)
        return self.reason

    @property
    def findings(self) -> Findings:
        jobs = None if self.drained or self.closed else self.jobs
        in_the_way = self.in_the_way if self.step is Step.FORCE_DRAIN else []
        return Findings(self.evidence, self.bundles, jobs, self.jobs_trouble, in_the_way)

    @property
    def unexplained(self) -> list[Evidence]:
        """Evidence that the last boot or repair does not account for."""
        return [
            e for e in self.assignment.evidence if not (self.repair and self.repair.explains(e))
        ]

    @property
    def lingering(self) -> list[Evidence]:
        """Alerts that still fire for faults of the operator's own, which have no other reading."""
        assignment = self.assignment
        read = {*FAULTS, *(assignment.heeded.exprs if assignment.has_metrics else ())}
        return [e for e in assignment.evidence if e.fault not in read and not e.latched]

    def note(self, now: float, action: Action, reason: Reason, by: str = "") -> None:
        """Add to the timeline, and to the audit log."""
        assignment = self.assignment
        where = assignment.pool, assignment.node, assignment.incident, sorted(self.faults)
        self.audit_entries.append(Entry(now, assignment.cluster, action, reason, by, *where))
        count(self.done, action)
        self.notes.append(Note(now, reason))
        if len(self.notes) > _MOST_NOTES:
            del self.notes[_MOST_NOTES // 2]

    def enter(self, phase: Phase, reason: Reason | None = None) -> None:
        self.phase, self.reason = phase, reason

    def follow(self, *steps: Step) -> None:
        self.steps, self.plan = list(steps), self.plan + 1
        self.deadline = self.wants_permit = self.approval = None

    def advance(self) -> None:
        self.follow(*self.steps[1:])

    def return_permit(self) -> None:
        self.returned_permit = max(self.returned_permit, self.assignment.permit)

    def timeline(self) -> list[Note]:
        return sorted(self.assignment.notes + self.notes, key=lambda note: note.at)

    def progress(self) -> Progress:
        proven = None
        if self.repair and self.phase in (Phase.RELEASING, Phase.CLOSED):
            proven = replace(
                self.repair, faults=[f for f in self.repair.faults if f in self.verified]
            )
        needs_hands = self.fatal or self.stuck == [Step.DRAIN, Step.AWAIT_PERSON]
        return Progress(
            self.assignment.node,
            self.assignment.incident,
            self.phase,
            self.waits_for,
            list(self.steps),
            self.wants_permit,
            self.returned_permit,
            self.last_command,
            self.approval,
            self.ticket_key,
            self.outbox.error or self.tracker_trouble,
            proven,
            self.filing,
            self.calls,
            self.notes[-1].at if self.notes else 0.0,
            self.notes[-1].reason if self.closed else None,
            for_parts=self.step is Step.AWAIT_PERSON and self.drained and needs_hands,
            stuck=list(self.stuck) if self.step is Step.AWAIT_PERSON else [],
            ticket_is_closed=self.ticket_status.state != "open",
            notes=list(self.notes) if self.closed else [],
            committed=self.committed,
            work=self.work,
            work_outcome=self.work_outcome,
            done=dict(self.done),
            needs_cordon=self.needs_cordon,
            step_waits=self.step_waits,
            checked=list(self.checks.results.values()),
            bundle=self.bundles[0].about({e.gpu for e in self.evidence}) if self.bundles else None,
        )


SCHEMA = Schema[RemediationState](RemediationState)
