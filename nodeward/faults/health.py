"""Whether the scheduler's view of a node is fit for service."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from nodeward.model.nodes import GPU, Gpus, Node

_MODEL_LABELS = ("nvidia.com/gpu.product", "amd.com/gpu.product-name", "amd.com/gpu.device-id")
# Nodes that agree in their model and in all of these are built alike.
_KIND_LABELS = (
    "nvidia.com/gpu.machine",
    "nvidia.com/gpu.replicas",
    "nvidia.com/mig.config",
    "amd.com/gpu.compute-memory-partition",
    "node.kubernetes.io/instance-type",
)
# Of one card, with MIG.
_MOST_SLICES = 7


@dataclass(frozen=True, slots=True)
class FailedCheck:
    reason: str
    # Data is missing. The node stays out of service, but the remedy is not escalated.
    unknown: bool = False


def expected_gpus(recorded: Gpus, from_policy: int | None, *, lost: bool = False) -> Gpus | None:
    """The GPUs that the node must offer again, or None if that is unknown.

    `lost`: a GPU may have gone before the node was first seen.
    """
    if from_policy is None:
        return _believable(recorded, lost=lost) if any(recorded.resources.values()) else None
    resource = next(iter(recorded.resources)) if len(recorded.resources) == 1 else GPU
    # Where the policy's count differs from the recorded one, the recorded cards are wrong too.
    agrees = recorded.resources.get(resource) == from_policy
    return replace(recorded, resources={resource: from_policy}, cards=recorded.cards * agrees)


def as_offered(recorded: Gpus) -> Gpus:
    """For a node that was seen before its fault began, whatever its labels promise."""
    return _believable(recorded, lost=False)


def _believable(recorded: Gpus, *, lost: bool) -> Gpus:
    """Labels may promise what the node never offered. They can vouch for one lost card."""
    if not recorded.offered or recorded.offered == recorded.resources:
        return recorded
    resources = dict(recorded.offered)
    for name, seen in recorded.offered.items() if lost else ():
        promised = recorded.resources.get(name, seen)
        is_sliced = "/mig-" in name or not recorded.cards
        if promised - seen <= (_MOST_SLICES if is_sliced else promised / recorded.cards):
            resources[name] = promised
    keeps_cards = resources == recorded.resources
    return replace(recorded, resources=resources, cards=recorded.cards if keeps_cards else 0)


def unfit(node: Node, expected: Gpus | None) -> FailedCheck | None:
    """Why the node may not return to service, or None."""
    if node.busy:
        return FailedCheck(node.busy.rstrip("."), unknown=True)
    if not node.ready:
        return FailedCheck("the node is not Ready")
    if expected is None:
        return FailedCheck(
            "nothing says how many GPUs it should have (set verify.gpus)", unknown=True
        )
    shortage = lacks(node.usable_gpus, expected.resources) or lacks(node.usable_rdma, expected.rdma)
    return FailedCheck(shortage) if shortage else None


def lacks(usable: Mapping[str, int], whole: Mapping[str, int]) -> str:
    for resource, count in whole.items():
        if (offered := usable.get(resource, 0)) < count:
            return f"the node offers {offered} of {count} {resource}"
    return ""


def gpu_model(labels: Mapping[str, str]) -> str:
    return next(filter(None, map(labels.get, _MODEL_LABELS)), "")


def _kind(node: Node) -> list[str | None]:
    return [gpu_model(node.labels), *map(node.labels.get, _KIND_LABELS)]


def by_its_peers(node: Node, recorded: Gpus, others: Iterable[Node]) -> Gpus:
    """The GPU count of similar nodes, for a node that was first recorded after losing a GPU."""
    kind = _kind(node)
    peers = [o.whole_gpus for o in others if o.name != node.name and _kind(o) == kind]
    had = sum(recorded.resources.values())
    votes = Counter(tuple(sorted((peer.offered or peer.resources).items())) for peer in peers)
    for usual, agreeing in votes.most_common(1):
        # Four GPUs among nodes with eight are another model of server, and not a loss.
        slightly_more = had < sum(count for _, count in usual) < 1.5 * had
        alike = dict(usual).keys() == recorded.resources.keys()
        if kind[0] and alike and slightly_more and agreeing >= max(2, len(peers) * 0.8):
            return replace(recorded, resources=dict(usual))
    return recorded
