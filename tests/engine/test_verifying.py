"""Only proof releases a node."""

import asyncio
import itertools
import time

import pytest

from nodeward.activities import metrics_probe
from nodeward.adapters.metrics.prometheus import PrometheusMetrics
from nodeward.errors import ServiceError
from nodeward.lab.machines import Machine
from tests.builders import ECC, HOT, LOST, PCIE, alert, resolved

SHORT = {"verify": "2s", "reboot": "3s"}


async def test_a_gpu_that_is_still_missing_after_the_reboot_keeps_the_node_out(rig):
    (machine,) = await rig.start(timeouts={"verify": "2s"}, budget={"maxHealConcurrency": 0})
    await rig.fire(alert(LOST, machine))
    await rig.waits(machine, "maxHealConcurrency")
    machine.break_gpu(LOST, incurable=True)
    await rig.fleet.report(machine)
    rig.write_policy(timeouts={"verify": "2s"})

    await rig.waits(machine, "7 of 8 nvidia.com/gpu", phase="awaiting-repair")
    (ticket,) = await rig.until(lambda: rig.panel.tickets(machine))
    assert "7 of 8" in ticket["body"]
    assert (machine.cordoned, len(machine.reboots)) == (True, 1)


async def test_a_reboot_that_never_happens_is_sent_once_and_withdrawn(rig):
    (machine,) = await rig.start(timeouts=SHORT)
    machine.ignores_reboots = True
    await rig.fire(alert(LOST, machine))

    await rig.waits(machine, "no new boot ID", phase="needs-person")
    await rig.until(lambda: rig.panel.tickets(machine) and not rig.fleet.pods_on(machine))
    assert len(machine.reboots) == 1

    machine.ignores_reboots = False
    await rig.command("retry", machine)
    await rig.released(machine, reboots=2)


async def test_a_reboot_that_never_shows_not_ready_is_proven_by_its_boot_id(rig):
    (machine,) = await rig.start(cluster={"reboot": {"command": rig.reboot_command}})
    machine.down_for = 0
    await rig.fire(alert(LOST, machine))
    await rig.released(machine)
    assert machine.boot_id in await rig.timeline(machine)


async def test_a_reboot_command_that_cannot_start_goes_to_a_person_at_once(rig):
    (machine,) = await rig.start(cluster={"reboot": {"command": ["./no-such-program", "{node}"]}})
    await rig.fire(alert(LOST, machine))
    await rig.waits(machine, "no-such-program cannot be run", phase="needs-person")
    assert "nodeward.dev/reboot" not in (await rig.node(machine))["metadata"]["annotations"]


async def test_a_flap_starts_the_stable_spell_again(rig):
    (machine,) = await rig.start(verify={"stableFor": "3s"})
    await rig.fire(alert(LOST, machine))
    await rig.waits(machine, "stableFor")
    machine.up = False
    await rig.fleet.report(machine)
    flapped_at = time.time()
    machine.up = True
    await rig.fleet.report(machine)

    await rig.released(machine)
    assert machine.uncordons[0] - flapped_at >= 3


async def test_no_readings_are_not_health(rig):
    (machine,) = await rig.start(config=rig.prometheus, timeouts={"verify": "3s"})
    machine.exporting = False
    await rig.fire(alert(PCIE, machine))
    await rig.waits(machine, "no fresh GPU temperature", phase="awaiting-repair")
    assert machine.cordoned


@pytest.mark.slow
async def test_no_node_is_blamed_while_prometheus_is_down(rig, monkeypatch):
    (machine,) = await rig.start(config=rig.prometheus, timeouts={"verify": "5s"})
    machine.down_for = 2

    async def refuse(*_):
        raise ServiceError("Prometheus does not answer")

    await rig.fire(alert(LOST, machine))
    await rig.until(lambda: machine.reboots)
    machine.resources["nvidia.com/gpu"] = 7
    with monkeypatch.context() as patch:
        patch.setattr(PrometheusMetrics, "series", refuse)
        await rig.waits(machine, "Prometheus does not answer", phase="verifying")
        # Past the timeout.
        await asyncio.sleep(6)
        await rig.waits(machine, "Prometheus does not answer", phase="verifying")
        assert (await rig.status())["pools"][0]["budgets"]["maxHealConcurrency"]["used"] == 0
        machine.resources.clear()
        await rig.fleet.report(machine)
    await rig.released(machine)
    assert not rig.panel.tickets(machine)


@pytest.mark.slow
async def test_an_xid_from_before_the_kubelet_reported_belongs_to_the_new_boot(rig):
    (machine,) = await rig.start(verify={"stableFor": "3s"})
    machine.down_for = 6
    await rig.fire(alert(LOST, machine))
    await rig.waits(machine, phase="verifying")
    await rig.fire(alert(LOST, machine, ago=time.time() - machine.changed_at + 1, xid="79"))
    await rig.waits(machine, "Xid 79", phase="awaiting-repair")


