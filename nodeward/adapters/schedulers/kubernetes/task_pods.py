"""The pods that test a node, collect its evidence, or reset one of its GPUs."""

import copy
import hashlib
import math
import time

from nodeward.adapters.schedulers.extras import Run, TaskPod
from nodeward.adapters.schedulers.kubernetes.api import Json
from nodeward.adapters.schedulers.kubernetes.devices import all_devices, is_shared
from nodeward.adapters.schedulers.kubernetes.objects import TASK_POD
from nodeward.faults.amd import has_amd_gpus
from nodeward.faults.diagnostics import diag_command
from nodeward.faults.rvs import image_for_amd, rvs_command
from nodeward.model.nodes import Node
from nodeward.model.wording import one_line

# A kubelet may run the pod again after the reboot, or first run it hours late. Neither may reboot.
GUARD = """\
read -r boot < /proc/sys/kernel/random/boot_id || exit 1
[ "$boot" = "$BOOT_ID" ] || { echo "already rebooted"; exit 0; }
[ "`date +%s`" -le "$EXPIRES" ] || { echo "the request has expired"; exit 1; }
exec "$@"
"""
# The GPU Operator keeps its driver in a folder of the host.
_RESET = """\
root=/run/nvidia/driver
[ -x "$root/usr/bin/nvidia-smi" ] || root=/
smi() { chroot "$root" nvidia-smi -i "$gpu" "$@"; }
gpu=$1
# Persistence mode keeps the GPU open, and the GPU Operator turns it on.
if [ "`smi --query-gpu=persistence_mode --format=csv,noheader`" = Enabled ]; then
  trap 'smi -pm 1' EXIT
  smi -pm 0
fi
smi --gpu-reset
"""
# The reasons that a kubelet gives for a container's state.
_BROKEN = (
    *("StartError", "ContainerCannotRun", "CreateContainerError", "RunContainerError"),
    *("InvalidImageName", "ErrImageNeverPull", "OOMKilled"),
)
_STALLED = (
    *("ErrImagePull", "ImagePullBackOff", "ImageInspectError", "RegistryUnavailable"),
    *("SignatureValidationFailed", "CreateContainerConfigError"),
)
# The reasons that it gives for a whole pod when the machine goes down, or is short of resources.
_STOPPED = ("Terminated", "NodeShutdown", "Shutdown", "NodeLost", "Evicted")
_PRIORITY = ("priorityClassName", "priority", "preemptionPolicy")


def pod_name(node: str, task_pod: TaskPod) -> str:
    digest = hashlib.sha256(f"{node} {task_pod.key}".encode()).hexdigest()[:10]
    return f"{task_pod.kind}-{node.partition('.')[0][:40]}-{digest}"


def diag_template(node: Node, task_pod: TaskPod) -> Json:
    """The vendor's own diagnostic."""
    image, level = task_pod.image, task_pod.level
    container: Json
    if has_amd_gpus(node):
        container = {"name": "rvs", "image": image_for_amd(image), "command": rvs_command(level)}
    else:
        container = {"name": "dcgmi", "image": image, "command": diag_command(level)}
        container["securityContext"] = {"capabilities": {"add": ["SYS_ADMIN"]}}
    return {"spec": {"automountServiceAccountToken": False, "containers": [container]}}


def reset_template(node: Node, task_pod: TaskPod, image: str) -> Json:
    on_the_host = ["nsenter", "-t", "1", "-m", "--", "sh", "-c", _RESET, "reset", task_pod.gpu]
    container = {
        "name": "reset",
        "image": image,
        # A kubelet that starts it late, or again after a boot, must not reset a GPU in use.
        "command": ["sh", "-c", GUARD, "guard", *on_the_host],
        "env": _guard_env(node, task_pod),
        "resources": {"limits": {"cpu": "500m", "memory": "256Mi"}},
        "securityContext": {"privileged": True},
    }
    spec = {"hostPID": True, "hostNetwork": True, "automountServiceAccountToken": False}
    return {"spec": {**spec, "containers": [container]}}


def _guard_env(node: Node, task_pod: TaskPod) -> list[Json]:
    return [
        {"name": "BOOT_ID", "value": node.boot_id},
        {"name": "EXPIRES", "value": str(int(task_pod.until))},
    ]


