"""Requeues a Kueue Workload by deactivating it for a moment, and never leaves it so."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from functools import partial
from urllib.parse import quote

from nodeward.adapters.schedulers.extras import Requeue
from nodeward.adapters.schedulers.kubernetes.api import Api, Json, Reply
from nodeward.adapters.schedulers.kubernetes.feed import Feed, items, served
from nodeward.adapters.schedulers.kubernetes.objects import controller_of, time_of
from nodeward.adapters.schedulers.kubernetes.pods import (
    JOB_SET,
    KUBEFLOW_JOB,
    KUEUE_WORKLOAD,
    crashed_at,
    is_served_by_kueue,
    kueue_group,
)
from nodeward.adapters.schedulers.unreadable import as_number
from nodeward.model.fields import MINUTE

GROUP = "kueue.x-k8s.io"
# A label with the incident, and an annotation with the time by which it is to be active again.
DEACTIVATED = "nodeward.dev/deactivated"
# Pods on a dead node keep the quota for ever.
_WAIT_FOR = 3 * MINUTE


class Kueue:
    def __init__(self, api: Api) -> None:
        self._api, self.version = api, ""
        # By Workload: the incident that has deactivated it, and until when.
        self.suspended: dict[str, tuple[str, float]] = {}
        # Keeps `suspended` up to date, while it is followed.
        self.feed: Feed | None = None
        self._group: Json | None = None

    async def discover(self, group: Json | None) -> None:
        """`group` is Kueue's entry in the API's list of groups."""
        if self.version and group == self._group:
            return
        versions = ("v1beta2", "v1beta1")
        version = await served(self._api, GROUP, "workloads", versions) if group else ""
        if version != self.version:
            feed, suspended = None, dict[str, tuple[str, float]]()
            if version:
                path, changed = f"/apis/{GROUP}/{version}/workloads", partial(_note, suspended)
                feed = Feed(self._api, path, changed, {"labelSelector": DEACTIVATED})
                await feed.load()
            self.version, self.feed, self.suspended = version, feed, suspended
        self._group = group

    async def workload_of(self, pod: Json) -> str:
        """The path of the pod's Workload, or nothing. A service's Workload is never requeued."""
        if not self.version or is_served_by_kueue(pod):
            return ""
        meta, owner = pod["metadata"], controller_of(pod)
        workloads = self._path(meta["namespace"])
        if named := meta.get("annotations", {}).get(KUEUE_WORKLOAD) or kueue_group(pod):
            query = {"fieldSelector": f"metadata.name={_escaped(named)}"}
        elif owner:
            # Only a gang whose whole size was seen may be requeued, and these labels showed it.
            joined = meta.get("labels", {}).keys() & {JOB_SET, KUBEFLOW_JOB}
            above = await self._owner_above(meta["namespace"], owner) if joined else []
            uids = ",".join([owner["uid"], *above])
            query = {"labelSelector": f"{GROUP}/job-uid in ({uids})"}
        else:
            return ""
        found = [w for w in await items(self._api, workloads, query) if not _since(w, "Finished")]
        return f"{workloads}/{found[0]['metadata']['name']}" if found else ""

    async def requeue(
        self,
        path: str,
        pod: Json,
        incident: str,
        may_go: Callable[[], Awaitable[tuple[Requeue, str] | None]],
    ) -> tuple[Requeue, str]:
        """`may_go` is asked after the Workload is read. If it returns None, go ahead."""
        name = f"Kueue Workload {pod['metadata']['namespace']}/{path.rpartition('/')[2]}"
        done = Requeue.EVICT, ""
        while (reply := await self._api.call("GET", path)).status != 404:
            workload = reply.require()
            admitted = _since(workload, "QuotaReserved")
            if DEACTIVATED in workload["metadata"].get("labels", {}):
                # Kueue may miss a deactivation that is undone before it has released the quota.
                done = Requeue.DONE, f"Requeued {name}."
                if admitted and _until(workload) > time.time():
                    await asyncio.sleep(0.5)
                elif await self._activate(workload):
                    break
                continue
            # A pod that failed before the admission is left over from an earlier run.
            left_over = 0 < crashed_at(pod["status"]) < admitted
            if done[1] or left_over or not (admitted and workload["spec"].get("active", True)):
                break
            if answer := await may_go():
                return answer
            until = str(int(time.time() + _WAIT_FOR))
            reply = await self._write(workload, incident, until, active=False)
            if reply.status in (400, 403, 422):
                return Requeue.BLOCKED, f"{name} cannot be requeued ({reply.message})"
            if reply.status not in (404, 409):
                reply.require()
        return done

    async def reactivate(self, incident: str) -> list[str]:
        done = []
        while marked := await self._marked(f"{DEACTIVATED}={incident}"):
            done += [
                "{namespace}/{name}".format_map(workload["metadata"])
                for workload in marked
                if await self._activate(workload)
            ]
        return done

    async def _marked(self, selector: str) -> list[Json]:
        if not self.version:
            return []
        return await items(self._api, self._path(""), {"labelSelector": selector})

    async def _activate(self, workload: Json) -> bool:
        reply = await self._write(workload, None, None, active=True)
        return reply.status not in (404, 409) and bool(reply.require())

    async def _write(
        self, workload: Json, incident: str | None, until: str | None, *, active: bool
    ) -> Reply:
        """Write our mark and `spec.active` in one patch, so a crash loses neither."""
        meta = workload["metadata"]
        marks = {"labels": {DEACTIVATED: incident}, "annotations": {DEACTIVATED: until}}
        patch = {
            "metadata": {"resourceVersion": meta["resourceVersion"], **marks},
            "spec": {"active": active},
        }
        return await self._api.call(
            "PATCH", f"{self._path(meta['namespace'])}/{meta['name']}", patch
        )

    async def _owner_above(self, namespace: str, owner: Json) -> list[str]:
        """A JobSet or an MPIJob is queued, and the Jobs that it makes are not."""
        if (owner["apiVersion"], owner["kind"]) != ("batch/v1", "Job"):
            return []
        path = f"/apis/batch/v1/namespaces/{namespace}/jobs/{quote(owner['name'], safe='')}"
        reply = await self._api.call("GET", path)
        above = {} if reply.status in (403, 404) else controller_of(reply.require())
        return [above["uid"]] if above else []

    def _path(self, namespace: str) -> str:
        within = f"/namespaces/{namespace}" if namespace else ""
        return f"/apis/{GROUP}/{self.version}{within}/workloads"


def _note(suspended: dict[str, tuple[str, float]], name: str, workload: Json | None) -> None:
    suspended.pop(name, None)
    if workload:
        suspended[name] = workload["metadata"]["labels"][DEACTIVATED], _until(workload)


def _since(workload: Json, kind: str) -> float:
    """When the condition became true, or 0 if it is not."""
    conditions = workload.get("status", {}).get("conditions", [])
    true = (c for c in conditions if c["type"] == kind and c["status"] == "True")
    return next((time_of(c["lastTransitionTime"]) for c in true), 0.0)


def _until(workload: Json) -> float:
    text = workload["metadata"].get("annotations", {}).get(DEACTIVATED, "")
    return min(as_number(text) or 0.0, time.time() + _WAIT_FOR)


def _escaped(value: str) -> str:
    return re.sub(r"[\\,=]", r"\\\g<0>", value)
