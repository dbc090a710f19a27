"""Reads a remediation's state from its history."""

import json
import logging
from collections.abc import Iterator
from dataclasses import replace

from temporalio.client import WorkflowHistory

from nodeward import names
from nodeward.migrations.v1 import convert
from nodeward.migrations.v1.convert import Json, as_type
from nodeward.migrations.v1.history import Item, Task, read_tasks
from nodeward.model import protocol
from nodeward.model.protocol import Signal, StartActivity
from nodeward.model.reasons import Reason
from nodeward.policies.machine import ACTIVITIES, ActivityEnded, Commands, SignalEnded
from nodeward.policies.remediation.activities import READ_AGAIN, Outcome, Result, StepWaits
from nodeward.policies.remediation.machine import Event, Remediation
from nodeward.policies.remediation.state import RemediationState
from nodeward.policies.remediation.timings import clock
from nodeward.policies.remediation.transitions import new_remediation

log = logging.getLogger(__name__)

_RENAMED = {"tidyUp": "cleanUp", "passOnRequest": "reportRepair"}


async def read_remediation(
    history: WorkflowHistory,
) -> tuple[RemediationState, list[protocol.Event]]:
    (carried,), tasks = read_tasks(history)
    signals = [item for task in tasks for item in task.items if item.kind == "signal"]
    # A new coordinator may have sent these before the run was replaced.
    assignments = [item for item in signals if item.name == names.ASSIGNMENT]
    unhandled = [protocol.Event(item.name, json.dumps(item.args[0])) for item in assignments]
    try:
        return _Reader(carried).read(tasks), unhandled
    except Exception:
        # As after a reset in the Temporal UI, the intent on the node prevents a second reboot.
        log.exception("%s begins again: its history cannot be read.", history.workflow_id)
        orders = [carried["orders"], *(item.args[0] for item in signals if item.name == "orders")]
        latest = next(one for one in reversed(orders) if not one["closed"])
        return new_remediation(convert.assignment(latest)), unhandled


def _reads_again(task: Task) -> bool:
    return any((item.kind, item.name) == ("scheduled", READ_AGAIN.name) for item in task.items)


class _Reader:
    def __init__(self, carried: Json) -> None:
        self._machine = Remediation(convert.remediation(carried))
        # What the machine has started, by name, and by the event that scheduled the same then.
        self._started: dict[str, StartActivity] = {}
        self._scheduled: dict[int, StartActivity] = {}

    def read(self, tasks: list[Task]) -> RemediationState:
        *ran, last = tasks
        for task in ran:
            self._decide(list(self._events(task)), task.at)
            # Format 1 read a fault again only before some drains.
            while not _reads_again(task) and (one := self._started.pop(READ_AGAIN.name, None)):
                unread = Outcome(Result.UNKNOWN)
                self._decide([ActivityEnded(one.id, READ_AGAIN, one.input, unread)], task.at)
            for item in task.items:
                self._note_output(item)
            self._machine.state.audit_entries.clear()
        # These came after the last task. The new run's first decision goes on from them.
        out = Commands(self._machine.state.pending, last.at)
        for event in self._events(last):
            self._machine.apply(event, out)
        state = self._machine.state
        state.has_evicted = state.drained or state.stranded
        return state

    def _decide(self, events: list[Event], now: float) -> None:
        while True:
            commands, events = self._machine.decide(events, now), []
            for command in commands:
                if isinstance(command, StartActivity):
                    self._started[command.name] = command
                elif isinstance(command, Signal) and command.confirm:
                    events.append(SignalEnded(command.number, delivered=True))
            if (state := self._machine.state).phase is not state.timed_phase:
                clock(state, now)
            if not events:
                return

    def _events(self, task: Task) -> Iterator[Event]:
        for item in task.items:
            if (item.kind, item.name) == ("signal", "orders"):
                yield convert.assignment(item.args[0])
            elif (item.kind, item.name) == ("signal", "waiting"):
                yield StepWaits(item.args[0], Reason("Detail", detail=item.args[1]))
            elif item.kind == "completed" and (started := self._scheduled.get(item.event_id)):
                activity, result = ACTIVITIES[started.name], item.result
                if activity.gives is Outcome:
                    result = convert.outcome(result)
                elif started.name == "watchTicket":
                    result = as_type(activity.gives, result | {"status": result["standing"]})
                elif started.name != "reportRepair":
                    result = as_type(activity.gives, result)
                yield ActivityEnded(started.id, activity, started.input, result)

    def _note_output(self, item: Item) -> None:
        state, name = self._machine.state, _RENAMED.get(item.name, item.name)
        if item.kind == "scheduled" and (started := self._started.pop(name, None)):
            self._scheduled[item.event_id] = started
        # An approval's ID is made from the time, and buttons cite it.
        asked = convert.progress(item.args[0]).approval if item.kind == "sent" else None
        if asked and state.approval and abs(state.approval.asked_at - asked.asked_at) < 1:
            state.approval = replace(asked, reminders=state.approval.reminders)
