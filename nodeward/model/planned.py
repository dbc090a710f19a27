"""Planned work: what takes a node out of service although it has no fault."""

from dataclasses import dataclass, field
from enum import StrEnum

from nodeward.model.runbooks import HEAL, RETURN_TO_SERVICE, Runbook, Step


class Kind(StrEnum):
    """It takes the place of a fault type in the evidence, the hold and the reports."""

    ROLLOUT = "Rollout"
    TAKE_OUT = "TakenOut"
    CHECK = "ActiveCheck"
    NEW = "NewNode"
    NOTICE = "ProviderMaintenance"


PLANNED = frozenset(kind.value for kind in Kind)
# Reports count an incident with this fault as an ordinary one.
WORK_FAILED = "PlannedWorkFailed"

REBOOT = Runbook(name="reboot", steps=HEAL.steps)
DRAIN_ONLY = Runbook(name="drain", steps=[Step.CORDON, Step.DRAIN, *RETURN_TO_SERVICE])


class Stage(StrEnum):
    ACTIVE = "active"
    # It is no longer wanted. A node whose action or reboot has begun still finishes its runbook.
    WITHDRAWN = "withdrawn"
    # The node is now an ordinary incident.
    FAILED = "failed"


class Outcome(StrEnum):
    """How far the remediation has come with the work."""

    NOT_BEGUN = ""
    # An action or a remedy has run, so the runbook is followed to its end.
    BEGUN = "begun"
    DROPPED = "dropped"
    DONE = "done"
    FAILED = "failed"


@dataclass(frozen=True, slots=True)
class Work:
    """One node's share of it."""

    kind: Kind
    # Tells it from earlier work on the same node.
    id: str
    by: str
    runbook: Runbook
    # That of the rollout or of the provider's notice.
    name: str = ""
    reason: str = ""
    stage: Stage = Stage.ACTIVE
    # After the drain, the node waits until the work is withdrawn.
    stays_out: bool = False
    # When the provider acts, whether or not the node is empty.
    deadline: float = 0.0
    # The names of the policy's checks to run.
    checks: list[str] = field(default_factory=list)
    # The node was out for a fault already, so reports count it as an incident.
    after_fault: bool = False
    # Who had aborted the node's incident. That holds again if the work is called off.
    aborted_by: str = ""
    # It may take a node that somebody else has cordoned. Their cordon stays.
    takes_over: bool = False