@pytest.mark.slow
async def test_a_new_engine_learns_of_a_boot_from_the_kubelets_event(rig):
    booted, blipped = await rig.prepare(2)
    event = {"reason": "Rebooted", "involvedObject": {"kind": "Node", "name": booted.name}}
    event["metadata"] = {"name": booted.name}
    await rig.create("/api/v1/namespaces/default/events", event)
    job = await rig.pod(booted, "job")
    await rig.run()
    await rig.fire(*(alert(LOST, machine, ago=300, xid="79") for machine in (booted, blipped)))
    await rig.released(booted, reboots=0)
    await rig.released(blipped, reboots=1)
    assert job()


@pytest.mark.slow
async def test_a_restarted_plugin_does_not_vouch_for_a_gpu_that_it_called_unhealthy(rig):
    listed = [{"type": "GPUAllocatableLow", "durationTime": "0s"}]
    (machine,) = await rig.start(unhealthyConditions=listed)
    await rig.daemon_set("nvidia-device-plugin-daemonset")
    sick = {"status": {"allocatable": {"nvidia.com/gpu": "7"}}}
    (await rig.api.call("PATCH", f"/api/v1/nodes/{machine.name}/status", sick)).require()
    await rig.waits(machine, phase="verifying")
    await rig.fleet.report(machine)
    await rig.waits(machine, "marked a GPU unhealthy", phase="awaiting-repair")


async def test_repaired_releases_only_once_the_readings_agree(rig):
    (machine,) = await rig.start(config=rig.prometheus, timeouts={"verify": "5s"})
    machine.break_gpu(HOT)
    firing = alert(HOT, machine)
    await rig.fire(firing)
    await rig.waits(machine, phase="awaiting-repair")
    await rig.fire(resolved(firing))

    await rig.command("repaired", machine)
    await rig.waits(machine, "GPU_TEMP is 96", phase="awaiting-repair")
    assert not machine.uncordons

    machine.repair()
    await rig.command("repaired", machine)
    await rig.released(machine, reboots=0)
    await rig.until(lambda: rig.panel.tickets(machine, "closed"))
    assert (
        len({event["key"] for event in rig.panel.ticket_events if event["node"] == machine.name})
        == 1
    )


async def test_an_old_alert_counts_again_when_a_fresh_reading_confirms_it(rig):
    (machine,) = await rig.start(config=rig.prometheus)
    firing = alert(ECC, machine)
    await rig.fire(firing)
    await rig.waits(machine, phase="awaiting-repair")
    await rig.command("repaired", machine)
    await rig.released(machine, reboots=0)

    machine.break_gpu(ECC)
    replicas = itertools.count()

    async def acted_on():
        await rig.fire({**firing, "labels": {**firing["labels"], "replica": str(next(replicas))}})
        return machine.cordoned

    await rig.until(acted_on)
    await rig.until(lambda: len(rig.panel.tickets(machine)) == 2)


async def test_a_broken_tracker_delays_only_its_own_message(rig):
    (machine,) = await rig.start()
    job = await rig.pod(machine, "job")
    rig.panel.tracker_is_down = True
    await rig.fire(alert(ECC, machine))

    async def complaint():
        return (await rig.waits(machine, phase="awaiting-repair"))["ticketError"]

    assert "503" in await rig.until(complaint)
    assert not job()
    await rig.command("repaired", machine)
    await rig.released(machine, reboots=0)

    rig.panel.tracker_is_down = False
    await rig.until(lambda: rig.panel.tickets(machine, "closed"))
    events = [event["event"] for event in rig.panel.ticket_events if event["node"] == machine.name]
    assert events == ["opened", "updated", "closed"]


async def test_an_alert_that_flaps_after_the_boot_cannot_hold_a_slot(rig):
    policy = {"rule": {"durationTime": "1h"}, "verify": {"stableFor": "1h"}}
    (machine,) = await rig.start(timeouts={"verify": "3s"}, **policy)
    await rig.fire(alert(LOST, machine, ago=3600))
    await rig.waits(machine, phase="verifying")

    async def gave_up():
        await rig.fire(blip := alert(LOST, machine))
        await rig.waits(machine, LOST)
        await rig.fire(resolved(blip))
        return rig.panel.tickets(machine)

    async def slot_is_free():
        return (await rig.status())["pools"][0]["budgets"]["maxHealConcurrency"]["used"] == 0

    await rig.until(gave_up)
    # The tracker may have the ticket before the coordinator has the permit back.
    await rig.until(slot_is_free)
    assert machine.cordoned


async def test_readings_are_found_under_the_nodes_short_name(rig):
    await rig.prepare(0, config=rig.prometheus)
    machine = await rig.add_machine(f"{rig.name}-short.example.com")
    machine.metrics = Machine(f"{rig.name}-short").metrics
    await rig.run()
    await rig.fire(alert(LOST, Hostname=f"{rig.name}-short"))
    await rig.released(machine)


