"""What the coordinator does beside its rounds: orders, fresh readings, broken gangs and leases."""

from collections.abc import Callable
from datetime import timedelta
from itertools import islice

from temporalio import workflow

from nodeward.activities.coordination import CoordinationActivities
from nodeward.activities.jobs import JobActivities
from nodeward.activities.readings import Question, ReadingActivities
from nodeward.model.fields import MINUTE
from nodeward.model.wording import listing
from nodeward.policies.coordinator import alerts, broken_gangs, remediations
from nodeward.policies.coordinator.state import State
from nodeward.workflows.shared import HEARTBEAT_TIMEOUT, KEEP_TRYING, wait_until

_DELIVERIES_AT_ONCE = 32
_DOUBTS_AT_ONCE = 20
_CHECK_SLOTS_EVERY = 10.0
_CHECK_ALL_EVERY = 5 * MINUTE


class Upkeep:
    def __init__(self, state: State, changed: Callable[[], None]) -> None:
        self._state, self._changed = state, changed
        self._decided = False
        self._in_flight: list[remediations.Delivery] = []
        # Looked up once a round, since every condition is tried again after every event.
        self._any_running = self._any_permit = False

    def after_round(self, *, final: bool) -> None:
        """Orders wait for a round that leaves nothing to cordon."""
        incidents = self._state.incidents.values()
        self._any_running = any(incident.running or incident.launched for incident in incidents)
        self._any_permit = any(incident.permit for incident in incidents)
        self._decided = final

    def put_back_orders(self) -> None:
        remediations.put_back(self._state, self._in_flight)
        self._in_flight, self._decided = [], False

    async def deliver_orders(self) -> None:
        """Orders travel in a regular activity, so a permit is on record before anyone uses it."""
        while True:
            await workflow.wait_condition(lambda: self._decided)
            self._decided = False
            batch = remediations.take_deliveries(self._state, _DELIVERIES_AT_ONCE, workflow.time())
            if not batch:
                continue
            self._in_flight = batch
            missing = await workflow.execute_activity_method(
                CoordinationActivities.deliver,
                batch,
                start_to_close_timeout=timedelta(seconds=10),
                retry_policy=KEEP_TRYING,
                summary=f"Orders for {listing([d.assignment.node for d in batch], most=3)}",
            )
            self._in_flight = []
            remediations.delivered(self._state, batch, missing, workflow.time())
            if missing or remediations.has_deliveries(self._state):
                self._changed()

    async def confirm_doubts(self) -> None:
        state = self._state
        while True:
            await workflow.wait_condition(lambda: bool(state.rechecks))
            questions = [
                Question(alert.key, alert.node, alert.fault, alerts.old_until(state, alert))
                for alert in list(state.rechecks.values())[:_DOUBTS_AT_ONCE]
            ]
            confirmed = await workflow.execute_activity_method(
                ReadingActivities.confirm,
                questions,
                start_to_close_timeout=timedelta(minutes=3),
                retry_policy=KEEP_TRYING,
                summary="Check old alerts against fresh readings",
            )
            alerts.confirm(state, [asked.key for asked in questions], confirmed, workflow.time())
            self._changed()

    async def rescue_gangs(self) -> None:
        state = self._state
        while True:
            await workflow.wait_condition(lambda: bool(state.gang_checks))
            asked = list(islice(state.gang_checks.values(), _DELIVERIES_AT_ONCE))
            done = await workflow.execute_activity_method(
                JobActivities.rescue,
                asked,
                start_to_close_timeout=timedelta(hours=1),
                heartbeat_timeout=HEARTBEAT_TIMEOUT,
                retry_policy=KEEP_TRYING,
                summary=f"Requeue broken gangs on {listing([r.node for r in asked], most=3)}",
            )
            for rescue, texts in zip(asked, done, strict=True):
                broken_gangs.rescued(state, rescue, texts, workflow.time())
            if any(done):
                self._changed()

    async def reclaim_slots(self) -> None:
        """A slot is a lease: it ends with its workflow, however that ended."""
        state = self._state
        state.roll_call_at = state.roll_call_at or workflow.time() + _CHECK_ALL_EVERY
        while True:
            await workflow.wait_condition(lambda: self._any_running)
            await wait_until(
                lambda: self._any_permit, state.roll_call_at, "The next check of the remediations"
            )
            # The time is kept in the state, since in a storm a run may be shorter than this wait.
            state.slot_check_at = state.slot_check_at or workflow.time() + _CHECK_SLOTS_EVERY
            if (wait := state.slot_check_at - workflow.time()) > 0:
                await workflow.sleep(wait, summary="Check that the remediations run")
            await self._check_slots()
            state.slot_check_at = 0.0

    async def _check_slots(self) -> None:
        state = self._state
        if check_all := workflow.time() >= state.roll_call_at:
            state.roll_call_at = workflow.time() + _CHECK_ALL_EVERY
        asked = {
            n: i.id for n, i in state.incidents.items() if i.running and (check_all or i.permit)
        }
        if not asked:
            return
        ended = await workflow.execute_activity_method(
            CoordinationActivities.find_ended,
            list(asked),
            start_to_close_timeout=timedelta(seconds=10 + len(asked) / 20),
            retry_policy=KEEP_TRYING,
            summary="Look for remediations that were ended",
        )
        for node in ended:
            remediations.lost(state, node, asked[node], workflow.time())
            self._changed()
