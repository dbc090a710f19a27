"""The coordinator together with its remediations. A test says how each check ends."""

from dataclasses import replace

from pydantic_core import to_json

from nodeward.activities.checks import due_nodes
from nodeward.model.checks import CheckResult, to_keep
from nodeward.model.incidents import Verb
from nodeward.model.nodes import GPU, UNTESTED, Gpus, Node
from nodeward.model.protocol import CancelActivity, Signal, StartActivity
from nodeward.model.runbooks import RESTARTS
from nodeward.policies.machine import ACTIVITIES, ActivityEnded, SignalEnded
from nodeward.policies.records import adapter
from nodeward.policies.remediation.activities import Outcome, Result
from nodeward.policies.remediation.checks import Joined
from nodeward.policies.remediation.machine import Remediation
from nodeward.policies.remediation.transitions import new_remediation
from tests.policies.coordinator.world import World
from tests.policies.remediation.workflow import ROUTINE

NCCL = {"name": "nccl", "podTemplate": "nccl-test"}
EIGHT = Gpus({GPU: 8}, 8)
_BY_HAND = ("testNode", "awaitIdle", "awaitGpus", "watchTicket")


class Fleet(World):
    def __init__(self, *checks, nodes=10, runs_checks=True, **policy):
        self.machines, self.running, self.started, self.opened, self.busy = {}, {}, [], [], set()
        setup = {"runs_checks": runs_checks, "remedies": list(RESTARTS)}
        super().__init__(nodes, setup=setup, checks=list(checks), **policy)

    def join(self, *names, tainted=False):
        taints = ({"key": UNTESTED, "effect": "NoSchedule"},) * tainted
        for name in names:
            new = Node(name, f"uid-{name}", labels={"pool": "gpu"}, boot_id="boot", ready=False)
            self.inventory.put(name, replace(new, created_at=self.now, taints=taints))
        self.settle()

    def get_ready(self, *names, lacks=""):
        for name in names:
            self.inventory.put(name, node := replace(self.inventory.nodes[name], ready=not lacks))
            self._end(name, "awaitGpus", Joined(node.boot_id, EIGHT, lacks))

    def test(self, *names, check=""):
        return [self.ask(Verb.TEST, name, check=check) for name in names][-1]

    def end(self, name, result=Result.DONE, detail="", activity="testNode"):
        if activity == "testNode" and result is not Result.NOT_EMPTY:
            check, node = self.asked(name).check, self.inventory.nodes[name]
            kept = {**node.checks, check: to_keep(CheckResult(check, "passed", self.now))}
            self.inventory.put(name, replace(node, checks=kept))
        self._end(name, activity, Outcome(result, detail))

    def asked(self, name):
        return self.running[name].input

    def doing(self, activity="testNode"):
        return sorted(name for name, one in self.running.items() if one.name == activity)

    def settle(self):
        super().settle()
        while self.assignment:
            name, assignment = self.assignment.popitem()
            known = self.machines.get(name)
            if not known or known.state.assignment.incident != assignment.incident:
                self.machines[name] = Remediation(new_remediation(assignment))
            self._tell(name, assignment)

    def _end(self, name, activity, result):
        self.now += 1
        started = self.running.pop(name)
        assert started.name == activity
        self._tell(name, ActivityEnded(started.id, ACTIVITIES[activity], started.input, result))
        self.settle()

    def _tell(self, name, *events):
        while events:
            commands, events = self.machines[name].decide(events, self.now), []
            for command in commands:
                events += self._carry_out(name, command)

    def _carry_out(self, name, command):
        match command:
            case Signal():
                self.events.append(command.input)
                super().settle()
                return [SignalEnded(command.number, delivered=True)]
            case CancelActivity():
                self.running.pop(name, None)
            case StartActivity(id, activity, asked):
                self.started.append((name, activity))
                adapter(ACTIVITIES[activity].takes).validate_json(to_json(asked))
                if activity not in _BY_HAND:
                    result = self._step(name, activity, asked)
                    return [ActivityEnded(id, ACTIVITIES[activity], asked, result)]
                self.running[name] = command
        return []

    def _step(self, name, activity, asked):
        self.now += 0.01
        node = self.inventory.nodes[name]
        if activity == "postTicket" and asked.notice.event == "opened":
            self.opened.append(name)
        elif activity == "uncordon":
            released = {"hold": None, "cordoned": False, "taints": (), "released_at": self.now}
            self.inventory.put(name, replace(node, **released))
        elif activity == "awaitBoot":
            self.inventory.put(name, replace(node, boot_id="next"))
            return Outcome(Result.BOOTED, at=self.now, boot_id="next")
        elif activity == "readAgain":
            return Outcome(Result.FAILED)
        return ROUTINE.get(activity) or Outcome(Result.DONE, at=self.now, boot_id=node.boot_id)

    def _run(self, activity, asked):
        if activity != "findNodesToCheck":
            return super()._run(activity, asked)
        nodes = [node for node in self.inventory.nodes.values() if node.name not in self.busy]
        due = (one for wanted in asked for one in due_nodes(nodes, wanted, self.now))
        return {node.name: checks for node, checks in due}
