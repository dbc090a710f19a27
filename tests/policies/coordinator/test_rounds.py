"""A round looks only at what has changed, and decides what a look at everything would.

`World` compares the two in every round. Here it is led through all that can happen, at random.
"""

import contextlib
import os
import random
from dataclasses import replace
from unittest.mock import patch

import pytest

from nodeward.model.fields import DAY, HOUR
from nodeward.model.incidents import Phase, Verb
from nodeward.model.nodes import GPU, Gpus, NodeCondition
from nodeward.model.runbooks import Step
from nodeward.policies.coordinator import remediations
from nodeward.policies.matching.alerts import Unmatched
from tests.builders import ECC, HOT, LOST, PCIE, spec
from tests.policies.coordinator.world import World

WALKS, STEPS = int(os.environ.get("WALKS", "12")), 200
FAULTS = [LOST, LOST, PCIE, ECC, HOT]


def swap_places(world, *names):
    """The pools and racks keep their sizes."""
    one, other = (world.inventory.nodes[name] for name in names)
    world.inventory.put(one.name, replace(one, labels=other.labels))
    world.change(other.name, labels=one.labels)


class Walk:
    def __init__(self, seed):
        self.luck, self.firing = random.Random(seed), []
        limits = self.some(maxHealConcurrency=2, maxUnavailable=8)
        self.world = World(
            15,
            limits,
            self.some(0.5, has_chat=True, pager="pager", has_gangs=True, has_metrics=True),
        )
        self.edit_policy()

    def pick(self, *choices):
        return self.luck.choice(choices)

    def some(self, chance=0.3, **keys):
        return {key: value for key, value in keys.items() if self.luck.random() < chance}

    def node(self):
        """Mostly one that has an incident, since more can happen to it."""
        known = self.world.inventory.nodes
        return self.pick(*known, *[n for n in self.world.state.incidents if n in known] * 2)

    def policy(self, pool):
        slow = {"durationTime": "5m", "cordonAfter": self.pick("0s", "1m", "5m")}
        rules = {
            fault: self.pick({}, {}, slow)
            | self.some(0.2, priority=90, approve=["cordon"], enableHealing=False)
            for fault in FAULTS
        }
        budget = self.some(
            0.4,
            maxHealConcurrency=2,
            maxHealNodesPerHour=2,
            maxHealNodesPerDay=6,
            maxUnavailable=6,
            minNodeCoolingMinutes=30,
            topology=[{"label": "rack", "maxHealNodesPerHour": 1, "maxUnavailable": 4}],
        )
        racks = [{"label": "rack", "verifyWhenCleared": self.pick(True, False)}]
        breaker = {"maxFaulted": self.pick("100%", "100%", 5), **self.some(0.5, topology=racks)}
        window = {"start": "08:30", "end": "20:00", "timeZone": "UTC"}
        more = self.some(0.2, dryRun=True, maintenanceWindows=[window])
        made = spec(
            pool, rules=rules, budget=budget, breaker=breaker, flapping={"times": 2}, **more
        )
        newer = self.some(0.6, NodeNotReady="5m", FaultFlapping="0s", NodeKernelFault="0s")
        made["unhealthyConditions"] += [{"type": t, "durationTime": d} for t, d in newer.items()]
        return made

    def edit_policy(self):
        names = {self.pick("gpu", "gpu", "renamed"): "gpu", **self.some(0.7, other="other")}
        self.world.set_policies(**{name: self.policy(pool) for name, pool in names.items()})

    def fire(self):
        world, first = self.world, self.pick(0, 5, 10)
        nodes = self.pick(*[[self.node()]] * 5, world.nodes[first : first + 5])
        more = {
            "fault": self.pick(*FAULTS),
            "ago": self.pick(0, 0, 200),
            **self.some(0.1, xid="79"),
        }
        batch = [world.alert(node, **more) for node in nodes]
        world.send(*batch, webhook="w", **self.some(0.05, more_to_come=True))
        self.firing += batch

    def fire_at_a_stranger(self):
        """The receiver did not know the node, and the coordinator does."""
        alert = self.world.alert("", self.pick(*FAULTS))
        self.world.send(unmatched=[Unmatched(alert, alert.fault, "no such node", [self.node()])])

    def repeat_or_resolve(self):
        if self.firing:
            alerts = self.luck.choices(self.firing[-12:], k=self.pick(1, 1, 5))
            self.pick(self.world.resolve, self.world.resolve, self.world.send)(*alerts)

    def change_a_node(self):
        world, node = self.world, self.node()
        shown = NodeCondition(self.pick(HOT, LOST), self.pick("True", "False"), "", "", world.now)
        labels = {"pool": self.pick("gpu", "gpu", "other", "none"), "rack": self.pick("r0", "r1")}
        changes = self.pick(
            {"ready": self.pick(True, False)},
            {"ready": False, "conditions": (NodeCondition("Ready", "Unknown"),)},
            {"shutting_down": self.pick(True, False, False)},
            {"cordoned": self.pick(True, False, False)},
            {"opted_out": self.pick(True, False, False)},
            {"boot_id": f"boot-{world.now}"},
            {"conditions": (shown,)},
            {"usable_gpus": {GPU: self.pick(7, 8)}, "whole_gpus": Gpus({GPU: 8})},
            {"labels": labels},
        )
        world.change(node, **changes)

    def swap_places(self):
        swap_places(self.world, self.node(), self.node())

    def replace_a_node(self):
        self.world.inventory.put(self.node(), None)
        if self.pick(True, False):
            self.world.settle()
        for name in sorted({*self.world.nodes} - {*self.world.inventory.nodes}):
            self.world.add(name, rack=f"r{int(name[1:]) // 5}")
        self.world.settle()

    def command(self):
        node, verb = self.node(), self.pick(*Verb, Verb.APPROVE, Verb.APPROVE)
        incident = self.world.state.incidents.get(node)
        asked = incident and incident.open_approval(self.world.now)
        more = {"fault": LOST, "approval": asked.id if asked else "", "seconds": self.pick(0, 600)}
        self.world.ask(verb, node, **more)

    def report(self):
        world = self.world
        if not (running := [n for n, i in world.state.incidents.items() if i.running]):
            return
        node = self.pick(*running)
        permit = world.assignment[node].permit
        self.pick(
            lambda: world.finish(node),
            lambda: world.finish(node),
            lambda: world.report(node, Phase.DRAINING),
            lambda: world.report(node, Phase.RELEASING),
            lambda: world.report(node, Phase.AWAITING_REPAIR, returned_permit=permit),
            lambda: world.report(
                node, Phase.QUEUED, returned_permit=permit, wants_permit=Step.DRAIN
            ),
            lambda: world.end_workflow(node),
        )()
        world.settle()

    def stop_or_go(self):
        world = self.world
        world.inventory.set_switch(self.pick(*[""] * 7, "nodeward is paused."))
        world.cordon_error = self.pick(*[""] * 5, "refused")
        world.pause(self.pick(True, False, False, False), self.pick("", "", "gpu"))

    def lose_assignments(self):
        lost = [
            remediations.Delivery(assignment, start=False)
            for assignment in self.world.assignment.values()
        ]
        remediations.put_back(self.world.state, lost)
        self.world.save()
        self.world.settle()

    def take_records_back(self):
        self.world.restart()
        remediations.send_all_again(self.world.state)
        self.world.save()
        self.world.settle()

    def wait(self):
        alarm = min(self.world.wake_at - self.world.now, DAY)
        self.world.wait(self.pick(0, 1, 61, 301, HOUR, DAY / 2, alarm, alarm))

    def step(self):
        often = [self.fire, self.repeat_or_resolve, self.change_a_node, self.command, self.wait]
        seldom = [self.edit_policy, self.swap_places, self.replace_a_node, self.lose_assignments]
        seldom += [self.take_records_back, self.stop_or_go, self.stop_or_go]
        seldom += [self.fire_at_a_stranger] * 2
        event = self.pick(*often * 6, *[self.report] * 9, *seldom)
        # Several things may happen between two rounds.
        hurried = self.luck.random() < 0.15
        with patch.object(self.world, "settle") if hurried else contextlib.nullcontext():
            event()


