"""Jobs of many pods on Kubernetes: their size, checkpoints and requeueing."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from nodeward.adapters.schedulers.extras import Requeue
from nodeward.adapters.schedulers.inventory import Inventory
from nodeward.adapters.schedulers.kubernetes import kueue, volcano
from nodeward.adapters.schedulers.kubernetes.api import Api, Json, RefusedError
from nodeward.adapters.schedulers.kubernetes.budgets import budgets_in
from nodeward.adapters.schedulers.kubernetes.evictions import evict, path_of
from nodeward.adapters.schedulers.kubernetes.feed import items, pages
from nodeward.adapters.schedulers.kubernetes.pods import (
    CHECKPOINT_BY,
    CHECKPOINT_REQUEST,
    VOLCANO,
    is_volcanos,
    read_pod,
    ties,
)
from nodeward.adapters.temporal.locks import Locks
from nodeward.errors import ServiceError
from nodeward.policies.drain.budgets import gang_protection, protection
from nodeward.policies.drain.pods import Pod

log = logging.getLogger(__name__)

_DISCOVER_EVERY = 10.0
# A budget counts a requeued gang only once the controller has deleted its pods.
_UNCOUNTED_FOR = 20.0


class KubernetesGangs:
    def __init__(
        self, api: Api, inventory: Inventory, gpu_resources: Sequence[str], locks: Locks
    ) -> None:
        self._api, self._inventory, self._gpu_resources = api, inventory, gpu_resources
        self._kueue, self._locks = kueue.Kueue(api), locks
        self.can_requeue = False
        self.listeners: list[Callable[[], None]] = []

    async def discover(self) -> None:
        """Finds out which gang schedulers there are."""
        groups = (await self._api.call("GET", "/apis")).require().get("groups", [])
        present = {group["name"]: group for group in groups}
        try:
            await self._kueue.discover(present.get(kueue.GROUP))
        finally:
            # A Kueue that fails must not hide Volcano.
            if (found := VOLCANO in present or bool(self._kueue.version)) != self.can_requeue:
                self.can_requeue = found
                for listener in self.listeners:
                    listener()

    async def follow(self) -> None:
        """Follow Kueue's Workloads, and notice a gang scheduler that is installed or removed."""
        while True:
            feed = self._kueue.feed
            following = feed and asyncio.create_task(feed.follow(lambda _: None))
            try:
                while self._kueue.feed is feed:
                    await asyncio.sleep(_DISCOVER_EVERY)
                    try:
                        await self.discover()
                    except ServiceError as error:
                        log.debug("Cannot check which gang schedulers are installed: %s", error)
            finally:
                if following:
                    following.cancel()

    async def sized(self, pods: Sequence[Pod]) -> list[Pod]:
        ganged = [pod for pod in pods if pod.must_leave and (pod.gang or pod.claims_devices)]
        gangs, here = {pod.job for pod in ganged if pod.gang}, {pod.uid for pod in ganged}
        gpus: defaultdict[str, int] = defaultdict(int)
        nodes: defaultdict[str, set[str]] = defaultdict(set)
        for namespace in sorted({pod.namespace for pod in ganged}):
            async for page in pages(self._api, f"/api/v1/namespaces/{namespace}/pods", {}):
                for raw in page.get("items") or []:
                    pod, node = read_pod(raw, self._gpu_resources), raw["spec"].get("nodeName")
                    wanted = pod.job in gangs if pod.gang else pod.uid in here
                    if node and pod.must_leave and wanted:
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
        if not (raw := await self._alive(pod)):
            return Requeue.EVICT, ""
        if not (workload := await self._kueue.workload_of(raw)) and not is_volcanos(raw):
            return Requeue.EVICT, ""
        tied = await self._tied_to(raw)
        members = [read_pod(one, self._gpu_resources) for one in tied]
        live = [member for member in members if not (member.finished or member.terminating)]
        if any(member.gang != pod.gang for member in live):
            # A requeue would also end pods that are not of this gang.
            return Requeue.EVICT, ""

        async def may_go() -> tuple[Requeue, str] | None:
            # A gang that has restarted, or replaced its failed pod, must not be requeued again.
            recovered = pod.finished and any(member.created > pod.crashed_at for member in live)
            if recovered or not (live and await self._alive(pod)):
                return Requeue.EVICT, ""
            blocked = await self._protection(live[0] if pod.finished else pod, live)
            return (Requeue.BLOCKED, blocked) if blocked else None

        say(f"{pod.job} to go back to its queue.")
        if is_volcanos(raw):
            return await volcano.restart(self._api, raw, tied, may_go)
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

    async def _tied_to(self, raw: Json) -> list[Json]:
        """The pods on any node that a requeue of this one may end."""
        path, its = f"/api/v1/namespaces/{raw['metadata']['namespace']}/pods", ties(raw)
        listed = pages(self._api, path, {})
        return [one async for page in listed for one in page.get("items") or [] if ties(one) & its]

    async def _protection(self, pod: Pod, gang: list[Pod]) -> str:
        """The gang's controller deletes its pods and asks no budget, so they are asked here."""
        try:
            budgets = await budgets_in(self._api, pod.namespace)
        except RefusedError as error:
            if error.status != 403:
                raise
            return (
                f"{pod.job} is not requeued while its disruption budgets cannot be read. "
                "RBAC must allow list on poddisruptionbudgets.policy"
            )
        # A webhook may protect pods too.
        refusal = await evict(self._api, pod, dry_run=True)
        if blocked := gang_protection(gang, budgets) or protection(pod, budgets) or refusal:
            return blocked
        for name in sorted(budget.name for budget in budgets if any(map(budget.covers, gang))):
            lease = f"budget/{pod.namespace}/{name}"
            if not await self._locks.lease(lease, pod.job, _UNCOUNTED_FOR):
                return (
                    f"PodDisruptionBudget {name} has not yet counted a gang that was just requeued"
                )
        return ""

    def _claimed(self, pod: Pod, counted: bool, node: str) -> int:
        """A DRA claim's size is not in the pod, so the job is taken to hold its whole node."""
        known = self._inventory.nodes.get(node)
        if counted or not (pod.claims_devices and known):
            return 0
        return known.whole_gpus.cards or sum(known.whole_gpus.resources.values())
