"""The main job, from the alert to the node's return."""

import pytest

from nodeward.alert_rules.recordings import NOW
from nodeward.lab.fleet import PHASE_LABEL
from tests.builders import ECC, FATAL, HOT, LOST, NVLINK, PCIE, REBOOTABLE, alert, resolved
from tests.rig import CONTAINERS


@pytest.mark.usefixtures("alerting")
async def test_all_twelve_faults_travel_from_the_exporter_to_their_runbooks(rig):
    rig.port = rig.lab.engine_port
    *faulty, bystander = await rig.start(13, config=rig.prometheus)
    jobs = [await rig.pod(machine, f"job-{machine.name}") for machine in faulty]
    by_fault = dict(zip(REBOOTABLE + FATAL, faulty, strict=True))
    await rig.until(lambda: rig.prometheus_has(f'{NOW}{{Hostname="{bystander.name}"}}'))
    for fault, machine in by_fault.items():
        machine.break_gpu(fault)

    for fault in REBOOTABLE:
        await rig.released(by_fault[fault])
        assert fault in await rig.timeline(by_fault[fault])
        assert not rig.panel.tickets(by_fault[fault])
    for fault in FATAL:
        machine = by_fault[fault]
        assert (await rig.waits(machine, phase="awaiting-repair"))["faults"] == [fault]
        (ticket,) = await rig.until(lambda machine=machine: rig.panel.tickets(machine))
        assert ticket["faults"] == [fault]
        assert machine.cordoned
        assert not machine.reboots
    assert not any(exists() for exists in jobs)
    assert not bystander.cordons


async def test_a_heal_leaves_only_the_time_of_the_release(rig):
    (machine,) = await rig.start()
    before = await rig.node(machine)
    await rig.fire(alert(LOST, machine))
    await rig.released(machine)

    after = await rig.node(machine)
    assert [*after["metadata"]["annotations"]] == ["nodeward.dev/released-at"]
    assert after["spec"] == before["spec"]
    await rig.until(lambda: not rig.fleet.pods_on(machine))
    assert "the scheduler's view alone" in await rig.timeline(machine)
    assert await (await rig.workflow(machine)).result() == "Uncordoned, and back in service."


async def test_pods_that_belong_to_the_node_or_are_finished_stay(rig):
    (machine,) = await rig.start()
    template = {
        "metadata": {"labels": {"app": rig.name}},
        "spec": {**CONTAINERS, "nodeSelector": {"pool": rig.name}},
    }
    daemons = {"selector": {"matchLabels": {"app": rig.name}}, "template": template}
    await rig.create(
        "/apis/apps/v1/namespaces/default/daemonsets",
        {"metadata": {"name": rig.name}, "spec": daemons},
    )
    (daemon,) = await rig.until(lambda: rig.fleet.pods_on(machine))
    owner = {"apiVersion": "v1", "kind": "Node", "name": machine.name, "controller": True}
    mirror = {
        "name": f"{rig.name}-mirror",
        "annotations": {"kubernetes.io/config.mirror": "hash"},
        "ownerReferences": [{**owner, "uid": (await rig.node(machine))["metadata"]["uid"]}],
    }
    await rig.create(
        "/api/v1/namespaces/default/pods",
        {"metadata": mirror, "spec": {**CONTAINERS, "nodeName": machine.name}},
    )
    finished = await rig.pod(machine, "done", owner=None, labels={PHASE_LABEL: "Succeeded"})
    shm = await rig.pod(machine, "shm", volumes=[{"name": "shm", "emptyDir": {"medium": "Memory"}}])

    await rig.fire(alert(LOST, machine))
    await rig.released(machine)

    left = {pod["metadata"]["name"] for pod in rig.fleet.pods_on(machine)}
    assert {daemon["metadata"]["name"], mirror["name"]} <= left
    assert finished()
    assert not shm()


