"""The faults that a simulated machine's kubelet shows."""

import pytest

from nodeward.adapters.schedulers.kubernetes.objects import read_node
from nodeward.config.models import Kubernetes
from nodeward.faults.catalog import CATALOGUE, FLAPPING
from nodeward.lab.exporter import Exporter
from nodeward.lab.machines import Machine
from nodeward.model.nodes import Gpus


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


@pytest.mark.parametrize("amd", [False, True])
def test_every_fault_type_can_be_injected_and_changes_what_the_machine_shows(amd):
    def shown(machine):
        return machine.usable_gpus, conditions(machine), [*machine.metrics()]

    healthy = Machine("n", gpus=2, exporter=Exporter(amd=amd))
    assert amd or {*healthy.injectable} == {*CATALOGUE}
    # The fleet plays a flap, since that takes time.
    for fault in {*healthy.injectable} - {FLAPPING}:
        machine = Machine("n", gpus=2, exporter=Exporter(amd=amd))
        machine.faults[fault] = 1.0
        machine.break_gpu(fault)
        assert shown(machine) != shown(healthy), fault


def test_an_amd_machine_is_an_amd_node():
    machine = Machine("n", exporter=Exporter(amd=True))
    machine.break_gpu("GPUDeviceLost")
    raw = machine.node()
    raw["metadata"] |= {"uid": "n", "resourceVersion": "1"}
    node = read_node(raw, Kubernetes(), None)
    assert (node.usable_gpus, node.whole_gpus) == ({"amd.com/gpu": 7}, Gpus({"amd.com/gpu": 8}, 8))
