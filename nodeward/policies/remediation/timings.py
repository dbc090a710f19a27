"""How long a remediation's phases take, and the repair as a whole."""

from dataclasses import dataclass

from nodeward.model.incidents import Phase
from nodeward.policies.remediation.state import RemediationState

# Most of a queue is spent before the remediation begins, like the first three of these.
_UNTIMED = (Phase.REPORTED, Phase.DRY_RUN, Phase.OBSERVING, Phase.QUEUED, Phase.CLOSED)
TIMED_PHASES: list[Phase] = [phase for phase in Phase if phase not in _UNTIMED]


@dataclass(frozen=True, slots=True)
class PhaseTime:
    cluster: str
    pool: str
    phase: Phase
    seconds: float


@dataclass(frozen=True, slots=True)
class RepairTime:
    """From the cordon to the release."""

    cluster: str
    pool: str
    by_hand: bool
    seconds: float


def clock(state: RemediationState, now: float) -> list[PhaseTime | RepairTime]:
    """The remediation has entered another phase. Returns what has ended with the last one."""
    assignment, ended = state.assignment, list[PhaseTime | RepairTime]()
    if state.timed_phase in TIMED_PHASES and now > state.timed_since:
        ended.append(
            PhaseTime(
                assignment.cluster, assignment.pool, state.timed_phase, now - state.timed_since
            )
        )
    # An incident that the coordinator has dismissed was not released.
    if state.closed and not assignment.closed and assignment.hold:
        by_hand = bool(state.repair and state.repair.by_hand)
        ended.append(
            RepairTime(assignment.cluster, assignment.pool, by_hand, now - assignment.hold.since)
        )
    state.timed_phase, state.timed_since = state.phase, now
    return ended
