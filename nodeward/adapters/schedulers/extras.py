"""What only some schedulers can do. A call that fails raises ServiceError."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Literal, Protocol, runtime_checkable

from nodeward.model.nodes import Gpus, Node
from nodeward.policies.drain.pods import Pod


@dataclass(frozen=True, slots=True)
class TaskPod:
    """A program to run once on a held node."""

    kind: Literal["test", "collect", "reset"]
    # The same key finds the same run again, after a crash.
    key: str
    until: float
    # The operator's own pod; or `dcgmi diag` from this image; or the GPU to reset.
    template: str = ""
    image: str = ""
    level: int = 0
    gpu: str = ""
    # What a test is to be given.
    gpus: Gpus = field(default_factory=Gpus)


@dataclass(frozen=True, slots=True)
class Run:
    """`broken` never got as far as the program, which says nothing of the hardware."""

    state: Literal["waiting", "ended", "broken"]
    detail: str = ""
    exit_code: int = 0
    output: str = ""


class NodeOperations(Protocol):
    """Work on a node, short of a reboot."""

    async def run(self, node: Node, task_pod: TaskPod) -> Run:
        """Start the chore unless it has been started, and tell how it stands."""

    async def restart_plugin(self, node: Node, since: float) -> Run:
        """Restart the device plugin, unless it has started after `since`."""

    async def stand_down(self, node: Node, until: float) -> list[str]:
        """Send away the agents that keep the GPUs open. Returns those that are still there."""

    async def clean_up(self, name: str) -> list[str]:
        """Undo all of that. Returns what there was to undo."""

    async def unshield(self, name: str) -> bool:
        """Let autoscalers remove the held node again. False: nothing was keeping them from it."""


class Requeue(Enum):
    # Evicting its pods is the way to end it, or somebody has done so.
    EVICT = auto()
    # Its own controller restarts it as a whole when one pod is evicted.
    BY_EVICTION = auto()
    DONE = auto()
    BLOCKED = auto()
    LAST_RETRY = auto()


class Gangs(Protocol):
    """Jobs of many pods."""

    # Whether the cluster had a gang scheduler when the engine started.
    can_requeue: bool

    async def sized(self, pods: Sequence[Pod]) -> list[Pod]:
        """The same pods, each with what its whole gang holds."""

    async def ask_checkpoint(self, pod: Pod, request: str, deadline: float) -> str:
        """Returns what forbids that, or nothing."""

    async def requeue(
        self, pod: Pod, incident: str, say: Callable[[str], None]
    ) -> tuple[Requeue, str]:
        """Send this pod's whole gang back to its queue, once however often it is asked."""

    def suspended(self) -> list[tuple[str, float]]:
        """The incidents that have a workload deactivated, each with the time that ends."""

    async def reactivate(self, incident: str) -> list[str]:
        """Returns the workloads that there were."""


@dataclass(frozen=True, slots=True)
class Extras:
    operations: NodeOperations | None = None
    gangs: Gangs | None = None


@runtime_checkable
class _HasExtras(Protocol):
    extras: Extras


def extras_of(scheduler: object) -> Extras:
    return scheduler.extras if isinstance(scheduler, _HasExtras) else Extras()
