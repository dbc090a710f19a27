"""What a drain does with each pod."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from nodeward.policies.spec.drains import Drain, DrainPlan, Mode


@dataclass(frozen=True, slots=True)
class Pod:
    namespace: str
    name: str
    uid: str
    owned: bool = True
    # DaemonSet pods, mirror pods and the engine's own reboot pod.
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
    # The name of its gang, within its namespace.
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

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def must_leave(self) -> bool:
        return not (self.belongs_to_node or self.finished)

    @property
    def job(self) -> str:
        return f"{self.namespace}/{self.gang or self.owner or self.name}"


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
