"""Finds the nodes that run no job, since planned work takes those first."""

from temporalio import activity

from nodeward.activities.parallel import in_parallel
from nodeward.adapters.schedulers.base import Scheduler
from nodeward.errors import ServiceError


class IdleActivities:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler

    @activity.defn(name="findIdle")
    async def find_idle(self, nodes: list[str]) -> list[str]:
        found = await in_parallel(nodes, self._is_idle)
        return [node for node, is_idle in zip(nodes, found, strict=True) if is_idle]

    async def _is_idle(self, node: str) -> bool:
        try:
            return not any(pod.holds_gpus for pod in await self._scheduler.pods(node))
        except ServiceError:
            return False
