"""The NodeHealer policy: which nodes, which faults, and within which limits."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, PositiveInt, model_validator

from nodeward.faults.catalog import (
    ALLOCATABLE_LOW,
    CATALOGUE,
    CHECK_FAILED,
    DEFAULT_FAULTS,
    FEWER_THAN_PEERS,
    known_fault,
)
from nodeward.faults.conditions import SOURCES, Source
from nodeward.faults.gpus import DEVICE_LOST
from nodeward.faults.xids import APPLICATION_XIDS
from nodeward.model.checks import VERIFY_TEST
from nodeward.model.fields import DAY, HOUR, MINUTE, Duration, Name, Section, Share
from nodeward.model.planned import PLANNED, REBOOT, Kind
from nodeward.model.runbooks import BUILT_IN, HEAL, ISOLATE, RESET, Runbook, Step
from nodeward.model.wording import did_you_mean
from nodeward.policies.spec.budgets import (
    NVLINK_BREAKER,
    NVLINK_DOMAIN,
    NVLINK_LIMITS,
    Breaker,
    Budgets,
    TopologyBreaker,
    TopologyLimits,
    has_nvlink_domain,
)
from nodeward.policies.spec.checks import ActiveTest, Check
from nodeward.policies.spec.drains import Drain, DrainPlan, Impact
from nodeward.policies.spec.planned import PlannedWork
from nodeward.policies.spec.selectors import NodeSelector
from nodeward.policies.spec.unhealthy import Condition
from nodeward.policies.spec.windows import Window

_IGNORE = "ignore"


class RepeatOffender(Section):
    incidents: int = Field(default=3, ge=2)
    """The incident with this number gets a ticket, not a reboot. `repaired` clears the count."""
    within: Duration = 7 * DAY
    """How far back a node's earlier incidents count. Only those that got a permit do."""


class Flapping(Section):
    times: int = Field(default=5, ge=2, le=100)
    """A fault that passes this often, each time before it is acted on, is `FaultFlapping`."""
    within: Duration = 6 * HOUR
    """How far back those times count."""


class Timeouts(Section):
    cordon: Duration = Field(default=5 * MINUTE, gt=0)
    """A faulty node that could not be cordoned for this long raises an alarm."""
    drain: Duration = Field(default=30 * MINUTE, gt=0)
    """After this, `drain.whenBlocked` decides. A ticket names the pods and budgets in the way."""
    dead_kubelet: Duration = Field(default=5 * MINUTE, gt=0)
    """After this, a NotReady node whose pods are all evicted goes to a power cycle or a
    replacement, or else to a ticket. It is also how long an evicted pod may outlive its grace
    period (`drain.hungPods`), up to half of `timeouts.drain`."""
    reset_gpu: Duration = Field(default=5 * MINUTE, gt=0)
    """How long a GPU reset or a restart of the device plugin may take before the next rung of the
    ladder, which is usually a reboot."""
    reboot: Duration = Field(default=20 * MINUTE, gt=0)
    """How long a reboot, a power cycle or a replacement may take before the next rung."""
    verify: Duration = Field(default=15 * MINUTE, gt=0)
    """How long verification may take before the next rung. A stable spell that has begun may run to
    its end."""
    join: Duration = Field(default=HOUR, gt=0)
    """How long a new node may take to get Ready with its GPUs. After that, its check has failed."""
    approval: Duration = Field(default=4 * HOUR, gt=0)
    """A request with no answer for this long goes to a ticket. An approval lapses after it too."""
    reminder: Duration = Field(default=DAY, gt=0)
    """How often a waiting node's ticket is updated. A node that queues this long raises an
    alarm."""


class Verify(Section):
    stable_for: Duration = 2 * MINUTE
    """How long every check must hold before the node is released."""
    gpus: int | None = Field(default=None, ge=0)
    """The allocatable GPUs that each node must have, or 0 for nodes with none. Left out: learned
    from the node's labels and its past."""
    test: ActiveTest | None = None
    """A test that runs in a pod on the cordoned node, once the other checks pass."""


