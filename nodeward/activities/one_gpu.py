"""Finds the pods that hold one faulty GPU."""

import asyncio
import time

from temporalio import activity

from nodeward.activities.metrics_probe import metrics_trouble
from nodeward.activities.steps import REPLACED, StepActivities, WaitReporter
from nodeward.errors import ServiceError
from nodeward.faults.gpus import TEMPERATURE
from nodeward.faults.readings import FRESH_FOR
from nodeward.model.nodes import Node
from nodeward.model.reasons import Reason
from nodeward.policies.drain.one_gpu import OneGpu, doubt_about, place, usage_by_exporter
from nodeward.policies.remediation.activities import LocateInput, Outcome, Result

_LOOK_EVERY = 2.0


class OneGpuActivities(StepActivities):
    @activity.defn(name="findGpuPods")
    async def find_pods(self, asked: LocateInput) -> Outcome:
        """FAILED: there is a doubt, so the whole node must be drained."""
        return await self._persist(asked.target, lambda reporter: self._find(asked, reporter))

    async def _find(self, asked: LocateInput, reporter: WaitReporter) -> Outcome:
        node = await self._scheduler.read(asked.target.node)
        if node is None or node.uid != asked.target.uid:
            return REPLACED
        if not (operations := self._extras.operations):
            return _outcome(Reason("OneGpuNeedsKubernetes"))
        if doubt := doubt_about(node):
            return _outcome(doubt)
        pods = await self._scheduler.pods(node.name)
        if (usage := await operations.claimed_gpus(node, pods)) is None:
            return await self._by_exporter(asked, node, reporter)
        return _outcome(usage if isinstance(usage, Reason) else place(asked.gpus, usage, pods))

    async def _by_exporter(self, asked: LocateInput, node: Node, reporter: WaitReporter) -> Outcome:
        if not self._metrics:
            return _outcome(Reason("NoGpuReadings"))
        began = time.time()
        while True:
            now = time.time()
            try:
                found = await self._metrics.series(node.name, TEMPERATURE, now - FRESH_FOR, now)
            except ServiceError as error:
                # An outage is no ground for ending more jobs.
                if trouble := await metrics_trouble(self._metrics):
                    return Outcome(Result.REFUSED, trouble)
                return _outcome(Reason("GpuPodsUnreadable", detail=str(error)))
            if not (series := [one for one in found if one.samples]):
                return _outcome(Reason("NoGpuReadings"))
            pods = await self._scheduler.pods(node.name)
            usage = usage_by_exporter(series, pods)
            placed = usage if isinstance(usage, Reason) else place(asked.gpus, usage, pods)
            # The node is cordoned, so a scrape from after this began has every pod that it can.
            is_final = max(one.samples[-1][0] for one in series) > began + 1
            if isinstance(placed, OneGpu) or placed.code != "PodsNotPlaced" or is_final:
                return _outcome(placed)
            reporter.say(Reason("AwaitingScrape", **placed.params))
            await asyncio.sleep(_LOOK_EVERY)


def _outcome(found: OneGpu | Reason) -> Outcome:
    if isinstance(found, Reason):
        return Outcome(Result.FAILED, reason=found)
    return Outcome(Result.DONE, one_gpu=found)
