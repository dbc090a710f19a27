"""The coordinator's state machine with a fleet around it, on a clock that tests turn by hand.

After each decision, the state is read back from its records and must equal the live one. That copy
then makes the next decision too, as a restarted worker would, looking at every node. The two must
agree, so every test here would notice a node that was not marked as dirty or as unsaved.
"""

import itertools
from dataclasses import replace
from math import inf
from types import SimpleNamespace

from nodeward.activities.node_cache import NodeCache
from nodeward.adapters.schedulers.inventory import Inventory
from nodeward.faults.catalog import FAULTS
from nodeward.model.incidents import Phase, Repair
from nodeward.model.nodes import Gpus, Hold, Node
from nodeward.model.protocol import AnswerUpdate, SetTimer, StartActivity
from nodeward.model.tickets import Posted, TicketRef
from nodeward.policies.coordinator import gates, remediations
from nodeward.policies.coordinator.alerts import Batch
from nodeward.policies.coordinator.cordons import Cordoned
from nodeward.policies.coordinator.machine import CommandReceived, Coordinator
from nodeward.policies.coordinator.pauses import Pause
from nodeward.policies.coordinator.remediations import BUSY_FOR
from nodeward.policies.coordinator.state import SCHEMA, Setup, State
from nodeward.policies.machine import ACTIVITIES, ActivityEnded, RunStarted, TimerFired
from nodeward.policies.matching.alerts import Alert
from nodeward.policies.messages import Progress, Request
from nodeward.policies.notifications.paging import PageResult
from nodeward.policies.notifications.updates import ChatResult
from nodeward.policies.spec.budgets import Limits
from nodeward.policies.spec.policy import Spec
from nodeward.views import status
from nodeward.views.sentences import text
from nodeward.views.tickets import ticket_event
from tests.builders import LOST, spec
from tests.policies.recording import Recording

START = 1_800_000_000.0


class Watched(Coordinator):
    """Keeps what its last round returned."""

    def __init__(self, state):
        super().__init__(state)
        self.rounds, decide = [], self._rounds.decide

        def watched(now):
            self.rounds = [decide(now)]
            return self.rounds[0]

        self._rounds.decide = watched


class Policies(SimpleNamespace):
    """As `LivePolicies`, where no cluster has its own."""

    def of(self, _):
        return self

    @property
    def all_specs(self):
        return [*self.specs.values()]


