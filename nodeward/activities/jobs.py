"""Looks at the jobs on a node, waits for those that are given time, and requeues broken gangs."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace

from temporalio import activity

from nodeward.activities.parallel import in_parallel
from nodeward.activities.steps import StepActivities, WaitReporter, heartbeating, long_wait_begins
from nodeward.adapters.schedulers.extras import Gangs, Requeue
from nodeward.errors import ServiceError
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import Step
from nodeward.model.wording import listing, moment
from nodeward.policies.coordinator.gates import Clearance
from nodeward.policies.coordinator.state import GangCheck
from nodeward.policies.drain.jobs import DrainDeadlines, by_gang, jobs_of
from nodeward.policies.drain.pods import Pod, Verdict, judge_pod, not_left_in_place
from nodeward.policies.remediation.activities import JobsInput, Outcome, Result

log = logging.getLogger(__name__)

# A node runs no more pods than this.
_MOST_JOBS = 256


class JobActivities(StepActivities):
    @activity.defn(name="listJobs")
    async def list_jobs(self, asked: JobsInput) -> Outcome:
        async def attempt(_: WaitReporter) -> Outcome:
            listed = await self._scheduler.pods(asked.target.node)
            pods = asked.target.to_drain(listed, asked.deadlines.rules)
            self._owners.left_to_finish(asked.target, pods, asked.deadlines)
            if gangs := self._extras.gangs:
                pods = await gangs.sized(pods)
            elif node := self._scheduler.inventory.nodes.get(asked.target.node):
                # A job of many nodes that asks for no GPU by number is taken to hold them all.
                each = sum(node.whole_gpus.resources.values())
                pods = [
                    replace(p, job_gpus=p.job_nodes * each)
                    if p.job_nodes > 1 and not p.job_gpus
                    else p
                    for p in pods
                ]
            return Outcome(Result.DONE, jobs=jobs_of(pods, asked.deadlines)[:_MOST_JOBS])

        return await self._persist(asked.target, attempt)

    @activity.defn(name="awaitJobs")
    async def await_jobs(self, asked: JobsInput) -> Outcome:
        """Ends when the node is empty, a pod on it may be evicted, or the wait grows long."""
        return await self._persist(asked.target, lambda reporter: self._await_jobs(asked, reporter))

    @activity.defn(name="requeueBrokenGangs")
    async def requeue_broken(self, gang_checks: list[GangCheck]) -> list[list[str]]:
        """For each node, what was done. What cannot be done now is left to its drain."""

        async def one(check: GangCheck) -> list[str]:
            done: list[str] = []
            try:
                if self._extras.gangs:
                    await self._requeue_broken(self._extras.gangs, check, done)
            except ServiceError as error:
                log.warning(
                    "%s: its broken gang jobs are not requeued until the drain. %s",
                    check.node,
                    error,
                )
            await self._owners.stored(check.node)
            return done

        async with heartbeating():
            return await in_parallel(gang_checks, one)

    async def _await_jobs(self, asked: JobsInput, reporter: WaitReporter) -> Outcome:
        deadlines, until = asked.deadlines, long_wait_begins()
        async with self._scheduler.watch_pods(asked.target.node) as watch:
            while True:
                now = time.time()
                pods = asked.target.to_drain(watch.pods, deadlines.rules)
                spared = deadlines.spares(pods, now)
                staying = [pod for pod in pods if pod.must_leave and not pod.terminating]
                is_over = not staying or any(spared.get(pod.uid, 0.0) <= now for pod in staying)
                if is_over or now > until:
                    return Outcome(Result.DONE)
                reporter.say(Reason("JobsRunning", detail=_awaited(staying, spared, deadlines)))
                await watch.changed(within=min(30.0, min(spared.values()) - now))

    async def _requeue_broken(self, gangs: Gangs, check: GangCheck, done: list[str]) -> None:
        listed = await self._scheduler.pods(check.node)
        for pods in by_gang(not_left_in_place(listed, check.rules.leave_in_place)):
            here = [
                pod for pod in pods if not pod.terminating and (pod.must_leave or pod.crashed_at)
            ]
            protected = any(judge_pod(pod, check.rules)[0] is Verdict.WAIT for pod in here)
            if protected or not (here and here[0].gang and check.damage.has_broken(here)):
                continue
            asked = Clearance(check.node, check.incident, Step.REQUEUE)
            if await self._workflows.clearance(asked) or await self._scheduler.read_switch():
                return
            pod = max(here, key=lambda pod: pod.must_leave)
            how, text = await gangs.requeue(pod, check.incident, lambda _: None)
            by_eviction = how is Requeue.BY_EVICTION and pod.must_leave
            if how is Requeue.DONE or (by_eviction and not await self._scheduler.evict(pod)):
                done.append(f"{text} The fault had already broken it.")
                self._owners.evicted(check, here)


def _awaited(pods: Sequence[Pod], until: dict[str, float], deadlines: DrainDeadlines) -> str:
    waits = {
        pod.job: f"{pod.job} to {'checkpoint' if deadlines.wants_checkpoint(pod) else 'finish'}, "
        f"until {moment(until[pod.uid])}"
        for pod in sorted(pods, key=deadlines.wants_checkpoint)
    }
    return listing(list(waits.values()), separator="; ")
