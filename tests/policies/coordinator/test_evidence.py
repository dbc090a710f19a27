"""Which alerts count, and for how long."""

from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from nodeward.adapters.schedulers import inventory
from nodeward.model.fields import DAY, HOUR
from nodeward.model.incidents import Phase, Repair, Verb
from nodeward.model.nodes import Gpus, Hold
from nodeward.model.records import records_from
from nodeward.model.runbooks import Step
from nodeward.policies.coordinator import node_changes
from nodeward.policies.coordinator.state import State
from nodeward.policies.matching.alerts import Unmatched
from nodeward.policies.messages import Progress
from nodeward.views.sentences import text
from tests.builders import ECC, HOT, LOST, PCIE, spec
from tests.policies.coordinator.world import START, World


@pytest.mark.parametrize(
    ("fault", "seconds"), [(LOST, 300), ("GPUXIDWarningError", 600), (ECC, 60)]
)
def test_the_default_duration_counts_from_the_alerts_start(fault, seconds):
    world = World(unhealthyConditions=None)
    world.fire("n0", fault=fault, ago=10)
    assert (world.held, world.wake_at) == ([], START + seconds - 10)
    world.wait(seconds - 10)
    assert world.permitted == ["n0"]


def test_a_level_is_dropped_when_it_resolves_and_an_xid_is_not():
    world = World(rule={"durationTime": "5m"})
    world.resolve(*world.fire("n0"), *world.fire("n1", xid="79"))
    world.wait(300)
    assert world.held == ["n1"]
    assert world.view("n0") is None


def test_one_gpu_cooling_down_does_not_clear_another():
    world = World(rule={"durationTime": "1m"})
    first, _ = world.fire("n0", "n0", fault=HOT)
    world.resolve(first)
    world.wait(60)
    assert world.held == ["n0"]


def test_firing_that_arrives_after_its_resolve_is_ignored():
    world = World()
    late = world.alert("n0")
    world.resolve(late)
    world.send(late)
    assert not world.held


@pytest.mark.parametrize(("late_by", "held"), [(60, []), (700, ["n0"])])
def test_a_late_firing_is_judged_by_when_it_came_and_not_by_when_a_worker_did(late_by, held):
    world = World()
    late, taken_at = world.alert("n0"), world.now + late_by
    world.resolve(late)
    world.now += 900
    world.send(late, taken_at=taken_at)
    assert world.held == held


def test_a_start_in_the_future_neither_delays_nor_loops():
    world = World()
    (early,) = world.fire("n0", ago=-DAY)
    world.finish("n0")
    world.send(early)
    assert (world.held, len(world.state.spend)) == ([], 1)


def test_an_old_alert_stays_old_for_as_long_as_it_repeats():
    world = World()
    (sticky,) = world.fire("n0", xid="79")
    world.finish("n0")
    for _ in range(30):
        world.wait(DAY)
        world.send(sticky)
        assert not world.held


@pytest.mark.parametrize(
    ("boot_id", "alerts", "is_rebooted"),
    [
        ("new", [(400, "79")], False),
        ("new", [(10, "79")], True),
        ("new", [(400, "79"), (10, "79")], True),
        ("new", [(400, "")], True),
        # The kubelet was restarted.
        ("boot", [(400, "79")], True),
    ],
)
def test_an_xid_from_before_the_present_boot_is_verified_first(
    monkeypatch, boot_id, alerts, is_rebooted
):
    world = World()
    monkeypatch.setattr(inventory, "time", SimpleNamespace(time=lambda: world.now))
    world.change("n0", ready=False)
    world.wait(300)
    world.change("n0", ready=True, ready_since=world.now, boot_id=boot_id)
    world.wait(10)
    world.send(*(world.alert("n0", ago=ago, xid=xid) for ago, xid in alerts))
    assignment = world.assignment["n0"]
    assert (assignment.faulty_boot == assignment.current_boot) is is_rebooted
    assert bool(world.permitted) is is_rebooted


