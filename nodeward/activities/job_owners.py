"""Tells the owners of jobs what a drain does to them. The drain hands it over, and never waits.

Each Event has a name that another try would give it too, so none is written twice. A message to
a channel or a webhook goes only with a new Event.
"""

import asyncio
import hashlib
import logging
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from nodeward.adapters.inboxes.base import Inboxes
from nodeward.adapters.schedulers.extras import Owners
from nodeward.errors import ServiceError, ThrottledError
from nodeward.model.fields import MINUTE
from nodeward.model.owners import Owner, OwnerMessage
from nodeward.model.reasons import Reason
from nodeward.model.wording import as_time
from nodeward.policies.coordinator.state import GangCheck
from nodeward.policies.drain.jobs import DrainDeadlines
from nodeward.policies.drain.pods import Pod, mode_of
from nodeward.policies.remediation.activities import Target
from nodeward.views.sentences import text

log = logging.getLogger(__name__)

Answer = TypeVar("Answer")

# The evictions go first, and those of one namespace make one message.
_GATHER_FOR = 1.0
_FIRST_RETRY, _SLOWEST_RETRY = 1.0, MINUTE
# Kubernetes forgets an Event after an hour, and with it that somebody was told.
_NEWS_FOR = 30 * MINUTE
_FINISH_WITHIN = 3.0
_MOST_REMEMBERED = 20_000


@dataclass(frozen=True, slots=True)
class _Notice:
    node: str
    incident: str
    namespace: str
    event: str
    deadline: float
    text: str = field(compare=False)
    is_news: bool = field(compare=False)

    def key(self, *uids: str) -> str:
        facts = (self.node, self.incident, self.namespace, self.event, int(self.deadline), uids)
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:20]


class JobOwners:
    def __init__(
        self, cluster: str = "", owners: Owners | None = None, inboxes: Inboxes | None = None
    ) -> None:
        self._cluster, self._owners, self._inboxes = cluster, owners, inboxes
        self._gathering: dict[_Notice, list[Pod]] = {}
        self._told: dict[str, None] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._closing, self._turns = asyncio.Event(), asyncio.Semaphore(2)

    def evicted(self, target: Target | GangCheck, pods: Iterable[Pod]) -> None:
        for pod in pods:
            self._add(target, pod, Reason("EvictedByDrain", node=target.node))

    def evicted_earlier(self, target: Target, pods: Iterable[Pod], began: float) -> None:
        """An earlier try of this drain may have died before it told anybody."""
        since = max(began - 1, time.time() - _NEWS_FOR)
        self.evicted(target, (pod for pod in pods if pod.must_leave and pod.evicted_at > since))

    def asked_for_checkpoint(self, target: Target, pod: Pod, deadline: float) -> None:
        self._add(target, pod, Reason("CheckpointRequested", node=target.node, until=deadline))

    def left_to_finish(self, target: Target, pods: list[Pod], deadlines: DrainDeadlines) -> None:
        now = time.time()
        spared, is_news = deadlines.spares(pods, now), now < deadlines.began + _NEWS_FOR
        for pod in pods:
            if spared.get(pod.uid, 0.0) > now and mode_of(pod, deadlines.rules)[0] == "finish":
                what = Reason("EvictionPlanned", node=target.node, until=spared[pod.uid])
                self._add(target, pod, what, is_news=is_news)

    async def aclose(self) -> None:
        self._closing.set()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_FINISH_WITHIN)
        for task in self._tasks:
            task.cancel()

    def _add(
        self, target: Target | GangCheck, pod: Pod, what: Reason, *, is_news: bool = True
    ) -> None:
        if not (self._owners and target.cause):
            return
        about = target.node, target.incident, pod.namespace, what.code
        wording = text(what.caused_by(target.cause))
        notice = _Notice(*about, what.params.get("until", 0.0), wording, is_news)
        if notice not in self._gathering:
            task = asyncio.create_task(self._tell(self._owners, notice))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        self._gathering.setdefault(notice, []).append(pod)

    async def _tell(self, owners: Owners, notice: _Notice) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._closing.wait(), _GATHER_FOR)
        pods = self._gathering.pop(notice)
        try:
            async with asyncio.timeout(_NEWS_FOR):
                jobs = await self._write_events(owners, notice, pods)
                if jobs and notice.is_news and self._inboxes:
                    await self._send(owners, self._inboxes, notice, jobs)
        except TimeoutError:
            log.warning("%s: gave up telling namespace %s.", notice.node, notice.namespace)

    async def _write_events(self, owners: Owners, notice: _Notice, pods: list[Pod]) -> list[Owner]:
        """Returns the jobs to which this is news. A pod with no owner is a job."""
        news = []
        for pod in pods:
            itself = Owner("v1", "Pod", pod.name, pod.uid)
            if await self._write(owners, notice, itself) and not pod.controller:
                news.append(itself)
        for controller in dict.fromkeys(pod.controller for pod in pods if pod.controller):
            job, _ = await self._persist(partial(owners.top_owner, notice.namespace, controller))
            if await self._write(owners, notice, job):
                news.append(job)
        return news

    async def _write(self, owners: Owners, notice: _Notice, about: Owner) -> bool:
        if (key := notice.key(about.uid)) in self._told:
            return False
        self._told[key] = None
        if len(self._told) > _MOST_REMEMBERED:
            del self._told[next(iter(self._told))]
        event = notice.namespace, about, key, notice.event, notice.text
        is_new, has_failed = await self._persist(partial(owners.write, *event))
        # After a lost answer, the Event that is there is probably ours.
        return is_new or has_failed

    async def _send(
        self, owners: Owners, inboxes: Inboxes, notice: _Notice, jobs: list[Owner]
    ) -> None:
        namespace, key = notice.namespace, notice.key(*sorted(job.uid for job in jobs))
        name, _ = await self._persist(partial(owners.destination, namespace))
        if not name:
            return
        if not (inbox := inboxes.find(name, namespace)):
            event = namespace, jobs[0], f"{key}-0", "NotNotified", text(Reason("NotNotified"))
            await self._persist(partial(owners.write, *event))
            return
        deadline = as_time(notice.deadline).isoformat(timespec="seconds")
        message = OwnerMessage(
            *(key, notice.event, self._cluster, namespace, notice.node),
            jobs=sorted(map(str, jobs)),
            text=notice.text,
            deadline=deadline if notice.deadline else None,
        )
        await _retried(partial(inbox.deliver, message))

    async def _persist(self, call: Callable[[], Awaitable[Answer]]) -> tuple[Answer, bool]:
        """The scheduler's answer, and whether a try has failed. Few calls run at a time."""

        async def attempt(failed_at: float) -> tuple[Answer, bool]:
            async with self._turns:
                return await call(), bool(failed_at)

        return await _retried(attempt)


async def _retried(attempt: Callable[[float], Awaitable[Answer]]) -> Answer:
    """`attempt` is given the time of the first try that failed, or 0."""
    failed_at, pause = 0.0, _FIRST_RETRY
    while True:
        began = time.time()
        try:
            return await attempt(failed_at)
        except ServiceError as error:
            if not failed_at:
                log.warning("The owner of a job has not been told yet: %s", error)
            failed_at, pause = failed_at or began, min(2 * pause, _SLOWEST_RETRY)
            await asyncio.sleep(error.retry_after if isinstance(error, ThrottledError) else pause)
