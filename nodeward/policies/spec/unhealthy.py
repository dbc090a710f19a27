"""An entry of `unhealthyConditions`: what a policy does about one type of fault."""

from collections.abc import Iterable
from itertools import dropwhile
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from nodeward.errors import BadRequestError
from nodeward.faults.catalog import CATALOGUE, known_fault
from nodeward.faults.expressions import valid_promql
from nodeward.model.fields import MINUTE, Duration, Name, Section, format_duration
from nodeward.model.runbooks import ALL_REMEDIES, Step, StepName, action_or
from nodeward.policies.spec.drains import Impact, Mode
from nodeward.policies.spec.selectors import Selector

Approvable = Annotated[
    StepName,
    action_or("cordon", "ticket", "drain", "forceDrain", *ALL_REMEDIES, "verify", "uncordon"),
]


class Condition(Section):
    runbook: Name | None = None
    """`heal`, `isolate`, `reset`, `restart-plugin`, `cordon-only`, or one of `runbooks`. The
    default depends on the type."""
    matchers: list[Selector] = []
    """An alert whose labels match any of these selectors is this fault."""
    expr: Annotated[str, Field(max_length=4000), AfterValidator(valid_promql)] | None = None
    """For your own type: PromQL that returns a series for each faulty node. `nodeward rules` and
    verification use it."""
    type: Name
    """A fault type, such as `GPUDeviceLost`. Your own type needs a `runbook`, and `expr` or
    `matchers`."""
    enable_check: bool = True
    """`false` ignores the fault."""
    enable_healing: bool = True
    """`false` only reports the fault."""
    duration_time: Duration | None = None
    """How long the fault must last, from the alert's `startsAt`, before the node is disturbed. The
    default depends on the type, and is `5m` for your own."""
    cordon_after: Duration | None = None
    """Cordon after this time, without waiting for `durationTime`. If the fault then clears, the
    node is verified and released."""
    priority: int = Field(default=50, ge=0, le=100)
    """Waiting nodes go by highest priority, then by age."""
    approve: list[Approvable] = []
    """The steps that need approval: `forceDrain`, or any runbook step except `awaitRepair`. A
    remedy includes the harsher remedies. List each action by name."""
    approve_above: Impact | None = None
    """Overrides the policy's `approveAbove` for this fault."""
    drain: Mode | None = None
    """Overrides `drain.mode` for this fault. With several faults, the most urgent mode applies."""
    scope: Literal["node", "gpu"] = "node"
    """`gpu` evicts only the pods on the faulty GPU, and resets it. If that fails or is uncertain,
    the whole node is drained. The runbook must have `resetGpu`, and defaults to `reset`."""

    @property
    def act_after(self) -> float:
        if self.duration_time is not None:
            return self.duration_time
        return CATALOGUE[self.type].duration if self.type in CATALOGUE else 5 * MINUTE

    @property
    def hold_after(self) -> float:
        return self.act_after if self.cordon_after is None else self.cordon_after

    @property
    def acts(self) -> bool:
        return self.enable_check and self.enable_healing

    @property
    def needs_approval(self) -> set[Step]:
        """If a remedy such as a reboot needs approval, so does every harsher one."""
        listed = {*self.approve}
        return listed | {*dropwhile(lambda remedy: remedy not in listed, ALL_REMEDIES)}

    @field_validator("type")
    @classmethod
    def _is_known_or_defined(cls, name: str, info: ValidationInfo) -> str:
        if info.data.get("expr") and name in CATALOGUE:
            raise ValueError(
                f"{name} is built in, so it takes no expr. Give your type another name"
            )
        is_raised = info.data.get("matchers", True) or info.data.get("expr", True)
        if is_raised and info.data.get("runbook", True):
            return name
        try:
            return known_fault(name, CATALOGUE)
        except ValueError as error:
            own = "A type of your own needs matchers and a runbook, or expr and a runbook"
            raise ValueError(f"{error}. {own}") from None

    @model_validator(mode="after")
    def _may_be_healed(self) -> Self:
        if self.acts and self.type in CATALOGUE and CATALOGUE[self.type].only_reported:
            raise ValueError(
                f"{self.type} says nothing against the GPUs, so it is only ever reported. "
                "Leave it out, or set enableCheck: false"
            )
        return self

    @model_validator(mode="after")
    def _cordon_comes_first(self) -> Self:
        if self.hold_after > self.act_after:
            raise ValueError(
                f"cordonAfter may not be longer than durationTime "
                f"({format_duration(self.act_after)}): a node is cordoned before it is drained"
            )
        return self


def expressions_of(conditions: Iterable[Condition]) -> dict[str, str]:
    """The PromQL of each type that has some. One alert rule serves every policy."""
    found: dict[str, str] = {}
    for condition in conditions:
        if condition.expr and found.setdefault(condition.type, condition.expr) != condition.expr:
            raise BadRequestError(
                f"Two policies give {condition.type} a different expr. "
                "Make them the same, or give each type its own name."
            )
    return found
