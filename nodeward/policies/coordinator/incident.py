"""A node's open incident, and what is remembered of its earlier ones."""

from dataclasses import dataclass, field

from nodeward.model.approvals import Approval
from nodeward.model.incidents import Command, Evidence, Note, Phase, Verb
from nodeward.model.nodes import Hold
from nodeward.model.planned import Kind, Outcome, Stage, Work
from nodeward.model.reasons import Reason
from nodeward.model.records import Record
from nodeward.policies.messages import Progress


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
    aborted_why: str = ""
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

    work: Work | None = None
    # A person has let it go ahead outside the maintenance windows.
    skips_window: bool = False

    permit: int = 0
    # It was granted outside the windows, so it allows no remedy.
    permit_only_drains: bool = False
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
    # The time of the latest result of a check that has been counted.
    checks_heard: float = 0.0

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
    def work_outcome(self) -> Outcome:
        progress = self.progress
        is_known = self.work and progress and progress.work == self.work.id
        return progress.work_outcome if progress and is_known else Outcome.NOT_BEGUN

    @property
    def planned(self) -> Work | None:
        """The planned work that the node is out for, or waits for."""
        if not (work := self.work) or work.stage is Stage.FAILED:
            return None
        finishes = self.work_outcome in (Outcome.BEGUN, Outcome.DONE) and not work.stays_out
        return work if work.stage is Stage.ACTIVE or finishes else None

    @property
    def must_be_charged(self) -> bool:
        """A deleted node counts against no limit, so only the budgets bound replacements."""
        return not (self.charged or ((work := self.planned) and not work.runbook.fatal))

    @property
    def taken_out(self) -> Work | None:
        return work if (work := self.planned) and work.kind is Kind.TAKE_OUT else None

    @property
    def ignores_faults(self) -> bool:
        """A technician or the cloud works on the node, so its faults are only recorded."""
        if not (self.planned and self.hold) or self.aborted_by:
            return False
        return bool(self.taken_out or (self.progress and self.progress.phase is Phase.TAKEN_OUT))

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

    def abort(self, by: str, why: str = "") -> None:
        self.aborted_by, self.aborted_why, self.aborted_for = by, why, self.known_faults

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
    # When each fault last ended while no cordon was on record. One may have been written.
    passed: dict[str, float] = field(default_factory=dict)
    # Who released the node while each of these alerts still fired.
    dismissed: dict[str, str] = field(default_factory=dict)
    # The faults that a node had when it was deleted, for as long as that boot may register again.
    left: list[Evidence] = field(default_factory=list)
    left_boot: str = ""
    # It was taken out when it was deleted, so the next Node of its name is too.
    left_taken_out: Work | None = None
    strikes: list[float] = field(default_factory=list)
    last_heal_ended: float = 0.0
    # When each fault last passed by itself, and when the node rebooted unasked.
    flaps: dict[str, list[float]] = field(default_factory=dict)
