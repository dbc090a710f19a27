"""What a coordinator knows of a node."""

from dataclasses import dataclass, field
from functools import cached_property

from nodeward.model.notices import Notice
from nodeward.policies.matching.alerts import Alert
from nodeward.policies.matching.node_faults import SHORTAGE
from nodeward.policies.spec.budgets import NVLINK_DOMAIN


@dataclass(frozen=True)
class NodeFacts:
    """The little that decisions need to know about a node."""

    uid: str
    boot_id: str = ""
    pools: tuple[str, ...] = ()
    ready: bool = True
    # Or its faulty GPU has the taint that stands in for that.
    cordoned: bool = False
    held_for: str = ""
    # What another controller is doing to the node.
    busy: str = ""
    opted_out: bool = False
    # The labels that limits go by, and those that faulty nodes might have in common.
    traits: dict[str, str] = field(default_factory=dict)
    grouped_by: tuple[str, ...] = ()
    # What its conditions and its count of GPUs show.
    node_faults: tuple[Alert, ...] = ()
    # When the present boot began, if that is known.
    booted_at: float = 0.0
    # Why it is not Ready, where that may be a fault.
    outage: str = ""
    shutting_down: bool = False
    notice: Notice | None = None
    asks_for_reboot: bool = False
    # When it registered, if it may be new. One that is untested has never served.
    joined_at: float = 0.0
    untested: bool = False

    def group(self, label: str) -> str:
        return f"{label}={self.traits.get(label, '')}"

    @cached_property
    def pool(self) -> str:
        """A node that two policies select belongs to neither."""
        return self.pools[0] if len(self.pools) == 1 else ""

    @property
    def counted_in(self) -> list[str]:
        """The node's pool and its racks or zones, as `State.sizes` names them."""
        groups = (group_name(self.pool, self.group(label)) for label in self.grouped_by)
        return [self.pool, *groups] if self.pool else []

    @property
    def rack(self) -> str:
        """Its rack or else its NVLink domain, as `label=value`, if it has either."""
        labels = sorted(label for label in self.traits if label.rpartition("/")[2] == "rack")
        return next(map(self.group, labels or {NVLINK_DOMAIN} & self.traits.keys()), "")

    @property
    def sized_in(self) -> list[str]:
        """A node that has never served is neither in service nor missing from it."""
        # Every trait is counted, so that the breaker can tell which of them are rare.
        traits = (group_name(self.pool, self.group(label)) for label in self.traits)
        return [*{*self.counted_in, *traits}] if self.pool and not self.untested else []

    @property
    def unavailable(self) -> bool:
        return self.cordoned or not self.ready

    @property
    def shortage(self) -> Alert | None:
        return next((alert for alert in self.node_faults if alert.key == SHORTAGE), None)

    @property
    def is_noteworthy(self) -> bool:
        """Whether the coordinator must know of it, even with no incident."""
        asks = self.notice or self.asks_for_reboot or self.joined_at or self.untested
        return bool(self.unavailable or self.held_for or self.node_faults or asks)


def group_name(pool: str, group: str) -> str:
    """The key in `State.sizes` of one rack or zone of a pool."""
    return f"{pool} {group}"
