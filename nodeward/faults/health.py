"""Whether the scheduler's view of a node is fit for service."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from nodeward.model.nodes import GPU, Gpus, Node

_MODEL_LABELS = ("nvidia.com/gpu.product", "amd.com/gpu.product-name", "amd.com/gpu.device-id")
# Of one card, with MIG.
_MOST_SLICES = 7


@dataclass(frozen=True, slots=True)
class FailedCheck:
    reason: str
    # Data is missing. The node stays out of service, but the remedy is not escalated.
    unknown: bool = False
    # The fault that readings show, if that is the reason.
    fault: str = ""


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
        return FailedCheck("the expected number of GPUs is unknown (set verify.gpus)", unknown=True)
    shortage = lacks(node.usable_gpus, expected.resources) or lacks(node.usable_rdma, expected.rdma)
    return FailedCheck(shortage) if shortage else None


def lacks(usable: Mapping[str, int], whole: Mapping[str, int]) -> str:
    for resource, count in whole.items():
        if (offered := usable.get(resource, 0)) < count:
            return f"the node offers {offered} of {count} {resource}"
    return ""


def gpu_model(labels: Mapping[str, str]) -> str:
    return next(filter(None, map(labels.get, _MODEL_LABELS)), "")
