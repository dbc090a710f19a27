"""The local activity that makes a coordinator's decisions."""

import asyncio
import json
import logging

from temporalio import activity
from temporalio.client import Client

from nodeward import names
from nodeward.activities.deciding import Cached, Decider, decision_of, ending_run, next_run
from nodeward.activities.decoding import decode_events
from nodeward.activities.node_cache import NodeCache
from nodeward.adapters.temporal.recovery import is_resume, recover_coordinator
from nodeward.model import protocol
from nodeward.model.fields import MINUTE
from nodeward.model.protocol import AnswerUpdate, Command, DecideInput, Decision, Event
from nodeward.model.reasons import Reason
from nodeward.policies.coordinator import pauses, remediations
from nodeward.policies.coordinator.machine import Coordinator
from nodeward.policies.coordinator.node_changes import Fleet
from nodeward.policies.coordinator.state import SCHEMA, State
from nodeward.policies.records import Recorder
from nodeward.views.temporal_ui import show_cluster

log = logging.getLogger(__name__)

# After this it goes on without the earlier run's state, and pauses every pool.
_TRY_TO_RECOVER_FOR = 2 * MINUTE


class ClusterDecider(Decider[Coordinator]):
    def __init__(self, client: Client, cluster: str, nodes: NodeCache) -> None:
        super().__init__()
        self._client, self._cluster, self._nodes = client, cluster, nodes

    @activity.defn(name=names.DECIDE_FOR_CLUSTER)
    async def decide(self, asked: DecideInput) -> Decision:
        return await self.run(asked)

    async def _decide(
        self, cached: Cached[Coordinator] | None, asked: DecideInput
    ) -> tuple[Cached[Coordinator], Decision]:
        events, refusals = list(asked.events.values()), list[Command]()
        if asked.run != activity.info().workflow_run_id:
            records = cached.recorder.records if cached else asked.records or {}
            state, events, refusals = await self._recover(asked)
            cached = Cached(Coordinator(state), Recorder(SCHEMA, records))
        # A storm takes seconds, in which the event loop must go on serving.
        return await asyncio.to_thread(
            self._decide_now, cached, asked, events, refusals, self._nodes.snapshot()
        )

    def _decide_now(
        self,
        cached: Cached[Coordinator] | None,
        asked: DecideInput,
        events: list[Event],
        refusals: list[Command],
        fleet: Fleet,
    ) -> tuple[Cached[Coordinator], Decision]:
        cached = cached or _load(asked)
        state = cached.machine.state
        may_end = asked.run == activity.info().workflow_run_id and state.pending.must_finish <= {
            *asked.events
        }
        if may_end and (ending := next_run(asked, cached.recorder.records)):
            return cached, ending_run(asked, ending)
        commands = cached.machine.decide(decode_events(events), fleet, asked.now)
        while state.errors:
            log.error("Deciding about a node has failed.", exc_info=state.errors.pop())
        unsaved, state.unsaved = state.unsaved, set()
        changes = cached.recorder.changes(state, unsaved)
        shown = show_cluster(state)
        return cached, decision_of(
            cached, asked, changes, refusals + commands, state.audit_entries, shown
        )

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
                self._client, self._cluster, this_run, last_run
            )
        except Exception:
            if asked.now < (asked.failing_since or asked.now) + _TRY_TO_RECOVER_FOR:
                raise
            log.exception("The coordinator's last run cannot be read, so every pool is paused.")
            state, missed = State(self._cluster), []
            state.all_paused = pauses.spend_unknown(state, asked.now)
        if state:
            log.info("The coordinator has taken over the state of its last run.")
            remediations.send_all_again(state)
        return (
            state or State(self._cluster),
            [Event(protocol.RUN_STARTED), *missed, *events],
            refusals,
        )


def _load(asked: DecideInput) -> Cached[Coordinator]:
    records = asked.records or {}
    state, unreadable = SCHEMA.read(records)
    for node, error in unreadable.items():
        state.give_up_on(node, error, asked.now)
    return Cached(Coordinator(state), Recorder(SCHEMA, dict(records)))
