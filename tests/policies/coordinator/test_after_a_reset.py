"""A condition keeps its Xid until the next boot, and a GPU reset is no boot."""

from dataclasses import replace

from nodeward.model.incidents import Phase, Repair
from nodeward.model.nodes import NodeCondition
from nodeward.model.runbooks import RESET
from nodeward.policies.remediation.proof import failed_check
from tests.builders import LOST
from tests.faults.test_conditions import UUID, recovery
from tests.policies.coordinator.test_node_faults import offer, show
from tests.policies.coordinator.world import World
from tests.policies.remediation.test_verification import BOOT, asked, node
from tests.policies.remediation.workflow import Workflow, seen

NEEDS_RESET, READ_ONLY = "GPUNeedsReset", "NodeFilesystemReadOnly"
ASKS = "0x1 (GPU Reset Required)"
HEEDING = {"unhealthyConditions": [{"type": t, "durationTime": "0s"} for t in (NEEDS_RESET, LOST)]}


def release(world, repair):
    world.wait(60)
    world.inventory.put("n0", replace(world.inventory.nodes["n0"], hold=None, cordoned=False))
    world.report("n0", Phase.CLOSED, repair=repair)
    world.wait(60)


def after_a_reset(lines=1):
    world = World(**HEEDING)
    for _ in range(lines):
        show(world, NEEDS_RESET, message=recovery(ASKS))
        world.wait(2)
    assert world.held == ["n0"]
    release(world, Repair(world.now, [NEEDS_RESET]))
    return world


def test_the_line_that_was_reset_for_passes_the_verification():
    repair = Repair(BOOT, [NEEDS_RESET])
    given = asked(NEEDS_RESET, HEEDING, repair=repair, conditions=[NEEDS_RESET], first_boot="new")
    assert not failed_check(
        given, node(NodeCondition(NEEDS_RESET, "True", "", recovery(ASKS))), None
    )


def test_the_same_xid_on_another_gpu_is_a_new_incident():
    world = after_a_reset()
    assert not world.view("n0")
    show(world, NEEDS_RESET, message=recovery(ASKS, bus="3b"))
    assert world.held == ["n0"]
    assert [known.gpu for known in world.state.incidents["n0"].evidence.values()] == ["0000:3b:00"]


def test_an_xid_that_was_logged_many_times_is_reset_for_once():
    assert not after_a_reset(lines=66).view("n0")


def test_the_cured_xid_does_not_explain_a_later_shortage():
    world = after_a_reset()
    offer(world, 7)
    world.wait(60)
    assert world.view("n0").faults == [LOST]


def test_a_boot_answers_a_request_that_the_policy_only_reports():
    world = World()
    world.fire("n0")
    show(world, NEEDS_RESET, message=recovery("0x2 (Node Reboot Required)"))
    show(world, NEEDS_RESET, "False")
    release(world, Repair(world.now, [LOST], rebooted=True))
    assert not world.view("n0")


def test_a_gpu_that_is_named_in_two_ways_is_one_gpu():
    by_alert = replace(seen(LOST), gpu=UUID, hardware="PCI 00000000:CB:00.0, H100")
    for address, gpus in (("0000:cb:00", [UUID]), ("0000:3b:00", ["0000:3b:00", UUID])):
        both = [by_alert, replace(seen(LOST), key="logged", gpu=address)]
        (running,) = Workflow(RESET, due=both).reach("resetGpu").running.values()
        assert running.input.gpus == gpus


def test_a_host_check_that_is_unknown_holds_only_the_node_that_it_raised():
    unknown = node(NodeCondition("ReadonlyFilesystem", "Unknown"))
    assert not failed_check(asked(), unknown, None)
    assert failed_check(asked(READ_ONLY, conditions=["ReadonlyFilesystem"]), unknown, None).unknown
