"""Whether the scheduler's view of a node is fit for service."""

from dataclasses import dataclass

from nodeward.policies.nodes import GPU, Gpus, Node


@dataclass(frozen=True, slots=True)
class Doubt:
    reason: str
    # The engine cannot see, which keeps a node out but is no ground for a harsher remedy.
    blind: bool = False


def expected_gpus(recorded: Gpus, from_policy: int | None) -> Gpus | None:
    """What the node must offer again, or None if nothing says."""
    if from_policy is None:
        return recorded if any(recorded.resources.values()) else None
    resource = next(iter(recorded.resources)) if len(recorded.resources) == 1 else GPU
    # Where the policy's count differs from the recorded one, the recorded cards are wrong too.
    agrees = recorded.resources.get(resource) == from_policy
    return Gpus({resource: from_policy}, recorded.cards if agrees else 0)


def unfit(node: Node, expected: Gpus | None) -> Doubt | None:
    """Why the node may not return to service, or None."""
    if node.busy:
        return Doubt(node.busy.rstrip("."), blind=True)
    if not node.ready:
        return Doubt("the node is not Ready")
    if expected is None:
        return Doubt("nothing says how many GPUs it should have (set verify.gpus)", blind=True)
    for resource, count in expected.resources.items():
        if (usable := node.usable_gpus.get(resource, 0)) < count:
            return Doubt(f"the node offers {usable} of {count} {resource}")
    return None
