"""What is done to a faulty node, as data: steps, and a ladder behind them."""

import re
from collections.abc import Iterable, Mapping
from enum import StrEnum
from functools import cached_property
from typing import Annotated, Self, get_args

from pydantic import AfterValidator, ValidationInfo, model_validator

from nodeward.model.fields import Name, Section
from nodeward.model.wording import did_you_mean


class Step(StrEnum):
    """Any other name is a site's own action, which the config defines. Compare those with `==`."""

    CORDON = "cordon"
    DRAIN = "drain"
    FORCE_DRAIN = "forceDrain"
    RESTART_PLUGIN = "restartDevicePlugin"
    RESET_GPU = "resetGpu"
    REBOOT = "reboot"
    POWER_CYCLE = "powerCycle"
    REPLACE = "replace"
    VERIFY = "verify"
    UNCORDON = "uncordon"
    TICKET = "ticket"
    AWAIT_PERSON = "awaitRepair"
    # These are done within other steps or beside them, and no runbook lists them.
    REQUEUE = "requeue"
    CHECKPOINT = "checkpoint"
    COLLECT = "collect"
    TEST = "test"
    AWAIT_RETURN = "awaitReturn"
    FIND_GPU_PODS = "findGpuPods"

    @classmethod
    def _missing_(cls, value: object) -> "Step | None":
        if not isinstance(value, str):
            return None
        action = str.__new__(cls, value)
        action._name_ = action._value_ = value
        return action

    @property
    def is_action(self) -> bool:
        return self not in _BUILT_IN_STEPS


_BUILT_IN_STEPS = frozenset(Step)
# In a validation's context: the config's actions, each with whether it disturbs jobs. A stored
# policy is read without it, since the config may have changed since.
ACTIONS = "actions"


def _actions_in(info: ValidationInfo) -> Mapping[str, bool] | None:
    return (info.context or {}).get(ACTIONS)


def action_or(*built_in: str) -> AfterValidator:
    def check(step: Step, info: ValidationInfo) -> Step:
        actions = _actions_in(info)
        allowed = [*built_in, *(actions or ())]
        if step in allowed or (step.is_action and actions is None):
            return step
        own = ". Define it in the config's `actions`, or give `rehearse` --action" * step.is_action
        raise ValueError(
            f'"{step}" is not allowed{did_you_mean(step, allowed)}. '
            f"Allowed: {', '.join(allowed)}{own}"
        )

    return AfterValidator(check)


_RUNGS = (Step.REBOOT, Step.POWER_CYCLE, Step.REPLACE, Step.TICKET)
_LISTED = (
    *(Step.CORDON, Step.TICKET, Step.DRAIN, Step.RESTART_PLUGIN, Step.RESET_GPU, Step.REBOOT),
    *(Step.POWER_CYCLE, Step.REPLACE, Step.AWAIT_PERSON, Step.VERIFY, Step.UNCORDON),
)
# What a policy may write.
StepName = Annotated[Step, get_args(Name)[1]]
Listed = Annotated[StepName, action_or(*_LISTED)]
Rung = Annotated[StepName, action_or(*_RUNGS)]

# From the mildest to the harshest. A person comes after all of them.
MILD_REMEDIES = (Step.RESTART_PLUGIN, Step.RESET_GPU)
# These need a driver, and end the machine's boot.
REMEDIES = (Step.REBOOT, Step.POWER_CYCLE, Step.REPLACE)
ALL_REMEDIES = (*MILD_REMEDIES, *REMEDIES)
RESTARTS = (Step.REBOOT, Step.POWER_CYCLE)
RETURN_TO_SERVICE = (Step.VERIFY, Step.UNCORDON)

_SEVERITY = (*ALL_REMEDIES, Step.AWAIT_PERSON)
_SHAPE = re.compile(
    r"cordon( ticket)?( drain)?( ticket)?"
    r"(( restartDevicePlugin| resetGpu| reboot| powerCycle| awaitRepair)? verify uncordon| replace)"
)


def severity(*steps: Step) -> int:
    """An action counts as the mildest remedy."""
    ranks = (_SEVERITY.index(step) + 1 if step in _SEVERITY else step.is_action for step in steps)
    return int(max(ranks, default=0))


