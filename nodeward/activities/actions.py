"""Runs a site's own action, once for each attempt, and notes on the node how it ended."""

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from temporalio import activity

from nodeward.activities.shutdown import finish_despite_shutdown
from nodeward.activities.steps import REPLACED, StepActivities, WaitReporter
from nodeward.adapters.actions.base import ActionRequest, ActionRunner, Ending, filled
from nodeward.adapters.metrics.base import Metrics
from nodeward.adapters.power.base import NotSentError, NotSentYetError
from nodeward.adapters.power.program import NOT_STARTED
from nodeward.adapters.schedulers.base import Scheduler
from nodeward.adapters.temporal.workflows import Workflows
from nodeward.config.actions import SiteAction
from nodeward.errors import ServiceError
from nodeward.faults.bundle import last_lines
from nodeward.model.actions import ActionIntent, Standing
from nodeward.model.nodes import Node
from nodeward.model.reasons import Reason
from nodeward.model.wording import listing
from nodeward.policies.remediation.activities import ActionInput, Outcome, Result, Target

log = logging.getLogger(__name__)

_LONGEST_PAUSE = 10.0
_MOST_OUTPUT = 800
_NOTE_WITHIN = 300.0
# A shell or a container adds the number of the signal to this.
_KILLED = 128
_LOST = "nodeward lost sight of it, as when a worker stops, and does not run it again"
_RESULTS: dict[Standing, Result] = {
    "done": Result.DONE,
    "failed": Result.FAILED,
    "unknown": Result.UNKNOWN,
}


