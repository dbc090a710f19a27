"""Jobs of many pods on Kubernetes: their size, checkpoints and requeueing."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from nodeward.adapters.schedulers.extras import Requeue
from nodeward.adapters.schedulers.inventory import Inventory
from nodeward.adapters.schedulers.kubernetes import kueue, volcano
from nodeward.adapters.schedulers.kubernetes.api import Api, Json
from nodeward.adapters.schedulers.kubernetes.evictions import evict, path_of
from nodeward.adapters.schedulers.kubernetes.feed import Feed, items, pages
from nodeward.adapters.schedulers.kubernetes.objects import (
    CHECKPOINT_BY,
    CHECKPOINT_REQUEST,
    read_pod,
)
from nodeward.errors import ServiceError
from nodeward.policies.drain.pods import Pod


class KubernetesGangs:
    def __init__(self, api: Api, inventory: Inventory, gpu_resources: Sequence[str]) -> None:
        self._api, self._inventory, self._gpu_resources = api, inventory, gpu_resources
        self._kueue = kueue.Kueue(api)
        self.can_requeue = False

    async def feeds(self) -> list[Feed]:
        """Finds out which gang schedulers there are."""
        groups = (await self._api.call("GET", "/apis")).require().get("groups", [])
        present = {group["name"] for group in groups}
        await self._kueue.discover(present=kueue.GROUP in present)
        self.can_requeue = volcano.GROUP in present or bool(self._kueue.version)
        return [self._kueue.feed()] if self._kueue.version else []

    async def sized(self, pods: Sequence[Pod]) -> list[Pod]:
        ganged = [pod for pod in pods if pod.must_leave and (pod.gang or pod.claims_devices)]
        wanted = {pod.job for pod in ganged}
        gpus: defaultdict[str, int] = defaultdict(int)
        nodes: defaultdict[str, set[str]] = defaultdict(set)
        for namespace in sorted({pod.namespace for pod in ganged}):
            async for page in pages(self._api, f"/api/v1/namespaces/{namespace}/pods", {}):
                for raw in page.get("items") or []:
                    pod, node = read_pod(raw, self._gpu_resources), raw["spec"].get("nodeName")
                    if node and pod.must_leave and pod.job in wanted:
                        gpus[pod.job] += pod.gpus or self._claimed(
                            pod, node in nodes[pod.job], node
                        )
                        nodes[pod.job].add(node)
        return [replace(p, job_gpus=gpus[p.job], job_nodes=len(nodes[p.job])) for p in pods]

    async def ask_checkpoint(self, pod: Pod, request: str, deadline: float) -> str:
        by = datetime.fromtimestamp(deadline, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        marks = {CHECKPOINT_REQUEST: request, CHECKPOINT_BY: by}
        patch = {"metadata": {"uid": pod.uid, "annotations": marks}}
        reply = await self._api.call("PATCH", path_of(pod), patch)
        if reply.status in (400, 403):
            return f"pod {pod} cannot be asked for a checkpoint ({reply.message})"
        if reply.status not in (404, 409, 422):
            reply.require()
        return ""

    async def requeue(
        self, pod: Pod, incident: str, say: Callable[[str], None]
    ) -> tuple[Requeue, str]:
        async def may_go() -> tuple[Requeue, str] | None:
            # If the pod is gone, its gang has restarted and must not be requeued again.
            if not await self._alive(pod) or not (in_use := await self._running_member(pod)):
                return Requeue.EVICT, ""
            # A controller deletes the pods, and no disruption budget would stop it.
            blocked = await evict(self._api, in_use, dry_run=True)
            return (Requeue.BLOCKED, blocked) if blocked else None

        if not (raw := await self._alive(pod)):
            return Requeue.EVICT, ""
        say(f"{pod.job} to go back to its queue.")
        if volcano.owns(raw):
            return await volcano.restart(self._api, raw, may_go)
        if not (workload := await self._kueue.workload_of(raw)):
            return Requeue.EVICT, ""
        try:
            return await self._kueue.requeue(workload, raw, incident, may_go)
        except asyncio.CancelledError:
            # A cancellation takes a moment to arrive, so the workflow may have tidied up already.
            with suppress(ServiceError):
                await asyncio.shield(self._kueue.reactivate(incident))
            raise

    def suspended(self) -> list[tuple[str, float]]:
        return list(self._kueue.suspended.values())

    async def reactivate(self, incident: str) -> list[str]:
        return await self._kueue.reactivate(incident)

    async def _alive(self, pod: Pod) -> Json | None:
        pods, named = f"/api/v1/namespaces/{pod.namespace}/pods", f"metadata.name={pod.name}"
        for raw in await items(self._api, pods, {"fieldSelector": named}):
            if raw["metadata"]["uid"] == pod.uid and "deletionTimestamp" not in raw["metadata"]:
                return raw
        return None

    async def _running_member(self, pod: Pod) -> Pod | None:
        """The pod, or for one that has failed, another of its gang unless that has recovered."""
        if not pod.finished:
            return pod
        listed = await items(self._api, f"/api/v1/namespaces/{pod.namespace}/pods", {})
        others = (read_pod(raw, self._gpu_resources) for raw in listed)
        live = [p for p in others if p.job == pod.job and p.must_leave and not p.terminating]
        return None if any(p.created > pod.crashed_at for p in live) else next(iter(live), None)

    def _claimed(self, pod: Pod, counted: bool, node: str) -> int:
        """A DRA claim's size is not in the pod, so the job is taken to hold its whole node."""
        known = self._inventory.nodes.get(node)
        if counted or not (pod.claims_devices and known):
            return 0
        return known.whole_gpus.cards or sum(known.whole_gpus.resources.values())
