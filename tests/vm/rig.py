"""One test's engine, with only the rights that the chart grants, and the virtual machine."""

import json
from contextlib import suppress

import httpx
import yaml

from nodeward.lab.monitoring import loopback_client
from nodeward.lab.vm.machine import IMAGE, PATIENCE
from nodeward.model.nodes import GPU
from tests.builders import LOST, alert
from tests.deploy.tools import of_kind, render
from tests.rig import PODS, Rig, until
from tests.vm import power

OWN = "/api/v1/namespaces/nodeward"
SELECTOR = {"matchLabels": {"nvidia.com/gpu.present": "true"}}
_RIGHTS = ("ServiceAccount", "Role", "Binding", "ResourceQuota", "CustomResourceDefinition")


def container(script, **more):
    return {"name": "main", "image": IMAGE, "command": ["sh", "-c", script], **more}


class VmRig(Rig):
    def __init__(self, vm, temporal, folder, helm, kubectl):
        super().__init__(vm.lab, temporal, folder)
        self.vm, self.helm, self.kubectl = vm, helm, kubectl

    async def install(self, cluster=None, rbac=None, config=None, **policy):
        """Starts an engine on this machine, which logs in as the chart's service account."""
        values = {"cluster": {"name": self.name, **(cluster or {})}, "rbac": rbac or {}}
        objects = await render(self.helm, values, "nodeward")
        rights = {"apiVersion": "v1", "kind": "List"}
        rights["items"] = [found for found in objects if found["kind"].endswith(_RIGHTS)]
        await self.kubectl("apply", "-f", "-", given=rights)
        token = await self.kubectl("-n", "nodeward", "create", "token", "nodeward-worker")
        kubeconfig = json.loads(self.lab.kubernetes.kubeconfig("nobody").read_text())
        kubeconfig["users"][0]["user"] = {"token": token.strip()}
        (self.folder / "kubeconfig").write_text(json.dumps(kubeconfig))

        rendered = of_kind(objects, "ConfigMap")["nodeward-config"]["data"]["nodeward.yaml"]
        (cluster,) = yaml.safe_load(rendered)["clusters"]
        cluster["kubernetes"]["kubeconfig"] = "kubeconfig"
        await self.prepare(
            0, self.prometheus | (config or {}), cluster, nodeSelector=SELECTOR, **policy
        )
        self.boots_before = await self.vm.boots()
        return await self.spawn()

    async def until(self, condition, within=PATIENCE):
        return await until(condition, within, explain=self._story)

    async def _story(self):
        with suppress(httpx.HTTPError):
            return f"{await self.incident(self.vm)} {await self.timeline(self.vm)}"

    async def job(self, script, gpus=1, volumes=(), **more):
        """A running pod that nothing recreates. `volumes` are each mounted at /NAME."""
        name = f"{self.name}-job"
        mounts = [{"name": v["name"], "mountPath": f"/{v['name']}"} for v in volumes]
        main = container(script, resources={"limits": {GPU: gpus}}, volumeMounts=mounts)
        main["env"] = [{"name": "POD", "value": name}]
        # The garbage collector leaves an owner of an unknown kind alone.
        owner = {"apiVersion": "example.test/v1", "kind": "Trainer", "name": name, "uid": name}
        meta = {"name": name, "ownerReferences": [{**owner, "controller": True}]}
        # Setting up a pod's network takes most of a minute under software emulation.
        spec = {"containers": [main], "volumes": list(volumes), "hostNetwork": True, **more}
        await self.lab.kubernetes.create(PODS, {"metadata": meta, "spec": spec})
        await until(lambda: self.has_printed(name, "started"), PATIENCE)
        return f"default/{name}"

    async def has_printed(self, name, words):
        pod = self.fleet.pods.get(f"default/{name}")
        if not pod or pod["status"].get("phase") != "Running":
            return False
        return words in await self.kubectl("logs", name)

    async def report(self, fault=LOST, shown_by="", **labels):
        """Breaks a GPU, and posts the alert itself: Prometheus may still fire for the last test."""
        await self.vm.break_gpu(fault)
        if shown_by:
            # As with a real alert, the readings show the fault first.
            await self.until(lambda: self.has_series(f"min_over_time({shown_by}[16s]) > 0"))
        await self.fire(alert(fault, self.vm, **labels))
        await self.until(self.is_cordoned)

    async def is_cordoned(self):
        return (await self.node(self.vm))["spec"].get("unschedulable", False)

    async def has_series(self, query):
        async with loopback_client() as client:
            url = f"{self.lab.monitoring.prometheus_url}/api/v1/query"
            return bool((await client.get(url, params={"query": query})).json()["data"]["result"])

    def own_pods(self, prefix=""):
        return [p for key, p in self.fleet.pods.items() if key.startswith(f"nodeward/{prefix}")]

    async def healed(self, boots=1):
        """Waits for the release, and returns the timeline."""

        async def is_over():
            incident = await self.incident(self.vm)
            assert not incident or not incident["ticket"], await self._story()
            return not incident

        await self.until(is_over)
        timeline = await self.timeline(self.vm)
        (self.folder / "timeline").write_text(timeline)
        assert not await self.is_cordoned()
        assert await self.vm.is_healthy()
        assert await self.vm.boots() == self.boots_before + boots
        await until(lambda: not self.own_pods(), PATIENCE)
        return timeline

    async def close(self):
        """Leaves a node in service for the next test, however this one has ended."""
        await super().close()
        self.panel.ticket_events.clear()
        for namespace in ("default", "nodeward"):
            await self.kubectl("-n", namespace, "delete", "deployments,pods", "--all", "--force")
        await power.revive(self.vm)
        await self.vm.sh(
            "systemctl start kubelet; rm -f /run/gpus/lost; cp /lab/dcgm.prom /run/gpus/"
        )
        annotations = (await self.node(self.vm))["metadata"].get("annotations", {})
        ours = dict.fromkeys(key for key in annotations if key.startswith("nodeward.dev/"))
        await self.patch(self.vm, ours, unschedulable=False)
        await until(self.vm.is_healthy, PATIENCE)
