"""Real coordinators under one fleet budget."""

from dataclasses import replace

import pytest

from nodeward.activities.node_cache import NodeCache
from nodeward.model.fields import HOUR
from nodeward.model.runbooks import Step
from nodeward.policies.fleet.machine import SCHEMA, FleetState, hear
from nodeward.policies.fleet.messages import FleetRules, Lease, Report, Usage
from nodeward.policies.machine import ActivityEnded
from nodeward.policies.records import Recorder
from nodeward.policies.spec.budgets import FleetBreaker, Limits
from tests.policies.coordinator.world import START, World, spec

OPEN = {"maxHealConcurrency": 9, "maxHealNodesPerHour": 99, "maxHealNodesPerDay": 99}


def rules(breaker=None, **limits):
    breaker = breaker and FleetBreaker.model_validate(breaker)
    return FleetRules(["a", "b"], Limits.model_validate(limits), breaker)


class Member(World):
    def __init__(self, name, fleet):
        self.name, self.fleet, self.cut_off, self.loses_answers = name, fleet, False, False
        super().__init__(20, setup={"fleet": fleet.rules}, nodeHealingPolicy=OPEN)

    def set_fleet(self, given):
        """The worker starts again with another config."""
        setup = replace(self.node_cache.engine.setup, fleet=given)
        self.node_cache = NodeCache(self.inventory, self.policies, setup)
        self.settle()

    def _run(self, activity, asked):
        if activity != "reportToFleet":
            return super()._run(activity, asked)
        report = replace(asked, cluster=self.name)
        grants = None if self.cut_off else self.fleet.hear(report, self.now)
        return "no answer" if self.cut_off or self.loses_answers else grants

    def _decide(self):
        self.events = [
            ActivityEnded(e.id, e.activity, e.input, error=e.result)
            if isinstance(e, ActivityEnded) and e.result == "no answer"
            else e
            for e in self.events
        ]
        super()._decide()


class Fleet:
    def __init__(self, **given):
        self.rules, self.state = rules(**given), FleetState()
        self.a, self.b = Member("a", self), Member("b", self)

    def hear(self, report, now):
        """Each decision is made by a new worker, from the records."""
        grants = hear(self.state, report, now)
        self.state = SCHEMA.read(Recorder(SCHEMA, {}).changes(self.state))[0]
        return grants

    def wait(self, seconds):
        for member in (self.a, self.b):
            member.wait(seconds)

    @property
    def permitted(self):
        return [f"{one.name}/{node}" for one in (self.a, self.b) for node in one.permitted]


def test_clusters_share_the_slots_and_the_wait_names_who_has_them():
    fleet = Fleet(maxHealConcurrency=2)
    fleet.a.fire("n0")
    fleet.b.fire("n0", "n1")

    assert fleet.permitted == ["a/n0", "b/n0"]
    assert fleet.b.held == ["n0", "n1"]
    assert fleet.b.waiting_for("n1").endswith(
        "maxHealConcurrency is 2 across all clusters, taken by a/n0, b/n0. "
        "`nodeward abort NODE` stops the work on this node."
    )


def test_a_freed_slot_goes_to_the_cluster_that_has_waited_longest():
    fleet = Fleet(maxHealConcurrency=1)
    fleet.a.fire("n0")
    fleet.b.fire("n0")
    fleet.wait(1)
    fleet.a.fire("n1")

    fleet.a.finish("n0")
    assert "turn of b" in fleet.a.waiting_for("n1")
    fleet.wait(3)

    assert fleet.permitted == ["b/n0"]


@pytest.mark.parametrize("mishap", ["none", "restart", "fleet is lost"])
def test_the_hourly_budget_holds_until_the_hour_is_over(mishap):
    fleet = Fleet(maxHealNodesPerHour=1)
    fleet.a.fire("n0")
    fleet.a.finish("n0")
    if mishap == "restart":
        fleet.a.restart()
    elif mishap == "fleet is lost":
        fleet.state = FleetState()

    fleet.b.fire("n0")
    assert fleet.permitted == []
    fleet.wait(40)
    assert "maxHealNodesPerHour is 1 across all clusters" in fleet.b.waiting_for("n0")

    fleet.wait(HOUR)
    assert fleet.permitted == ["b/n0"]


def test_without_the_fleet_a_node_is_cordoned_and_gets_no_permit():
    fleet = Fleet(maxHealConcurrency=5)
    fleet.a.cut_off = True
    fleet.a.fire("n0")
    fleet.b.fire("n0")
    fleet.wait(10)

    assert (fleet.a.held, fleet.permitted) == (["n0"], ["b/n0"])
    assert "does not answer" in fleet.a.waiting_for("n0")

    fleet.a.cut_off = False
    fleet.wait(10)
    assert fleet.permitted == ["a/n0", "b/n0"]


