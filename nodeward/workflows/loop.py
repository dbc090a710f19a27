"""The loop of the workflows: collect events, have `decide` handle them, run its commands.

Every command to Temporal comes from a recorded decision, so a replay runs no policy code.
"""

import asyncio
import itertools
import json
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from nodeward.model import protocol
from nodeward.model.protocol import (
    AnswerUpdate,
    Command,
    Complete,
    ContinueAsNew,
    Cursor,
    DecideInput,
    Decision,
    Event,
    Failure,
    Page,
    Snapshot,
)
from nodeward.workflows.commands import RETRY, CommandRunner
from nodeward.workflows.records import RecordLog


class Loop:
    def __init__(self, decide: str, snapshot: Snapshot) -> None:
        self._decide_activity = decide
        self._log = RecordLog(snapshot.chunks, snapshot.revision)
        # A reset in the Temporal UI copies this history into a run with another ID.
        self._run = workflow.info().original_execution_run_id if snapshot.chunks else ""
        self._failing_since = snapshot.failing_since
        self._failure: Failure | None = None
        self._roll_call = 0.0
        self._events = {protocol.carried_id(n): event for n, event in enumerate(snapshot.events)}
        self._events[protocol.RUN_STARTED] = Event(protocol.RUN_STARTED)
        self._positions = {event_id: n for n, event_id in enumerate(self._events)}
        self._received = len(self._events)
        self._signals = itertools.count()
        # The updates that wait, each with its answer once there is one.
        self._answers: dict[str, AnswerUpdate | None] = {}
        self.cancel_requested = False
        self._runner = CommandRunner(self.add)

    def add(self, event_id: str, event: Event) -> None:
        self._events[event_id] = event
        self._positions[event_id] = self._received
        self._received += 1

    def signal(self, name: str, args: Sequence[RawValue]) -> None:
        event = protocol.signal_event(name, [arg.payload.data for arg in args])
        self.add(protocol.signal_id(next(self._signals)), event)

    async def update(self, name: str, argument: Any) -> Any:
        update = info.id if (info := workflow.current_update_info()) else ""
        self.add(f"update-{update}", Event(name, json.dumps(argument), update))
        self._answers[update] = None
        while not (answer := self._answers[update]):
            await workflow.wait_condition(lambda: self._answers[update] is not None)
        del self._answers[update]
        if answer.refused:
            raise ApplicationError(answer.result)
        return answer.result

    def read(self, cursor: Cursor | None) -> Page:
        decided = min((self._positions[key] for key in self._events), default=self._received)
        # After a reset, the records are out of date until the run has recovered.
        decided = decided if self._run == workflow.info().run_id else 0
        page = replace(self._log.page(cursor), roll_call=self._roll_call)
        return replace(page, received=self._received, decided=decided, failure=self._failure)

    async def run(self) -> Snapshot | Complete:
        """Returns the input of the next run, or the workflow's result."""
        while True:
            await workflow.wait_condition(lambda: bool(self._events or self._failure))
            decision = await self._decide()
            self._failure = decision.failure
            self._failing_since = decision.failure.since if decision.failure else 0.0
            self._run, self._roll_call = decision.run, decision.roll_call or self._roll_call
            self._log.apply(decision)
            # By ID: a replay may deliver events in other batches than the first execution saw.
            for event_id in decision.handled:
                self._events.pop(event_id, None)
            for command in decision.commands:
                if isinstance(command, AnswerUpdate):
                    if command.id in self._answers:
                        self._answers[command.id] = command
                elif not isinstance(command, ContinueAsNew | Complete):
                    self._runner.run(command)
                elif ending := await self._end(command):
                    return ending
            if decision.failure:
                await workflow.sleep(decision.failure.retry_after, summary="Try to decide again")

    async def _decide(self) -> Decision:
        chunks: list[str] = []
        commands: list[Command] = []
        asked = self._input()
        while True:
            part: Decision = await workflow.execute_local_activity(
                self._decide_activity,
                asked,
                result_type=Decision,
                start_to_close_timeout=timedelta(minutes=2),
                retry_policy=RETRY,
                summary="Decide",
            )
            chunks, commands = chunks + part.chunks, commands + part.commands
            if part.needs_records:
                chunks, commands = [], []
                asked = replace(self._input(), chunks=self._log.chunks)
            elif part.more:
                # A timer ends the workflow task, which Temporal limits to 4 MiB.
                await workflow.sleep(0.001, summary="Record the rest of a large decision")
                asked = replace(asked, revision=part.revision, chunks=None, part=asked.part + 1)
            else:
                return replace(part, chunks=chunks, commands=commands)

    def _input(self) -> DecideInput:
        info = workflow.info()
        is_long = info.is_continue_as_new_suggested()
        return DecideInput(
            self._log.revision,
            self._events,
            workflow.time(),
            self._run,
            info.original_execution_run_id,
            chunks=None if self._log.chunks else [],
            base_size=self._log.base_size,
            long_history_bytes=info.get_current_history_size() if is_long else 0,
            history_length=info.get_current_history_length(),
            cancel_requested=self.cancel_requested,
            has_open_updates=None in self._answers.values(),
            failing_since=self._failing_since,
            started_at=info.workflow_start_time.timestamp(),
        )

    async def _end(self, command: ContinueAsNew | Complete) -> Snapshot | Complete | None:
        """None: an event has come meanwhile that only this run can handle."""
        await workflow.wait_condition(lambda: not any(self._answers.values()))
        events = list(self._events.values())
        if isinstance(command, Complete):
            return None if events else command
        if self._answers:
            return None
        if not command.carry:
            recover = Event(protocol.RECOVER, f'"{workflow.info().run_id}"')
            return Snapshot(events=[recover], failing_since=self._failing_since)
        return Snapshot(self._log.chunks, events, self._log.revision, self._failing_since)


async def run_despite_cancel(loop: Loop) -> Snapshot | Complete:
    """Turn a cancel request into an event."""
    running = asyncio.create_task(loop.run())
    while True:
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            if running.done():
                return running.result()
            loop.cancel_requested = True
            loop.add(protocol.CANCELLED, Event(protocol.CANCELLED))
