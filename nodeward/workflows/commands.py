"""Carries out a decision's commands. Whatever comes of one is the next event."""

import asyncio
import json
import logging
from collections.abc import Callable, Coroutine
from dataclasses import replace
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy, SearchAttributeKey, SearchAttributeUpdate
from temporalio.exceptions import ActivityError, ApplicationError, FailureError

from nodeward import names
from nodeward.model import protocol
from nodeward.model.protocol import (
    CancelActivity,
    Event,
    Log,
    SetTimer,
    SetVisibility,
    Signal,
    StartActivity,
)

# Activities wait out an outage themselves. This is for a worker that dies, so it is quick.
RETRY = RetryPolicy(
    initial_interval=timedelta(milliseconds=500), maximum_interval=timedelta(seconds=5)
)
# The state machine sends a progress again if it may not have arrived.
_SEND_WITHIN = timedelta(seconds=10)


class CommandRunner:
    def __init__(self, add_event: Callable[[str, Event], None]) -> None:
        self._add_event = add_event
        self._activities: dict[str, asyncio.Task[Any]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def run(
        self, command: StartActivity | CancelActivity | SetTimer | Signal | SetVisibility | Log
    ) -> None:
        match command:
            case StartActivity():
                handle = self._activities[command.id] = _start(command)
                handle.add_done_callback(lambda _: self._activity_ended(command, handle))
            case CancelActivity():
                if cancelled := self._activities.pop(command.id, None):
                    cancelled.cancel()
            case SetTimer():
                self._spawn(self._sleep(command))
            case Signal():
                self._spawn(self._signal(command))
            case SetVisibility():
                _show(command)
            case Log():
                if not workflow.unsafe.is_replaying():
                    logging.getLogger(command.logger).info(command.data)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _activity_ended(self, command: StartActivity, handle: asyncio.Task[Any]) -> None:
        error = asyncio.CancelledError() if handle.cancelled() else handle.exception()
        if not self._activities.pop(command.id, None):
            return
        ended = {"id": command.id, "name": command.name, "input": command.input}
        if error:
            cause = error.cause if isinstance(error, ActivityError) else error
            raised = isinstance(cause, ApplicationError) and cause.type != "WorkerShutdown"
            ended |= {"error": str(cause) or "cancelled", "interrupted": not raised}
        else:
            ended["result"] = handle.result()
        self._add_event(command.id, Event(protocol.ACTIVITY_ENDED, json.dumps(ended)))

    async def _sleep(self, command: SetTimer) -> None:
        await workflow.sleep(command.seconds, summary=command.summary)
        self._add_event(f"timer-{command.at}", Event(protocol.TIMER_FIRED, str(command.at)))

    async def _signal(self, command: Signal) -> None:
        try:
            delivered = await workflow.execute_activity(
                names.SEND_PROGRESS,
                command.input,
                start_to_close_timeout=_SEND_WITHIN,
                retry_policy=replace(RETRY, maximum_attempts=1),
                summary="Tell the coordinator",
            )
        except FailureError:
            delivered = False
        if command.confirm or not delivered:
            ended = json.dumps({"number": command.number, "delivered": delivered})
            self._add_event(f"sent-{command.number}", Event(protocol.SIGNAL_ENDED, ended))


def _start(command: StartActivity) -> asyncio.Task[Any]:
    options: dict[str, Any] = {
        "start_to_close_timeout": timedelta(seconds=command.timeout),
        "retry_policy": replace(RETRY, maximum_attempts=command.attempts),
        "summary": command.summary,
    }
    if command.local:
        return workflow.start_local_activity(command.name, command.input, **options)
    return workflow.start_activity(
        command.name,
        command.input,
        heartbeat_timeout=timedelta(seconds=command.heartbeat) or None,
        schedule_to_start_timeout=timedelta(seconds=command.schedule_to_start) or None,
        **options,
    )


def _show(command: SetVisibility) -> None:
    workflow.set_current_details(command.details)
    updates: list[SearchAttributeUpdate[Any]] = [
        SearchAttributeKey.for_keyword(name).value_set(value)
        if isinstance(value, str)
        else SearchAttributeKey.for_keyword_list(name).value_set(value)
        for name, value in command.search_attributes.items()
    ]
    if updates:
        workflow.upsert_search_attributes(updates)
