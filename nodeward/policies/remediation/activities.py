"""The activities that a remediation starts, with their inputs and results."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from nodeward.faults.bundle import DiagnosticBundle
from nodeward.model.checks import VERIFY_TEST
from nodeward.model.fields import MINUTE
from nodeward.model.incidents import Question, Repair
from nodeward.model.nodes import Gpus
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import REMEDIES, Step
from nodeward.model.tickets import TicketStatus
from nodeward.policies.coordinator.gates import Clearance
from nodeward.policies.drain.jobs import DrainDeadlines, Job
from nodeward.policies.drain.one_gpu import OneGpu
from nodeward.policies.drain.pods import Pod, not_left_in_place
from nodeward.policies.machine import Activity
from nodeward.policies.matching.node_faults import Heeded
from nodeward.policies.messages import Answer, Request
from nodeward.policies.spec.checks import ActiveTest
from nodeward.policies.spec.drains import Drain, PodRule
from nodeward.policies.spec.policy import Collector


@dataclass(frozen=True, slots=True)
class Target:
    node: str
    uid: str
    incident: str
    boot_id: str
    deadline: float
    # Lets the workflow ignore what a step says after it has been replaced.
    plan: int
    # As `RemediationState.committed`.
    committed: bool = False
    leave_in_place: list[PodRule] = field(default_factory=list)
    # The UIDs of the evicted pods that the drain gave up waiting for.
    hung: list[str] = field(default_factory=list)
    # Only this GPU's pods must leave. It is never set for a step that ends the boot.
    one_gpu: OneGpu | None = None
    # As `Assignment.attempt`.
    attempt: int = 0
    # What the owners of jobs are told. Only a drain has it.
    cause: Reason | None = field(default=None, kw_only=True)
    # When the step's approval ends, if it needs one. Its activity may wait hours for a worker.
    approved_until: float = field(default=0.0, kw_only=True)
    # Planned work has become a repair, and the coordinator may not have heard of that yet.
    work_failed: bool = field(default=False, kw_only=True)
    # The faults that a fresh reading has shown gone, although their alerts still fire.
    gone: list[str] = field(default_factory=list, kw_only=True)

    def clearance_for(self, step: Step, metrics_trouble: str = "") -> Clearance:
        about = self.node, self.incident, step
        return Clearance(*about, self.committed, metrics_trouble, self.work_failed, (*self.gone,))

    def to_drain(self, pods: Iterable[Pod], rules: Drain) -> list[Pod]:
        others = not_left_in_place(pods, rules.leave_in_place)
        return self.one_gpu.pods_to_evict(others) if self.one_gpu else others

    def in_the_way(self, pods: Iterable[Pod]) -> list[Pod]:
        """The pods that must leave before a remedy."""
        others = not_left_in_place(pods, self.leave_in_place)
        if self.one_gpu:
            others = [*filter(self.one_gpu.may_be_held_by, others)]
        return [pod for pod in others if pod.must_leave and pod.uid not in self.hung]


class Result(StrEnum):
    DONE = "done"
    # Not now: give the permit back, and ask again.
    REFUSED = "refused"
    BOOTED = "booted"
    NOT_EMPTY = "not-empty"
    # The pods are evicted, but the kubelet is dead and cannot say that they have ended.
    STRANDED = "stranded"
    # Only evicted pods are left, whose processes the kubelet cannot end.
    HUNG = "hung"
    # Only jobs that are given time are left, and waiting for them needs no permit.
    PATIENT = "patient"
    # Going on would cost more than the engine may decide alone.
    TOO_COSTLY = "too-costly"
    FAILED = "failed"
    # A check has ended well, with a figure far below that of its peers.
    SLOW = "slow"
    # A service did not let the step see or act. That is no evidence of a fault.
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class Outcome:
    result: Result
    detail: str = ""
    at: float = 0.0
    boot_id: str = ""
    # The pods that a blocked drain could not move.
    pods: list[Pod] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)
    # The gangs that were sent back to their queues on the way, in words.
    requeued: list[str] = field(default_factory=list)
    # Why it was refused.
    reason: Reason | None = None
    # Whatever the result, the drain has evicted or requeued something, or the action may have run.
    disrupted: bool = False
    one_gpu: OneGpu | None = None
    # The fault that failed a verification, and those that fresh readings show to be gone.
    shown: str = ""
    gone: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class LocateInput:
    target: Target
    # The names by which the evidence knows the faulty GPU.
    gpus: list[str]


@dataclass(frozen=True, slots=True)
class DrainInput:
    target: Target
    deadlines: DrainDeadlines
    # A person has agreed to evict these jobs, knowing that each is on its last retry.
    last_retries: list[str]
    # How long the node must have been NotReady, and the drain have waited, to give up on it.
    dead_after: float
    # How long after its grace period an evicted pod counts as hung.
    hung_after: float = 5 * MINUTE
    # A try that starts later, such as after a crash, must not begin before a new reading.
    begin_by: float = 0.0


@dataclass(frozen=True, slots=True)
class ForceInput:
    target: Target
    pods: list[Pod]
    # As `DrainInput.begin_by`.
    begin_by: float = 0.0


@dataclass(frozen=True, slots=True)
class JobsInput:
    target: Target
    deadlines: DrainDeadlines


@dataclass(frozen=True, slots=True)
class CollectInput:
    node: str
    faults: list[str]
    gpus: list[str]
    # The readings that matter are those around this time.
    around: float
    collector: Collector | None = None
    # Names this run of the collector, and says when it must end.
    key: str = ""
    until: float = 0.0


@dataclass(frozen=True, slots=True)
class RemedyInput:
    target: Target
    # Names this try, so that a step which is run again does not act again.
    key: str
    began: float
    gpus: list[str]


@dataclass(frozen=True, slots=True)
class ActionInput:
    target: Target
    action: Step
    faults: list[str]
    gpus: list[str]
    is_rung: bool = False
    # The node has just booted, and must be Ready first.
    after_boot: bool = False
    # As `RebootInput.stranded`.
    stranded: bool = False


@dataclass(frozen=True, slots=True)
class TestInput:
    target: Target
    key: str
    test: ActiveTest
    gpus: Gpus
    check: str = VERIFY_TEST
    slow_percent: int = 0
    # It ends when a job waits for the node.
    gives_way: bool = False
    # The node was not drained.
    beside_pods: bool = False


@dataclass(frozen=True, slots=True)
class RebootInput:
    target: Target
    remedy: Step
    attempt: int
    timeout: float
    # The kubelet is dead, so pods that are evicted and cannot be seen to end do not count.
    stranded: bool
    # The actions that it applies. A boot from before their end does not count as this remedy.
    applies: list[Step] = field(default_factory=list)
    # A reset may have made the workflow forget this remedy, and go past its boot to an action.
    may_be_forgotten: bool = False
    # As `RemediationState.may_power_on`.
    may_power_on: bool = False

    @property
    def rung(self) -> int:
        return REMEDIES.index(self.remedy)


@dataclass(frozen=True, slots=True)
class AwaitBootInput:
    target: Target
    remedy: Step
    sent_at: float
    # What went wrong with the request, if anything did. It may have worked all the same.
    trouble: str
    # As in `Assignment`.
    is_one_of_many: bool = False

    def reason(self, trouble: str) -> Reason:
        if self.remedy is Step.REPLACE:
            return Reason("AwaitingDeletion", until=self.target.deadline, detail=trouble)
        return Reason("AwaitingBoot", until=self.target.deadline, detail=trouble)


@dataclass(frozen=True, slots=True)
class VerifyInput:
    target: Target
    gpus: Gpus | None
    faults: list[str]
    seen_otherwise: list[str]
    repair: Repair
    stable_for: float
    conditions: list[str]
    xids: dict[int, str]
    # A GPU was lost at this time, so the count on record may be from after that.
    lost_at: float = 0.0
    heeded: Heeded = field(default_factory=Heeded)
    # The boot on which the node was cordoned.
    first_boot: str = ""
    # The repair was only a restart of the device plugin, which then offers a sick GPU again.
    plugin_restarted: bool = False
    # Check nothing, and only ask whether Prometheus answers, or wait until it does.
    prometheus: Literal["", "ask", "await"] = ""
    # When each fault began.
    raised_at: dict[str, float] = field(default_factory=dict)
    # The policy has `verify.gpus`, so the node's peers have no say.
    count_is_given: bool = False


@dataclass(frozen=True, slots=True)
class UncordonInput:
    target: Target
    gpus: Gpus | None
    # A person has taken responsibility, so the node's health is not looked at.
    forced: bool
    # A workflow that was ended may have left its test pod behind.
    may_have_pods: bool = False


@dataclass(frozen=True, slots=True)
class Watch:
    ref: str
    known: TicketStatus
    # What is known to be wrong with the tracker, so that only a change is reported.
    trouble: str = ""


@dataclass(frozen=True, slots=True)
class TicketChange:
    status: TicketStatus
    trouble: str = ""
    # The last look that found it as it was known, if there was one. It changed after that.
    unchanged_at: float = 0.0


@dataclass(frozen=True, slots=True)
class StepWaits:
    """A running step's signal."""

    plan: int
    reason: Reason
    activity: str = ""


