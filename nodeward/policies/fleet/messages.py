"""What a coordinator and the fleet's workflow tell each other."""

from dataclasses import dataclass, field

from nodeward.model.fields import MINUTE
from nodeward.model.reasons import Reason
from nodeward.policies.spec.budgets import FleetBreaker, Limits

LEASE_LASTS = MINUTE


@dataclass(frozen=True, slots=True)
class FleetRules:
    """What the config says of the fleet."""

    clusters: list[str]
    limits: Limits = field(default_factory=Limits)
    breaker: FleetBreaker | None = None


@dataclass(frozen=True, slots=True)
class Lease:
    """The right to grant one permit. It ends with the cluster's next report, or in a minute."""

    node: str
    incident: str
    # It counts against the hourly and daily budgets.
    charged: bool = True
    planned: bool = False


@dataclass(frozen=True, slots=True)
class Usage:
    """All that one cluster uses, so that a repeated or lost report does no harm."""

    nodes: int = 0
    faulted: int = 0
    healing: list[str] = field(default_factory=list)
    heals: list[float] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Report:
    cluster: str
    number: int
    rules: FleetRules
    usage: Usage
    wanted: list[Lease] = field(default_factory=list)
    # The cluster has had no answer since its config got fleet limits or a fleet breaker.
    joins: bool = False


@dataclass(frozen=True, slots=True)
class Grants:
    leases: list[Lease] = field(default_factory=list)
    # Why no more were granted.
    refusal: Reason | None = None
    # Set while more nodes have faulted than the fleet's breaker allows.
    storm: Reason | None = None


@dataclass(slots=True)
class FleetLink:
    """What a coordinator remembers of its last exchange with the fleet."""

    grants: Grants = field(default_factory=Grants)
    # A digest of the last report, and when to send one even if nothing has changed.
    reported: str = ""
    report_at: float = 0.0
    answered: bool = False