def test_a_lease_counts_until_its_cluster_reports_again():
    fleet = Fleet(maxHealNodesPerHour=1)
    fleet.a.loses_answers = True
    fleet.a.fire("n0")
    fleet.b.fire("n0")
    assert fleet.permitted == []

    fleet.a.loses_answers = False
    fleet.a.pause()
    fleet.wait(3)

    assert fleet.permitted == ["b/n0"]


def test_a_report_that_is_late_or_repeated_changes_nothing():
    state, only = FleetState(), FleetRules(["a"], Limits.model_validate({"maxHealConcurrency": 1}))
    report = Report("a", 2, only, Usage(), [Lease("n0", "1")])
    first = hear(state, report, START)

    assert hear(state, Report("a", 1, only, Usage(), [Lease("n1", "2")]), START).leases == []
    assert hear(state, report, START + 1) == first
    assert state.shares["a"].grants.leases == report.wanted


def test_a_cluster_that_never_reports_delays_the_others_by_a_minute():
    state, both = FleetState(), rules(maxHealConcurrency=1)

    def leases(number, after):
        report = Report("a", number, both, Usage(), [Lease("n0", "1")])
        return len(hear(state, report, START + after).leases)

    assert (leases(1, 0), leases(2, 59), leases(3, 60)) == (0, 0, 1)


def test_the_breaker_adds_up_the_faults_of_all_clusters():
    fleet = Fleet(breaker={"maxFaulted": "10%"})
    fleet.a.fire("n0", "n1", "n2")
    assert len(fleet.permitted) == 3

    fleet.b.fire("n0", "n1")
    fleet.wait(5)

    assert fleet.b.permitted == []
    assert "5 of 40 nodes in all clusters" in fleet.b.waiting_for("n0")
    assert "breaker tripped" in fleet.a.clearance("n0", Step.REBOOT)

    fleet.wait(HOUR)
    assert fleet.b.permitted == []
    fleet.a.pause(paused=False, pool="")
    fleet.b.pause(paused=False, pool="")
    fleet.wait(5)
    assert len(fleet.permitted) == 5


def test_a_fault_that_comes_after_the_trip_is_stopped_too():
    fleet = Fleet(breaker={"maxFaulted": "10%"})
    fleet.a.fire(*fleet.a.nodes[:5])
    fleet.wait(HOUR)

    fleet.b.fire("n0")

    assert (fleet.b.held, fleet.permitted) == ([], [])


def test_a_resume_takes_a_clusters_faults_out_of_the_count_before_any_trip():
    fleet = Fleet(breaker={"maxFaulted": "10%"})
    fleet.a.fire("n0", "n1", "n2")
    fleet.wait(5)
    fleet.a.pause(paused=False, pool="")
    fleet.wait(5)

    fleet.b.fire("n0", "n1")
    fleet.wait(5)

    assert len(fleet.permitted) == 5


def test_a_fleet_that_counts_again_does_not_take_one_cluster_for_all():
    fleet = Fleet(breaker={"maxFaulted": "10%"})
    fleet.a.fire("n0", "n1", "n2", "n3")
    fleet.state = FleetState()
    fleet.a.wait(40)
    fleet.wait(40)
    assert not fleet.a.state.pools["gpu"].tripped
    fleet.a.fire("n4")
    assert fleet.a.state.pools["gpu"].tripped


def test_a_wait_for_the_slot_of_a_silent_cluster_says_so():
    fleet = Fleet(maxHealConcurrency=1)
    fleet.a.fire("n0")
    fleet.b.fire("n0")
    assert "has not reported" not in fleet.b.waiting_for("n0")
    fleet.b.wait(HOUR)
    assert "taken by a/n0. The cluster a has not reported since" in fleet.b.waiting_for("n0")


@pytest.mark.parametrize("limit", ["maxHealConcurrency", "maxHealNodesPerHour"])
def test_a_dry_run_plans_within_the_fleets_limits(limit):
    world = Fleet(**{limit: 2}).a
    world.set_policies(gpu=spec(nodeHealingPolicy=OPEN, dryRun=True))
    world.fire("n0", "n1", "n2")
    plans = [world.view(node).reason for node in ("n0", "n1", "n2")]
    assert plans == ["DryRunWouldHeal", "DryRunWouldHeal", "DryRunWouldStop"]
    assert f"{limit} is 2 across all clusters" in world.waiting_for("n2")


