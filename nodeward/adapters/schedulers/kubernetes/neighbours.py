"""Watches the objects that describe nodes: exporter pods and DRA ResourceSlices."""

from collections import defaultdict
from functools import partial

from nodeward.adapters.schedulers.inventory import Inventory
from nodeward.adapters.schedulers.kubernetes.api import Api, Json
from nodeward.adapters.schedulers.kubernetes.devices import DRA
from nodeward.adapters.schedulers.kubernetes.feed import Feed, served
from nodeward.adapters.schedulers.kubernetes.objects import time_of, with_dra
from nodeward.policies.matching.alerts import Exporter

# As the GPU Operator labels it, and as its own chart does.
_EXPORTERS = tuple(
    f"{label} in (dcgm-exporter, nvidia-dcgm-exporter)"
    for label in ("app", "app.kubernetes.io/name")
)
_DRA_VERSIONS = ("v1", "v1beta2", "v1beta1")


class Neighbours:
    def __init__(self, api: Api, inventory: Inventory) -> None:
        self._api, self._inventory = api, inventory
        # By node, then by slice: its pool, the pool's generation, and its usable devices.
        self._slices: defaultdict[str, dict[str, tuple[str, int, int]]] = defaultdict(dict)
        self._node_of_slice: dict[str, str] = {}

    def dra(self, node: str) -> int:
        slices = self._slices.get(node, {}).values()
        latest = {pool: generation for pool, generation, _ in sorted(slices)}
        return sum(count for pool, generation, count in slices if generation == latest[pool])

    async def feeds(self) -> list[Feed]:
        feeds = [
            Feed(
                self._api, "/api/v1/pods", partial(self._exporter_changed, s), {"labelSelector": s}
            )
            for s in _EXPORTERS
        ]
        if version := await served(self._api, "resource.k8s.io", "resourceslices", _DRA_VERSIONS):
            path = f"/apis/resource.k8s.io/{version}/resourceslices"
            ours = {"fieldSelector": f"spec.driver={DRA}"}
            feeds.append(Feed(self._api, path, self._slice_changed, ours))
        return feeds

    def _exporter_changed(self, selector: str, name: str, raw: Json | None) -> None:
        pod = raw and Exporter(
            raw["metadata"]["name"],
            raw.get("status", {}).get("podIP", ""),
            raw["spec"].get("nodeName", ""),
            _running_since(raw),
        )
        self._inventory.put_exporter(f"{selector} {name}", pod or None)

    def _slice_changed(self, name: str, raw: Json | None) -> None:
        node = self._node_of_slice.pop(name, "")
        self._slices[node].pop(name, None)
        if raw and (node := raw["spec"].get("nodeName", "")):
            pool, listed = raw["spec"]["pool"], raw["spec"].get("devices", [])
            usable = sum(not _is_tainted(device) for device in listed)
            self._node_of_slice[name] = node
            self._slices[node][name] = (pool["name"], pool.get("generation", 0), usable)
        if known := self._inventory.nodes.get(node):
            self._inventory.put(node, with_dra(known, self.dra(node)))


def _running_since(pod: Json) -> float:
    states = (one.get("state", {}) for one in pod.get("status", {}).get("containerStatuses", []))
    starts = (time_of(state.get("running", {}).get("startedAt")) for state in states)
    return min(filter(None, starts), default=0.0)


def _is_tainted(device: Json) -> bool:
    # The driver notes an application's Xid as a taint too, with no effect.
    taints = device.get("basic", device).get("taints") or []
    return any(taint.get("effect") in ("NoSchedule", "NoExecute") for taint in taints)