@pytest.mark.parametrize("seed", range(1, WALKS + 1))
def test_whatever_happens_a_round_decides_as_if_it_looked_at_everything(seed):
    walk = Walk(seed)
    for _ in range(STEPS):
        walk.step()
    assert walk.world.finished


@pytest.mark.parametrize(
    "policy",
    [{"breaker": {"maxFaulted": 10}}, {"budget": {"maxHealConcurrency": 2}}],
    ids=["behind a breaker", "behind a limit"],
)
def test_a_queue_is_not_looked_at_again_for_a_fault_that_takes_nothing_from_it(policy):
    world = World(50, rules={PCIE: {"durationTime": "1h", "cordonAfter": "1h"}}, **policy)
    world.fire(*world.nodes[1:])
    world.wait(1)
    world.fire("n0", fault=PCIE)
    # That is one incident, and its alert.
    assert world.work == 2


def test_a_slot_that_comes_free_goes_to_a_node_to_which_nothing_has_happened():
    world = World(budget={"maxHealConcurrency": 1})
    world.fire("n0", "n1")
    world.wait(1)
    world.wait(1)
    assert (world.permitted, world.work) == (["n0"], 0)
    world.finish("n0")
    assert world.permitted == ["n1"]


def test_a_queue_hears_at_once_of_the_slot_that_a_more_urgent_node_takes():
    urgent = {"priority": 90, "cordonAfter": "0s", "durationTime": "5m"}
    racks = [{"label": "rack", "maxHealConcurrency": 1}]
    world = World(rules={PCIE: urgent}, budget={"maxHealConcurrency": 2, "topology": racks})
    world.fire("n0", "n1")
    world.fire("n5", fault=PCIE)
    world.wait(1)
    world.wait(300)
    assert "taken by n0, n5" in world.waiting_for("n1")


