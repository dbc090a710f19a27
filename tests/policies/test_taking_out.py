"""While a technician or a cloud works on a node, nodeward keeps it empty and leaves it alone."""

import pytest

from nodeward.model.fields import DAY, HOUR
from nodeward.model.incidents import Phase, Verb
from nodeward.model.notices import Notice
from nodeward.model.runbooks import Step
from nodeward.policies.coordinator.state import State
from tests.builders import ECC, LOST, spec
from tests.policies.coordinator.world import START
from tests.policies.site import Site
from tests.policies.test_rollouts import AT_NIGHT, FIRMWARE


def take_out(site, node="n0"):
    return site.ask(Verb.TAKE_OUT, node, reason="reseat cable 7")


def test_its_faults_are_recorded_and_not_acted_on_until_it_is_brought_back():
    site = Site(1, budget={"maxHealNodesPerHour": 0})
    site.busy = {"n0"}
    take_out(site)
    site.fire("n0")
    site.fire("n0", fault=ECC)
    site.run()
    site.wait(2 * DAY)
    view = site.view("n0")
    assert (view.phase, view.actions) == (Phase.TAKEN_OUT, [Verb.BRING_BACK])
    assert {LOST, ECC} < {*view.faults}
    assert site.done == [("cordon", "n0"), ("evict", "n0")]
    assert (site.ticketed, site.tickets, site.permitted) == (set(), [], [])
    assert [(m.node, m.until, m.reason) for m in site.status().maintenance] == [
        ("n0", None, "reseat cable 7")
    ]

    site.ask(Verb.BRING_BACK, "n0")
    site.run()
    assert (site.held, site.status().incidents, site.count("reboot")) == ([], [], {})


def test_a_node_that_fails_verification_stays_out_with_a_ticket():
    site = Site(1)
    take_out(site)
    site.run()
    site.broken = {"n0"}
    site.ask(Verb.BRING_BACK, "n0")
    site.run()
    assert (site.held, site.ticketed, site.count("reboot")) == (["n0"], {"n0"}, {})


@pytest.mark.parametrize("step", ["drain", "reboot", "awaitBoot", "verify", "uncordon"])
def test_a_repair_gives_way_at_any_step(step):
    site = Site(1)
    site.fire("n0")
    site.run(until=lambda: site.doing("n0") == step)
    reboots = site.count("reboot")
    take_out(site)
    site.run()
    assert (site.view("n0").phase, site.held) == (Phase.TAKEN_OUT, ["n0"])
    assert (site.count("reboot"), site.count("release")) == (reboots, {})


@pytest.mark.parametrize("verb", [Verb.HEAL, Verb.REPAIRED])
def test_neither_a_heal_nor_a_closed_ticket_takes_it_from_the_technician(verb):
    site = Site(1)
    site.fire("n0", fault=ECC)
    site.run()
    take_out(site)
    site.run()
    assert site.ask(verb, "n0", fault=LOST).reason.code == "IsTakenOut"
    site.run()
    assert site.view("n0").phase is Phase.TAKEN_OUT


def test_a_blocked_drain_says_so_and_opens_no_ticket():
    site = Site(1)
    site.blocked = {"n0"}
    take_out(site)
    site.run()
    assert (site.view("n0").phase, site.ticketed) == (Phase.NEEDS_PERSON, set())
    assert "bring-back n0" in site.waiting_for("n0")
    site.blocked = set()
    site.ask(Verb.RETRY, "n0")
    site.run()
    assert site.view("n0").phase is Phase.TAKEN_OUT


@pytest.mark.parametrize("fault", [None, ECC])
def test_it_stays_out_when_temporals_data_is_lost(fault):
    site = Site(1)
    if fault:
        site.fire("n0", fault=fault)
    take_out(site)
    site.run()
    site.remediations.clear()
    site.take_up(State("lab"))
    site.wait(1)
    site.pause(False)
    site.run()
    assert (site.view("n0").phase, site.held) == (Phase.TAKEN_OUT, ["n0"])


