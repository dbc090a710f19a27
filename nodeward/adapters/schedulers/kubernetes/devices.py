"""How many GPUs a node should offer, however they are sliced or shared."""

import re
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from kubernetes.utils.quantity import parse_quantity
from pydantic_core import from_json

from nodeward.adapters.schedulers.kubernetes.api import Json
from nodeward.faults import amd
from nodeward.model.fields import MINUTE
from nodeward.model.nodes import GPU, Gpus, Node, Shape

# DRA's devices are no resource of the node. They are counted under their driver's name.
DRA = "gpu.nvidia.com"
HAMI = "hami.io/node-nvidia-register"

_MIG = "nvidia.com/mig-"
# When one of these changes, the node has been given another number of devices on purpose.
_SHAPE_LABELS = ("nvidia.com/gpu.replicas", "nvidia.com/gpu.product")
_AMD_PARTITIONS = "amd.com/gpu.compute-memory-partition"
# AMD's labeller counts the cards of each model in a label that ends with the model's ID.
_AMD_CARDS = "beta.amd.com/gpu.device-id."
# The labels and the capacity then change one by one, in no fixed order.
_RESHAPING_TAKES = 15 * MINUTE


def counts(resources: Mapping[str, str], patterns: Sequence[str]) -> dict[str, int]:
    wanted = tuple(patterns)
    return {
        name: _amount(count)
        for name, count in resources.items()
        if "/" in name and _matches(name, wanted)
    }


@lru_cache(maxsize=1000)
def _amount(quantity: str) -> int:
    # Through float, so that a huge exponent fails at once and is not written out in digits.
    return int(float(parse_quantity(quantity)))  # type: ignore[no-untyped-call]


@lru_cache(maxsize=1000)
def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def most(*seen: Mapping[str, int]) -> dict[str, int]:
    names = sorted({name for count in seen for name, number in count.items() if number})
    return {name: max(count.get(name, 0) for count in seen) for name in names}


def recall(labels: Mapping[str, str], before: Node | None, now: float) -> tuple[Shape, Gpus]:
    """The node's shape, and the GPUs that it is known to have had in that shape."""
    known = before.shape if before else Shape()
    # Discovered labels vanish when the driver is too broken to be asked, and that is no new shape.
    earlier = known.labels or ("",) * len(_SHAPE_LABELS)
    keys = (_AMD_PARTITIONS, "amd.com/gpu.device-id") if amd.is_labelled(labels) else _SHAPE_LABELS
    discovered = [labels.get(key, old) for key, old in zip(keys, earlier, strict=False)]
    current = (*discovered, labels.get("nvidia.com/mig.config", ""))
    changed = known.labels and (
        current[-1] != known.labels[-1]
        or any(old and old != new for old, new in zip(known.labels, current, strict=True))
    )
    unsettled = changed or labels.get("nvidia.com/mig.config.state") in ("pending", "rebooting")
    changed_at = now if unsettled else known.changed_at
    shape = Shape(current, changed_at, settled=changed_at + _RESHAPING_TAKES < now)
    # What was seen while it changed may be of either shape.
    return shape, before.whole_gpus if before and known.settled and shape.settled else Gpus()


def whole(
    labels: Mapping[str, str], offered: Iterable[Mapping[str, int]], before: Gpus, hami: str = ""
) -> Gpus:
    """The most that the node is known to have had: a GPU may be gone before its alert comes."""
    seen = most(*offered)
    if list(seen) == [DRA]:
        # Labels and earlier counts use device plugin names, which do not apply to DRA.
        resources = most(seen, {DRA: before.resources.get(DRA, 0)})
    else:
        resources = most(seen, before.resources, _slices(labels))
    shares = _hami_shares(hami)
    cards = max(_number(labels, "nvidia.com/gpu.count"), len(shares))
    if by_amd := amd.is_labelled(labels) and all(n.startswith("amd.com/") for n in resources):
        cards = sum(_number(labels, key) for key in labels if key.startswith(_AMD_CARDS))
    replicas = min(shares, default=0) or max(1, _number(labels, "nvidia.com/gpu.replicas"))
    product = labels.get("nvidia.com/gpu.product", "")
    renamed = replicas > 1 and not shares and not product.endswith("-SHARED")
    names = list(resources) or [amd.RESOURCE if by_amd else f"{GPU}.shared" if renamed else GPU]
    # With several resources, no label says how the cards are divided among them.
    if cards and len(names) == 1 and not names[0].startswith(_MIG):
        # A DRA device is a card or a slice of one, so there are no fewer than the cards.
        labelled = cards if names[0] == DRA else cards * replicas
        resources[names[0]] = max(resources.get(names[0], 0), labelled)
    # With MIG's single strategy the label counts slices, not cards.
    cards = 0 if "-MIG-" in product else max(cards, before.cards)
    ever = {name: n for name, n in most(seen, before.offered).items() if name in resources}
    return Gpus(resources, cards, before.rdma, ever)


def all_devices(labels: Mapping[str, str], gpus: Gpus) -> dict[str, int]:
    """What a pod must ask for to get every GPU."""
    wanted = {name: count for name, count in gpus.resources.items() if name != DRA}
    by_hami = _number(labels, "nvidia.com/gpu.replicas") <= 1 and list(wanted) == [GPU]
    # HAMi multiplies what the node offers, and yet takes a request to mean whole cards.
    return {GPU: gpus.cards} if by_hami and 0 < gpus.cards < wanted[GPU] else wanted


def is_shared(labels: Mapping[str, str], resource: str) -> bool:
    """Whether the device plugin offers shares of it, by time-slicing or MPS."""
    return resource.endswith(".shared") or _number(labels, f"{resource}.replicas") > 1


def is_amds_plugin(pod: Json) -> bool:
    """AMD's operator names it after the site's DeviceConfig, so only its image tells."""
    images = (container.get("image", "") for container in pod["spec"].get("containers", []))
    # The labeller is another tag of the same image.
    return any("rocm/k8s-device-plugin" in image and "labeller" not in image for image in images)


def _number(labels: Mapping[str, str], key: str) -> int:
    text = labels.get(key, "")
    return int(text) if text.isdecimal() else 0


def _slices(labels: Mapping[str, str]) -> dict[str, int]:
    """MIG's mixed strategy labels each profile's count."""
    profiles = [
        k.removesuffix(".count") for k in labels if k.startswith(_MIG) and k[-6:] == ".count"
    ]
    # A profile that is shared may be offered under another name, so it is left to what is seen.
    unshared = (name for name in profiles if _number(labels, f"{name}.replicas") <= 1)
    return {name: _number(labels, f"{name}.count") for name in unshared if ".me" not in name}


def _hami_shares(register: str) -> list[int]:
    """How many ways HAMi splits each card."""
    if not register.startswith("["):
        return [int(split) for split in re.findall(r"(?:^|:)[^,:]+,(\d{1,6}),", register)]
    try:
        return [int(card["count"]) for card in from_json(register)]
    except (ValueError, KeyError, TypeError, OverflowError):
        return []
