"""Collects diagnostics for tickets and approvals. What is missing is listed, and blocks nothing."""

import asyncio
import time

from temporalio import activity

from nodeward.activities.steps import WaitReporter, heartbeating
from nodeward.activities.task_pods import run_task_pod
from nodeward.adapters.metrics.base import Metrics
from nodeward.adapters.schedulers.base import Scheduler
from nodeward.adapters.schedulers.extras import Run, TaskPod, extras_of
from nodeward.errors import ServiceError
from nodeward.faults.bundle import DiagnosticBundle, bundle_of, last_lines
from nodeward.faults.readings import metrics_for
from nodeward.faults.samples import Series
from nodeward.model.fields import MINUTE
from nodeward.model.nodes import Node
from nodeward.policies.remediation.activities import CollectInput
from nodeward.policies.spec.policy import Collector

_AROUND = 15 * MINUTE
_PATIENCE = 5.0


class EvidenceActivities:
    def __init__(self, scheduler: Scheduler, metrics: Metrics | None) -> None:
        self._scheduler, self._metrics = scheduler, metrics

    @activity.defn(name="collectEvidence")
    async def collect(self, asked: CollectInput) -> DiagnosticBundle:
        node = self._scheduler.inventory.nodes.get(asked.node)
        if node is None:
            return DiagnosticBundle(time.time(), gaps=["The node is gone."])
        async with heartbeating():
            series, gaps = await self._readings(asked)
            bundle = bundle_of(node, series, asked.gpus, time.time())
            bundle.gaps = gaps
            if asked.collector:
                run = await self._run_collector(node, asked.collector, asked)
                bundle.output = last_lines(run.output)
                if run.detail or run.exit_code:
                    why = run.detail or f"it ended with status {run.exit_code}"
                    bundle.gaps.append(f"The diagnostics collector did not complete: {why}.")
        return bundle

    async def _run_collector(self, node: Node, collector: Collector, asked: CollectInput) -> Run:
        operations = extras_of(self._scheduler).operations
        if not operations:
            return Run("broken", "it needs Kubernetes")
        if not node.ready:
            return Run("broken", "the node is NotReady")
        if stop := node.hands_off or self._scheduler.inventory.switch:
            return Run("broken", stop.rstrip("."))
        try:
            task_pod = TaskPod("collect", asked.key, asked.until, collector.pod_template)
            return await run_task_pod(operations, node, task_pod, WaitReporter())
        except ServiceError as error:
            return Run("broken", str(error))

    async def _readings(self, asked: CollectInput) -> tuple[list[Series], list[str]]:
        if not self._metrics:
            return [], ["No Prometheus is configured."]
        start, end = asked.around - _AROUND, min(time.time(), asked.around + _AROUND)
        try:
            async with asyncio.timeout(_PATIENCE):
                series = await self._metrics.series(
                    asked.node, metrics_for(asked.faults), start, end
                )
        except (ServiceError, TimeoutError) as error:
            return [], [f"The readings could not be fetched: {str(error) or 'Prometheus is slow'}."]
        return series, [] if series else ["Prometheus has no readings of this node."]
