"""Kubernetes objects, cut down to what the engine uses."""

import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from nodeward.adapters.schedulers.kubernetes import devices
from nodeward.adapters.schedulers.kubernetes.api import Json
from nodeward.config.models import Kubernetes
from nodeward.faults.conditions import CONDITION_TYPES, MOST_TEXT
from nodeward.model.nodes import (
    Hold,
    Machine,
    Node,
    NodeCondition,
    RebootIntent,
    StandDown,
)
from nodeward.model.wording import one_line
from nodeward.policies.drain.pods import Pod

HOLD = "nodeward.dev/hold"
REBOOT = "nodeward.dev/reboot"
KEEP_CORDONED = "nodeward.dev/keep-cordoned"
IGNORE = "nodeward.dev/ignore"
BMC = "nodeward.dev/bmc"
REBOOT_POD = "nodeward.dev/reboot-pod"
TASK_POD = "nodeward.dev/chore"
STAND_DOWN = "nodeward.dev/stand-down"
CHECKPOINT_REQUEST = "nodeward.dev/checkpoint-request"
CHECKPOINT_BY = "nodeward.dev/checkpoint-by"
CHECKPOINT_DONE = "nodeward.dev/checkpoint-done"
POD_GROUP = "scheduling.k8s.io/group-name"
KUEUE_WORKLOAD = "kueue.x-k8s.io/workload"
KUEUE_POD_GROUP = "kueue.x-k8s.io/pod-group-name"
JOB_SET = "jobset.sigs.k8s.io/jobset-name"
KUBEFLOW_JOB = "training.kubeflow.org/job-name"
SWITCH = "nodeward-pause"

# To an autoscaler, a drained node looks like one that nobody needs.
AUTOSCALER_MARKS = (
    "cluster-autoscaler.kubernetes.io/scale-down-disabled",
    "karpenter.sh/do-not-disrupt",
)
_DRIVER_UPGRADE = "nvidia.com/gpu-driver-upgrade-state"

# Labels that join the pods of several controllers into one gang.
_GANG_LABELS = {
    JOB_SET: "JobSet",
    # An MPIJob's launcher belongs to a Job of its own.
    KUBEFLOW_JOB: "TrainingJob",
    "leaderworkerset.sigs.k8s.io/group-key": "LeaderWorkerSet",
    "scheduling.x-k8s.io/pod-group": "PodGroup",
    KUEUE_POD_GROUP: "Workload",
}
_LONERS = ("ReplicaSet", "ReplicationController", "DaemonSet", "Node")

Mark = TypeVar("Mark")
_HOLD, _INTENT, _STAND_DOWN = TypeAdapter(Hold), TypeAdapter(RebootIntent), TypeAdapter(StandDown)


def read_node(raw: Json, settings: Kubernetes, before: Node | None, dra: int = 0) -> Node:
    """`dra` is how many GPUs its ResourceSlices offer."""
    meta, status = raw["metadata"], raw.get("status", {})
    labels, annotations = meta.get("labels", {}), meta.get("annotations", {})
    ready: Json = next((c for c in status.get("conditions", []) if c["type"] == "Ready"), {})
    rooms = status.get("allocatable", {}), status.get("capacity", {})
    usable, fitted = (devices.counts(room, settings.gpu_resources) for room in rooms)
    usable |= {devices.DRA: dra} if dra else {}
    rdma = [devices.counts(room, settings.rdma_resources) for room in rooms]
    same = before if before and before.uid == meta["uid"] else None
    shape, had = devices.recall(labels, same, time.time())
    whole = devices.whole(labels, [usable, fitted], had, annotations.get(devices.HAMI, ""))
    return Node(
        name=meta["name"],
        uid=meta["uid"],
        revision=meta["resourceVersion"],
        labels=labels,
        addresses=tuple(address["address"] for address in status.get("addresses", [])),
        boot_id=status.get("nodeInfo", {}).get("bootID", ""),
        ready=ready.get("status") == "True",
        ready_since=time_of(ready.get("lastTransitionTime")),
        cordoned=bool(raw.get("spec", {}).get("unschedulable")),
        keep_cordoned=annotations.get(KEEP_CORDONED, "false").lower() != "false",
        opted_out=annotations.get(IGNORE, "false").lower() != "false",
        busy=_busy(raw),
        shared_marks={key: annotations[key] for key in AUTOSCALER_MARKS if key in annotations},
        machine=_machine(raw),
        usable_gpus=usable,
        usable_rdma=rdma[0],
        whole_gpus=replace(whole, rdma=devices.most(*rdma, had.rdma)),
        shape=shape,
        hold=_mark(_HOLD, annotations.get(HOLD)),
        reboot_intent=_mark(_INTENT, annotations.get(REBOOT)),
        stand_down=_mark(_STAND_DOWN, annotations.get(STAND_DOWN)),
        conditions=tuple(
            _condition(one)
            for one in status.get("conditions", [])
            if one is ready or one["type"] in CONDITION_TYPES
        ),
    )


def with_dra(node: Node, dra: int) -> Node:
    usable = {**node.usable_gpus, devices.DRA: dra}
    return replace(
        node, usable_gpus=usable, whole_gpus=devices.whole(node.labels, [usable], node.whole_gpus)
    )


