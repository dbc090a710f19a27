"""Keeps decisions and runs within Temporal's limits on payloads and histories."""

import uuid
from dataclasses import replace

from pydantic_core import to_json
from temporalio import activity

from nodeward import names
from nodeward.adapters.temporal.chunks import pack, records_in, to_chunks
from nodeward.model import protocol
from nodeward.model.protocol import ContinueAsNew, DecideInput, Decision, Log

# Temporal takes 2 MiB in one payload. Chunks are base64, which the payload codec shrinks to 3/4.
_MOST_TEXT = 2_500_000
# Temporal suggests a new run at about these.
_LONG_HISTORY_EVENTS, _LONG_HISTORY_BYTES = 4000, 4_000_000


def new_revision() -> str:
    """Random, since a workflow task that failed may have made another decision at this point."""
    return uuid.uuid4().hex[:12]


def most_events(base_size: int) -> int:
    """How long a coordinator's run may grow. A large state is costly to carry, so it gets longer.

    A signal that meets the end of a run has Temporal refuse others until the run is replayed.
    """
    return 400 + base_size // 2000


def is_new_run_due(asked: DecideInput) -> bool:
    if asked.has_open_updates:
        return False
    # A run that ended before its first decision could starve the events that it carries.
    if protocol.RUN_STARTED in asked.events and not asked.failing_since:
        return False
    # A state too large to carry makes the next run's history long from its start.
    has_grown = (
        asked.base_size <= _MOST_TEXT
        or asked.long_history_bytes > asked.base_size + _LONG_HISTORY_BYTES
        or asked.history_length > _LONG_HISTORY_EVENTS
    )
    is_waited_for = activity.info().workflow_type in (names.COORDINATOR, names.FLEET)
    is_slow_to_replay = is_waited_for and asked.history_length > most_events(asked.base_size)
    is_long = asked.long_history_bytes > 0 or is_slow_to_replay
    return asked.cancel_requested or (is_long and has_grown)


def new_run(asked: DecideInput) -> Decision | None:
    """It handles no event, so a workflow task that fails at the last moment repeats nothing."""
    chunks = to_chunks(records_in(asked.chunks or []).items())

    if sum(map(len, chunks)) + len(pack(to_json(asked.events).decode())) * 2 <= _MOST_TEXT:
        return Decision(new_revision(), asked.run, [], chunks, True, [ContinueAsNew()])
    # The next run reads this one's history, which gives back signals and no other event.
    has_results = any(event.kind == protocol.ACTIVITY_ENDED for event in asked.events.values())
    if has_results and not asked.failing_since:
        return None
    return Decision(asked.revision, asked.run, commands=[ContinueAsNew(carry=False)])


def split(decision: Decision) -> list[Decision]:
    """Parts that each fit into one event of the history."""
    chunks, commands = decision.chunks, decision.commands
    size = sum(map(len, [*chunks, *(c.data for c in commands if isinstance(c, Log))]))
    half, some = len(chunks) // 2, len(commands) // 2
    if size <= _MOST_TEXT or not (half or some):
        return [decision]
    first = Decision(decision.revision, chunks=chunks[:half], commands=commands[:some], more=True)
    return split(first) + split(replace(decision, chunks=chunks[half:], commands=commands[some:]))
