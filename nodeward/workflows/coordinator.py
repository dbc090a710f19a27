"""One per cluster: takes in every event, and lets the state machine decide."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from math import inf

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, is_cancelled_exception

from nodeward import names
from nodeward.activities.coordination import CORDON_FOR, CoordinationActivities
from nodeward.activities.node_cache import NodeCache
from nodeward.model.records import IncidentRecords
from nodeward.model.wording import listing
from nodeward.policies.coordinator import (
    alerts,
    commands,
    cordons,
    gates,
    node_changes,
    pauses,
    remediations,
)
from nodeward.policies.coordinator.finished import books_of
from nodeward.policies.coordinator.news import Late, News, take_in
from nodeward.policies.coordinator.rounds import Decisions, Rounds
from nodeward.policies.coordinator.state import NO_RECORDS, State
from nodeward.policies.messages import Progress
from nodeward.views import status
from nodeward.views.models import NodeView, PoolView, StatusPage
from nodeward.views.summary import Summary, summarise
from nodeward.workflows.audit import keep_audit
from nodeward.workflows.chat import ChatNotifier
from nodeward.workflows.outbox import post_tickets
from nodeward.workflows.shared import (
    HEARTBEAT_TIMEOUT,
    KEEP_TRYING,
    abandon,
)
from nodeward.workflows.succession import Succession
from nodeward.workflows.upkeep import Upkeep
from nodeward.workflows.visibility import show_cluster

_CORDONS_AT_ONCE = 2000
_A_BURST = 100
_INCIDENTS_PER_PAGE = 10_000
# After a long round comes a rest, in which queries are answered and news gathers for the next.
_REST_ABOVE, _REST_PER_JUDGED = 4000, 1 / 20_000


@workflow.defn(name=names.COORDINATOR)
class Coordinator:
    @workflow.init
    def __init__(self, state: State, late: Late) -> None:
        self._state = state
        state.records_begin = state.records_begin or workflow.info().workflow_start_time.timestamp()
        state.books.since = state.books.since or workflow.info().workflow_start_time.timestamp()
        self._undecided = True
        # The run that the state belongs to. A reset copies a history into a run with another ID.
        self._run = workflow.info().original_execution_run_id
        # Signals since the last survey, in case that finds this state to be the wrong one.
        self._unsettled: list[News] = []
        # The nodes of the last burst of cordons, until a person's word overtakes that decision.
        self._burst: set[str] = set()
        self._alarm_at = inf
        self._alarm: asyncio.Task[None] | None = None
        self._rounds = Rounds(state)
        self._herald = ChatNotifier(state)
        self._upkeep = Upkeep(state, self._changed)
        self._succession = Succession(state, workflow.info().task_timeout)
        for news in late.news:
            take_in(state, news)

    @workflow.run
    async def run(self, state: State, late: Late) -> None:
        upkeep = self._upkeep
        while True:
            chores = [
                upkeep.deliver_orders(),
                upkeep.confirm_doubts(),
                upkeep.rescue_gangs(),
                upkeep.reclaim_slots(),
                self._herald.run(),
                post_tickets(lambda: state.outbox),
                keep_audit(lambda: state.audit_entries),
            ]
            tasks = [asyncio.create_task(task_pod) for task_pod in chores]
            with _despite_a_cancel():
                await self._decide_until_long()
            # If it rang during the run's last task, that would fail, and the run be replayed.
            self._stop_alarm()
            # Nothing may be begun that the packed state does not know of.
            while running := [task for task in tasks if not task.done()]:
                for task in running:
                    abandon(task)
                with _despite_a_cancel():
                    await workflow.wait(running, timeout=1)
            upkeep.put_back_orders()
            with _despite_a_cancel():
                await self._succession.hand_over(self._run)

    @workflow.signal(name=names.ALERTS)
    def alerts_arrived(self, batch: alerts.Batch) -> None:
        self._hear(News(workflow.time(), batch=batch))

    @workflow.signal(name=names.FLEET_CHANGED)
    def fleet_changed(self) -> None:
        self._changed()

    @workflow.signal(name=names.PROGRESS)
    def progressed(self, progress: Progress) -> None:
        self._hear(News(workflow.time(), progress=progress))

    @workflow.signal(name=names.PAUSE)
    def pause(self, asked: pauses.Pause) -> None:
        self._burst.clear()
        # An old resume, sent again by a reset, must not lift a stop that came after it.
        self._hear(News(workflow.time(), pause=asked), keep=asked.paused)

    @workflow.update(name=names.REQUEST)
    async def request(self, asked: commands.Request) -> list[commands.Answer]:
        # Any wait would let a hand-over slip in between the packing of the state and the answer.
        if not self._state.surveyed:
            await workflow.wait_condition(lambda: self._state.surveyed)
        if not self._burst.isdisjoint(asked.nodes):
            self._burst.clear()
        return self._hear(News(workflow.time(), request=asked), keep=False)

    @workflow.query(name=names.STATE)
    def state(self) -> State:
        return self._state

    @workflow.query(name=names.BOOKS)
    def books(self) -> IncidentRecords:
        return books_of(self._state)

    @workflow.query(name=names.STATUS)
    def status(self, after: str = "") -> StatusPage:
        return status.status_page(self._state, after, _INCIDENTS_PER_PAGE, workflow.time())

    @workflow.query(name=names.POOLS)
    def pools(self) -> list[PoolView]:
        return status.pool_views(self._state, workflow.time())

    @workflow.query(name=names.SUMMARY)
    def summary(self, now: float) -> Summary:
        # The caller gives the time, since a workflow's clock lags while it is idle.
        return summarise(self._state, now)

    @workflow.query(name=names.NODE)
    def node(self, node: str) -> NodeView:
        return status.node_view(self._state, node, workflow.time())

    @workflow.query(name=names.CLEARANCE)
    def clearance(self, asked: gates.Clearance) -> str:
        if workflow.info().run_id != self._run:
            return "The coordinator was reset, and is taking its records back."
        return gates.clear(self._state, asked, workflow.time())

    @workflow.query(name=names.BURST_STANDS)
    def burst_stands(self) -> bool:
        # A reset in the Temporal UI would hand an old decision to a new run.
        return bool(self._burst) and workflow.info().run_id == self._run

    async def _decide_until_long(self) -> None:
        is_due = self._succession.is_due
        while True:
            done = await self._round()
            if done.work > _REST_ABOVE and not done.cordons:
                rest = done.work * _REST_PER_JUDGED
                await workflow.sleep(rest, summary="Rest after a long round")
            await workflow.wait_condition(lambda: self._undecided or is_due())
            if is_due():
                return

    def _hear(self, news: News, *, keep: bool = True) -> list[commands.Answer]:
        self._succession.hear(news)
        if keep:
            self._unsettled.append(news)
        self._changed()
        return take_in(self._state, news)

    def _changed(self) -> None:
        self._undecided = True
        self._herald.state_changed()

    async def _survey(self) -> None:
        state = self._state
        while True:
            self._undecided, believed = False, node_changes.beliefs(state, workflow.time())
            found = await workflow.execute_local_activity_method(
                NodeCache.survey,
                believed,
                start_to_close_timeout=timedelta(seconds=20),
                retry_policy=KEEP_TRYING,
                summary="See what has changed in the fleet",
            )
            stranger = found.run != self._run or not state.surveyed
            if stranger and await self._recall(found.run):
                continue
            self._unsettled.clear()
            node_changes.surveyed(state, believed, found, workflow.time())
            if not node_changes.needs_survey(state):
                return

    async def _recall(self, run: str) -> bool:
        """Take back the state of a run that was terminated or reset, so no budget is forgotten.

        Returns whether the survey must begin again.
        """
        state = self._state
        try:
            earlier = await workflow.execute_activity_method(
                CoordinationActivities.recall,
                run,
                start_to_close_timeout=timedelta(seconds=15),
                retry_policy=RetryPolicy(maximum_attempts=8),
                summary="Look for an earlier run's records",
            )
        except ActivityError as error:
            # A cancel from the UI says nothing about the records, so they are asked for again.
            if is_cancelled_exception(error):
                return True
            earlier, state.all_paused = None, NO_RECORDS
        self._run = run
        if not (earlier and earlier.surveyed):
            return False
        workflow.logger.warning("The coordinator was ended or reset, and took its records back.")
        remediations.inherit(state, earlier)
        for news in self._unsettled:
            take_in(state, replace(news, at=workflow.time()))
        return True

    async def _round(self) -> Decisions:
        state = self._state
        await self._survey()
        decisions = self._rounds.decide(workflow.time())
        self._succession.count_round(decisions.work)
        self._upkeep.after_round(final=not decisions.cordons)
        self._set_alarm(decisions.wake_at)
        if not decisions.cordons:
            self._herald.round_ended()
            show_cluster(state)
            return decisions
        for outcome in await self._cordon(decisions.cordons[:_CORDONS_AT_ONCE]):
            cordons.cordoned(state, outcome, workflow.time())
        # Another round must follow the cordons.
        self._changed()
        return decisions

    async def _cordon(self, asked: list[cordons.Cordon]) -> list[cordons.Cordoned]:
        """If a crash loses the outcomes, the next survey finds the marks on the nodes."""
        summary = f"Cordon {listing([cordon.node for cordon in asked], most=3)}"
        timeout = timedelta(seconds=CORDON_FOR + 30)
        if len(asked) < _A_BURST:
            # A local activity saves a trip through the task queue, but no query passes it.
            return await workflow.execute_local_activity_method(
                CoordinationActivities.cordon,
                asked,
                start_to_close_timeout=timeout,
                retry_policy=KEEP_TRYING,
                summary=summary,
            )
        self._burst = {cordon.node for cordon in asked}
        try:
            outcomes: list[cordons.Cordoned] = await workflow.execute_activity_method(
                CoordinationActivities.cordon_burst,
                asked,
                schedule_to_start_timeout=timedelta(seconds=5),
                start_to_close_timeout=timeout,
                heartbeat_timeout=HEARTBEAT_TIMEOUT,
                # By a second try there may be a pause, so that is decided anew.
                retry_policy=RetryPolicy(maximum_attempts=1),
                summary=summary,
            )
        except ActivityError as error:
            if is_cancelled_exception(error):
                raise
            await workflow.sleep(1, summary="Decide on the cordons again")
            return []
        return outcomes

    def _set_alarm(self, at: float) -> None:
        """Keep one timer, and replace it only with an earlier one: each costs history."""

        async def ring() -> None:
            await workflow.sleep(max(0.001, at - workflow.time()), summary="The next decision")
            self._alarm_at = inf
            self._changed()

        if at < self._alarm_at:
            self._stop_alarm()
            self._alarm_at, self._alarm = at, asyncio.create_task(ring())

    def _stop_alarm(self) -> None:
        if self._alarm:
            self._alarm.cancel()
        self._alarm_at = inf


@contextmanager
def _despite_a_cancel() -> Iterator[None]:
    """The budgets live here. A cancel from the UI must not buy fresh ones."""
    try:
        yield
    except (asyncio.CancelledError, ActivityError):
        workflow.logger.warning("The coordinator cannot be cancelled. Use `nodeward pause`.")
