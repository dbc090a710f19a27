"""Which pods hold one GPU, and when that is in doubt."""

import time
from dataclasses import replace
from types import SimpleNamespace

import pytest
from temporalio.testing import ActivityEnvironment

from nodeward.activities import one_gpu
from nodeward.adapters.schedulers.extras import Extras
from nodeward.adapters.schedulers.kubernetes.dra import read_cards, read_usage
from nodeward.errors import ServiceError
from nodeward.faults.samples import Series
from nodeward.model.cards import Card
from nodeward.model.nodes import GPU, Gpus, Node
from nodeward.policies.drain.one_gpu import OneGpu, doubt_about, place, usage_by_exporter
from nodeward.policies.drain.pods import Pod
from nodeward.policies.remediation.activities import LocateInput, Result, Target

A, B = (Pod("ns", name, name, gpus=1, created=10) for name in "ab")
WEB = Pod("ns", "web", "web")


def reading(index, pod="", at=100, **labels):
    named = {"namespace": "ns", "pod": pod} if pod else {}
    card = {"gpu": str(index), "pci_bus_id": f"00000000:C{index}:00.0"}
    return Series("temperature", f"GPU-{index}", [(at, 40)], card | named | labels)


def found(series, pods=(A, B, WEB), names=("GPU-0",)):
    usage = usage_by_exporter(series, pods)
    placed = place(names, usage, pods) if hasattr(usage, "cards") else usage
    return sorted(placed.leaving) if isinstance(placed, OneGpu) else placed.code


BOTH = [reading(0, "a"), reading(1, "b")]
RENAMED = {"namespace": "gpu-operator", "exported_namespace": "ns"}


@pytest.mark.parametrize(
    ("series", "leaving"),
    [
        (BOTH, ["a"]),
        ([reading(0), reading(1, "a"), reading(2, "b")], []),
        ([reading(n, "dcgm", exported_pod=p, **RENAMED) for n, p in enumerate("ba")], ["b"]),
        # Its earlier series is still within the window.
        ([reading(0, "b", at=70), *BOTH], ["a"]),
        ([reading(0, "a"), reading(1)], "PodsNotPlaced"),
        ([reading(0, "a"), reading(1, "b", namespace="other")], "PodsNotPlaced"),
        ([reading(0, "a", at=10), reading(1, "b", at=10)], "PodsNotPlaced"),
        ([reading(0, "a"), reading(1, "b", GPU_I_ID="3")], "GpusAreShared"),
        ([reading(1, "a"), reading(2, "b")], "GpuNotFound"),
        ([reading(0, "a", modelName="Tesla V100-SXM2"), BOTH[1]], "GpuNotResetAlone"),
        ([reading(0, "a", modelName="NVIDIA GB200"), BOTH[1]], "GpuNotResetAlone"),
        ([reading(0, "a", modelName="NVIDIA A100-SXM4-80GB"), BOTH[1]], ["a"]),
    ],
)
def test_the_exporters_labels(series, leaving):
    assert found(series) == leaving


@pytest.mark.parametrize(
    ("names", "leaving"),
    [(["0000:c1:00", "GPU-1", "1"], ["b"]), (["GPU-0", "0000:c1:00"], "SeveralGpus")],
)
def test_one_gpu_has_several_names(names, leaving):
    assert found(BOTH, names=names) == leaving


@pytest.mark.parametrize(
    ("pods", "leaving"),
    [
        # Its other GPU may be the faulty one.
        ([A, replace(B, gpus=2)], "PodsNotPlaced"),
        ([A, B, replace(WEB, immovable=True)], "PodsNotPlaced"),
        ([A, B, replace(WEB, gpus=1, terminating=True)], ["a", "web"]),
        ([A, B, replace(WEB, claims_devices=True)], ["a"]),
        ([replace(A, gang="g"), B, replace(WEB, gang="g")], ["a", "web"]),
        ([replace(A, owner="Job/j"), replace(B, owner="Job/j")], ["a"]),
    ],
)
def test_who_else_leaves(pods, leaving):
    assert found(BOTH, pods) == leaving


