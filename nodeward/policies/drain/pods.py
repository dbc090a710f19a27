"""What a drain does with each pod."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from nodeward.model.nodes import Node
from nodeward.model.owners import Owner
from nodeward.policies.spec.drains import Drain, DrainPlan, Mode, PodRule


@dataclass(frozen=True, slots=True)
class Pod:
    namespace: str
    name: str
    uid: str
    owned: bool = True
    # DaemonSet pods and other agents, mirror pods, and the engine's own pods.
    belongs_to_node: bool = False
    finished: bool = False
    terminating: bool = False
    has_empty_dir: bool = False
    # Its controller, as kind/name.
    owner: str = ""
    gpus: int = 0
    # What a drain's modes select it by.
    labels: Mapping[str, str] = field(default_factory=dict)
    # Where the scheduler knows it at once: the GPUs and the nodes of the whole job.
    job_gpus: int = 0
    job_nodes: int = 0
    # The name of its gang, within its namespace. Empty unless a gang is declared.
    gang: str = ""
    # It asks for devices through DRA, so `gpus` may be too low.
    claims_devices: bool = False
    # A replica of a service never finishes, and has no work to lose.
    serves: bool = False
    # Its scheduler moves no job, so short of force it can only be waited for.
    immovable: bool = False
    created: float = 0.0
    # When a container of it last ended in an error, if it has not recovered since.
    crashed_at: float = 0.0
    # The last request for a checkpoint that it was sent, and the last that it has answered.
    checkpoint_asked: str = ""
    checkpoint_done: str = ""
    # What a disruption budget goes by.
    pending: bool = False
    ready: bool = False
    # For a pod that is terminating, where the scheduler says: when it was evicted, the seconds
    # that it has to shut down, and when they end.
    evicted_at: float = 0.0
    grace: float = 0.0
    grace_ends: float = 0.0
    # The same as `owner`, in full.
    controller: Owner | None = None

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def must_leave(self) -> bool:
        return not (self.belongs_to_node or self.finished)

    @property
    def terminating_since(self) -> float:
        return self.grace_ends - self.grace

    @property
    def holds_gpus(self) -> bool:
        return self.must_leave and bool(self.gpus or self.claims_devices)

    @property
    def job(self) -> str:
        return f"{self.namespace}/{self.gang or self.owner or self.name}"


def not_left_in_place(pods: Iterable[Pod], rules: Sequence[PodRule]) -> list[Pod]:
    """A pod that is shutting down is waited for, whatever the rules say."""
    return [
        pod
        for pod in pods
        if pod.terminating or not any(rule.covers(pod.namespace, pod.labels) for rule in rules)
    ]


def is_hung(pod: Pod, node: Node, after: float, now: float) -> bool:
    """A process that hangs in the GPU's driver outlives SIGKILL, and only a boot ends it."""
    # A kubelet that was out of touch begins the grace period when it is back.
    back_at = node.ready_since if node.ready_since <= now else 0.0
    return node.ready and 0 < pod.grace_ends < now - after and back_at + pod.grace < now


class Verdict(Enum):
    STAYS = auto()
    EVICT = auto()
    WAIT = auto()


def judge_pod(pod: Pod, rules: Drain) -> tuple[Verdict, str]:
    """The verdict, and for a pod that is waited for, why."""
    if not pod.must_leave:
        return Verdict.STAYS, ""
    if pod.terminating:
        return Verdict.WAIT, f"pod {pod} is shutting down"
    if not pod.owned and rules.pods_without_owner == "wait":
        return Verdict.WAIT, f"pod {pod} has no owner to recreate it (drain.podsWithoutOwner: wait)"
    if pod.has_empty_dir and rules.pods_with_empty_dir == "wait":
        return Verdict.WAIT, f"pod {pod} would lose its emptyDir (drain.podsWithEmptyDir: wait)"
    return Verdict.EVICT, ""


def mode_of(pod: Pod, rules: DrainPlan) -> tuple[Mode | None, float]:
    """How the pod is to leave, and how long it is given. None: whenever the jobs beside it do."""
    mode, within, by_rule = rules.mode_for(pod.namespace, pod.labels)
    if mode == "evict" and pod.immovable and rules.when_blocked != "force":
        return "finish", rules.finish_within
    if pod.serves and not by_rule and mode != "evict":
        return None, 0.0
    return mode, within
