"""The keys that limit how much is done at once."""

from pydantic import Field

from nodeward.policies.fields import MINUTE, Duration, Section, Share, share_of


class Limits(Section):
    """Limits on any set of nodes. One that is left out does not apply."""

    max_heal_concurrency: int | None = Field(default=None, ge=0)
    max_heal_nodes_per_hour: int | None = Field(default=None, ge=0)
    max_heal_nodes_per_day: int | None = Field(default=None, ge=0)
    max_unavailable: Share | None = None
    min_available: Share | None = None

    def unavailable_limit(self, size: int) -> int:
        return share_of(self.max_unavailable or "100%", size, round_up=True)


class TopologyLimits(Limits):
    """Limits on each rack or zone: the pool's nodes that share a value of `label`."""

    label: str = Field(min_length=1)


class Budgets(Limits):
    max_heal_concurrency: int = Field(default=3, ge=0)
    max_heal_nodes_per_hour: int = Field(default=5, ge=0)
    max_heal_nodes_per_day: int = Field(default=20, ge=0)
    min_node_cooling_minutes: float = Field(default=30, ge=0, le=7 * 24 * 60)
    topology: list[TopologyLimits] = []

    def unavailable_limit(self, size: int) -> int:
        if self.max_unavailable is None:
            return max(share_of("20%", size, round_up=True), self.max_heal_concurrency)
        return super().unavailable_limit(size)


class Threshold(Section):
    max_faulted: Share = "30%"

    def limit(self, size: int) -> int:
        # Three faults among a few nodes are bad luck, not a storm.
        return max(3, share_of(self.max_faulted, size, round_up=False))


class TopologyBreaker(Threshold):
    label: str = Field(min_length=1)
    verify_when_cleared: bool = False


class Breaker(Threshold):
    within: Duration = 10 * MINUTE
    topology: list[TopologyBreaker] = []