@pytest.mark.parametrize(
    ("resources", "labels", "doubt"),
    [
        ({GPU: 8}, {"gpu.compute.major": "9", "gpu.sharing-strategy": "none"}, None),
        ({GPU: 8}, {"gpu.compute.major": "7"}, "GpuNotResetAlone"),
        ({GPU: 8}, {"gpu.sharing-strategy": "mps"}, "GpusAreShared"),
        ({GPU: 8}, {"gpu.product": "H100-MIG-7g.80gb"}, "GpusAreShared"),
        ({GPU: 7, "nvidia.com/mig-1g.10gb": 7}, {}, "GpusAreShared"),
        ({GPU: 80}, {}, "GpusAreShared"),
        ({"amd.com/gpu": 8}, {}, "OnlyNvidiaResets"),
    ],
)
def test_the_kind_of_node(resources, labels, doubt):
    labels = {f"nvidia.com/{key}": value for key, value in labels.items()}
    reason = doubt_about(Node("n", "u", labels=labels, whole_gpus=Gpus(resources, 8)))
    assert (reason and reason.code) == doubt


def test_a_reset_is_kept_back_by_a_pod_that_was_never_placed():
    late = Pod("ns", "late", "late", gpus=1)
    target = Target("n", "u", "i", "b", 0, 0, one_gpu=OneGpu(Card("GPU-0"), {"a": 1}, ["b"]))
    assert target.in_the_way([A, B, WEB, late]) == [A, late]


def resource_slice(generation=1, kind="gpu", order=(0, 1)):
    devices = [
        {"name": f"gpu-{n}", "attributes": {"type": {"string": kind}, "uuid": {"string": uuid}}}
        for n, uuid in enumerate(f"GPU-{index}" for index in order)
    ]
    return {"pool": {"name": "n", "generation": generation}, "devices": devices}


def claim(users, *devices, driver="gpu.nvidia.com"):
    results = [{"driver": driver, "pool": "n", "device": device} for device in devices]
    reserved = [{"uid": uid} for uid in users]
    return {"status": {"allocation": {"devices": {"results": results}}, "reservedFor": reserved}}


@pytest.mark.parametrize(
    ("claims", "leaving"),
    [
        ([claim("a", "gpu-0"), claim("b", "gpu-1")], {"a": 1}),
        ([claim("ab", "gpu-0", "gpu-1")], {"a": 2, "b": 2}),
        ([claim("a", "gpu-1"), claim("b", "gpu-0", driver="nic.example.test"), {}], {}),
        ([claim("a", "gpu-0")], "PodsNotPlaced"),
        ([claim("a", "gpu-0"), claim("b", "gpu-9")], "PodsNotPlaced"),
    ],
)
def test_claims(claims, leaving):
    cards = read_cards([resource_slice(2), resource_slice(1, order=(1, 0))])
    pods = [replace(pod, gpus=0, claims_devices=True) for pod in (A, B)]
    placed = place(["GPU-0"], read_usage(cards, claims), pods)
    if isinstance(placed, OneGpu):
        assert {pod.uid: pod.gpus for pod in placed.pods_to_evict(pods)} == leaving
    else:
        assert placed.code == leaving


def test_a_slice_of_a_gpu_is_a_doubt():
    assert read_cards([resource_slice(kind="mig")]).code == "GpusAreShared"


async def look(*scrapes, has_operations=True):
    """Each scrape is a list of series, or None while Prometheus is down."""
    scrapes = [*scrapes]

    def gives(value):
        async def call(*_):
            return value

        return call

    async def series(*_):
        if scrapes[0] is None:
            raise ServiceError("down")
        return scrapes.pop(0)

    operations = SimpleNamespace(claimed_gpus=gives(None)) if has_operations else None
    scheduler = SimpleNamespace(
        read=gives(Node("n", "u")), pods=gives([A, B]), extras=Extras(operations)
    )
    step = one_gpu.OneGpuActivities(scheduler, None, SimpleNamespace(series=series, ping=series))
    asked = LocateInput(Target("n", "u", "i", "b", time.time() + 5, 0), ["GPU-0"])
    outcome = await ActivityEnvironment().run(step.find_pods, asked)
    return outcome.result, outcome.reason and outcome.reason.code


async def test_a_new_pod_is_given_one_scrape_and_an_outage_is_no_doubt(monkeypatch):
    monkeypatch.setattr(one_gpu, "_LOOK_EVERY", 0)
    old, next_one = [reading(0, "a")], [reading(0, "a", at=time.time() + 60)]
    assert await look(old, old, BOTH) == (Result.DONE, None)
    assert await look(old, next_one, BOTH) == (Result.FAILED, "PodsNotPlaced")
    assert await look(old, []) == (Result.FAILED, "NoGpuReadings")
    assert await look(None) == (Result.REFUSED, None)
    assert await look(has_operations=False) == (Result.FAILED, "OneGpuNeedsKubernetes")
