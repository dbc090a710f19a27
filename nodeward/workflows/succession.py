"""Hands the coordinator's state to its next run.

A run's last task must be short. A signal that meets it fails it, and a query that meets it goes to
the run that has ended. Either way the whole run is replayed. So a large state is packed one task
earlier, and whatever comes after that is carried beside it.
"""

from copy import deepcopy
from dataclasses import replace
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RawValue

from nodeward import names
from nodeward.model.fields import MINUTE
from nodeward.model.records import IncidentRecords
from nodeward.policies.coordinator.news import Late, News
from nodeward.policies.coordinator.state import State
from nodeward.workflows.audit import flush
from nodeward.workflows.shared import history_is_long

# Work is counted in incidents and alerts judged. A worker that takes a run up does all of its work
# again within one task's time limit, so a run ends before it has done too much.
MOST_WORK = 100_000
# A node that a round only surveys costs this much less than one that it judges.
SURVEYED_PER_JUDGED = 4
# A replay that outlasts the limit is begun again for ever. But a crash in a task costs the whole
# limit, so it is longer only for a slow worker. A replay takes about four times as long as packing.
_SHORTEST_LIMIT, _LONGEST_LIMIT, _PACKINGS_PER_LIMIT = 10, 60, 10
# A new run begins with rounds of its own. If those were enough to end it, none would ever rest.
_FEWEST_ROUNDS = 4
# Temporal takes 2 MiB. It would refuse a larger state for ever, while showing Running.
_MOST_CARRIED = 2_000_000
_WEIGH_EVERY = MINUTE
_PACK_AHEAD_ABOVE, _PACK_AHEAD_BY = 1000, 1.0


class Succession:
    def __init__(self, state: State, time_limit: timedelta) -> None:
        self._state = state
        self._has_long_limit = time_limit.total_seconds() > _SHORTEST_LIMIT
        self._nodes_at_first = len(state.nodes)
        self._work = self._rounds = 0
        self._weigh_at = 0.0
        self._late: Late | None = None

    def is_due(self) -> bool:
        is_worn = self._work > MOST_WORK and self._rounds >= _FEWEST_ROUNDS
        is_long = history_is_long() or is_worn or self._state.too_large_since > 0
        return (is_long or self._needs_another_limit()) and workflow.time() >= self._weigh_at

    def count_round(self, judged: int) -> None:
        self._rounds += 1
        self._work += judged + len(self._state.nodes) // SURVEYED_PER_JUDGED

    def hear(self, news: News) -> None:
        self._work += len(news.batch.alerts) if news.batch else 0
        if self._late:
            # The state may keep parts of it, and change them.
            self._late.news.append(deepcopy(news))

    async def hand_over(self, run: str) -> None:
        """Returns only if this run must go on: its state is too large, or is not that of `run`."""
        state = self._state
        began, packing = workflow.time(), 0.0
        packed, books = self._pack()
        late = self._late = Late()
        try:
            if len(state.nodes) > _PACK_AHEAD_ABOVE and _size(packed) <= _MOST_CARRIED:
                await workflow.sleep(_PACK_AHEAD_BY, summary="Answer queries before the next run")
                packing = workflow.time() - began - _PACK_AHEAD_BY
        finally:
            self._late = None
        carried = [packed, _raw(late)]
        if late.news and _size(*carried) > _MOST_CARRIED:
            packed, books = self._pack()
            carried = [packed, _raw(Late())]
        if _size(*carried) > _MOST_CARRIED:
            state.too_large_since = state.too_large_since or workflow.time()
            self._weigh_at = workflow.time() + _WEIGH_EVERY
        elif not _was_reset_since(run):
            workflow.continue_as_new(
                args=carried, memo={names.BOOKS: books}, task_timeout=_time_limit(packing)
            )

    def _needs_another_limit(self) -> bool:
        """It was measured on the state that this run began with."""
        nodes = len(self._state.nodes)
        if nodes <= _PACK_AHEAD_ABOVE:
            return self._has_long_limit
        # The rest of a large webhook would soon double the nodes again.
        if self._rounds == 0 or self._state.partial:
            return False
        return nodes > 2 * max(self._nodes_at_first, _PACK_AHEAD_ABOVE)

    def _pack(self) -> tuple[RawValue, RawValue]:
        state = self._state
        flush(state.audit_entries)
        return _raw(replace(state, books=IncidentRecords(), too_large_since=0.0)), _raw(state.books)


def _was_reset_since(run: str) -> bool:
    """A reset in the Temporal UI gives an old state to a run with another ID.

    This is safe to replay: a history goes on past a hand-over only where the IDs differed already.
    Temporal's offline replayer gives every run its original ID, which a reset run never has.
    """
    info = workflow.info()
    return info.run_id not in (run, info.original_execution_run_id)


def _time_limit(packing: float) -> timedelta:
    seconds = round(packing * _PACKINGS_PER_LIMIT)
    return timedelta(seconds=min(max(seconds, _SHORTEST_LIMIT), _LONGEST_LIMIT))


def _raw(value: object) -> RawValue:
    return RawValue(workflow.payload_converter().to_payload(value))


def _size(*values: RawValue) -> int:
    return sum(len(value.payload.data) for value in values)
