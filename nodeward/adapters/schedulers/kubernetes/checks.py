"""What active checks need beside their pods: each node's record, and the jobs that wait."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from nodeward.adapters.schedulers.kubernetes import devices
from nodeward.adapters.schedulers.kubernetes.api import Api, Json
from nodeward.adapters.schedulers.kubernetes.feed import Feed
from nodeward.adapters.schedulers.kubernetes.objects import CHECKED, TASK_POD, time_of
from nodeward.errors import ServiceError
from nodeward.model.checks import CheckResult, to_keep
from nodeward.model.nodes import UNTESTED, Node

_UNPLACED = {"fieldSelector": "spec.nodeName=,status.phase=Pending"}
_CORDON = "node.kubernetes.io/unschedulable"
# A pod that a scheduler has not refused is only on its way, for this long.
_PLACED_WITHIN = 3.0
_OPERATORS: dict[str, Callable[[str | None, list[str]], bool]] = {
    "In": lambda value, values: value in values,
    "NotIn": lambda value, values: value not in values,
    "Exists": lambda value, _: value is not None,
    "DoesNotExist": lambda value, _: value is None,
}


@dataclass(frozen=True, slots=True)
class WaitingJob:
    gpus: Mapping[str, int]
    claims_devices: bool
    selector: Mapping[str, str]
    terms: Sequence[Json]
    tolerations: Sequence[Json]
    waits_from: float

    def could_fit(self, node: Node) -> bool:
        """In doubt it could, since a check that gives way costs little."""
        offers = node.usable_gpus
        has_room = all(offers.get(name, 0) >= count for name, count in self.gpus.items())
        taints = (t for t in node.taints if t["key"] != _CORDON and t["effect"].startswith("No"))
        return (
            (has_room or self.claims_devices or devices.DRA in offers)
            and self.selector.items() <= node.labels.items()
            and (not self.terms or any(_holds(term, node) for term in self.terms))
            and all(any(_tolerates(one, taint) for one in self.tolerations) for taint in taints)
        )


class KubernetesChecks:
    def __init__(self, api: Api, gpu_resources: Sequence[str]) -> None:
        self._api, self._gpu_resources = api, gpu_resources
        self._waiting: dict[str, WaitingJob] = {}
        self._following: asyncio.Task[None] | None = None
        self._starting, self._trouble = asyncio.Lock(), ""

    async def record(self, node: Node, result: CheckResult) -> None:
        meta = {"uid": node.uid, "annotations": {CHECKED + result.check: to_keep(result)}}
        reply = await self._api.call("PATCH", f"/api/v1/nodes/{node.name}", {"metadata": meta})
        if reply.status not in (404, 409, 422):
            reply.require()

    async def job_waiting_for(self, node: Node) -> str:
        async with self._starting:
            # Only a cluster with periodic checks pays for this watch.
            if not self._following:
                feed = Feed(self._api, "/api/v1/pods", self._pod_changed, _UNPLACED)
                self._waiting = {}
                await feed.load()
                self._following = asyncio.create_task(feed.follow(self._feed_changed))
        if self._trouble:
            raise ServiceError(f"The waiting jobs are not known. {self._trouble}")
        now, jobs = time.time(), self._waiting.items()
        return next((name for name, j in jobs if j.waits_from <= now and j.could_fit(node)), "")

    def close(self) -> None:
        if self._following:
            self._following.cancel()

    def _feed_changed(self, trouble: str) -> None:
        self._trouble = trouble

    def _pod_changed(self, name: str, raw: Json | None) -> None:
        self._waiting.pop(name, None)
        if raw and (job := read_waiting(raw, self._gpu_resources)):
            self._waiting[name] = job


def read_waiting(raw: Json, gpu_resources: Sequence[str]) -> WaitingJob | None:
    meta, spec = raw["metadata"], raw["spec"]
    limits = (c.get("resources", {}).get("limits", {}) for c in spec["containers"])
    gpus = devices.most(*(devices.counts(limit, gpu_resources) for limit in limits))
    is_ours, claims = TASK_POD in meta.get("labels", {}), bool(spec.get("resourceClaims"))
    if (
        is_ours
        or "deletionTimestamp" in meta
        or spec.get("schedulingGates")
        or not (gpus or claims)
    ):
        return None
    affinity = spec.get("affinity", {}).get("nodeAffinity", {})
    required = affinity.get("requiredDuringSchedulingIgnoredDuringExecution", {})
    terms = required.get("nodeSelectorTerms", [])
    conditions = raw.get("status", {}).get("conditions", [])
    is_refused = any(condition.get("reason") == "Unschedulable" for condition in conditions)
    since = min(time_of(meta.get("creationTimestamp")), time.time())
    wants = gpus, claims, spec.get("nodeSelector", {}), terms, spec.get("tolerations", [])
    return WaitingJob(*wants, 0.0 if is_refused else since + _PLACED_WITHIN)


def without_startup_taint(node: Node, spec: Json) -> Json:
    """The `spec` of a release's patch, which then removes the startup taint too."""
    taints = spec.get("taints", node.taints) or ()
    others = [taint for taint in taints if taint.get("key") != UNTESTED]
    return spec | {"taints": others or None} if len(others) < len(taints) else spec


def _holds(term: Json, node: Node) -> bool:
    tests = [(test, node.labels.get(test["key"])) for test in term.get("matchExpressions", [])]
    tests += [(test, node.name) for test in term.get("matchFields", [])]
    return all(
        _OPERATORS[test["operator"]](value, test.get("values", []))
        for test, value in tests
        if test["operator"] in _OPERATORS
    )


def _tolerates(toleration: Json, taint: Mapping[str, str]) -> bool:
    is_equal = toleration.get("operator", "Equal") == "Equal"
    return (
        toleration.get("key", "") in ("", taint["key"])
        and toleration.get("effect", "") in ("", taint["effect"])
        and (not is_equal or toleration.get("value", "") == taint.get("value", ""))
    )
