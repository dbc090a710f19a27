"""What Temporal and the workflow loop do for a state machine, with all that may go wrong."""

import traceback
from copy import copy
from dataclasses import dataclass, fields, replace
from functools import partial

from nodeward.errors import ServiceError
from nodeward.model.audit import Action
from nodeward.model.incidents import Phase
from nodeward.model.protocol import (
    AnswerUpdate,
    CancelActivity,
    Complete,
    ContinueAsNew,
    SetTimer,
    Signal,
    StartActivity,
)
from nodeward.policies.coordinator import state as coordinator_state
from nodeward.policies.coordinator.machine import Coordinator
from nodeward.policies.machine import ACTIVITIES, ActivityEnded, RunStarted, SignalEnded, TimerFired
from nodeward.policies.remediation import state as remediation_state
from nodeward.policies.remediation.machine import Remediation
from nodeward.policies.remediation.transitions import new_remediation
from tests.policies.recording import Recording
from tests.simulation.policies import spec_of


class StuckError(Exception):
    """A decision has raised an exception. The log has it, and the world ends."""


@dataclass(slots=True)
class _Activity:
    command: StartActivity
    tries: int = 0
    task: object = None


class Workflow:
    """Records are written only when they are about to be read, since that is slow."""

    # How much likelier a decision is to be lost than a call is to go wrong.
    _RISK = 1
    # How long events gather before a decision.
    _pace = 0.01

    def __init__(self, cluster, node, machine, schema):
        self._cluster, self._node, self.machine, self._schema = cluster, node, machine, schema
        self._world, self._clock, self._random = cluster.world, cluster.clock, cluster.random
        self._recording, self._events, self._activities = None, [RunStarted()], {}
        self._run, self._next_decision, self._is_losing, self.is_over = 0, None, False, False

    def tell(self, event):
        self._events.append(event)
        self.wake()

    def wake(self):
        if not self._next_decision:
            self._next_decision = self._clock.after(self._pace, self._decide_now)

    def catch_up(self):
        """Whether every event so far has been decided on."""
        if self._next_decision and not self._is_losing:
            self._next_decision.cancel()
            self._decide_now()
        return not (self._is_losing or self._next_decision)

    def worker_died(self):
        for activity in self._activities.values():
            if activity.task:
                activity.task.cancel()
            activity.task = None

    def worker_started(self):
        for activity in list(self._activities.values()):
            self._try_again(activity, "The worker has died", interrupted=True)
        self.wake()

    def reload(self):
        """Go on from the records, as a worker does that has not got the state in its cache."""
        if not self._is_losing:
            before = self.machine.state
            self._save()
            self._load()
            if lost := _differences(before, self.machine.state):
                self._cluster.log(self._node, "records differ", *lost)

    def continue_as_new(self):
        ended = frozenset(e.id for e in self._events if isinstance(e, ActivityEnded))
        if not self._is_losing and self.machine.state.pending.must_finish <= ended:
            self._world.counts["new runs"] += 1
            self._end_run()
            self._events.insert(0, RunStarted(ended))
            self.wake()

    def end(self):
        self.is_over = True
        self._end_run()

    def _decide_now(self):
        self._next_decision = None
        if self.is_over or self._is_losing or self._cluster.worker.is_dead:
            return
        may_be_lost = self._random.random() < self._world.trouble * self._RISK
        if may_be_lost:
            self._save()
        events, self._events = self._events, []
        self._world.counts["decisions"] += 1
        try:
            commands = self._decide(events)
        except Exception as error:
            self._cluster.log(self._node, "stuck", traceback.format_exc())
            raise StuckError from error
        local = [one for one in commands if isinstance(one, StartActivity) and one.local]
        if may_be_lost and (local or self._random.random() < 0.1):
            self._lose(events, commands, local)
            return
        # A command takes effect before the round, so the log has it before the round's permits.
        for answer in (one for one in commands if isinstance(one, AnswerUpdate)):
            self._cluster.people.answered(answer)
        self._committed()
        for command in (one for one in commands if not isinstance(one, AnswerUpdate)):
            self._carry_out(command)

    def _lose(self, events, commands, local):
        """Its local activity runs, and nothing else of the decision ever counts."""
        self._cluster.log(self._node, "decision lost")
        self._world.counts["decisions lost after a cordon" if local else "decisions lost"] += 1
        self._events, self._is_losing = events + self._events, True
        self._load()
        for answer in (one for one in commands if local and isinstance(one, AnswerUpdate)):
            # The cordon may rest on this command, which is refused by the time it is decided again.
            self._cluster.people.answered(answer)

        def go_on(_=None):
            # Temporal soon tries a failed task again. Events have already had their time to gather.
            self._is_losing = False
            self._clock.after(1, self.catch_up)
            self.wake()

        if local:
            cordon = self._cluster.worker.activities[local[0].name]
            self._clock.create_task(cordon(local[0].input)).add_done_callback(go_on)
        else:
            go_on()

    def _carry_out(self, command):
        match command:
            case StartActivity():
                activity = self._activities[command.id] = _Activity(self._as_sent(command))
                self._start(activity)
            case SetTimer(at, seconds):
                self._clock.after(seconds, self._timer_fired, self._run, at)
            case CancelActivity(id):
                if activity := self._activities.pop(id, None):
                    self._cancel(activity)
            case _:
                self._carry_out_own(command)

    def _as_sent(self, command):
        return command

    def _timer_fired(self, run, at):
        if run == self._run:
            self.tell(TimerFired(at))

    def _start(self, activity):
        worker, command = self._cluster.worker, activity.command
        if worker.is_dead or activity.task or self._activities.get(command.id) is not activity:
            return
        activity.tries += 1
        activity.task = self._clock.create_task(worker.activities[command.name](command.input))
        activity.task.add_done_callback(partial(self._ended, activity))
        if command.heartbeat and self._world.happens(self._world.trouble):
            self._clock.after(self._random.uniform(0, 3), self._miss_heartbeat, activity)

    def _miss_heartbeat(self, activity):
        """Temporal starts it again, and for a moment both tries run."""
        if activity.task and self._activities.get(activity.command.id) is activity:
            self._world.counts["activities run twice"] += 1
            self._cancel(activity)
            self._try_again(activity, "The heartbeat timed out", interrupted=True)

    def _cancel(self, activity):
        # A cancellation reaches an activity with its next heartbeat.
        if task := activity.task:
            activity.task = None
            self._clock.after(self._random.uniform(0, 2), task.cancel)

    def _ended(self, activity, task):
        if task.cancelled():
            return
        error = task.exception()
        if activity.task is not task:
            return
        activity.task = None
        if error:
            if not isinstance(error, ServiceError):
                said = "".join(traceback.format_exception(error))
                self._cluster.log(self._node, "raised", said)
            self._try_again(activity, str(error), interrupted=False)
        elif not activity.command.local and self._world.happens(self._world.trouble / 2):
            self._world.counts["activities run twice"] += 1
            self._try_again(activity, "Its result was lost", interrupted=True)
        else:
            self._finish(activity, task.result())

    def _try_again(self, activity, error, interrupted):
        if activity.tries < activity.command.attempts:
            self._clock.after(0.5 * activity.tries, self._start, activity)
        else:
            self._finish(activity, None, error, interrupted)

    def _finish(self, activity, *outcome):
        command = self._activities.pop(activity.command.id).command
        self.tell(ActivityEnded(command.id, ACTIVITIES[command.name], command.input, *outcome))
        if command.local and self._random.random() < 0.7:
            # Its result is mostly decided on in the same workflow task.
            self.catch_up()

    def _end_run(self):
        self._run += 1
        while self._activities:
            self._cancel(self._activities.popitem()[1])

    def _save(self, nodes=()):
        self._recording = self._recording or Recording(self._schema)
        self._recording.save(self.machine.state, nodes)

    def _load(self):
        self._world.counts["states reloaded"] += 1
        state, unreadable = self._schema.read(self._recording.records)
        assert not unreadable, unreadable
        self.machine = type(self.machine)(state)

    def _committed(self):
        entries = self.machine.state.audit_entries
        for entry in entries:
            if entry.action not in (Action.FAULT_SEEN, Action.FAULT_RESOLVED):
                details = entry.action.value, entry.reason.code, entry.incident, entry.faults
                self._cluster.log(entry.node, "audit", *details)
        entries.clear()