class World:
    def __init__(self, nodes=10, limits=None, setup=None, **policy):
        self.now, self.inventory = START, Inventory()
        self.take_up(State("lab"))
        self.policies = Policies(specs={}, listeners=[])
        setup = Setup(limits=Limits.model_validate(limits or {}), **(setup or {}))
        self.node_cache = NodeCache(self.inventory, self.policies, setup)
        # What the coordinator has sent out.
        self.assignment, self.answers, self.finished = {}, [], {}
        self.audit, self.tickets, self.chat = [], [], []
        # Nodes as the scheduler has them, where the worker's cache lags behind.
        self.unlisted = {}
        self.cordon_error, self.chat_refuses = "", ""
        self.pods_disks = []
        self.readings_show = set()
        # A test that expects exceptions sets this to a list, which collects them.
        self.errors = None
        self._numbers = itertools.count()
        self.nodes = [f"n{number}" for number in range(nodes)]
        for number, name in enumerate(self.nodes):
            self.add(name, rack=f"r{number // 5}")
        self.set_policies(gpu=spec(**policy))

    def take_up(self, state):
        """Go on from this state, in a new run."""
        self.state, self.coordinator, self.recorder = state, Watched(state), Recording(SCHEMA)
        self.events = [*getattr(self, "events", []), RunStarted()]
        self.save()

    def restart(self):
        self.take_up(SCHEMA.read(self.recorder.records)[0])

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

    def tell(self, *events):
        self.events += events
        self.settle()

    def send(self, *batch, **more):
        self.tell(Batch(list(batch), **more))

    def fire(self, *nodes, **more):
        batch = [self.alert(node, **more) for node in nodes]
        self.send(*batch)
        return batch

    def resolve(self, *batch):
        self.send(*(replace(alert, firing=False) for alert in batch))

    def ask(self, verb, node, **more):
        self.answers = []
        self.tell(CommandReceived("update", Request(verb, [node], "on-call", **more)))
        return self.answers[-1] if self.answers else None

    def pause(self, paused=True, pool="gpu", stop=""):
        self.tell(Pause(paused, "on-call", pool, stop))

    def wait(self, seconds):
        self.now += seconds
        self.settle()

    def report(self, node, phase, **more):
        """Speak for the node's remediation."""
        assignment = self.assignment[node]
        last = max((command.number for command in assignment.commands), default=0)
        self.tell(Progress(node, assignment.incident, phase, last_command=last, **more))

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

    def end_workflow(self, node):
        remediations.lost(self.state, node, self.assignment[node].incident, self.now)
        self.save()
        self.settle()

    def clearance(self, node, step, **more):
        asked = gates.Clearance(node, self.assignment[node].incident, step, **more)
        return text(gates.clear(self.state, asked, self.now))

    def settle(self):
        """What the workflow does: decide and run the activities, until none is left."""
        self.events += [TimerFired(at) for at in self.state.pending.timers if at <= self.now]
        self.wake_at, self.work = inf, 0
        for _ in range(1000):
            self._decide()
            if not self.events:
                unsent = [i for i in self.state.incidents.values() if i.unsent and i.launched]
                # A start may wait for its turn, if a timer comes back to it.
                comes_back = any(at <= self.now + BUSY_FOR for at in self.state.pending.timers)
                assert not any(i.running or not comes_back for i in unsent)
                return
        raise AssertionError(f"the coordinator never comes to rest: {self.events}")

    def save(self):
        """Write the records, and read them back. Call it after changing the state by hand."""
        state, unsaved = self.state, self.state.unsaved
        state.unsaved = set()
        self.recorder.save(state, unsaved)
        self._read_back, unreadable = SCHEMA.read(self.recorder.records)
        assert not unreadable
        self._read_back.audit_entries = [*state.audit_entries]
        assert self._read_back == state
        # Each copy of a policy would fill its caches again, which is most of a test's time.
        for name, pool in self._read_back.pools.items():
            pool.spec = state.pools[name].spec

    def _decide(self):
        state, twin, fleet = self.state, Watched(self._read_back), self.node_cache.snapshot()
        events, self.events = self.events, []
        thorough = twin.decide(events, fleet, self.now)
        commands = self.coordinator.decide(events, fleet, self.now)
        if state.errors and self.errors is None:
            raise state.errors[0]
        while state.errors:
            self.errors.append(state.errors.pop())
        # A repeat puts off the time at which a report goes stale, and marks nothing as dirty.
        assert min(state.pending.timers, default=inf) <= min(twin.state.pending.timers, default=inf)
        twin.state.pending.timers = state.pending.timers
        assert (state, _without_timers(commands)) == (twin.state, _without_timers(thorough))
        for made in self.coordinator.rounds:
            self.wake_at, self.work = made.wake_at, made.work or self.work
        self.audit += state.audit_entries
        state.audit_entries.clear()
        self.save()
        for command in commands:
            if isinstance(command, AnswerUpdate):
                self.answers += command.result
            elif isinstance(command, StartActivity):
                result = self._run(command.name, command.input)
                ended = ActivityEnded(command.id, ACTIVITIES[command.name], command.input, result)
                self.events.append(ended)

    def _run(self, activity, asked):
        match activity:
            case "cordon" | "cordonBurst":
                return [self._cordon(cordon) for cordon in asked]
            case "deliverAssignments":
                self.assignment |= {one.assignment.node: one.assignment for one in asked}
            case "readNodeUids":
                nodes = self.inventory.nodes | self.unlisted
                return [nodes[name].uid if name in nodes else "" for name in asked]
            case "removeStaleHolds":
                for name in asked:
                    self.inventory.put(name, replace(self.inventory.nodes[name], hold=None))
                return [*asked]
            case "archiveRecords":
                self.finished |= asked.finished
            case "findPodVolumes":
                return [disk.key for disk in asked if disk.name in self.pods_disks]
            case "confirmFaults":
                return [one.key for one in asked if one.fault in self.readings_show]
            case "postTicket":
                self.tickets.append(ticket_event(asked.notice))
                return Posted(TicketRef("1"))
            case "sendPage":
                return PageResult(self.state.setup.pager)
            case "updateChat":
                self.chat.append(asked.thread.subject or asked.thread.kind)
                error = "invalid_blocks" * (self.chat[-1] == self.chat_refuses)
                return ChatResult("ts", self.now, error)
        return []

    def _cordon(self, cordon):
        node = self.inventory.nodes[cordon.node]
        if self.cordon_error:
            return Cordoned(node.name, error=self.cordon_error)
        foreign = node.cordoned and node.stays_cordoned
        hold = Hold(cordon.incident, cordon.faults, self.now, node.boot_id, Gpus(), foreign)
        hold = replace(hold, aborted_by=cordon.aborted_by)
        self.inventory.put(node.name, replace(node, cordoned=True, hold=hold))
        return Cordoned(node.name, hold, was_open=not node.cordoned)

    @property
    def held(self):
        return sorted(name for name, node in self.inventory.nodes.items() if node.hold)

    @property
    def permitted(self):
        return sorted(node for node, incident in self.state.incidents.items() if incident.permit)

    def status(self):
        return status.status_of(self.state, self.now)

    def view(self, node):
        return next((view for view in self.status().incidents if view.node == node), None)

    def waiting_for(self, node):
        return self.view(node).waiting_for


def _without_timers(commands):
    return [command for command in commands if not isinstance(command, SetTimer)]
