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
from nodeward.faults.gpus import DEVICE_LOST, NEEDS_RESET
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
from nodeward.policies.spec.unhealthy import Approvable, Condition
from nodeward.policies.spec.windows import Window

_IGNORE = "ignore"


class RepeatOffender(Section):
    incidents: int = Field(default=3, ge=2)
    """A node gets a ticket instead of a reboot when it reaches this many incidents. `repaired`
    resets the count."""
    within: Duration = 7 * DAY
    """How far back incidents count. Only those that got a permit count."""


class Flapping(Section):
    times: int = Field(default=5, ge=2, le=100)
    """A fault that clears this many times before nodeward acts becomes `FaultFlapping`."""
    within: Duration = 6 * HOUR
    """How far back those times count."""


class Timeouts(Section):
    cordon: Duration = Field(default=5 * MINUTE, gt=0)
    """Raise an alarm if a faulty node stays uncordoned this long."""
    drain: Duration = Field(default=30 * MINUTE, gt=0)
    """How long a drain may take before `drain.whenBlocked` applies."""
    dead_kubelet: Duration = Field(default=5 * MINUTE, gt=0)
    """After this, a NotReady node whose pods are all evicted is power-cycled or replaced, or else
    gets a ticket. It also limits `drain.hungPods`, up to half of `timeouts.drain`."""
    reset_gpu: Duration = Field(default=5 * MINUTE, gt=0)
    """How long a GPU reset or a device plugin restart may take before the ladder's next rung."""
    reboot: Duration = Field(default=20 * MINUTE, gt=0)
    """How long a reboot, a power cycle or a replacement may take before the next rung."""
    verify: Duration = Field(default=15 * MINUTE, gt=0)
    """How long verification may take before the next rung. A `stableFor` period that has started
    may finish."""
    join: Duration = Field(default=HOUR, gt=0)
    """A new node fails its check if it is not Ready with its GPUs in this time."""
    approval: Duration = Field(default=4 * HOUR, gt=0)
    """An unanswered request becomes a ticket after this time. An approval expires after it too."""
    reminder: Duration = Field(default=DAY, gt=0)
    """How often a waiting node's ticket is updated. A node that queues this long raises an
    alarm."""


class Verify(Section):
    stable_for: Duration = 2 * MINUTE
    """How long all checks must pass before the release."""
    gpus: int | None = Field(default=None, ge=0)
    """The allocatable GPUs that each node must have, or 0 for none. Default: learned from the
    node's labels and history."""
    test: ActiveTest | None = None
    """A test pod that runs after the other checks pass."""


class Collector(Section):
    pod_template: Name
    """A PodTemplate in nodeward's namespace. The end of its output is stored, so print no
    secrets."""
    timeout: Duration = Field(default=3 * MINUTE, gt=0)
    """How long it may delay the next step. If it fails, the heal continues."""


class Spec(Section):
    node_selector: NodeSelector
    """Selects the pool's nodes. It must not be empty."""
    dry_run: bool = False
    """Only plan and report. No node is changed, and no ticket is opened."""
    unhealthy_conditions: list[Condition] | None = None
    """The faults to act on. Other types are only reported. Default: the 12 basic GPU fault
    types."""
    runbooks: list[Runbook] = []
    """Your own runbooks."""
    node_healing_policy: Budgets = Budgets()
    """The pool's budgets. A limit of 0 allows nothing."""
    breaker: Breaker = Breaker()
    """Stops new cordons and permits when too many nodes fail, until `nodeward resume`."""
    maintenance_windows: list[Window] = []
    """When drains and remedies may start. A heal may run past the window's end. Default: always."""
    outside_windows: Literal["wait", "drain"] = "wait"
    """With `drain`, a faulty node is drained at any time. Only its remedy waits for a window."""
    planned_work: PlannedWork = PlannedWork()
    """Settings for rollouts and cloud maintenance."""
    repeat_offender: RepeatOffender = RepeatOffender()
    """Stops rebooting a node that fails too often."""
    flapping: Flapping = Flapping()
    """Detects short faults that keep coming back."""
    timeouts: Timeouts = Timeouts()
    """How long each step may take."""
    drain: Drain = Drain()
    """How jobs leave a node."""
    approve: list[Approvable] = []
    """The steps that need approval for every fault, beside each fault's own."""
    approve_above: Impact | None = None
    """Ask a person before a drain ends jobs that hold many GPUs."""
    verify: Verify = Verify()
    """What a node must show before it is released."""
    checks: list[Check] = []
    """Active checks, on Kubernetes only. They turn on healing of `CheckFailed`, unless
    `unhealthyConditions` lists it."""
    max_periodic_checks: Share = "2%"
    """The most nodes (rounded up) in periodic checks at once."""
    collector: Collector | None = None
    """Your pod that collects evidence on the node before a remedy, a ticket or an approval."""
    xids: dict[PositiveInt, Name] = {}
    """Maps an Xid to a fault type or `ignore`: `{109: ignore}`."""
    condition_sources: list[Source] = list(SOURCES)
    """The monitors whose node conditions count as faults."""
    cordoned_by_others: Literal["wait", "heal"] = "wait"
    """`heal` takes over a faulty node that somebody else has cordoned. Their cordon stays
    afterwards."""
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
        return {
            name: one.model_copy(update={"approve": sorted({*one.approve, *self.approve})})
            for name, one in (unlisted | listed).items()
        }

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

    def runbook_for_a_reset(self, fault: str) -> Runbook:
        """Where a reset is said to be enough. The policy's own choices and approvals come first."""
        own, reset = self.condition(fault), self.condition(NEEDS_RESET)
        usual, milder = self.runbook(fault), self.runbook(NEEDS_RESET)
        is_open = usual == HEAL and not own.runbook and reset.needs_approval <= own.needs_approval
        return milder if is_open and reset.acts and Step.RESET_GPU in milder.steps else usual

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
    """A unique name for the policy, and for its pool in each cluster."""


class Policy(Section):
    api_version: Literal["nodeward.dev/v1", "node.healing.tke.cloud.tencent.com/v1"]
    """The second value lets Tencent TKE's manifests load unchanged."""
    kind: Literal["NodeHealer"]
    """The document type."""
    metadata: Metadata
    """Only `name` is read."""
    spec: Spec
    """The policy's settings."""
    status: dict[str, Any] | None = Field(default=None, exclude=True)
    """What a manifest that was read back from a cluster carries. It is not used."""

    @property
    def name(self) -> str:
        return self.metadata.name