def test_a_node_that_registers_again_is_still_taken_out():
    site = Site(1)
    take_out(site)
    site.run()
    site.inventory.put("n0", None)
    site.wait(1)
    site.add("n0")
    site.wait(1)
    site.run()
    assert (site.view("n0").phase, site.count("reboot")) == (Phase.TAKEN_OUT, {})


@pytest.mark.parametrize("verb", [Verb.ABORT, Verb.BRING_BACK])
def test_a_take_out_that_is_called_off_hides_no_fault(verb):
    site = Site(1, maintenanceWindows=AT_NIGHT)
    site.pause(verb is Verb.ABORT)
    take_out(site)
    site.fire("n0", xid="79")
    site.ask(verb, "n0")
    site.pause(False)
    site.wait(14 * HOUR)
    site.run()
    assert site.count("reboot") == {"n0": 1}


def test_a_take_out_outlasts_a_dry_run():
    site = Site(1)
    site.pause()
    take_out(site)
    site.set_policies(gpu=spec(dryRun=True))
    site.wait(2 * DAY)
    site.set_policies(gpu=spec())
    site.pause(False)
    site.run()
    assert site.view("n0").phase is Phase.TAKEN_OUT


def test_it_overtakes_an_earlier_command_and_a_rollout_does_not_reboot_it_again():
    site = Site(1)
    site.roll()
    site.run(until=lambda: site.doing("n0") == "awaitBoot")
    site.ask(Verb.REPAIRED, "n0")
    take_out(site)
    site.run()
    assert site.view("n0").phase is Phase.TAKEN_OUT
    site.ask(Verb.BRING_BACK, "n0")
    site.run()
    assert (site.count("reboot"), site.rollout().skipped) == ({"n0": 1}, ["n0"])


@pytest.mark.parametrize("begin", [Site.roll, lambda site: site.fire("n0", xid="79")])
def test_calling_it_off_repeats_no_reboot(begin):
    site = Site(1)
    begin(site)
    site.run(until=lambda: site.doing("n0") == "verify")
    take_out(site)
    site.ask(Verb.BRING_BACK, "n0")
    site.run()
    assert [step for step, _ in site.done] == ["cordon", "reboot", "release"]


@pytest.mark.parametrize("aborted", [False, True])
def test_calling_it_off_leaves_a_node_with_the_person_that_it_waited_for(aborted):
    site = Site(1)
    (firing,) = site.fire("n0", fault=LOST if aborted else ECC)
    if aborted:
        site.ask(Verb.ABORT, "n0")
    site.run()
    site.resolve(firing)
    phase = site.view("n0").phase
    site.pause()
    take_out(site)
    site.run()
    site.ask(Verb.BRING_BACK, "n0")
    site.pause(False)
    site.run()
    assert (site.view("n0").phase, site.done) == (phase, [("cordon", "n0")])


def test_it_warns_when_the_pods_were_not_seen_to_end():
    site = Site(1)
    site.change("n0", ready=False)
    take_out(site)
    site.run()
    assert site.view("n0").phase is Phase.TAKEN_OUT
    assert "some may still be running" in site.waiting_for("n0")


def test_it_does_not_come_between_an_action_and_its_reboot():
    site = Site(1, runbooks=[FIRMWARE])
    site.roll(runbook="firmware")
    site.run(until=lambda: site.count("flash"))
    assert take_out(site).reason.code == "RunbookUnderWay"


def test_it_evicts_nothing_outside_the_windows():
    site = Site(1, maintenanceWindows=AT_NIGHT, outsideWindows="drain")
    site.busy = {"n0"}
    take_out(site)
    site.run()
    assert site.busy == {"n0"}