class Collector(Section):
    pod_template: Name
    """A PodTemplate in nodeward's namespace. The end of its output is kept, so print no secret."""
    timeout: Duration = Field(default=3 * MINUTE, gt=0)
    """The longest that it may delay the next step. Its failing stops nothing."""


class Spec(Section):
    node_selector: NodeSelector
    """The nodes of the pool, by their labels. It may not be empty."""
    dry_run: bool = False
    """Plan and report only: change no node, and open no ticket."""
    unhealthy_conditions: list[Condition] | None = None
    """The faults to act on, and how. Types that the list omits are only reported. Left out: the 12
    basic GPU fault types."""
    runbooks: list[Runbook] = []
    """Runbooks of your own, beside the built-in ones or in their place."""
    node_healing_policy: Budgets = Budgets()
    """The pool's budgets. A limit of 0 lets nothing through."""
    breaker: Breaker = Breaker()
    """Stops new cordons and permits when too many nodes fault at once, until `nodeward resume`."""
    maintenance_windows: list[Window] = []
    """When drains and remedies get their permits. A heal that has begun may run past the end. Left
    out: always."""
    outside_windows: Literal["wait", "drain"] = "wait"
    """`drain` lets a faulty node be drained at any time, and only its remedy waits for a window."""
    planned_work: PlannedWork = PlannedWork()
    """What applies to rollouts and to a cloud's maintenance."""
    repeat_offender: RepeatOffender = RepeatOffender()
    """When a node has faulted too often for another reboot to be worth it."""
    flapping: Flapping = Flapping()
    """When a fault that keeps coming back for a short time is a fault of its own."""
    timeouts: Timeouts = Timeouts()
    """How long each wait lasts, and so when the next thing is tried."""
    drain: Drain = Drain()
    """How jobs leave a node."""
    approve_above: Impact | None = None
    """Ask a person before a drain ends jobs that hold many GPUs."""
    verify: Verify = Verify()
    """What a node must show before it is released."""
    checks: list[Check] = []
    """Active checks, on Kubernetes. With any, `CheckFailed` is acted on unless it is listed."""
    max_periodic_checks: Share = "2%"
    """The most nodes that are out of service for a periodic check. A percentage is rounded up."""
    collector: Collector | None = None
    """A pod of yours that gathers evidence on the node before a remedy, a ticket or an approval."""
    xids: dict[PositiveInt, Name] = {}
    """Gives an Xid another fault type, or `ignore`, as in `{109: ignore}`."""
    condition_sources: list[Source] = list(SOURCES)
    """The monitors whose node conditions count as faults."""
    cordoned_by_others: Literal["wait", "heal"] = "wait"
    """Whether to wait for a faulty node that somebody else has cordoned, or take it over and heal
    it. Their cordon stays afterwards."""
    machine_healing_template: dict[str, Any] | None = Field(default=None, exclude=True)
    """Tencent TKE names its runbook here. nodeward has its own, so the key is read and unused."""

    @model_validator(mode="after")
    def _names_are_unambiguous(self) -> Self:
        conditions = self.unhealthy_conditions or []
        for key, listed in (
            ("unhealthyConditions", [condition.type for condition in conditions]),
            ("runbooks", [runbook.name for runbook in self.runbooks]),
            ("checks, with verify.test,", [VERIFY_TEST, *(check.name for check in self.checks)]),
        ):
            if twice := sorted({name for name in listed if listed.count(name) > 1}):
                raise ValueError(f"{key} lists {', '.join(twice)} more than once")
        for condition in conditions:
            if condition.type in PLANNED:
                raise ValueError(
                    f"{condition.type} names planned work. Give your type another name"
                )
            if (name := condition.runbook) and name not in self._runbooks:
                raise ValueError(
                    f'{condition.type} names the runbook "{name}", which does not exist'
                    f"{did_you_mean(name, self._runbooks)}. Allowed: {', '.join(self._runbooks)}"
                )
            if (
                condition.scope == "gpu"
                and Step.RESET_GPU not in self.runbook(condition.type).steps
            ):
                raise ValueError(
                    f"{condition.type} has scope: gpu, but its runbook does not reset the GPU. "
                    "Set runbook: reset, or leave scope out"
                )
        if (isolate := self._runbooks[ISOLATE.name]) is not ISOLATE and not isolate.fatal:
            raise ValueError("the runbook named isolate must end in awaitRepair or replace")
        return self

    @model_validator(mode="after")
    def _faults_are_known(self) -> Self:
        for code, fault in self.xids.items():
            if code in APPLICATION_XIDS and fault != _IGNORE:
                raise ValueError(f"xids: {code} is an application's error, and is never a fault")
            known_fault(fault, [*self.conditions, _IGNORE])
        for fault in (fault for rule in self.drain.jobs for fault in rule.faults):
            known_fault(fault, self.conditions)
        for fault in (fault for check in self.checks for fault in check.after):
            known_fault(fault, [*self.conditions, Kind.ROLLOUT, Kind.TAKE_OUT, Kind.NOTICE])
        return self

    @cached_property
    def xid_overrides(self) -> dict[int, str]:
        return {code: "" if fault == _IGNORE else fault for code, fault in self.xids.items()}

    @cached_property
    def conditions(self) -> dict[str, Condition]:
        """The condition in force for every fault type that the policy knows, listed or not."""
        healed = [*DEFAULT_FAULTS] if self.unhealthy_conditions is None else []
        healed += [CHECK_FAILED] * bool(self.checks)
        unlisted = {
            name: Condition.model_validate({"type": name, "enableHealing": name in healed})
            for name in CATALOGUE
        }
        listed = {one.type: one for one in self.unhealthy_conditions or []}
        lost = listed.get(DEVICE_LOST, unlisted[DEVICE_LOST])
        if lost.acts and listed.get(ALLOCATABLE_LOW, lost).acts:
            # A policy that acts on a missing GPU does so however that is found.
            own: dict[str, Any] = {"type": FEWER_THAN_PEERS, "runbook": None, "matchers": []}
            unlisted[FEWER_THAN_PEERS] = lost.model_copy(update=own)
        return unlisted | listed

    @cached_property
    def gpu_faults(self) -> list[str]:
        return [one.type for one in self.unhealthy_conditions or [] if one.scope == "gpu"]

    @cached_property
    def checks_new_nodes(self) -> bool:
        return any(check.new_nodes for check in self.checks)

    @cached_property
    def topology_labels(self) -> list[str]:
        limited = {limits.label for limits in self.node_healing_policy.topology}
        return sorted(limited | {breaker.label for breaker in self.breaker.topology})

    def topology_of(self, labels: Mapping[str, str]) -> tuple[str, ...]:
        """The labels by which a node is in racks, zones or an NVLink domain."""
        domain = has_nvlink_domain(labels) and NVLINK_DOMAIN not in self.topology_labels
        return *self.topology_labels, *[NVLINK_DOMAIN] * domain

    @cached_property
    def topology_limits(self) -> list[TopologyLimits]:
        own = self.node_healing_policy.topology
        return own + [NVLINK_LIMITS] * all(one.label != NVLINK_DOMAIN for one in own)

    @cached_property
    def topology_breakers(self) -> list[TopologyBreaker]:
        own = self.breaker.topology
        return own + [NVLINK_BREAKER] * all(one.label != NVLINK_DOMAIN for one in own)

    @cached_property
    def takes_shortage_for_loss(self) -> bool:
        """Whether a node that offers only some of its GPUs has `GPUDeviceLost`."""
        is_listed = any(one.type == ALLOCATABLE_LOW for one in self.unhealthy_conditions or [])
        return not is_listed and self.condition(DEVICE_LOST).acts

    @property
    def steps(self) -> set[Step]:
        """Every step that this policy can run."""
        acted_on = [condition for condition in self.conditions.values() if condition.acts]
        runbooks = (self.runbook(condition.type) for condition in acted_on)
        steps = {step for runbook in runbooks for step in (*runbook.steps, *runbook.rungs)}
        if self.drain.when_blocked == "force" or any("forceDrain" in c.approve for c in acted_on):
            steps.add(Step.FORCE_DRAIN)
        modes = {self.drain.mode, *(r.mode for r in self.drain.jobs), *(c.drain for c in acted_on)}
        extras = {
            Step.CHECKPOINT: "checkpoint" in modes,
            Step.COLLECT: self.collector,
            Step.TEST: self.verify.test or self.checks,
            Step.FIND_GPU_PODS: self.gpu_faults,
        }
        return steps | {step for step, wanted in extras.items() if wanted}

    @cached_property
    def _runbooks(self) -> dict[str, Runbook]:
        return {runbook.name: runbook for runbook in (*BUILT_IN, *self.runbooks)}

    def condition(self, fault: str) -> Condition:
        """A fault type that only another policy defines is reported, and not healed."""
        known = self.conditions.get(fault) or (fault in PLANNED and self._planned[fault])
        return known or Condition.model_construct(type=fault, enable_healing=False)

    @cached_property
    def _planned(self) -> dict[str, Condition]:
        """Planned work ranks below every fault, unless a technician is waiting."""
        work = self.planned_work
        approve = self._always_approved() if work.approve is None else work.approve
        usual: dict[str, Any] = {"approve": approve, "drain": work.drain, "priority": -1}
        own = {Kind.TAKE_OUT: {"priority": 100}, Kind.CHECK: {"priority": -1}}
        own[Kind.NEW] = own[Kind.CHECK]
        return {
            kind: Condition.model_construct(type=kind, duration_time=0.0, **own.get(kind, usual))
            for kind in Kind
        }

    def _always_approved(self) -> list[str]:
        asked, unasked = set[str](), set[str]()
        for condition in (condition for condition in self.conditions.values() if condition.acts):
            runbook = self.runbook(condition.type)
            asked |= condition.needs_approval
            unasked |= {*runbook.steps, *runbook.rungs, Step.FORCE_DRAIN} - condition.needs_approval
        return sorted(asked - unasked)

    def named_runbook(self, name: str) -> Runbook | None:
        return self._runbooks.get(name)

    def runbook(self, fault: str, *, needs_reboot: bool = False) -> Runbook:
        """Planned work brings a runbook of its own, which takes the place of this one."""
        if fault in PLANNED:
            return REBOOT
        usual = CATALOGUE[fault].runbook if fault in CATALOGUE else ISOLATE
        if fault in self.gpu_faults and not usual.fatal:
            usual = RESET
        runbook = self._runbooks[self.condition(fault).runbook or usual.name]
        is_too_mild = needs_reboot and 0 < runbook.severity < HEAL.severity
        return self._runbooks[HEAL.name] if is_too_mild else runbook

    def drain_for(self, faults: Iterable[str]) -> DrainPlan:
        """The drain plan. Faults whose runbook does not drain are ignored."""
        draining = tuple(fault for fault in faults if self.runbook(fault).may_drain)
        if draining not in self._drain_plans:
            modes = {fault: self.condition(fault).drain for fault in draining}
            self._drain_plans[draining] = self.drain.for_faults(modes)
        return self._drain_plans[draining]

    @cached_property
    def _drain_plans(self) -> dict[tuple[str, ...], DrainPlan]:
        return {}

    def most_gpus_unasked(self, faults: Iterable[str]) -> int | None:
        """The largest impact that needs no approval. Of several faults, the strictest decides."""
        limits = (self.condition(fault).approve_above or self.approve_above for fault in faults)
        return min((limit.gpus for limit in limits if limit), default=None)


class Metadata(Section):
    # A manifest that was read back from a cluster carries labels, a UID and more.
    model_config = ConfigDict(extra="ignore")

    name: Name
    """The name of the policy, and of its pool in each cluster. No two policies may share one."""


class Policy(Section):
    api_version: Literal["nodeward.dev/v1", "node.healing.tke.cloud.tencent.com/v1"]
    """nodeward's own, or Tencent TKE's, whose manifests load unchanged."""
    kind: Literal["NodeHealer"]
    """Marks the document as a policy."""
    metadata: Metadata
    """Only `name` is read."""
    spec: Spec
    """Which nodes, which faults, and within which limits."""
    status: dict[str, Any] | None = Field(default=None, exclude=True)
    """What a manifest that was read back from a cluster carries. It is not used."""

    @property
    def name(self) -> str:
        return self.metadata.name