def test_switches_ignore_or_only_report():
    listed = [{"type": LOST, "enableCheck": False}, {"type": ECC, "enableHealing": False}]
    world = World(unhealthyConditions=listed)
    world.send(
        world.alert("n0", LOST, HOUR), world.alert("n1", ECC, HOUR), world.alert("n2", PCIE, HOUR)
    )
    assert not world.held
    assert [(i.node, i.phase) for i in world.status().incidents] == [
        ("n1", "reported"),
        ("n2", "reported"),
    ]
    world.wait(DAY + 60)
    assert not world.state.incidents


def test_a_fatal_fault_that_is_not_yet_due_forbids_the_reboot():
    world = World(rules={ECC: {"durationTime": "1m"}})
    world.fire("n0")
    (fatal,) = world.fire("n0", fault=ECC)
    assert world.clearance("n0", Step.DRAIN) == ""
    assert "never rebooted" in world.clearance("n0", Step.REBOOT)
    world.resolve(fatal)
    assert world.clearance("n0", Step.REBOOT) == ""


def test_a_fault_in_the_last_moment_forbids_the_release():
    world = World()
    world.fire("n0")
    world.wait(5)
    world.report("n0", Phase.RELEASING, repair=Repair(world.now, [LOST]))
    assert world.clearance("n0", Step.UNCORDON) == ""
    world.fire("n0", fault=PCIE, ago=60)
    assert PCIE in world.clearance("n0", Step.UNCORDON)


def test_a_node_in_two_pools_or_none_is_only_reported():
    world = World()
    world.label("n1", pool="none")
    world.label("n2", row="a")
    world.set_policies(a=spec(), b=spec(nodeSelector={"matchLabels": {"row": "a"}}))
    world.fire("n0", "n1", "n2")
    assert world.held == ["n0"]
    assert "No policy selects" in world.waiting_for("n1")
    assert "a, b all select" in world.waiting_for("n2")


def test_a_held_node_whose_policy_is_removed_is_not_disturbed_but_can_return():
    world = World(verify={"stableFor": "7s"})
    world.fire("n0")
    world.set_policies(other=spec("other"))
    world.wait(HOUR)
    assert "No policy selects" in world.clearance("n0", Step.REBOOT)
    assert world.ask(Verb.REPAIRED, "n0").accepted
    assert world.assignment["n0"].verify.stable_for == 7


@pytest.mark.parametrize("what", ["deleted", "replaced"])
def test_an_incident_ends_with_its_node(what):
    world = World(budget={"maxHealConcurrency": 1})
    before = world.inventory.nodes["n0"]
    first, _ = world.fire("n0", "n1")
    world.inventory.put("n0", None)
    if what == "replaced":
        world.inventory.put("n0", replace(before, uid="new", boot_id="another"))
    world.send(first)
    assert what in text(world.assignment["n0"].closed)
    assert world.held == world.permitted == ["n1"]


def test_the_third_incident_in_a_week_is_an_offence_until_a_repair():
    world, offences = World(), []
    for by_hand in (False, False, True, False):
        world.fire("n0")
        offences.append(bool(world.assignment["n0"].repeat_offender))
        world.finish("n0", by_hand=by_hand)
        world.wait(DAY)
    assert offences == [False, False, True, False]


def test_lost_records_adopt_held_nodes_and_start_paused():
    world = World()
    world.fire("n0", fault=ECC)
    incident = world.view("n0").id
    world.take_up(State("lab", records_begin=world.now + 1))
    world.settle()
    assert (world.view("n0").id, world.view("n0").faults) == (incident, [ECC])
    assert "paused" in world.waiting_for("n0")
    assert [event.title for event in world.tickets] == ["Pool gpu is paused"]


def test_a_crash_in_the_very_first_cordon_is_not_taken_for_lost_records():
    world = World()
    alerts = world.fire("n0")
    world.take_up(State("lab", records_begin=world.now - 1))
    world.send(*alerts)
    assert world.permitted == ["n0"]


def test_a_cordon_that_lands_unheard_after_its_incident_ended_is_still_released():
    world = World()
    world.cordon_error = "no answer"
    world.fire("n0")
    hold = Hold(world.view("n0").id, [LOST], world.now, "boot", Gpus())
    world.ask(Verb.RELEASE, "n0")
    assert world.view("n0").phase is Phase.REPORTED

    world.change("n0", cordoned=True, hold=hold)
    assert (world.assignment["n0"].incident, world.assignment["n0"].evidence) == (hold.incident, [])
    assert world.permitted == []
    world.report("n0", Phase.RELEASING, repair=Repair(world.now, []))
    assert world.clearance("n0", Step.UNCORDON) == ""


