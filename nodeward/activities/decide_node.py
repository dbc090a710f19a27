"""The local activity that makes a remediation's decisions."""

import json
import logging
from dataclasses import replace

from pydantic_core import to_json
from temporalio import activity
from temporalio.client import Client

from nodeward import names
from nodeward.activities.deciding import Cached, Decider, decision_of, ending_run, next_run
from nodeward.activities.decoding import decode_events
from nodeward.adapters.temporal.recovery import recover_remediation
from nodeward.model import protocol
from nodeward.model.protocol import DecideInput, Decision, Event, Log
from nodeward.policies.messages import Assignment
from nodeward.policies.records import Recorder
from nodeward.policies.remediation.machine import Remediation
from nodeward.policies.remediation.state import SCHEMA
from nodeward.policies.remediation.timings import clock
from nodeward.policies.remediation.transitions import new_remediation
from nodeward.views.temporal_ui import show_remediation

log = logging.getLogger(__name__)

_GIVE_UP_AFTER = 30.0


class NodeDecider(Decider[Remediation]):
    def __init__(self, client: Client) -> None:
        super().__init__()
        self._client = client

    @activity.defn(name=names.DECIDE_FOR_NODE)
    async def decide(self, asked: DecideInput) -> Decision:
        return await self.run(asked)

    async def _decide(
        self, cached: Cached[Remediation] | None, asked: DecideInput
    ) -> tuple[Cached[Remediation], Decision]:
        events = list(asked.events.values())
        if not cached:
            cached, missed = await self._load(asked)
            events = missed + events
        machine, state, records = cached.machine, cached.machine.state, cached.recorder.records
        may_end = records and state.pending.must_finish <= {*asked.events}
        if may_end and (ending := next_run(asked, records)):
            return cached, ending_run(asked, ending)
        try:
            commands = machine.decide(decode_events(events), asked.now)
        except Exception as error:
            if asked.now < (asked.failing_since or asked.now) + _GIVE_UP_AFTER:
                raise
            log.exception("%s goes to a person.", state.assignment.node)
            cached = (await self._load(replace(asked, records=records)))[0]
            machine, state = cached.machine, cached.machine.state
            commands = machine.give_up(decode_events(events), repr(error), asked.now)
        if state.phase is not state.timed_phase and (timings := clock(state, asked.now)):
            commands.insert(0, Log(names.TIMINGS_LOGGER, to_json(timings).decode()))
        changes, shown = cached.recorder.changes(machine.state), show_remediation(state)
        return cached, decision_of(cached, asked, changes, commands, state.audit_entries, shown)

    async def _load(self, asked: DecideInput) -> tuple[Cached[Remediation], list[Event]]:
        """The machine, and the events that an earlier release's run has left for it."""
        events, missed, info = asked.events.values(), list[Event](), activity.info()
        if asked.records:
            state = SCHEMA.read(asked.records)[0]
        elif last_run := next((e.data for e in events if e.kind == protocol.RECOVER), ""):
            state, missed = await recover_remediation(
                self._client,
                info.workflow_id or "",
                info.workflow_run_id or "",
                json.loads(last_run),
            )
        else:
            first = next(e for e in decode_events(events) if isinstance(e, Assignment))
            state = new_remediation(first)
        return Cached(Remediation(state), Recorder(SCHEMA, dict(asked.records or {}))), missed
