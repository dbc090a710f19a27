"""One short row for each incident, so that counting, filtering and ordering need no views."""

from collections.abc import Collection
from typing import NamedTuple

from nodeward.model.incidents import Phase
from nodeward.policies.coordinator.assessment import faults_in_evidence
from nodeward.policies.coordinator.incident import Incident
from nodeward.policies.coordinator.state import State
from nodeward.policies.coordinator.usage import BudgetUsage

# Those that need a person, those that are being worked on, and those that wait.
_MOST_URGENT_FIRST = (
    *(Phase.AWAITING_APPROVAL, Phase.NEEDS_PERSON, Phase.ABORTED, Phase.AWAITING_REPAIR),
    *(Phase.DRAINING, Phase.RESETTING, Phase.RUNNING_ACTION, Phase.REBOOTING, Phase.REPLACING),
    *(Phase.VERIFYING, Phase.RELEASING, Phase.AWAITING_JOBS, Phase.QUEUED),
    *(Phase.OBSERVING, Phase.DRY_RUN, Phase.REPORTED),
)
RANK = {phase: rank for rank, phase in enumerate(dict.fromkeys([*_MOST_URGENT_FIRST, *Phase]))}
# The fields of the state that budget usage is built from, besides the nodes.
_BUDGETS = {"pools", "sizes", "spend", "setup"}


class Row(NamedTuple):
    """Rows sort by urgency, then by age."""

    rank: int
    since: float
    cluster: str
    node: str
    phase: Phase
    pool: str
    faults: tuple[str, ...]
    # When its timeline got its last line.
    moved: float
    # None for a node that nodeward's hold keeps out of service with no incident.
    incident: Incident | None


class Board:
    def __init__(self, state: State) -> None:
        self.state = state
        self._rows: dict[str, Row] = {}
        self._usage: BudgetUsage | None = None
        self._in_order: list[Row] | None = None
        self._specs: object = None
        self.update((), {"pools"})

    def update(self, nodes: Collection[str], fields: set[str]) -> None:
        """The records of these nodes have changed, and these other fields of the state."""
        state = self.state
        if fields & _BUDGETS:
            self._usage = None
        for node in nodes if self._usage else ():
            self.usage.recount(node)
        if fields & {"pools", "retired"}:
            # A policy says which faults are ignored.
            specs = {name: pool.spec for name, pool in state.pools.items()}, dict(state.retired)
            if specs != self._specs:
                self._specs, nodes = specs, [*self._rows, *state.incidents.keys() - self._rows]
        if nodes or "found_holds" in fields:
            self._in_order = None
        for node in nodes:
            if node in state.incidents and (row := row_of(state, state.incidents[node])):
                self._rows[node] = row
            else:
                self._rows.pop(node, None)

    @property
    def usage(self) -> BudgetUsage:
        self._usage = self._usage or BudgetUsage(self.state)
        return self._usage

    @property
    def rows(self) -> list[Row]:
        """The most urgent first. A later update does not change this list."""
        if self._in_order is None:
            self._in_order = sorted([*self._rows.values(), *_found_holds(self.state)])
        return self._in_order


def row_of(state: State, incident: Incident) -> Row | None:
    """None if the policy ignores all of its faults."""
    node, phase, hold = incident.node, incident.phase, incident.hold
    faults = faults_in_evidence(state, incident)
    faults.update(incident.faults, hold.faults if hold else ())
    if not (faults or incident.alarm or hold):
        return None
    pool = facts.pool if (facts := state.nodes.get(node)) else ""
    noted = incident.notes[-1].at if incident.notes else incident.opened_at
    moved = max(noted, incident.progress.last_note if incident.progress else 0.0)
    rank, since = RANK[phase], incident.opened_at
    return Row(rank, since, state.cluster, node, phase, pool, (*sorted(faults),), moved, incident)


def _found_holds(state: State) -> list[Row]:
    rows, phase = [], Phase.NEEDS_PERSON
    for node, found in state.found_holds.items():
        if (facts := state.nodes[node]).cordoned and node not in state.incidents:
            since, faults = found.hold.since, tuple(found.hold.faults)
            rows.append(
                Row(RANK[phase], since, state.cluster, node, phase, facts.pool, faults, since, None)
            )
    return rows
