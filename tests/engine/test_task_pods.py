"""What is run on a held node: the active test, the collector, and the two mild remedies."""

import json

import pytest

from nodeward.adapters.schedulers.kubernetes.objects import STAND_DOWN, TASK_POD
from nodeward.model.nodes import GPU
from tests.builders import ECC, LOST, PCIE, alert
from tests.engine.kubelet import kubelet_of, status_of
from tests.faults.test_diagnostics import MISMATCH, outcome, v3, v4
from tests.rig import CONTAINERS

XID = "GPUXIDWarningError"
UUID = "GPU-0a1b2c3d-0a1b-0a1b-0a1b-0a1b2c3d4e5f"
DEPLOY = "nvidia.com/gpu.deploy."
OPERATOR = {f"{DEPLOY}device-plugin": "true", f"{DEPLOY}dcgm": "false", f"{DEPLOY}driver": "true"}


@pytest.fixture
async def kubelet(rig):
    async with kubelet_of(rig) as kubelet:
        yield kubelet


async def add_template(rig, name):
    body = {"metadata": {"name": name}, "template": {"spec": CONTAINERS}}
    await rig.create("/api/v1/namespaces/nodeward/podtemplates", body)


def task_pods_left(rig):
    pods = (pod for machine in rig.machines for pod in rig.fleet.pods_on(machine))
    return [pod for pod in pods if TASK_POD in pod["metadata"]["labels"]]


async def labels_of(rig, machine):
    labels = (await rig.node(machine))["metadata"]["labels"]
    return {key: value for key, value in labels.items() if key.startswith(DEPLOY)}


async def test_only_a_diagnostic_that_ran_and_passed_releases_a_node(rig, kubelet):
    broken_cdi = {"reason": "CreateContainerError", "message": "unresolvable CDI devices"}
    endings = {
        "passes": lambda pod: (0, "Started host engine\n" + json.dumps(v3(gpus=8), indent=1)),
        "fails": lambda pod: (226, json.dumps(v4(gpus=8, memory=outcome("Fail", MISMATCH)))),
        "skips": lambda pod: (0, json.dumps(v4(gpus=8, pcie=outcome("Skip")))),
        "no-cdi": lambda pod: status_of(pod, "Pending", waiting=broken_cdi),
    }
    kubelet.program = lambda machine, pod: endings[machine.name.partition("-")[2]](pod)
    machines = [
        await rig.add_machine(f"{rig.name}-{n}", kubelet_port=kubelet.port) for n in endings
    ]
    passes, fails, skips, no_cdi = machines
    await rig.start(
        0, cluster=rig.power_cycle, verify={"stableFor": "0s", "test": {"image": "dcgm"}}
    )
    await rig.fire(*(alert(LOST, machine) for machine in machines))

    await rig.released(passes)
    await rig.waits(fails, "memory mismatch", phase="awaiting-repair")
    await rig.waits(skips, "pcie", phase="awaiting-repair")
    await rig.waits(no_cdi, "could not run: CreateContainerError", phase="awaiting-repair")
    # Only a verdict on the hardware is worth a harsher remedy.
    assert [len(machine.power_cycles) for machine in machines] == [0, 1, 0, 0]
    assert len(kubelet.ran("test")) == 5
    (container,) = kubelet.ran("test")[0]["spec"]["containers"]
    assert container["resources"]["limits"] == {GPU: "8"}
    assert "dcgmi diag -r 2" in container["command"][-1]
    await rig.until(lambda: not task_pods_left(rig))


@pytest.mark.slow
async def test_a_collector_runs_before_the_reboot_and_a_repair_meets_the_own_test(rig, kubelet):
    burn = [(1, "NCCL WARN unhandled cuda error")]

    def program(machine, pod):
        if pod["metadata"]["name"].startswith("collect-"):
            return 0, "noise\n" * 9000 + f"NVRM: Xid 79 after {len(machine.reboots)} reboots"
        return burn[0]

    kubelet.program = program
    machine = await rig.add_machine(kubelet_port=kubelet.port)
    await add_template(rig, f"{rig.name}-burn")
    await add_template(rig, f"{rig.name}-logs")
    await rig.start(
        0,
        collector={"podTemplate": f"{rig.name}-logs"},
        verify={"stableFor": "0s", "test": {"podTemplate": f"{rig.name}-burn"}},
    )
    await rig.fire(alert(LOST, machine))
    (ticket,) = await rig.until(lambda: rig.panel.tickets(machine))
    assert "status 1: NCCL WARN" in ticket["body"]
    assert "Xid 79 after 0 reboots" in ticket["body"]
    assert len(ticket["body"]) < 40_000
    assert "Xid 79 after 0 reboots" in await rig.cli("show", machine.name)

    burn[0] = None
    await rig.command("repaired", machine)
    await rig.waits(machine, "Waiting for the test pod to end")
    await rig.command("abort", machine)
    await rig.until(lambda: not task_pods_left(rig))
    burn[0] = 0, ""
    await rig.command("repaired", machine)
    await rig.released(machine)


