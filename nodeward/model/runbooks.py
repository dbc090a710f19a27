"""What is done to a faulty node, as data: steps from a closed set, and a ladder behind them."""

import re
from collections.abc import Iterable
from enum import StrEnum
from functools import cached_property
from typing import Literal, Self, get_args

from pydantic import model_validator

from nodeward.model.fields import Name, Section


class Step(StrEnum):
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


# What a policy may write. The reference, the schemas and the loader's hints offer only these.
Listed = Literal[
    Step.CORDON,
    Step.TICKET,
    Step.DRAIN,
    Step.RESTART_PLUGIN,
    Step.RESET_GPU,
    Step.REBOOT,
    Step.POWER_CYCLE,
    Step.REPLACE,
    Step.AWAIT_PERSON,
    Step.VERIFY,
    Step.UNCORDON,
]
Rung = Literal[Step.REBOOT, Step.POWER_CYCLE, Step.REPLACE, Step.TICKET]

# From the mildest to the harshest. A person comes after all of them.
MILD_REMEDIES = (Step.RESTART_PLUGIN, Step.RESET_GPU)
# These need a driver, and end the machine's boot.
REMEDIES = (Step.REBOOT, Step.POWER_CYCLE, Step.REPLACE)
ALL_REMEDIES = (*MILD_REMEDIES, *REMEDIES)
RESTARTS = (Step.REBOOT, Step.POWER_CYCLE)
RETURN_TO_SERVICE = (Step.VERIFY, Step.UNCORDON)

_SEVERITY = (*ALL_REMEDIES, Step.AWAIT_PERSON)
_RUNGS = get_args(Rung)
_SHAPE = re.compile(
    r"cordon( ticket)?( drain)?( ticket)?"
    r"(( restartDevicePlugin| resetGpu| reboot| powerCycle| awaitRepair)? verify uncordon| replace)"
)


def severity(*steps: Step) -> int:
    return max((_SEVERITY.index(step) + 1 for step in steps if step in _SEVERITY), default=0)


class Runbook(Section):
    name: Name
    """What a fault's `runbook` calls it. A built-in runbook of that name is replaced."""
    steps: list[Listed]
    """`cordon`; then `ticket` and `drain`, if wanted; then either `replace`, or at most one other
    remedy or `awaitRepair`, followed by `verify` and `uncordon`. Anything else is refused."""
    ladder: list[Rung] | None = None
    """What to try when the remedy fails: any of `reboot`, `powerCycle`, `replace` and `ticket` that
    are harsher, in that order. Left out: all of those but `replace`."""

    @cached_property
    def severity(self) -> int:
        return severity(*self.steps)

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
        if not _SHAPE.fullmatch(" ".join(steps)) or steps.count(Step.TICKET) > 1:
            raise ValueError(
                "steps must be: cordon; then ticket and drain, if wanted; then either replace, or "
                "at most one of restartDevicePlugin, resetGpu, reboot, powerCycle and awaitRepair, "
                "followed by verify and uncordon"
            )
        allowed = (r for r in _RUNGS if r is Step.TICKET or severity(r) > self.severity)
        if not all(rung in allowed for rung in self.ladder or []):
            raise ValueError(
                f"a ladder climbs {', '.join(_RUNGS)} in this order, from above the steps' remedy"
            )
        return self


def worst(runbooks: Iterable[Runbook]) -> Runbook | None:
    """Where one node has several faults, the most severe runbook decides."""
    return max(runbooks, key=lambda runbook: runbook.severity, default=None)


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
