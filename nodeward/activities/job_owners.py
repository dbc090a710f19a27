"""Hands Temporal what a drain does to jobs. `workflows.job_owners` then tells their owners."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass, field, replace

from temporalio import activity

from nodeward.activities.memo import Memo
from nodeward.errors import ServiceError
from nodeward.model.fields import MINUTE
from nodeward.model.owner_notices import Affected, OwnerNotice
from nodeward.model.owners import Owner
from nodeward.model.reasons import Reason
from nodeward.policies.coordinator.state import GangCheck
from nodeward.policies.drain.jobs import DrainDeadlines
from nodeward.policies.drain.pods import Pod, mode_of
from nodeward.policies.remediation.activities import Target
from nodeward.views.sentences import text

log = logging.getLogger(__name__)

Store = Callable[[OwnerNotice], Awaitable[None]]

# A quick drain makes one signal, at its end.
_GATHER_FOR = 1.0
_RETRY_AFTER, _STORE_WITHIN = 1.0, 3.0
# Kubernetes forgets an Event after an hour, and with it that somebody was told.
_NEWS_FOR = 30 * MINUTE
_MOST_REMEMBERED = 20_000


@dataclass(frozen=True, slots=True)
class _Handover:
    node: str
    # Set when the node's step ends, so that the notice gathers no more pods.
    at_once: asyncio.Event = field(default_factory=asyncio.Event)


class JobOwners:
    def __init__(self, store: Store | None = None, *, has_inboxes: bool = False) -> None:
        self._store, self._has_inboxes = store, has_inboxes
        self._gathering: dict[OwnerNotice, list[Affected]] = {}
        self._seen: dict[str, None] = {}
        self._tasks: dict[asyncio.Task[None], _Handover] = {}

    def evicted(self, target: Target | GangCheck, pods: Iterable[Pod]) -> None:
        for pod in pods:
            self._add(target, pod, Reason("EvictedByDrain", node=target.node))

    def about_to_evict(self, target: Target, pods: Iterable[Pod], memo: Memo) -> None:
        """List the pods in the heartbeats, so that a retry can still tell their owners."""
        if not self._store:
            return
        before = {pod.uid: pod for pod in _recalled(memo)}
        due = {pod.uid: pod for pod in pods}
        is_unstored = any(one.node == target.node for one in self._tasks.values())
        kept = before | due if is_unstored else due
        memo.evicting = [*map(_noted, kept.values())]
        if due.keys() - before.keys():
            activity.heartbeat(memo)

    def catch_up(
        self, target: Target, pods: Sequence[Pod], deadlines: DrainDeadlines, memo: Memo
    ) -> None:
        """An earlier try of this drain may have died before it told anybody."""
        now, here = time.time(), {pod.uid for pod in pods}
        since = max(deadlines.began - 1, now - _NEWS_FOR)
        self.evicted(target, (pod for pod in pods if pod.must_leave and pod.evicted_at > since))
        self.evicted(target, (pod for pod in _recalled(memo) if pod.uid not in here))
        asked = [pod for pod in pods if pod.checkpoint_asked == deadlines.request != ""]
        if asked and now < deadlines.asked_at + _NEWS_FOR:
            spared = deadlines.spares(pods, now)
            for pod in asked:
                if pod.uid in spared and deadlines.wants_checkpoint(pod):
                    self.asked_for_checkpoint(target, pod, spared[pod.uid])

    def asked_for_checkpoint(self, target: Target, pod: Pod, deadline: float) -> None:
        self._add(target, pod, Reason("CheckpointRequested", node=target.node, until=deadline))

    def left_to_finish(self, target: Target, pods: list[Pod], deadlines: DrainDeadlines) -> None:
        now = time.time()
        spared, is_news = deadlines.spares(pods, now), now < deadlines.began + _NEWS_FOR
        for pod in pods:
            if spared.get(pod.uid, 0.0) > now and mode_of(pod, deadlines.rules)[0] == "finish":
                what = Reason("EvictionPlanned", node=target.node, until=spared[pod.uid])
                self._add(target, pod, what, is_news=is_news)

    async def stored(self, node: str = "") -> None:
        """A step calls this before it ends, since no retry of it would follow a crash."""
        if tasks := [task for task, one in self._tasks.items() if node in ("", one.node)]:
            for task in tasks:
                self._tasks[task].at_once.set()
            await asyncio.wait(tasks, timeout=_STORE_WITHIN)

    async def aclose(self) -> None:
        await self.stored()
        for task in self._tasks:
            task.cancel()

    def _add(
        self, target: Target | GangCheck, pod: Pod, what: Reason, *, is_news: bool = True
    ) -> None:
        if not (self._store and target.cause):
            return
        about = target.node, target.incident, pod.namespace, what.code
        wording, deadline = text(what.caused_by(target.cause)), what.params.get("until", 0.0)
        notice = OwnerNotice(*about, deadline, wording, is_news and self._has_inboxes)
        if (key := notice.key(pod.uid)) in self._seen:
            return
        self._seen[key] = None
        if len(self._seen) > _MOST_REMEMBERED:
            del self._seen[next(iter(self._seen))]
        if notice not in self._gathering:
            handover = _Handover(target.node)
            task = asyncio.create_task(self._hand_over(self._store, notice, handover.at_once))
            self._tasks[task] = handover
            task.add_done_callback(self._tasks.pop)
        affected = Affected(Owner("v1", "Pod", pod.name, pod.uid), pod.controller)
        self._gathering.setdefault(notice, []).append(affected)

    async def _hand_over(self, store: Store, notice: OwnerNotice, at_once: asyncio.Event) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(at_once.wait(), _GATHER_FOR)
        notice, has_failed = replace(notice, pods=self._gathering.pop(notice)), False
        while True:
            try:
                return await store(notice)
            except ServiceError as error:
                if not has_failed:
                    log.warning("The owner of a job has not been told yet: %s", error)
                has_failed = True
                await asyncio.sleep(_RETRY_AFTER)


def _noted(pod: Pod) -> list[str]:
    return [pod.namespace, pod.name, pod.uid, *(astuple(pod.controller) if pod.controller else ())]


def _recalled(memo: Memo) -> list[Pod]:
    return [
        Pod(namespace, name, uid, controller=Owner(*owner) if owner else None)
        for namespace, name, uid, *owner in memo.evicting
    ]
