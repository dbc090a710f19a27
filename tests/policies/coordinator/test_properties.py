"""No order of alerts, completions, policy edits and clock jumps breaks a promise.

The oracle counts what it sees granted. It shares no code with `BudgetUsage`.
"""

from collections import Counter

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from nodeward.model.fields import DAY, HOUR
from nodeward.model.incidents import Phase, Verb
from nodeward.model.runbooks import Step
from tests.builders import ECC, LOST, PCIE, spec
from tests.policies.coordinator.world import World

SIZE = 10
NODES = st.sampled_from([f"n{number}" for number in range(SIZE)])
LIMITS = st.fixed_dictionaries(
    {
        "slots": st.integers(0, 4),
        "hour": st.integers(1, 5),
        "day": st.integers(1, 9),
        "cooling": st.sampled_from([0, 30]),
        "out": st.integers(1, SIZE),
        "rack": st.integers(1, 3),
    }
)


def rack(node):
    return int(node[1:]) // 5


class Coordinator(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.world, self.limits, self.paused = World(SIZE), None, False
        self.firing, self.charges, self.charged, self.ended = [], [], set(), {}
        self.permits, self.held = {}, set()

    @initialize(limits=LIMITS)
    def begin(self, limits):
        self.edit_policy(limits, "gpu")

    @rule(limits=LIMITS, name=st.sampled_from(["gpu", "renamed"]))
    def edit_policy(self, limits, name):
        self.limits = limits
        budget = {
            "maxHealConcurrency": limits["slots"],
            "maxHealNodesPerHour": limits["hour"],
            "maxHealNodesPerDay": limits["day"],
            "minNodeCoolingMinutes": limits["cooling"],
            "maxUnavailable": limits["out"],
            "topology": [{"label": "rack", "maxHealConcurrency": limits["rack"]}],
        }
        self.world.set_policies(**{name: spec(budget=budget, rules={PCIE: {"priority": 90}})})

    @rule(nodes=st.lists(NODES, min_size=1, max_size=5), fault=st.sampled_from([LOST, PCIE, ECC]))
    def fire(self, nodes, fault):
        self.world.now += 1
        self.firing += self.world.fire(*nodes, fault=fault)

    @precondition(lambda self: self.firing)
    @rule(data=st.data(), resolve=st.booleans())
    def repeat_or_resolve(self, data, resolve):
        alert = data.draw(st.sampled_from(self.firing))
        (self.world.resolve if resolve else self.world.send)(alert)

    @precondition(lambda self: self.permits)
    @rule(data=st.data(), relapse=st.booleans())
    def complete(self, data, relapse):
        node = data.draw(st.sampled_from(sorted(self.permits)))
        self.ended[node] = self.world.now + 1
        self.world.finish(node)
        self.world.now -= 1
        if relapse:
            self.promises_hold()
            self.fire([node], LOST)

    @precondition(lambda self: self.permits)
    @rule(data=st.data(), ask_again=st.booleans())
    def give_the_slot_back(self, data, ask_again):
        node = data.draw(st.sampled_from(sorted(self.permits)))
        phase, wants = (Phase.QUEUED, Step.DRAIN) if ask_again else (Phase.AWAITING_REPAIR, None)
        self.world.report(node, phase, returned_permit=self.permits[node], wants_permit=wants)
        assert self.world.state.incidents[node].permit != self.permits[node]

    @precondition(lambda self: self.permits)
    @rule(data=st.data())
    def lose_a_workflow(self, data):
        node, world = data.draw(st.sampled_from(sorted(self.permits))), self.world
        world.end_workflow(node)
        assert node not in world.permitted

    @rule(node=NODES)
    def replace_a_node(self, node):
        self.world.add(node, rack=f"r{rack(node)}")
        self.held.discard(node)
        incident = self.world.state.incidents.get(node)
        if incident and incident.id in self.charged:
            self.ended[node] = self.world.now
        self.world.settle()

    @rule(node=NODES, ready=st.booleans())
    def flap(self, node, ready):
        self.world.change(node, ready=ready)

    @rule(node=NODES)
    def heal_by_hand(self, node):
        incident = self.world.state.incidents.get(node)
        # A heal of a node that is with a person starts over, which the oracle does not model.
        if not (incident and (incident.launched or incident.aborted_by)):
            self.world.ask(Verb.HEAL, node, fault=LOST)

    @rule(paused=st.booleans())
    def pause(self, paused):
        self.paused = paused
        self.world.pause(paused, pool="")

    @rule(seconds=st.sampled_from([1, 59, 1799, HOUR - 1, HOUR, DAY]))
    def jump(self, seconds):
        wake_at, before = self.world.wake_at, (self.world.held, self.world.permitted)
        self.world.wait(seconds)
        # The workflow sleeps until wake_at, so nothing may become possible before it.
        assert self.world.now >= wake_at or before == (self.world.held, self.world.permitted)

    @rule()
    def continue_as_new(self):
        self.world.restart()
        self.world.settle()

    @invariant()
    def promises_hold(self):
        if self.limits:
            self._no_cordon_over_the_limit()
            self._no_permit_over_a_limit()
            self._nobody_starves()

    def _unavailable(self):
        return {
            n for n, node in self.world.inventory.nodes.items() if node.cordoned or not node.ready
        }

    def _spent(self, window):
        return sum(at + window > self.world.now for at in self.charges)

    def _cooling(self, node):
        return self.ended.get(node, 0) + self.limits["cooling"] * 60 > self.world.now

    def _no_cordon_over_the_limit(self):
        new, self.held = {*self.world.held} - self.held, {*self.world.held}
        assert not (new and self.paused)
        if any(self.world.inventory.nodes[node].ready for node in new):
            assert len(self._unavailable()) <= self.limits["out"]

    def _no_permit_over_a_limit(self):
        incidents = self.world.state.incidents
        before, self.permits = self.permits, {n: i.permit for n, i in incidents.items() if i.permit}
        for node, permit in self.permits.items():
            # No slot leaks: each belongs to a held node whose remediation has been told of it.
            assert node in self.held
            assert self.world.assignment[node].permit == permit
            if before.get(node) == permit:
                continue
            assert not self.paused
            assert len(self.permits) <= self.limits["slots"]
            assert Counter(map(rack, self.permits))[rack(node)] <= self.limits["rack"]
            if incidents[node].id not in self.charged:
                self.charged.add(incidents[node].id)
                self.charges.append(self.world.now)
                assert self._spent(HOUR) <= self.limits["hour"]
                assert self._spent(DAY) <= self.limits["day"]
                assert not self._cooling(node)

    def _nobody_starves(self):
        limits = self.limits
        for node, incident in self.world.state.incidents.items():
            assert incident.reason or incident.progress
            if self.paused or incident.permit or incident.aborted_by or not incident.evidence:
                continue
            if node not in self.held:
                assert node not in self._unavailable()
                assert len(self._unavailable()) >= limits["out"]
            elif not incident.progress or incident.progress.wants_permit:
                spent = self._spent(HOUR) >= limits["hour"] or self._spent(DAY) >= limits["day"]
                assert (
                    len(self.permits) >= limits["slots"]
                    or Counter(map(rack, self.permits))[rack(node)] >= limits["rack"]
                    or (incident.id not in self.charged and (spent or self._cooling(node)))
                )


TestCoordinator = Coordinator.TestCase
TestCoordinator.settings = settings(
    max_examples=50,
    stateful_step_count=50,
    derandomize=True,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
