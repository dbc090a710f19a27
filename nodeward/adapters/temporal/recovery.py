"""Reads an ended run's state from its history, which needs neither a worker nor a replay."""

import asyncio
import json
from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import count

from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client, WorkflowHistory

from nodeward import names
from nodeward.adapters.temporal.chunks import records_in
from nodeward.adapters.temporal.connection import CODEC, as_service_error, decode, unless_missing
from nodeward.adapters.temporal.upgrades import migration
from nodeward.model import protocol
from nodeward.model.protocol import Decision, Event, Snapshot
from nodeward.policies.coordinator.pauses import Pause
from nodeward.policies.coordinator.state import State, read_state
from nodeward.policies.records import adapter
from nodeward.policies.remediation import state as remediation

_TIMEOUT = timedelta(seconds=15)
_SIGNALS = (names.ALERTS, names.PAUSE, names.PROGRESS)


@dataclass(slots=True)
class Recorded:
    """What a run's history adds up to."""

    chunks: list[str]
    # The run that the records belong to. After a reset that is another, until it has recovered.
    run: str
    unhandled: dict[str, Event]
    decisions: list[Decision] = field(default_factory=list)


async def read_recorded(history: WorkflowHistory) -> Recorded:
    started = history.events[0].workflow_execution_started_event_attributes
    snapshot = await decode(started.input.payloads, Snapshot)
    recorded = Recorded(
        snapshot.chunks,
        started.original_execution_run_id if snapshot.chunks else "",
        {protocol.carried_id(number): event for number, event in enumerate(snapshot.events)},
    )
    signals, staged = count(), list[str]()
    for event in history.events:
        if event.HasField("workflow_execution_signaled_event_attributes"):
            recorded.unhandled[protocol.signal_id(next(signals))] = await read_signal(event)
        elif decision := await _decision_in(event):
            recorded.decisions.append(decision)
            staged = [] if decision.needs_records else staged + decision.chunks
            if not (decision.more or decision.needs_records):
                recorded.chunks = staged if decision.replaces else recorded.chunks + staged
                recorded.run, staged = decision.run, []
                for event_id in decision.handled:
                    recorded.unhandled.pop(event_id, None)
    return recorded


async def read_signal(event: HistoryEvent) -> Event:
    signal = event.workflow_execution_signaled_event_attributes
    payloads = await CODEC.decode(signal.input.payloads)
    return protocol.signal_event(signal.signal_name, [payload.data for payload in payloads])


async def recover_coordinator(
    client: Client, cluster: str, this_run: str, last_run: str, now: float
) -> tuple[State | None, list[Event]]:
    """The state of the latest run that had one, and the signals that no run has handled since."""
    missed: list[Event] = []
    with as_service_error():
        async for run, history in _earlier_runs(client, cluster, this_run, last_run):
            state = None
            if workflow_type(history) == names.COORDINATOR:
                recorded = await read_recorded(history)
                events = [e for e in recorded.unhandled.values() if e.kind in _SIGNALS]
                if recorded.run == run:
                    state = await asyncio.to_thread(read_state, records_in(recorded.chunks), now)
                elif recorded.run:
                    events = [event for event in events if not is_resume(event)]
            else:
                state, events = await migration().read_coordinator(history)
            missed = events + missed
            if state:
                return state, missed
    return None, missed


async def recover_remediation(
    client: Client, workflow_id: str, this_run: str, last_run: str
) -> tuple[remediation.RemediationState, list[Event]]:
    with as_service_error():
        _, history = await _last_of_chain(client, workflow_id, this_run, last_run)
    if workflow_type(history) != names.REMEDIATION:
        return await migration().read_remediation(history)
    recorded = await read_recorded(history)
    signals = [event for event in recorded.unhandled.values() if event.kind == names.ASSIGNMENT]
    return remediation.SCHEMA.read(records_in(recorded.chunks))[0], signals


def is_resume(event: Event) -> bool:
    """A reset sends old signals again, and an old resume must not lift a later stop."""
    with suppress(ValueError):
        return event.kind == names.PAUSE and not adapter(Pause).validate_json(event.data).paused
    return False


def workflow_type(history: WorkflowHistory) -> str:
    return history.events[0].workflow_execution_started_event_attributes.workflow_type.name


async def _decision_in(event: HistoryEvent) -> Decision | None:
    details = event.marker_recorded_event_attributes.details
    if "result" not in details:
        return None
    activity = json.loads(details["data"].payloads[0].data)["activity_type"]
    is_decision = activity in (names.DECIDE_FOR_CLUSTER, names.DECIDE_FOR_NODE)
    return await decode(details["result"].payloads, Decision) if is_decision else None


async def _earlier_runs(
    client: Client, cluster: str, this_run: str, last_run: str
) -> AsyncIterator[tuple[str, WorkflowHistory]]:
    """The latest first."""
    name, seen = names.coordinator_id(cluster), {this_run}
    with unless_missing():
        if last_run:
            run, history = await _last_of_chain(client, name, this_run, last_run)
            seen.add(run)
            yield run, history
    listed = client.list_workflows(f"WorkflowId = '{name}'", limit=200, rpc_timeout=_TIMEOUT)
    runs = [found async for found in listed]
    for found in sorted(runs, key=lambda r: r.close_time or datetime.now(UTC), reverse=True):
        if found.run_id not in seen:
            # The list lags, so the run may have a successor that is not on it yet.
            run, history = await _last_of_chain(client, name, this_run, found.run_id, seen)
            seen.add(run)
            yield run, history


async def _last_of_chain(
    client: Client, name: str, this_run: str, run: str, seen: Collection[str] = ()
) -> tuple[str, WorkflowHistory]:
    while True:
        history = await client.get_workflow_handle(name, run_id=run).fetch_history(
            rpc_timeout=_TIMEOUT
        )
        ending = history.events[-1].workflow_execution_continued_as_new_event_attributes
        if ending.new_execution_run_id in ("", this_run, *seen):
            return run, history
        run = ending.new_execution_run_id