class Runbook(Section):
    name: Name
    """What a fault's `runbook` calls it. A built-in runbook of that name is replaced."""
    steps: list[Listed]
    """`cordon`; then `ticket` and `drain`, if wanted; then either `replace`, or at most one of
    `restartDevicePlugin`, `resetGpu`, `reboot`, `powerCycle` and `awaitRepair`, followed by
    `verify` and `uncordon`. The config's `actions` may stand anywhere after `cordon`, and before
    `verify`, `awaitRepair` and `replace`."""
    ladder: list[Rung] | None = None
    """What to try when the remedy fails: any of `reboot`, `powerCycle`, `replace` and `ticket` that
    are harsher, in that order, and actions before the last two. Default: the harsher built-in
    ones but `replace`."""

    @cached_property
    def severity(self) -> int:
        return severity(*self.steps)

    @cached_property
    def actions(self) -> list[Step]:
        return [step for step in self.steps if step.is_action]

    @cached_property
    def rank(self) -> tuple[int, int]:
        """Of two runbooks with the same remedy, the one with actions does more."""
        return self.severity, len(self.actions)

    @cached_property
    def fatal(self) -> bool:
        """Whether the fault needs other hardware, and so is never met with a reboot."""
        return self.severity > severity(*RESTARTS)

    @property
    def may_drain(self) -> bool:
        return Step.DRAIN in self.steps or bool(self.rungs)

    @property
    def after_cordon(self) -> list[Step]:
        return [*self.steps[1:]]

    @property
    def rungs(self) -> list[Step]:
        """What is tried, in turn, when the runbook fails. A ticket always follows."""
        if self.ladder is None:
            return [rung for rung in RESTARTS if 0 < self.severity < severity(rung)]
        return [rung for rung in self.ladder if rung is not Step.TICKET]

    @model_validator(mode="after")
    def _is_safe(self) -> Self:
        steps = self.steps
        for at, step in enumerate(steps):
            if step in (Step.RESET_GPU, *REMEDIES) and Step.DRAIN not in steps[:at]:
                raise ValueError(f"{step} needs a drain before it, or it would kill running jobs")
            if step is Step.UNCORDON and steps[at - 1 : at] != [Step.VERIFY]:
                raise ValueError("uncordon needs a verify just before it")
            if step is Step.AWAIT_PERSON and Step.TICKET not in steps[:at]:
                raise ValueError("awaitRepair needs a ticket before it, or nobody would come")
        built_in = " ".join(step for step in steps if not step.is_action)
        if not _SHAPE.fullmatch(built_in) or steps.count(Step.TICKET) > 1:
            raise ValueError(
                "steps must be: cordon; then ticket and drain, if wanted; then either replace, or "
                "at most one of restartDevicePlugin, resetGpu, reboot, powerCycle and awaitRepair, "
                "followed by verify and uncordon"
            )
        allowed = (r for r in _RUNGS if r is Step.TICKET or severity(r) > self.severity)
        if not all(rung in allowed for rung in self.ladder or [] if not rung.is_action):
            raise ValueError(
                f"a ladder climbs {', '.join(_RUNGS)} in this order, from above the steps' remedy"
            )
        return self

    @model_validator(mode="after")
    def _actions_are_in_place(self, info: ValidationInfo) -> Self:
        disturbs, ladder = _actions_in(info) or {}, self.ladder or []
        for action in (step for step in (*self.steps, *ladder) if step.is_action):
            if [*self.steps, *ladder].count(action) > 1:
                raise ValueError(f"{action} runs once for an incident, so list it only once")
            if action in ladder:
                if self.fatal or {Step.REPLACE, Step.TICKET} & {*ladder[: ladder.index(action)]}:
                    raise ValueError(f"{action} cannot follow replace, awaitRepair or a ticket")
                continue
            before = self.steps[: self.steps.index(action)]
            if not before or {Step.VERIFY, Step.AWAIT_PERSON, Step.REPLACE} & {*before}:
                raise ValueError(
                    f"{action} must come after cordon, and before verify, awaitRepair and replace"
                )
            if disturbs.get(action) and Step.DRAIN not in before:
                raise ValueError(
                    f"{action} needs a drain before it, unless the config gives it "
                    "disturbsJobs: false"
                )
        return self


def worst(runbooks: Iterable[Runbook]) -> Runbook | None:
    """Where one node has several faults, the most severe runbook decides."""
    return max(runbooks, key=lambda runbook: runbook.rank, default=None)


HEAL = Runbook(name="heal", steps=[Step.CORDON, Step.DRAIN, Step.REBOOT, *RETURN_TO_SERVICE])
ISOLATE = Runbook(
    name="isolate",
    steps=[Step.CORDON, Step.TICKET, Step.DRAIN, Step.AWAIT_PERSON, *RETURN_TO_SERVICE],
)
RESET = Runbook(name="reset", steps=[Step.CORDON, Step.DRAIN, Step.RESET_GPU, *RETURN_TO_SERVICE])
RESTART_PLUGIN = Runbook(
    name="restart-plugin", steps=[Step.CORDON, Step.RESTART_PLUGIN, *RETURN_TO_SERVICE]
)
CORDON_ONLY = Runbook(name="cordon-only", steps=[Step.CORDON, Step.TICKET, *RETURN_TO_SERVICE])
BUILT_IN = (HEAL, ISOLATE, RESET, RESTART_PLUGIN, CORDON_ONLY)
