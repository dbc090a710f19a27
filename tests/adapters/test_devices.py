"""How many GPUs a node should have, in each way that a cluster can offer them."""

import json
import time

import pytest

from nodeward.adapters.schedulers.kubernetes.devices import HAMI, all_devices
from nodeward.adapters.schedulers.kubernetes.objects import read_node, with_dra
from nodeward.config.models import Kubernetes
from nodeward.faults.peers import by_its_peers
from nodeward.model.nodes import GPU, Gpus

SHARED, MIG, A100 = f"{GPU}.shared", "nvidia.com/mig-1g.10gb", "example.com/a100"
OLD_HAMI = "".join(f"GPU-{n},10,81920,100,NVIDIA-H100,0,true:" for n in range(7))
NEW_HAMI = json.dumps([{"id": f"GPU-{n}", "count": 10, "health": True} for n in range(7)])


def node(offers, before=None, hami="", name="n", **labels):
    meta = {"name": name, "uid": name, "resourceVersion": "1", "annotations": {HAMI: hami}}
    labels = {"gpu.count": "8", "gpu.product": "H100", **labels}
    meta["labels"] = {f"nvidia.com/{key}": value for key, value in labels.items() if value}
    room = {resource: str(count) for resource, count in offers.items()}
    raw = {"metadata": meta, "status": {"capacity": room, "allocatable": room}}
    return read_node(raw, Kubernetes(gpuResources=[*Kubernetes().gpu_resources, A100]), before)


# In each, the GPU was gone before the engine first saw the node.
CASES = {
    "plain": (node({GPU: 7}), {GPU: 8}, 8),
    "no driver": (node({GPU: 0}), {GPU: 8}, 8),
    "MIG single": (
        node({GPU: 49}, **{"gpu.count": "56", "gpu.product": "H100-MIG-1g.10gb"}),
        {GPU: 56},
        0,
    ),
    "MIG mixed": (node({GPU: 4, MIG: 21}, **{"mig-1g.10gb.count": "28"}), {GPU: 4, MIG: 28}, 8),
    "MIG mixed, no driver": (node({}, **{"mig-1g.10gb.count": "56"}), {MIG: 56}, 8),
    "time-slicing": (
        node({GPU: 28}, **{"gpu.replicas": "4", "gpu.product": "H100-SHARED"}),
        {GPU: 32},
        8,
    ),
    "renamed": (node({GPU: 0, SHARED: 28}, **{"gpu.replicas": "4"}), {SHARED: 32}, 8),
    "renamed, no driver": (node({}, **{"gpu.replicas": "4"}), {SHARED: 32}, 8),
    "old HAMi": (node({GPU: 70}, hami=OLD_HAMI), {GPU: 80}, 8),
    "new HAMi": (node({GPU: 70}, hami=NEW_HAMI), {GPU: 80}, 8),
    "garbled HAMi": (node({GPU: 80}, hami="[{]"), {GPU: 80}, 8),
    "endless HAMi": (node({GPU: 80}, hami='[{"count": 1e999}]'), {GPU: 80}, 8),
    "DRA with MIG": (
        with_dra(node({}, **{"mig-1g.10gb.count": "56"}), 56),
        {"gpu.nvidia.com": 56},
        8,
    ),
    "DRA": (with_dra(node({}), 7), {"gpu.nvidia.com": 8}, 8),
    "a name of one's own": (node({A100: 7}), {A100: 8}, 8),
    "no label": (
        node({GPU: 7}, node({GPU: 8}, **{"gpu.count": ""}), **{"gpu.count": ""}),
        {GPU: 8},
        0,
    ),
}


@pytest.mark.parametrize(("seen", "resources", "cards"), CASES.values(), ids=CASES)
def test_the_expected_count(seen, resources, cards):
    assert seen.whole_gpus == Gpus(resources, cards)


def test_a_node_that_is_sliced_anew_is_not_short_whatever_changes_first(monkeypatch):
    sliced = {"gpu.count": "56", "gpu.product": "H100-MIG-1g.10gb"}
    seen = node({GPU: 56}, **sliced, **{"mig.config": "all-1g.10gb"})
    whole = {"mig.config": "all-disabled"}
    seen = node({GPU: 56}, node({GPU: 56}, seen, **sliced, **whole), **whole)
    later = time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: later)
    seen = node({GPU: 8}, seen, **whole)
    assert seen.whole_gpus == Gpus({GPU: 8}, 8)
    assert node({GPU: 7}, seen, **whole, **{"gpu.count": "7"}).whole_gpus == Gpus({GPU: 8}, 8)


def test_a_lost_gpu_is_not_forgotten_when_the_labels_go_and_come_back():
    bare = node({GPU: 0}, node({GPU: 8}), **{"gpu.count": "", "gpu.product": ""})
    assert node({GPU: 7}, bare, **{"gpu.count": "7"}).whole_gpus == Gpus({GPU: 8}, 8)


@pytest.mark.parametrize(
    ("case", "request_"), [("plain", {GPU: 8}), ("new HAMi", {GPU: 8}), ("time-slicing", {GPU: 32})]
)
def test_a_diagnostic_asks_for_every_gpu(case, request_):
    seen = CASES[case][0]
    assert all_devices(seen.labels, seen.whole_gpus) == request_


@pytest.mark.parametrize(
    ("has", "peers", "expected"),
    [
        (7, [8, 8], 8),
        (7, [8], 8),
        (15, [16], 15),
        (4, [8, 8, 8], 4),
        (7, [8, 8, 7, 7], 7),
        (8, [4, 4], 8),
    ],
)
def test_peers_speak_only_when_they_agree_and_the_node_is_nearly_like_them(has, peers, expected):
    mine = node({GPU: has}, **{"gpu.count": str(has)})
    others = [node({GPU: n}, name=f"p{at}", **{"gpu.count": str(n)}) for at, n in enumerate(peers)]
    assert by_its_peers(mine, mine.whole_gpus, [mine, *others]).resources == {GPU: expected}


@pytest.mark.parametrize(
    ("usable", "fitted", "unhealthy"), [(8, 8, False), (7, 8, True), (0, 8, True), (0, 0, False)]
)
def test_gpus_that_the_plugin_marks_unhealthy_are_noticed(usable, fitted, unhealthy):
    rooms = {"allocatable": {GPU: str(usable)}, "capacity": {GPU: str(fitted)}}
    raw = {"metadata": {"name": "n", "uid": "n", "resourceVersion": "1"}, "status": rooms}
    assert read_node(raw, Kubernetes(), None).whole_gpus.some_unhealthy is unhealthy
