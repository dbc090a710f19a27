"""A node with AMD's GPUs: its count, and the steps that differ from NVIDIA's."""

import time

import pytest

from nodeward.activities import task_pods
from nodeward.activities.checks import CheckActivities
from nodeward.adapters.schedulers.extras import Extras, TaskPod
from nodeward.adapters.schedulers.kubernetes.objects import read_node
from nodeward.adapters.schedulers.kubernetes.operations import KubernetesOperations
from nodeward.config.models import Kubernetes
from nodeward.faults.amd import has_amd_gpus
from nodeward.faults.peers import by_its_peers
from nodeward.model.nodes import Gpus
from nodeward.policies.remediation import activities
from nodeward.policies.remediation.activities import RemedyInput, Result
from nodeward.policies.spec.checks import ActiveTest
from tests.adapters.remedy_kit import Cluster, perform, status, target

AMD, CPX = "amd.com/gpu", "amd.com/cpx_nps4"
LABELS = {"amd.com/gpu.device-id": "74a1", "beta.amd.com/gpu.device-id.74a1": "8"}
PARTITIONS = "amd.com/gpu.compute-memory-partition"


def node(offers, labels=LABELS, before=None, name="n"):
    meta = {"name": name, "uid": name, "resourceVersion": "1", "labels": labels}
    room = {resource: str(count) for resource, count in offers.items()}
    raw = {"metadata": meta, "status": {"capacity": room, "allocatable": room}}
    return read_node(raw, Kubernetes(), before)


@pytest.mark.parametrize(
    ("offers", "labels", "whole"),
    [
        ({AMD: 7}, LABELS, Gpus({AMD: 8}, 8)),
        ({}, LABELS, Gpus({AMD: 8}, 8)),
        ({AMD: 8}, {}, Gpus({AMD: 8})),
        ({AMD: 64}, LABELS, Gpus({AMD: 64}, 8)),
        ({CPX: 64}, LABELS, Gpus({CPX: 64}, 8)),
    ],
)
def test_the_count_and_the_vendor_come_from_the_node(offers, labels, whole):
    seen = node(offers, labels)
    assert (seen.whole_gpus, has_amd_gpus(seen)) == (whole, True)


def test_an_amd_graphics_chip_beside_nvidias_cards_is_not_counted():
    seen = node({"nvidia.com/gpu": 2})
    assert (seen.whole_gpus, has_amd_gpus(seen)) == (Gpus({"nvidia.com/gpu": 2}), False)


def test_a_node_that_is_partitioned_anew_is_not_short(monkeypatch):
    seen = node({AMD: 64}, LABELS | {PARTITIONS: "cpx_nps4"})
    seen = node({AMD: 8}, LABELS | {PARTITIONS: "spx_nps1"}, seen)
    later = time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert node({AMD: 8}, LABELS | {PARTITIONS: "spx_nps1"}, seen).whole_gpus == Gpus({AMD: 8}, 8)


def test_its_peers_say_what_a_node_had():
    model = {"amd.com/gpu.device-id": "74a1"}
    short, peers = node({AMD: 7}, model), [node({AMD: 8}, model, name=name) for name in "ab"]
    assert by_its_peers(short, short.whole_gpus, peers).resources == {AMD: 8}


@pytest.fixture
def cluster():
    cluster = Cluster()
    cluster.operations = KubernetesOperations(cluster, Kubernetes(), cluster.read)
    cluster.extras = Extras(cluster.operations)
    cluster.change(whole_gpus=Gpus({AMD: 8}, 8))
    cluster.steps = task_pods.TaskPodActivities(cluster, cluster)
    return cluster


async def test_a_reset_moves_on_to_the_next_rung(cluster):
    outcome = await perform(cluster.steps.reset_gpu, RemedyInput(target(5), "key", 0, ["0"]))
    assert (outcome.result, cluster.made) == (Result.FAILED, [])


async def test_dcgms_diagnostic_is_not_run_and_does_not_pass(cluster):
    asked = activities.TestInput(
        target=target(5), key="key", test=ActiveTest(image="dcgm"), gpus=Gpus({AMD: 8}, 8)
    )
    outcome = await perform(CheckActivities(cluster, cluster).test, asked)
    assert (outcome.result, cluster.made) == (Result.UNKNOWN, [])


async def test_a_test_pod_gets_every_gpu(cluster):
    template = {"template": {"spec": {"containers": [{"name": "main"}]}}}
    cluster.objects["/api/v1/namespaces/nodeward/podtemplates/own"] = template
    await cluster.operations.run(cluster.node, TaskPod("test", "k", 0, "own", gpus=Gpus({AMD: 8})))
    (container,) = cluster.made[0]["spec"]["containers"]
    assert container == {"name": "main", "resources": {"limits": {AMD: "8"}}}


@pytest.mark.parametrize(
    ("image", "result"),
    [
        ("rocm/k8s-device-plugin:latest", Result.DONE),
        ("mirror.example.com:5000/rocm/k8s-device-plugin", Result.DONE),
        ("rocm/k8s-device-plugin:labeller-latest", Result.UNKNOWN),
        ("rocm/k8s-network-device-plugin:v1", Result.UNKNOWN),
    ],
)
async def test_only_the_gpus_plugin_is_restarted(cluster, image, result):
    owners = [{"kind": "DaemonSet", "name": "default-device-plugin", "controller": True}]
    meta = {"namespace": "amd", "name": "plugin", "ownerReferences": owners}
    meta["creationTimestamp"] = "2026-01-01T00:00:00Z"
    spec = {"containers": [{"name": "main", "image": image}]}
    cluster.agents = [{"metadata": meta, "spec": spec, "status": status("Running")}]
    restarted = await perform(cluster.steps.restart_plugin, RemedyInput(target(1), "key", 0, []))
    assert restarted.result is result
