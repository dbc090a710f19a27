"""Runs active checks, waits until a node is fit for one, and finds the nodes that are due."""

import asyncio
import random
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

from temporalio import activity

from nodeward.activities.parallel import in_parallel
from nodeward.activities.steps import REPLACED, StepActivities, WaitReporter, long_wait_begins
from nodeward.activities.task_pods import ending, run_task_pod
from nodeward.adapters.power.program import NOT_STARTED
from nodeward.adapters.schedulers.extras import NodeOperations, Run, TaskPod
from nodeward.errors import ServiceError
from nodeward.faults.amd import has_amd_gpus
from nodeward.faults.diagnostics import diag_figures, judge_diag
from nodeward.faults.figures import Figures, far_below, printed_in
from nodeward.faults.health import expected_gpus, lacks, unfit
from nodeward.faults.peers import built_like, by_its_peers
from nodeward.faults.rvs import judge_rvs, rvs_figures
from nodeward.model.checks import VERIFY_TEST, CheckResult, Verdict, last_result
from nodeward.model.fields import DAY, MINUTE
from nodeward.model.nodes import Gpus, Node
from nodeward.model.reasons import Reason
from nodeward.model.wording import listing
from nodeward.policies.coordinator.checks import Wanted
from nodeward.policies.drain.pods import Pod
from nodeward.policies.remediation.activities import Outcome, Result, Target, TestInput
from nodeward.policies.remediation.checks import Joined, JoinInput
from nodeward.views.sentences import text

_RESULTS = {
    "passed": Result.DONE,
    "slow": Result.SLOW,
    "failed": Result.FAILED,
    "not-run": Result.UNKNOWN,
}
_LOOK_EVERY = 0.5
_MOST_PEERS, _MOST_LOOKED_UP = 200, 64


class CheckActivities(StepActivities):
    @activity.defn(name="testNode")
    async def test(self, asked: TestInput) -> Outcome:
        """NOT_EMPTY: a job holds GPUs, or one waits that the check must give way to."""
        if not (operations := self._extras.operations):
            return Outcome(Result.DONE, "No active test was run: it needs Kubernetes.")
        return await self._persist(
            asked.target, lambda reporter: self._test(operations, asked, reporter)
        )

    @activity.defn(name="awaitIdle")
    async def await_idle(self, target: Target) -> Outcome:
        """PATIENT: the wait has grown long, and is to be started again."""

        async def attempt(_: WaitReporter) -> Outcome:
            until = min(target.deadline, long_wait_begins())
            async with self._scheduler.watch_pods(target.node) as watch:
                while (busy := _jobs(watch.pods, target.hung)) and time.time() < until:
                    await watch.changed(until - time.time())
            late = Result.NOT_EMPTY if until == target.deadline else Result.PATIENT
            return Outcome(late if busy else Result.DONE, busy)

        return await self._persist(target, attempt)

    @activity.defn(name="awaitGpus")
    async def await_gpus(self, asked: JoinInput) -> Joined:
        target, inventory = asked.target, self._scheduler.inventory
        seen, gpus = None, None
        async with self._reporting(target) as reporter:
            while True:
                if not (node := inventory.nodes.get(target.node)) or node.uid != target.uid:
                    node = Node(target.node, target.uid, ready=False)
                if node.whole_gpus.offered != seen:
                    seen, others = node.whole_gpus.offered, list(inventory.nodes.values())
                    gpus = await asyncio.to_thread(_should_have, node, asked.gpus, others)
                lacking = await self._lacks(node, gpus)
                if not lacking or (time.time() > target.deadline and not inventory.trouble):
                    return Joined(node.boot_id, gpus, lacking)
                reporter.say(Reason("AwaitingGpus", until=target.deadline, detail=lacking))
                await asyncio.sleep(2 * _LOOK_EVERY)

    @activity.defn(name="findNodesToCheck")
    async def find_due(self, pools: list[Wanted]) -> dict[str, list[str]]:
        found, nodes = dict[str, list[str]](), list(self._scheduler.inventory.nodes.values())
        for wanted in pools:
            due = await asyncio.to_thread(due_nodes, nodes, wanted, time.time())
            is_free = await in_parallel([node for node, _ in due], self._is_free)
            free = (one for one, ok in zip(due, is_free, strict=True) if ok)
            found |= {node.name: checks for node, checks in islice(free, wanted.most)}
        return found

    async def _is_free(self, node: Node) -> bool:
        try:
            return not (await self._wanted(node) or _jobs(await self._scheduler.pods(node.name)))
        except ServiceError:
            return False

    async def _wanted(self, node: Node) -> str:
        try:
            job = await self._extras.checks.job_waiting_for(node) if self._extras.checks else ""
        except ServiceError as error:
            return str(error).rstrip(".")
        return job and f"{job} waits for GPUs"

    async def _lacks(self, node: Node, gpus: Gpus | None) -> str:
        if node.ready and not gpus:
            return "it offers no GPU"
        if node.labels.get("nvidia.com/mig.config.state") in ("pending", "rebooting"):
            return "its GPUs are being partitioned"
        try:
            failed = unfit(node, gpus) or await self._scheduler.inspect(node.name)
        except ServiceError as error:
            return str(error).rstrip(".")
        return failed.reason if failed else ""

    async def _test(
        self, operations: NodeOperations, asked: TestInput, reporter: WaitReporter
    ) -> Outcome:
        target = asked.target
        node = await self._scheduler.read(target.node)
        if node is None or node.uid != target.uid:
            return Outcome(Result.UNKNOWN, text(REPLACED.reason).rstrip("."))
        # The node is cordoned by now, so this finds a job that came since it was seen idle.
        busy = _jobs(await self._scheduler.pods(target.node), target.hung)
        if busy := busy or (await self._wanted(node) if asked.gives_way else ""):
            return Outcome(Result.NOT_EMPTY, busy)
        if isinstance(run := await self._run(operations, node, asked, reporter), str):
            return Outcome(Result.NOT_EMPTY, run)
        result = await self._compared(node, _result_of(run, asked, node), asked.slow_percent)
        if self._extras.checks and (result.figures or asked.check != VERIFY_TEST):
            await self._extras.checks.record(node, result)
        return Outcome(_RESULTS[result.verdict], result.detail)

    async def _run(
        self, operations: NodeOperations, node: Node, asked: TestInput, reporter: WaitReporter
    ) -> Run | str:
        """The run, or else the job that it gives way to."""
        test = asked.test
        task_pod = TaskPod(
            "test",
            asked.key,
            asked.target.deadline,
            test.pod_template or "",
            test.image or "",
            test.level,
            gpus=asked.gpus,
            beside_pods=asked.beside_pods,
        )
        if not asked.beside_pods:
            return await run_task_pod(operations, node, task_pod, reporter)
        # A scheduler that had chosen the node just before the cordon still places its pod.
        async with self._scheduler.watch_pods(node.name) as watch:
            running = asyncio.create_task(run_task_pod(operations, node, task_pod, reporter))
            try:
                while True:
                    await asyncio.wait([running], timeout=_LOOK_EVERY)
                    if job := _jobs(watch.pods, asked.target.hung):
                        return job
                    if running.done():
                        return running.result()
                    if asked.gives_way and (job := await self._wanted(node)):
                        return job
            finally:
                running.cancel()

    async def _compared(self, node: Node, result: CheckResult, percent: int) -> CheckResult:
        if result.verdict != "passed" or not (result.figures and percent):
            return result
        others = list(self._scheduler.inventory.nodes.values())
        peers = await asyncio.to_thread(figures_of_peers, node, result, others)
        slow = far_below(result.figures, peers, percent)
        return replace(result, verdict="slow", detail=slow) if slow else result