class ActionActivities(StepActivities):
    """An outcome is `disrupted` if the action has run, or may have."""

    def __init__(
        self,
        scheduler: Scheduler,
        workflows: Workflows,
        runners: Mapping[str, ActionRunner],
        cluster: str,
        metrics: Metrics | None = None,
    ) -> None:
        super().__init__(scheduler, workflows, metrics)
        self._runners, self._cluster = runners, cluster
        # By node. A run outlives its activity, which a missed heartbeat or a reset may end.
        self._running: dict[str, tuple[ActionIntent, asyncio.Task[Outcome | None]]] = {}
        # Intents that may be on their nodes, although their actions were never started.
        self._unsent: set[ActionIntent] = set()

    @activity.defn(name="runAction")
    async def run(self, asked: ActionInput) -> Outcome:
        if asked.action not in self._runners:
            return Outcome(Result.UNKNOWN, "the config no longer defines it")

        async def attempt(reporter: WaitReporter) -> Outcome:
            try:
                while not (outcome := await self._try(asked, reporter)):
                    pass
            except NotSentYetError:
                raise
            except NotSentError as error:
                return Outcome(Result.UNKNOWN, str(error))
            return outcome

        return await self._persist(asked.target, attempt, _LONGEST_PAUSE)

    async def _try(self, asked: ActionInput, reporter: WaitReporter) -> Outcome | None:
        """None: something has changed, so look again."""
        target, runner = asked.target, self._runners[asked.action]
        if target.node not in self._running:
            node = await self._scheduler.read(target.node)
            if node is None or node.uid != target.uid:
                return REPLACED
            intents = node.action_intents(target.incident)
            if unsent := self._unsent.intersection(intents):
                await self._scheduler.record_actions(node, [i for i in intents if i not in unsent])
                return None
            own = next((intent for intent in intents if _covers(intent, asked)), None)
            if running := next((i for i in intents if i.standing == "running"), None):
                self._begin(asked, node, running, reporter, is_new=False)
            elif own and not (own.standing == "unknown" and runner.action.safe_to_repeat):
                return _recalled(own)
            else:
                found = await self._ready_node(asked, runner.action, reporter)
                if not isinstance(found, Node):
                    return found
                if found.action_intents(target.incident) != intents:
                    return None
                now = time.time()
                times = now, now + runner.action.timeout
                new = ActionIntent(
                    str(asked.action), target.attempt, *times, found.boot_id, is_rung=asked.is_rung
                )
                self._begin(asked, found, new, reporter, is_new=True)
        return await self._await_run(asked)

    async def _ready_node(
        self, asked: ActionInput, action: SiteAction, reporter: WaitReporter
    ) -> Node | Outcome | None:
        target = asked.target
        known = self._scheduler.inventory.nodes.get(target.node)
        if asked.after_boot and known and not known.ready:
            if time.time() > target.deadline:
                return Outcome(Result.UNKNOWN, "the node is not Ready after its boot")
            reporter.say(Reason("ActionAwaitsReady", step=asked.action, until=target.deadline))
            await asyncio.sleep(0.5)
            return None
        node = await self._may_disturb(target, asked.action)
        if isinstance(node, Outcome) or not action.disturbs_jobs:
            return node
        if action.reboots and not node.boot_id:
            return Outcome(Result.UNKNOWN, "the node reports no boot ID, which would be the proof")
        pods = await self._scheduler.pods(target.node)
        given_up = asked.stranded and not node.ready
        if left := [str(p) for p in target.in_the_way(pods) if not (given_up and p.terminating)]:
            return Outcome(Result.NOT_EMPTY, listing(left))
        # Only a boot ends the processes that the drain gave up on.
        stuck = [str(pod) for pod in replace(target, hung=[]).in_the_way(pods)]
        if stuck and not (action.reboots or asked.after_boot):
            return Outcome(Result.FAILED, f"{listing(stuck)} was evicted, and may still run")
        return node

    def _begin(
        self,
        asked: ActionInput,
        node: Node,
        intent: ActionIntent,
        reporter: WaitReporter,
        *,
        is_new: bool,
    ) -> None:
        def say(detail: str) -> None:
            reporter.say(
                Reason("AwaitingAction", step=intent.name, until=intent.until, detail=detail)
            )

        if node.name in self._running:
            return
        request = ActionRequest(node, intent, self._arguments(asked) if is_new else (), say)
        work = self._start if is_new else self._find
        task = asyncio.create_task(work(asked.target, request))
        task.add_done_callback(lambda _: self._running.pop(node.name))
        self._running[node.name] = intent, task

    def _arguments(self, asked: ActionInput) -> list[str]:
        values = {
            "node": asked.target.node,
            "cluster": self._cluster,
            "fault": ",".join(asked.faults),
            "gpu": ",".join(asked.gpus),
        }
        return filled(self._runners[asked.action].action.arguments, values)

    async def _await_run(self, asked: ActionInput) -> Outcome | None:
        intent, task = self._running[asked.target.node]

        async def wait() -> Outcome | None:
            return await asyncio.shield(task)

        try:
            outcome = await finish_despite_shutdown(wait())
        except asyncio.CancelledError:
            if activity.is_worker_shutdown():
                # This stops only the watching. The program or the pod goes on.
                task.cancel()
            raise
        if not outcome or _covers(intent, asked):
            return outcome
        # It was another action, or an earlier attempt, which nobody has been told may still run.
        if outcome.result is Result.UNKNOWN and time.time() < intent.until:
            return Outcome(Result.UNKNOWN, f"an earlier run of {intent.name} may not have ended")
        return None

    async def _start(self, target: Target, request: ActionRequest) -> Outcome | None:
        node, intent = request.node, request.intent
        before = node.action_intents(target.incident)
        self._unsent.add(intent)
        # This write fails if the node has changed at all since it was checked.
        is_written = await self._scheduler.record_actions(node, _with(before, intent))
        self._unsent.remove(intent)
        if not is_written:
            return None
        request.say("")
        try:
            ending = await self._runners[intent.name].run(request)
        except NotSentError:
            await self._note(target, intent, None)
            raise
        return await self._conclude(target, request, ending)

    async def _find(self, target: Target, request: ActionRequest) -> Outcome | None:
        runner = self._runners.get(request.intent.name)
        ending = await runner.find(request) if runner else None
        if ending is None and runner and runner.action.safe_to_repeat:
            await self._note(target, request.intent, replace(request.intent, standing="unknown"))
            return None
        return await self._conclude(target, request, ending or Ending(None, trouble=_LOST))

    async def _conclude(self, target: Target, request: ActionRequest, ending: Ending) -> Outcome:
        intent, runner = request.intent, self._runners.get(request.intent.name)
        if runner and runner.action.reboots and (ending.status == 0 or ending.cut_off):
            request.say("a new boot ID must appear")
            if await self._await_boot(target, intent):
                ending = replace(ending, status=0)
            else:
                ending = replace(ending, status=None, trouble="no new boot ID appeared in time")
        standing, detail = _judged(ending)
        ended = replace(intent, standing=standing, until=time.time())
        boot_id = await self._note(target, intent, ended)
        return Outcome(_RESULTS[standing], detail, ended.until, boot_id, disrupted=True)

    async def _await_boot(self, target: Target, intent: ActionIntent) -> bool:
        with self._scheduler.inventory.changes(target.node) as changes, suppress(TimeoutError):
            node = self._scheduler.inventory.nodes.get(target.node)
            while not node or node.uid != target.uid or node.boot_id in ("", intent.boot_id):
                node = await asyncio.wait_for(changes.get(), intent.until - time.time())
            return True
        return False

    async def _note(self, target: Target, intent: ActionIntent, new: ActionIntent | None) -> str:
        """Replace or erase the intent, and return the boot ID. Left as it is, it stops remedies."""
        give_up_at = time.time() + _NOTE_WITHIN
        while time.time() < give_up_at:
            try:
                node = await self._scheduler.read(target.node)
                intents = node.action_intents(target.incident) if node else []
                if not node or not any(one.began == intent.began for one in intents):
                    return ""
                kept = _with(intents, new) if new else [one for one in intents if one != intent]
                if await self._scheduler.record_actions(node, kept):
                    return node.boot_id
            except ServiceError as error:
                log.warning(
                    "The end of %s cannot be noted on %s: %s", intent.name, target.node, error
                )
                await asyncio.sleep(1)
        return ""


def _covers(intent: ActionIntent, asked: ActionInput) -> bool:
    return intent.name == asked.action and intent.attempt >= asked.target.attempt


def _with(intents: list[ActionIntent], new: ActionIntent) -> list[ActionIntent]:
    return [*(intent for intent in intents if intent.name != new.name), new]


def _recalled(intent: ActionIntent) -> Outcome:
    detail = "it ran earlier in this attempt, and is not run again"
    return Outcome(_RESULTS[intent.standing], detail, intent.until, disrupted=True)


def _judged(ending: Ending) -> tuple[Standing, str]:
    said = " / ".join(last_lines(ending.output))
    said = said if len(said) <= _MOST_OUTPUT else f"…{said[-_MOST_OUTPUT:]}"
    output = f'its output ends with "{said}"' if said else ""
    if ending.status == 0:
        return "done", output
    what = ending.trouble if ending.status is None else f"it ended with status {ending.status}"
    # A program that was killed or never found has not failed, and no harsher rung may follow it.
    has_failed = ending.status and ending.status < _KILLED and ending.status not in NOT_STARTED
    return "failed" if has_failed else "unknown", ", and ".join(filter(None, (what, output)))
