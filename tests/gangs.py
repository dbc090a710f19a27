"""Jobs of many pods, and stand-ins for the documented reactions of Volcano and Kueue."""

import asyncio
import os
import uuid
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from pathlib import Path

import yaml

from nodeward.adapters.schedulers.kubernetes.feed import items
from nodeward.adapters.schedulers.kubernetes.pods import KUBEFLOW_JOB
from nodeward.model.nodes import GPU
from tests.rig import CONTAINERS, PODS, until

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
JOBS = "/apis/batch.volcano.sh/v1alpha1/namespaces/default/jobs"
COMMANDS = "/apis/bus.volcano.sh/v1alpha1/namespaces/default/commands"
# The projects' own schemas. Where they are absent, each kind gets one that allows anything.
SCHEMAS = os.environ.get("GANG_SCHEMAS")
_KINDS = {
    "jobs.batch.volcano.sh": ("Job", ["v1alpha1"]),
    "commands.bus.volcano.sh": ("Command", ["v1alpha1"]),
    "workloads.kueue.x-k8s.io": ("Workload", ["v1beta1", "v1beta2"]),
}


def owner(kind, name):
    uid = str(uuid.uuid4())
    return {"apiVersion": "example.test/v1", "kind": kind, "name": name, "uid": uid}


async def worker(rig, machine, name, of, gpus=8, **more):
    container = {"name": "main", "image": "trainer", "resources": {"limits": {GPU: str(gpus)}}}
    return await rig.pod(machine, name, of, containers=[container], restartPolicy="Never", **more)


async def end_pod(rig, name, code):
    ended = {"terminated": {"exitCode": code, "finishedAt": _now()}}
    container = {
        "name": "main",
        "image": "trainer",
        "imageID": "",
        "ready": False,
        "restartCount": 0,
    }
    status = {
        "phase": "Failed" if code else "Succeeded",
        "containerStatuses": [container | {"state": ended}],
    }
    (await rig.api.call("PATCH", f"{PODS}/{rig.name}-{name}/status", {"status": status})).require()


def _now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _definition(name):
    plural, _, group = name.partition(".")
    if SCHEMAS:
        return yaml.load(Path(SCHEMAS, f"{group}_{plural}.yaml").read_text(), yaml.CSafeLoader)
    kind, versions = _KINDS[name]
    anything = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    common = {"served": True, "schema": anything, "subresources": {"status": {}}}
    spec = {"group": group, "scope": "Namespaced", "names": {"plural": plural, "kind": kind}}
    spec["versions"] = [{"name": v, "storage": v == versions[-1], **common} for v in versions]
    return {"metadata": {"name": name}, "spec": spec}


@asynccontextmanager
async def _installed(rig, names, paths, react, only=""):
    async def are_listed(expected):
        groups = {group["name"] for group in (await rig.api.call("GET", "/apis")).body["groups"]}
        served = [(await rig.api.call("GET", path)).ok for path in paths]
        return {*served, *(name.partition(".")[2] in groups for name in names)} == {expected}

    async def control():
        while True:
            await react()
            await asyncio.sleep(0.1)

    for definition in map(_definition, names):
        if only:
            versions = definition["spec"]["versions"]
            definition["spec"]["versions"] = [
                v | {"storage": True} for v in versions if v["name"] == only
            ]
        await rig.lab.kubernetes.create(CRDS, definition)
    await until(lambda: are_listed(True))
    task = asyncio.create_task(control())
    try:
        yield
        assert not task.done(), task.exception()
    finally:
        task.cancel()
        await rig.stop()
        for name in names:
            await rig.api.call("DELETE", f"{CRDS}/{name}")
        await until(lambda: are_listed(False))


async def _delete_pods(rig, uid):
    for pod in list(rig.fleet.pods.values()):
        if any(o["uid"] == uid for o in pod["metadata"].get("ownerReferences", [])):
            await rig.api.call("DELETE", f"{PODS}/{pod['metadata']['name']}")