def test_a_late_report_does_not_replace_the_reason_for_a_dismissal():
    world = World()
    world.fire("n0")
    incident = world.view("n0").id
    world.inventory.put("n0", replace(world.inventory.nodes["n0"], uid="new", boot_id="another"))
    node_changes.sync(world.state, world.node_cache.snapshot(), world.now)
    world.save()
    world.report("n0", Phase.DRAINING)
    assert world.assignment["n0"].incident == incident
    assert "replaced by another" in text(world.assignment["n0"].closed)


def test_lost_records_do_not_forget_a_fatal_fault_that_came_second():
    world = World()
    world.fire("n0")
    world.fire("n0", fault=ECC)
    world.take_up(State("lab", records_begin=world.now + 1))
    world.fire("n0")
    world.pause(False)
    assert "never rebooted" in world.clearance("n0", Step.REBOOT)


def test_noise_cannot_push_a_real_fault_out_of_the_unmatched_list():
    world = World()
    real = Unmatched(world.alert(""), LOST, "no such node", ["late"])
    world.send(unmatched=[real])
    noise = [
        Unmatched(replace(world.alert(""), fault=""), "Watchdog", "no fault") for _ in range(600)
    ]
    world.send(unmatched=noise)
    assert len(world.status().unmatched) == 500
    world.add("late")
    world.settle()
    assert world.held == ["late"]


def test_the_state_survives_being_carried_to_a_new_run():
    world = World(budget={"maxHealConcurrency": 1}, rule={"approve": ["reboot"]})
    world.fire("n0", "n1", "n2", xid="79")
    world.finish("n0")
    world.ask(Verb.REPAIRED, "n2")
    before = world.state
    world.restart()
    assert world.state == before


def test_progress_that_was_overtaken_is_ignored():
    world = World()
    world.fire("n0")
    world.report("n0", Phase.REBOOTING, number=2)
    world.report("n0", Phase.DRAINING, number=1)
    assert world.view("n0").phase is Phase.REBOOTING


@pytest.mark.parametrize("xid", ["", "79"])
@pytest.mark.parametrize("verbs", [[Verb.RELEASE], [Verb.ABORT, Verb.RELEASE], [Verb.ABORT]])
@pytest.mark.parametrize("held", [False, True])
def test_a_fault_that_still_fires_stays_visible_whatever_a_person_says(held, verbs, xid):
    world = World(rule={"durationTime": "1m"})
    (firing,) = world.fire("n0", xid=xid, ago=60 * held)
    for verb in verbs:
        world.ask(verb, "n0")
    if held and Verb.RELEASE in verbs:
        world.finish("n0", by_hand=True)
    world.change("n0", cordoned=False)
    for _ in range(5):
        world.wait(DAY / 2)
        world.send(firing)
        assert (world.view("n0").faults, world.view("n0").cordoned) == ([LOST], False)
    if Verb.RELEASE in verbs:
        assert "on-call released the node" in world.waiting_for("n0")
        world.resolve(firing)
        assert world.view("n0") is None


def test_an_xid_whose_alert_has_resolved_is_not_shown_after_a_release():
    world = World()
    world.resolve(*world.fire("n0", xid="79"))
    world.ask(Verb.RELEASE, "n0")
    world.finish("n0", by_hand=True)
    assert world.view("n0") is None


def test_a_released_fault_is_shown_again_after_a_long_silence():
    world = World()
    (firing,) = world.fire("n0", xid="79")
    world.ask(Verb.RELEASE, "n0")
    world.finish("n0", by_hand=True)
    world.wait(2 * DAY)
    assert world.view("n0") is None
    world.send(firing)
    assert ("on-call released the node" in world.waiting_for("n0"), world.held) == (True, [])


