"""A gang goes back to its queue as a whole, once, and is never left out of it."""

import pytest

from nodeward.adapters.schedulers.kubernetes.feed import items
from nodeward.adapters.schedulers.kubernetes.kueue import DEACTIVATED
from tests.builders import LOST, PCIE, alert
from tests.gangs import COMMANDS, Kueue, Volcano, end_pod


@pytest.mark.slow
async def test_volcano_restarts_a_gang_once_and_its_last_retry_is_a_persons_to_spend(rig):
    volcano = Volcano(rig)
    async with volcano.installed():
        *failing, healthy, worn, own_way, guarded = await rig.start(7)
        gang = await volcano.job("llm", [*failing, healthy])
        volcano.is_up = False
        await rig.fire(*(alert(PCIE, machine) for machine in failing))
        await rig.until(lambda: items(rig.api, COMMANDS, {}))
        await rig.waits(failing[0], "default/Job/llm to go back to its queue")
        # Every drain is run again from its start.
        await rig.stop()
        await rig.run()
        volcano.is_up = True
        for machine in failing:
            await rig.released(machine)
        assert volcano.restarts == ["llm"]
        assert not any(pod() for pod in gang)

        last, elsewhere = await volcano.job("worn", [worn, healthy], retries=2)
        policies = [{"event": "PodEvicted", "action": "RestartJob"}]
        await volcano.job("own-way", [own_way], policies=policies)
        kept, _ = await volcano.job("guarded", [guarded, healthy])
        # The budget covers only the pod on the healthy node.
        await rig.protect(f"guarded-{healthy.name}")
        await rig.fire(*(alert(PCIE, machine) for machine in (worn, own_way, guarded)))
        await rig.released(own_way)
        await rig.waits(guarded, "PodDisruptionBudget", phase="draining")
        asked = await rig.waits(worn, "no retries left", phase="awaiting-approval")
        assert last() and kept()
        await rig.command("approve", worn, approval=asked["approval"]["id"])
        await rig.released(worn)
        assert elsewhere() and volcano.restarts == ["llm"]


async def test_a_broken_gang_is_requeued_at_the_cordon_and_a_healthy_one_waits_its_turn(rig):
    volcano = Volcano(rig)
    async with volcano.installed():
        policy = {
            "budget": {"maxHealNodesPerHour": 0},
            "rule": {"durationTime": "1h", "cordonAfter": "0s"},
        }
        dead, warned, crashed, peer = await rig.start(4, **policy)
        broken = await volcano.job("broken", [dead, peer])
        healthy = await volcano.job("healthy", [warned])
        await volcano.job("crashed", [crashed, peer])
        await rig.fire(alert(LOST, warned))
        await rig.until(lambda: warned.cordoned)
        began = alert(PCIE, crashed, ago=5)
        await end_pod(rig, f"crashed-{crashed.name}", 134)
        await rig.fire(alert(LOST, dead, xid="79"), began)

        async def is_told():
            return "Restarted Volcano Job default/broken" in await rig.timeline(dead)

        await rig.until(is_told)
        await rig.until(lambda: not any(pod() for pod in broken))
        assert sorted(volcano.restarts) == ["broken", "crashed"]
        assert healthy[0]() and not dead.reboots


@pytest.mark.parametrize("version", ["v1beta1", "v1beta2"])
async def test_kueue_requeues_a_workload_once_and_an_abort_leaves_it_active(rig, version):
    kueue = Kueue(rig, version)
    async with kueue.installed():
        *failing, healthy, parked, aborted = await rig.start(5)
        gang = await kueue.job("llm", [*failing, healthy])
        await kueue.job("parked", [parked], active=False)
        await rig.fire(*(alert(PCIE, machine) for machine in (*failing, parked)))
        for machine in (*failing, parked):
            await rig.released(machine)
        assert kueue.evicted == ["llm"] and not any(pod() for pod in gang)
        assert await kueue.is_active("llm") and not await kueue.is_active("parked")

        async def is_active(expected):
            return await kueue.is_active("slow") == expected

        kueue.is_up = False
        await kueue.job("slow", [aborted])
        await rig.fire(alert(PCIE, aborted))
        await rig.until(lambda: is_active(False))
        await rig.command("abort", aborted)
        await rig.until(lambda: is_active(True))


@pytest.mark.slow
async def test_a_workload_is_made_active_again_after_a_crash(rig):
    kueue = Kueue(rig, "v1beta2")
    async with kueue.installed():
        resumed, ended = await rig.start(2, process=True)
        kueue.is_up = False
        for name, machine in (("resumed", resumed), ("ended", ended)):
            await kueue.job(name, [machine])
            await rig.fire(alert(PCIE, machine))

        async def are(expected):
            return [await kueue.is_active(name) for name in ("resumed", "ended")] == expected

        await rig.until(lambda: are([False, False]))
        rig.processes[0].kill()
        await (await rig.workflow(ended)).terminate()
        overdue = {"metadata": {"annotations": {DEACTIVATED: "1"}}}
        (await rig.api.call("PATCH", f"{kueue.path}/ended", overdue)).require()
        await rig.run()
        await rig.until(lambda: are([False, True]))
        kueue.is_up = True
        await rig.released(resumed)
        assert await are([True, True])


@pytest.mark.slow
async def test_a_volcano_that_is_installed_under_a_running_engine_is_used(rig):
    dead, peer = await rig.start(2, budget={"maxHealNodesPerHour": 0})
    volcano = Volcano(rig)
    async with volcano.installed():
        await volcano.job("broken", [dead, peer])
        # With no budget for a drain, only a coordinator that knows of Volcano requeues it.
        await rig.fire(alert(LOST, dead, xid="79"))
        await rig.until(lambda: volcano.restarts == ["broken"])