def unshielded(node: Node) -> Json:
    """The autoscalers' annotations as they were before the hold."""
    before = node.hold.restore if node.hold else {}
    # A mark that somebody has changed since is theirs now.
    return {key: old for key, old in before.items() if node.shared_marks.get(key) == "true"}


def time_of(text: str | None) -> float:
    return datetime.fromisoformat(text).timestamp() if text else 0.0


def controller_of(raw: Json) -> Json:
    return next((o for o in raw["metadata"].get("ownerReferences", []) if o.get("controller")), {})


def read_pod(raw: Json, gpu_resources: Sequence[str]) -> Pod:
    meta = raw["metadata"]
    owners = meta.get("ownerReferences", [])
    labels, annotations = meta.get("labels", {}), meta.get("annotations", {})
    controller, gpus = controller_of(raw), _gpus_of(raw["spec"], gpu_resources)
    claims, endless = (
        bool(raw["spec"].get("resourceClaims")),
        raw["spec"].get("restartPolicy") == "Always",
    )
    return Pod(
        namespace=meta["namespace"],
        name=meta["name"],
        uid=meta["uid"],
        owned=bool(controller),
        belongs_to_node=(
            any(owner["kind"] == "DaemonSet" for owner in owners)
            or "kubernetes.io/config.mirror" in annotations
            or REBOOT_POD in labels
            or TASK_POD in labels
        ),
        finished=raw.get("status", {}).get("phase") in ("Succeeded", "Failed"),
        terminating="deletionTimestamp" in meta,
        has_empty_dir=any("emptyDir" in volume for volume in raw["spec"].get("volumes", [])),
        owner=f"{controller['kind']}/{controller['name']}" if controller else "",
        gpus=gpus,
        labels=labels,
        gang=_gang(labels, annotations, controller),
        claims_devices=claims,
        serves=controller.get("kind") in _LONERS or (endless and not (gpus or claims)),
        created=time_of(meta.get("creationTimestamp")),
        crashed_at=crashed_at(raw.get("status", {})),
        checkpoint_asked=annotations.get(CHECKPOINT_REQUEST, ""),
        checkpoint_done=annotations.get(CHECKPOINT_DONE, ""),
    )


def read_switch(raw: Json) -> str:
    data, namespace = raw.get("data") or {}, raw["metadata"]["namespace"]
    why = f" ({one_line(data['reason'], 200)})" if data.get("reason") else ""
    return (
        f"nodeward is paused by the ConfigMap {SWITCH}{why}. "
        f"`kubectl -n {namespace} delete configmap {SWITCH}` goes on."
    )


def _gpus_of(spec: Json, gpu_resources: Sequence[str]) -> int:
    limits = (c.get("resources", {}).get("limits", {}) for c in spec.get("containers", []))
    return sum(sum(devices.counts(limit, gpu_resources).values()) for limit in limits)


def _gang(labels: Json, annotations: Json, controller: Json) -> str:
    for label, kind in _GANG_LABELS.items():
        if label in labels:
            return f"{kind}/{labels[label]}"
    # Volcano gives a Deployment's replicas a group too, but they do not need each other.
    if controller.get("kind") in _LONERS:
        return ""
    if KUEUE_WORKLOAD in annotations:
        return f"Workload/{one_line(annotations[KUEUE_WORKLOAD], 253)}"
    if POD_GROUP in annotations and "volcano.sh" not in controller.get("apiVersion", ""):
        return f"PodGroup/{one_line(annotations[POD_GROUP], 253)}"
    return f"{controller['kind']}/{controller['name']}" if controller else ""


def crashed_at(status: Json) -> float:
    """A sidecar's crash is not the job's, so no container may still be running."""
    containers = status.get("containerStatuses", [])
    if any("running" in container.get("state", {}) for container in containers):
        return 0.0
    ends = (
        container.get("state", {}).get("terminated")
        or container.get("lastState", {}).get("terminated", {})
        for container in containers
    )
    return max((time_of(end.get("finishedAt")) for end in ends if end.get("exitCode")), default=0.0)


def _condition(raw: Json) -> NodeCondition:
    return NodeCondition(
        raw["type"],
        raw.get("status", ""),
        raw.get("reason", "")[:MOST_TEXT],
        raw.get("message", "")[:MOST_TEXT],
        time_of(raw.get("lastTransitionTime")),
        time_of(raw.get("lastHeartbeatTime")),
    )


def _busy(raw: Json) -> str:
    meta = raw["metadata"]
    if (state := meta.get("labels", {}).get(_DRIVER_UPGRADE, "")) not in ("", "upgrade-done"):
        return f"The GPU Operator is upgrading the node's driver ({state})."
    return "The node is being deleted." if "deletionTimestamp" in meta else ""


def _machine(raw: Json) -> Machine:
    meta, addresses = raw["metadata"], raw.get("status", {}).get("addresses", [])
    owners = meta.get("ownerReferences", [])
    return Machine(
        address=next((a["address"] for a in addresses if a["type"] == "InternalIP"), ""),
        bmc=meta.get("annotations", {}).get(BMC, ""),
        provider_id=raw.get("spec", {}).get("providerID", ""),
        claim=next((owner["name"] for owner in owners if owner["kind"] == "NodeClaim"), ""),
    )


def _mark(kind: TypeAdapter[Mark], text: str | None) -> Mark | None:
    """One of our annotations. Somebody's edit makes it theirs, and a cordon with it."""
    try:
        return kind.validate_json(text) if text else None
    except ValidationError:
        return None