DRAIN = Activity("drain", DrainInput, Outcome)
FORCE_DRAIN = Activity("forceDrain", ForceInput, Outcome)
FIND_GPU_PODS = Activity("findGpuPods", LocateInput, Outcome)
LIST_JOBS = Activity("listJobs", JobsInput, Outcome)
AWAIT_JOBS = Activity("awaitJobs", JobsInput, Outcome)
READ_AGAIN = Activity("readAgain", list[Question], Outcome, 30, 0, must_finish=True)
COLLECT = Activity("collectEvidence", CollectInput, DiagnosticBundle)
RESTART_PLUGIN = Activity("restartDevicePlugin", RemedyInput, Outcome)
RESET_GPU = Activity("resetGpu", RemedyInput, Outcome)
RUN_ACTION = Activity("runAction", ActionInput, Outcome, must_finish=True)
REBOOT = Activity("reboot", RebootInput, Outcome, must_finish=True)
AWAIT_BOOT = Activity("awaitBoot", AwaitBootInput, Outcome)
WITHDRAW_REBOOT = Activity("withdrawReboot", Target, Outcome, must_finish=True)
CLEAN_UP = Activity("cleanUp", Target, Outcome, must_finish=True)
VERIFY = Activity("verify", VerifyInput, Outcome)
TEST = Activity("testNode", TestInput, Outcome)
UNCORDON = Activity("uncordon", UncordonInput, Outcome, must_finish=True)

DISRUPTIVE = (DRAIN.name, FORCE_DRAIN.name, RESTART_PLUGIN.name, RESET_GPU.name, RUN_ACTION.name)

WATCH_TICKET = Activity("watchTicket", Watch, TicketChange)
SILENCE = Activity("silence", str, str, 5 * MINUTE)
END_SILENCE = Activity("endSilence", str, str, 5 * MINUTE)
REPORT_REPAIR = Activity("reportRepair", Request, Answer, MINUTE)
# A person is waiting, and a command must not be given twice.
PASS_ON = Activity("passOnCommand", Request, Answer, 20, attempts=1, must_finish=True)
