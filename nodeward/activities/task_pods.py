"""The steps that run something on the node: two mild remedies, and cleaning up."""

import asyncio
import re
import time
from math import inf

from temporalio import activity

from nodeward.activities.steps import StepActivities, WaitReporter
from nodeward.adapters.power.program import NOT_STARTED
from nodeward.adapters.schedulers.extras import NodeOperations, Run, TaskPod
from nodeward.faults.amd import has_amd_gpus
from nodeward.faults.bundle import last_lines
from nodeward.model.fields import MINUTE
from nodeward.model.nodes import Node
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import Step
from nodeward.model.wording import listing, one_line
from nodeward.policies.remediation.activities import Outcome, RemedyInput, Result, Target

# A UUID, a PCI address or an index. It came from an alert, and goes to a privileged program.
_GPU = re.compile(
    r"GPU-[0-9a-f-]{36}|([0-9a-f]{4}){1,2}:[0-9a-f]{2}:[0-9a-f]{2}(\.\d)?|\d\d?", re.IGNORECASE
)
_CANNOT = Outcome(Result.FAILED, "this cluster's scheduler cannot do that")
# The kubelet shows a failed pull until the next one has ended, and a test's image is large.
_MAY_STALL_FOR = {"reset": 30.0, "collect": MINUTE, "test": 10 * MINUTE}
_PLUGIN_STARTS_WITHIN = 45.0
# nvidia-smi lacks permission or its library, or chroot could not start it.
_RESET_NOT_SET_UP = (4, 12, 125, *NOT_STARTED)


async def run_task_pod(
    operations: NodeOperations, node: Node, task_pod: TaskPod, reporter: WaitReporter
) -> Run:
    """Ends when the program has, or its time is up."""
    pause, stalled_at = 0.1, inf
    while (run := await operations.run(node, task_pod)).state in ("waiting", "stalled", "running"):
        now = time.time()
        stalled_at = min(stalled_at, now) if run.state == "stalled" else inf
        if now > task_pod.until and run.state == "running":
            return Run("overdue", "it did not end in time")
        if now > min(task_pod.until, stalled_at + _MAY_STALL_FOR[task_pod.kind]):
            return Run("broken", f"its pod did not start ({run.detail})")
        reporter.say(
            Reason("AwaitingTaskPod", kind=task_pod.kind, until=task_pod.until, detail=run.detail)
        )
        await asyncio.sleep(min(pause := min(pause * 1.5, 10.0), max(0, task_pod.until - now)))
    return run


class TaskPodActivities(StepActivities):
    @activity.defn(name="restartDevicePlugin")
    async def restart_plugin(self, asked: RemedyInput) -> Outcome:
        async def attempt(reporter: WaitReporter) -> Outcome:
            if not (operations := self._extras.operations):
                return _CANNOT
            node = await self._may_disturb(asked.target, Step.RESTART_PLUGIN)
            if isinstance(node, Outcome):
                return node
            run = await operations.restart_plugin(node, asked.began)
            if run.state == "broken":
                # This is a set-up error, so it must not lead to a reboot.
                return Outcome(Result.UNKNOWN, run.detail)
            until = min(asked.target.deadline, time.time() + _PLUGIN_STARTS_WITHIN)
            if stalled := await _plugin_stalls(operations, node, until, reporter):
                return Outcome(Result.UNKNOWN, f"its new pod cannot start: {stalled}")
            return Outcome(Result.DONE, f"Restarted the device plugin: {run.detail}.")

        return await self._persist(asked.target, attempt)

    @activity.defn(name="resetGpu")
    async def reset_gpu(self, asked: RemedyInput) -> Outcome:
        if len(asked.gpus) != 1 or not _GPU.fullmatch(asked.gpus[0]):
            named = listing([one_line(gpu, 64) for gpu in asked.gpus]) or "none"
            return Outcome(Result.FAILED, f"the evidence must name one GPU, and names {named}")
        if not (operations := self._extras.operations):
            return _CANNOT
        return await self._persist(
            asked.target, lambda reporter: self._reset(operations, asked, reporter)
        )

    @activity.defn(name="cleanUp")
    async def clean_up(self, target: Target) -> Outcome:
        async def attempt(_: WaitReporter) -> Outcome:
            if gangs := self._extras.gangs:
                await gangs.reactivate(target.incident)
            if operations := self._extras.operations:
                await operations.clean_up(target.node)
            return Outcome(Result.DONE)

        return await self._persist(target, attempt)

    async def _reset(
        self, operations: NodeOperations, asked: RemedyInput, reporter: WaitReporter
    ) -> Outcome:
        target, (gpu,) = asked.target, asked.gpus
        node = await self._empty_node(target)
        if isinstance(node, Outcome):
            return node
        if has_amd_gpus(node):
            return Outcome(Result.FAILED, "only an NVIDIA GPU can be reset alone, and it has AMD's")
        # The first try's pod may have been cleaned up, and no new one has time to run.
        if activity.info().attempt > 1 and time.time() > target.deadline:
            return Outcome(Result.FAILED, "it did not end in time")
        while agents := await operations.stand_down(node, target.deadline):
            if time.time() > target.deadline:
                return Outcome(Result.FAILED, f"{listing(agents)} did not stand down")
            reporter.say(Reason("AwaitingOperatorPods", pods=list(agents)))
            await asyncio.sleep(0.5)
        node = await self._empty_node(target)
        if isinstance(node, Outcome):
            # Those pods set labels. A node that leaves its pool without them would loop here.
            if node.reason and node.reason.code == "NoPolicy":
                why = "the node leaves its pool when the GPU Operator's pods stop"
                return Outcome(Result.UNKNOWN, f"{why}. Select it by a label that stays")
            return node
        run = await run_task_pod(
            operations, node, TaskPod("reset", asked.key, target.deadline, gpu=gpu), reporter
        )
        if run.state == "ended" and not run.exit_code:
            return Outcome(Result.DONE, f"Reset {gpu}.")
        # Only a reset that was really tried is a ground for a reboot.
        tried = run.state in ("ended", "overdue") and run.exit_code not in _RESET_NOT_SET_UP
        return Outcome(Result.FAILED if tried else Result.UNKNOWN, ending(run))

    async def _empty_node(self, target: Target) -> Node | Outcome:
        node = await self._may_disturb(target, Step.RESET_GPU)
        if isinstance(node, Outcome):
            return node
        left = [str(pod) for pod in target.in_the_way(await self._scheduler.pods(target.node))]
        return Outcome(Result.NOT_EMPTY, listing(left)) if left else node


async def _plugin_stalls(
    operations: NodeOperations, node: Node, until: float, reporter: WaitReporter
) -> str:
    """Why the new pod lacks its image or config. Any other failure may be a sick GPU's."""
    while (run := await operations.plugin_state(node)).state in ("waiting", "stalled"):
        if (left := until - time.time()) <= 0:
            return run.detail if run.state == "stalled" else ""
        reporter.say(Reason("AwaitingDevicePlugin", detail=run.detail))
        await asyncio.sleep(min(1.0, left))
    return ""


def ending(run: Run) -> str:
    if run.state != "ended":
        return run.detail
    said = " / ".join(last_lines(run.output)[-3:]) or run.detail or "no output"
    return f"it ended with status {run.exit_code}: {said}"
