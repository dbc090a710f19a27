"""The GPU Operator upgrades drivers, and uncordons nodes, beside the engine."""

import pytest

from nodeward.adapters.schedulers.kubernetes import gpu_operator
from nodeward.app.handover import hand_over
from nodeward.config.loading import load_config
from tests.builders import ECC, LOST, alert

UPGRADE = "nvidia.com/gpu-driver-upgrade-state"
PLUGIN = "nvidia.com/gpu.deploy.device-plugin"
THEIRS = {"key": "theirs", "effect": "PreferNoSchedule"}


@pytest.mark.parametrize("state", ["upgrade-required", "upgrade-failed"])
async def test_an_upgrade_that_is_queued_or_has_failed_does_not_turn_the_engine_off(rig, state):
    (machine,) = await rig.prepare()
    await rig.patch(machine, labels={UPGRADE: state})
    await rig.run()
    await rig.fire(alert(ECC, machine))
    await rig.until(lambda: machine.cordoned and rig.panel.tickets(machine))
    marks = (await rig.node(machine))["metadata"]["annotations"]
    assert (gpu_operator.WAS_CORDONED in marks) == (state == "upgrade-required")

    await rig.command("repaired", machine)
    await rig.released(machine, reboots=0)
    assert gpu_operator.WAS_CORDONED not in (await rig.node(machine))["metadata"]["annotations"]


async def test_an_uncordon_at_boot_opens_nothing_and_blames_nobody(rig, monkeypatch):
    (machine,) = await rig.start(verify={"stableFor": "1h"})
    await rig.patch(machine, taints=[THEIRS])

    async def spec():
        return (await rig.node(machine))["spec"]

    async def has(*taints):
        found = await spec()
        return found.get("unschedulable") and found["taints"] == [THEIRS, *taints]

    await rig.fire(alert(LOST, machine))
    await rig.waits(machine, "stableFor")
    # A pod that keeps failing does it each time. That is no fight with a person.
    for _ in range(5):
        await rig.patch(machine, unschedulable=None)
        await rig.until(lambda: has(gpu_operator.BOOTING))
    timeline = await rig.timeline(machine)
    assert ("driver manager" in timeline, "Somebody" in timeline) == (True, False)

    monkeypatch.setattr(gpu_operator, "_TAINT_AFTER_BOOT", 0)
    await rig.until(has)
    await rig.patch(machine, labels={PLUGIN: "paused-for-driver-upgrade"})
    await rig.until(lambda: has(gpu_operator.BOOTING))
    await rig.command("release", machine)
    await rig.until(lambda: not machine.cordoned)
    assert await spec() == {"taints": [THEIRS]}


async def test_a_handover_replaces_the_taint_with_a_cordon(rig):
    (machine,) = await rig.start(verify={"stableFor": "1h"})
    await rig.fire(alert(LOST, machine))
    await rig.waits(machine, "stableFor")
    await rig.stop()
    await rig.patch(machine, unschedulable=None, taints=[THEIRS, gpu_operator.BOOTING])
    await hand_over(load_config(rig.folder / "nodeward.yaml"), "on-call")
    assert (await rig.node(machine))["spec"] == {"unschedulable": True, "taints": [THEIRS]}
