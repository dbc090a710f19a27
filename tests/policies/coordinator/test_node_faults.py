"""Node conditions and a shortage of GPUs, as the coordinator weighs them."""

from dataclasses import replace

import pytest

from nodeward.model.incidents import Phase, Repair, Verb
from nodeward.model.nodes import GPU, Gpus, NodeCondition, Shape
from nodeward.policies.drain.jobs import damage_of
from tests.builders import HOT, LOST, spec
from tests.faults.test_conditions import OTHER, entry
from tests.policies.coordinator.world import World

LOW = "GPUAllocatableLow"


def show(world, kind, status="True", message="", slow_by=0, beside=()):
    clock = world.now - slow_by
    world.change("n0", conditions=(NodeCondition(kind, status, "", message, clock, clock), *beside))


def offer(world, count):
    world.change("n0", usable_gpus={GPU: count}, whole_gpus=Gpus({GPU: 8}))


def test_a_condition_must_last_and_one_that_clears_is_dropped():
    world = World(rule={"durationTime": "1m"})
    show(world, HOT)
    world.wait(50)
    show(world, HOT, "False")
    assert not world.view("n0")
    show(world, HOT)
    world.wait(50)
    assert not world.held
    world.wait(10)
    assert world.held == ["n0"]


def test_an_xid_in_a_condition_is_an_event_and_starts_one_incident_however_long_it_stays():
    world = World(rule={"durationTime": "1m"})
    show(world, "GPUXIDWarningError", message="NVRM: Xid (PCI:0000:cb:00): 119, timeout")
    sticky = world.inventory.nodes["n0"].conditions
    show(world, "GPUXIDWarningError", "False")
    world.wait(60)
    assert world.permitted == ["n0"]
    world.change("n0", conditions=sticky)
    world.finish("n0")
    for _ in range(10):
        world.wait(86400)
        assert not world.view("n0")
    show(world, "GPUXIDWarningError", message="NVRM: Xid (PCI:0000:cb:00): 119, timeout")
    assert world.view("n0")


def test_a_condition_whose_time_is_renewed_still_lasts():
    world = World(rule={"durationTime": "1m"})
    for _ in range(3):
        assert not world.held
        show(world, HOT)
        world.wait(20)
    assert world.held == ["n0"]


@pytest.mark.parametrize("message", ["", "NVRM: Xid (PCI:0000:cb:00): 79, gone"])
@pytest.mark.parametrize("slow_by", [2700, -2700])
def test_a_wrong_clock_neither_hides_a_new_fault_nor_hurries_it(message, slow_by):
    world = World(rule={"durationTime": "1m"})
    world.fire("n0", ago=60)
    world.finish("n0")
    show(world, LOST, message=message, slow_by=slow_by)
    world.wait(59)
    assert not world.held
    world.wait(1)
    assert world.held == ["n0"]


def test_a_condition_that_has_stood_for_long_is_due_at_once():
    world = World(rule={"durationTime": "1m"})
    old = NodeCondition(HOT, "True", "", "", world.now - 3000, world.now - 2700)
    world.change("n0", conditions=(old,))
    assert world.held == ["n0"]


def test_the_false_of_a_detector_that_has_just_started_clears_nothing():
    world = World(rule={"durationTime": "1m"})
    show(world, HOT)
    show(world, HOT, "False", beside=[NodeCondition("GPUChecksDone", "False")])
    assert world.view("n0").faults == [HOT]
    show(world, HOT, "False", beside=[NodeCondition("GPUChecksDone", "True")])
    assert not world.view("n0")


def test_going_live_acts_on_a_condition_that_still_shows():
    world = World(dryRun=True)
    show(world, LOST)
    world.wait(3 * 86400)
    assert world.view("n0").phase is Phase.DRY_RUN
    world.set_policies(gpu=spec())
    assert world.held == ["n0"]


def test_a_policy_can_turn_a_source_off():
    world = World(conditionSources=["eks"])
    show(world, LOST)
    assert not world.view("n0")


def test_a_shortage_is_reported_after_a_minute_and_yields_to_a_fault_that_explains_it():
    world = World(rule={"durationTime": "1h"})
    offer(world, 0)
    assert not world.view("n0")
    world.wait(world.wake_at - world.now)
    assert (world.view("n0").faults, world.view("n0").phase) == ([LOW], Phase.REPORTED)
    world.fire("n0")
    assert world.view("n0").faults == [LOST]


@pytest.mark.parametrize(
    ("listed", "faults", "held"),
    [
        (None, [LOST], ["n0"]),
        ([{"type": LOST}, {"type": LOW, "enableHealing": False}], [LOW], []),
        ([{"type": HOT}], [LOW], []),
    ],
)
def test_a_node_with_seven_of_eight_gpus_leaves_service_by_default(listed, faults, held):
    world = World(unhealthyConditions=listed)
    offer(world, 7)
    world.wait(299)
    assert not world.held
    world.wait(1)
    assert (world.view("n0").faults, world.permitted) == (faults, held)


@pytest.mark.parametrize(("count", "shape"), [(4, Shape()), (7, Shape(settled=False))])
def test_a_node_that_is_built_or_sliced_otherwise_has_lost_no_gpu(count, shape):
    world = World()
    world.change("n0", shape=shape)
    offer(world, count)
    world.wait(60)
    assert (world.view("n0").faults, world.held) == ([LOW], [])


def test_a_plugin_that_comes_back_with_a_gpu_missing_shows_a_loss_after_its_own_minute():
    world = World(rule={"durationTime": "5m", "cordonAfter": "0s"})
    offer(world, 0)
    world.wait(600)
    offer(world, 7)
    world.wait(59)
    assert not world.held
    world.wait(1)
    assert (world.held, world.view("n0").faults) == (["n0"], [LOST])


