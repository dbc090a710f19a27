"""Actions that are a pod on the node. The pod outlives a worker, and the next one finds it."""

import asyncio
import time
from dataclasses import replace

from nodeward.adapters.actions.base import ActionRequest, Ending
from nodeward.adapters.power.base import NotSentError
from nodeward.adapters.schedulers.extras import NodeOperations, Run, TaskPod
from nodeward.config.actions import SiteAction
from nodeward.errors import ServiceError

# A kubelet shows a failed pull until the next one has ended.
_MAY_STALL_FOR = 600.0
_LONGEST_PAUSE = 10.0
_NO_PODS = "a podTemplate needs a Kubernetes cluster"


class PodAction:
    def __init__(self, action: SiteAction, operations: NodeOperations | None) -> None:
        self.action, self._operations = action, operations

    async def run(self, request: ActionRequest) -> Ending:
        if not self._operations:
            raise NotSentError(_NO_PODS)
        ending = await self._follow(self._operations, request, may_start=True)
        return ending or Ending(None, trouble="its pod is gone", cut_off=True)

    async def find(self, request: ActionRequest) -> Ending | None:
        operations = self._operations
        return await self._follow(operations, request, may_start=False) if operations else None

    async def check(self) -> list[str]:
        if not self._operations:
            return [_NO_PODS]
        return await self._operations.check_template(self.action.pod_template or "")

    async def _follow(
        self, operations: NodeOperations, request: ActionRequest, *, may_start: bool
    ) -> Ending | None:
        intent = request.intent
        pod = TaskPod(
            "action",
            f"{intent.name} {intent.began}",
            intent.until,
            self.action.pod_template or "",
            args=tuple(request.arguments),
            this_boot_only=self.action.reboots,
            may_start=may_start,
        )
        pause, moved_at, may_exist = 0.1, time.time(), False
        while True:
            try:
                run = await operations.run(request.node, pod)
            except ServiceError as error:
                run, may_exist = Run("waiting", str(error)), True
            else:
                if run.state == "refused" and not may_exist:
                    raise NotSentError(run.detail)
                # A pod that somebody deletes must not be made again.
                pod = replace(pod, may_start=False)
            now = time.time()
            moved_at = moved_at if run.state == "stalled" else now
            has_time = now < min(intent.until, moved_at + _MAY_STALL_FOR)
            if not (has_time and run.state in ("waiting", "stalled", "running")):
                return _ending(run)
            request.say(run.detail)
            pause = min(1.5 * pause, _LONGEST_PAUSE)
            await asyncio.sleep(min(pause, intent.until - now))


def _ending(run: Run) -> Ending | None:
    match run.state:
        case "absent":
            return None
        case "ended":
            return Ending(run.exit_code, run.output or run.detail)
        case "running" | "overdue":
            return Ending(None, run.output, "it did not end in time")
        case _:
            return Ending(None, run.output, run.detail, cut_off=run.state == "stopped")
