"""The local activity that makes a remediation's decisions."""

import json
import logging
from copy import deepcopy

from pydantic_core import to_json
from temporalio import activity
from temporalio.client import Client

from nodeward import names
from nodeward.activities.deciding import Cached, Decider, decision_of
from nodeward.activities.decoding import decode_events
from nodeward.adapters.temporal.chunks import records_in
from nodeward.adapters.temporal.recovery import recover_remediation
from nodeward.model import protocol
from nodeward.model.protocol import AnswerUpdate, Complete, DecideInput, Decision, Event, Log
from nodeward.model.reasons import Reason
from nodeward.policies.messages import Assignment
from nodeward.policies.records import Recorder
from nodeward.policies.remediation.machine import Remediation
from nodeward.policies.remediation.state import SCHEMA, RemediationState
from nodeward.policies.remediation.timings import clock
from nodeward.policies.remediation.transitions import new_remediation
from nodeward.views.sentences import text
from nodeward.views.temporal_ui import by_people, mark_notes, show_remediation

log = logging.getLogger(__name__)

_GIVE_UP_AFTER, _END_AFTER = 30.0, 90.0


class NodeDecider(Decider[Remediation]):
    def __init__(self, client: Client) -> None:
        super().__init__()
        self._client = client

    @activity.defn(name=names.DECIDE_FOR_NODE)
    async def decide(self, asked: DecideInput) -> Decision:
        return await self.run(asked)

    def _has_state(self, asked: DecideInput) -> bool:
        # A reset goes back to an earlier state. The intent on the node prevents a second reboot.
        return bool(asked.run)

    def _failed(self, asked: DecideInput, error: str) -> Decision:
        failed = super()._failed(asked, error)
        if not 0 < asked.failing_since < asked.now - _END_AFTER:
            return failed
        # Even handing the node to a person fails. The coordinator does so once this has ended.
        ending = Complete(text(Reason("InternalError", detail=error)))
        answers = [command for command in failed.commands if isinstance(command, AnswerUpdate)]
        return Decision(asked.revision, asked.run, [*asked.events], commands=[*answers, ending])

    async def _load(self, asked: DecideInput) -> Cached[Remediation]:
        records = records_in(asked.chunks or [])
        state = SCHEMA.read(records)[0]
        return Cached(Remediation(state), Recorder(SCHEMA, records), state.pending)

    async def _decide(
        self, cached: Cached[Remediation] | None, asked: DecideInput
    ) -> tuple[Cached[Remediation], Decision]:
        events = list(asked.events.values())
        marked = by_people(cached.machine.state) if cached else []
        if not cached:
            state, missed = await self._first_state(events)
            cached = Cached(Remediation(state), Recorder(SCHEMA, {}), state.pending)
            events = missed + events
        machine, state = cached.machine, cached.machine.state
        has_failed_long = 0 < asked.failing_since < asked.now - _GIVE_UP_AFTER
        before = deepcopy(state) if has_failed_long else None
        try:
            commands = machine.decide(decode_events(events), asked.now)
        except Exception as error:
            if not before:
                raise
            log.exception("%s goes to a person.", state.assignment.node)
            state = machine.state = before
            cached.pending = state.pending
            commands = machine.give_up(decode_events(events), repr(error), asked.now)
        if state.phase is not state.timed_phase and (timings := clock(state, asked.now)):
            commands.insert(0, Log(names.TIMINGS_LOGGER, to_json(timings).decode()))
        if machine.state is not state:
            # The next incident begins with records of its own.
            cached = Cached(machine, Recorder(SCHEMA, {}), machine.state.pending)
        commands = [*mark_notes(state, marked, asked.now), *commands]
        changes, shown = cached.recorder.changes(machine.state), show_remediation(state)
        return cached, decision_of(cached, asked, changes, commands, state.audit_entries, shown)

    async def _first_state(self, events: list[Event]) -> tuple[RemediationState, list[Event]]:
        """The state to begin with, and any signals that an earlier run left unhandled."""
        if last_run := next((e.data for e in events if e.kind == protocol.RECOVER), ""):
            info = activity.info()
            return await recover_remediation(
                self._client,
                info.workflow_id or "",
                info.workflow_run_id or "",
                json.loads(last_run),
            )
        return new_remediation(
            next(e for e in decode_events(events) if isinstance(e, Assignment))
        ), []