def test_a_fault_that_was_put_aside_does_not_hide_a_missing_gpu():
    world = World(rules={HOT: {"durationTime": "1h"}})
    world.fire("n0", fault=HOT)
    world.ask(Verb.RELEASE, "n0")
    world.wait(1)
    offer(world, 7)
    assert world.held == ["n0"]


def test_a_fault_that_is_only_reported_does_not_hide_a_missing_gpu():
    world = World()
    world.fire("n0", fault="GPUMonitorBroken")
    offer(world, 7)
    assert world.permitted == ["n0"]
    assert not damage_of(world.assignment["n0"].due, [], 8).died_at


def test_a_release_for_another_fault_is_not_undone_for_a_missing_gpu():
    world = World()
    world.fire("n0", fault=HOT)
    offer(world, 7)
    world.ask(Verb.RELEASE, "n0")
    world.inventory.put("n0", replace(world.inventory.nodes["n0"], hold=None, cordoned=False))
    world.report("n0", Phase.CLOSED, repair=Repair(world.now, [HOT], by_hand=True))
    world.wait(60)
    assert (LOW in world.view("n0").faults, world.held) == (True, [])


def test_a_node_that_is_released_with_a_gpu_missing_still_shows_that():
    world = World()
    world.fire("n0")
    offer(world, 7)
    world.finish("n0", by_hand=True)
    world.wait(60)
    assert (world.view("n0").faults, world.held) == ([LOW], [])


@pytest.mark.parametrize(("needs_reboot", "runbook"), [(False, "reset"), (True, "heal")])
def test_the_driver_chooses_between_a_reset_and_a_reboot(needs_reboot, runbook):
    world = World(unhealthyConditions=[{"type": "GPUNeedsReset"}])
    world.fire("n0", fault="GPUNeedsReset", ago=60, needs_reboot=needs_reboot)
    assert world.assignment["n0"].runbooks["GPUNeedsReset"].name == runbook


RESETS, REBOOTS = entry(119, action="COMPONENT_RESET"), entry(119, action="RESTART_BM")


@pytest.mark.parametrize(
    ("message", "own", "needs_reset", "runbook"),
    [
        (RESETS, {}, {}, "reset"),
        (REBOOTS, {"runbook": "reset"}, {}, "heal"),
        (RESETS, {}, {"enableHealing": False}, "heal"),
        (REBOOTS, {"runbook": "reset"}, {"enableHealing": False}, "reset"),
        (RESETS, {"runbook": "heal"}, {}, "heal"),
        (RESETS, {}, {"approve": ["resetGpu"]}, "heal"),
        (RESETS + entry(119, action="COMPONENT_RESET", gpu=OTHER), {}, {}, "heal"),
        (RESETS + entry(120, action="RESTART_BM"), {}, {}, "heal"),
        (entry(79, action="COMPONENT_RESET"), {}, {}, "heal"),
        (entry(48, action="COMPONENT_RESET"), {}, {}, "isolate"),
    ],
)
def test_nvsentinel_chooses_the_remedy_of_a_known_error(message, own, needs_reset, runbook):
    listed = [{"type": "GPUXIDWarningError", **own}, {"type": "GPUNeedsReset", **needs_reset}]
    world = World(unhealthyConditions=[*listed, {"type": LOST}, {"type": "GPUDoubleBitEccError"}])
    show(world, "SysLogsXIDError", message=message)
    world.wait(600)
    assert [one.name for one in world.assignment["n0"].runbooks.values()] == [runbook]


def test_a_shortage_that_was_put_aside_returns_only_after_it_has_ended():
    world = World(unhealthyConditions=[])
    offer(world, 7)
    world.wait(60)
    assert world.ask(Verb.REPAIRED, "n0").accepted
    world.wait(600)
    assert (world.view("n0").reason, world.held) == ("FiringAfterRelease", [])
    offer(world, 8)
    assert not world.view("n0")
    offer(world, 7)
    world.wait(60)
    assert world.view("n0").faults == [LOW]


def test_an_error_that_joins_a_condition_has_a_time_of_its_own():
    world = World(rule={"durationTime": "1m"})
    listed = NodeCondition("GpuThermalWatch", "True", "", "DCGM_FR_SOMETHING;", world.now)
    world.change("n0", conditions=(listed,))
    world.wait(86400)
    joined = replace(
        listed, message=f"{listed.message}DCGM_FR_CLOCKS_EVENT_THERMAL;", heard=world.now
    )
    world.change("n0", conditions=(joined,))
    assert world.view("n0").phase is Phase.OBSERVING


def test_a_check_that_hangs_does_not_clear_a_fault():
    world = World(rule={"durationTime": "1m"})
    for status in ("True", "Unknown", "True"):
        show(world, LOST, status)
        world.wait(25)
    assert world.held == ["n0"]


XID = {"kind": "GPUXIDWarningError", "message": "NVRM: Xid (PCI:0000:cb:00): 119, timeout"}


def test_a_renewed_time_does_not_undo_a_release():
    world = World()
    show(world, **XID)
    world.ask(Verb.RELEASE, "n0")
    world.finish("n0", by_hand=True)
    world.wait(60)
    show(world, **XID)
    assert (world.held, world.view("n0").phase) == ([], Phase.REPORTED)


@pytest.mark.parametrize(("hours", "is_old"), [(1, False), (72, True)])
def test_an_xid_from_long_before_the_boot_is_not_put_down_to_a_slow_clock(hours, is_old):
    world = World()
    world.inventory.boots.recall({"n0": world.now - 600}, world.now)
    world.change("n0")
    show(world, **XID, slow_by=hours * 3600)
    assert (world.state.incidents["n0"].faulty_boot == "earlier") == is_old
