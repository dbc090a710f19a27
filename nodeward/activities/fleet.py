"""A coordinator's report to the fleet's workflow, and that workflow's decisions."""

import asyncio
from datetime import timedelta

from pydantic import ValidationError
from temporalio import activity
from temporalio.client import Client, WorkflowUpdateRPCTimeoutOrCancelledError
from temporalio.common import WorkflowIDConflictPolicy

from nodeward import names
from nodeward.activities.deciding import Cached, Decider, decision_of
from nodeward.adapters.temporal.chunks import records_in
from nodeward.adapters.temporal.connection import as_service_error
from nodeward.errors import ServiceError
from nodeward.model import protocol
from nodeward.model.protocol import AnswerUpdate, DecideInput, Decision, SetVisibility, Snapshot
from nodeward.model.reasons import Reason
from nodeward.policies.fleet.machine import SCHEMA, FleetState, hear
from nodeward.policies.fleet.messages import Grants, Report
from nodeward.policies.machine import Commands, RunStarted, TimerFired
from nodeward.policies.records import Recorder, adapter

_TIMEOUT = timedelta(seconds=4)
# A run can end only in a decision that has no update to answer, which a timer gives.
_MAY_END_AFTER = 10.0


class FleetActivities:
    def __init__(self, client: Client, turns: asyncio.Semaphore) -> None:
        """All clusters share `turns`, since Temporal refuses an eleventh update in flight."""
        self._client, self._turns = client, turns

    @activity.defn(name="reportToFleet")
    async def report(self, report: Report) -> Grants:
        try:
            async with self._turns:
                return await self._update(report)
        except (ServiceError, WorkflowUpdateRPCTimeoutOrCancelledError) as error:
            return Grants(refusal=Reason("FleetUnreachable", detail=str(error).rstrip(".")))

    async def _update(self, report: Report) -> Grants:
        with as_service_error():
            await self._client.start_workflow(
                names.FLEET,
                Snapshot(),
                id=names.FLEET_ID,
                task_queue=names.FLEET_QUEUE,
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                static_summary="Limits and breaker across all clusters",
                rpc_timeout=_TIMEOUT,
            )
            # The handle that a start returns would not follow the workflow into its next run.
            fleet = self._client.get_workflow_handle(names.FLEET_ID)
            grants: Grants = await fleet.execute_update(
                names.REPORT, report, result_type=Grants, rpc_timeout=_TIMEOUT
            )
        return grants


class FleetDecider(Decider[FleetState]):
    @activity.defn(name=names.DECIDE_FOR_FLEET)
    async def decide(self, asked: DecideInput) -> Decision:
        return await self.run(asked)

    async def _load(self, asked: DecideInput) -> Cached[FleetState]:
        records = records_in(asked.chunks or [])
        state = SCHEMA.read(records)[0]
        return Cached(state, Recorder(SCHEMA, records), state.pending)

    async def _decide(
        self, cached: Cached[FleetState] | None, asked: DecideInput
    ) -> tuple[Cached[FleetState], Decision]:
        if not cached:
            # The clusters' next reports say all that an earlier run knew.
            new = FleetState()
            cached = Cached(new, Recorder(SCHEMA, {}), new.pending)
        state, out = cached.machine, Commands(cached.pending, asked.now)
        for event in asked.events.values():
            if event.kind == protocol.RUN_STARTED:
                out.run_started(RunStarted())
            elif event.kind == protocol.TIMER_FIRED:
                out.timer_fired(TimerFired(float(event.data)))
            elif event.update:
                out.add(_answer(state, event, out.now))
                out.wake(out.now + _MAY_END_AFTER, "Check whether a new run is due")
        commands, shown = out.finish(), SetVisibility(_details(state), {})
        changes = cached.recorder.changes(state)
        return cached, decision_of(cached, asked, changes, commands, [], shown)


def _answer(state: FleetState, event: protocol.Event, now: float) -> AnswerUpdate:
    try:
        report = adapter(Report).validate_json(event.data)
    except ValidationError:
        return AnswerUpdate(event.update, "Only a coordinator sends this update.", refused=True)
    return AnswerUpdate(event.update, hear(state, report, now))


def _details(state: FleetState) -> str:
    rows = (
        f"| {name} | {use.nodes} | {use.faulted} | {len(use.healing)} | {len(use.heals)} |"
        for name, use in sorted((name, share.usage) for name, share in state.shares.items())
    )
    head = "| cluster | nodes | faulted | healing | heals in a day |", "|---" * 5 + "|"
    return "\n".join((*head, *rows))
