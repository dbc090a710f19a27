"""Whether the scheduler's view of a node is fit for service."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from nodeward.model.nodes import GPU, Gpus, Node

# Nodes that agree in all of these are built alike.
_KIND_LABELS = (
    "nvidia.com/gpu.product",
    "nvidia.com/gpu.machine",
    "nvidia.com/gpu.replicas",
    "nvidia.com/mig.config",
    "node.kubernetes.io/instance-type",
)


@dataclass(frozen=True, slots=True)
class FailedCheck:
    reason: str
    # Data is missing. The node stays out of service, but the remedy is not escalated.
    unknown: bool = False


def expected_gpus(recorded: Gpus, from_policy: int | None) -> Gpus | None:
    """The GPUs that the node must offer again, or None if that is unknown."""
    if from_policy is None:
        return recorded if any(recorded.resources.values()) else None
    resource = next(iter(recorded.resources)) if len(recorded.resources) == 1 else GPU
    # Where the policy's count differs from the recorded one, the recorded cards are wrong too.
    agrees = recorded.resources.get(resource) == from_policy
    return Gpus({resource: from_policy}, recorded.cards if agrees else 0, recorded.rdma)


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


def by_its_peers(node: Node, recorded: Gpus, others: Iterable[Node]) -> Gpus:
    """The GPU count of similar nodes, for a node that was first recorded after losing a GPU."""
    kind = [node.labels.get(label) for label in _KIND_LABELS]
    peers = [
        other.whole_gpus
        for other in others
        if other.name != node.name and [other.labels.get(label) for label in _KIND_LABELS] == kind
    ]
    had = sum(recorded.resources.values())
    votes = Counter(tuple(sorted(peer.resources.items())) for peer in peers)
    for usual, agreeing in votes.most_common(1):
        # Four GPUs among nodes with eight are another model of server, and not a loss.
        slightly_more = had < sum(count for _, count in usual) < 1.5 * had
        alike = dict(usual).keys() == recorded.resources.keys()
        if kind[0] and alike and slightly_more and agreeing >= max(2, len(peers) * 0.8):
            return replace(recorded, resources=dict(usual))
    return recorded
