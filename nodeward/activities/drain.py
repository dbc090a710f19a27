"""Empties a node by eviction."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from temporalio import activity

from nodeward.activities.parallel import in_parallel
from nodeward.activities.steps import StepActivities, WaitReporter, on_this_clock, through_outages
from nodeward.adapters.schedulers.extras import Requeue
from nodeward.errors import ServiceError
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import Step
from nodeward.model.wording import listing
from nodeward.policies.drain.attempts import Attempts
from nodeward.policies.drain.budgets import KnownBudgets
from nodeward.policies.drain.pods import Pod, Verdict, is_hung, judge_pod
from nodeward.policies.remediation.activities import DrainInput, ForceInput, Outcome, Result

# A blocked drain asks the gates again this often, and tries a few of its evictions.
_AGAIN_EVERY = 4.0
# A try at a requeue lists every pod of the namespace.
_GANGS_AGAIN_EVERY = 30.0
# Every gate is asked again after so many evictions, or so many seconds.
_WAVE, _WAVE_LASTS = 64, 1.0
# More would open more connections, and a TLS handshake costs more than an eviction.
_AT_ONCE = 8
_GATHER_FOR_EACH_POD = 0.001
# A person must be able to read the list that they approve.
_MOST_FORCED = 30
_READING_TOO_OLD = Outcome(Result.REFUSED, reason=Reason("ReadingTooOld"))


@dataclass(slots=True)
class _Drain:
    """One call of the activity, and what it has done so far. It outlasts an outage."""

    asked: DrainInput
    begin_by: float
    reporter: WaitReporter
    evictions: Attempts = field(default_factory=lambda: Attempts(_AGAIN_EVERY))
    requeues: Attempts = field(default_factory=lambda: Attempts(_GANGS_AGAIN_EVERY, gangs=True))
    checkpoints: Attempts = field(default_factory=lambda: Attempts(_AGAIN_EVERY))
    budgets: KnownBudgets = field(default_factory=KnownBudgets)
    following_budgets: asyncio.Future[None] | None = None
    # The gangs whose pods may now be evicted.
    settled: set[str] = field(default_factory=set)
    evicted: dict[str, Pod] = field(default_factory=dict)
    requeued: list[str] = field(default_factory=list)
    disrupted: bool = False
    cleared_at: float = field(default_factory=time.monotonic)


class DrainActivities(StepActivities):
    @activity.defn(name="drain")
    async def drain(self, asked: DrainInput) -> Outcome:
        begin_by = on_this_clock(asked.begin_by)
        async with self._reporting(asked.target) as reporter:
            reporter.say(Reason("Draining"))
            drain = _Drain(asked, begin_by, reporter)
            try:
                outcome = await through_outages(asked.target, partial(self._empty, drain), reporter)
            finally:
                if drain.following_budgets:
                    drain.following_budgets.cancel()
        return replace(outcome, requeued=drain.requeued, disrupted=drain.disrupted)

    @activity.defn(name="forceDrain")
    async def force(self, asked: ForceInput) -> Outcome:
        """Delete exactly these pods, whatever protects them. Each keeps its grace period."""
        begin_by = on_this_clock(asked.begin_by)

        async def attempt(_: WaitReporter) -> Outcome:
            if isinstance(found := await self._may_disturb(asked.target, Step.DRAIN), Outcome):
                return found
            if time.monotonic() > begin_by:
                return _READING_TOO_OLD
            answers = await in_parallel(asked.pods, self._scheduler.delete)
            gone = (pod for pod, refusal in zip(asked.pods, answers, strict=True) if not refusal)
            self._owners.evicted(asked.target, gone)
            if refused := list(filter(None, answers)):
                detail = listing(refused, separator="; ")
                return Outcome(Result.FAILED, detail, disrupted=not all(answers))
            names = listing([str(pod) for pod in asked.pods], most=_MOST_FORCED)
            return Outcome(Result.DONE, f"Forced the drain: deleted {names}.", disrupted=True)

        return await self._persist(asked.target, attempt)

    async def _empty(self, drain: _Drain) -> Outcome:
        asked, reporter, began = drain.asked, drain.reporter, time.time()
        target, deadlines = asked.target, asked.deadlines
        async with self._scheduler.watch_pods(target.node) as watch:
            self._owners.catch_up(target, watch.pods, deadlines, reporter.memo)
            while True:
                pods = target.to_drain(watch.pods, deadlines.rules)
                drain.disrupted |= self._was_begun(asked, pods)
                spared = deadlines.spares(pods, time.time())
                leaving = [pod for pod in pods if pod.must_leave and pod.uid not in spared]
                waited_for = [pod for pod in pods if pod.uid in spared]
                refusals = await self._ask_for_checkpoints(drain, waited_for, spared)
                if isinstance(refusals, Outcome):
                    return refusals
                if not refusals and all(self._is_hung(asked, pod) for pod in leaving):
                    break
                blockers = await self._make_leave(drain, leaving)
                if isinstance(blockers, Outcome):
                    return blockers
                situation = self._describe(drain, refusals + blockers)
                if self._is_stranded(asked, began, leaving + waited_for):
                    return Outcome(Result.STRANDED, situation)
                if time.time() > target.deadline:
                    stuck = [pod for pod in leaving if not pod.terminating][:_MOST_FORCED]
                    return Outcome(Result.FAILED, situation, pods=stuck)
                reporter.say(Reason("DrainBlocked", detail=situation))
                await watch.changed(within=_AGAIN_EVERY if refusals else 0.5)
                # Each look judges every pod, so let the changes of a large drain gather.
                await asyncio.sleep(min(len(leaving) * _GATHER_FOR_EACH_POD, 0.1))
        # An earlier try may have died in the middle of a requeue, whose pods have gone since.
        if (gangs := self._extras.gangs) and self._is_requeueing(asked):
            await gangs.reactivate(target.incident)
        evicted = [str(pod) for pod in drain.evicted.values()]
        detail = f"Evicted {listing(evicted, most=10)}." if evicted else ""
        if spared:
            return Outcome(Result.PATIENT, detail)
        if leaving:
            detail = f"Drained, except for pods that do not end. {detail}".strip()
            return Outcome(Result.HUNG, detail, pods=leaving)
        done = f"No pod holds {target.one_gpu.card.uuid} now." if target.one_gpu else "Drained."
        return Outcome(Result.DONE, f"{done} {detail or 'No pod had to be evicted.'}")

    async def _ask_for_checkpoints(
        self, drain: _Drain, pods: list[Pod], until: Mapping[str, float]
    ) -> list[str] | Outcome:
        deadlines, gangs = drain.asked.deadlines, self._extras.gangs
        unasked = [
            pod
            for pod in pods
            if deadlines.wants_checkpoint(pod) and pod.checkpoint_asked != deadlines.request
        ]
        due = drain.checkpoints.due(unasked, KnownBudgets(), time.monotonic())
        if due and gangs:
            if stop := await self._guard(drain):
                return stop
            refusals = await in_parallel(
                due, lambda pod: gangs.ask_checkpoint(pod, deadlines.request, until[pod.uid])
            )
            for pod, refusal in zip(due, refusals, strict=True):
                drain.checkpoints.tried(pod, refusal, time.monotonic())
                if not refusal:
                    self._owners.asked_for_checkpoint(drain.asked.target, pod, until[pod.uid])
        return list(filter(None, map(drain.checkpoints.obstacle, unasked)))

    async def _make_leave(self, drain: _Drain, pods: list[Pod]) -> list[str] | Outcome:
        """Returns what is still in the way."""
        verdicts = [(pod, *judge_pod(pod, drain.asked.deadlines.rules)) for pod in pods]
        going = [pod for pod, verdict, _ in verdicts if verdict is Verdict.EVICT]
        # The gates are asked next, which gives the heartbeat time to reach Temporal.
        self._owners.about_to_evict(drain.asked.target, going, drain.reporter.memo)
        kept = {
            p.job for p, verdict, _ in verdicts if verdict is Verdict.WAIT and not p.terminating
        }
        gangs = list({p.job: p for p in going if p.gang and p.job not in kept}.values())
        if stop := await self._requeue(drain, gangs):
            return stop
        wanted = [pod for pod in going if not (pod.gang and drain.requeues.obstacle(pod))]
        due = drain.evictions.due(wanted, drain.budgets, time.monotonic())
        if stop := await self._evict_all(drain, due):
            return stop
        if time.monotonic() > drain.cleared_at + _AGAIN_EVERY:
            emptied = drain.disrupted and all(pod.terminating for pod in pods)
            if stop := await self._guard(drain, emptied=emptied):
                return stop
        refused = [*map(drain.requeues.obstacle, gangs), *map(drain.evictions.obstacle, wanted)]
        if any(refused) and self._extras.follow_budgets and not drain.following_budgets:
            following = self._extras.follow_budgets(drain.budgets)
            drain.following_budgets = asyncio.ensure_future(following)
        waited_for = [why for _, _, why in sorted(verdicts, key=lambda v: v[0].terminating)]
        return [blocker for blocker in refused + waited_for if blocker]

    async def _requeue(self, drain: _Drain, pods: list[Pod]) -> Outcome | None:
        """Give each of these pods' gangs back to its scheduler, where that can take it."""
        if not ((gangs := self._extras.gangs) and gangs.can_requeue):
            return None
        unsettled = [pod for pod in pods if pod.job not in drain.settled]
        for pod in drain.requeues.due(unsettled, drain.budgets, time.monotonic()):
            if refusal := await self._guard(drain):
                return refusal
            how, text = await gangs.requeue(
                pod,
                drain.asked.target.incident,
                lambda said: drain.reporter.say(Reason("Requeueing", detail=said)),
            )
            if how is Requeue.LAST_RETRY and pod.job not in drain.asked.last_retries:
                warning = f"{text}, so it may not restart after an eviction."
                return Outcome(Result.TOO_COSTLY, warning, pods=[pod])
            drain.requeues.tried(pod, text if how is Requeue.BLOCKED else "", time.monotonic())
            if how is not Requeue.BLOCKED:
                drain.settled.add(pod.job)
            if how is Requeue.DONE:
                drain.requeued.append(text)
                drain.disrupted = True
        return None

    async def _evict_all(self, drain: _Drain, pods: list[Pod]) -> Outcome | None:
        while pods:
            if stop := await self._guard(drain):
                return stop
            wave = pods[:_WAVE]
            try:
                tried = await in_parallel(wave, partial(self._evict, drain), _AT_ONCE)
            finally:
                gone = (pod for pod in wave if pod.uid in drain.evicted)
                self._owners.evicted(drain.asked.target, gone)
            pods = pods[sum(tried) :] if time.time() < drain.asked.target.deadline else []
        return None

    async def _evict(self, drain: _Drain, pod: Pod) -> bool:
        """False: it was not tried, because the gates were asked too long ago."""
        if time.monotonic() > drain.cleared_at + _WAVE_LASTS:
            return False
        try:
            refusal = await self._scheduler.evict(pod)
        except ServiceError as error:
            refusal = f"pod {pod} was not evicted ({error})"
        drain.evictions.tried(pod, refusal, time.monotonic())
        if not refusal:
            drain.evicted[pod.uid], drain.disrupted = pod, True
        return True

    async def _guard(self, drain: _Drain, *, emptied: bool = False) -> Outcome | None:
        """`emptied`: no job is left to spare, so an alert that resolves now stops nothing."""
        target = replace(drain.asked.target, committed=True) if emptied else drain.asked.target
        found = await self._may_disturb(target, Step.DRAIN)
        drain.cleared_at = time.monotonic()
        if isinstance(found, Outcome):
            return found
        memo = drain.reporter.memo
        if drain.cleared_at > drain.begin_by and not (memo.has_begun or drain.disrupted):
            return _READING_TOO_OLD
        memo.has_begun = True
        return None

    def _was_begun(self, asked: DrainInput, pods: Sequence[Pod]) -> bool:
        """Whether an earlier try has left an eviction or a requeue under way."""
        # Kubernetes keeps whole seconds.
        since = max(0, asked.deadlines.began - 1)
        return any(pod.evicted_at > since for pod in pods) or self._is_requeueing(asked)

    def _is_requeueing(self, asked: DrainInput) -> bool:
        gangs = self._extras.gangs
        return gangs is not None and asked.target.incident in dict(gangs.suspended())

    def _is_hung(self, asked: DrainInput, pod: Pod) -> bool:
        inventory = self._scheduler.inventory
        node = inventory.nodes.get(asked.target.node)
        if inventory.trouble or not node or asked.deadlines.rules.hung_pods == "wait":
            return False
        return is_hung(pod, node, asked.hung_after, time.time())

    def _is_stranded(self, asked: DrainInput, began: float, pods: Sequence[Pod]) -> bool:
        inventory = self._scheduler.inventory
        node = inventory.nodes.get(asked.target.node)
        if inventory.trouble or not node or node.ready:
            return False
        # A pod that was evicted, requeued or deleted late may still be saving its work.
        saving = (min(pod.grace_ends, pod.terminating_since + asked.dead_after) for pod in pods)
        until = max([max(began, node.ready_since) + asked.dead_after, *saving])
        return all(pod.terminating for pod in pods) and time.time() > until

    def _describe(self, drain: _Drain, blockers: Sequence[str]) -> str:
        node = self._scheduler.inventory.nodes.get(drain.asked.target.node)
        parts = [listing(blockers, most=8, separator="; ") or "pods are terminating"]
        if drain.budgets.trouble:
            parts.append(f"the disruption budgets cannot be read ({drain.budgets.trouble})")
        if node and not node.ready:
            parts.append("the node is NotReady, so its kubelet cannot confirm that pods ended")
        return "; ".join(parts)
