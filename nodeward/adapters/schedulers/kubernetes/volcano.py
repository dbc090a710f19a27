"""Restarts a Volcano Job once. Its controller would restart it for every Command."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from urllib.parse import quote

from nodeward.adapters.schedulers.extras import Requeue
from nodeward.adapters.schedulers.kubernetes.api import Api, Json
from nodeward.adapters.schedulers.kubernetes.objects import controller_of

GROUP = "batch.volcano.sh"
# The Job's version that a Command was written for, and when.
RESTARTING = "nodeward.dev/restarting"
# The controller deletes a Command and then acts. After this long with neither, none was sent.
_SEND_AGAIN_AFTER = 60.0
_WAIT_FOR = 120.0


def owns(pod: Json) -> bool:
    owner = controller_of(pod)
    return owner.get("kind") == "Job" and owner["apiVersion"].startswith(f"{GROUP}/")


async def restart(
    api: Api, pod: Json, may_go: Callable[[], Awaitable[tuple[Requeue, str] | None]]
) -> tuple[Requeue, str]:
    """`may_go` is asked after the Job is read. If it returns None, go ahead."""
    owner, namespace = controller_of(pod), pod["metadata"]["namespace"]
    name = f"Volcano Job {namespace}/{owner['name']}"
    path = f"/apis/{GROUP}/v1alpha1/namespaces/{namespace}/jobs/{quote(owner['name'], safe='')}"
    labelled = pod["metadata"].get("annotations", {}).get("volcano.sh/job-version", "")
    version, sent, give_up_at = int(labelled) if labelled.isdecimal() else None, False, 0.0
    while True:
        reply = await api.call("GET", path)
        if reply.status == 403:
            return Requeue.BLOCKED, f"{name} cannot be read ({reply.message})"
        if reply.status == 404 or reply.require()["metadata"]["uid"] != owner["uid"]:
            return Requeue.EVICT, ""
        job, status = reply.body, reply.body.get("status", {})
        version = status.get("version", 0) if version is None else version
        running = status.get("state", {}).get("phase", "Running") in ("Pending", "Running")
        if status.get("version", 0) > version or not running:
            return (Requeue.DONE, f"Restarted {name}.") if sent else (Requeue.EVICT, "")
        if status.get("retryCount", 0) + 1 >= (job["spec"].get("maxRetry") or 3):
            return Requeue.LAST_RETRY, f"{name} has no retry to spare (maxRetry)"
        failed = status.get("failed") or pod["status"].get("phase") == "Failed"
        if failed and _restarts_on("PodFailed", job, pod):
            # Volcano is restarting it already, and a Command would cost a second retry.
            return Requeue.EVICT, ""
        if _restarts_on("PodEvicted", job, pod):
            return Requeue.BY_EVICTION, f"Restarted {name}, by its own policy for an evicted pod."
        marked, _, at = job["metadata"].get("annotations", {}).get(RESTARTING, "").partition(" ")
        is_recent = at.isdecimal() and int(at) + _SEND_AGAIN_AFTER > time.time()
        if not (sent or (marked == str(version) and is_recent)):
            answer = await may_go() or await _command(api, path, job, version)
            if answer and answer[0] is not Requeue.DONE:
                return answer
            sent = bool(answer)
        give_up_at = give_up_at or time.time() + _WAIT_FOR
        if time.time() > give_up_at:
            return Requeue.BLOCKED, f"Volcano's controller has not restarted {name}"
        await asyncio.sleep(0.5)


def _restarts_on(event: str, job: Json, pod: Json) -> bool:
    task = pod["metadata"].get("labels", {}).get("volcano.sh/task-spec")
    tasks = (one for one in job["spec"].get("tasks", []) if one.get("name") == task)
    for policy in (
        *(p for one in tasks for p in one.get("policies", [])),
        *job["spec"].get("policies", []),
    ):
        events = {policy.get("event"), *policy.get("events", [])}
        if events & {event, "*"} or (event == "PodFailed" and "exitCode" in policy):
            return bool(policy.get("action") == "RestartJob")
    return False


async def _command(api: Api, path: str, job: Json, version: int) -> tuple[Requeue, str] | None:
    """None: somebody else changed the Job first, perhaps to restart it."""
    meta = job["metadata"]
    mark = {RESTARTING: f"{version} {int(time.time())}"}
    claim = {"metadata": {"resourceVersion": meta["resourceVersion"], "annotations": mark}}
    reply = await api.call("PATCH", path, claim)
    if reply.status in (404, 409):
        return None
    if reply.ok:
        target = {"apiVersion": f"{GROUP}/v1alpha1", "kind": "Job"}
        command = {
            "apiVersion": "bus.volcano.sh/v1alpha1",
            "kind": "Command",
            # While the controller is down, the fixed name prevents a second Command.
            "metadata": {"name": f"nodeward-{meta['uid']}-{version}"},
            "action": "RestartJob",
            "target": {**target, "name": meta["name"], "uid": meta["uid"]},
            "reason": "NodeFault",
            "message": "nodeward is draining one of its nodes",
        }
        commands = f"/apis/bus.volcano.sh/v1alpha1/namespaces/{meta['namespace']}/commands"
        reply = await api.call("POST", commands, command)
    if reply.status in (400, 403, 404, 422):
        return Requeue.BLOCKED, f"Volcano Job {meta['name']} cannot be restarted ({reply.message})"
    if reply.status != 409:
        reply.require()
    return Requeue.DONE, ""