def test_a_cordon_that_keeps_failing_yields_its_place_to_a_more_urgent_one():
    world = World(rules={PCIE: {"priority": 90}}, budget={"maxUnavailable": 1})
    world.cordon_error = "refused"
    world.fire("n0")
    world.wait(1)
    world.cordon_error = ""
    world.fire("n1", fault=PCIE)
    assert world.held == ["n1"]


def test_a_pool_that_grows_makes_room_for_a_node_that_waited():
    world = World(budget={"maxUnavailable": "10%"})
    world.fire("n0", "n1")
    world.wait(1)
    for number in range(10):
        world.add(f"new{number}")
    world.settle()
    assert world.held == ["n0", "n1"]


def test_a_heal_counts_in_the_rack_that_its_node_moves_to_although_no_size_changes():
    world = World(budget={"topology": [{"label": "rack", "maxHealNodesPerHour": 1}]})
    world.fire("n0")
    world.finish("n0")
    swap_places(world, "n0", "n9")
    world.fire("n5")
    assert "maxHealNodesPerHour is 1 for rack=r1" in world.waiting_for("n5")


def test_a_queue_hears_of_a_breaker_that_others_trip():
    world = World(breaker={"maxFaulted": 3}, budget={"maxHealConcurrency": 1})
    world.fire("n0", "n1")
    world.wait(1)
    world.fire("n2", "n3")
    assert "The breaker tripped" in world.waiting_for("n1")


def test_a_queue_hears_that_the_maintenance_window_has_closed():
    window = {"start": "07:00", "end": "09:00", "timeZone": "UTC"}
    world = World(budget={"maxHealConcurrency": 1}, maintenanceWindows=[window])
    world.fire("n0", "n1")
    world.wait(1)
    world.wait(HOUR)
    assert "maintenanceWindows" in world.waiting_for("n1")


def test_an_alert_that_is_matched_late_does_not_make_its_node_seem_rebooted():
    world = World(rule={"durationTime": "5m", "cordonAfter": "0s"})
    world.fire("n0")
    world.send(unmatched=[Unmatched(world.alert(""), LOST, "no such node", ["n0"])])
    world.wait(300)
    assert (world.permitted, world.assignment["n0"].faulty_boot) == (["n0"], "boot")


def test_a_queue_for_slots_is_not_judged_again_for_a_node_that_is_cordoned_and_joins_it():
    world = World(50, budget={"maxHealConcurrency": 2})
    world.fire(*world.nodes[1:])
    world.wait(1)
    world.fire("n0")
    assert ("n0" in world.held, world.work) == (True, 2)
