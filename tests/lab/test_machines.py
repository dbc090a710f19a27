"""The faults that a simulated machine's kubelet shows."""

import pytest

from nodeward.lab.machines import Machine


def conditions(machine):
    return {one["type"]: one["status"] for one in machine.status()["conditions"]}


@pytest.mark.parametrize(
    ("fault", "kind", "bad", "good"),
    [
        ("NodeNotReady", "Ready", "Unknown", "True"),
        ("NodeRuntimeFault", "ContainerRuntimeUnhealthy", "True", "False"),
    ],
)
@pytest.mark.parametrize("incurable", [False, True])
def test_a_boot_cures_it_unless_it_needs_a_repair(fault, kind, bad, good, incurable):
    machine = Machine("n")
    machine.break_gpu(fault, incurable=incurable)
    assert conditions(machine)[kind] == bad
    machine.boot()
    assert conditions(machine)[kind] == (bad if incurable else good)
    machine.repair()
    machine.boot()
    assert conditions(machine)[kind] == good
