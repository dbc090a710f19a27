"""Other controllers and people change things while the engine works."""

import asyncio
from contextlib import asynccontextmanager
from unittest.mock import patch

import pytest

from nodeward.adapters.schedulers.kubernetes import evictions
from tests.builders import ECC, HOT, LOST, alert, resolved

AUTOSCALER = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
KARPENTER = "karpenter.sh/do-not-disrupt"
UPGRADE = "nvidia.com/gpu-driver-upgrade-state"
CONFIG_MAPS = "/api/v1/namespaces/nodeward/configmaps"


async def blocked_in_a_drain(rig, machine):
    """Returns the pod, and the path whose deletion lets the drain go on."""
    database, budget = await rig.pod(machine, "db"), await rig.protect("db")
    await rig.fire(alert(LOST, machine))
    await rig.waits(machine, "PodDisruptionBudget")
    return database, budget


@asynccontextmanager
async def between_evictions(rig):
    """Holds a blocked drain after a try, since no stop calls back an eviction on its way."""
    tried, go_on, evict = asyncio.Event(), asyncio.Event(), evictions.evict

    async def evict_and_hold(*arguments, **options):
        refusal = await evict(*arguments, **options)
        tried.set()
        await go_on.wait()
        return refusal

    with patch.object(evictions, "evict", evict_and_hold):
        try:
            await rig.until(tried.is_set)
            yield
        finally:
            go_on.set()


async def test_kubectl_alone_can_stop_evictions_and_cordons(rig):
    draining, fresh = await rig.start(2)
    database, budget = await blocked_in_a_drain(rig, draining)
    async with between_evictions(rig):
        await rig.create(
            CONFIG_MAPS, {"metadata": {"name": "nodeward-pause"}, "data": {"reason": "drill"}}
        )
        await rig.api.call("DELETE", budget)

    await rig.waits(draining, "paused by the ConfigMap nodeward-pause (drill)", phase="queued")
    await rig.fire(alert(LOST, fresh))
    await rig.waits(fresh, "paused by the ConfigMap")
    assert database()
    assert not fresh.cordons

    await rig.api.call("DELETE", f"{CONFIG_MAPS}/nodeward-pause")
    await rig.released(draining)
    await rig.released(fresh)


async def test_a_driver_upgrade_an_opt_out_and_maintenance_keep_the_engine_away(rig):
    upgrading, opted_out, planned = await rig.start(3)
    await rig.patch(upgrading, labels={UPGRADE: "pod-restart-required"})
    await rig.patch(opted_out, annotations={"nodeward.dev/ignore": "true"})
    await rig.cli("maintenance", "-l", f"kubernetes.io/hostname={planned.name}", "--for", "4h")
    await rig.fire(*(alert(LOST, machine) for machine in rig.machines))

    await rig.waits(upgrading, "GPU Operator is upgrading")
    await rig.waits(opted_out, "opted out")
    await rig.waits(planned, "on-call put the node in maintenance")
    assert not any(machine.cordons for machine in rig.machines)

    await rig.patch(upgrading, labels={UPGRADE: "upgrade-done"})
    await rig.cli("maintenance", planned.name, "--for", "0s")
    await rig.released(upgrading)
    await rig.released(planned)


async def test_a_driver_upgrade_that_begins_mid_drain_stops_it(rig):
    (machine,) = await rig.start()
    database, budget = await blocked_in_a_drain(rig, machine)
    async with between_evictions(rig):
        await rig.patch(machine, labels={UPGRADE: "cordon-required"})
        await rig.api.call("DELETE", budget)
    await rig.waits(machine, "GPU Operator is upgrading", phase="queued")
    assert database()


