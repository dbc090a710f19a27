"""Any step can wait for a person, and so can the override of a blocked drain."""

from tests.builders import ECC, LOST, PCIE, alert


async def answer(rig, machine, step, verb="approve"):
    asked = (await rig.waits(machine, f"Waiting for an approval to {step}"))["approval"]
    await rig.command(verb, machine, approval=asked["id"])


async def test_each_step_waits_for_its_own_approval(rig):
    steps = ["cordon", "ticket", "drain", "verify", "uncordon"]
    (machine,) = await rig.start(rule={"approve": steps})
    job = await rig.pod(machine, "job")
    await rig.fire(alert(ECC, machine))
    await rig.waits(machine, "Waiting for an approval to cordon")
    assert not machine.cordoned
    await answer(rig, machine, "cordon")
    await answer(rig, machine, "ticket", "deny")
    await rig.waits(machine, "denied the ticket")
    await rig.command("retry", machine)
    await rig.waits(machine, "Waiting for an approval to ticket")
    assert not rig.panel.tickets(machine)
    await answer(rig, machine, "ticket")
    await rig.waits(machine, "Waiting for an approval to drain")
    assert job()
    assert (await rig.status())["pools"][0]["budgets"]["maxHealNodesPerDay"]["used"] == 0
    await answer(rig, machine, "drain")
    await rig.waits(machine, phase="awaiting-repair")
    await rig.command("repaired", machine)
    await answer(rig, machine, "verify")
    await answer(rig, machine, "uncordon")
    await rig.released(machine, reboots=0)


async def test_a_forced_drain_deletes_only_the_pods_that_a_person_saw(rig):
    (machine,) = await rig.start(
        rules={LOST: {"approve": ["forceDrain"]}}, timeouts={"drain": "1s"}
    )
    database = await rig.pod(machine, "db")
    await rig.protect("db")
    await rig.fire(alert(LOST, machine))
    await rig.waits(machine, "Waiting for an approval to forceDrain")
    assert (await rig.show(machine))["chapters"][0]["lines"] == [f"default/{rig.name}-db"]
    latecomer = await rig.pod(machine, "bare", owner=None)
    assert database()

    await answer(rig, machine, "forceDrain")
    await rig.until(lambda: not database())
    await answer(rig, machine, "forceDrain", "deny")
    await rig.waits(machine, "denied the forceDrain", phase="needs-person")
    assert latecomer() and not machine.reboots


async def test_a_policy_may_force_a_blocked_drain_unasked(rig):
    (machine,) = await rig.start(drain={"whenBlocked": "force"}, timeouts={"drain": "1s"})
    await rig.pod(machine, "db")
    await rig.protect("db")
    await rig.fire(alert(PCIE, machine))
    await rig.released(machine)
    assert f"Forced the drain: deleted default/{rig.name}-db" in await rig.timeline(machine)
