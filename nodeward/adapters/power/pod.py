"""Reboots with a privileged one-shot pod on the node itself."""

import hashlib

from nodeward.adapters.power.base import NotSentError, NotSentYetError, RebootRequest, not_sent
from nodeward.adapters.power.program import NOT_STARTED
from nodeward.adapters.schedulers.kubernetes.api import Api, Json
from nodeward.adapters.schedulers.kubernetes.objects import REBOOT_POD
from nodeward.adapters.schedulers.kubernetes.permissions import REBOOT_POD_NEEDS, missing
from nodeward.adapters.schedulers.kubernetes.scheduler import KubernetesScheduler
from nodeward.adapters.schedulers.kubernetes.task_pods import GUARD, standing
from nodeward.config.models import RebootPod
from nodeward.model.wording import one_line

# A machine that goes down ends its pods by a signal, and the next boot's kubelet reports 255.
_ENDED_BY_SIGNAL = 128


class PodRebooter:
    # The pod's name comes from the node's, and the pod only ever ends the boot that it names.
    repeatable = True
    needs_kubelet = True

    def __init__(self, api: Api, settings: RebootPod) -> None:
        self._api, self._settings = api, settings
        self._pods = f"/api/v1/namespaces/{settings.namespace}/pods"

    async def send(self, request: RebootRequest) -> None:
        manifest = self.manifest(request)
        reply = await self._api.call("POST", self._pods, manifest)
        if reply.status == 409:
            there = await self._api.call("GET", self._path(request.node))
            # A pod that cannot be read may have run, so it is not made again.
            if there.status != 404 and _environment(there.require()) == _environment(manifest):
                return
            await self.withdraw(request.node)
            reply = await self._api.call("POST", self._pods, manifest)
        if 400 <= reply.status < 500:
            raise not_sent(reply.status, f"the reboot pod was refused: {reply.message}")
        reply.require()

    async def trouble(self, request: RebootRequest) -> str:
        reply = await self._api.call("GET", self._path(request.node))
        if reply.status == 404:
            return "the reboot pod is gone"
        run, _ = standing(reply.require())
        if run.state == "broken":
            raise NotSentError(f"the reboot pod cannot run: {run.detail}")
        if run.state == "stalled":
            raise NotSentYetError(f"the reboot pod cannot start: {run.detail}")
        if 0 < run.exit_code <= _ENDED_BY_SIGNAL:
            # `systemctl reboot` can fail just because the shutdown has cut its connection.
            kind = NotSentError if run.exit_code in NOT_STARTED else NotSentYetError
            raise kind(f"the reboot pod ended with status {run.exit_code}{_last_words(reply.body)}")
        if run.state == "stopped" and _was_cut_short(reply.body):
            raise NotSentYetError(f"the reboot pod was stopped: {run.detail}")
        # A shutdown ends the pod too, so this counts only if the node stays Ready.
        if run.state == "stopped" or run.exit_code:
            return f"the reboot pod has ended: {run.detail or f'status {run.exit_code}'}"
        if run.state == "waiting":
            return f"the kubelet has not started the reboot pod: {run.detail}"
        return ""

    async def withdraw(self, node: str) -> None:
        reply = await self._api.call("DELETE", self._path(node), {"gracePeriodSeconds": 0})
        if reply.status != 404:
            reply.require()

    async def check(self) -> list[str]:
        if lacking := await missing(self._api, REBOOT_POD_NEEDS, self._settings.namespace):
            return lacking
        # A dry run passes through admission, so it finds a missing namespace and Pod Security.
        trial = self.manifest(RebootRequest("nodeward-check", "", 0))
        reply = await self._api.call("POST", self._pods, trial, {"dryRun": "All"})
        return [] if reply.ok else [f"a reboot pod would be refused: {reply.message}"]

    def manifest(self, request: RebootRequest) -> Json:
        container = {
            "name": "reboot",
            "image": self._settings.image,
            "command": ["sh", "-c", GUARD, "reboot", *self._settings.command],
            "env": [
                {"name": "BOOT_ID", "value": request.boot_id},
                {"name": "EXPIRES", "value": str(int(request.expires))},
            ],
            # A namespace with a quota refuses a pod that states none.
            "resources": {"limits": {"cpu": "100m", "memory": "64Mi"}},
            "securityContext": {"privileged": True},
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }
        return {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": _pod_name(request.node), "labels": {REBOOT_POD: "true"}},
            "spec": {
                "nodeName": request.node,
                "restartPolicy": "Never",
                "hostPID": True,
                # It needs no network, and the node's CNI may be what is broken.
                "hostNetwork": True,
                "automountServiceAccountToken": False,
                "priorityClassName": self._settings.priority_class_name,
                "imagePullSecrets": [{"name": name} for name in self._settings.image_pull_secrets],
                "tolerations": [{"operator": "Exists"}],
                "containers": [container],
            },
        }

    def _path(self, node: str) -> str:
        return f"{self._pods}/{_pod_name(node)}"


def create(settings: RebootPod, scheduler: KubernetesScheduler) -> PodRebooter:
    return PodRebooter(scheduler.api, settings)


def _pod_name(node: str) -> str:
    digest = hashlib.sha256(node.encode()).hexdigest()[:8]
    return f"reboot-{node.partition('.')[0][:40]}-{digest}"


def _was_cut_short(pod: Json) -> bool:
    """Whether something other than a shutdown has stopped it."""
    status = pod.get("status", {})
    never_ran = not (status.get("reason") or status.get("containerStatuses"))
    return status.get("phase") == "Failed" and (never_ran or status.get("reason") == "Evicted")


def _last_words(pod: Json) -> str:
    ends = (c["state"].get("terminated", {}) for c in pod["status"]["containerStatuses"])
    said = one_line(" ".join(end.get("message", "") for end in ends)[-300:]).rstrip(".")
    return said and f": {said}"


def _environment(pod: Json) -> list[Json]:
    variables = pod["spec"]["containers"][0].get("env", [])
    return [variable for variable in variables if variable["name"] in ("BOOT_ID", "EXPIRES")]
