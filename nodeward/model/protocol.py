"""What a workflow and its `decide` activity exchange. Histories store it: only add to it."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

# A machine's state: each value is JSON. In a list of changes, None deletes the record.
# A workflow has them only as chunks of text, which `adapters.temporal.chunks` writes.
Records = dict[str, str]
Changes = dict[str, str | None]

# The kinds of event that are no signal or update.
RUN_STARTED, RECOVER, CANCELLED, TIMER_FIRED = "runStarted", "recover", "cancelled", "timerFired"
ACTIVITY_ENDED, SIGNAL_ENDED = "activityEnded", "signalEnded"


@dataclass(frozen=True, slots=True)
class Event:
    kind: str
    # JSON. The workflow never reads it.
    data: str = "null"
    # For an update, the ID to answer.
    update: str = ""


@dataclass(frozen=True, slots=True)
class Snapshot:
    """The input of a run."""

    chunks: list[str] = field(default_factory=list)
    # Those that no decision has handled yet.
    events: list[Event] = field(default_factory=list)
    revision: str = ""
    failing_since: float = 0.0


@dataclass(frozen=True, slots=True)
class StartActivity:
    id: str
    name: str
    input: Any
    summary: str
    timeout: float
    heartbeat: float = 0.0
    schedule_to_start: float = 0.0
    attempts: int = 0
    local: bool = False
    kind: Literal["startActivity"] = "startActivity"


@dataclass(frozen=True, slots=True)
class CancelActivity:
    id: str
    kind: Literal["cancelActivity"] = "cancelActivity"


@dataclass(frozen=True, slots=True)
class SetTimer:
    at: float
    seconds: float
    summary: str
    kind: Literal["setTimer"] = "setTimer"


@dataclass(frozen=True, slots=True)
class Signal:
    """A remediation's progress, for its coordinator."""

    number: int
    input: Any
    # A failure is always reported. With this, a success is too.
    confirm: bool = False
    kind: Literal["signal"] = "signal"


@dataclass(frozen=True, slots=True)
class AnswerUpdate:
    id: str
    result: Any
    refused: bool = False
    kind: Literal["answerUpdate"] = "answerUpdate"


@dataclass(frozen=True, slots=True)
class SetVisibility:
    details: str
    search_attributes: dict[str, str | list[str]]
    kind: Literal["setVisibility"] = "setVisibility"


@dataclass(frozen=True, slots=True)
class Log:
    """Audit entries or timings, as one chunk. A replay does not write them again."""

    logger: str
    data: str
    kind: Literal["log"] = "log"


@dataclass(frozen=True, slots=True)
class ContinueAsNew:
    # Without this, the next run reads the records from this run's history.
    carry: bool = True
    kind: Literal["continueAsNew"] = "continueAsNew"


@dataclass(frozen=True, slots=True)
class Complete:
    result: Any
    kind: Literal["complete"] = "complete"


Command = Annotated[
    StartActivity
    | CancelActivity
    | SetTimer
    | Signal
    | AnswerUpdate
    | SetVisibility
    | Log
    | ContinueAsNew
    | Complete,
    Field(discriminator="kind"),
]


@dataclass(frozen=True, slots=True)
class DecideInput:
    """Temporal does not record a local activity's input, so this may differ in a replay."""

    revision: str
    events: dict[str, Event]
    now: float
    # The run that the records belong to, and the run whose history this one began with.
    run: str
    original_run: str
    # Sent only when the worker does not have this revision.
    chunks: list[str] | None = None
    # Set once Temporal suggests a new run.
    long_history_bytes: int = 0
    history_length: int = 0
    base_size: int = 0
    failing_since: float = 0.0
    cancel_requested: bool = False
    # Only the run that accepted an update can answer it.
    has_open_updates: bool = False
    # Which part of a large decision to return. The first is 0.
    part: int = 0
    # When Temporal started this run. Unlike `now`, it is the same when a task is tried again.
    started_at: float = 0.0


@dataclass(frozen=True, slots=True)
class Failure:
    since: float
    error: str
    retry_after: float = 0.0


@dataclass(frozen=True, slots=True)
class Decision:
    revision: str = ""
    run: str = ""
    # The IDs of the events that it has dealt with.
    handled: list[str] = field(default_factory=list)
    chunks: list[str] = field(default_factory=list)
    # The chunks are the whole state, and no change to it.
    replaces: bool = False
    commands: list[Command] = field(default_factory=list)
    # Nothing was decided: the worker needs the records, or it has failed.
    needs_records: bool = False
    failure: Failure | None = None
    # It is too large for one event. Nothing of it counts until its last part is recorded.
    more: bool = False
    # When the coordinator last asked the engines to announce themselves.
    roll_call: float = 0.0


@dataclass(frozen=True, slots=True)
class Cursor:
    """How far a reader has got."""

    revision: str = ""
    run: str = ""
    position: int = 0


@dataclass(frozen=True, slots=True)
class Page:
    chunks: list[str]
    cursor: Cursor
    # The reader must forget what it has.
    from_start: bool = False
    more: bool = False
    # How many events this run has received, and how many of the first of them are decided.
    received: int = 0
    decided: int = 0
    failure: Failure | None = None
    roll_call: float = 0.0


def signal_event(name: str, args: list[bytes]) -> Event:
    return Event(name, args[0].decode(errors="replace") if args and args[0] else "null")


def signal_id(number: int) -> str:
    """Signals are numbered in the order of the history, so that a reader can match them."""
    return f"signal-{number}"


def carried_id(number: int) -> str:
    return f"carried-{number}"
