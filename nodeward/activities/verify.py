"""Proves a node healthy, and returns it to service."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import inf

from temporalio import activity

from nodeward.activities.readings import read, read_host, with_links_at
from nodeward.activities.steps import REPLACED, StepActivities, WaitReporter, long_wait_begins
from nodeward.adapters.metrics.base import Metrics
from nodeward.adapters.power.base import Rebooter
from nodeward.adapters.power.power_cuts import require_power
from nodeward.adapters.schedulers.base import Scheduler
from nodeward.adapters.temporal.workflows import Workflows
from nodeward.errors import ServiceError
from nodeward.faults.catalog import FEWER_THAN_PEERS
from nodeward.faults.gpus import PCIE_DEGRADED
from nodeward.faults.health import FailedCheck, unfit
from nodeward.faults.host_readings import NO_READINGS, HostReadings
from nodeward.faults.peers import Peers, by_its_peers, fewer_than_peers
from nodeward.faults.readings import Readings
from nodeward.faults.thresholds import DEFAULT_THRESHOLDS, Thresholds
from nodeward.model.fields import DAY, HOUR, MINUTE
from nodeward.model.nodes import Gpus, Node
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import Step
from nodeward.policies.remediation.activities import (
    Outcome,
    Result,
    UncordonInput,
    VerifyInput,
)
from nodeward.policies.remediation.proof import checked, failed_check, other_host_faults

_BEFORE_THE_LOSS = (MINUTE, HOUR, DAY)
_ASK_AGAIN_AFTER = 3.0
_PLUGIN_FORGETS = (
    "the device plugin had marked a GPU unhealthy, a restart clears that mark, and no Prometheus "
    "is configured to check the GPU"
)


class _StablePeriod:
    """It is timed on the monotonic clock, so that a jump in the time of day cannot shorten it."""

    def __init__(self, length: float) -> None:
        self._length, self._ends_at, self._boot_id = length, inf, ""
        # Its end as a time of day, for people.
        self.until = 0.0

    def begin_or_continue(self, boot_id: str) -> None:
        if self._ends_at == inf or boot_id != self._boot_id:
            self._ends_at, self._boot_id = time.monotonic() + self._length, boot_id
            self.until = time.time() + self._length

    def end(self) -> None:
        self._ends_at = inf

    def is_running(self, at: float) -> bool:
        return at < self._ends_at < inf

    def has_passed(self, at: float) -> bool:
        return at >= self._ends_at or not self._length

    @property
    def left(self) -> float:
        return self._ends_at - time.monotonic()


class VerifyActivities(StepActivities):
    def __init__(
        self,
        scheduler: Scheduler,
        workflows: Workflows,
        metrics: Metrics | None,
        rebooter: Rebooter,
        thresholds: Thresholds = DEFAULT_THRESHOLDS,
    ) -> None:
        super().__init__(scheduler, workflows, metrics)
        self._rebooter = rebooter
        self._read = partial(read, thresholds=thresholds)
        self._read_host = partial(read_host, thresholds=thresholds)

    @activity.defn(name="verify")
    async def verify(self, asked: VerifyInput) -> Outcome:
        """REFUSED means that Prometheus does not answer, which says nothing of the node."""
        step = self._await_prometheus if asked.prometheus else self._verify
        return await self._persist(asked.target, lambda reporter: step(asked, reporter))

    @activity.defn(name="uncordon")
    async def uncordon(self, asked: UncordonInput) -> Outcome:
        return await self._persist(asked.target, lambda _: self._uncordon(asked))

    async def _await_prometheus(self, asked: VerifyInput, reporter: WaitReporter) -> Outcome:
        """PATIENT: the wait has grown long, and is to be started again."""
        until = long_wait_begins()
        while time.time() < until:
            try:
                await self._readings(asked)
            except ServiceError as error:
                if asked.prometheus == "ask":
                    return Outcome(Result.REFUSED, reason=_awaits_prometheus(error))
                reporter.say(_awaits_prometheus(error))
                await asyncio.sleep(_ASK_AGAIN_AFTER)
            else:
                return Outcome(Result.DONE)
        return Outcome(Result.PATIENT)

    async def _verify(self, asked: VerifyInput, reporter: WaitReporter) -> Outcome:
        target, inventory = asked.target, self._scheduler.inventory
        every = min(15.0, max(0.25, asked.stable_for / 4))
        stable = _StablePeriod(asked.stable_for)
        if (
            asked.plugin_restarted
            and not self._metrics
            and asked.gpus
            and asked.gpus.some_unhealthy
        ):
            return Outcome(Result.UNKNOWN, _PLUGIN_FORGETS)
        asked = replace(asked, gpus=await self._recount(asked))
        with inventory.changes(target.node) as changes:
            node = inventory.nodes.get(target.node)
            while True:
                now, read_at = time.time(), time.monotonic()
                try:
                    # This comes first, so that nothing fails while Prometheus is down.
                    readings, host = await self._readings(asked)
                except ServiceError as error:
                    return Outcome(Result.REFUSED, reason=_awaits_prometheus(error))
                failed = self._check(asked, node, readings, host)
                # That may cost a call, so it is asked only as a stable period begins and ends.
                if not (failed or stable.is_running(read_at)):
                    failed = await self._scheduler.inspect(target.node)
                # A stable period that began in time may run to its end.
                if failed and now > target.deadline:
                    result = Result.UNKNOWN if failed.unknown else Result.FAILED
                    return Outcome(result, failed.reason, shown=failed.fault)
                left = target.deadline - time.time()
                if failed:
                    stable.end()
                    reporter.say(
                        Reason("NotHealthyYet", until=target.deadline, detail=failed.reason)
                    )
                elif node:
                    stable.begin_or_continue(node.boot_id)
                    if stable.has_passed(read_at) and changes.empty():
                        said = checked(asked, node, readings, host)
                        return Outcome(Result.DONE, said, boot_id=node.boot_id)
                    reporter.say(Reason("AwaitingStablePeriod", until=stable.until))
                    left = stable.left
                try:
                    wait = min(every, max(0.01, left))
                    node = await asyncio.wait_for(changes.get(), wait)
                except TimeoutError:
                    continue

    async def _readings(self, asked: VerifyInput) -> tuple[Readings | None, HostReadings]:
        if not (metrics := self._metrics):
            return None, NO_READINGS
        faults, repair = [*asked.faults, *asked.heeded.faults], asked.repair
        # A restart of the plugin clears no Xid, so one that still shows counts, as after a boot.
        every_xid = repair.rebooted or asked.plugin_restarted
        node, exprs = asked.target.node, asked.heeded.exprs
        raised = dict.fromkeys(other_host_faults(asked), 0.0)
        raised |= {fault: asked.raised_at.get(fault, repair.at) for fault in asked.faults}

        async def look() -> tuple[Readings, HostReadings]:
            gpus = await self._read(metrics, node, faults, repair.at, every_xid, xids=asked.xids)
            if faulted_at := asked.raised_at.get(PCIE_DEGRADED):
                gpus = await with_links_at(metrics, node, gpus, faulted_at)
            return gpus, await self._read_host(metrics, node, raised, repair.at, exprs)

        try:
            return await look()
        except ServiceError:
            # One lost query is no outage.
            return await look()

    def _check(
        self, asked: VerifyInput, node: Node | None, readings: Readings | None, host: HostReadings
    ) -> FailedCheck | None:
        if trouble := self._scheduler.inventory.trouble:
            return FailedCheck(trouble, unknown=True)
        if node is None or node.uid != asked.target.uid:
            return FailedCheck("the node is gone", unknown=True)
        return failed_check(asked, node, readings, host) or self._check_peers(asked, node)

    def _check_peers(self, asked: VerifyInput, node: Node) -> FailedCheck | None:
        """Peers are weak evidence, so they lead to no harsher remedy."""
        if FEWER_THAN_PEERS not in asked.faults or asked.count_is_given:
            return None
        short = fewer_than_peers(node, Peers(self._scheduler.inventory.nodes.values()).usual(node))
        return FailedCheck(short, unknown=True) if short else None

    async def _recount(self, asked: VerifyInput) -> Gpus | None:
        """Ask Prometheus what the node had before. If it does not know, ask the node's peers."""
        nodes, gpus = self._scheduler.inventory.nodes, asked.gpus
        if not (asked.lost_at and gpus and (node := nodes.get(asked.target.node))):
            return gpus
        cards = 0
        for ago in _BEFORE_THE_LOSS:
            if self._metrics:
                with suppress(ServiceError):
                    then = await self._read(self._metrics, node.name, [], 0, at=asked.lost_at - ago)
                    cards = max(cards, then.cards)
        if cards:
            return replace(gpus, cards=max(cards, gpus.cards))
        return by_its_peers(node, gpus, nodes.values())

    async def _uncordon(self, asked: UncordonInput) -> Outcome:
        target = asked.target
        while True:
            node = await self._scheduler.read(target.node)
            if node is None or node.uid != target.uid:
                return REPLACED
            if node.is_held_for(target.incident):
                refusal = _has_changed(asked, node) or await self._cleared(target, Step.UNCORDON)
                if refusal:
                    return refusal
                if asked.forced:
                    require_power(node)
                if node.reboot_intent:
                    # Withdraw the request, or it could reboot the node after its release.
                    await self._rebooter.withdraw(node.name)
                if asked.may_have_pods and self._extras.operations:
                    await self._extras.operations.clean_up(node.name)
                if not await self._scheduler.release(node):
                    continue
            if node.cordoned and node.stays_cordoned:
                return Outcome(Result.DONE, reason=Reason("ReleasedStillCordoned"))
            return Outcome(Result.DONE, reason=Reason("Uncordoned"))


def _awaits_prometheus(error: ServiceError) -> Reason:
    return Reason("VerificationAwaitsPrometheus", detail=str(error))


def _has_changed(asked: UncordonInput, node: Node) -> Outcome | None:
    rebooted = FailedCheck("it has booted again") if node.boot_id != asked.target.boot_id else None
    failed = None if asked.forced else unfit(node, asked.gpus) or rebooted
    return (
        Outcome(Result.REFUSED, reason=Reason("ChangedSinceVerified", detail=failed.reason))
        if failed
        else None
    )
