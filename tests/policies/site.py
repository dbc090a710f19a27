"""The coordinator with real remediations, and machines that obey their activities.

Each activity asks for clearance as the real one does, and takes a second.
"""

from collections import Counter, defaultdict
from dataclasses import replace

from nodeward.faults.bundle import DiagnosticBundle
from nodeward.model.protocol import CancelActivity, Complete, Signal, StartActivity
from nodeward.model.rollouts import Order, RolloutRequest, Settings
from nodeward.model.runbooks import RESTARTS, Step
from nodeward.model.tickets import Posted, TicketRef
from nodeward.policies.coordinator import gates
from nodeward.policies.coordinator.machine import RolloutReceived
from nodeward.policies.machine import ACTIVITIES, ActivityEnded, SignalEnded, TimerFired
from nodeward.policies.remediation.activities import Outcome, Result, StepWaits
from nodeward.policies.remediation.machine import Remediation
from nodeward.policies.remediation.transitions import new_remediation
from nodeward.views.planned import rollout_view
from tests.policies.coordinator.world import World


class Site(World):
    def __init__(self, nodes=10, setup=None, **policy):
        self.remediations, self.running, self._mail = {}, defaultdict(dict), []
        # What has been done to the machines, in order, as (step, node).
        self.done, self.ticketed, self.hears_progress = [], set(), True
        self.reading = Outcome(Result.FAILED)
        self.busy, self.broken, self.blocked = set(), set(), set()
        super().__init__(nodes, setup={"remedies": list(RESTARTS), **(setup or {})}, **policy)

    def roll(self, verb="start", name="kernel", racks=None, **settings):
        self.answers = []
        order = Order(racks or [self.nodes])
        asked = RolloutRequest(verb, name, "on-call", Settings(**settings), order)
        self.tell(RolloutReceived("update", asked))
        return self.answers[-1]

    def rollout(self, name="kernel"):
        return rollout_view(self.state, self.state.rollouts[name])

    def count(self, step):
        return Counter(node for done, node in self.done if done == step)

    def doing(self, node):
        return next((started.name for started in self.running[node].values()), None)

    def run(self, until=lambda: False):
        """Let every activity end, in turn, until none is left."""
        for _ in range(2000):
            if until():
                return
            if not (nodes := [node for node in sorted(self.running) if self.running[node]]):
                if not self._has_short_timer():
                    return
                self.wait(1)
            for node in nodes:
                if not until():
                    self.step(node)
        raise AssertionError("the remediations never come to rest")

    def _has_short_timer(self):
        timers = (at for one in self.remediations.values() for at in one.state.pending.timers)
        return any(at <= self.now + 5 for at in timers)

    def step(self, node):
        if not self.running[node]:
            return
        self.now += 1
        started = self.running[node].pop(next(iter(self.running[node])))
        result = self._act(node, started.name, started.input)
        ended = ActivityEnded(started.id, ACTIVITIES[started.name], started.input, result)
        self._decide_for(node, [ended])
        self.settle()

    def step_waits(self, node, reason):
        self._decide_for(node, [StepWaits(self.remediations[node].state.plan, reason)])
        self.settle()

    def settle(self):
        for node, machine in list(self.remediations.items()):
            if due := [TimerFired(at) for at in machine.state.pending.timers if at <= self.now]:
                self._decide_for(node, due)
        super().settle()
        while self._mail:
            assignment = self._mail.pop(0)
            if assignment.node not in self.remediations and not assignment.closed:
                self.remediations[assignment.node] = Remediation(new_remediation(assignment))
            if assignment.node in self.remediations:
                self._decide_for(assignment.node, [assignment])
            if not self._mail:
                super().settle()

    def _run(self, activity, asked):
        if activity == "findIdle":
            return [node for node in asked if node not in self.busy]
        if activity == "deliverAssignments":
            self._mail += [one.assignment for one in asked]
        return super()._run(activity, asked)

    def _cordon(self, cordon):
        self.done += [("cordon", cordon.node)] * (not cordon.again)
        return super()._cordon(cordon)

    def _decide_for(self, node, events):
        machine = self.remediations[node]
        while True:
            before, commands, events = machine.state, machine.decide(events, self.now), []
            for command in commands:
                match command:
                    case StartActivity():
                        self.running[node][command.id] = command
                    case CancelActivity(id):
                        del self.running[node][id]
                    case Signal():
                        self.events += [command.input] * self.hears_progress
                        events += [SignalEnded(command.number, delivered=True)] * command.confirm
                    case Complete():
                        del self.remediations[node]
                        return
            if not events and machine.state is before:
                return

    def _refusal(self, target, step):
        asked = target.clearance_for(step)
        if reason := gates.clear(self.state, asked, self.now):
            return Outcome(Result.REFUSED, reason=reason)
        boot = self.inventory.nodes[target.node].boot_id
        is_new = step is not Step.UNCORDON and boot != target.boot_id
        return Outcome(Result.BOOTED, at=self.now, boot_id=boot) if is_new else None

    def _act(self, name, activity, asked):
        node = self.inventory.nodes[name]
        match activity:
            case "drain":
                return self._refusal(asked.target, Step.DRAIN) or self._drain(name)
            case "reboot":
                return self._refusal(asked.target, asked.remedy) or self._touch(asked.remedy, name)
            case "runAction":
                return self._refusal(asked.target, asked.action) or self._touch(asked.action, name)
            case "testNode":
                return self._check(name)
            case "awaitIdle":
                self.busy.discard(name)
            case "awaitBoot":
                self.inventory.put(name, replace(node, boot_id=f"boot-{self.now}"))
                return Outcome(Result.BOOTED, at=self.now, boot_id=f"boot-{self.now}")
            case "verify":
                result = Result.FAILED if name in self.broken else Result.DONE
                return Outcome(result, "checked", boot_id=node.boot_id)
            case "uncordon":
                return self._refusal(asked.target, Step.UNCORDON) or self._release(node)
            case "collectEvidence":
                return DiagnosticBundle(self.now)
            case "postTicket":
                self.ticketed.add(name)
                return Posted(TicketRef("1"))
            case "readAgain":
                return self.reading
        return Outcome(Result.DONE)

    def _drain(self, name):
        if name in self.blocked:
            return Outcome(Result.FAILED, "a budget blocks it")
        if not self.inventory.nodes[name].ready:
            return Outcome(Result.STRANDED, "it is NotReady")
        was_busy = name in self.busy
        self.busy.discard(name)
        self.done += [("evict", name)] * was_busy
        return Outcome(Result.DONE, disrupted=was_busy)

    def _check(self, name):
        if name in self.busy:
            return Outcome(Result.NOT_EMPTY, "a job")
        self._touch("check", name)
        return Outcome(Result.FAILED if name in self.broken else Result.DONE, "checked")

    def _touch(self, step, name):
        assert self.inventory.nodes[name].cordoned
        assert name not in self.busy or step == "warn"
        self.done.append((step, name))
        return Outcome(Result.DONE, at=self.now, disrupted=True)

    def _release(self, node):
        self.inventory.put(node.name, replace(node, hold=None, cordoned=node.stays_cordoned))
        self.done.append(("release", node.name))
        return Outcome(Result.DONE)