async def test_repeats_cause_one_reboot_and_a_new_fault_another(rig):
    (machine,) = await rig.start()
    first = alert(LOST, machine)
    assert (await rig.fire(first))["stored"] == 1
    assert (await rig.fire(first))["repeated"] == 1
    await rig.released(machine)

    # The same old fault from another Prometheus, so that the receiver does not drop it.
    assert (await rig.fire({**first, "labels": {**first["labels"], "replica": "b"}}))["stored"] == 1
    assert await rig.incident(machine) is None

    await rig.fire(alert(PCIE, machine))
    await rig.until(lambda: len(machine.uncordons) == 2)
    assert len(machine.reboots) == 2


async def test_a_fault_that_passes_in_time_costs_nothing(rig):
    passing, lasting = await rig.start(2, rule={"durationTime": "1h"})
    blip = alert(NVLINK, passing)
    await rig.fire(blip, alert(NVLINK, lasting, ago=3599))
    await rig.waits(passing, "durationTime", phase="observing")
    await rig.fire(resolved(blip))

    await rig.released(lasting)
    assert await rig.incident(passing) is None
    assert not passing.cordons


async def test_a_fault_that_passes_after_an_early_cordon_is_verified_and_not_rebooted(rig):
    (machine,) = await rig.start(rule={"durationTime": "1h", "cordonAfter": "0s"})
    job, blip = await rig.pod(machine, "job"), alert(NVLINK, machine)
    await rig.fire(blip)
    await rig.until(lambda: machine.cordoned)
    await rig.fire(resolved(blip))

    await rig.released(machine, reboots=0)
    assert job()
    assert "Verified" in await rig.timeline(machine)


async def test_a_worse_fault_mid_drain_turns_the_heal_into_a_ticket(rig):
    (machine,) = await rig.start()
    job = await rig.pod(machine, "db")
    budget = await rig.protect("db")
    await rig.fire(alert(LOST, machine))
    await rig.waits(machine, "PodDisruptionBudget")
    await rig.fire(alert(ECC, machine))
    await rig.until(lambda: rig.panel.tickets(machine))
    await rig.api.call("DELETE", budget)

    assert (await rig.waits(machine, phase="awaiting-repair"))["faults"] == [LOST, ECC]
    assert ECC in (await rig.node(machine))["metadata"]["annotations"]["nodeward.dev/hold"]
    assert not job()
    assert not machine.reboots


async def test_a_fault_that_returns_after_the_boot_goes_to_a_ticket(rig):
    (machine,) = await rig.start(verify={"stableFor": "1h"})
    await rig.fire(alert(LOST, machine))
    await rig.waits(machine, "stableFor")
    await rig.fire(alert(LOST, machine))

    await rig.waits(machine, "is firing", phase="awaiting-repair")
    assert len(machine.reboots) == 1
    assert machine.cordoned


async def test_a_queued_node_says_why_and_goes_when_the_policy_allows(rig):
    first, second = await rig.start(
        2, budget={"maxHealNodesPerHour": 1}, rules={PCIE: {"priority": 90}}
    )
    job = await rig.pod(first, "job")
    await rig.fire(alert(LOST, first), alert(PCIE, second))
    await rig.released(second)
    await rig.waits(first, "maxHealNodesPerHour", phase="queued")
    assert first.cordoned
    assert job()

    (rig.folder / "policy.yaml").write_text("spec: [")

    async def refusal():
        return (await rig.status())["warnings"]

    assert "the old one stays" in (await rig.until(refusal))[0]
    rig.write_policy(name="renamed", budget={"maxHealNodesPerHour": 2})
    await rig.released(first)
    (pool,) = (await rig.status())["pools"]
    assert (pool["name"], pool["budgets"]["maxHealNodesPerHour"]["used"]) == ("renamed", 2)


async def test_an_alert_that_comes_before_its_node_is_matched_later(rig):
    await rig.start(0)
    assert (await rig.fire(alert(HOT, node=f"{rig.name}-late")))["unmatched"] == 1
    assert f"{rig.name}-late" in (await rig.status())["unmatched"][0]["reason"]

    machine = await rig.add_machine(f"{rig.name}-late")
    await rig.waits(machine, phase="awaiting-repair")
    assert not (await rig.status())["unmatched"]
