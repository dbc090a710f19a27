"""Work on a Kubernetes node, short of a reboot."""

import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from pydantic_core import to_json

from nodeward.adapters.schedulers.extras import Run, TaskPod
from nodeward.adapters.schedulers.kubernetes import dra, gpu_operator, task_pods
from nodeward.adapters.schedulers.kubernetes.api import Api, Json
from nodeward.adapters.schedulers.kubernetes.device_taints import DeviceTaints
from nodeward.adapters.schedulers.kubernetes.devices import DRA, is_amds_plugin
from nodeward.adapters.schedulers.kubernetes.feed import items
from nodeward.adapters.schedulers.kubernetes.objects import (
    HOLD,
    STAND_DOWN,
    TASK_POD,
    controller_of,
    time_of,
    unshielded,
)
from nodeward.adapters.schedulers.kubernetes.permissions import TASK_POD_NEEDS, missing
from nodeward.config.models import Kubernetes
from nodeward.errors import ServiceError
from nodeward.faults.health import FailedCheck
from nodeward.model.nodes import Node, StandDown
from nodeward.model.reasons import Reason
from nodeward.policies.drain.one_gpu import Usage
from nodeward.policies.drain.pods import Pod

_DEPLOY = "nvidia.com/gpu.deploy."
# The GPU Operator's agents that keep a GPU open, which makes a reset fail.
_CLIENTS = tuple(
    _DEPLOY + name
    for name in (
        *("device-plugin", "gpu-feature-discovery", "mig-manager", "nvsm", "client"),
        *("dcgm", "dcgm-exporter", "dcgm-dra", "dcgm-exporter-dra", "dra-validator"),
    )
)
# The DRA driver goes last: a pod that holds a claim cannot end without it.
_STAND_DOWN_ORDER = (_CLIENTS, (f"{_DEPLOY}dra-driver",))
_PLUGINS = ("nvidia-device-plugin", "nvidia-gpu-device-plugin", "hami-device-plugin")
_VALIDATOR = "nvidia-operator-validator"
_ONE_SHARE_ONLY = "maximum request size for shared resources is 1"
_REFUSALS = (400, 401, 403, 422)
_MOST_OUTPUT, _MOST_LINES = 2**20, 20_000
_MAX_CONFLICTS = 8


