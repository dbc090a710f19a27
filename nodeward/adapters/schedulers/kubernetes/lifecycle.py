"""Whether a node that is not Ready is meant to be so: it joins, is scaled away, or shuts down."""

from nodeward.adapters.schedulers.kubernetes.api import Json

_TAINTS = (
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.cluster.x-k8s.io/uninitialized",
    "karpenter.sh/unregistered",
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupted",
    "karpenter.sh/disruption",
    "cloud.google.com/impending-node-termination",
    "cloud.google.com/maintenance-window-started",
    "remediator.kubernetes.azure.com/unschedulable",
    "aws-node-termination-handler/",
    "node.cloudprovider.kubernetes.io/shutdown",
    "node.kubernetes.io/out-of-service",
)
# A kubelet registers its Node with Ready already False.
_REGISTERS_WITHIN = 5.0


def is_coming_or_going(raw: Json) -> bool:
    return any(taint["key"].startswith(_TAINTS) for taint in raw.get("spec", {}).get("taints", ()))


def has_never_been_ready(ready: Json, age_at_last_change: float) -> bool:
    """For a node that is not Ready when it is first seen."""
    never_reported = not ready or ready.get("reason") == "NodeStatusNeverUpdated"
    return never_reported or age_at_last_change <= _REGISTERS_WITHIN


def is_shutting_down(ready: Json) -> bool:
    """The kubelet says so only with graceful node shutdown, and only until the machine is off."""
    return ready.get("status") == "False" and "node is shutting down" in ready.get("message", "")
