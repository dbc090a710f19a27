"""A Kubernetes pod, cut down to what a drain uses."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from nodeward.adapters.schedulers.kubernetes import devices
from nodeward.adapters.schedulers.kubernetes.api import Json
from nodeward.adapters.schedulers.kubernetes.objects import (
    REBOOT_POD,
    TASK_POD,
    controller_of,
    time_of,
)
from nodeward.adapters.schedulers.kubernetes.owners import owner_in
from nodeward.adapters.schedulers.unreadable import as_name, in_range
from nodeward.model.wording import one_line
from nodeward.policies.drain.pods import Pod

CHECKPOINT_REQUEST = "nodeward.dev/checkpoint-request"
CHECKPOINT_BY = "nodeward.dev/checkpoint-by"
CHECKPOINT_DONE = "nodeward.dev/checkpoint-done"
GANG = "nodeward.dev/gang"
NODE_AGENT = "cluster-autoscaler.kubernetes.io/daemonset-pod"
POD_GROUP = "scheduling.k8s.io/group-name"
KUEUE_WORKLOAD = "kueue.x-k8s.io/workload"
KUEUE_POD_GROUP = "kueue.x-k8s.io/pod-group-name"
KUEUE_SERVING = "kueue.x-k8s.io/pod-group-serving"
JOB_SET = "jobset.sigs.k8s.io/jobset-name"
KUBEFLOW_JOB = "training.kubeflow.org/job-name"
VOLCANO = "batch.volcano.sh"

# Labels that declare a gang, even across several controllers. The first that a pod has decides.
_GANG_LABELS = {
    GANG: "Gang",
    JOB_SET: "JobSet",
    # An MPIJob's launcher belongs to a Job of its own.
    KUBEFLOW_JOB: "TrainingJob",
    "leaderworkerset.sigs.k8s.io/group-key": "LeaderWorkerSet",
    "scheduling.x-k8s.io/pod-group": "PodGroup",
}
_SERVING_KINDS = ("ReplicaSet", "ReplicationController", "DaemonSet", "Node")


def read_pod(raw: Json, gpu_resources: Sequence[str], independent: Collection[str] = ()) -> Pod:
    """`independent` has the UIDs of the Volcano Jobs whose pods do not need each other."""
    meta, status = raw["metadata"], raw.get("status", {})
    labels, annotations = meta.get("labels", {}), meta.get("annotations", {})
    controller, claims = controller_of(raw), bool(raw["spec"].get("resourceClaims"))
    endless = raw["spec"].get("restartPolicy") == "Always"
    true = {c["type"]: c for c in status.get("conditions", []) if c.get("status") == "True"}
    pod = Pod(
        namespace=meta["namespace"],
        name=meta["name"],
        uid=meta["uid"],
        owned=bool(controller),
        belongs_to_node=(
            any(owner["kind"] == "DaemonSet" for owner in meta.get("ownerReferences", []))
            or annotations.get(NODE_AGENT) == "true"
            or "kubernetes.io/config.mirror" in annotations
            or REBOOT_POD in labels
            or TASK_POD in labels
        ),
        pending=status.get("phase") == "Pending",
        ready="Ready" in true,
        finished=status.get("phase") in ("Succeeded", "Failed"),
        terminating="deletionTimestamp" in meta,
        has_empty_dir=any("emptyDir" in volume for volume in raw["spec"].get("volumes", [])),
        owner=as_name(f"{controller['kind']}/{controller['name']}") if controller else "",
        controller=owner_in(raw),
        labels=labels,
        gang=as_name(_gang(raw, independent)),
        claims_devices=claims,
        checkpoint_asked=annotations.get(CHECKPOINT_REQUEST, ""),
        checkpoint_done=annotations.get(CHECKPOINT_DONE, ""),
    )
    disruption = true.get("DisruptionTarget", {})
    evicted = pod.terminating and disruption.get("reason") == "EvictionByEvictionAPI"
    try:
        gpus = in_range(_gpus_of(raw["spec"], gpu_resources))
        return replace(
            pod,
            gpus=gpus,
            serves=controller.get("kind") in _SERVING_KINDS or (endless and not (gpus or claims)),
            created=in_range(time_of(meta.get("creationTimestamp"))),
            crashed_at=in_range(crashed_at(status)),
            evicted_at=in_range(time_of(disruption.get("lastTransitionTime"))) if evicted else 0.0,
            grace=in_range(meta.get("deletionGracePeriodSeconds", 0)),
            grace_ends=in_range(time_of(meta.get("deletionTimestamp"))),
        )
    except Exception:  # noqa: BLE001 - a pod that is left out would be rebooted under
        # Its size is unknown, so it is waited for and not evicted.
        return replace(pod, immovable=True)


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


def is_volcanos(raw: Json) -> bool:
    owner = controller_of(raw)
    return owner.get("kind") == "Job" and owner["apiVersion"].startswith(f"{VOLCANO}/")


def is_served_by_kueue(raw: Json) -> bool:
    """Kueue makes one Workload of a service's replicas, although they do not need each other."""
    marked = raw["metadata"].get("annotations", {}).get(KUEUE_SERVING) == "true"
    return marked or controller_of(raw).get("kind") in ("StatefulSet", *_SERVING_KINDS)


def kueue_group(raw: Json) -> str:
    """A label before Kueue 0.18, and an annotation since."""
    labels, annotations = (raw["metadata"].get(key, {}) for key in ("labels", "annotations"))
    return str(annotations.get(KUEUE_POD_GROUP) or labels.get(KUEUE_POD_GROUP, ""))


def ties(raw: Json) -> set[tuple[str, str]]:
    """Requeueing one pod may end any other that shares one of these."""
    labels, annotations = (raw["metadata"].get(key, {}) for key in ("labels", "annotations"))
    found = {
        "controller": controller_of(raw).get("uid"),
        KUEUE_POD_GROUP: kueue_group(raw),
        KUEUE_WORKLOAD: annotations.get(KUEUE_WORKLOAD),
        POD_GROUP: annotations.get(POD_GROUP),
        **{label: labels.get(label) for label in _GANG_LABELS},
    }
    return {(key, value) for key, value in found.items() if value}


def _gang(raw: Json, independent: Collection[str]) -> str:
    """Sharing a controller or a place in a queue does not make pods need each other."""
    labels, controller = raw["metadata"].get("labels", {}), controller_of(raw)
    for label, kind in _GANG_LABELS.items():
        if label in labels:
            return f"{kind}/{labels[label]}" if labels[label] else ""
    if is_volcanos(raw):
        return "" if controller["uid"] in independent else f"Job/{controller['name']}"
    if (group := kueue_group(raw)) and not is_served_by_kueue(raw):
        return f"Workload/{one_line(group, 253)}"
    group = raw["metadata"].get("annotations", {}).get(POD_GROUP, "")
    # Volcano makes up a group, named after the owner, for every pod that has none.
    made_up = group == f"podgroup-{controller.get('uid', raw['metadata']['uid'])}"
    if group and not made_up and controller.get("kind") not in _SERVING_KINDS:
        return f"PodGroup/{one_line(group, 253)}"
    return ""


def _gpus_of(spec: Json, gpu_resources: Sequence[str]) -> int:
    limits = (c.get("resources", {}).get("limits", {}) for c in spec.get("containers", []))
    return sum(sum(devices.counts(limit, gpu_resources).values()) for limit in limits)
