"""No order of rollouts, actions, checks, visits and real faults breaks a promise.

The oracle reads what was done to the machines, and what people were told.
"""

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from nodeward.model.fields import HOUR
from nodeward.model.incidents import WITH_A_PERSON, Verb
from tests.builders import ECC, LOST
from tests.policies.site import Site
from tests.policies.test_rollouts import FIRMWARE

SIZE, ROOM, SLOTS = 5, 4, 3
NODES = st.sampled_from([f"n{number}" for number in range(SIZE)])
TOUCHES = ("flash", "reboot", "tune", "powerCycle")
CHECK = {"name": "burn", "podTemplate": "burn", "after": ["Rollout"]}


class Planned(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        budget = {"maxUnavailable": ROOM, "maxHealConcurrency": SLOTS}
        self.site = Site(SIZE, budget=budget, runbooks=[FIRMWARE], checks=[CHECK])
        self.site.busy = {*self.site.nodes}
        self.seen, self.stopped = 0, False
        self.faulty, self.taken_out, self.flashed, self.held = set(), set(), set(), set()
        self.site.roll(runbook="firmware", max_unavailable=SIZE)

    @rule(steps=st.integers(1, 8), first=NODES)
    def work(self, steps, first):
        for _ in range(steps):
            for node in (first, *self.site.nodes[:: 1 + steps % 2]):
                self.site.step(node)
                self.promises_hold()

    @rule(node=NODES, fault=st.sampled_from([LOST, ECC]), incurable=st.booleans())
    def fault(self, node, fault, incurable):
        self.site.now += 1
        self.faulty.add(node)
        self.site.broken |= {node} if incurable else set()
        self.site.fire(node, fault=fault)
        # Planned work is never the reason why a faulty node takes jobs.
        assert node in self.site.held or len(self.site.held) == ROOM

    @rule(verb=st.sampled_from(["pause", "resume", "resume", "cancel"]))
    def change_the_rollout(self, verb):
        if self.site.roll(verb).accepted:
            self.stopped = verb != "resume"

    @rule(node=NODES)
    def take_out_or_bring_back(self, node):
        verb = Verb.BRING_BACK if node in self.taken_out else Verb.TAKE_OUT
        answer = self.site.ask(verb, node, reason="a visit")
        assert answer.accepted or answer.reason.code == "RunbookUnderWay"
        self.taken_out ^= {node} if answer.accepted else set()

    @rule(node=NODES, verb=st.sampled_from([Verb.ABORT, Verb.REPAIRED, Verb.TEST]))
    def command(self, node, verb):
        if node not in self.taken_out:
            self.site.ask(verb, node)

    @rule(seconds=st.sampled_from([1, 61, HOUR]))
    def restart(self, seconds):
        self.site.restart()
        self.site.wait(seconds)

    @invariant()
    def promises_hold(self):
        site = self.site
        assert len(site.held) <= ROOM
        assert len(site.permitted) <= SLOTS
        for step, node in site.done[self.seen :]:
            assert not (node in self.taken_out and step in (*TOUCHES, "check", "release"))
            if step == "flash":
                assert node not in self.flashed
                assert not self.stopped
                self.flashed.add(node)
            elif step == "cordon" and node not in self.faulty | self.taken_out:
                assert len(site.held) < ROOM
            elif step in TOUCHES and node not in self.faulty:
                assert node in self.flashed
                assert site.count(step)[node] == 1
        self.seen = len(site.done)

    def teardown(self):
        """With people who answer, every node is back in the end, and the rollout is over."""
        site = self.site
        site.broken = set()
        for node in sorted(self.taken_out):
            self.take_out_or_bring_back(node)
        for _ in range(2 * SIZE):
            self.change_the_rollout("resume")
            site.run(until=self.promises_hold)
            for view in site.status().incidents:
                if view.phase in WITH_A_PERSON:
                    site.ask(Verb.REPAIRED, view.node)
            site.wait(61)
        assert (site.held, site.rollout().phase in ("done", "cancelled")) == ([], True)
        assert self.flashed >= {*site.rollout().done}


@pytest.mark.parametrize(
    "walks", [6, pytest.param(100, marks=[pytest.mark.slow, pytest.mark.timeout(900)])]
)
def test_no_promise_is_broken(walks):
    usual = {"derandomize": True, "deadline": None, "suppress_health_check": list(HealthCheck)}
    run_state_machine_as_test(
        Planned, settings=settings(max_examples=walks, stateful_step_count=20, **usual)
    )
