"""What is put on record: each action and each decision, with who asked for it."""

from dataclasses import dataclass, field
from enum import StrEnum

from nodeward.model.reasons import Reason


class Action(StrEnum):
    FAULT_SEEN = "fault-seen"
    FAULT_RESOLVED = "fault-resolved"
    HELD_BACK = "held-back"
    CORDONED = "cordoned"
    ADOPTED = "adopted"
    PERMITTED = "permitted"
    APPROVAL_ASKED = "approval-asked"
    APPROVED = "approved"
    DENIED = "denied"
    REMINDED = "reminded"
    REQUEUED = "requeued"
    JOBS_AWAITED = "jobs-awaited"
    DRAINED = "drained"
    DRAIN_FORCED = "drain-forced"
    PLUGIN_RESTARTED = "plugin-restarted"
    GPU_RESET = "gpu-reset"
    ACTION_RUN = "action-run"
    REBOOT_REQUESTED = "reboot-requested"
    POWER_CYCLE_REQUESTED = "power-cycle-requested"
    REPLACE_REQUESTED = "replace-requested"
    BOOTED = "booted"
    TESTED = "tested"
    VERIFIED = "verified"
    RELEASED = "released"
    COURSE_CHANGED = "course-changed"
    ESCALATED = "escalated"
    TICKET_OPENED = "ticket-opened"
    TICKET_CHANGED = "ticket-changed"
    CLOSED = "closed"
    COMMAND = "command"
    COMMAND_REFUSED = "command-refused"
    ABORTED = "aborted"
    PAUSED = "paused"
    RESUMED = "resumed"
    ALARM_RAISED = "alarm-raised"
    ALARM_ENDED = "alarm-ended"
    PLANNED = "planned"
    ROLLOUT_CHANGED = "rollout-changed"


# None of these happens in a dry run, which writes nothing to its cluster.
STEPS = frozenset(
    {
        Action.CORDONED,
        Action.REQUEUED,
        Action.DRAINED,
        Action.DRAIN_FORCED,
        Action.PLUGIN_RESTARTED,
        Action.GPU_RESET,
        Action.ACTION_RUN,
        Action.REBOOT_REQUESTED,
        Action.POWER_CYCLE_REQUESTED,
        Action.REPLACE_REQUESTED,
        Action.BOOTED,
        Action.TESTED,
        Action.VERIFIED,
        Action.RELEASED,
        Action.ESCALATED,
        Action.TICKET_OPENED,
        Action.APPROVAL_ASKED,
        Action.APPROVED,
        Action.DENIED,
    }
)


@dataclass(frozen=True, slots=True)
class Entry:
    """One line of the audit log. With no `by`, the engine decided it."""

    at: float
    cluster: str
    action: Action
    reason: Reason
    by: str = ""
    pool: str = ""
    node: str = ""
    incident: str = ""
    faults: list[str] = field(default_factory=list)
