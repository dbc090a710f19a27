"""Runs a state machine for its workflow, and returns the records that changed with the commands.

A local activity can run twice, and before its result is committed, so this changes nothing outside.
"""

import logging
import uuid
from abc import ABC, abstractmethod
from collections import OrderedDict
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

from pydantic_core import to_json
from temporalio import activity

from nodeward import names
from nodeward.adapters.temporal.connection import compress
from nodeward.errors import NodewardError
from nodeward.model import protocol
from nodeward.model.audit import Entry
from nodeward.model.protocol import (
    AnswerUpdate,
    Command,
    Complete,
    ContinueAsNew,
    DecideInput,
    Decision,
    Failure,
    Log,
    Records,
    SetVisibility,
)
from nodeward.model.reasons import Reason
from nodeward.model.wording import one_line
from nodeward.policies.records import Recorder
from nodeward.views.sentences import text
from nodeward.views.temporal_ui import show_failure

log = logging.getLogger(__name__)

Machine = TypeVar("Machine")

# Temporal takes 2 MiB in one payload.
_MOST_BYTES = 1_900_000
_MOST_CACHED = 1000
_ENTRIES_PER_LOG = 1000
_SLOWEST_RETRY = 10.0
# Temporal suggests a new run at about these.
_LONG_HISTORY_EVENTS, _LONG_HISTORY_BYTES = 4000, 4_000_000


@dataclass
class Cached(Generic[Machine]):
    """A machine that is at one revision of its workflow's records."""

    machine: Machine
    recorder: Recorder[Any]
    revision: str = ""
    # What is left of a decision that is too large for one result.
    parts: list[Decision] = field(default_factory=list)
    search_attributes: dict[str, str | list[str]] = field(default_factory=dict)


class Decider(ABC, Generic[Machine]):
    def __init__(self) -> None:
        self._cache: OrderedDict[str, Cached[Machine]] = OrderedDict()

    @abstractmethod
    async def _decide(
        self, cached: Cached[Machine] | None, asked: DecideInput
    ) -> tuple[Cached[Machine], Decision]:
        """With nothing cached, `asked` has the records."""

    async def run(self, asked: DecideInput) -> Decision:
        key = activity.info().workflow_id or ""
        # It leaves the cache first, so that a try which fails leaves nothing half changed.
        cached = self._cache.pop(key, None)
        if cached and (cached.revision != asked.revision or asked.records is not None):
            cached = None
        if asked.records is None and not (cached and bool(cached.parts) == asked.next_part):
            return Decision(needs_records=True)
        if not (cached and asked.next_part):
            try:
                cached, decision = await self._decide(cached, asked)
            except Exception as error:
                # Any exception: raising would hide it, since no query passes a local activity.
                log.log(
                    logging.ERROR,
                    "%s cannot decide: %s",
                    key,
                    error,
                    exc_info=not asked.failing_since,
                )
                return self._failed(asked, error)
            cached.revision = decision.revision
            cached.parts = split(decision)
        part = cached.parts.pop(0)
        if not any(isinstance(command, Complete) for command in part.commands):
            self._cache[key] = cached
        if len(self._cache) > _MOST_CACHED:
            self._cache.popitem(last=False)
        return part

    def _failed(self, asked: DecideInput, error: Exception) -> Decision:
        """Signals wait for a later try. A command must not take effect hours after it was given."""
        said = one_line(str(error) if isinstance(error, NodewardError) else repr(error))
        since = asked.failing_since or asked.now
        failure = Failure(since, said, min(max(asked.now - since, 0.5), _SLOWEST_RETRY))
        updates = {key: event.update for key, event in asked.events.items() if event.update}
        refusal = text(Reason("CommandNotApplied", detail=f"nodeward cannot decide ({said})."))
        commands: list[Command] = [show_failure(said)]
        commands += [AnswerUpdate(update, refusal, refused=True) for update in updates.values()]
        if asked.records is not None and not updates and (ending := next_run(asked, asked.records)):
            commands.append(ending)
        return Decision(asked.revision, asked.run, [*updates], commands=commands, failure=failure)


def next_run(asked: DecideInput, records: Records) -> ContinueAsNew | None:
    """Whether to continue as new now. The events are then left for the next run."""
    cancelled = protocol.CANCELLED in asked.events
    is_own = asked.run == activity.info().workflow_run_id or not records
    if not (asked.long_history_bytes or cancelled) or not is_own:
        return None
    if any(event.update for event in asked.events.values()):
        return None
    size = compressed_size([records, asked.events])
    if size <= _MOST_BYTES:
        return ContinueAsNew()
    # The next run's history begins with all of it, and would be too long at once.
    has_grown = asked.long_history_bytes > size + _LONG_HISTORY_BYTES
    is_due = cancelled or has_grown or asked.history_length > _LONG_HISTORY_EVENTS
    # Only signals can be read back from a history.
    has_results = any(event.kind == protocol.ACTIVITY_ENDED for event in asked.events.values())
    return (
        ContinueAsNew(carry=False) if is_due and (asked.failing_since or not has_results) else None
    )


def ending_run(asked: DecideInput, ending: ContinueAsNew) -> Decision:
    cancel = [protocol.CANCELLED] if protocol.CANCELLED in asked.events else []
    return Decision(asked.revision, asked.run, cancel, commands=[ending])


def decision_of(
    cached: Cached[Any],
    asked: DecideInput,
    changes: protocol.Changes,
    commands: list[Command],
    entries: list[Entry],
    shown: SetVisibility,
) -> Decision:
    if protocol.RUN_STARTED in asked.events:
        cached.search_attributes = {}
    # Each write of a search attribute is an event in the history.
    changed = {
        k: v
        for k, v in shown.search_attributes.items()
        if v and cached.search_attributes.get(k) != v
    }
    cached.search_attributes = shown.search_attributes
    logs = [
        Log(names.ENTRIES_LOGGER, to_json(entries[at : at + _ENTRIES_PER_LOG]).decode())
        for at in range(0, len(entries), _ENTRIES_PER_LOG)
    ]
    entries.clear()
    # A cancel is handled by the decision that ends the run.
    handled = [key for key in asked.events if key != protocol.CANCELLED]
    return Decision(
        uuid.uuid4().hex[:12],
        activity.info().workflow_run_id or "",
        handled,
        changes,
        [*logs, replace(shown, search_attributes=changed), *map(_worded, commands)],
    )


def _worded(command: Command) -> Command:
    if isinstance(command, AnswerUpdate | Complete) and isinstance(command.result, Reason):
        return replace(command, result=text(command.result))
    return command


def compressed_size(value: object) -> int:
    """At least what Temporal would be sent."""
    raw = to_json(value)
    return len(raw) if len(raw) <= _MOST_BYTES else len(compress(raw))


def split(decision: Decision) -> list[Decision]:
    """Parts that each fit into one event of the history."""
    sizes = sum(len(value or "") for value in decision.changes.values())
    sizes += sum(len(c.data) for c in decision.commands if isinstance(c, Log))
    if sizes < _MOST_BYTES or compressed_size(decision) <= _MOST_BYTES:
        return [decision]
    changes, commands = list(decision.changes.items()), decision.commands
    half, some = len(changes) // 2, len(commands) // 2
    if not (half or some):
        return [decision]
    first = Decision(
        decision.revision, changes=dict(changes[:half]), commands=commands[:some], more=True
    )
    return split(first) + split(
        replace(decision, changes=dict(changes[half:]), commands=commands[some:])
    )
