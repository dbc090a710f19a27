"""Active checks against the real API server and scheduler, with the shipped example."""

import pytest

from nodeward.lab.machines import Machine
from nodeward.model.nodes import GPU, UNTESTED
from tests.deploy.test_nccl_example import EXAMPLE
from tests.engine.kubelet import kubelet_of
from tests.rig import CONTAINERS, PODS

pytestmark = pytest.mark.slow


@pytest.fixture
async def kubelet(rig):
    path = "/api/v1/namespaces/nodeward/podtemplates"
    await rig.create(path, EXAMPLE | {"metadata": {"name": rig.name}})
    async with kubelet_of(rig) as kubelet:
        yield kubelet


async def test_a_new_node_takes_no_job_until_it_is_as_fast_as_its_peers(rig, kubelet):
    speeds = {}
    kubelet.program = lambda m, _: (0, f"nodeward-figure busbw-GBps {speeds.get(m.name, 400)}\n")
    check = {"name": "nccl", "podTemplate": rig.name, "newNodes": True}
    old = await rig.add_machine(kubelet_port=kubelet.port)
    await rig.start(0, checks=[check], budget={"maxUnavailable": "1"})
    await rig.until(lambda: rig.has_limit(100))
    peers = [await rig.add_machine(kubelet_port=kubelet.port) for _ in range(4)]
    for peer in peers:
        await rig.released(peer, reboots=0)

    slow = Machine(f"{rig.name}-slow", {"pool": rig.name}, up=False, kubelet_port=kubelet.port)
    speeds[slow.name], rig.fleet.machines[slow.name] = 200, slow
    rig.machines.append(slow)
    taint = {"key": UNTESTED, "effect": "NoSchedule"}
    await rig.lab.kubernetes.create("/api/v1/nodes", slow.node() | {"spec": {"taints": [taint]}})
    await rig.waits(slow, "not Ready")
    await rig.fleet.boot(slow)
    (ticket,) = await rig.until(lambda: rig.panel.tickets(slow))
    assert "the check nccl: busbw-GBps is 200, against 400 on 4 peers" in ticket["body"]
    assert "busbw-GBps: 200" in await rig.cli("show", slow.name)
    assert taint in (await rig.node(slow))["spec"]["taints"]

    speeds.clear()
    await rig.command("repaired", slow)
    await rig.released(slow, reboots=0)
    assert taint not in (await rig.node(slow))["spec"].get("taints", [])
    assert (old.cordons, len(kubelet.ran("test"))) == ([], 7)


async def test_a_check_gives_way_to_a_job_and_waits_for_one(rig, kubelet):
    kubelet.program = lambda *_: None
    machine = await rig.add_machine(kubelet_port=kubelet.port)
    await rig.start(0, checks=[{"name": "nccl", "podTemplate": rig.name, "every": "1h"}])
    await rig.waits(machine, "Waiting for the test pod to end")
    await rig.until(lambda: kubelet.ran("test"))

    container = CONTAINERS["containers"][0] | {"resources": {"limits": {GPU: "8"}}}
    spec = {"containers": [container], "nodeSelector": {"pool": rig.name}}
    await rig.create(PODS, {"metadata": {"name": rig.name}, "spec": spec})
    await rig.released(machine, reboots=0)
    await rig.until(lambda: rig.name in [p["metadata"]["name"] for p in rig.fleet.pods_on(machine)])
    assert f"was cancelled: default/{rig.name} waits for GPUs" in await rig.timeline(machine)

    kubelet.program = lambda *_: (0, "")
    await rig.cli("test", machine.name, "--check", "nccl")
    await rig.waits(machine, "a check evicts nothing", phase="awaiting-jobs")
    await rig.api.call("DELETE", f"{PODS}/{rig.name}")
    await rig.released(machine, reboots=0)
    assert "The check nccl passed" in await rig.timeline(machine)
