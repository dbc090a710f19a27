"""The local activity that makes a coordinator's decisions."""

import asyncio
import json
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from temporalio import activity
from temporalio.client import Client

from nodeward import names
from nodeward.activities.deciding import Cached, Decider, decision_of
from nodeward.activities.decoding import decode_events
from nodeward.activities.node_cache import NodeCache
from nodeward.adapters.history.service import History
from nodeward.adapters.temporal.chunks import records_in
from nodeward.adapters.temporal.recovery import is_resume, recover_coordinator
from nodeward.errors import ServiceError
from nodeward.model import protocol
from nodeward.model.fields import DAY, MINUTE
from nodeward.model.protocol import AnswerUpdate, Changes, Command, DecideInput, Decision, Event
from nodeward.model.reasons import Reason
from nodeward.policies.coordinator import pauses, remediations
from nodeward.policies.coordinator.machine import Coordinator
from nodeward.policies.coordinator.node_changes import Fleet
from nodeward.policies.coordinator.state import SCHEMA, State, read_state
from nodeward.policies.records import Recorder
from nodeward.views.temporal_ui import mark_commands, show_cluster

log = logging.getLogger(__name__)

# After this it goes on without the earlier run's state, and pauses every pool.
_TRY_TO_RECOVER_FOR = 2 * MINUTE


class ClusterDecider(Decider[Coordinator]):
    def __init__(self, client: Client, cluster: str, nodes: NodeCache, history: History) -> None:
        super().__init__()
        self._client, self._cluster, self._nodes = client, cluster, nodes
        self._history, self._deciding = history, asyncio.Lock()
        self._recovery_fails_since = 0.0
        # It is told of each decision, before the next one can change the state.
        self.on_change: Callable[[State, Changes], None] = lambda _, __: None

    @activity.defn(name=names.DECIDE_FOR_CLUSTER)
    async def decide(self, asked: DecideInput) -> Decision:
        async with self._deciding:
            return await self.run(asked)

    async def state_since(self, revision: str) -> State | None:
        """The state at that revision or a later one, if this worker has it."""
        async with self._deciding:
            cached = self._cache.get(names.coordinator_id(self._cluster))
            return cached.machine.state if cached and revision in cached.revisions else None

    async def _load(self, asked: DecideInput) -> Cached[Coordinator]:
        def load() -> Cached[Coordinator]:
            records = records_in(asked.chunks or [])
            state = read_state(records, asked.now)
            return Cached(Coordinator(state), Recorder(SCHEMA, records), state.pending)

        return await asyncio.to_thread(load)

    async def _decide(
        self, cached: Cached[Coordinator] | None, asked: DecideInput
    ) -> tuple[Cached[Coordinator], Decision]:
        events, refusals = list(asked.events.values()), list[Command]()
        if not cached:
            state, events, refusals = await self._recover(asked)
            cached = Cached(Coordinator(state), Recorder(SCHEMA, {}), state.pending)
        # A storm takes seconds, in which the event loop must go on serving.
        fleet = self._nodes.snapshot()
        decision, changes = await asyncio.to_thread(
            self._step, cached, asked, events, refusals, fleet
        )
        self.on_change(cached.machine.state, changes)
        return cached, decision

    def _step(
        self,
        cached: Cached[Coordinator],
        asked: DecideInput,
        events: list[Event],
        refusals: list[Command],
        fleet: Fleet,
    ) -> tuple[Decision, Changes]:
        state = cached.machine.state
        commands = cached.machine.decide(decode_events(events), fleet, asked.now)
        while state.errors:
            log.error(
                "The coordinator failed while it processed a node.", exc_info=state.errors.pop()
            )
        unsaved, state.unsaved = state.unsaved, set()
        changes = cached.recorder.changes(state, unsaved)
        commands = [*refusals, *mark_commands(state.audit_entries, asked.now), *commands]
        shown = show_cluster(state)
        decision = decision_of(cached, asked, changes, commands, state.audit_entries, shown)
        return replace(decision, roll_call=state.roll_call), changes

    async def _recover(self, asked: DecideInput) -> tuple[State, list[Event], list[Command]]:
        """This run is new or was reset. It takes the last run's state, so no budget is lost."""
        this_run, events = activity.info().workflow_run_id or "", list(asked.events.values())
        refusals: list[Command] = []
        last_run = next((json.loads(e.data) for e in events if e.kind == protocol.RECOVER), "")
        if this_run != asked.original_run:
            # A reset sends old commands again, and the activities that it lists are not this run's.
            refusal = Reason("CommandNotApplied", detail="the coordinator was being reset.")
            refusals = [AnswerUpdate(e.update, refusal, refused=True) for e in events if e.update]
            signals = (
                e for key, e in asked.events.items() if key.startswith(("signal", "carried"))
            )
            last_run, events = (
                "",
                [e for e in signals if e.kind != protocol.ACTIVITY_ENDED and not is_resume(e)],
            )
        try:
            state, missed = await recover_coordinator(
                self._client, self._cluster, this_run, last_run, asked.now
            )
        except Exception:
            self._recovery_fails_since = self._recovery_fails_since or asked.now
            if asked.now < self._recovery_fails_since + _TRY_TO_RECOVER_FOR:
                raise
            log.exception("The coordinator's last run cannot be read, so every pool is paused.")
            state, missed = State(self._cluster), []
            state.all_paused = pauses.spend_unknown(state, asked.now)
        self._recovery_fails_since = 0.0
        if state:
            log.info("The coordinator has taken over the state of its last run.")
            remediations.send_all_again(state)
        state = state or await self._new_state(asked.started_at, asked.now)
        return state, [Event(protocol.RUN_STARTED), *missed, *events], refusals

    async def _new_state(self, started_at: float, now: float) -> State:
        """The database may have outlived Temporal's data, and know that budget was spent."""
        # A first decision may be lost after its cordon. That hold is no sign of earlier records.
        state = State(self._cluster, records_begin=started_at)
        with suppress(ServiceError):
            if await self._history.has_held_a_node(self._cluster, since=now - DAY):
                state.all_paused = pauses.spend_unknown(state, now)
        return state
