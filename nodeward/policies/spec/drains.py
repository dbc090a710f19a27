"""The keys that say how jobs leave a node."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from nodeward.model.fields import HOUR, MINUTE, Duration, Name, Section
from nodeward.policies.spec.selectors import Selector

Mode = Literal["evict", "checkpoint", "finish"]
# Where a node has several faults, the most urgent decides.
BY_URGENCY: tuple[Mode, ...] = ("evict", "checkpoint", "finish")
_WITHIN = {"finish": "finish_within", "checkpoint": "checkpoint_within"}


class PodRule(Section):
    namespaces: list[str] = []
    """Covers only the pods in these namespaces. Give this, `selector`, or both."""
    selector: Selector | None = None
    """Covers only the pods that have these labels."""

    _IF_EMPTY: ClassVar[str] = "give namespaces or a selector"

    @model_validator(mode="after")
    def _selects_something(self) -> Self:
        if not (self.namespaces or self.selector):
            raise ValueError(self._IF_EMPTY)
        return self

    def covers(self, namespace: str, labels: Mapping[str, str]) -> bool:
        in_namespace = not self.namespaces or namespace in self.namespaces
        return in_namespace and (not self.selector or self.selector.matches(labels))


class JobRule(PodRule):
    """The mode for some jobs, whatever the fault's own is."""

    mode: Mode
    """How these jobs leave, whatever the fault's `drain` and `drain.mode` say."""
    within: Duration | None = None
    """How long they are given. Left out: `finishWithin` or `checkpointWithin`, by the mode."""
    faults: list[Name] = []
    """Applies only to these faults. Left out: to all."""

    _IF_EMPTY: ClassVar[str] = "give namespaces or a selector. For every job, set drain.mode"


class Drain(Section):
    mode: Mode = "evict"
    """`evict` ends jobs now. `checkpoint` first asks them to save, and `finish` lets them run
    on."""
    finish_within: Duration = 12 * HOUR
    """In the mode `finish`, how long a job may run on before it is evicted."""
    checkpoint_within: Duration = 15 * MINUTE
    """In the mode `checkpoint`, how long a job has to answer before it is evicted."""
    jobs: list[JobRule] = []
    """Other modes for some jobs. The first rule that covers a job decides."""
    leave_in_place: list[PodRule] = []
    """Pods that belong to the node, as a DaemonSet's do. They are neither evicted nor waited for,
    and a remedy goes ahead while they run."""
    hung_pods: Literal["proceed", "wait"] = "proceed"
    """Whether to go on to a reboot when an evicted pod is still there `timeouts.deadKubelet` after
    its grace period, or wait for it until `timeouts.drain`."""
    pods_without_owner: Literal["wait", "evict"] = "wait"
    """Whether to wait for a pod that has no controller, or evict it. Nothing recreates it."""
    pods_with_empty_dir: Literal["wait", "evict"] = "evict"
    """Whether to wait for a pod that would lose an emptyDir. GPU jobs mount `/dev/shm` that way."""
    when_blocked: Literal["ticket", "force"] = "ticket"
    """After `timeouts.drain`, open a ticket, or delete the pods in the way, whatever protects them.
    A fault's `approve: [forceDrain]` asks a person for that instead."""

    def for_faults(self, modes: Mapping[str, Mode | None]) -> "DrainPlan":
        """The rules for a node with these faults, each with its own mode if it has one."""
        by_fault = {fault: mode or self.mode for fault, mode in modes.items()}
        jobs = [rule for rule in self.jobs if not rule.faults or modes.keys() & rule.faults]
        mode = min(by_fault.values(), key=BY_URGENCY.index, default=self.mode)
        chosen: dict[str, Any] = {"mode": mode, "jobs": jobs, "by_fault": by_fault}
        return DrainPlan.model_construct(**(dict(self) | chosen))

    def within(self, mode: Mode) -> float:
        return float(getattr(self, _WITHIN[mode])) if mode in _WITHIN else 0.0


class DrainPlan(Drain):
    """The rules as they apply to one node."""

    by_fault: dict[str, Mode] = {}

    @property
    def may_wait(self) -> bool:
        return self.mode != "evict" or any(rule.mode != "evict" for rule in self.jobs)

    def at_most(self, seconds: float) -> "DrainPlan":
        """The same rules, with no job given longer than this."""
        jobs = [
            rule.model_copy(update={"within": min(rule.within, seconds)}) if rule.within else rule
            for rule in self.jobs
        ]
        times = {key: min(getattr(self, key), seconds) for key in _WITHIN.values()}
        return self.model_copy(update={"jobs": jobs, **times})

    def mode_for(self, namespace: str, labels: Mapping[str, str]) -> tuple[Mode, float, bool]:
        """A job's mode, its time, and whether a rule chose them. The most urgent fault decides."""
        answers: list[tuple[Mode, float, bool]] = []
        for fault, mode in (self.by_fault or {"": self.mode}).items():
            rules = (rule for rule in self.jobs if not rule.faults or fault in rule.faults)
            if rule := next((rule for rule in rules if rule.covers(namespace, labels)), None):
                within = self.within(rule.mode) if rule.within is None else rule.within
                answers.append((rule.mode, within, True))
            else:
                answers.append((mode, self.within(mode), False))
        return min(answers, key=lambda answer: (BY_URGENCY.index(answer[0]), answer[1]))


class Impact(Section):
    gpus: int = Field(ge=0)
    """A person is asked if the jobs to be ended hold more GPUs than this, over all their nodes."""
