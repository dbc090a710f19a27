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
    """Matches pods in these namespaces. Set this, `selector`, or both."""
    selector: Selector | None = None
    """Matches pods with these labels."""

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
    """Overrides the fault's `drain` and `drain.mode` for these jobs."""
    within: Duration | None = None
    """Overrides `finishWithin` or `checkpointWithin` for these jobs."""
    faults: list[Name] = []
    """Limits the rule to these faults."""

    _IF_EMPTY: ClassVar[str] = "give namespaces or a selector. For every job, set drain.mode"


class Drain(Section):
    mode: Mode = "evict"
    """`evict` ends jobs now. `checkpoint` first asks them to save. `finish` waits for them."""
    finish_within: Duration = 12 * HOUR
    """How long `finish` waits before it evicts a job."""
    checkpoint_within: Duration = 15 * MINUTE
    """How long `checkpoint` waits for a job's answer before it evicts the job."""
    jobs: list[JobRule] = []
    """Other modes for some jobs. The first matching rule applies."""
    leave_in_place: list[PodRule] = []
    """Pods to treat like DaemonSet pods. They are not evicted, and do not delay a remedy."""
    hung_pods: Literal["proceed", "wait"] = "proceed"
    """For an evicted pod that still exists `timeouts.deadKubelet` after its grace period: `proceed`
    goes on to the reboot, and `wait` waits until `timeouts.drain`."""
    pods_without_owner: Literal["wait", "evict"] = "wait"
    """What to do with a pod that has no controller. Nothing recreates it after an eviction."""
    pods_with_empty_dir: Literal["wait", "evict"] = "evict"
    """What to do with a pod that would lose an emptyDir. GPU jobs often use one for `/dev/shm`."""
    when_blocked: Literal["ticket", "force"] = "ticket"
    """After `timeouts.drain`, `force` deletes the remaining pods, even protected ones. A fault's
    `approve: [forceDrain]` asks a person instead."""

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
    """Approval is needed if the affected jobs hold more GPUs than this, on all their nodes."""
