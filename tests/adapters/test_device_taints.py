"""A DeviceTaintRule that no hold names, and a cluster that has none."""

import time

from nodeward.adapters.schedulers.inventory import Inventory
from nodeward.adapters.schedulers.kubernetes.api import Reply
from nodeward.adapters.schedulers.kubernetes.device_taints import DeviceTaints
from nodeward.model.cards import Card
from nodeward.model.nodes import Gpus, Hold, Node
from nodeward.policies.coordinator.cordons import Cordon

GPUS = Gpus({"gpu.nvidia.com": 8})


class Api:
    def __init__(self, versions):
        self.versions, self.writes = versions, []

    async def call(self, method, path, body=None, query=None):
        if method != "GET":
            self.writes.append(path.rpartition("/")[2])
        rules = [
            {
                "metadata": {"name": f"nodeward-u-{device}", "ownerReferences": [{"name": "n"}]},
                "spec": {"deviceSelector": {"device": device}},
            }
            for device in ("gpu-0", "gpu-1")
        ]
        versions = [{"version": version} for version in self.versions]
        body = {"versions": versions, "metadata": {"resourceVersion": "1"}, "items": rules}
        return Reply(200, body)


async def test_a_rule_whose_hold_never_came_is_swept_away_but_not_at_once():
    api, inventory = Api(["v1beta2"]), Inventory()
    hold = Hold("i", [], 0, "b", GPUS, tainted=Card("GPU-a", device="gpu-0"))
    inventory.put("n", Node("n", "u", hold=hold))
    taints = DeviceTaints(api, inventory)
    (feed,) = await taints.feeds()
    await feed.load()
    assert inventory.nodes["n"].gpu_is_tainted
    await taints.sweep(time.time())
    assert api.writes == []
    await taints.sweep(time.time() + 61)
    assert api.writes == ["nodeward-u-gpu-1"]


async def test_where_no_rules_are_served_the_node_is_cordoned():
    taints = DeviceTaints(api := Api([]), Inventory())
    assert await taints.feeds() == []
    cordon = Cordon("n", "u", "i", [], gpus=["GPU-a"])
    assert (await taints.taint(Node("n", "u", whole_gpus=GPUS), cordon), api.writes) == (None, [])