def test_a_storm_that_tripped_its_own_pool_first_stops_later_faults_too():
    fleet = Fleet(breaker={"maxFaulted": "10%"})
    fleet.a.set_policies(gpu=spec(breaker={"maxFaulted": "30%"}))
    fleet.a.fire(*fleet.a.nodes[:10])
    assert "10 of 20 nodes faulted" in fleet.a.waiting_for("n0")
    for _ in range(3):
        fleet.wait(HOUR / 3)

    fleet.b.fire("n0")

    assert (fleet.b.held, fleet.permitted) == ([], [])
    assert "`nodeward resume --all`" in fleet.a.waiting_for("n0")


def test_a_fault_soon_after_a_resume_of_all_is_healed():
    fleet = Fleet(breaker={"maxFaulted": "10%"})
    fleet.b.resolve(*fleet.b.fire(*fleet.b.nodes[:5]))
    fleet.wait(30)
    fleet.a.pause(paused=False, pool="")
    fleet.b.pause(paused=False, pool="")
    fleet.wait(2)

    fleet.a.fire("n0")

    assert fleet.a.permitted == ["n0"]


def test_a_trip_by_the_fleet_says_that_resuming_one_pool_is_not_enough():
    fleet = Fleet(breaker={"maxFaulted": "10%"})
    fleet.a.fire(*fleet.a.nodes[:5])
    fleet.wait(30)
    fleet.b.fire("n0")
    fleet.b.pause(paused=False)
    fleet.wait(30)

    fleet.b.fire("n1")

    assert "`nodeward resume --all`" in fleet.b.waiting_for("n1")
    assert "`nodeward resume --all`" in fleet.b.tickets[-1].body


def test_limits_that_are_set_again_count_what_was_begun_without_them():
    fleet = Fleet(maxHealConcurrency=1)
    fleet.a.set_fleet(None)
    fleet.b.set_fleet(None)
    fleet.wait(HOUR)
    fleet.a.fire("n0")

    fleet.b.set_fleet(fleet.rules)
    fleet.b.fire("n0")
    assert fleet.permitted == ["a/n0"]
    assert "a has not reported" in fleet.b.waiting_for("n0")

    fleet.a.set_fleet(fleet.rules)
    fleet.a.finish("n0")
    fleet.wait(2)
    assert fleet.permitted == ["b/n0"]


def test_a_cluster_that_is_taken_out_of_the_config_frees_its_slots_and_not_its_heals():
    fleet = Fleet(maxHealConcurrency=1, maxHealNodesPerHour=2)
    fleet.a.fire("n0")
    fleet.b.fire("n0", "n1")
    fleet.b.set_fleet(replace(fleet.rules, clusters=["b"]))
    assert fleet.b.permitted == []

    fleet.b.wait(121)
    assert fleet.b.permitted == ["n0"]

    fleet.b.finish("n0")
    assert "maxHealNodesPerHour is 2" in fleet.b.waiting_for("n1")


def test_a_cluster_with_a_config_of_its_own_keeps_its_slots_while_it_is_down():
    state, limits = FleetState(), Limits.model_validate({"maxHealConcurrency": 1})
    hear(state, Report("a", 1, FleetRules(["a"], limits), Usage(healing=["n0"])), START)
    asked = Report("b", 1, FleetRules(["b"], limits), Usage(), [Lease("n0", "1")])
    assert hear(state, asked, START + HOUR).leases == []


def test_the_lease_of_a_cluster_that_went_down_does_not_use_the_hourly_budget_for_ever():
    fleet = Fleet(maxHealNodesPerHour=1)
    fleet.a.loses_answers = True
    fleet.a.fire("n0")
    fleet.b.fire("n0")
    fleet.b.wait(HOUR)
    assert fleet.permitted == []

    fleet.b.wait(121)

    assert fleet.permitted == ["b/n0"]


def test_a_lease_that_comes_late_is_not_used():
    fleet = Fleet(maxHealNodesPerHour=1)
    answer = fleet.hear

    def stall(report, now):
        """The cluster's worker stops between the fleet's answer and its next decision."""
        grants = answer(report, now)
        if grants.leases:
            fleet.hear = answer
            fleet.a.now += 2 * HOUR
            fleet.b.wait(2 * HOUR)
            fleet.b.fire("n0")
        return grants

    fleet.hear = stall
    fleet.a.fire("n0")

    assert fleet.permitted == ["b/n0"]
