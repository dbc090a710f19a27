"""What nodeward must be allowed to do in a cluster."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from nodeward.adapters.schedulers.kubernetes.api import Api
from nodeward.model.runbooks import Step


class Permission(NamedTuple):
    resource: str
    verbs: tuple[str, ...]
    group: str = ""

    def __str__(self) -> str:
        return f"{self.resource}.{self.group}" if self.group else self.resource


ENGINE_NEEDS = (
    Permission("nodes", ("get", "list", "watch", "patch")),
    Permission("pods", ("list", "watch")),
    Permission("pods/eviction", ("create",)),
    Permission("poddisruptionbudgets", ("list", "watch"), "policy"),
)
# Events on evicted pods and on their jobs, and the place that a namespace wants to be told in.
OWNER_NEEDS = (
    Permission("events", ("create",)),
    Permission("replicasets", ("get",), "apps"),
    Permission("jobs", ("get",), "batch"),
)
NOTIFY_NEEDS = (Permission("namespaces", ("get",)),)
# A forced drain, and a restart of the device plugin.
FORCE_NEEDS = (Permission("pods", ("delete",)),)
CHECKPOINT_NEEDS = (Permission("pods", ("patch",)),)
# These matter only where the cluster uses DRA, Volcano or Kueue.
DRA_NEEDS = (Permission("resourceslices", ("list", "watch"), "resource.k8s.io"),)
# `scope: gpu` with DRA. Without the second, the node is cordoned in place of the taint.
CLAIM_NEEDS = (Permission("resourceclaims", ("list",), "resource.k8s.io"),)
DEVICE_TAINT_NEEDS = (
    Permission("devicetaintrules", ("list", "watch", "create", "delete"), "resource.k8s.io"),
)
VOLCANO_NEEDS = (
    Permission("jobs", ("get", "list", "patch"), "batch.volcano.sh"),
    Permission("commands", ("create",), "bus.volcano.sh"),
)
KUEUE_NEEDS = (Permission("workloads", ("get", "list", "watch", "patch"), "kueue.x-k8s.io"),)
HEALER_NEEDS = (Permission("nodehealers", ("list", "watch"), "nodeward.dev"),)
HEALER_STATUS_NEEDS = (Permission("nodehealers/status", ("update",), "nodeward.dev"),)
TASK_NEEDS = (
    Permission("healingtasks", ("list", "watch", "create", "update", "delete"), "nodeward.dev"),
)
# A receiver with no worker needs these in the place of ENGINE_NEEDS, and nothing that writes.
RECEIVER_NEEDS = (Permission("nodes", ("list", "watch")), Permission("pods", ("list", "watch")))
# These are each needed in one namespace alone.
SWITCH_NEEDS = (Permission("configmaps", ("get", "list", "watch")),)
EVENT_NEEDS = (Permission("events", ("create", "list")),)
REBOOT_POD_NEEDS = (Permission("pods", ("get", "create", "delete")),)
# An active test, a collector, and a GPU's reset.
TASK_POD_NEEDS = (
    *REBOOT_POD_NEEDS,
    Permission("pods/log", ("get",)),
    Permission("podtemplates", ("get",)),
)


async def lacking(api: Api, steps: Collection[Step], namespace: str) -> list[str]:
    """What these steps need, and the engine may not do."""
    everywhere, at_home = [*ENGINE_NEEDS, *OWNER_NEEDS], [*SWITCH_NEEDS]
    if {Step.FORCE_DRAIN, Step.RESTART_PLUGIN} & {*steps}:
        everywhere += FORCE_NEEDS
    if Step.CHECKPOINT in steps:
        everywhere += CHECKPOINT_NEEDS
    if {Step.TEST, Step.COLLECT, Step.RESET_GPU} & {*steps}:
        at_home += TASK_POD_NEEDS
    for needs in (VOLCANO_NEEDS, KUEUE_NEEDS):
        if (await api.call("GET", f"/apis/{needs[0].group}")).ok:
            everywhere += needs
    with_dra = {"labelSelector": "nvidia.com/gpu.deploy.dra-driver=true", "limit": "1"}
    if (await api.call("GET", "/api/v1/nodes", query=with_dra)).body.get("items"):
        everywhere += DRA_NEEDS
        everywhere += (*CLAIM_NEEDS, *DEVICE_TAINT_NEEDS) if Step.FIND_GPU_PODS in steps else ()
    found = await missing(api, everywhere) + await missing(api, EVENT_NEEDS, "default")
    return found + await missing(api, at_home, namespace)


async def missing(api: Api, needs: Sequence[Permission], namespace: str = "") -> list[str]:
    lacking = []
    for need in needs:
        resource, _, subresource = need.resource.partition("/")
        for verb in need.verbs:
            asked = {
                "group": need.group,
                "resource": resource,
                "subresource": subresource,
                "verb": verb,
            }
            review = {"spec": {"resourceAttributes": {**asked, "namespace": namespace}}}
            path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
            if not (await api.call("POST", path, review)).require()["status"]["allowed"]:
                where = f"in namespace {namespace}" if namespace else "across the cluster"
                lacking.append(f"RBAC must allow {verb} on {need} {where}")
    return lacking
