"""The NodeHealer policy: which nodes, which faults, and within which limits."""

from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from nodeward.policies.faults import FAULTS, known_fault
from nodeward.policies.fields import (
    DAY,
    HOUR,
    MINUTE,
    Duration,
    Name,
    Section,
    Share,
    format_duration,
    share_of,
)
from nodeward.policies.selectors import Selector


class Condition(Section):
    type: Annotated[str, AfterValidator(known_fault)]
    enable_check: bool = True
    enable_healing: bool = True
    duration_time: Duration | None = None
    cordon_after: Duration | None = None
    priority: int = Field(default=50, ge=0, le=100)
    approve: list[Literal["drain", "reboot", "uncordon"]] = []

    @property
    def act_after(self) -> float:
        return FAULTS[self.type].duration if self.duration_time is None else self.duration_time

    @property
    def hold_after(self) -> float:
        return self.act_after if self.cordon_after is None else self.cordon_after

    @property
    def acts(self) -> bool:
        return self.enable_check and self.enable_healing

    @model_validator(mode="after")
    def _cordon_comes_first(self) -> Self:
        if self.hold_after > self.act_after:
            raise ValueError(
                f"cordonAfter may not be longer than durationTime "
                f"({format_duration(self.act_after)}): a node is cordoned before it is drained"
            )
        return self


class Budgets(Section):
    max_heal_concurrency: int = Field(default=3, ge=0)
    max_heal_nodes_per_hour: int = Field(default=5, ge=0)
    max_heal_nodes_per_day: int = Field(default=20, ge=0)
    min_node_cooling_minutes: float = Field(default=30, ge=0, le=7 * 24 * 60)
    max_unavailable: Share | None = None

    def unavailable_limit(self, size: int) -> int:
        if self.max_unavailable is None:
            return max(share_of("20%", size, round_up=True), self.max_heal_concurrency)
        return share_of(self.max_unavailable, size, round_up=True)


class Breaker(Section):
    max_faulted: Share = "30%"
    within: Duration = 10 * MINUTE

    def limit(self, size: int) -> int:
        # Three faults in a small pool are bad luck, not a storm.
        return max(3, share_of(self.max_faulted, size, round_up=False))


class RepeatOffender(Section):
    incidents: int = Field(default=3, ge=2)
    within: Duration = 7 * DAY


class Timeouts(Section):
    drain: Duration = Field(default=30 * MINUTE, gt=0)
    reboot: Duration = Field(default=20 * MINUTE, gt=0)
    verify: Duration = Field(default=15 * MINUTE, gt=0)
    approval: Duration = Field(default=4 * HOUR, gt=0)
    reminder: Duration = Field(default=DAY, gt=0)


class Drain(Section):
    pods_without_owner: Literal["wait", "evict"] = "wait"
    pods_with_empty_dir: Literal["wait", "evict"] = "evict"


class Verify(Section):
    stable_for: Duration = 2 * MINUTE
    gpus: int | None = Field(default=None, ge=0)


class Spec(Section):
    node_selector: Selector
    unhealthy_conditions: list[Condition] | None = None
    node_healing_policy: Budgets = Budgets()
    breaker: Breaker = Breaker()
    repeat_offender: RepeatOffender = RepeatOffender()
    timeouts: Timeouts = Timeouts()
    drain: Drain = Drain()
    verify: Verify = Verify()
    cordoned_by_others: Literal["wait", "heal"] = "wait"
    # Tencent TKE names its runbook here. nodeward has its own, so the key is read and unused.
    machine_healing_template: dict[str, Any] | None = Field(default=None, exclude=True)

    @model_validator(mode="after")
    def _each_fault_once(self) -> Self:
        listed = [condition.type for condition in self.unhealthy_conditions or []]
        if twice := sorted({name for name in listed if listed.count(name) > 1}):
            raise ValueError(f"unhealthyConditions lists {', '.join(twice)} more than once")
        return self

    @cached_property
    def conditions(self) -> dict[str, Condition]:
        """The condition in force for every fault type, listed or not."""
        heal_unlisted = self.unhealthy_conditions is None
        unlisted = {
            name: Condition.model_validate({"type": name, "enableHealing": heal_unlisted})
            for name in FAULTS
        }
        return unlisted | {listed.type: listed for listed in self.unhealthy_conditions or []}


class Metadata(Section):
    # A manifest that was read back from a cluster carries labels, a UID and more.
    model_config = ConfigDict(extra="ignore")

    name: Name


class Policy(Section):
    api_version: Literal["nodeward.dev/v1", "node.healing.tke.cloud.tencent.com/v1"]
    kind: Literal["NodeHealer"]
    metadata: Metadata
    spec: Spec
    status: dict[str, Any] | None = Field(default=None, exclude=True)

    @property
    def name(self) -> str:
        return self.metadata.name
