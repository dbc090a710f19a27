"""What only some schedulers can do. A call that fails raises ServiceError."""

from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Literal, Protocol, runtime_checkable

from nodeward.model.checks import CheckResult
from nodeward.model.nodes import Gpus, Node
from nodeward.model.owners import Owner
from nodeward.model.reasons import Reason
from nodeward.policies.drain.budgets import KnownBudgets
from nodeward.policies.drain.one_gpu import Usage
from nodeward.policies.drain.pods import Pod


@dataclass(frozen=True, slots=True)
class TaskPod:
    """A program to run once on a held node."""

    kind: Literal["test", "collect", "reset", "action"]
    # The same key finds the same run again, after a crash.
    key: str
    until: float
    # The operator's own pod; or the vendor's diagnostic from this image; or the GPU to reset.
    template: str = ""
    image: str = ""
    level: int = 0
    gpu: str = ""
    # What a test is to be given.
    gpus: Gpus = field(default_factory=Gpus)
    # For an action: more arguments, and whether a kubelet must not run it again after a boot.
    args: tuple[str, ...] = ()
    this_boot_only: bool = False
    may_start: bool = True
    # The node was not drained, and its pods must stay.
    beside_pods: bool = False


@dataclass(frozen=True, slots=True)
class Run:
    """A program's state. Only one that has `ended` says anything about the hardware.

    `stalled`: it cannot start, which may pass. `broken`: it will never start. `stopped`: the
    kubelet or a person ended it. `overdue`: it ran until its time was up. Only an action can be
    `refused` (no pod was made) or `absent` (it has no pod, and may not start one).
    """

    state: Literal[
        "waiting",
        "stalled",
        "broken",
        "running",
        "stopped",
        "overdue",
        "ended",
        "refused",
        "absent",
    ]
    detail: str = ""
    exit_code: int = 0
    output: str = ""
    # Tells one version of a program that has ended well from another.
    program: str = field(default="", compare=False)


class NodeOperations(Protocol):
    """Work on a node, short of a reboot."""

    async def run(self, node: Node, task_pod: TaskPod) -> Run:
        """Start the task pod unless it exists, and return its state."""

    async def check_template(self, name: str) -> list[str]:
        """What would stop a task pod from being made from this template."""

    async def restart_plugin(self, node: Node, since: float) -> Run:
        """Restart the device plugin, unless it has started after `since`."""

    async def plugin_state(self, node: Node) -> Run:
        """How far the device plugin's new pod has come."""

    async def claimed_gpus(self, node: Node, pods: Sequence[Pod]) -> Usage | Reason | None:
        """Which GPUs these pods have claimed, or why that is unknown. None: it has no DRA."""

    async def stand_down(self, node: Node, until: float) -> list[str]:
        """Stop the agents that keep the GPUs open. Returns those that still run."""

    async def clean_up(self, name: str) -> list[str]:
        """Delete the task pods and restore the agents. Returns what was undone."""

    async def unshield(self, name: str) -> bool:
        """Let autoscalers remove the held node again. False: it was not protected."""


class Checks(Protocol):
    async def record(self, node: Node, result: CheckResult) -> None:
        """Keep the result on the node, in the place of that check's last one."""

    async def job_waiting_for(self, node: Node) -> str:
        """The name of a job that has no node yet and could run on this one, or nothing."""


class Requeue(Enum):
    # The job ends by eviction of its pods, or they are already evicted.
    EVICT = auto()
    # Its own controller restarts it as a whole when one pod is evicted.
    BY_EVICTION = auto()
    DONE = auto()
    BLOCKED = auto()
    LAST_RETRY = auto()


class Gangs(Protocol):
    """Jobs of many pods."""

    # Whether the cluster has a gang scheduler, and who is called when that changes.
    can_requeue: bool
    listeners: list[Callable[[], None]]

    async def sized(self, pods: Sequence[Pod]) -> list[Pod]:
        """The same pods, each with its gang's GPU and node counts."""

    async def ask_checkpoint(self, pod: Pod, request: str, deadline: float) -> str:
        """Returns what forbids that, or nothing."""

    async def requeue(
        self, pod: Pod, incident: str, say: Callable[[str], None]
    ) -> tuple[Requeue, str]:
        """Send this pod's whole gang back to its queue, once however often it is asked."""

    def suspended(self) -> list[tuple[str, float]]:
        """The incidents that have a workload deactivated, each with the time that ends."""

    async def reactivate(self, incident: str) -> list[str]:
        """Returns the workloads that were reactivated."""


class Owners(Protocol):
    """Where the owners of jobs read what has happened to them."""

    async def top_owner(self, namespace: str, owner: Owner) -> Owner:
        """The object that the user knows the job by."""

    async def write(self, namespace: str, about: Owner, key: str, event: str, text: str) -> None:
        """It does nothing if the event with this key has been written before."""

    async def has_event(self, namespace: str, about: Owner, key: str) -> bool: ...

    async def destination(self, namespace: str) -> str:
        """The name of the place in which the namespace asks to be told. A tenant has written it."""

    async def check_destinations(self) -> list[str]: ...


@dataclass(frozen=True, slots=True)
class Extras:
    operations: NodeOperations | None = None
    gangs: Gangs | None = None
    # Keeps the disruption budgets up to date, until it is cancelled.
    follow_budgets: Callable[[KnownBudgets], Awaitable[None]] | None = None
    # Each worker runs this for as long as it lives.
    background: Callable[[], Coroutine[None, None, None]] | None = None
    checks: Checks | None = None
    owners: Owners | None = None


@runtime_checkable
class _HasExtras(Protocol):
    extras: Extras


def extras_of(scheduler: object) -> Extras:
    return scheduler.extras if isinstance(scheduler, _HasExtras) else Extras()
