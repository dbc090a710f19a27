"""A rollout reboots healthy nodes, so it takes little at a time and gives way to every fault."""

from dataclasses import replace

import pytest

from nodeward.model.fields import HOUR
from nodeward.model.incidents import Phase, Verb
from nodeward.model.nodes import Gpus, Hold
from nodeward.model.runbooks import Step
from nodeward.policies.coordinator.finished import recent_records
from nodeward.reports.totals import Totals
from nodeward.views.sentences import text
from tests.builders import ECC, LOST, spec
from tests.policies.coordinator.world import START
from tests.policies.site import Site

# START is 08:00 UTC.
AT_NIGHT = [{"start": "22:00", "end": "04:00", "timeZone": "UTC"}]
FIRMWARE = {
    "name": "firmware",
    "steps": ["cordon", "drain", "flash", "reboot", "tune", "verify", "uncordon"],
}


def most_held(site):
    held = most = 0
    for step, _ in site.done:
        held += {"cordon": 1, "release": -1}.get(step, 0)
        most = max(most, held)
    return most


def past_canary(site, **settings):
    site.roll(**settings)
    site.run(until=lambda: site.rollout().done)


def figures(site):
    return Totals(recent_records(site.state), START, site.now, 8).figures()


def test_each_node_is_rebooted_once_and_the_repair_budget_is_not_spent():
    site = Site(6, budget={"maxHealNodesPerHour": 1}, repeatOffender={"incidents": 2})
    site.roll(max_unavailable=2)
    assert site.held == ["n0"]
    assert site.rollout().waiting_for.startswith("Waiting for the canary, n0.")
    site.run()
    assert site.count("reboot") == dict.fromkeys(site.nodes, 1)
    assert (most_held(site), site.held, site.ticketed) == (2, [], set())
    assert (site.rollout().phase, site.rollout().done) == ("done", site.nodes)

    site.fire("n0")
    site.run()
    assert (site.count("reboot")["n0"], site.ticketed) == (2, set())
    found = figures(site)
    assert (found.incidents, found.reboots) == (1, 1)
    assert [(p.kind, p.nodes, p.reboots) for p in found.planned] == [("Rollout", 6, 6)]


def test_it_finishes_one_rack_before_the_next():
    site = Site(6)
    site.roll(racks=[["n3", "n4", "n5"], ["n0", "n1", "n2"]], max_unavailable=6)
    site.run()
    assert site.done.index(("cordon", "n0")) > site.done.index(("release", "n5"))


def test_a_node_that_has_become_idle_goes_before_the_busy_ones():
    site = Site(4)
    site.busy = {"n0", "n1", "n2"}
    site.roll()
    site.run()
    assert [node for step, node in site.done if step == "cordon"] == ["n0", "n3", "n1", "n2"]


def test_it_does_not_trip_the_breaker():
    site = Site(6, breaker={"maxFaulted": "3"})
    site.roll(max_unavailable=3)
    site.run()
    site.fire("n0")
    assert site.held == ["n0"]


@pytest.mark.parametrize(
    "budget",
    [
        {"maxUnavailable": 3},
        {"maxHealConcurrency": 3},
        {"minAvailable": 5},
        {"topology": [{"label": "pool", "maxUnavailable": 3}]},
        {"topology": [{"label": "pool", "maxHealConcurrency": 3}]},
    ],
    ids=str,
)
def test_a_fault_always_finds_room_and_a_slot(budget):
    site = Site(8, budget=budget)
    site.roll(max_unavailable=8)
    site.run(until=lambda: len(site.rollout().done) >= 3)
    for _ in range(2):
        for node in site.held:
            if site.doing(node) != "awaitBoot":
                site.step(node)
    assert most_held(site) == len(site.held) == 2
    site.fire("n7")
    assert "n7" in site.held
    assert "n7" in site.permitted


