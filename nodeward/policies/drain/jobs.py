"""What a drain would cost, and which jobs it waits for."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from nodeward.faults.gpus import DEVICE_LOST
from nodeward.model.incidents import Evidence
from nodeward.model.wording import counted, listing, moment
from nodeward.policies.drain.pods import Pod, mode_of
from nodeward.policies.matching.node_faults import SHORTAGE
from nodeward.policies.spec.drains import DrainPlan

# After one of these, no process that had the GPU open can go on.
_DEADLY_XIDS = ("48", "79", "95", "140")


@dataclass(frozen=True, slots=True)
class Job:
    name: str
    # Its first few pods on the node, how many there are, and the GPUs that they hold.
    named: list[str]
    pods: int
    gpus: int
    # What the whole gang holds, here and elsewhere.
    all_gpus: int = 0
    nodes: int = 1
    broken: bool = False
    # It is left to finish until then.
    spared_until: float = 0.0

    def __str__(self) -> str:
        more = f" and {self.pods - len(self.named)} more" if self.pods > len(self.named) else ""
        text = f"{self.name}: {counted(self.gpus, 'GPU')} here, in {listing(self.named)}{more}"
        if self.nodes > 1:
            text += f". Its gang holds {counted(self.all_gpus, 'GPU')} on {self.nodes} nodes"
        if self.broken:
            return f"{text}. The fault has already broken it"
        if self.spared_until:
            return f"{text}. It may finish until {moment(self.spared_until)}"
        return text


@dataclass(frozen=True, slots=True)
class Damage:
    """What is known of the harm that the fault itself has done."""

    since: float = 0.0
    # When one of the node's `gpus` GPUs died, if one has.
    died_at: float = 0.0
    gpus: int = 0

    def has_broken(self, pods: Sequence[Pod]) -> bool:
        """In doubt, a job is healthy. `pods` are one group of `by_gang`."""
        if not (self.since and any(pod.gpus for pod in pods)):
            return False
        # Only a job that held every GPU is certain to have held the dead one.
        held = sum(pod.gpus for pod in pods if pod.must_leave and 0 < pod.created < self.died_at)
        # A gang that has started a pod since the crash has recovered from it.
        started = max((pod.created for pod in pods if pod.must_leave), default=0.0)
        crashed = any(pod.crashed_at >= max(self.since, started) for pod in pods)
        return 0 < self.gpus <= held or crashed


def damage_of(due: Sequence[Evidence], not_due: Sequence[Evidence], gpus: int) -> Damage:
    # A person who asks for a heal says nothing about the jobs.
    seen = [e for e in (*due, *not_due) if not e.by]
    # A GPU that has only stopped reporting may be back in a moment, and one that is only no longer
    # offered may still run its job.
    lost = [e for e in due if e.fault == DEVICE_LOST and not e.key.startswith(SHORTAGE)]
    deaths = (e.since for e in seen if e.xid in _DEADLY_XIDS or e in lost)
    return Damage(min((e.since for e in seen), default=0.0), min(deaths, default=0.0), gpus)


@dataclass(frozen=True, slots=True)
class DrainDeadlines:
    """How long one drain waits for which pods."""

    rules: DrainPlan = field(default_factory=DrainPlan)
    damage: Damage = Damage()
    # When the node was first due to be drained, and when checkpoints were asked for.
    began: float = 0.0
    asked_at: float = 0.0
    # Names this drain in a request for a checkpoint.
    request: str = ""
    # A person has seen the jobs as they were at this time, so no later deadline may end one.
    as_of: float = 0.0

    def spares(self, pods: Sequence[Pod], now: float) -> dict[str, float]:
        """The UID of each pod that is still left alone, with its deadline."""
        spared: dict[str, float] = {}
        idle, finishing_until = [], 0.0
        for its in by_gang(pods):
            if self.damage.has_broken(its):
                continue
            for pod in (pod for pod in its if pod.must_leave and not pod.terminating):
                mode, within = mode_of(pod, self.rules)
                if mode is None:
                    idle.append(pod.uid)
                elif mode == "finish" and self.began + within > self.as_of:
                    spared[pod.uid] = self.began + within
                    finishing_until = max(finishing_until, self.began + within)
                elif self.wants_checkpoint(pod) and (self.asked_at or now) + within > now:
                    spared[pod.uid] = (self.asked_at or now) + within
            # A gang's launcher holds no GPU, and evicting it would end the workers too.
            if its[0].gang and (last := max(spared.get(pod.uid, 0.0) for pod in its)):
                spared = {pod.uid: last for pod in its if pod.must_leave} | spared
        # Evicting a service hours before the rest would spend the budget at the wrong time.
        return dict.fromkeys(idle if finishing_until else (), finishing_until) | spared

    def wants_checkpoint(self, pod: Pod) -> bool:
        return mode_of(pod, self.rules)[0] == "checkpoint" and pod.checkpoint_done != self.request


def by_gang(pods: Iterable[Pod]) -> list[list[Pod]]:
    """The pods that fail together: those of each gang, and every other pod on its own."""
    groups: defaultdict[str, list[Pod]] = defaultdict(list)
    for pod in pods:
        if not pod.belongs_to_node:
            groups[pod.job if pod.gang else pod.uid].append(pod)
    return list(groups.values())


def jobs_of(pods: Sequence[Pod], deadlines: DrainDeadlines) -> list[Job]:
    """The jobs that these pods belong to, the largest first."""
    named: defaultdict[tuple[str, bool], list[Pod]] = defaultdict(list)
    for group in by_gang(pods):
        first, broken = group[0], deadlines.damage.has_broken(group)
        # A broken pod is listed apart from its independent siblings.
        name = str(first) if broken and not first.gang else first.job
        for pod in (pod for pod in group if pod.must_leave and not pod.terminating):
            named[name, broken].append(pod)
    jobs, spared = [], deadlines.spares(pods, deadlines.as_of)
    for (name, broken), its in named.items():
        gpus = sum(pod.gpus for pod in its)
        finishing = (
            0.0 if deadlines.wants_checkpoint(pod) else spared.get(pod.uid, 0.0) for pod in its
        )
        jobs.append(
            Job(
                name,
                [pod.name for pod in its[:3]],
                len(its),
                gpus,
                max(gpus, *(pod.job_gpus for pod in its)),
                max(1, *(pod.job_nodes for pod in its)),
                broken,
                min(finishing),
            )
        )
    return sorted(jobs, key=lambda job: (-job.all_gpus, job.name))


def gpus_at_stake(jobs: Iterable[Job]) -> int:
    """What evicting now would stall. A job that is broken or left to finish loses nothing."""
    return sum(job.all_gpus for job in jobs if not (job.broken or job.spared_until))
