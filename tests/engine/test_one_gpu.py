"""`scope: gpu`, with the real API server, scheduler and Prometheus."""

import pytest

from nodeward.model.nodes import GPU
from tests.builders import alert
from tests.engine.kubelet import kubelet_of
from tests.rig import CONTAINERS, PODS

pytestmark = pytest.mark.slow

XID, DRIVER = "GPUXIDWarningError", "gpu.nvidia.com"
SCOPE = {XID: {"scope": "gpu"}}
DRA = "/apis/resource.k8s.io/v1"
RULES = "/apis/resource.k8s.io/v1alpha3/devicetaintrules"
UUIDS = [f"GPU-0a1b2c3d-0a1b-0a1b-0a1b-0a1b2c3d4e5{n}" for n in range(3)]


@pytest.fixture
async def kubelet(rig):
    async with kubelet_of(rig) as kubelet:
        yield kubelet


async def test_the_exporter_says_which_pod_leaves_and_no_reboot_comes_under_the_rest(rig, kubelet):
    kubelet.program = lambda machine, pod: (0, "reset") if machine is cured else (255, "in use")
    cured, stuck = [await rig.add_machine(kubelet_port=kubelet.port) for _ in range(2)]
    trainer = {"name": "main", "image": "trainer", "resources": {"limits": {GPU: "1"}}}
    runs = {}
    for machine in rig.machines:
        for index in range(2):
            name = f"{machine.name}-{index}"
            runs[machine.name, index] = await rig.pod(machine, name, containers=[trainer])
            machine.exporter.pods[index] = f"{rig.name}-{name}"
    await rig.start(0, config=rig.prometheus, rules=SCOPE, approveAbove={"gpus": 1})
    third = await rig.pod(stuck, "third", containers=[trainer])
    stuck.exporter.pods[2] = f"{rig.name}-third"
    await rig.until(lambda: rig.prometheus_has(f'{{pod="{rig.name}-third"}}'))
    await rig.fire(*(alert(XID, machine, gpu="0", xid="109") for machine in rig.machines))

    await rig.released(cured, reboots=0)
    assert [runs[cured.name, index]() for index in range(2)] == [False, True]
    asked = await rig.waits(stuck, "hold 2 GPUs, above approveAbove")
    assert [runs[stuck.name, 0](), runs[stuck.name, 1](), third()] == [False, True, True]
    assert "The whole node must be drained" in await rig.timeline(stuck)
    await rig.command("approve", stuck, approval=asked["approval"]["id"])
    await rig.released(stuck)


class DraNode:
    def __init__(self, rig, machine):
        self.rig, self.machine = rig, machine

    @classmethod
    async def add(cls, rig, **traits):
        machine = await rig.add_machine(gpus=3, resources={GPU: 0}, **traits)
        devices = [
            {"name": f"gpu-{n}", "attributes": {"uuid": {"string": uuid}}}
            for n, uuid in enumerate(UUIDS)
        ]
        pool = {"name": machine.name, "generation": 1, "resourceSliceCount": 1}
        spec = {"driver": DRIVER, "nodeName": machine.name, "pool": pool, "devices": devices}
        named = {"metadata": {"name": machine.name}}
        await rig.create(f"{DRA}/resourceslices", named | {"spec": spec})
        await rig.create(f"{DRA}/deviceclasses", named | {"spec": {}})
        return cls(rig, machine)

    async def job(self, name):
        """Kubernetes's scheduler gives it a GPU. Returns that, and whether the pod still runs."""
        rig, name = self.rig, f"{self.machine.name}-{name}"
        claims = f"{DRA}/namespaces/default/resourceclaims"
        requests = [{"name": "gpu", "exactly": {"deviceClassName": self.machine.name}}]
        claim = {"metadata": {"name": name}, "spec": {"devices": {"requests": requests}}}
        await rig.create(claims, claim)
        spec = CONTAINERS | {
            "nodeSelector": {"kubernetes.io/hostname": self.machine.name},
            "resourceClaims": [{"name": "gpu", "resourceClaimName": name}],
        }
        await rig.create(PODS, {"metadata": {"name": name}, "spec": spec})

        def runs():
            return rig.fleet.pods.get(f"default/{name}", {}).get("status", {}).get("conditions")

        await rig.until(lambda: any(c["type"] == "Ready" for c in runs() or ()))
        status = (await rig.api.call("GET", f"{claims}/{name}")).require()["status"]
        return status["allocation"]["devices"]["results"][0]["device"], runs

    async def taints(self):
        rules = (await self.rig.api.call("GET", RULES)).require()["items"]
        selectors = {r["metadata"]["name"]: r["spec"]["deviceSelector"] for r in rules}
        return {n: s["device"] for n, s in selectors.items() if s["pool"] == self.machine.name}

    async def is_only_cordoned(self):
        return self.machine.cordoned and not await self.taints()


async def test_with_dra_the_other_gpus_take_jobs_until_the_reset(rig, kubelet):
    node = await DraNode.add(rig, kubelet_port=kubelet.port)
    machine, at_reset = node.machine, []
    kubelet.program = lambda *_: at_reset.append(machine.cordoned) or (0, "reset")
    device, faulty = await node.job("faulty")
    rules = {XID: {"scope": "gpu", "approve": ["drain"]}}
    await rig.start(0, rules=rules, drain={"podsWithoutOwner": "evict"})
    await rig.fire(alert(XID, machine, UUID=UUIDS[int(device[-1])], xid="109"))
    asked = await rig.waits(machine, phase="awaiting-approval")
    assert [*(await node.taints()).values()] == [device] and not asked["cordoned"]

    await rig.stop()
    await rig.run()
    _, healthy = await node.job("healthy")
    await rig.command("approve", machine, approval=asked["approval"]["id"])
    await rig.released(machine, reboots=0)
    assert healthy() and not faulty() and at_reset == [True] and not await node.taints()


async def test_a_taint_keeps_jobs_off_and_never_just_vanishes(rig):
    nodes = released, deleted, handed_over = [await DraNode.add(rig) for _ in range(3)]
    await rig.start(0, rules=SCOPE, budget={"maxHealConcurrency": 0})
    await rig.fire(*(alert(XID, node.machine, UUID=UUIDS[0], xid="109") for node in nodes))
    for node in nodes:
        await rig.waits(node.machine, "maxHealConcurrency")
    assert [(await released.job(name))[0] for name in "ab"] == ["gpu-1", "gpu-2"]

    await rig.patch(released.machine, unschedulable=True)
    await rig.command("release", released.machine)
    await rig.closed(released.machine)
    assert await released.is_only_cordoned()

    (name,) = await deleted.taints()
    (await rig.api.call("DELETE", f"{RULES}/{name}")).require()
    await rig.until(deleted.is_only_cordoned)

    await rig.stop()
    assert await handed_over.taints()
    await rig.cli("handover")
    await rig.until(handed_over.is_only_cordoned)
