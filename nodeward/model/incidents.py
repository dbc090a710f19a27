"""The parts of an incident. Times are seconds since the epoch."""

from dataclasses import dataclass
from enum import StrEnum

from nodeward.model.reasons import Reason


class Phase(StrEnum):
    REPORTED = "reported"
    DRY_RUN = "dry-run"
    OBSERVING = "observing"
    QUEUED = "queued"
    AWAITING_APPROVAL = "awaiting-approval"
    AWAITING_JOBS = "awaiting-jobs"
    DRAINING = "draining"
    RESETTING = "resetting"
    RUNNING_ACTION = "running-action"
    REBOOTING = "rebooting"
    REPLACING = "replacing"
    VERIFYING = "verifying"
    RELEASING = "releasing"
    TAKEN_OUT = "taken-out"
    AWAITING_REPAIR = "awaiting-repair"
    NEEDS_PERSON = "needs-person"
    ABORTED = "aborted"
    CLOSED = "closed"


WITH_A_PERSON = (Phase.AWAITING_REPAIR, Phase.NEEDS_PERSON, Phase.ABORTED)


class Verb(StrEnum):
    HEAL = "heal"
    REPAIRED = "repaired"
    RELEASE = "release"
    RETRY = "retry"
    ABORT = "abort"
    APPROVE = "approve"
    DENY = "deny"
    MAINTENANCE = "maintenance"
    TEST = "test"
    TAKE_OUT = "take-out"
    BRING_BACK = "bring-back"
    GO_NOW = "go-now"


class OnlyReported(StrEnum):
    """Why a piece of evidence is only reported, although the policy may act on its type."""

    DISK_UNKNOWN = "disk-unknown"
    PODS_VOLUME = "pods-volume"
    FLAPS_OF_REPORTED = "flaps-of-reported"


@dataclass(slots=True)
class Evidence:
    """One report of a fault: an alert, or a person's command."""

    key: str
    fault: str
    since: float
    received: float
    last_seen: float
    gpu: str = ""
    xid: str = ""
    summary: str = ""
    by: str = ""
    # An event stays true when its alert resolves. A level, such as a temperature, does not.
    latched: bool = False
    # It was seen in a dry run, and counts only once its alert or a reading says so again.
    unconfirmed: bool = False
    # The GPU's model and PCI address, where the alert gives them.
    hardware: str = ""
    # Who released the node although this was still firing. It is then `unconfirmed` too.
    dismissed_by: str = ""
    # Its alert has resolved. Only a latched one is kept after that.
    resolved: bool = False
    # The driver says that a reset of the GPU is not enough.
    needs_reboot: bool = False
    serial: str = ""
    # The driver or a monitor recommends a reset of the GPU, for a type whose remedy is a reboot.
    reset_is_enough: bool = False
    only_reported: OnlyReported | None = None

    @property
    def counts(self) -> bool:
        return not (self.unconfirmed or self.only_reported)

    def __str__(self) -> str:
        details = [self.gpu, self.xid and f"Xid {self.xid}", self.by and f"from {self.by}"]
        said = ", ".join(filter(None, details))
        return f"{self.fault} ({said})" if said else self.fault


@dataclass(frozen=True, slots=True)
class Repair:
    """A boot or a repair at `at`. Evidence of these faults from before then is old."""

    at: float
    faults: list[str]
    rebooted: bool = False
    by_hand: bool = False
    # A reset mends only one GPU. Alerts know it by its UUID, and the kernel by its PCI address.
    gpu_names: tuple[str, ...] = ()

    def explains(self, evidence: Evidence) -> bool:
        elsewhere = self.gpu_names and evidence.gpu not in ("", *self.gpu_names)
        return evidence.fault in self.faults and evidence.since <= self.at and not elsewhere


@dataclass(frozen=True, slots=True)
class Question:
    """Do readings taken after `since` show this fault?"""

    key: str
    node: str
    fault: str
    since: float
    # The PromQL of a policy's own type.
    expr: str = ""
    # When the alert began. That is long before `since` if it had to wait for a worker.
    began: float = 0.0


@dataclass(frozen=True, slots=True)
class Disk:
    """A disk that has turned read-only, and the alert that says so."""

    key: str
    node: str
    name: str


@dataclass(frozen=True, slots=True)
class Note:
    at: float
    reason: Reason


@dataclass(frozen=True, slots=True)
class Command:
    number: int
    verb: Verb
    by: str
    at: float
    approval: str = ""
    why: str = ""


@dataclass(frozen=True, slots=True)
class Past:
    """An incident that is over."""

    incident: str
    opened_at: float
    faults: list[str]
    outcome: str
    node: str = ""
    uid: str = ""