def manifest(node: Node, task_pod: TaskPod, template: Json, *, one_share: bool = False) -> Json:
    """`one_share`: the device plugin has refused to give a pod several shares of a GPU."""
    meta, spec = template.get("metadata", {}), copy.deepcopy(template["spec"])
    spec |= {
        "restartPolicy": "Never",
        "activeDeadlineSeconds": max(1, math.ceil(task_pod.until - time.time())),
        # This lets it past the cordon too.
        "tolerations": [{"operator": "Exists"}],
    }
    if task_pod.kind == "test":
        _ask_for_gpus(node, task_pod, spec, one_share=one_share)
        # HAMi and DRA hand out devices only to a pod that a scheduler has placed.
        here = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node.name]}]}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [here]}}
        spec["affinity"] = {"nodeAffinity": required}
        spec.pop("nodeName", None)
    else:
        spec["nodeName"] = node.name
    if task_pod.beside_pods:
        # With a priority, the scheduler would end other pods to make room for it.
        spec = {key: value for key, value in spec.items() if key not in _PRIORITY}
        # A job may be waiting for its GPUs.
        spec["terminationGracePeriodSeconds"] = 2
    first = spec["containers"][0]
    if task_pod.args:
        first["args"] = [*first.get("args", []), *task_pod.args]
    if task_pod.this_boot_only:
        first["command"] = ["sh", "-c", GUARD, "guard", *first["command"]]
        first["env"] = [*first.get("env", []), *_guard_env(node, task_pod)]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": pod_name(node.name, task_pod),
            "labels": {**meta.get("labels", {}), TASK_POD: node.uid},
            "annotations": meta.get("annotations", {}),
            # A pending pod must not outlive its node and run on a new one of the same name.
            "ownerReferences": [
                {"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.uid}
            ],
        },
        "spec": spec,
    }


def standing(pod: Json) -> tuple[Run, str]:
    """The pod's state, and the container whose log to read."""
    status, first = pod.get("status", {}), pod["spec"]["containers"][0]["name"]
    if "deletionTimestamp" in pod["metadata"]:
        return Run("stopped", "somebody deleted its pod"), ""
    containers = [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]
    states = [(c["name"], *state) for c in containers for state in c.get("state", {}).items()]
    for _, _, detail in states:
        if detail.get("reason") in (*_BROKEN, *_STALLED):
            return Run("broken" if detail["reason"] in _BROKEN else "stalled", _said(detail)), ""
    if status.get("phase") == "Succeeded":
        return Run("ended", program=_program(pod)), first
    if status.get("phase") == "Failed":
        return _failed(status, [(name, detail) for name, _, detail in states])
    if status.get("phase") == "Running":
        return Run("running", "it is Running"), ""
    waits = [detail for _, state, detail in states if state == "waiting"]
    waits += [c for c in status.get("conditions", []) if c.get("reason") == "Unschedulable"]
    return Run("waiting", _said(waits[0]) if waits else f"it is {status.get('phase')}"), ""


def _program(pod: Json) -> str:
    """Changes when the template is given another image or command."""
    keys = ("image", "command", "args")
    what = [[container.get(key) for key in keys] for container in pod["spec"]["containers"]]
    return hashlib.sha256(repr(what).encode()).hexdigest()[:8]


def _failed(status: Json, containers: list[tuple[str, Json]]) -> tuple[Run, str]:
    # With a reason of its own, it was the kubelet that refused or stopped the pod.
    if reason := status.get("reason"):
        if reason == "DeadlineExceeded" and any(end.get("startedAt") for _, end in containers):
            return Run("overdue", "it did not end in time"), ""
        return Run("stopped" if reason in _STOPPED else "broken", _said(status)), ""
    for name, end in containers:
        # The kubelet has lost the container, as it does in a reboot.
        if end.get("reason") in ("Unknown", "ContainerStatusUnknown"):
            return Run("stopped", _said(end)), ""
        if end.get("exitCode"):
            return Run("ended", exit_code=end["exitCode"]), name
    return Run("stopped", _said(status) or "its pod failed"), ""


def _ask_for_gpus(node: Node, task_pod: TaskPod, spec: Json, *, one_share: bool) -> None:
    """Every GPU, through the device plugin, unless the template has said what it wants."""
    wanted, first = all_devices(node.labels, task_pod.gpus), spec["containers"][0]
    limits = [c.setdefault("resources", {}).setdefault("limits", {}) for c in spec["containers"]]
    if spec.get("resourceClaims") or any(name in limit for limit in limits for name in wanted):
        return
    shared = [name for name in wanted if is_shared(node.labels, name)]
    if shared and (one_share or not task_pod.template):
        # One share is never refused, and still proves the plugin. No job holds the other cards.
        wanted |= dict.fromkeys(shared, 1)
        first.setdefault("env", []).append({"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"})
        if not task_pod.template:
            # With CDI that variable is ignored. The operator's own pod is given no more rights.
            first.setdefault("securityContext", {})["privileged"] = True
    limits[0] |= {name: str(count) for name, count in wanted.items()}


def _said(detail: Json) -> str:
    return one_line(": ".join(filter(None, (detail.get("reason"), detail.get("message")))))