class CoordinatorWorkflow(Workflow):
    # Few of its decisions have a cordon, and those are the ones worth losing.
    _RISK = 4

    def __init__(self, cluster):
        state = coordinator_state.State(cluster.name, records_begin=cluster.clock.now)
        super().__init__(cluster, "", Coordinator(state), coordinator_state.SCHEMA)

    @property
    def _pace(self):
        return self._world.pace

    def _decide(self, events):
        return self.machine.decide(events, self._cluster.worker.nodes.view(), self._clock.now)

    def _committed(self):
        super()._committed()
        while errors := self.machine.state.errors:
            self._cluster.log("", "raised", "".join(traceback.format_exception(errors.pop())))

    def _as_sent(self, command):
        """Evidence changes in place, and nothing else that an assignment shares with the state."""
        for delivery in command.input if command.name == "deliverAssignments" else ():
            sent = delivery.assignment
            sent.due, sent.not_due = [*map(copy, sent.due)], [*map(copy, sent.not_due)]
        return command

    def _save(self):
        state = self.machine.state
        unsaved, state.unsaved = state.unsaved, set()
        super()._save(unsaved)

    def _load(self):
        super()._load()
        # Each copy of a policy would fill its caches again.
        known = spec_of(self._cluster.rules)
        for pool in self.machine.state.pools.values():
            pool.spec = known if pool.spec == known else pool.spec


class RemediationWorkflow(Workflow):
    def __init__(self, cluster, assignment):
        machine = Remediation(new_remediation(assignment))
        super().__init__(cluster, assignment.node, machine, remediation_state.SCHEMA)
        self._returned = 0

    def end(self):
        super().end()
        del self._cluster.remediations[self._node]

    def _decide(self, events):
        return self.machine.decide(events, self._clock.now)

    def _carry_out_own(self, command):
        match command:
            case Signal():
                self._signal(command)
            case ContinueAsNew():
                self._end_run()
                self._recording = None
                self.tell(RunStarted())
            case Complete():
                self.end()

    def _signal(self, command):
        progress, world, random = command.input, self._world, self._random
        if progress.returned_permit > self._returned or progress.phase is Phase.CLOSED:
            self._returned = progress.returned_permit
            self._cluster.log(self._node, "permit returned", progress.incident)
        delay = random.uniform(0, 10) if world.happens(0.03, "messages late") else 0.01
        self._clock.after(delay, self._arrived, command)
        if world.happens(0.02, "messages doubled"):
            self._clock.after(random.uniform(0, 60), self._arrived, replace(command, confirm=False))

    def _arrived(self, command):
        self._cluster.coordinator.tell(command.input)
        if command.confirm:
            self.tell(SignalEnded(command.number, delivered=True))


def _differences(state, other):
    names = (field.name for field in fields(state) if field.compare)
    return [name for name in names if getattr(state, name) != getattr(other, name)]
