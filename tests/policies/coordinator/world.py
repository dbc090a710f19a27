"""The coordinator's state machine with a fleet around it, on a clock that tests turn by hand.

Each round is also made on a copy of the state that knows nothing of what has changed, and so looks
at everything. The two must agree, so every test here would notice a node that was not stirred.
"""

import itertools
import pickle
from dataclasses import replace
from types import SimpleNamespace

from nodeward.activities.node_cache import NodeCache
from nodeward.adapters.schedulers.inventory import Inventory
from nodeward.faults.catalog import FAULTS
from nodeward.model.incidents import Phase, Repair
from nodeward.model.nodes import Gpus, Hold, Node
from nodeward.policies.coordinator import (
    alerts,
    commands,
    cordons,
    gates,
    node_changes,
    pauses,
    remediations,
)
from nodeward.policies.coordinator.rounds import Rounds
from nodeward.policies.coordinator.state import Setup, State
from nodeward.policies.matching.alerts import Alert
from nodeward.policies.messages import Progress
from nodeward.policies.spec.budgets import Limits
from nodeward.policies.spec.policy import Spec
from nodeward.views import status
from tests.builders import LOST, spec

START = 1_800_000_000.0


class World:
    def __init__(self, nodes=10, limits=None, **policy):
        self.now, self.inventory = START, Inventory()
        self.take_up(State("lab"))
        self.policies = SimpleNamespace(specs={}, listeners=[])
        self.node_cache = NodeCache(
            self.inventory, self.policies, Setup(limits=Limits.model_validate(limits or {}))
        )
        self.assignment, self.wake_at, self.cordon_error = {}, None, ""
        self._numbers = itertools.count()
        self.nodes = [f"n{number}" for number in range(nodes)]
        for number, name in enumerate(self.nodes):
            self.add(name, rack=f"r{number // 5}")
        self.set_policies(gpu=spec(**policy))

    def take_up(self, state):
        self.state, self.rounds = state, Rounds(state)

    def add(self, name, **labels):
        uid = f"uid-{next(self._numbers)}"
        self.inventory.put(name, Node(name, uid, labels={"pool": "gpu", **labels}, boot_id="boot"))

    def change(self, name, **changes):
        self.inventory.put(name, replace(self.inventory.nodes[name], **changes))
        self.settle()

    def label(self, name, **labels):
        self.change(name, labels={**self.inventory.nodes[name].labels, **labels})

    def set_policies(self, **specs):
        self.policies.specs = {name: Spec.model_validate(given) for name, given in specs.items()}
        for listener in self.policies.listeners:
            listener()
        self.settle()

    def alert(self, node, fault=LOST, ago=0, **more):
        return Alert(f"key-{next(self._numbers)}", fault, node, self.now - ago, **more)

    def send(self, *batch, **more):
        alerts.receive(self.state, alerts.Batch(list(batch), **more), self.now)
        self.settle()

    def fire(self, *nodes, **more):
        batch = [self.alert(node, **more) for node in nodes]
        self.send(*batch)
        return batch

    def resolve(self, *batch):
        self.send(*(replace(alert, firing=False) for alert in batch))

    def ask(self, verb, node, **more):
        (answer,) = commands.request(
            self.state, commands.Request(verb, [node], "on-call", **more), self.now
        )
        self.settle()
        return answer

    def pause(self, paused=True, pool="gpu"):
        pauses.pause(self.state, pauses.Pause(paused, "on-call", pool), self.now)
        self.settle()

    def wait(self, seconds):
        self.now += seconds
        self.settle()

    def report(self, node, phase, **more):
        """Speak for the node's remediation."""
        assignment = self.assignment[node]
        last = max((command.number for command in assignment.commands), default=0)
        progress = Progress(node, assignment.incident, phase, last_command=last, **more)
        remediations.progressed(self.state, progress, self.now)
        self.settle()

    def finish(self, node, by_hand=False):
        """The node is rebooted, verified and released."""
        self.now += 1
        held = self.inventory.nodes[node]
        boot = f"boot-{next(self._numbers)}"
        self.inventory.put(
            node, replace(held, hold=None, cordoned=held.stays_cordoned, boot_id=boot)
        )
        self.report(node, Phase.CLOSED, repair=Repair(self.now, list(FAULTS), by_hand=by_hand))
        self.now += 1

    def clearance(self, node, step):
        return gates.clear(
            self.state, gates.Clearance(node, self.assignment[node].incident, step), self.now
        )

    def settle(self):
        """What the workflow does: survey, decide and cordon until nothing is left, then deliver."""
        while True:
            twin = self._twin()
            thorough = self._round(twin, Rounds(twin))
            decisions = self._round(self.state, self.rounds)
            assert (self.state, decisions.cordons) == (twin, thorough.cordons)
            # A repeat puts off the time at which a report goes stale, and stirs nothing.
            assert decisions.wake_at <= thorough.wake_at
            self.wake_at, self.work = decisions.wake_at, decisions.work
            if not decisions.cordons:
                break
            for cordon in decisions.cordons:
                cordons.cordoned(self.state, self._cordon(cordon), self.now)
        while batch := remediations.take_deliveries(self.state, 100, self.now):
            self.assignment |= {delivery.assignment.node: delivery.assignment for delivery in batch}
            remediations.delivered(self.state, batch, [], self.now)
        assert not any(i.news and i.launched for i in self.state.incidents.values())

    def _twin(self):
        twin = pickle.loads(pickle.dumps(self.state))  # A quick deep copy.
        twin.mark_all_dirty()
        return twin

    def _round(self, state, rounds):
        while True:
            believed = node_changes.beliefs(state, self.now)
            node_changes.synced(state, believed, self.node_cache.compare(believed), self.now)
            if not node_changes.needs_survey(state):
                return rounds.decide(self.now)

    def _cordon(self, cordon):
        node = self.inventory.nodes[cordon.node]
        if self.cordon_error:
            return cordons.Cordoned(node.name, error=self.cordon_error)
        foreign = node.cordoned and node.stays_cordoned
        hold = Hold(cordon.incident, cordon.faults, self.now, node.boot_id, Gpus(), foreign)
        self.inventory.put(node.name, replace(node, cordoned=True, hold=hold))
        return cordons.Cordoned(node.name, hold, was_open=not node.cordoned)

    @property
    def held(self):
        return sorted(name for name, node in self.inventory.nodes.items() if node.hold)

    @property
    def permitted(self):
        return sorted(node for node, incident in self.state.incidents.items() if incident.permit)

    def status(self):
        return status.status_page(self.state, "", 100_000, self.now).status

    def view(self, node):
        return next((view for view in self.status().incidents if view.node == node), None)

    def waiting_for(self, node):
        return self.view(node).waiting_for