async def test_a_reset_stands_the_operator_down_and_falls_through_to_a_reboot(rig, kubelet):
    beside = {}

    def program(machine, pod):
        beside[machine.name] = [p["metadata"]["name"] for p in rig.fleet.pods_on(machine)]
        return (0, "reset") if machine is cured else (255, "GPU is in use by another client")

    kubelet.program = program
    cured, in_use, hostile = [
        await rig.add_machine(labels=OPERATOR, kubelet_port=kubelet.port) for _ in range(3)
    ]
    plugin = await rig.daemon_set("plugin", selector={f"{DEPLOY}device-plugin": "true"})
    await rig.start(0, rule={"runbook": "reset"})
    await rig.until(lambda: len(plugin()) == 3)
    job = await rig.pod(cured, "job")
    await rig.fire(*(alert(XID, m, UUID=UUID, xid="119") for m in (cured, in_use)))
    await rig.fire(alert(XID, hostile, UUID="0; reboot"))

    await rig.released(cured, reboots=0)
    assert not job()
    await rig.released(in_use)
    await rig.released(hostile)
    assert "in use by another client. Next on the ladder: reboot" in await rig.timeline(in_use)
    assert "must name one GPU" in await rig.timeline(hostile)
    assert [pod["spec"]["containers"][0]["command"][-1] for pod in kubelet.ran("reset")] == [
        UUID
    ] * 2
    assert [[name[:6] for name in names] for names in beside.values()] == [["reset-"]] * 2
    for machine in rig.machines:
        assert await labels_of(rig, machine) == OPERATOR
        assert STAND_DOWN not in (await rig.node(machine))["metadata"].get("annotations", {})


@pytest.mark.slow
async def test_the_labels_come_back_after_a_crash_even_if_the_workflow_was_ended(rig, kubelet):
    kubelet.program = lambda machine, pod: None
    goes_on, ended = [
        await rig.add_machine(labels=OPERATOR, kubelet_port=kubelet.port) for _ in range(2)
    ]
    await rig.start(0, process=True, rule={"runbook": "reset"}, timeouts={"resetGpu": "8s"})
    await rig.fire(*(alert(PCIE, machine, UUID=UUID) for machine in rig.machines))
    await rig.until(lambda: len(kubelet.ran("reset")) == 2)
    rig.processes[0].kill()
    assert (await labels_of(rig, ended))[f"{DEPLOY}device-plugin"] == "false"
    await (await rig.workflow(ended)).terminate()

    await rig.run()
    await rig.released(goes_on)

    async def are_restored():
        return [await labels_of(rig, machine) for machine in rig.machines] == [OPERATOR] * 2

    await rig.until(are_restored)
    assert len(kubelet.ran("reset")) == 2
    assert ended.cordoned and not ended.reboots


async def test_too_few_allocatable_gpus_cost_a_restart_of_the_plugin_and_no_job(rig):
    listed = [{"type": "GPUAllocatableLow", "durationTime": "0s"}, {"type": ECC}]
    (machine,) = await rig.start(
        unhealthyConditions=listed, verify={"test": {"image": "dcgm"}, "stableFor": "0s"}
    )
    plugin = await rig.daemon_set("nvidia-device-plugin-daemonset")
    mps = await rig.daemon_set("nvidia-device-plugin-mps-control-daemon")
    trainer = {"name": "main", "image": "trainer", "resources": {"limits": {GPU: "1"}}}
    job, before, mps_before = await rig.pod(machine, "job", containers=[trainer]), plugin(), mps()
    machine.resources[GPU] = 6
    await rig.fleet.report(machine)

    await rig.until(lambda: plugin() and plugin() != before)
    await rig.waits(machine, phase="verifying")
    machine.resources.clear()
    await rig.fleet.report(machine)
    await rig.released(machine, reboots=0)
    assert job() and mps() == mps_before
    assert "No active test was run" in await rig.timeline(machine)
