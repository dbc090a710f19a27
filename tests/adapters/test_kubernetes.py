"""The Kubernetes adapter, against the real API server where it matters."""

import asyncio
import time
from dataclasses import replace

import pytest

from nodeward.adapters.schedulers.kubernetes.objects import read_node
from nodeward.adapters.schedulers.kubernetes.scheduler import KubernetesScheduler
from nodeward.adapters.temporal.locks import Locks
from nodeward.config.models import Kubernetes
from nodeward.faults.health import expected_gpus
from nodeward.lab.control_plane import control_plane
from nodeward.model.nodes import GPU, Gpus
from nodeward.policies.coordinator.cordons import Cordon
from tests.builders import LOST
from tests.rig import until

MIG = "nvidia.com/mig-1g.10gb"


@pytest.fixture
def scheduler(rig):
    return KubernetesScheduler(rig.api, Kubernetes(), Locks("lab"))


def node(resources, before=None, **labels):
    meta = {"name": "n", "uid": "u", "resourceVersion": "1"}
    meta["labels"] = {f"nvidia.com/{key.replace('_', '.')}": value for key, value in labels.items()}
    raw = {"metadata": meta, "status": {"allocatable": {"cpu": "64", **resources}}}
    return read_node(raw, Kubernetes(), before)


@pytest.mark.parametrize(
    ("seen", "whole"),
    [
        (node({GPU: "7"}, gpu_count="8"), Gpus({GPU: 8}, 8)),
        (node({}, gpu_count="8"), Gpus({GPU: 8}, 8)),
        (node({GPU: "7"}, node({GPU: "8"}, gpu_count="8"), gpu_count="7"), Gpus({GPU: 8}, 8)),
        (node({GPU: "28"}, gpu_count="8", gpu_replicas="4"), Gpus({GPU: 32}, 8)),
        (node({GPU: "56"}, gpu_count="56", gpu_product="H100-MIG-1g.10gb"), Gpus({GPU: 56}, 0)),
        (node({GPU: "4", MIG: "28"}, gpu_count="8"), Gpus({GPU: 4, MIG: 28}, 8)),
        (
            node({GPU: "8"}, node({MIG: "56"}, mig_config="all"), mig_config="off"),
            Gpus({GPU: 8}, 0),
        ),
        (node({GPU: "1k"}), Gpus({GPU: 1000}, 0)),
        (node({}), Gpus()),
    ],
)
def test_how_many_gpus_a_node_should_have(seen, whole):
    assert seen.whole_gpus == whole


async def test_a_cordon_that_lands_first_is_not_mistaken_for_ours(rig, scheduler):
    machine = await rig.add_machine()
    stale = await scheduler.read(machine.name)
    scheduler.inventory.put(machine.name, stale)
    await rig.patch(machine, unschedulable=True)

    cordon = Cordon(machine.name, stale.uid, "incident", ["GPUDeviceLost"])
    assert (await scheduler.hold(cordon)).hold is None
    assert (await scheduler.hold(replace(cordon, take_over=True))).hold.foreign_cordon
    assert (await scheduler.hold(replace(cordon, uid="another", take_over=True))).hold is None


async def test_a_release_keeps_what_others_set_and_fails_on_a_changed_node(rig, scheduler):
    machine = await rig.add_machine()
    await scheduler.hold(Cordon(machine.name, (await scheduler.read(machine.name)).uid, "i", []))
    held = await scheduler.read(machine.name)
    taints = [{"key": "theirs", "effect": "NoSchedule"}]
    await rig.patch(machine, annotations={"theirs": "yes"}, taints=taints)

    assert not await scheduler.release(held)
    assert await scheduler.release(await scheduler.read(machine.name))
    after = await rig.node(machine)
    del after["metadata"]["annotations"]["nodeward.dev/released-at"]
    assert (after["spec"], after["metadata"]["annotations"]) == (
        {"taints": taints},
        {"theirs": "yes"},
    )


async def test_an_eviction_spares_a_new_pod_of_the_same_name(rig, scheduler):
    machine = await rig.add_machine()
    exists = await rig.pod(machine, "db-0")
    (pod,) = await scheduler.pods(machine.name)

    assert await scheduler.evict(replace(pod, uid="its-predecessor")) == ""
    assert await scheduler.evict(replace(pod, name="gone")) == ""
    assert await scheduler.pods(machine.name) == [pod]
    assert await scheduler.evict(pod) == ""
    await until(lambda: not exists())


@pytest.mark.slow
async def test_the_node_list_catches_up_after_an_outage(lab, tmp_path):
    # A control plane of its own, so that no later test meets controllers that are recovering.
    async with control_plane(lab.programs, tmp_path) as plane:
        for name in ("kept", "deleted"):
            await plane.create("/api/v1/nodes", {"metadata": {"name": name}})
        scheduler = KubernetesScheduler(plane.api, Kubernetes(), Locks("lab"))
        following, inventory = asyncio.create_task(scheduler.follow()), scheduler.inventory
        try:
            await inventory.loaded.wait()
            server = plane.processes["kube-apiserver"]
            server.kill()
            await until(lambda: "does not answer" in inventory.trouble)
            server.start()
            await server.until_ready(plane.is_ready)
            await plane.api.call("DELETE", "/api/v1/nodes/deleted")
            await plane.api.call("PATCH", "/api/v1/nodes/kept", {"spec": {"unschedulable": True}})
            await until(
                lambda: inventory.nodes["kept"].cordoned and "deleted" not in inventory.nodes
            )
            await until(lambda: not inventory.trouble)
        finally:
            following.cancel()


@pytest.mark.parametrize(("seen_for", "expected"), [(3600, 7), (60, 8)])
async def test_a_label_vouches_for_a_gpu_only_if_the_node_was_not_seen_before_its_fault(
    rig, scheduler, seen_for, expected
):
    machine = await rig.add_machine(gpus=7)
    await rig.patch(machine, labels={"nvidia.com/gpu.count": "8"})
    node = await scheduler.read(machine.name)
    scheduler.inventory.put(node.name, node)
    cordon = Cordon(node.name, node.uid, "i", [LOST], since=time.time() + seen_for)
    hold = (await scheduler.hold(cordon)).hold
    assert expected_gpus(hold.gpus, None, lost=True).resources == {"nvidia.com/gpu": expected}
