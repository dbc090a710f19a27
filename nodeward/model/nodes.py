"""A node as the engine sees it, whichever scheduler it belongs to."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Annotated

from pydantic import AfterValidator

from nodeward.model.actions import ActionIntent
from nodeward.model.cards import Card
from nodeward.model.notices import Notice
from nodeward.model.planned import Kind

GPU = "nvidia.com/gpu"
# A kubelet registers with this taint, and the node's release removes it.
UNTESTED = "nodeward.dev/untested"

_Counts = tuple[tuple[str, int], ...]


@dataclass(frozen=True, slots=True)
class Gpus:
    """What a whole node offers: each GPU resource's count, and the physical cards if known."""

    resources: dict[str, int] = field(default_factory=dict)
    cards: int = 0
    rdma: dict[str, int] = field(default_factory=dict)
    # The most that it was seen to offer. `resources` also counts what its labels promise.
    offered: dict[str, int] = field(default_factory=dict, compare=False)
    # The device plugin has marked some of them unhealthy.
    some_unhealthy: bool = field(default=False, compare=False)


def shared(gpus: Gpus) -> Gpus:
    """One object for all nodes with these GPUs, since a storm holds three for each node."""
    counts = (tuple(one.items()) for one in (gpus.resources, gpus.rdma, gpus.offered))
    return _gpus_with(*counts, gpus.cards, gpus.some_unhealthy)


@lru_cache(maxsize=256)
def _gpus_with(
    resources: _Counts, rdma: _Counts, offered: _Counts, cards: int, some_unhealthy: bool
) -> Gpus:
    return Gpus(dict(resources), cards, dict(rdma), dict(offered), some_unhealthy)


@dataclass(frozen=True, slots=True)
class Shape:
    """How a node's GPUs are sliced or shared, and whether that has been so for a while."""

    labels: tuple[str, ...] = ()
    changed_at: float = 0.0
    settled: bool = True


@dataclass(frozen=True, slots=True)
class Hold:
    """The engine's mark on a node that it keeps out of service."""

    incident: str
    faults: list[str]
    since: float
    boot_id: str
    gpus: Annotated[Gpus, AfterValidator(shared)]
    # Somebody else's cordon was there first, so it stays when the hold ends.
    foreign_cordon: bool = False
    # Annotations that the hold has set for others to read, each with the value it had before.
    restore: dict[str, str | None] = field(default_factory=dict)
    aborted_by: str = ""
    version: int = 1
    # This GPU's taint stands in for the cordon, so any cordon is somebody else's.
    tainted: Card | None = None
    actions: list[ActionIntent] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class RebootIntent:
    """Written on the node before a reboot is sent, where no workflow reset can erase it."""

    incident: str
    attempt: int
    # Its place on the ladder. One attempt sends each rung at most once.
    rung: int
    boot_id: str
    at: float
    version: int = 1
    # When the machine's power was cut, until it is known to be back.
    cut_at: float = 0.0


@dataclass(frozen=True, slots=True)
class Machine:
    """How to reach the machine behind a node. A compromised node can say anything here."""

    address: str = ""
    bmc: str = ""
    provider_id: str = ""
    claim: str = ""
    system_uuid: str = ""


@dataclass(frozen=True, slots=True)
class NodeCondition:
    """What a monitor on the node has written. `status` is "True", "False" or "Unknown"."""

    type: str
    status: str
    reason: str = ""
    message: str = ""
    since: float = 0.0
    # The monitor's last heartbeat.
    heard: float = 0.0


@dataclass(frozen=True, slots=True)
class StandDown:
    """The GPU Operator's labels that are set to false for a reset. Each was "true" before."""

    labels: list[str]
    # After this, nobody is using it any more.
    until: float
    version: int = 1


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    uid: str
    revision: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    addresses: tuple[str, ...] = ()
    boot_id: str = ""
    # When the kernel started, if the scheduler says so.
    booted_at: float = 0.0
    ready: bool = True
    ready_since: float = 0.0
    # It has never been Ready; a cloud, an autoscaler or a person starts or ends it; it shuts down.
    joining: bool = False
    coming_or_going: bool = False
    shutting_down: bool = False
    notice: Notice | None = None
    cordoned: bool = False
    keep_cordoned: bool = False
    opted_out: bool = False
    # What another controller is doing to the node, in words.
    busy: str = ""
    # Some of its data cannot be read, which `busy` then says.
    unreadable: bool = False
    # The annotations that a hold sets and restores, as they are now.
    shared_marks: Mapping[str, str] = field(default_factory=dict)
    machine: Machine = Machine()
    usable_gpus: Mapping[str, int] = field(default_factory=dict)
    usable_rdma: Mapping[str, int] = field(default_factory=dict)
    whole_gpus: Gpus = Gpus()
    shape: Shape = Shape()
    hold: Hold | None = None
    reboot_intent: RebootIntent | None = None
    stand_down: StandDown | None = None
    # When the engine last returned it to service. That outlives Temporal's data.
    released_at: float = 0.0
    # Kubernetes's own, as they are written, since a patch replaces them all.
    taints: tuple[Mapping[str, str], ...] = ()
    # Ready, and those that may show a fault.
    conditions: tuple[NodeCondition, ...] = ()
    created_at: float = 0.0
    # The last result of each active check, as it is written.
    checks: Mapping[str, str] = field(default_factory=dict)
    # The DRA devices that have nodeward's taint.
    tainted_gpus: tuple[str, ...] = ()

    @property
    def only_taints(self) -> bool:
        """Whether its hold is on one GPU."""
        return bool(self.hold and self.hold.tainted)

    @property
    def gpu_is_tainted(self) -> bool:
        card = self.hold.tainted if self.hold else None
        return card is not None and card.device in self.tainted_gpus

    @property
    def stays_cordoned(self) -> bool:
        """Whether a cordon that is not ours outlives our hold."""
        is_foreign = self.hold is None or self.hold.foreign_cordon or self.only_taints
        return self.keep_cordoned or is_foreign

    @property
    def hands_off(self) -> str:
        """Why the node may not be cordoned, drained or rebooted, or nothing."""
        return "The node has opted out (nodeward.dev/ignore)." if self.opted_out else self.busy

    def action_intents(self, incident: str) -> list[ActionIntent]:
        return self.hold.actions if self.hold and self.hold.incident == incident else []

    @property
    def is_untested(self) -> bool:
        """It has never served, and is kept from that until it has been checked."""
        is_tainted = any(taint.get("key") == UNTESTED for taint in self.taints)
        return is_tainted or (self.hold is not None and Kind.NEW in self.hold.faults)

    def is_held_for(self, incident: str) -> bool:
        return self.hold is not None and self.hold.incident == incident