def test_a_fault_on_a_node_that_is_draining_goes_first_and_is_charged():
    site = Site(2)
    site.roll()
    site.fire("n0", fault=ECC)
    site.run()
    assert (site.view("n0").phase, site.count("reboot")) == (Phase.AWAITING_REPAIR, {"n1": 1})
    assert len(site.state.spend) == 1
    assert site.rollout().pending == ["n0"]
    assert "Each has an open incident" in site.rollout().waiting_for

    site.ask(Verb.REPAIRED, "n0")
    site.run()
    assert (site.rollout().phase, site.count("reboot")["n0"]) == ("done", 1)


def test_a_failed_canary_stops_it_and_becomes_an_ordinary_incident():
    site = Site(3)
    site.broken = {"n0"}
    site.roll(max_unavailable=3)
    site.run()
    assert (site.rollout().phase, site.rollout().failed) == ("paused", ["n0"])
    assert (site.held, site.ticketed, site.count("powerCycle")) == (["n0"], {"n0"}, {"n0": 1})
    assert len(site.state.spend) == figures(site).incidents == 1
    assert "its canary n0 failed" in site.status().warnings[0]

    site.roll("resume")
    site.run()
    assert (site.rollout().done, site.count("reboot")["n0"]) == (["n1", "n2"], 1)


def test_a_power_cycle_after_a_failed_reboot_waits_for_the_repair_budget():
    site = Site(1, budget={"maxHealNodesPerHour": 0})
    site.broken = {"n0"}
    site.roll()
    site.run()
    assert (site.count("powerCycle"), site.view("n0").reason) == ({}, "BudgetIsZero")


def test_a_rollouts_permit_covers_only_its_own_runbook():
    site = Site(1)
    site.roll()
    assert not site.clearance("n0", Step.REBOOT)
    assert site.clearance("n0", Step.POWER_CYCLE) == "The node holds no permit."


def test_it_stops_when_too_many_fail():
    site = Site(6)
    site.broken = {*site.nodes[1:]}
    site.roll(max_failed=2)
    site.run()
    assert (site.rollout().phase, site.rollout().failed) == ("paused", ["n1", "n2"])
    assert site.rollout().pending == ["n3", "n4", "n5"]


@pytest.mark.parametrize("verb", ["pause", "cancel"])
def test_a_stop_gives_back_a_drained_node_and_lets_a_reboot_finish(verb):
    site = Site(4)
    site.busy = {*site.nodes}
    past_canary(site, max_unavailable=2)
    site.step("n1"), site.step("n1"), site.step("n2")
    assert (site.doing("n1"), site.doing("n2")) == ("awaitBoot", "reboot")
    site.fire("n3", fault=ECC)
    assert "n1 will finish" in text(site.roll(verb).reason)
    site.run()
    assert site.count("reboot") == {"n0": 1, "n1": 1}
    assert (site.held, site.view("n3").phase) == (["n3"], Phase.AWAITING_REPAIR)
    assert (site.rollout().done, site.rollout().pending) == (["n0", "n1"], ["n2", "n3"])
    assert site.roll("resume").accepted == (verb == "pause")


def test_a_node_whose_action_has_run_finishes_its_runbook_after_a_cancel():
    site = Site(2, runbooks=[FIRMWARE])
    site.roll(runbook="firmware")
    site.run(until=lambda: site.count("flash"))
    site.roll("cancel")
    site.run()
    assert [step for step, _ in site.done] == ["cordon", "flash", "reboot", "tune", "release"]


def test_a_fault_that_an_action_cures_before_the_drain_evicts_nothing():
    runbook = {"name": "own", "steps": ["cordon", "warn", "drain", "reboot", "verify", "uncordon"]}
    site = Site(1, runbooks=[runbook], rules={LOST: {"runbook": "own"}})
    site.busy = {"n0"}
    (firing,) = site.fire("n0")
    site.run(until=lambda: site.count("warn"))
    site.resolve(firing)
    site.run()
    assert [step for step, _ in site.done] == ["cordon", "warn", "release"]