def test_an_alert_resolves_although_its_labels_no_longer_find_the_node():
    world = World(rule={"durationTime": "5m"})
    (firing,) = world.fire("n0")
    resolved = replace(firing, node="", firing=False)
    world.send(unmatched=[Unmatched(resolved, LOST, "no such node")])
    world.wait(600)
    assert (world.view("n0"), world.held) == (None, [])


@pytest.mark.parametrize("is_same_boot", [True, False])
def test_a_deleted_node_that_registers_again_has_its_faults_on_the_same_boot(is_same_boot):
    world = World()
    before = world.inventory.nodes["n0"]
    world.fire("n0", xid="79")
    world.inventory.put("n0", None)
    world.settle()
    assert world.view("n0") is None
    boot_id = before.boot_id if is_same_boot else "another"
    world.inventory.put("n0", replace(before, uid="new", boot_id=boot_id))
    world.settle()
    assert world.held == ["n0"] * is_same_boot


def test_a_fault_that_is_only_reported_does_not_make_an_old_xid_new():
    world = World()
    world.inventory.boots.recall({"n0": world.now - 600}, world.now)
    world.change("n0")
    world.send(world.alert("n0", xid="79", ago=900), world.alert("n0", "GPUMonitorBroken"))
    assert world.state.incidents["n0"].faulty_boot == "earlier"


def test_the_audit_log_ends_a_report_that_is_no_longer_repeated():
    world = World(rule={"enableHealing": False})
    world.fire("n0")
    world.wait(86400)
    (record,) = records_from(world.audit).records
    assert record.ended_at == world.now


def test_the_audit_log_shows_a_return_to_the_same_gate_after_an_approval():
    world = World(budget={"maxHealConcurrency": 0})
    world.fire("n0")
    incident = world.state.incidents["n0"].id
    world.tell(Progress("n0", incident, Phase.AWAITING_APPROVAL))
    world.tell(Progress("n0", incident, Phase.QUEUED, wants_permit=Step.DRAIN))
    assert [entry.reason.code for entry in world.audit].count("NoFreeSlot") == 2


def test_a_fault_of_the_new_machine_outlives_the_incident_of_the_one_that_it_replaced():
    world = World()
    world.fire("n0")
    world.now += 600
    new = replace(world.inventory.nodes["n0"], uid="new", boot_id="new", booted_at=world.now - 60)
    with patch.object(inventory, "time", SimpleNamespace(time=lambda: world.now)):
        world.inventory.put("n0", replace(new, cordoned=False, hold=None))
    world.fire("n0", fault=HOT, ago=30)
    assert (world.held, world.view("n0").faults) == (["n0"], [HOT])


def test_an_alert_that_fired_during_maintenance_can_resolve_after_it():
    world = World(rule={"durationTime": "5m"})
    world.ask(Verb.MAINTENANCE, "n0", seconds=60)
    alerts = world.fire("n0")
    world.wait(61)
    world.resolve(*alerts)
    world.wait(HOUR)
    assert (world.held, world.view("n0")) == ([], None)


def test_a_remediation_that_is_started_again_says_so():
    world = World()
    world.fire("n0")
    world.report("n0", Phase.DRAINING)
    world.end_workflow("n0")
    assert world.view("n0").phase is Phase.ABORTED
    world.ask(Verb.RETRY, "n0")
    assert world.view("n0").reason == "RemediationStarting"


@pytest.mark.parametrize("has_successor", [False, True])
def test_readings_revive_a_resolved_alert_only_if_no_later_one_explains_them(has_successor):
    world = World(setup={"has_metrics": True})
    old, world.readings_show = world.alert("n0", ago=60), {LOST}
    world.resolve(old)
    later = world.fire("n0") if has_successor else []
    world.send(old)
    world.resolve(*later)
    assert bool(world.state.incidents["n0"].evidence) is not has_successor


def test_an_alert_that_arrives_after_its_fault_was_dismissed_is_shown_until_it_resolves():
    world = World(unhealthyConditions=[{"type": LOST, "durationTime": "1h"}])
    late, first = world.alert("n0"), world.fire("n0")
    world.ask(Verb.RELEASE, "n0")
    world.resolve(*first)
    world.send(late)
    assert world.view("n0").reason == "FiringAfterRelease"
    world.resolve(late)
    assert world.view("n0") is None