def test_maintenance_is_shown_and_a_heal_during_it_is_refused():
    site = Site(1)
    site.ask(Verb.MAINTENANCE, "n0", seconds=HOUR, reason="new driver")
    (shown,) = site.status().maintenance
    assert (shown.by, shown.reason, shown.until.timestamp()) == (
        "on-call",
        "new driver",
        site.now + HOUR,
    )
    assert site.ask(Verb.HEAL, "n0", fault=LOST).reason.code == "EndMaintenanceFirst"
    site.wait(HOUR)
    assert (site.held, site.status().maintenance) == ([], [])


def announce(site, within=None, remedy=None):
    site.change("n0", notice=Notice("e1", "gcp", "host", within and site.now + within, remedy))


def test_a_notice_is_acted_on_a_day_before_its_deadline_and_only_once():
    site = Site(1)
    announce(site, 3 * DAY, Step.POWER_CYCLE)
    assert site.held == []
    assert min(site.state.pending.timers) <= site.now + 2 * DAY
    site.wait(2 * DAY)
    site.run()
    site.wait(HOUR)
    assert (site.count("powerCycle"), site.held, site.state.spend) == ({"n0": 1}, [], {})


@pytest.mark.parametrize("remedy", [None, Step.REPLACE])
def test_with_no_remedy_the_node_stays_empty_until_the_notice_goes(remedy):
    site = Site(1, setup={"remedies": [Step.REBOOT, Step.REPLACE]})
    announce(site, HOUR, remedy)
    site.run()
    site.resolve(*site.fire("n0"))
    site.run()
    assert (site.view("n0").reason, site.done) == ("AwaitingProvider", [("cordon", "n0")])
    site.change("n0", notice=None, boot_id="after")
    site.run()
    assert site.done == [("cordon", "n0"), ("release", "n0")]


@pytest.mark.parametrize(("within", "waits"), [(20 * HOUR, True), (10 * HOUR, False)])
def test_a_notice_waits_for_a_window_only_if_that_comes_in_time(within, waits):
    site = Site(1, maintenanceWindows=AT_NIGHT)
    announce(site, within)
    assert site.held == ([] if waits else ["n0"])


def test_a_notice_goes_before_a_rollout_that_waits():
    site = Site(1, maintenanceWindows=AT_NIGHT)
    site.roll()
    announce(site, HOUR)
    site.wait(60)
    site.run()
    assert site.view("n0").reason == "AwaitingProvider"


def test_a_fault_goes_before_a_notice_until_the_node_is_empty():
    site = Site(1)
    announce(site, HOUR)
    site.fire("n0", fault=ECC)
    site.run()
    assert site.view("n0").phase is Phase.AWAITING_REPAIR


def test_a_reboot_by_somebody_else_does_not_clear_a_notice():
    site = Site(1)
    announce(site, HOUR, Step.POWER_CYCLE)
    site.change("n0", boot_id="other")
    site.run()
    assert site.count("powerCycle") == {"n0": 1}


def test_a_notice_takes_the_last_of_the_room_only_near_its_deadline():
    site = Site(3, budget={"maxUnavailable": 1})
    announce(site, 5 * HOUR)
    assert site.view("n0").reason == "RoomKeptForFaults"
    while not site.held:
        site.wait(min(site.state.pending.timers) - site.now)
    assert site.now == START + 3 * HOUR


@pytest.mark.parametrize("provider", ["aws", "gcp"])
def test_only_the_cordon_of_awss_own_agent_is_taken_over(provider):
    site = Site(1)
    site.change("n0", cordoned=True, notice=Notice("e1", provider, "stop"))
    warned = any("announced maintenance on n0" in line for line in site.status().warnings)
    assert (site.held, warned) == ((["n0"], False) if provider == "aws" else ([], True))


def test_jobs_get_no_more_time_than_the_deadline_leaves():
    site = Site(1, drain={"mode": "finish"})
    announce(site, 3 * HOUR)
    assert site.assignment["n0"].drain.finish_within == 2.5 * HOUR


def test_a_policy_can_leave_notices_to_the_cloud():
    site = Site(1, plannedWork={"providerNotices": False})
    announce(site, HOUR)
    assert site.held == []
