"""Splits a history into workflow tasks, with every payload read."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from temporalio.api.enums.v1 import WorkflowTaskFailedCause
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import WorkflowHistory

from nodeward.migrations.v1.columns import read_payloads


@dataclass(slots=True)
class Item:
    """`kind` is signal, update, marker, scheduled, completed, failed, sent or reset."""

    kind: str
    name: str = ""
    args: list[Any] = field(default_factory=list)
    result: Any = None
    # For an activity, the event that scheduled it. For a local activity, when it ended.
    event_id: int = 0
    at: float = 0.0


@dataclass(slots=True)
class Task:
    """What it was given, then what it did. A history's last task may be one that never ran."""

    at: float
    items: list[Item]
    ran: bool = True


def read_tasks(history: WorkflowHistory) -> tuple[list[Any], list[Task]]:
    """The run's input, and its tasks."""
    first = history.events[0].workflow_execution_started_event_attributes
    tasks, waiting, started_at = list[Task](), list[Item](), 0.0
    by_event: dict[int, Item] = {}
    for event in history.events:
        kind = (event.WhichOneof("attributes") or "").removesuffix("_event_attributes")
        if kind == "workflow_task_started":
            started_at = _seconds(event)
        elif kind == "workflow_task_completed":
            tasks.append(Task(started_at, waiting))
            waiting = []
        elif item := _input_of(kind, event, by_event):
            waiting.append(item)
        elif item := _output_of(kind, event, by_event):
            tasks[-1].items.append(item)
            by_event[event.event_id] = item
    tasks.append(Task(_seconds(history.events[-1]), waiting, ran=False))
    return read_payloads(first.input.payloads), tasks


def _input_of(kind: str, event: HistoryEvent, by_event: dict[int, Item]) -> Item | None:
    given = getattr(event, f"{kind}_event_attributes")
    if kind == "workflow_execution_signaled":
        # Anyone can send one from the Temporal UI, and format 1 dropped what it could not read.
        with suppress(ValueError):
            return Item("signal", given.signal_name, read_payloads(given.input.payloads))
    if kind == "workflow_task_failed":
        is_reset = given.cause == WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_RESET_WORKFLOW
        return Item("reset") if is_reset else None
    if kind not in ("activity_task_completed", "activity_task_failed", "activity_task_timed_out"):
        return None
    asked = by_event[given.scheduled_event_id]
    if kind != "activity_task_completed":
        return Item("failed", asked.name, asked.args, event_id=asked.event_id)
    result = next(iter(read_payloads(given.result.payloads)), None)
    return Item("completed", asked.name, asked.args, result, asked.event_id)


def _output_of(kind: str, event: HistoryEvent, by_event: dict[int, Item]) -> Item | None:
    given = getattr(event, f"{kind}_event_attributes")
    if kind == "activity_task_scheduled":
        args = read_payloads(given.input.payloads)
        return Item("scheduled", given.activity_type.name, args, event_id=event.event_id)
    if kind == "signal_external_workflow_execution_initiated":
        return Item("sent", given.signal_name, read_payloads(given.input.payloads))
    if kind == "workflow_execution_update_accepted":
        asked = given.accepted_request.input
        return Item("update", asked.name, read_payloads(asked.args.payloads))
    if kind == "workflow_execution_update_completed" and given.outcome.HasField("success"):
        answers = read_payloads(given.outcome.success.payloads)
        by_event[given.accepted_event_id].result = answers[0]
    if kind == "marker_recorded" and "result" in given.details:
        about = json.loads(given.details["data"].payloads[0].data)
        ended = about["complete_time"] or {"seconds": 0, "nanos": 0}
        (result,) = read_payloads(given.details["result"].payloads)
        at = (ended["seconds"] * 10**9 + ended["nanos"]) / 1e9
        return Item("marker", about["activity_type"], result=result, at=at)
    return None


def _seconds(event: HistoryEvent) -> float:
    return event.event_time.ToNanoseconds() / 1e9