def test_a_node_that_is_given_back_untouched_needs_no_check():
    site = Site(1, checks=[{"name": "burn", "podTemplate": "burn", "after": ["Rollout"]}])
    site.roll()
    site.roll("cancel")
    site.run()
    assert [step for step, _ in site.done] == ["cordon", "release"]


def test_it_has_a_rate_of_its_own():
    site = Site(3)
    site.roll(max_per_hour=2)
    site.run()
    assert site.rollout().done == ["n0", "n1"]
    assert "2 nodes an hour" in site.rollout().waiting_for
    site.wait(HOUR)
    assert site.held == ["n2"]


@pytest.mark.parametrize("outside", ["wait", "drain"])
def test_no_node_is_cordoned_outside_the_windows_unless_a_person_lets_it_go(outside):
    site = Site(2, maintenanceWindows=AT_NIGHT, outsideWindows=outside)
    site.roll()
    site.wait(HOUR)
    assert (site.held, site.tickets) == ([], [])
    assert "maintenanceWindows" in site.rollout().waiting_for
    assert Verb.GO_NOW in site.view("n0").actions
    site.ask(Verb.GO_NOW, "n0")
    site.run()
    assert (site.count("reboot"), site.held) == ({"n0": 1}, [])


def test_a_window_can_hold_back_the_reboot_of_a_node_that_it_lets_drain():
    site = Site(2, maintenanceWindows=AT_NIGHT, outsideWindows="drain")
    site.busy = {"n0", "n1"}
    site.fire("n0", "n1")
    site.run()
    assert (len(site.count("evict")), site.count("reboot"), site.permitted) == (2, {}, [])
    assert site.view("n0").reason == "OutsideMaintenanceWindow"
    site.ask(Verb.GO_NOW, "n0")
    site.run()
    assert site.count("reboot") == {"n0": 1}
    site.wait(14 * HOUR)
    site.run()
    assert site.count("reboot") == {"n0": 1, "n1": 1}


@pytest.mark.parametrize(
    ("policy", "asks"),
    [
        ({"rule": {"approve": ["reboot"]}}, True),
        ({"approve": ["reboot"]}, True),
        ({"rules": {LOST: {"approve": ["reboot"]}}}, False),
        ({"plannedWork": {"approve": ["reboot"]}}, True),
        ({"rule": {"approve": ["reboot"]}, "plannedWork": {"approve": []}}, False),
    ],
)
def test_a_reboot_needs_the_approval_that_every_repair_needs(policy, asks):
    site = Site(1, **policy)
    site.roll()
    site.run()
    assert bool(site.count("reboot")) != asks
    if asks:
        site.ask(Verb.APPROVE, "n0", approval=site.view("n0").approval.id)
        site.run()
    assert site.rollout().done == ["n0"]


def test_a_policys_own_approve_covers_every_fault_and_the_harsher_remedies():
    site = Site(1, approve=["resetGpu"])
    site.fire("n0")
    site.run()
    assert (site.view("n0").approval.step, site.count("reboot")) == ("reboot", {})


def test_a_deleted_node_is_skipped_and_somebody_elses_cordon_is_waited_for():
    site = Site(3)
    site.change("n1", cordoned=True)
    site.roll()
    site.inventory.put("n2", None)
    site.run()
    assert (site.rollout().skipped, site.rollout().pending) == (["n2"], ["n1"])
    site.change("n1", cordoned=False)
    site.run()
    assert site.rollout().phase == "done"


def test_it_goes_on_by_itself_when_a_nodes_maintenance_ends():
    site = Site(1)
    site.ask(Verb.MAINTENANCE, "n0", seconds=90)
    site.roll()
    while not site.held:
        site.wait(min(site.state.pending.timers) - site.now)
    assert site.now <= START + 150


