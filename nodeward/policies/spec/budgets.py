"""The keys that limit how much is done at once."""

from collections.abc import Mapping

from pydantic import Field

from nodeward.model.fields import MINUTE, Duration, Section, Share, share_of


class HealLimits(Section):
    """Limits on heals. One that is left out does not apply."""

    max_heal_concurrency: int | None = Field(default=None, ge=0)
    """The most nodes that are healed at once, from permit to release. A node that waits for a
    person does not count."""
    max_heal_nodes_per_hour: int | None = Field(default=None, ge=0)
    """The most heals that may start in any hour. An incident counts once, at its first permit, even
    for only a drain."""
    max_heal_nodes_per_day: int | None = Field(default=None, ge=0)
    """The most heals that may start in any 24 hours."""


class Limits(HealLimits):
    """Limits on any set of nodes. One that is left out does not apply."""

    max_unavailable: Share | None = None
    """Cordoning stops when this many nodes (rounded up) are cordoned or NotReady, for any
    reason."""
    min_available: Share | None = None
    """A cordon must leave this many nodes (rounded up) in service."""

    def unavailable_limit(self, size: int) -> int:
        return share_of(self.max_unavailable or "100%", size, round_up=True)


class TopologyLimits(Limits):
    """Limits on each rack or zone: the pool's nodes that share a value of `label`."""

    label: str = Field(min_length=1)
    """The node label that names a rack or zone. Nodes without it are one group."""


class Budgets(Limits):
    max_heal_concurrency: int = Field(default=3, ge=0)
    max_heal_nodes_per_hour: int = Field(default=5, ge=0)
    max_heal_nodes_per_day: int = Field(default=20, ge=0)
    max_unavailable: Share | None = None
    """Cordoning stops when this many nodes (rounded up) are cordoned or NotReady, for any reason.
    Default: the larger of 20% and `maxHealConcurrency`."""
    min_node_cooling_minutes: float = Field(default=30, ge=0, le=7 * 24 * 60)
    """Minutes between a node's heal and its next permit."""
    topology: list[TopologyLimits] = []
    """Limits for each rack or zone. An unset limit does not apply. Without an entry for
    `nvidia.com/gpu.clique`, each NVLink domain has `maxHealConcurrency: 2`."""

    def unavailable_limit(self, size: int) -> int:
        if self.max_unavailable is None:
            return max(share_of("20%", size, round_up=True), self.max_heal_concurrency)
        return super().unavailable_limit(size)


class Threshold(Section):
    max_faulted: Share = "30%"
    """The breaker trips when more nodes than this have faulted, and never for 3 or fewer."""

    def limit(self, size: int) -> int:
        # In a small pool, three faults can be a coincidence and must not trip the breaker.
        return max(3, share_of(self.max_faulted, size, round_up=False))


class TopologyBreaker(Threshold):
    label: str = Field(min_length=1)
    """The node label that names a rack or row. Nodes without it belong to no group."""
    verify_when_cleared: bool = False
    """Verify and release each node when its alert resolves, without waiting for `repaired`."""


class FleetBreaker(Threshold):
    within: Duration = Field(default=10 * MINUTE, gt=0)
    """How long a fault counts."""


class Breaker(Threshold):
    within: Duration = 10 * MINUTE
    """How long a fault counts, also for `topology`."""
    topology: list[TopologyBreaker] = []
    """A breaker for each rack or row. Its nodes are cordoned but not drained, and share one ticket.
    Without an entry for `nvidia.com/gpu.clique`, each NVLink domain has one with the defaults."""


# GPU Feature Discovery names a node's NVLink domain in this label.
NVLINK_DOMAIN = "nvidia.com/gpu.clique"
# These hold unless the policy has an entry of its own for that label.
NVLINK_LIMITS = TopologyLimits.model_validate({"label": NVLINK_DOMAIN, "maxHealConcurrency": 2})
NVLINK_BREAKER = TopologyBreaker.model_validate({"label": NVLINK_DOMAIN})


def has_nvlink_domain(labels: Mapping[str, str]) -> bool:
    """The label is `<cluster UUID>.<clique>`. Before GB200, the UUID is missing or all zeros."""
    return bool(labels.get(NVLINK_DOMAIN, "").partition(".")[0].strip("0-"))