class Volcano:
    """Deletes each Command, and then obeys it, however many there are."""

    def __init__(self, rig):
        self._rig, self.is_up, self.restarts = rig, True, []

    def installed(self):
        return _installed(self._rig, list(_KINDS)[:2], [JOBS, COMMANDS], self._react)

    async def job(self, name, machines, retries=0, policies=()):
        """Returns its pods."""
        rig = self._rig
        tasks = [{"name": "worker", "replicas": len(machines), "template": {"spec": CONTAINERS}}]
        body = {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job"}
        spec = {"maxRetry": 3, "tasks": tasks, "policies": list(policies)}
        made = await rig.lab.kubernetes.create(
            JOBS, {**body, "metadata": {"name": name}, "spec": spec}
        )
        await self._set(name, retries, retries)
        of = {**body, "name": name, "uid": made["metadata"]["uid"]}
        marks = {"volcano.sh/job-version": str(retries)}
        return [await worker(rig, m, f"{name}-{m.name}", of, annotations=marks) for m in machines]

    async def _set(self, name, version, retries):
        status = {"version": version, "retryCount": retries, "state": {"phase": "Running"}}
        (await self._rig.api.call("PATCH", f"{JOBS}/{name}/status", {"status": status})).require()

    async def _react(self):
        api = self._rig.api
        for command in await items(api, COMMANDS, {}) if self.is_up else ():
            await api.call("DELETE", f"{COMMANDS}/{command['metadata']['name']}")
            assert command["action"] == "RestartJob"
            job = (await api.call("GET", f"{JOBS}/{command['target']['name']}")).require()
            self.restarts.append(name := job["metadata"]["name"])
            await asyncio.sleep(0.3)
            await self._set(name, job["status"]["version"] + 1, job["status"]["retryCount"] + 1)
            await _delete_pods(self._rig, job["metadata"]["uid"])


class Kueue:
    """Evicts a Workload that is not active, and gives its quota back once its pods are gone."""

    def __init__(self, rig, version):
        self._rig, self._version, self.is_up, self.evicted = rig, version, True, []
        self.path = f"/apis/kueue.x-k8s.io/{version}/namespaces/default/workloads"

    def installed(self):
        return _installed(self._rig, list(_KINDS)[2:], [self.path], self._react, self._version)

    async def job(self, name, machines, active=True, gpus=8):
        of = owner("PyTorchJob", name)
        meta = {"name": name, "labels": {"kueue.x-k8s.io/job-uid": of["uid"]}}
        pod_sets = [{"name": "main", "count": len(machines), "template": {"spec": CONTAINERS}}]
        body = {"apiVersion": f"kueue.x-k8s.io/{self._version}", "kind": "Workload"}
        spec = {"podSets": pod_sets, "active": active}
        await self._rig.lab.kubernetes.create(self.path, {**body, "metadata": meta, "spec": spec})
        await self._reserve(name, active)
        gang = {"labels": {KUBEFLOW_JOB: name}}
        return [await worker(self._rig, m, f"{name}-{m.name}", of, gpus, **gang) for m in machines]

    async def is_active(self, name):
        return (await self._rig.api.call("GET", f"{self.path}/{name}")).body["spec"]["active"]

    async def _reserve(self, name, reserved):
        condition = {
            "type": "QuotaReserved",
            "status": str(reserved),
            "reason": "Lab",
            "message": "",
        }
        status = {"conditions": [condition | {"lastTransitionTime": _now()}]}
        (
            await self._rig.api.call("PATCH", f"{self.path}/{name}/status", {"status": status})
        ).require()

    async def _react(self):
        for workload in await items(self._rig.api, self.path, {}) if self.is_up else ():
            conditions = workload.get("status", {}).get("conditions", [])
            if not workload["spec"]["active"] and any(c["status"] == "True" for c in conditions):
                self.evicted.append(name := workload["metadata"]["name"])
                await _delete_pods(
                    self._rig, workload["metadata"]["labels"]["kueue.x-k8s.io/job-uid"]
                )
                await self._reserve(name, False)