async def test_a_level_that_has_waited_is_read_again_before_any_job_is_evicted(rig):
    budget = {"maxHealConcurrency": 0}
    (machine,) = await rig.start(config=rig.prometheus, budget=budget)
    job = await rig.pod(machine, "job")
    machine.break_gpu("GPUPendingRetiredPages")
    pending = f'DCGM_FI_DEV_ROW_REMAP_PENDING{{Hostname="{machine.name}",gpu="0"}}'
    await rig.until(lambda: rig.prometheus_has(f"{pending} == 1"))
    await rig.fire(alert("GPUPendingRetiredPages", machine))
    await rig.waits(machine, "maxHealConcurrency")
    machine.repair()
    await rig.until(lambda: rig.prometheus_has(f"{pending} == 0"))

    rig.write_policy()
    await rig.released(machine, reboots=0)
    assert job()


@pytest.mark.slow
async def test_rdma_devices_the_validator_and_dra_devices_must_be_back_too(rig):
    rdma = await rig.add_machine(resources={"rdma/ib": 8})
    validated = await rig.add_machine(labels={"nvidia.com/gpu.deploy.operator-validator": "true"})
    dra = await rig.add_machine(resources={"nvidia.com/gpu": 0})
    slices = "/apis/resource.k8s.io/v1/resourceslices"
    devices = [{"name": f"gpu-{number}"} for number in range(8)]
    pool = {"name": dra.name, "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": "gpu.nvidia.com", "nodeName": dra.name, "pool": pool, "devices": devices[:7]}
    await rig.create(slices, {"metadata": {"name": dra.name}, "spec": spec})
    await rig.start(0)
    rdma.resources["rdma/ib"] = 7
    await rig.fire(*(alert(LOST, machine) for machine in rig.machines))

    await rig.waits(rdma, "7 of 8 rdma/ib", phase="verifying")
    await rig.waits(validated, "nvidia-operator-validator is not ready", phase="verifying")
    await rig.waits(dra, "7 of 8 gpu.nvidia.com", phase="verifying")
    rdma.resources["rdma/ib"] = 8
    await rig.fleet.report(rdma)
    await rig.daemon_set("nvidia-operator-validator")
    (await rig.api.call("PATCH", f"{slices}/{dra.name}", {"spec": {"devices": devices}})).require()
    for machine in rig.machines:
        await rig.released(machine)


async def test_peers_tell_of_a_gpu_that_was_lost_before_anything_counted_it(rig):
    short = await rig.add_machine(gpus=7)
    await rig.start(2, timeouts={"verify": "1s"})
    await rig.fire(alert(LOST, short))
    await rig.waits(short, "7 of 8 nvidia.com/gpu", phase="awaiting-repair")


@pytest.mark.slow
async def test_a_node_with_a_gpu_fewer_than_its_peers_is_cordoned_and_keeps_its_jobs(rig):
    short, *_ = await rig.start(3, timeouts={"verify": "2s"})
    await rig.fleet.inject(short, "GPUFewerThanPeers")
    job = await rig.pod(short, "job")
    await rig.waits(short, "GPUFewerThanPeers", phase="awaiting-repair")
    assert "7 of 8" in rig.panel.tickets(short)[0]["body"]

    async def has_no_evidence():
        return not (await rig.call("GET", f"nodes/{short.name}")).json()["evidence"]

    # A boot ends the evidence, so verification must ask the peers itself.
    short.up = False
    await rig.fleet.report(short)
    await rig.until(has_no_evidence)
    await rig.fleet.boot(short)
    await rig.command("repaired", short)
    await rig.waits(short, "7 of 8", phase="awaiting-repair")
    assert job() and not (short.reboots or short.uncordons)

    short.repair()
    await rig.fleet.boot(short)
    await rig.command("repaired", short)
    await rig.released(short, reboots=0)


@pytest.mark.slow
@pytest.mark.usefixtures("alerting")
@pytest.mark.parametrize("fault", ["FaultFlapping", "CheckFailed"])
async def test_the_lab_injects_a_flap_and_a_sites_failed_check(rig, fault):
    rig.port = rig.lab.engine_port
    listed = [{"type": fault}, {"type": "NodeRuntimeFault"}]
    (machine,) = await rig.start(unhealthyConditions=listed)
    await rig.fleet.inject(machine, fault)
    await rig.waits(machine, fault, phase="awaiting-repair")

    async def is_counted():
        metrics = await rig.http.get(f"{rig.url}/metrics")
        return f'fault="{fault}",pool="gpu"}} 1.0' in metrics.text

    await rig.until(is_counted)


@pytest.mark.parametrize("pods", [0, 1])
async def test_a_step_asks_prometheus_itself_and_goes_on_once_it_answers(rig, monkeypatch, pods):
    monkeypatch.setattr(metrics_probe, "_PROBE_EVERY", 3600)
    (machine,) = await rig.start(config=rig.prometheus)
    for _ in range(pods):
        await rig.pod(machine, "job")

    async def refuse(*_):
        raise ServiceError("Prometheus does not answer")

    with monkeypatch.context() as patch:
        patch.setattr(PrometheusMetrics, "ping", refuse)
        await rig.fire(alert(LOST, machine))
        await rig.waits(machine, "Prometheus does not answer")
        assert (machine.reboots, len(rig.fleet.pods_on(machine))) == ([], pods)
    await rig.until(lambda: machine.reboots)
