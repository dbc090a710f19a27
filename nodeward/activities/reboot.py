"""Sends one reboot, power cycle or replacement, and watches for the boot that proves it."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from math import inf

from temporalio import activity

from nodeward.activities.metrics_probe import metrics_trouble
from nodeward.activities.shutdown import finish_despite_shutdown
from nodeward.activities.steps import (
    REPLACED,
    StepActivities,
    WaitReporter,
    new_boot,
    not_ours,
    unfinished_action,
)
from nodeward.adapters.metrics.base import Metrics
from nodeward.adapters.power.base import (
    MachineOffError,
    NodeSilentError,
    NotSentError,
    NotSentYetError,
    Rebooter,
    RebootRequest,
    UsesKubelet,
)
from nodeward.adapters.power.identity import request_for
from nodeward.adapters.power.power_cuts import cut_at
from nodeward.adapters.schedulers.base import Scheduler
from nodeward.adapters.temporal.workflows import Workflows
from nodeward.errors import ServiceError
from nodeward.faults.boots import kernel_start
from nodeward.model.nodes import Node, RebootIntent
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import Step
from nodeward.model.wording import listing
from nodeward.policies.remediation.activities import (
    AwaitBootInput,
    Outcome,
    RebootInput,
    Result,
    Target,
)

_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 10.0
# Hundreds of nodes that ask about their requests would keep the API server busy.
_PAUSE_AMONG_MANY = 60.0
# In this time a kubelet tries a failed pull again, and a machine that goes down says so.
_MAY_FAIL_FOR = 30.0
# A NotReady node that does not answer for this long can only be reached by its power.
_MAY_BE_SILENT_FOR = 60.0
_NOT_AGAIN = "it may have been sent before, so it is not sent again"

# The intents that one call wrote and knows were never sent, each with the one that it replaced.
Unsent = dict[RebootIntent, RebootIntent | None]


class RebootActivities(StepActivities):
    def __init__(
        self,
        scheduler: Scheduler,
        workflows: Workflows,
        drivers: Mapping[Step, Rebooter],
        metrics: Metrics | None = None,
    ) -> None:
        super().__init__(scheduler, workflows, metrics)
        self._drivers = drivers

    @activity.defn(name="reboot")
    async def reboot(self, asked: RebootInput) -> Outcome:
        """DONE means that the remedy may be under way, and that `awaitBoot` must follow."""
        if asked.remedy not in self._drivers:
            return Outcome(Result.UNKNOWN, f"the cluster's config has no {asked.remedy} section")
        unsent: Unsent = {}
        return await self._persist(
            asked.target, lambda reporter: self._reboot(asked, unsent, reporter), _LONGEST_PAUSE
        )

    @activity.defn(name="awaitBoot")
    async def await_boot(self, asked: AwaitBootInput) -> Outcome:
        return await self._persist(asked.target, lambda reporter: self._await_boot(asked, reporter))

    @activity.defn(name="withdrawReboot")
    async def withdraw(self, target: Target) -> Outcome:
        async def attempt(_: WaitReporter) -> Outcome:
            await self._drivers[Step.REBOOT].withdraw(target.node)
            return Outcome(Result.DONE)

        return await self._persist(target, attempt)

    async def _reboot(self, asked: RebootInput, unsent: Unsent, reporter: WaitReporter) -> Outcome:
        target = asked.target
        reporter.say(reporter.reason or Reason("SendingRemedy", step=asked.remedy))
        while True:
            node = await self._erase(target, unsent)
            if node is None or node.uid != target.uid:
                return REPLACED
            earlier = node.reboot_intent
            if earlier and earlier.incident != target.incident:
                earlier = None
            if booted := new_boot(node, target):
                ours = earlier and _covers(earlier, asked)
                return Outcome(Result.DONE, at=earlier.at) if earlier and ours else booted
            if earlier and (settled := await self._follow_earlier(asked, node, earlier)):
                return settled
            if refusal := await self._guard(asked, node):
                return refusal
            if not earlier and _lacks_kubelet(self._drivers[asked.remedy], node):
                silent = NodeSilentError("no reboot pod can run while the kubelet does not report")
                return _not_sent(asked, node, silent)
            if sent := await finish_despite_shutdown(self._commit(asked, node, unsent)):
                return sent

    async def _erase(self, target: Target, unsent: Unsent) -> Node | None:
        """The node, with no intent that was never sent: a later try would wait for that one."""
        while True:
            node = await self._scheduler.read(target.node)
            if not (node and node.reboot_intent and node.reboot_intent in unsent):
                return node
            await self._scheduler.record_reboot(node, unsent[node.reboot_intent])

    async def _commit(self, asked: RebootInput, node: Node, unsent: Unsent) -> Outcome | None:
        target = asked.target
        intent = RebootIntent(target.incident, asked.attempt, asked.rung, node.boot_id, time.time())
        unsent[intent] = node.reboot_intent
        # This write fails if the node has changed at all since it was checked.
        if not await self._scheduler.record_reboot(node, intent):
            return None
        del unsent[intent]
        try:
            return await self._send(asked, node, intent)
        except NotSentError as error:
            unsent[intent] = node.reboot_intent
            await self._erase(target, unsent)
            return _not_sent(asked, node, error)

    async def _follow_earlier(
        self, asked: RebootInput, node: Node, earlier: RebootIntent
    ) -> Outcome | None:
        """Handle an earlier intent on the node. None means that a new request may be sent."""
        covered = _covers(earlier, asked)
        if earlier.boot_id != asked.target.boot_id:
            acted = (
                i.until for i in node.action_intents(earlier.incident) if i.name in asked.applies
            )
            if not covered or earlier.at < max(acted, default=0.0):
                return None
            if asked.may_be_forgotten:
                return Outcome(Result.DONE, at=earlier.at, boot_id=earlier.boot_id)
            return Outcome(Result.FAILED, "it was already tried once on this node")
        repeatable = earlier.rung == asked.rung and self._drivers[asked.remedy].repeatable
        expired = time.time() > earlier.at + asked.timeout
        if not covered and (expired or repeatable):
            return None
        if expired or not repeatable or await self._guard(asked, node):
            return Outcome(Result.DONE, "" if repeatable else _NOT_AGAIN, earlier.at)
        try:
            return await self._send(asked, node, earlier)
        except NotSentError as error:
            # The intent stays, since the first try may have arrived.
            return _not_sent(asked, node, error)

    async def _guard(self, asked: RebootInput, node: Node) -> Outcome | None:
        target = asked.target
        if not node.boot_id:
            return Outcome(
                Result.UNKNOWN, "the node reports no boot ID, so a reboot cannot be confirmed"
            )
        if asked.remedy is not Step.REBOOT:
            twins = self._request(node, node.boot_id, target.deadline).twins
            if twin := twins.get("bmc") or twins.get("provider_id"):
                return Outcome(Result.UNKNOWN, f"{twin} gives the same BMC address or provider ID")
        trouble = await metrics_trouble(self._metrics)
        if refusal := not_ours(node, target) or await self._cleared(target, asked.remedy, trouble):
            return refusal
        if unfinished := unfinished_action(node, target, asked.remedy):
            return unfinished
        given_up = asked.stranded and not node.ready
        pods = target.in_the_way(await self._scheduler.pods(target.node))
        left = [str(pod) for pod in pods if not (given_up and pod.terminating)]
        if left:
            return Outcome(Result.NOT_EMPTY, listing(left))
        return None

    def _request(self, node: Node, boot_id: str, expires: float) -> RebootRequest:
        return request_for(node, boot_id, expires, self._scheduler.inventory.nodes.values())

    async def _send(self, asked: RebootInput, node: Node, intent: RebootIntent) -> Outcome:
        # The boot has its whole time from this try, however long earlier ones have failed.
        driver, now = self._drivers[asked.remedy], time.time()
        request = self._request(node, intent.boot_id, intent.at + asked.timeout)
        may_power_on = asked.may_power_on or bool(cut_at(node))
        try:
            await driver.send(replace(request, may_power_on=may_power_on))
        except ServiceError as error:
            if isinstance(error, NotSentError) or driver.repeatable:
                raise
            # A link that drops as the machine goes down looks just like a failure.
            return Outcome(Result.DONE, str(error), now)
        return Outcome(Result.DONE, at=now)

    async def _await_boot(self, asked: AwaitBootInput, reporter: WaitReporter) -> Outcome:
        target, trouble = asked.target, asked.trouble
        reporter.at_start = asked.reason(trouble)
        pause, longest_pause, failing_since = _FIRST_PAUSE, _LONGEST_PAUSE, inf
        if asked.is_one_of_many:
            pause = longest_pause = _PAUSE_AMONG_MANY
        ask_at = time.time() + pause
        with self._scheduler.inventory.changes(target.node) as changes:
            node = self._scheduler.inventory.nodes.get(target.node)
            down_at = 0.0
            while not (booted := _booted(node, asked)):
                down_at = (down_at or time.time()) if node and not node.ready else 0.0
                if (now := time.time()) >= min(ask_at, target.deadline):
                    trouble, failure = await self._ask_driver(asked)
                    # A request can seem to fail just because the machine is going down.
                    failing = failure and node and node.ready
                    failing_since = min(failing_since, now) if failing else inf
                    is_final = failing and not isinstance(failure, NotSentYetError)
                    if is_final or now >= min(target.deadline, failing_since + _MAY_FAIL_FOR):
                        return await self._no_boot(asked, trouble, has_failed=bool(failure))
                    pause = min(1.5 * pause, longest_pause)
                    ask_at = min(now + pause, failing_since + _MAY_FAIL_FOR)
                reporter.say(asked.reason(trouble))
                with suppress(TimeoutError):
                    wait = min(ask_at, target.deadline) - time.time()
                    node = await asyncio.wait_for(changes.get(), wait)
        if node and node.booted_at > asked.sent_at:
            return replace(booted, at=min(node.booted_at, booted.at))
        return replace(booted, at=kernel_start(down_at, booted.at)) if down_at else booted

    async def _ask_driver(self, asked: AwaitBootInput) -> tuple[str, NotSentError | None]:
        """What is wrong with the request, and the error if it has plainly failed."""
        target, driver = asked.target, self._drivers.get(asked.remedy)
        request = RebootRequest(target.node, target.boot_id, target.deadline)
        try:
            return (await driver.trouble(request) if driver else "") or asked.trouble, None
        except NotSentError as error:
            return str(error), error
        except ServiceError as error:
            return str(error), None

    async def _no_boot(self, asked: AwaitBootInput, trouble: str, *, has_failed: bool) -> Outcome:
        node = await self._scheduler.read(asked.target.node)
        if booted := _booted(node, asked):
            return booted
        if has_failed:
            return Outcome(Result.UNKNOWN, trouble)
        # Where the request met trouble and the node is still up, the remedy may never have run.
        result = Result.UNKNOWN if trouble and node and node.ready else Result.FAILED
        return Outcome(result, "no new boot ID appeared" + (f" ({trouble})" if trouble else ""))


def _lacks_kubelet(driver: Rebooter, node: Node) -> bool:
    """With Ready False the kubelet still runs, and may start a pod."""
    is_silent = any((one.type, one.status) == ("Ready", "Unknown") for one in node.conditions)
    return is_silent and isinstance(driver, UsesKubelet) and driver.needs_kubelet


def _not_sent(asked: RebootInput, node: Node, error: NotSentError) -> Outcome:
    """Raises the error again where another try may succeed."""
    began = asked.target.deadline - asked.timeout
    # The last try may come a whole pause before the deadline.
    waited = time.time() > began + min(asked.timeout - _LONGEST_PAUSE, _MAY_BE_SILENT_FOR)
    if isinstance(error, NodeSilentError) and not node.ready and waited:
        return Outcome(Result.FAILED, f"{error}, and the node is NotReady")
    if isinstance(error, NotSentYetError):
        raise error
    if isinstance(error, MachineOffError):
        off = Reason("MachineIsOff", detail=str(error), step=asked.remedy)
        return Outcome(Result.UNKNOWN, str(error), reason=off)
    return Outcome(Result.UNKNOWN, str(error))


def _covers(earlier: RebootIntent, asked: RebootInput) -> bool:
    """Whether this remedy was tried. A higher rung, or a person's retry, is a new try."""
    return (earlier.attempt, earlier.rung) >= (asked.attempt, asked.rung)


def _booted(node: Node | None, asked: AwaitBootInput) -> Outcome | None:
    booted = node and node.uid == asked.target.uid and new_boot(node, asked.target)
    if not node or not booted:
        return None
    # If no worker saw the boot, date it by Ready, so that a later fault counts as new.
    # Kubernetes keeps whole seconds.
    back_at = node.ready_since + 1
    was_missed = node.ready and asked.sent_at < node.ready_since and back_at < booted.at
    return replace(booted, at=back_at) if was_missed else booted
