"""The coordinator's state in a few numbers. Their count does not grow with the fleet."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from nodeward.faults.catalog import CATALOGUE
from nodeward.model.incidents import Phase
from nodeward.views.blindness import blindness
from nodeward.views.board import Board
from nodeward.views.models import Gauge, PoolView, RolloutSummary
from nodeward.views.planned import maintenance_views, rollout_summaries
from nodeward.views.status import heal_gauges, pool_views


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
    # What this cluster uses of the fleet's limits.
    fleet_budgets: dict[str, Gauge]


def summarise(board: Board, now: float, *, stuck: bool = False) -> Summary:
    state = board.state
    # A phase that is empty has a count too, or a graph would show a gap for it.
    phases: list[Phase] = [phase for phase in Phase if phase is not Phase.CLOSED]
    counts = {(pool, phase): PhaseCount(pool, phase) for pool in state.pools for phase in phases}
    faults = Counter({(pool, fault): 0 for pool in state.pools for fault in CATALOGUE})
    moved: defaultdict[tuple[str, Phase, tuple[str, ...]], list[float]] = defaultdict(list)
    for row in board.rows:
        if row.incident:
            moved[row.pool, row.phase, row.faults].append(row.moved)
    for (pool, phase, its_faults), times in moved.items():
        count = counts.setdefault((pool, phase), PhaseCount(pool, phase))
        count.count += len(times)
        count.idle_for = max(count.idle_for, now - min(times))
        faults.update({(pool, fault): len(times) for fault in its_faults})
    return Summary(
        pool_views(state, now, board.usage),
        list(counts.values()),
        {name: len(pool.shared_causes) for name, pool in state.pools.items()},
        len(state.unmatched),
        stuck,
        [reason.code for reason in blindness(state, now)],
        len(maintenance_views(state)),
        rollout_summaries(state),
        faults,
        heal_gauges(fleet, now) if (fleet := board.usage.share_of_fleet()) else {},
    )
