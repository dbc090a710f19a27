"""Defaults that have changed. `check` says them, and so does `status` after an upgrade."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from nodeward.faults.amd import has_amd_gpus
from nodeward.faults.hosts import RDMA_LINK_DOWN
from nodeward.model.fields import DAY
from nodeward.model.nodes import Node
from nodeward.model.wording import listing, moment
from nodeward.policies.coordinator.state import State
from nodeward.policies.matching.heartbeat import OLDER_RELEASE, Rules
from nodeward.policies.spec.policy import Spec

_SHOWN_FOR = 7 * DAY

CHANGED_DEFAULTS = (
    "A plain Job or StatefulSet is not a gang. If its pods cannot run without each other, give "
    "them the label nodeward.dev/gang.",
    "A pod that is well past its grace period does not block a remedy. To wait for it, set "
    "drain.hungPods: wait.",
    "A node that offers only some of its GPUs has GPUDeviceLost, and one that has a GPU fewer "
    "than its peers is cordoned. To only report those, list "
    "{type: GPUAllocatableLow, enableHealing: false}.",
    "An NVLink domain has a breaker and at most 2 heals at a time. To change that, add a topology "
    "entry for nvidia.com/gpu.clique.",
)
REDFISH_DEFAULT = "Redfish cuts the power. For a warm reset, set resetType: ForceRestart."


def amd_is_acted_on(policies: Mapping[str, Spec], nodes: Collection[Node]) -> Iterator[str]:
    """It looks at every node, but only once somebody reads it."""
    amds = [node for node in nodes if has_amd_gpus(node)]
    live = [spec.node_selector for spec in policies.values() if not spec.dry_run]
    names = sorted(node.name for node in amds if any(one.matches(node.labels) for one in live))
    message = (
        f"The faults of AMD's GPUs are acted on, here on {listing(names)}. To only report them, "
        "give those nodes a pool with dryRun: true."
    )
    if names:
        yield message


def with_a_port_down(state: State | None) -> Iterator[str]:
    incidents = state.incidents.values() if state else ()
    return (incident.node for incident in incidents if RDMA_LINK_DOWN in incident.known_faults)


def mend_ports_first(rules: Rules, nodes: Iterable[str]) -> list[str]:
    """`nodes` have a port down. Once the older rules are gone, it is too late to say this."""
    names = sorted({*nodes}) if OLDER_RELEASE in (rules.loaded or ()) else []
    message = (
        f"Fix {RDMA_LINK_DOWN} on {listing(names)} before you load the new rules. They do not "
        "detect a port that is already down, so its alert would resolve."
    )
    return [message] if names else []


def after_upgrade(upgraded_at: float, now: float, more: Iterable[str] = ()) -> list[str]:
    until = upgraded_at + _SHOWN_FOR
    if not upgraded_at or now >= until:
        return []
    news = " ".join([*CHANGED_DEFAULTS, REDFISH_DEFAULT, *more])
    return [f"New since the upgrade: {news} This shows until {moment(until)}."]
