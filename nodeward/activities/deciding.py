"""Runs a state machine for its workflow, and returns the records that changed with the commands.

A local activity can run twice, and before its result is committed, so this changes nothing outside.
"""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections import OrderedDict, deque
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

from pydantic_core import to_json
from temporalio import activity

from nodeward import names
from nodeward.activities.history_limits import is_new_run_due, new_revision, new_run, split
from nodeward.adapters.temporal.chunks import pack, to_chunks
from nodeward.errors import NodewardError
from nodeward.model import protocol
from nodeward.model.audit import Entry
from nodeward.model.protocol import (
    AnswerUpdate,
    Changes,
    Command,
    Complete,
    ContinueAsNew,
    DecideInput,
    Decision,
    Failure,
    Log,
    SetVisibility,
)
from nodeward.model.reasons import Reason
from nodeward.model.wording import one_line
from nodeward.policies.machine import Pending
from nodeward.policies.records import Recorder
from nodeward.views.sentences import text
from nodeward.views.temporal_ui import show_failure

log = logging.getLogger(__name__)

Machine = TypeVar("Machine")

_MOST_CACHED = 1000
_ENTRIES_PER_LOG = 1000
_SLOWEST_RETRY = 10.0


@dataclass
class Cached(Generic[Machine]):
    """A machine, at the last of the revisions that it has been through."""

    machine: Machine
    recorder: Recorder[Any]
    pending: Pending
    revisions: deque[str] = field(default_factory=lambda: deque(maxlen=100))
    # The last decision, in as many parts as its size needs.
    parts: list[Decision] = field(default_factory=list)
    search_attributes: dict[str, str | list[str]] = field(default_factory=dict)


class Decider(ABC, Generic[Machine]):
    def __init__(self) -> None:
        self._cache: OrderedDict[str, Cached[Machine]] = OrderedDict()

    @abstractmethod
    async def _load(self, asked: DecideInput) -> Cached[Machine]:
        """The machine that `asked.chunks` hold."""

    @abstractmethod
    async def _decide(
        self, cached: Cached[Machine] | None, asked: DecideInput
    ) -> tuple[Cached[Machine], Decision]:
        """Nothing is cached if the run has no state of its own yet."""

    def _has_state(self, asked: DecideInput) -> bool:
        """Whether the chunks are this run's to go on from."""
        return asked.run == activity.info().workflow_run_id

    async def run(self, asked: DecideInput) -> Decision:
        key = activity.info().workflow_id or ""
        # It leaves the cache first, so that a try which fails leaves nothing half changed.
        cached = self._cache.pop(key, None)
        if cached and cached.revisions[-1] != asked.revision:
            cached = None
        try:
            if not (cached and asked.part):
                cached, decision = await self._next(cached, asked)
                if not cached:
                    return decision
                cached.parts = split(decision)
        except Exception as error:
            # Raising would hide it: no query is answered while a local activity is retried.
            trace = None if asked.failing_since else error
            log.error("%s cannot process its events: %r", key, error, exc_info=trace)  # noqa: TRY400
            return self._failed(asked, _describe(error))
        part = cached.parts[asked.part]
        if not any(isinstance(command, Complete) for command in part.commands):
            self._cache[key] = cached
        if len(self._cache) > _MOST_CACHED:
            self._cache.popitem(last=False)
        return part

    async def _next(
        self, cached: Cached[Machine] | None, asked: DecideInput
    ) -> tuple[Cached[Machine] | None, Decision]:
        if asked.chunks is None and not cached:
            return None, Decision(needs_records=True)
        if not self._has_state(asked):
            return await self._decide(None, asked)
        if not cached:
            cached = await self._load(asked)
            cached.revisions.append(asked.revision)
        if is_new_run_due(asked) and cached.pending.must_finish <= asked.events.keys():
            if asked.chunks is None:
                return cached, Decision(needs_records=True)
            if ending := await asyncio.to_thread(new_run, asked):
                cached.revisions.append(ending.revision)
                return cached, ending
        return await self._decide(cached, asked)

    def _failed(self, asked: DecideInput, error: str) -> Decision:
        """Signals wait for a later try. A command must not take effect hours after it was given."""
        since = asked.failing_since or asked.now
        failure = Failure(since, error, min(max(asked.now - since, 0.5), _SLOWEST_RETRY))
        # Temporal terminates a run whose history outgrows its limit.
        if ending := self._end_failing_run(asked):
            return replace(ending, failure=failure)
        updates = {key: event.update for key, event in asked.events.items() if event.update}
        refusal = text(
            Reason(
                "CommandNotApplied", detail=f"nodeward failed to decide the next step ({error})."
            )
        )
        commands: list[Command] = [show_failure(error)]
        commands += [AnswerUpdate(update, refusal, refused=True) for update in updates.values()]
        return Decision(asked.revision, asked.run, [*updates], commands=commands, failure=failure)

    def _end_failing_run(self, asked: DecideInput) -> Decision | None:
        if asked.chunks is None or asked.has_open_updates:
            return None
        if self._has_state(asked):
            return new_run(asked) if is_new_run_due(asked) else None
        # A coordinator's next run looks for the state in the earlier ones, so there must be few.
        is_coordinator = activity.info().workflow_type == names.COORDINATOR
        if is_coordinator and (asked.cancel_requested or asked.long_history_bytes):
            return Decision(asked.revision, asked.run, commands=[ContinueAsNew(carry=False)])
        return None


def decision_of(
    cached: Cached[Any],
    asked: DecideInput,
    changes: Changes,
    commands: list[Command],
    entries: list[Entry],
    shown: SetVisibility,
) -> Decision:
    """It empties `entries`."""
    if protocol.RUN_STARTED in asked.events:
        cached.search_attributes = {}
    # Each write of a search attribute is an event in the history.
    before, cached.search_attributes = cached.search_attributes, shown.search_attributes
    changed = {k: v for k, v in shown.search_attributes.items() if v and before.get(k) != v}
    logs = [
        Log(names.ENTRIES_LOGGER, pack(to_json(entries[at : at + _ENTRIES_PER_LOG]).decode()))
        for at in range(0, len(entries), _ENTRIES_PER_LOG)
    ]
    entries.clear()
    replaces = not cached.revisions
    cached.revisions.append(new_revision())
    return Decision(
        cached.revisions[-1],
        activity.info().workflow_run_id or "",
        [*asked.events],
        to_chunks(changes.items()),
        replaces,
        [*logs, replace(shown, search_attributes=changed), *map(_worded, commands)],
    )


def _worded(command: Command) -> Command:
    if isinstance(command, AnswerUpdate | Complete) and isinstance(command.result, Reason):
        return replace(command, result=text(command.result))
    return command


def _describe(error: Exception) -> str:
    return one_line(str(error) if isinstance(error, NodewardError) else repr(error))
