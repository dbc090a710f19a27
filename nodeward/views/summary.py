"""The coordinator's state in a few numbers. Their count does not grow with the fleet."""

from collections import Counter
from dataclasses import dataclass

from nodeward.faults.catalog import CATALOGUE
from nodeward.model.incidents import Phase
from nodeward.policies.coordinator.assessment import assess, faults_in_evidence
from nodeward.policies.coordinator.incident import Incident
from nodeward.policies.coordinator.state import State
from nodeward.views.blindness import blindness
from nodeward.views.models import PoolView, RolloutSummary
from nodeward.views.planned import maintenance_views, rollout_summaries
from nodeward.views.status import pool_views


@dataclass(slots=True)
class PhaseCount:
    """The open incidents of one pool in one phase. A node in no pool has the pool ""."""

    pool: str
    phase: Phase
    count: int = 0
    # The longest that any of them has gone without a new line in its timeline.
    idle_for: float = 0.0


@dataclass(frozen=True, slots=True)
class Summary:
    pools: list[PoolView]
    counts: list[PhaseCount]
    # By pool: how many racks or zones have tripped a breaker of their own.
    tripped_groups: dict[str, int]
    unmatched: int
    stuck: bool
    # The codes of the reasons why faults may be missed.
    blind: list[str]
    # The nodes that are in maintenance or taken out.
    maintenance: int
    rollouts: list[RolloutSummary]
    # The open incidents, by pool and fault type.
    faults: Counter[tuple[str, str]]


def summarise(state: State, now: float, *, stuck: bool = False) -> Summary:
    # A phase that is empty has a count too, or a graph would show a gap for it.
    phases: list[Phase] = [phase for phase in Phase if phase is not Phase.CLOSED]
    counts = {(pool, phase): PhaseCount(pool, phase) for pool in state.pools for phase in phases}
    faults = Counter({(pool, fault): 0 for pool in state.pools for fault in CATALOGUE})
    for incident in state.incidents.values():
        if _is_ignored(state, incident, now):
            continue
        facts = state.nodes.get(incident.node)
        key = facts.pool if facts else "", incident.phase
        count = counts.get(key) or counts.setdefault(key, PhaseCount(*key))
        count.count += 1
        faults.update((key[0], f) for f in {*incident.faults, *faults_in_evidence(state, incident)})
        count.idle_for = max(count.idle_for, now - _last_moved(incident))
    return Summary(
        pool_views(state, now),
        list(counts.values()),
        {name: len(pool.shared_causes) for name, pool in state.pools.items()},
        len(state.unmatched),
        stuck,
        [reason.code for reason in blindness(state, now)],
        len(maintenance_views(state)),
        rollout_summaries(state),
        faults,
    )


def _is_ignored(state: State, incident: Incident, now: float) -> bool:
    """The status leaves out a fault with `enableCheck: false`, and so does this."""
    if incident.phase is not Phase.REPORTED or incident.faults or incident.hold or incident.alarm:
        return False
    found = assess(state, incident, now)
    return not (found.evidence or found.reported)


def _last_moved(incident: Incident) -> float:
    noted = incident.notes[-1].at if incident.notes else incident.opened_at
    return max(noted, incident.progress.last_note if incident.progress else 0.0)