async def test_autoscalers_are_kept_off_a_held_node_and_their_marks_restored(rig):
    (machine,) = await rig.start()
    await rig.patch(machine, annotations={KARPENTER: "true", AUTOSCALER: "false"})
    await rig.fire(alert(ECC, machine))
    await rig.waits(machine, phase="awaiting-repair")
    marks = (await rig.node(machine))["metadata"]["annotations"]
    assert marks[AUTOSCALER] == marks[KARPENTER] == "true"

    await rig.patch(machine, unschedulable=False)
    await rig.until(lambda: len(machine.cordons) == 2)
    await rig.command("repaired", machine)
    await rig.released(machine, reboots=0)
    marks = (await rig.node(machine))["metadata"]["annotations"]
    assert marks.pop("nodeward.dev/released-at")
    assert marks == {KARPENTER: "true", AUTOSCALER: "false"}


async def test_a_node_replaced_under_its_name_is_not_punished_for_the_old_one(rig):
    old, behind = await rig.start(2, budget={"maxHealConcurrency": 1})
    await blocked_in_a_drain(rig, old)
    await rig.fire(alert(LOST, behind))
    await rig.fleet.remove(old)
    new = await rig.add_machine(old.name)
    job = await rig.pod(new, "innocent")

    await rig.released(behind)
    assert "The node was" in await (await rig.workflow(old)).result()
    assert job()
    assert not (new.cordons or new.reboots)


async def test_a_node_relabelled_out_of_its_pool_is_spared_and_not_stranded(rig):
    (machine,) = await rig.start()
    database, budget = await blocked_in_a_drain(rig, machine)
    await rig.patch(machine, labels={"pool": "none"})
    await rig.waits(machine, "No policy selects")
    await rig.api.call("DELETE", budget)

    await rig.command("repaired", machine)
    await rig.released(machine, reboots=0)
    assert database()


async def test_a_reboot_by_somebody_else_is_verified_instead_of_repeated(rig):
    (machine,) = await rig.start(rule={"approve": ["drain"]})
    job = await rig.pod(machine, "job")
    await rig.fire(alert(LOST, machine))
    await rig.waits(machine, phase="awaiting-approval")
    await rig.fleet.boot(machine)
    await rig.released(machine, reboots=0)
    assert job()


async def test_a_hot_rack_is_one_ticket_and_its_nodes_return_once_cool(rig):
    breaker = {"maxFaulted": "100%", "topology": [{"label": "rack", "verifyWhenCleared": True}]}
    await rig.start(0, breaker=breaker)
    rack = [await rig.add_machine(labels={"rack": "r7"}) for _ in range(5)]
    job = await rig.pod(rack[0], "job")
    await rig.until(lambda: rig.knows(rack[-1]))
    heat = [alert(HOT, machine) for machine in rack]
    await rig.fire(*heat)

    await rig.until(lambda: rig.alarms() and all(machine.cordoned for machine in rack))
    await rig.fire(*map(resolved, heat))
    for machine in rack:
        await rig.released(machine, reboots=0)
    await rig.until(lambda: rig.alarms("closed"))
    (ticket,) = rig.alarms()
    assert ticket["title"] == f"Facility: {HOT} across rack=r7"
    assert ticket["nodes"] == [machine.name for machine in rack]
    assert not any(rig.panel.tickets(machine) for machine in rack)
    assert job()


@pytest.mark.usefixtures("alerting")
async def test_a_dry_run_writes_nothing_and_going_live_needs_fresh_evidence(rig):
    still_hot, long_over = await rig.start(2, config=rig.prometheus, dryRun=True)
    still_hot.break_gpu(HOT)
    revisions = [(await rig.node(m))["metadata"]["resourceVersion"] for m in rig.machines]
    await rig.fire(alert(HOT, still_hot), alert(LOST, long_over, xid="79"))
    await rig.waits(long_over, "would cordon, drain, reboot, verify, uncordon", phase="dry-run")
    await rig.until(lambda: rig.prometheus_has(f'ALERTS{{Hostname="{still_hot.name}"}}'))
    assert [(await rig.node(m))["metadata"]["resourceVersion"] for m in rig.machines] == revisions
    assert not rig.panel.tickets(still_hot)

    rig.write_policy()
    await rig.waits(still_hot, phase="awaiting-repair")
    await rig.waits(long_over, "must confirm it", phase="reported")
    assert not long_over.cordons
