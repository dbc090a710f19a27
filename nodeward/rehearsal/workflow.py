"""Carries out a remediation's commands on the rehearsal's clock, as its workflow would."""

from collections.abc import Callable, Coroutine, Generator, Mapping
from dataclasses import dataclass
from math import inf
from typing import Any

from nodeward.model.protocol import (
    CancelActivity,
    Command,
    Complete,
    SetTimer,
    Signal,
    StartActivity,
)
from nodeward.policies.machine import ACTIVITIES, Activity, ActivityEnded, SignalEnded, TimerFired
from nodeward.policies.messages import Progress
from nodeward.policies.remediation.machine import Event, Remediation
from nodeward.rehearsal.clock import Clock, Timer

StandIn = Callable[[Any], Coroutine[Any, Any, Any]]


@dataclass(frozen=True, slots=True)
class Until:
    """A stand-in awaits this to go on at `time`, or sooner once the condition holds."""

    time: float
    condition: Callable[[], bool] = lambda: False

    def __await__(self) -> Generator["Until", None, None]:
        yield self


@dataclass(slots=True)
class _Running:
    command: StartActivity
    stand_in: Coroutine[Any, Any, Any]
    until: Until | None = None
    timer: Timer | None = None


class SimulatedWorkflow:
    def __init__(
        self,
        machine: Remediation,
        clock: Clock,
        stand_ins: Mapping[Activity[Any], StandIn],
        report: Callable[[Progress], None],
    ) -> None:
        self._machine, self._clock, self._stand_ins, self._report = (
            machine,
            clock,
            stand_ins,
            report,
        )
        self.events: list[Event] = []
        self.is_complete = False
        self._running: dict[str, _Running] = {}

    def run(self) -> None:
        """Go on until everything waits."""
        while not self.is_complete:
            for running in list(self._running.values()):
                self._resume(running)
            if not self.events:
                return
            events, self.events = self.events, []
            for command in self._machine.decide(events, self._clock.now):
                self._carry_out(command)

    def _carry_out(self, command: Command) -> None:
        match command:
            case StartActivity():
                stand_in = self._stand_ins[ACTIVITIES[command.name]](command.input)
                self._running[command.id] = _Running(command, stand_in)
            case CancelActivity():
                if cancelled := self._running.pop(command.id, None):
                    cancelled.stand_in.close()
            case SetTimer(at):
                self._clock.at(at, lambda: self._timer_fired(at))
            case Signal():
                self._report(command.input)
                if command.confirm:
                    self.events.append(SignalEnded(command.number, delivered=True))
            case Complete():
                self.is_complete = True

    def _timer_fired(self, at: float) -> None:
        self.events.append(TimerFired(at))
        self.run()

    def _resume(self, running: _Running) -> None:
        while not (until := running.until) or until.time <= self._clock.now or until.condition():
            if running.timer:
                running.timer.cancel()
            try:
                running.until = until = running.stand_in.send(None)
            except StopIteration as ended:
                asked = self._running.pop(running.command.id).command
                activity = ACTIVITIES[asked.name]
                self.events.append(ActivityEnded(asked.id, activity, asked.input, ended.value))
                return
            if self._clock.now < until.time < inf:
                running.timer = self._clock.at(until.time, self.run)
