"""A remediation's state machine, with a test in the place of its workflow and its coordinator.

A second machine makes each decision from the records alone, and must give the same commands.
"""

from dataclasses import replace

from pydantic_core import to_json

from nodeward.faults.bundle import DiagnosticBundle
from nodeward.model.incidents import Command, Evidence
from nodeward.model.protocol import CancelActivity, Signal, StartActivity
from nodeward.model.runbooks import HEAL, ISOLATE, RESTARTS
from nodeward.model.tickets import Posted, TicketRef
from nodeward.policies.machine import ACTIVITIES, ActivityEnded, SignalEnded, TimerFired
from nodeward.policies.messages import Assignment
from nodeward.policies.records import adapter
from nodeward.policies.remediation.activities import Outcome, Result
from nodeward.policies.remediation.machine import Remediation
from nodeward.policies.remediation.state import SCHEMA
from nodeward.policies.remediation.transitions import new_remediation
from nodeward.views.tickets import ticket_event
from tests.builders import ECC, LOST
from tests.policies.recording import Recording

START = 1_800_000_000.0
# These end at once, unless a test asks to end them itself.
ROUTINE = {
    "collectEvidence": DiagnosticBundle(START),
    "postTicket": Posted(TicketRef("1")),
    **dict.fromkeys(("listJobs", "cleanUp", "withdrawReboot"), Outcome(Result.DONE)),
}


def seen(fault, since=START):
    return Evidence(f"{fault}-{since}", fault, since, since, since, latched=True)


class Workflow:
    def __init__(self, runbook=HEAL, by_hand=(), **changes):
        self.now, self.by_hand = START, by_hand
        first = Assignment(1, "lab", "n0", "i", faulty_boot="b", current_boot="b", permit=1)
        first.due, first.runbooks = [seen(LOST)], {LOST: runbook, ECC: ISOLATE}
        self.assignment = replace(first, **{"remedies": list(RESTARTS), **changes})
        self.machine = Remediation(new_remediation(self.assignment))
        self.recorder = Recording(SCHEMA)
        self.recorder.save(self.machine.state)
        self.running, self.commands, self.audit, self.tickets = {}, [], [], []
        self.tell(self.assignment)

    def assign(self, verb=None, approval="", **changes):
        number = self.assignment.number + 1
        commands = [Command(number, verb, "on-call", self.now, approval)] if verb else []
        self.assignment = replace(self.assignment, number=number, commands=commands, **changes)
        self.tell(self.assignment)

    def ending(self, name, result=Result.DONE, error="", interrupted=False, **more):
        """The event for the end of the activity, which must be the only one that runs."""
        assert self.doing == [name]
        self.now += 1
        _, started = self.running.popitem()
        outcome = None if error else Outcome(result, at=self.now, **more)
        activity = ACTIVITIES[name]
        return ActivityEnded(started.id, activity, started.input, outcome, error, interrupted)

    def end(self, *given, **more):
        self.tell(self.ending(*given, **more))

    def reach(self, name):
        """Let each step succeed until that activity runs."""
        while self.doing != [name]:
            (doing,) = self.doing
            result = Result.BOOTED if doing == "awaitBoot" else Result.DONE
            self.end(doing, result, boot_id="b2")
        return self

    def wait(self, seconds):
        self.now += seconds
        self.tell(*(TimerFired(at) for at in self.machine.state.pending.timers if at <= self.now))

    def tell(self, *events):
        while events := self._carry_out(self._decide("decide", events)):
            pass

    def give_up(self, *events):
        self.tell(*self._carry_out(self._decide("give_up", events, "KeyError('x')")))

    def _decide(self, how, events, *more):
        restarted = Remediation(SCHEMA.read(self.recorder.records)[0])
        again = getattr(restarted, how)(events, *more, self.now)
        commands = getattr(self.machine, how)(events, *more, self.now)
        assert (to_json(commands), self.machine.state) == (to_json(again), restarted.state)
        self.audit += self.machine.state.audit_entries
        self.machine.state.audit_entries.clear()
        self.recorder.save(self.machine.state)
        return commands

    def _carry_out(self, commands):
        events = []
        self.commands += commands
        for command in commands:
            match command:
                case StartActivity(id, name, asked):
                    activity = ACTIVITIES[name]
                    asked = adapter(activity.takes).validate_json(to_json(asked))
                    if name == "postTicket":
                        self.tickets.append(ticket_event(asked.notice))
                    if name in ROUTINE and name not in self.by_hand:
                        events.append(ActivityEnded(id, activity, asked, ROUTINE[name]))
                    else:
                        self.running[id] = replace(command, input=asked)
                case CancelActivity(id):
                    del self.running[id]
                case Signal():
                    self.progress = command.input
                    events += [SignalEnded(command.number, delivered=True)] * command.confirm
        return events

    def given(self, kind):
        return [command for command in self.commands if isinstance(command, kind)]

    @property
    def doing(self):
        return [started.name for started in self.running.values()]

    @property
    def remedies(self):
        return [one.input.remedy for one in self.given(StartActivity) if one.name == "reboot"]