class KubernetesOperations:
    def __init__(
        self,
        api: Api,
        settings: Kubernetes,
        read: Callable[[str], Awaitable[Node | None]],
        device_taints: DeviceTaints | None = None,
    ) -> None:
        self._api, self._read, self._image = api, read, settings.reset_image
        self._home = f"/api/v1/namespaces/{settings.namespace}"
        self._device_taints = device_taints
        self._namespace = settings.namespace

    async def run(self, node: Node, task_pod: TaskPod) -> Run:
        run = await self._run(node, task_pod, one_share=False)
        # No label says whether the plugin has failRequestsGreaterThanOne.
        if run.state == "broken" and _ONE_SHARE_ONLY in run.detail:
            again = replace(task_pod, key=f"{task_pod.key} with one share")
            return await self._run(node, again, one_share=True)
        return run

    async def check_template(self, name: str) -> list[str]:
        if lacking := await missing(self._api, TASK_POD_NEEDS, self._namespace):
            return lacking
        reply = await self._api.call("GET", f"{self._home}/podtemplates/{name}")
        return [] if reply.ok else [f"namespace {self._namespace}: {reply.message}"]

    async def restart_plugin(self, node: Node, since: float) -> Run:
        pods = await self._plugins(node)
        for meta in (pod["metadata"] for pod in pods):
            if time_of(meta["creationTimestamp"]) < since and "deletionTimestamp" not in meta:
                path = f"/api/v1/namespaces/{meta['namespace']}/pods/{meta['name']}"
                reply = await self._api.call(
                    "DELETE", path, {"preconditions": {"uid": meta["uid"]}}
                )
                if reply.status in _REFUSALS:
                    return Run("broken", reply.message)
                if reply.status not in (404, 409):
                    reply.require()
        names = ", ".join(_name(pod) for pod in pods)
        return (
            Run("ended", names) if pods else Run("broken", "no device plugin's pod is on the node")
        )

    async def plugin_state(self, node: Node) -> Run:
        pods = await self._plugins(node)
        if any("deletionTimestamp" in pod["metadata"] for pod in pods):
            return Run("waiting", "the old pod is terminating")
        runs = (task_pods.standing(pod)[0] for pod in pods)
        return next((run for run in runs if run.state != "running"), Run("running"))

    async def claimed_gpus(self, node: Node, pods: Sequence[Pod]) -> Usage | Reason | None:
        # Without the right to read slices, a node with DRA offers nothing that nodeward can see.
        if DRA in node.whole_gpus.resources or not node.whole_gpus.offered:
            return await dra.usage_of(self._api, node.name, pods)
        return None

    async def stand_down(self, node: Node, until: float) -> list[str]:
        for labels in _STAND_DOWN_ORDER:
            await self._switch_off(node.name, labels, until)
            agents = await self._agents(node.name)
            if left := [p for p in agents if p["spec"].get("nodeSelector", {}).keys() & {*labels}]:
                return [_name(pod) for pod in left]
        return []

    async def clean_up(self, name: str) -> list[str]:
        def plan(node: Node) -> tuple[Json, Json] | None:
            # Do not restore a label that somebody has changed since.
            ours = node.stand_down.labels if node.stand_down else []
            labels = {label: "true" for label in ours if node.labels.get(label) == "false"}
            return (labels, {STAND_DOWN: None}) if node.stand_down else None

        if not (node := await self._read(name)):
            return []
        undone = []
        acting = node.hold and any(one.may_run(time.time()) for one in node.hold.actions)
        for pod in await items(
            self._api, "/api/v1/pods", {"labelSelector": f"{TASK_POD}={node.uid}"}
        ):
            if acting and pod["metadata"]["name"].startswith("action-"):
                continue
            reply = await self._api.call("DELETE", f"{self._home}/pods/{pod['metadata']['name']}")
            if reply.status != 404:
                reply.require()
                undone.append(f"deleted pod {_name(pod)}")
        if node.stand_down and await self._edit(name, plan):
            undone.append("restored the GPU Operator's labels")
        return undone

    async def unshield(self, name: str) -> bool:
        def plan(node: Node) -> tuple[Json, Json, Json] | None:
            marks, spec = unshielded(node), gpu_operator.taints(node, booting=False)
            # This annotation stays, or a queued driver upgrade would uncordon the node.
            marks.pop(gpu_operator.WAS_CORDONED, None)
            # Either taint may be all that keeps jobs off the faulty GPU.
            cordon = {"unschedulable": True} if spec else {}
            if node.hold and node.hold.tainted:
                hold = replace(node.hold, tainted=None, foreign_cordon=node.cordoned)
                marks[HOLD], cordon = to_json(hold).decode(), {"unschedulable": True}
            return ({}, marks, spec | cordon) if marks or spec else None

        changed = await self._edit(name, plan)
        if self._device_taints and (node := await self._read(name)) and node.tainted_gpus:
            await self._device_taints.remove(node)
            return True
        return changed

    async def check_validator(self, node: Node) -> FailedCheck | None:
        if node.labels.get(f"{_DEPLOY}operator-validator") != "true":
            return None
        pods = await self._agents(node.name, f"app={_VALIDATOR}")
        conditions = (c for pod in pods for c in pod.get("status", {}).get("conditions", []))
        if any(c["type"] == "Ready" and c["status"] == "True" for c in conditions):
            return None
        # It fails for a bad image or toolkit as often as for a bad GPU.
        return FailedCheck(f"the GPU Operator's {_VALIDATOR} is not ready", unknown=True)

    async def _run(self, node: Node, task_pod: TaskPod, *, one_share: bool) -> Run:
        path = f"{self._home}/pods/{task_pods.pod_name(node.name, task_pod)}"
        reply = await self._api.call("GET", path)
        if not task_pod.may_start:
            # A refusal to show the pod says nothing of whether it runs.
            if reply.status == 404:
                return Run("absent")
            reply.require()
        refused: Literal["refused", "broken"] = "refused" if task_pod.kind == "action" else "broken"
        if reply.status == 404:
            template = await self._template(node, task_pod)
            if isinstance(template, Run):
                return replace(template, state=refused)
            if task_pod.this_boot_only and not template["spec"]["containers"][0].get("command"):
                return Run(refused, "its first container needs a command, since it reboots")
            manifest = task_pods.manifest(node, task_pod, template, one_share=one_share)
            reply = await self._api.call("POST", f"{self._home}/pods", manifest)
        if reply.status in (*_REFUSALS, 404):
            return Run(refused, f"its pod was refused: {reply.message}")
        run, container = task_pods.standing(reply.require())
        if task_pod.kind == "action" and time.time() >= task_pod.until and not container:
            # Its time is up, and its last words may say why.
            with suppress(ServiceError):
                return await self._with_output(
                    run, path, reply.body["spec"]["containers"][0]["name"]
                )
        if run.state != "ended":
            return run
        try:
            return await self._with_output(run, path, container)
        except ServiceError as error:
            return replace(run, detail=f"its output could not be read: {error}")

    async def _with_output(self, run: Run, pod: str, container: str) -> Run:
        """`limitBytes` cuts off the end, so fewer lines are asked for until they fit."""
        lines, query = _MOST_LINES, {"container": container, "limitBytes": str(_MOST_OUTPUT)}
        while lines:
            output = await self._api.text(f"{pod}/log", {**query, "tailLines": str(lines)})
            if len(output.encode()) < _MOST_OUTPUT:
                return replace(run, output=output)
            lines //= 4
        return replace(run, detail="the last line of its output is over 1 MiB long")

    async def _switch_off(self, name: str, labels: Sequence[str], until: float) -> None:
        def plan(node: Node) -> tuple[Json, Json] | None:
            running = [label for label in labels if node.labels.get(label) == "true"]
            earlier = node.stand_down.labels if node.stand_down else []
            # Write the labels and their undo record in one patch, so a crash loses neither.
            mark = to_json(StandDown(sorted({*earlier, *running}), until)).decode()
            return (dict.fromkeys(running, "false"), {STAND_DOWN: mark}) if running else None

        await self._edit(name, plan)

    async def _template(self, node: Node, task_pod: TaskPod) -> Json | Run:
        if task_pod.template:
            reply = await self._api.call("GET", f"{self._home}/podtemplates/{task_pod.template}")
            if reply.status in (*_REFUSALS, 404):
                return Run("broken", reply.message)
            return dict(reply.require()["template"])
        if task_pod.kind == "reset":
            return task_pods.reset_template(node, task_pod, self._image)
        if DRA in node.whole_gpus.resources:
            return Run(
                "broken", "its GPUs come through DRA, which needs a podTemplate with a claim"
            )
        return task_pods.diag_template(node, task_pod)

    async def _plugins(self, node: Node) -> list[Json]:
        agents = await self._agents(node.name)
        return [
            pod for pod in agents if _is_plugin(controller_of(pod)["name"]) or is_amds_plugin(pod)
        ]

    async def _agents(self, node: str, selector: str = "") -> list[Json]:
        query = {"fieldSelector": f"spec.nodeName={node}", "labelSelector": selector}
        pods = await items(self._api, "/api/v1/pods", query)
        return [pod for pod in pods if controller_of(pod).get("kind") == "DaemonSet"]

    async def _edit(self, name: str, plan: Callable[[Node], tuple[Json, ...] | None]) -> bool:
        """Write the labels, annotations and any spec of `plan`, if the node has not changed."""
        for _ in range(_MAX_CONFLICTS):
            node = await self._read(name)
            if not (node and (change := plan(node))):
                return False
            labels, annotations, *spec = change
            meta = {"resourceVersion": node.revision, "labels": labels, "annotations": annotations}
            patch = {"metadata": meta, "spec": dict(*spec)}
            reply = await self._api.call("PATCH", f"/api/v1/nodes/{name}", patch)
            if reply.status not in (404, 409):
                return bool(reply.require())
        raise ServiceError("something else keeps changing the node")


def _is_plugin(daemon_set: str) -> bool:
    # The MPS daemon is named after the plugin, and running jobs depend on it.
    return any(name in daemon_set for name in _PLUGINS) and "mps" not in daemon_set


def _name(pod: Json) -> str:
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"