def figures_of_peers(node: Node, result: CheckResult, others: Iterable[Node]) -> list[Figures]:
    """What the same program gave where it passed, on nodes that are built like this one."""
    alike = (other for other in others if result.check in other.checks and built_like(node, other))
    theirs = filter(None, (last_result(other.checks, result.check) for other in alike))
    passed = (r.figures for r in theirs if (r.verdict, r.program) == ("passed", result.program))
    return list(islice(passed, _MOST_PEERS))


def due_nodes(nodes: Sequence[Node], wanted: Wanted, now: float) -> list[tuple[Node, list[str]]]:
    """A sample, so that busy nodes cannot hide an idle one. The longest unchecked comes first."""
    found, but_not = [], {*wanted.but_not}
    for node in random.sample(nodes, len(nodes)):
        in_service = node.ready and not (node.cordoned or node.hands_off or node.coming_or_going)
        if not in_service or node.name in but_not or not wanted.selector.matches(node.labels):
            continue
        times = {check: _due_at(node, check, every, now) for check, every in wanted.every.items()}
        due = [check for check, at in times.items() if at <= now]
        if due and not (node.is_untested or lacks(node.usable_gpus, node.whole_gpus.offered)):
            found.append((min(times.values()), node, due))
        if len(found) == _MOST_LOOKED_UP:
            break
    return [(node, due) for _, node, due in sorted(found, key=lambda one: one[0])]


def _due_at(node: Node, check: str, every: float, now: float) -> float:
    last = last_result(node.checks, check)
    # A time in the future must not put the check off for ever.
    if not last or last.at > now + MINUTE:
        return 0.0
    return last.at + (every if last.verdict == "passed" else min(every, DAY))


def _should_have(node: Node, from_policy: int | None, others: list[Node]) -> Gpus | None:
    gpus = expected_gpus(node.whole_gpus, from_policy, lost=True)
    return by_its_peers(node, gpus, others) if gpus and from_policy is None else gpus


def _jobs(pods: Iterable[Pod], hung: Sequence[str] = ()) -> str:
    busy = [str(pod) for pod in pods if pod.holds_gpus and pod.uid not in hung]
    return f"{listing(busy)} still holds GPUs" if busy else ""


def _result_of(run: Run, asked: TestInput, node: Node) -> CheckResult:
    test, figures = asked.test, Figures()
    verdict: Verdict
    if run.state == "overdue" and asked.check != VERIFY_TEST:
        # A bad GPU or link often hangs a test.
        verdict, detail = "failed", "it was still running at its timeout"
    elif run.state != "ended" or (test.image and run.detail):
        verdict, detail = "not-run", f"the active test could not run: {run.detail}"
    elif test.image and has_amd_gpus(node):
        found = judge_rvs(run.output, run.exit_code, test.level, sum(asked.gpus.resources.values()))
        verdict, detail, figures = found.verdict, found.detail, rvs_figures(run.output)
    elif test.image:
        found = judge_diag(run.output, run.exit_code, test.level, asked.gpus.cards)
        verdict, detail, figures = found.verdict, found.detail, diag_figures(run.output)
    elif run.exit_code:
        verdict = "not-run" if run.exit_code in NOT_STARTED else "failed"
        detail = f"the test {test.pod_template} failed: {ending(run)}"
    else:
        verdict, is_named = "passed", asked.check != VERIFY_TEST
        detail = "" if is_named else f"The test {test.pod_template} passed."
        figures = printed_in(run.output)
    return CheckResult(asked.check, verdict, time.time(), detail, figures, run.program)
