"""One per cluster: takes in every event, and lets the state machine decide."""

import asyncio
from datetime import timedelta
from math import inf

from temporalio import workflow

from nodeward import names
from nodeward.activities.census import Census
from nodeward.activities.coordination import CORDON_FOR, CoordinationActivities
from nodeward.activities.readings import Question, ReadingActivities
from nodeward.policies.coordinator import (
    alerts,
    commands,
    cordons,
    gates,
    remediations,
    survey,
    views,
)
from nodeward.policies.coordinator.decide import decide
from nodeward.policies.coordinator.state import State
from nodeward.policies.fields import MINUTE
from nodeward.policies.messages import Progress
from nodeward.workflows.shared import KEEP_TRYING, wait_until

_CORDONS_AT_ONCE = 2000
_DELIVERIES_AT_ONCE = 32
_DOUBTS_AT_ONCE = 20
_INCIDENTS_PER_PAGE = 2000
_CHECK_SLOTS_EVERY = 10.0
_CHECK_ALL_EVERY = 5 * MINUTE


@workflow.defn(name=names.COORDINATOR)
class Coordinator:
    @workflow.init
    def __init__(self, state: State) -> None:
        self._state = state
        self._stale = self._undecided = True
        self._rounds = 0
        self._alarm_at = inf
        self._alarm: asyncio.Task[None] | None = None
        self._in_flight: list[remediations.Delivery] = []

    @workflow.run
    async def run(self, state: State) -> None:
        chores = [self._deliver_orders(), self._confirm_doubts(), self._reclaim_slots()]
        tasks = [asyncio.create_task(chore) for chore in chores]
        try:
            while True:
                await self._round()
                if workflow.info().is_continue_as_new_suggested():
                    break
                await workflow.wait_condition(lambda: self._undecided)
        except asyncio.CancelledError:
            # The budgets live here. A cancel from the UI must not buy fresh ones.
            workflow.logger.warning("The coordinator cannot be cancelled. Use `nodeward pause`.")
        for task in tasks:
            task.cancel()
        remediations.put_back(state, self._in_flight)
        workflow.continue_as_new(state)

    @workflow.signal(name=names.ALERTS)
    def alerts_arrived(self, batch: alerts.Batch) -> None:
        alerts.receive(self._state, batch, workflow.time())
        self._changed(look=True)

    @workflow.signal(name=names.FLEET_CHANGED)
    def fleet_changed(self) -> None:
        self._changed(look=True)

    @workflow.signal(name=names.PROGRESS)
    def progressed(self, progress: Progress) -> None:
        remediations.progressed(self._state, progress, workflow.time())
        self._changed()

    @workflow.signal(name=names.PAUSE)
    def pause(self, asked: commands.Pause) -> None:
        commands.pause(self._state, asked, workflow.time())
        self._changed(look=True)

    @workflow.update(name=names.REQUEST)
    def request(self, asked: commands.Request) -> list[commands.Answer]:
        self._changed(look=True)
        return commands.request(self._state, asked, workflow.time())

    @workflow.query(name=names.STATUS)
    def status(self, after: str = "") -> views.StatusPage:
        return views.status_page(self._state, after, _INCIDENTS_PER_PAGE, workflow.time())

    @workflow.query(name=names.NODE)
    def node(self, node: str) -> views.NodeView:
        return views.node_view(self._state, node, workflow.time())

    @workflow.query(name=names.CLEARANCE)
    def clearance(self, asked: gates.Clearance) -> str:
        return gates.clear(self._state, asked, workflow.time())

    def _changed(self, *, look: bool = False) -> None:
        self._undecided = True
        self._stale |= look

    async def _round(self) -> None:
        state = self._state
        while self._stale or survey.needs_survey(state):
            self._stale, believed = False, survey.beliefs(state)
            found = await workflow.execute_local_activity_method(
                Census.survey,
                believed,
                start_to_close_timeout=timedelta(seconds=20),
                retry_policy=KEEP_TRYING,
            )
            survey.surveyed(state, believed, found, workflow.time())
        self._undecided = False
        decisions = decide(state, workflow.time())
        self._set_alarm(decisions.wake_at)
        if not decisions.cordons:
            self._rounds += 1
            return
        # A local activity saves a trip through the task queue. If a crash loses the record of
        # it, the mark on the node is found by the next survey.
        outcomes = await workflow.execute_local_activity_method(
            CoordinationActivities.cordon,
            decisions.cordons[:_CORDONS_AT_ONCE],
            start_to_close_timeout=timedelta(seconds=CORDON_FOR + 30),
            retry_policy=KEEP_TRYING,
        )
        for outcome in outcomes:
            cordons.cordoned(state, outcome, workflow.time())
        self._changed(look=not all(outcome.hold for outcome in outcomes))

    def _set_alarm(self, at: float) -> None:
        """Keep one timer, and replace it only with an earlier one: each costs history."""

        async def ring() -> None:
            await workflow.sleep(max(0.001, at - workflow.time()), summary="The next decision")
            self._alarm_at = inf
            self._changed(look=True)

        if at < self._alarm_at:
            if self._alarm:
                self._alarm.cancel()
            self._alarm_at, self._alarm = at, asyncio.create_task(ring())

    async def _deliver_orders(self) -> None:
        """Orders travel in a regular activity, so a permit is on record before anyone uses it."""
        seen = 0
        while True:
            await workflow.wait_condition(lambda: self._rounds > seen and not self._undecided)  # noqa: B023
            seen = self._rounds
            batch = remediations.take_deliveries(self._state, _DELIVERIES_AT_ONCE, workflow.time())
            if not batch:
                continue
            self._in_flight = batch
            missing = await workflow.execute_activity_method(
                CoordinationActivities.deliver,
                batch,
                start_to_close_timeout=timedelta(seconds=10),
                retry_policy=KEEP_TRYING,
                summary=", ".join(delivery.orders.node for delivery in batch[:3]),
            )
            self._in_flight = []
            remediations.delivered(self._state, batch, missing, workflow.time())
            self._changed()

    async def _confirm_doubts(self) -> None:
        state = self._state
        while True:
            await workflow.wait_condition(lambda: bool(state.doubts))
            questions = [
                Question(alert.key, alert.node, alert.fault, alerts.old_until(state, alert))
                for alert in list(state.doubts.values())[:_DOUBTS_AT_ONCE]
            ]
            confirmed = await workflow.execute_activity_method(
                ReadingActivities.confirm,
                questions,
                start_to_close_timeout=timedelta(minutes=3),
                retry_policy=KEEP_TRYING,
            )
            alerts.confirm(state, [asked.key for asked in questions], confirmed, workflow.time())
            self._changed()

    async def _reclaim_slots(self) -> None:
        """A slot is a lease: it ends with its workflow, however that ended."""
        incidents, all_due_at = self._state.incidents, workflow.time() + _CHECK_ALL_EVERY
        while True:
            await workflow.wait_condition(lambda: any(i.running for i in incidents.values()))
            await wait_until(lambda: any(i.permit for i in incidents.values()), all_due_at)
            await workflow.sleep(_CHECK_SLOTS_EVERY, summary="Check that the remediations run")
            if check_all := workflow.time() >= all_due_at:
                all_due_at = workflow.time() + _CHECK_ALL_EVERY
            asked = {n: i.id for n, i in incidents.items() if i.running and (check_all or i.permit)}
            if not asked:
                continue
            ended = await workflow.execute_activity_method(
                CoordinationActivities.find_ended,
                list(asked),
                start_to_close_timeout=timedelta(seconds=10 + len(asked) / 20),
                retry_policy=KEEP_TRYING,
            )
            for node in ended:
                remediations.lost(self._state, node, asked[node], workflow.time())
                self._changed()
