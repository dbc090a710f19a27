"""Restarts a Volcano Job once. Its controller would restart it for every Command."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from urllib.parse import quote

from nodeward.adapters.schedulers.extras import Requeue
from nodeward.adapters.schedulers.kubernetes.api import Api, Json
from nodeward.adapters.schedulers.kubernetes.objects import controller_of
from nodeward.adapters.schedulers.kubernetes.pods import VOLCANO, is_volcanos
from nodeward.adapters.schedulers.unreadable import as_number

# The Job's version that a Command was written for, and when.
RESTARTING = "nodeward.dev/restarting"
# The controller deletes a Command and then acts. After this long with neither, none was sent.
_SEND_AGAIN_AFTER = 60.0
_WAIT_FOR = 120.0
_LOOK_EVERY = 0.5


async def restart(
    api: Api,
    pod: Json,
    gang: Sequence[Json],
    may_go: Callable[[], Awaitable[tuple[Requeue, str] | None]],
) -> tuple[Requeue, str]:
    """`may_go` is asked after the Job is read. If it returns None, go ahead."""
    owner, namespace = controller_of(pod), pod["metadata"]["namespace"]
    name = f"Volcano Job {namespace}/{owner['name']}"
    path = _job_path(pod)
    labelled = pod["metadata"].get("annotations", {}).get("volcano.sh/job-version", "")
    version, sent, give_up_at = as_number(labelled), False, 0.0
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
        if not sent and (instead := _instead_of_command(name, job, pod, gang)):
            # Here an eviction may end the whole Job.
            return instead if instead[0] is Requeue.EVICT else await may_go() or instead
        marked, _, at = job["metadata"].get("annotations", {}).get(RESTARTING, "").partition(" ")
        is_recent = (as_number(at) or 0) + _SEND_AGAIN_AFTER > time.time()
        if not (sent or (marked == str(version) and is_recent)):
            answer = await may_go() or await _command(api, path, job, version)
            if answer and answer[0] is not Requeue.DONE:
                return answer
            sent = bool(answer)
        give_up_at = give_up_at or time.time() + _WAIT_FOR
        if time.time() > give_up_at:
            return Requeue.BLOCKED, f"Volcano's controller has not restarted {name}"
        await asyncio.sleep(_LOOK_EVERY)


async def independent_jobs(api: Api, pods: Iterable[Json]) -> set[str]:
    """The UIDs of these pods' Volcano Jobs that are no gangs."""
    found = set()
    for uid, pod in {controller_of(p)["uid"]: p for p in pods if is_volcanos(p)}.items():
        reply = await api.call("GET", _job_path(pod))
        if reply.status not in (403, 404) and _runs_alone(reply.require(), pod):
            found.add(uid)
    return found


def _job_path(pod: Json) -> str:
    namespace, name = pod["metadata"]["namespace"], quote(controller_of(pod)["name"], safe="")
    return f"/apis/{VOLCANO}/v1alpha1/namespaces/{namespace}/jobs/{name}"


def _runs_alone(job: Json, pod: Json) -> bool:
    """Whether the Job says that each pod can run without the others."""
    replicas = sum(task.get("replicas", 0) for task in job["spec"].get("tasks", []))
    needs_one = job["spec"].get("minAvailable", replicas) <= 1 < replicas
    return needs_one and not _restarts_at_once(job, pod, "PodEvicted")


def _instead_of_command(
    name: str, job: Json, pod: Json, gang: Sequence[Json]
) -> tuple[Requeue, str] | None:
    if _runs_alone(job, pod):
        return Requeue.EVICT, ""
    if job.get("status", {}).get("retryCount", 0) + 1 >= (job["spec"].get("maxRetry") or 3):
        return Requeue.LAST_RETRY, f"{name} has no retries left (maxRetry)"
    present = (one for one in gang if "deletionTimestamp" not in one["metadata"])
    failed = (one for one in present if one["status"].get("phase") == "Failed")
    if any(_restarts_at_once(job, one, "PodFailed", _exit_code(one)) for one in failed):
        # Volcano is restarting it already, and a Command would cost a second retry.
        return Requeue.EVICT, ""
    if _restarts_at_once(job, pod, "PodEvicted"):
        return Requeue.BY_EVICTION, f"Restarted {name}, by its own policy for an evicted pod."
    return None


def _restarts_at_once(job: Json, pod: Json, event: str, exit_code: int = 0) -> bool:
    task = pod["metadata"].get("labels", {}).get("volcano.sh/task-spec")
    tasks = (one for one in job["spec"].get("tasks", []) if one.get("name") == task)
    for policy in (
        *(p for one in tasks for p in one.get("policies", [])),
        *job["spec"].get("policies", []),
    ):
        events = {policy.get("event"), *policy.get("events", [])}
        if events & {event, "*"} or policy.get("exitCode") == exit_code:
            # A restart with a timeout is called off when the pod runs again on another node.
            return policy.get("action") == "RestartJob" and policy.get("timeout") in (None, "0s")
    return False


def _exit_code(pod: Json) -> int:
    """Volcano goes by the first container alone."""
    first: Json = next(iter(pod["status"].get("containerStatuses", [])), {})
    return int(first.get("state", {}).get("terminated", {}).get("exitCode", 0))


async def _command(api: Api, path: str, job: Json, version: int) -> tuple[Requeue, str] | None:
    """None: somebody else changed the Job first, perhaps to restart it."""
    meta = job["metadata"]
    mark = {RESTARTING: f"{version} {int(time.time())}"}
    claim = {"metadata": {"resourceVersion": meta["resourceVersion"], "annotations": mark}}
    reply = await api.call("PATCH", path, claim)
    if reply.status in (404, 409):
        return None
    if reply.ok:
        target = {"apiVersion": f"{VOLCANO}/v1alpha1", "kind": "Job"}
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
