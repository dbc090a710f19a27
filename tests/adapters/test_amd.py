"""A node with AMD's GPUs: its count, and the steps that differ from NVIDIA's."""

import json
import subprocess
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
from nodeward.faults.rvs import judge_rvs, rvs_command, rvs_figures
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


def test_seven_of_amds_gpus_are_a_loss_with_no_label_and_no_peer():
    alone = node({AMD: 7}, {})
    assert by_its_peers(alone, alone.whole_gpus, []).resources == {AMD: 8}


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


def rvs_log(computed=8, tested=8, more=""):
    """After the wording in the source of rvs."""
    speed = "[RESULT] [3.1] [compute] [GPU:: {:5}] GFLOPS {} Target GFLOPS: 0 met: TRUE\n"
    memory = "[INFO  ] [9.2] [memory] mem {}  Memory tests : 11 tests complete \n\n"
    noise = "[RESULT] [8.0] [memory] mem Test 5 : PASS no errors detected\n" * 1000
    lines = [speed.format(1590 + gpu, 99_998 + gpu) for gpu in range(computed)]
    return "".join([*lines, more, noise, *(memory.format(1590 + gpu) for gpu in range(tested))])


@pytest.mark.parametrize(
    ("image", "used"),
    [("nvcr.io/nvidia/cloud-native/dcgm:4", "rocm/test-runner"), ("mirror/rvs:1", "mirror/rvs:1")],
)
async def test_the_active_test_is_amds_own(cluster, image, used):
    cluster.log, test = rvs_log(), ActiveTest(image=image)
    asked = activities.TestInput(target=target(5), key="key", test=test, gpus=Gpus({AMD: 8}, 8))
    outcome = await perform(CheckActivities(cluster, cluster).test, asked)
    assert (outcome.result, outcome.detail) == (Result.DONE, "Level 2 passed on 8 GPUs.")
    (container,) = cluster.made[0]["spec"]["containers"]
    assert used in container["image"] and "securityContext" not in container
    assert (container["command"], container["resources"]) == (
        rvs_command(2),
        {"limits": {AMD: "8"}},
    )


@pytest.mark.parametrize(
    ("level", "log", "status", "verdict", "words"),
    [
        (2, rvs_log(), 0, "passed", "8 GPUs"),
        (1, rvs_log(tested=0), 0, "passed", "8 GPUs"),
        (2, rvs_log(more="[memory] mem Number of errors :3\n"), 0, "failed", "memory"),
        (2, rvs_log(7, more="[ERROR ] gst 1597 blas error\n"), 0, "not-run", "7 of 8 GPUs: [ERROR"),
        (2, rvs_log(tested=7), 0, "not-run", "memory test of rvs finished on 7 of 8"),
        (2, rvs_log(), 139, "not-run", "status 139"),
        (2, "", 0, "not-run", "0 of 8"),
        (2, "", 127, "not-run", "lacks rvs"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_the_script_passes_only_if_every_gpu_finished(tmp_path, level, log, status, verdict, words):
    (tmp_path / "said").write_text(log)
    (tmp_path / "rvs").write_text(f'#!/bin/sh\ncp "$4" given; cat said; exit {status}')
    (tmp_path / "rvs").chmod(0o755)
    env = {"PATH": f"{tmp_path}:/usr/bin:/bin", "TMPDIR": str(tmp_path)}
    done = subprocess.run(
        rvs_command(level), cwd=tmp_path, env=env, capture_output=True, text=True, check=False
    )
    found = judge_rvs(done.stdout, done.returncode, level, 8)
    assert (found.verdict, words in found.detail) == (verdict, True), found.detail
    modules = [
        action["module"] for action in json.loads((tmp_path / "given").read_text())["actions"]
    ]
    assert modules == ["gst", "mem"][:level]


def test_the_slowest_gpu_is_compared_with_the_peers():
    assert rvs_figures(rvs_log()) == {"gigaflops": 99_998}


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