def test_an_abort_skips_the_node_and_is_no_failure():
    site = Site(2)
    site.roll()
    site.ask(Verb.ABORT, "n0")
    site.ask(Verb.RETRY, "n0")
    site.run()
    assert (site.rollout().skipped, site.count("reboot"), site.held) == (["n0"], {"n1": 1}, [])


def test_it_replaces_no_node():
    runbooks = [{"name": "new", "steps": ["cordon", "drain", "replace"]}]
    site = Site(1, setup={"remedies": [Step.REPLACE]}, runbooks=runbooks)
    site.roll(runbook="new")
    assert site.held == []


def test_a_cordon_whose_decision_was_lost_counts_and_strands_no_node():
    site = Site(2)
    hold = Hold("lost", ["Rollout"], site.now, "boot", Gpus())
    site.inventory.put("n1", replace(site.inventory.nodes["n1"], cordoned=True, hold=hold))
    site.roll()
    assert site.held == site.rollout().active == ["n1"]
    site.run()
    assert (site.rollout().phase, site.held) == ("done", [])
    assert site.count("reboot") == {"n0": 1, "n1": 1}


def test_a_name_is_free_again_only_when_its_rollout_is_over():
    site = Site(1)
    site.roll()
    assert site.roll().reason.code == "RolloutExists"
    site.run()
    assert site.roll().accepted
    site.run()
    assert site.count("reboot") == {"n0": 2}


def test_a_node_that_asks_for_a_reboot_gets_one_for_each_request():
    policy = {"plannedWork": {"rebootWhen": {"matchLabels": {"reboot": "yes"}}}}
    site = Site(3, **policy)
    site.label("n0", reboot="yes")
    site.label("n2", reboot="yes")
    site.run()
    site.wait(HOUR)
    assert (site.count("reboot"), site.held) == ({"n0": 1, "n2": 1}, [])
    site.set_policies()
    site.set_policies(gpu=spec(**policy))
    site.run()
    assert site.count("reboot") == {"n0": 1, "n2": 1}
    site.label("n1", reboot="yes")
    site.label("n1", reboot="no")
    site.label("n0", reboot="no")
    site.label("n0", reboot="yes")
    site.run()
    assert site.count("reboot") == {"n0": 2, "n2": 1}


def test_its_nodes_share_one_chat_thread():
    site = Site(3, setup={"has_chat": True})
    site.roll()
    site.run()
    assert {*site.chat} == {"kernel"}


@pytest.mark.parametrize("is_heard", [True, False])
def test_a_fault_after_the_first_action_evicts_nothing_beyond_the_repair_budget(is_heard):
    runbook = {"name": "patch", "steps": ["cordon", "warn", "drain", "flash", "verify", "uncordon"]}
    site = Site(1, runbooks=[runbook], budget={"maxHealNodesPerHour": 0})
    site.busy.add("n0")
    site.roll(runbook="patch")
    site.step("n0")
    site.hears_progress = is_heard
    site.fire("n0")
    site.run()
    assert [step for step, _ in site.done] == ["cordon", "warn"]


@pytest.mark.parametrize(("per_hour", "repairs"), [(1, 1), (0, 0)])
@pytest.mark.parametrize("remedy", ["flash", "reboot"])
def test_a_fault_during_the_uncordon_is_a_repair_under_its_budget(remedy, per_hour, repairs):
    runbook = {"name": "patch", "steps": ["cordon", "drain", remedy, "verify", "uncordon"]}
    site = Site(1, runbooks=[runbook], budget={"maxHealNodesPerHour": per_hour})
    site.roll(runbook="patch")
    site.run(until=lambda: site.doing("n0") == "uncordon")
    site.done.clear()
    site.fire("n0")
    site.run()
    restarts = site.count(Step.REBOOT) + site.count(Step.POWER_CYCLE)
    assert (restarts["n0"], len(site.state.spend)) == (repairs, repairs)
