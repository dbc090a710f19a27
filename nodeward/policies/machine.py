"""What the state machines share: the events that they take, and the commands that they give."""

from dataclasses import dataclass, field
from math import inf
from typing import Any, Generic, TypeVar

from nodeward.model.fields import DAY, MINUTE
from nodeward.model.protocol import CancelActivity, Command, SetTimer, StartActivity

Input = TypeVar("Input")

# After a crash, this is how long an activity waits before another worker takes it up.
HEARTBEAT_TIMEOUT = 8.0
# Temporal Cloud bills each heartbeat, so a wait that only reads sends few after this long.
SHORT_WAIT = 2 * MINUTE
LONG_WAIT_HEARTBEAT_TIMEOUT = 4 * MINUTE
# With Temporal's back-off, this many tries take about 30 s.
ATTEMPTS = 10
_RESTART_AFTER = 15.0
_TIMERS_LAG = 5.0


@dataclass(frozen=True, eq=False)
class Activity(Generic[Input]):
    """An activity's name, its types, and how Temporal runs it."""

    name: str
    takes: type[Input]
    gives: Any
    # By default an activity keeps its own deadline, and the heartbeat finds a dead worker.
    timeout: float = 365 * DAY
    heartbeat: float = HEARTBEAT_TIMEOUT
    schedule_to_start: float = 0.0
    attempts: int = ATTEMPTS
    local: bool = False
    # Its result must be known, so it is not cancelled, and its run does not end before it does.
    must_finish: bool = False

    def __post_init__(self) -> None:
        ACTIVITIES[self.name] = self


# By name, for reading their results.
ACTIVITIES: dict[str, Activity[Any]] = {}


@dataclass(frozen=True, slots=True)
class RunStarted:
    """No activity or timer of an earlier run is left."""

    # The activities that ended just before, whose results follow.
    ended: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True)
class TimerFired:
    at: float


@dataclass(frozen=True, slots=True)
class ActivityEnded:
    id: str
    activity: Activity[Any]
    input: Any
    result: Any = None
    error: str = ""
    # The error is a timeout or a worker's shutdown, and no fault of the activity.
    interrupted: bool = False


@dataclass(frozen=True, slots=True)
class SignalEnded:
    number: int
    delivered: bool


@dataclass(frozen=True, slots=True)
class Running:
    id: str
    name: str
    must_finish: bool = False


@dataclass(slots=True)
class Pending:
    """The activities and timers that have not ended. Each task runs one activity at a time."""

    activities: dict[str, Running] = field(default_factory=dict)
    not_before: dict[str, float] = field(default_factory=dict)
    timers: list[float] = field(default_factory=list)
    started: int = 0

    @property
    def must_finish(self) -> set[str]:
        return {running.id for running in self.activities.values() if running.must_finish}


class Commands:
    """Collects the commands of one decision, and keeps `Pending` in step with them."""

    def __init__(self, pending: Pending, now: float) -> None:
        self._pending, self.now = pending, now
        self._commands: list[Command] = []
        self._wake = (inf, "")

    def add(self, command: Command) -> None:
        self._commands.append(command)

    def running(self, task: str) -> Running | None:
        return self._pending.activities.get(task)

    def is_free(self, task: str, summary: str = "Try again") -> bool:
        """Whether the task may start an activity now. If it is delayed, a timer is set."""
        if (not_before := self._pending.not_before.get(task, 0.0)) > self.now:
            self.wake(not_before, summary)
        return not_before <= self.now and not self.running(task)

    def start(
        self,
        task: str,
        activity: Activity[Input],
        asked: Input,
        summary: str,
        waited: float = 0.0,
        *,
        local: bool = False,
    ) -> None:
        """`waited`: how long the wait has lasted that this activity goes on with."""
        self._pending.started += 1
        activity_id = f"{activity.name}-{self._pending.started}"
        self._pending.activities[task] = Running(activity_id, activity.name, activity.must_finish)
        self._pending.not_before.pop(task, None)
        heartbeat = LONG_WAIT_HEARTBEAT_TIMEOUT if waited >= SHORT_WAIT else activity.heartbeat
        options = heartbeat, activity.schedule_to_start, activity.attempts, activity.local or local
        self.add(
            StartActivity(activity_id, activity.name, asked, summary, activity.timeout, *options)
        )

    def cancel(self, task: str) -> None:
        if running := self._pending.activities.pop(task, None):
            self.add(CancelActivity(running.id))

    def delay(self, task: str, seconds: float) -> None:
        self._pending.not_before[task] = self.now + seconds

    def wake(self, at: float, summary: str) -> None:
        if at < self._wake[0]:
            self._wake = at, summary

    def run_started(self, event: RunStarted) -> None:
        running = self._pending.activities.items()
        self._pending.activities = {task: one for task, one in running if one.id in event.ended}
        self._pending.timers = []

    def timer_fired(self, event: TimerFired) -> None:
        self._pending.timers = [at for at in self._pending.timers if at != event.at]
        # It may fire a moment early. If the clock has been set back, it is set again instead.
        if event.at < self.now + _TIMERS_LAG:
            self.now = max(self.now, event.at)

    def activity_ended(self, event: ActivityEnded) -> str:
        """The task that it belongs to, or nothing if it was cancelled."""
        activities = self._pending.activities
        task = next((task for task, running in activities.items() if running.id == event.id), "")
        if task:
            del activities[task]
            if event.error:
                self.delay(task, 1.0 if event.interrupted else _RESTART_AFTER)
        return task

    def finish(self) -> list[Command]:
        # A timer is never cancelled: one that is no longer needed causes a spare decision.
        at, summary = self._wake
        # A timer runs for its length. If the clock has jumped past it, it may not fire for hours.
        timers = self._pending.timers
        is_covered = any(self.now - _TIMERS_LAG < one <= at for one in timers) or at in timers
        if at < inf and not is_covered:
            timers.append(at)
            self.add(SetTimer(at, max(0.001, at - self.now), summary))
        return self._commands
