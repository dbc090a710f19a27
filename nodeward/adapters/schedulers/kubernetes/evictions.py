"""The two ways in which a pod is made to leave. Each returns what forbids it, or nothing."""

import re

from nodeward.adapters.schedulers.kubernetes.api import Api
from nodeward.policies.drain.pods import Pod


def path_of(pod: Pod) -> str:
    return f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}"


async def evict(api: Api, pod: Pod, *, dry_run: bool = False) -> str:
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace},
        # A StatefulSet reuses the name, perhaps on a healthy node.
        "deleteOptions": {"preconditions": {"uid": pod.uid}},
    }
    query = {"dryRun": "All"} if dry_run else {}
    reply = await api.call("POST", f"{path_of(pod)}/eviction", eviction, query)
    if reply.ok or reply.status in (404, 409):
        return ""
    for cause in (reply.body.get("details") or {}).get("causes") or []:
        if cause.get("reason") == "NamespaceTerminating":
            return f"pod {pod} will be removed with its namespace, which is being deleted"
        if budget := re.search(r"disruption budget (\S+)", cause.get("message", "")):
            return f"pod {pod} is protected by PodDisruptionBudget {budget[1]}"
    return f"pod {pod} cannot be evicted ({reply.status}: {reply.message})"


async def delete(api: Api, pod: Pod) -> str:
    reply = await api.call("DELETE", path_of(pod), {"preconditions": {"uid": pod.uid}})
    if reply.status in (400, 403, 422):
        return f"pod {pod} cannot be deleted ({reply.message})"
    if reply.status not in (404, 409):
        reply.require()
    return ""
