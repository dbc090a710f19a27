"""A node's GPUs in DRA's ResourceSlices, and the pods that have claimed each."""

from collections import defaultdict
from collections.abc import Sequence

from nodeward.adapters.schedulers.kubernetes.api import Api, Json, RefusedError
from nodeward.adapters.schedulers.kubernetes.devices import DRA
from nodeward.adapters.schedulers.kubernetes.feed import items, served
from nodeward.model.cards import Card
from nodeward.model.reasons import Reason
from nodeward.model.wording import one_line
from nodeward.policies.drain.one_gpu import Usage
from nodeward.policies.drain.pods import Pod

GROUP = "resource.k8s.io"
_VERSIONS = ("v1", "v1beta2", "v1beta1")


async def cards_of(api: Api, node: str) -> list[Card] | Reason:
    if not (version := await served(api, GROUP, "resourceslices", _VERSIONS)):
        return Reason("GpuPodsUnreadable", detail="RBAC must allow list on resourceslices")
    ours = {"fieldSelector": f"spec.driver={DRA},spec.nodeName={node}"}
    found = await items(api, f"/apis/{GROUP}/{version}/resourceslices", ours)
    return read_cards([raw["spec"] for raw in found])


async def usage_of(api: Api, node: str, pods: Sequence[Pod]) -> Usage | Reason:
    if isinstance(cards := await cards_of(api, node), Reason):
        return cards
    version, claims = await served(api, GROUP, "resourceslices", _VERSIONS), []
    for namespace in sorted({pod.namespace for pod in pods if pod.gpus or pod.claims_devices}):
        try:
            path = f"/apis/{GROUP}/{version}/namespaces/{namespace}/resourceclaims"
            claims += await items(api, path, {})
        except RefusedError as error:
            if error.status != 403:
                raise
            return Reason("GpuPodsUnreadable", detail="RBAC must allow list on resourceclaims")
    return read_usage(cards, claims)


def read_cards(slices: Sequence[Json]) -> list[Card] | Reason:
    latest = dict(sorted((one["pool"]["name"], one["pool"].get("generation", 0)) for one in slices))
    cards = []
    for one in slices:
        pool = one["pool"]["name"]
        is_current = one["pool"].get("generation", 0) == latest[pool]
        for device in one.get("devices", []) if is_current else ():
            attributes = device.get("basic", device).get("attributes", {})
            # A name may come with a domain, as in resource.kubernetes.io/pciBusID.
            text = {k.rpartition("/")[2]: v.get("string", "") for k, v in attributes.items()}
            if text.get("type", "gpu") != "gpu":
                return Reason("GpusAreShared")
            uuid, address, model = (
                one_line(text.get(key, ""), 64) for key in ("uuid", "pciBusID", "productName")
            )
            # The number in a device's name is its minor number, and not its index.
            cards.append(Card(uuid, address, "", model, pool, device["name"]))
    return cards


def read_usage(cards: Sequence[Card], claims: Sequence[Json]) -> Usage:
    uuids = {(card.pool, card.device): card.uuid for card in cards}
    held: defaultdict[str, set[str]] = defaultdict(set)
    unknown = set()
    for status in (claim.get("status", {}) for claim in claims):
        results = status.get("allocation", {}).get("devices", {}).get("results", [])
        gpus = {uuids.get((r["pool"], r["device"]), "") for r in results if r["driver"] == DRA}
        for user in status.get("reservedFor", []):
            held[user["uid"]] |= gpus
            if "" in gpus:
                unknown.add(user["uid"])
    return Usage(cards, {uid: gpus for uid, gpus in held.items() if uid not in unknown})
