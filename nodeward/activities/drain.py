"""Empties a node by eviction."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from temporalio import activity

from nodeward.activities.parallel import in_parallel
from nodeward.activities.steps import StepActivities, WaitReporter
from nodeward.adapters.schedulers.extras import Requeue
from nodeward.errors import ServiceError
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import Step
from nodeward.model.wording import listing
from nodeward.policies.drain.pods import Pod, Verdict, judge_pod
from nodeward.policies.remediation.activities import DrainInput, ForceInput, Outcome, Result, Target

_SLOWEST_RETRY = 5.0
# Evictions go out in waves, and every gate is asked again before each wave.
_WAVE = 64
# A person must be able to read the list that they approve.
_MOST_FORCED = 30


@dataclass(slots=True)
class _Eviction:
    pod: Pod
    tries: int = 0
    not_before: float = 0.0
    blocked: str = ""
    accepted: bool = False


@dataclass(slots=True)
class _Record:
    """What one run of the drain has done so far."""

    evictions: dict[str, _Eviction] = field(default_factory=dict)
    # By job: what blocks its requeue, or nothing once that is settled.
    gangs: dict[str, str] = field(default_factory=dict)
    try_gangs_at: float = 0.0
    requeued: list[str] = field(default_factory=list)


class DrainActivities(StepActivities):
    @activity.defn(name="drain")
    async def drain(self, asked: DrainInput) -> Outcome:
        record = _Record()
        outcome = await self._persist(asked.target, lambda v: self._drain(asked, record, v))
        return replace(outcome, requeued=record.requeued)

    @activity.defn(name="forceDrain")
    async def force(self, asked: ForceInput) -> Outcome:
        """Delete exactly these pods, whatever protects them. Each keeps its grace period."""

        async def attempt(_: WaitReporter) -> Outcome:
            if refusal := await self._guard(asked.target):
                return refusal
            refused = list(filter(None, await in_parallel(asked.pods, self._scheduler.delete)))
            if refused:
                return Outcome(Result.FAILED, listing(refused, separator="; "))
            names = listing([str(pod) for pod in asked.pods], most=_MOST_FORCED)
            return Outcome(Result.DONE, f"Forced the drain: deleted {names}.")

        return await self._persist(asked.target, attempt)

    async def _drain(self, asked: DrainInput, record: _Record, reporter: WaitReporter) -> Outcome:
        target, began = asked.target, time.time()
        async with self._scheduler.watch_pods(target.node) as watch:
            while True:
                pods = watch.pods
                spared = asked.deadlines.spares(pods, time.time())
                leaving = [pod for pod in pods if pod.must_leave and pod.uid not in spared]
                waited_for = [pod for pod in pods if pod.uid in spared]
                refusals = await self._ask_for_checkpoints(asked, waited_for, spared)
                if isinstance(refusals, Outcome):
                    return refusals
                if not (leaving or refusals):
                    break
                blockers = await self._make_leave(asked, leaving, record, reporter)
                if isinstance(blockers, Outcome):
                    return blockers
                situation = self._describe(target, refusals + blockers)
                if self._is_dead(asked, began) and all(p.terminating for p in leaving + waited_for):
                    return Outcome(Result.STRANDED, situation)
                if time.time() > target.deadline:
                    stuck = [pod for pod in leaving if not pod.terminating][:_MOST_FORCED]
                    return Outcome(Result.FAILED, situation, pods=stuck)
                reporter.say(Reason("DrainBlocked", detail=situation))
                await watch.changed(within=_SLOWEST_RETRY if refusals else 0.5)
        # An earlier try may have died in the middle of a requeue, whose pods have gone since.
        if (gangs := self._extras.gangs) and target.incident in dict(gangs.suspended()):
            await gangs.reactivate(target.incident)
        evicted = [str(e.pod) for e in record.evictions.values() if e.accepted]
        detail = f"Evicted {listing(evicted, most=10)}." if evicted else ""
        if spared:
            return Outcome(Result.PATIENT, detail)
        return Outcome(Result.DONE, f"Drained. {detail or 'No pod had to be evicted.'}")

    async def _ask_for_checkpoints(
        self, asked: DrainInput, pods: list[Pod], until: Mapping[str, float]
    ) -> list[str] | Outcome:
        deadlines, gangs = asked.deadlines, self._extras.gangs
        unasked = [
            pod
            for pod in pods
            if deadlines.wants_checkpoint(pod) and pod.checkpoint_asked != deadlines.request
        ]
        if not (unasked and gangs):
            return []
        if refusal := await self._guard(asked.target):
            return refusal
        refusals = await in_parallel(
            unasked, lambda pod: gangs.ask_checkpoint(pod, deadlines.request, until[pod.uid])
        )
        return list(filter(None, refusals))

    async def _make_leave(
        self, asked: DrainInput, pods: list[Pod], record: _Record, reporter: WaitReporter
    ) -> list[str] | Outcome:
        """Returns what is still in the way."""
        verdicts = [(pod, *judge_pod(pod, asked.deadlines.rules)) for pod in pods]
        going = [pod for pod, verdict, _ in verdicts if verdict is Verdict.EVICT]
        whole = {p.job for p in going if p.gang}
        whole -= {
            p.job for p, verdict, _ in verdicts if verdict is Verdict.WAIT and not p.terminating
        }
        gangs = list({pod.job: pod for pod in going if pod.job in whole}.values())
        if stop := await self._requeue(asked, gangs, record, reporter):
            return stop
        wanted = [
            record.evictions.setdefault(pod.uid, _Eviction(pod))
            for pod in going
            if not record.gangs.get(pod.job)
        ]
        ready = [e for e in wanted if e.not_before <= time.monotonic()]
        for start in range(0, len(ready), _WAVE):
            if refusal := await self._guard(asked.target):
                return refusal
            await in_parallel(ready[start : start + _WAVE], self._evict)
        blockers = [*(record.gangs.get(pod.job) for pod in gangs), *(e.blocked for e in wanted)]
        blockers += [why for pod, _, why in sorted(verdicts, key=lambda v: v[0].terminating)]
        return [blocker for blocker in blockers if blocker]

    async def _requeue(
        self, asked: DrainInput, pods: list[Pod], record: _Record, reporter: WaitReporter
    ) -> Outcome | None:
        """Give each of these pods' gangs back to its scheduler, where that can take it."""
        gangs, again = self._extras.gangs, record.try_gangs_at <= time.monotonic()
        pods = [p for p in pods if p.job not in record.gangs or (again and record.gangs[p.job])]
        if not (gangs and pods and gangs.can_requeue):
            return None
        for pod in pods:
            if refusal := await self._guard(asked.target):
                return refusal
            how, text = await gangs.requeue(
                pod,
                asked.target.incident,
                lambda said: reporter.say(Reason("Requeueing", detail=said)),
            )
            if how is Requeue.LAST_RETRY and pod.job not in asked.last_retries:
                warning = f"{text}, so evicting it may end it for good."
                return Outcome(Result.TOO_COSTLY, warning, pods=[pod])
            record.gangs[pod.job] = text if how is Requeue.BLOCKED else ""
            record.requeued += [text] if how is Requeue.DONE else []
        record.try_gangs_at = time.monotonic() + _SLOWEST_RETRY
        return None

    async def _guard(self, target: Target) -> Outcome | None:
        found = await self._may_disturb(target, Step.DRAIN)
        return found if isinstance(found, Outcome) else None

    def _is_dead(self, asked: DrainInput, began: float) -> bool:
        inventory = self._scheduler.inventory
        node = inventory.nodes.get(asked.target.node)
        if inventory.trouble or not node or node.ready:
            return False
        return time.time() > max(began, node.ready_since) + asked.dead_after

    async def _evict(self, eviction: _Eviction) -> None:
        if self._scheduler.inventory.switch:
            return
        try:
            eviction.blocked = await self._scheduler.evict(eviction.pod)
        except ServiceError as error:
            eviction.blocked = f"pod {eviction.pod} was not evicted ({error})"
        eviction.tries += 1
        eviction.accepted = not eviction.blocked
        pause = min(eviction.tries, _SLOWEST_RETRY) if eviction.blocked else _SLOWEST_RETRY
        eviction.not_before = time.monotonic() + pause

    def _describe(self, target: Target, blockers: Sequence[str]) -> str:
        node = self._scheduler.inventory.nodes.get(target.node)
        situation = listing(blockers, most=8, separator="; ") or "pods are leaving"
        if node and not node.ready:
            return (
                f"{situation}; the node is NotReady, so its kubelet cannot confirm that pods ended"
            )
        return situation
