"""The job that a cordoned node is running, and stand-ins for the activities that drain it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf
from typing import Any

from nodeward.model.runbooks import Step
from nodeward.policies.drain.jobs import jobs_of
from nodeward.policies.drain.pods import Pod
from nodeward.policies.machine import Activity
from nodeward.policies.remediation import activities
from nodeward.policies.remediation.activities import (
    DrainInput,
    ForceInput,
    JobsInput,
    Outcome,
    Result,
    Target,
)
from nodeward.rehearsal.assumptions import Assumptions
from nodeward.rehearsal.clock import TICK, Clock
from nodeward.rehearsal.machines import Machines
from nodeward.rehearsal.workflow import StandIn, Until


@dataclass(slots=True)
class _Job:
    """One pod, which holds all of the node's GPUs."""

    pod: Pod
    ends_at: float
    protected: bool
    checkpointed_at: float = inf


class SimulatedJobs:
    def __init__(
        self,
        clock: Clock,
        assumed: Assumptions,
        machines: Machines,
        refusal: Callable[[Target, Step], Outcome | None],
    ) -> None:
        self._clock, self._assumed, self._machines = clock, assumed, machines
        self._refusal = refusal
        self._by_incident: dict[str, _Job] = {}
        self.stand_ins: dict[Activity[Any], StandIn] = {
            activities.LIST_JOBS: self._list,
            activities.AWAIT_JOBS: self._await,
            activities.DRAIN: self._drain,
            activities.FORCE_DRAIN: self._force,
        }

    def pods(self, target: Target) -> list[Pod]:
        job, now = self._job(target), self._clock.now
        if job.checkpointed_at <= now:
            job.pod = replace(job.pod, checkpoint_done=job.pod.checkpoint_asked)
        return [job.pod] if now < job.ends_at else []

    async def _list(self, asked: JobsInput) -> Outcome:
        return Outcome(Result.DONE, jobs=jobs_of(self.pods(asked.target), asked.deadlines))

    async def _await(self, asked: JobsInput) -> Outcome:
        job, now = self._job(asked.target), self._clock.now
        spared = asked.deadlines.spares(self.pods(asked.target), now)
        checkpointed_at = job.checkpointed_at if job.checkpointed_at > now else inf
        await Until(min(job.ends_at, checkpointed_at, spared.get(job.pod.uid, now)) + TICK)
        return Outcome(Result.DONE)

    async def _drain(self, asked: DrainInput) -> Outcome:
        target, deadlines, now = asked.target, asked.deadlines, self._clock.now
        job, pods = self._job(target), self.pods(target)
        if pods and (refusal := self._refusal(target, Step.DRAIN)):
            return refusal
        if deadlines.spares(pods, now):
            if (
                deadlines.wants_checkpoint(job.pod)
                and job.pod.checkpoint_asked != deadlines.request
            ):
                takes = self._machines.time_for(
                    target.node, "checkpoint", self._assumed.checkpoint_time
                )
                job.pod = replace(job.pod, checkpoint_asked=deadlines.request)
                job.checkpointed_at = now + takes
            return Outcome(Result.PATIENT)
        if not job.protected:
            self._evict(target)
        await Until(min(job.ends_at, target.deadline))
        if not self.pods(target):
            return Outcome(Result.DONE, "Drained.", disrupted=job.pod.terminating)
        if job.pod.terminating:
            return Outcome(Result.FAILED, "the job is still shutting down")
        return Outcome(Result.FAILED, "a disruption budget is in the way", pods=[job.pod])

    async def _force(self, asked: ForceInput) -> Outcome:
        if refusal := self._refusal(asked.target, Step.DRAIN):
            return refusal
        self._evict(asked.target)
        return Outcome(Result.DONE, "Forced the drain.")

    def _evict(self, target: Target) -> None:
        if not (job := self._job(target)).pod.terminating:
            takes = self._machines.time_for(target.node, "drain", self._assumed.drain_time)
            job.pod = replace(job.pod, terminating=True)
            job.ends_at = min(job.ends_at, self._clock.now + takes)

    def _job(self, target: Target) -> _Job:
        if target.incident not in self._by_incident:
            name, assumed, machines = target.node, self._assumed, self._machines
            hold, cards = machines.node(name).hold, assumed.gpus_per_node
            nodes = max(1, round(machines.time_for(name, "size", assumed.job_gpus) / cards))
            pod = Pod(
                "default",
                "job",
                "job",
                gpus=cards,
                job_gpus=nodes * cards,
                job_nodes=nodes,
                created=1,
            )
            busy = machines.happens(name, "busy", assumed.busy)
            left = machines.time_for(name, "job", assumed.job_length) if busy else 0.0
            self._by_incident[target.incident] = _Job(
                pod,
                ends_at=(hold.since if hold else self._clock.now) + left,
                protected=machines.happens(name, "protected", assumed.drains_blocked),
            )
        return self._by_incident[target.incident]
