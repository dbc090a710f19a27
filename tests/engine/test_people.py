"""Commands, approvals, and other people's cordons."""

import asyncio
import json

import pytest

from nodeward.adapters.temporal.workflows import Workflows
from tests.builders import ECC, LOST, alert
from tests.engine.test_other_actors import between_evictions, blocked_in_a_drain


async def test_a_foreign_cordon_is_left_alone_and_outlives_a_heal(rig):
    (machine,) = await rig.start()
    await rig.patch(machine, unschedulable=True)
    await rig.fire(alert(LOST, machine))
    await rig.waits(machine, "Somebody else cordoned")
    assert not machine.reboots

    assert "within the pool's budgets" in await rig.cli("heal", machine.name, "--fault", LOST)
    await rig.closed(machine)
    assert len(machine.reboots) == 1
    assert not machine.uncordons
    assert "on-call asked for a heal" in await rig.cli("show", f"{rig.name}/{machine.name}")


async def test_keep_cordoned_keeps_a_node_cordoned(rig):
    (machine,) = await rig.start()
    await rig.patch(machine, annotations={"nodeward.dev/keep-cordoned": "true"})
    await rig.fire(alert(LOST, machine))
    await rig.closed(machine)
    assert (len(machine.reboots), machine.cordoned) == (1, True)


async def test_an_uncordon_is_undone_until_the_engine_stops_fighting(rig):
    (machine,) = await rig.start()
    await rig.fire(alert(ECC, machine))
    await rig.waits(machine, phase="awaiting-repair")
    for count in (2, 3, 4):
        await rig.patch(machine, unschedulable=False)
        await rig.until(lambda count=count: len(machine.cordons) == count)

    await rig.patch(machine, unschedulable=False)
    await rig.waits(machine, "stopped cordoning", phase="needs-person")
    await rig.until(
        lambda: any("stopped cordoning" in e["body"] for e in rig.panel.tickets(machine, "updated"))
    )
    assert not machine.cordoned


@pytest.mark.slow
async def test_the_commands_show_and_end_an_incident_with_no_tracker(rig):
    machine, healthy = await rig.start(2, config={"tickets": None})
    await rig.fire({**alert(ECC, machine), "annotations": {"summary": "[red]bank 3\x1b[2J"}})
    await rig.waits(machine, phase="awaiting-repair")

    (incident,) = json.loads(await rig.cli("status", "--json"))["incidents"]
    assert (incident["cluster"], incident["faults"]) == (rig.name, [ECC])
    assert f"nodeward repaired {machine.name}" in await rig.cli("status")
    shown = await rig.cli("show", machine.name)
    assert f"Ticket: {incident['ticket']} (open)" in shown
    assert "[red]bank 3" in shown
    assert "\x1b" not in shown

    assert "no open incident" in await rig.cli("repaired", healthy.name, status=4)
    assert f'did you mean "{rig.name}-' in await rig.cli("show", f"{machine.name}x", status=3)
    await rig.cli("repaired", "--selector", f"pool={rig.name}", "--as", "night shift")
    await rig.released(machine, reboots=0)
    assert "night shift says that it is repaired" in await rig.timeline(machine)
    assert (await rig.show(machine))["ticket"]["open"] is False


async def test_an_approval_is_for_one_request(rig):
    (machine,) = await rig.start(rule={"approve": ["reboot"]})
    await rig.fire(alert(LOST, machine))
    first = (await rig.waits(machine, phase="awaiting-approval"))["approval"]
    assert (await rig.status())["pools"][0]["budgets"]["maxHealConcurrency"]["used"] == 0

    await rig.cli("deny", machine.name)
    await rig.waits(machine, "on-call denied the reboot", phase="needs-person")
    await rig.command("retry", machine)
    await rig.waits(machine, phase="awaiting-approval")
    assert "is no longer open" in await rig.cli(
        "approve", machine.name, "--id", first["id"], status=4
    )
    assert not machine.reboots

    await rig.cli("approve", machine.name)
    await rig.released(machine)


async def test_silence_is_not_consent(rig):
    (machine,) = await rig.start(rule={"approve": ["drain"]}, timeouts={"approval": "1s"})
    job = await rig.pod(machine, "job")
    await rig.fire(alert(LOST, machine))
    await rig.waits(machine, "Nobody approved the drain", phase="needs-person")
    assert job()
    assert machine.cordoned


@pytest.mark.parametrize("stop", ["pause", "abort"])
async def test_a_stop_holds_mid_drain(rig, stop, monkeypatch):
    (machine,) = await rig.start()
    database, budget = await blocked_in_a_drain(rig, machine)
    may_deliver, deliver = asyncio.Event(), Workflows.deliver

    async def late(workflows, delivery):
        await may_deliver.wait()
        return await deliver(workflows, delivery)

    # The remediation does not hear of the stop, so only the check before each eviction can hold.
    monkeypatch.setattr(Workflows, "deliver", late)
    async with between_evictions(rig):
        await (rig.pause() if stop == "pause" else rig.command("abort", machine))
        await rig.api.call("DELETE", budget)
    await rig.until(lambda: not database() or any(e["reason"] == "HeldBack" for e in rig.audit))
    assert database()
    may_deliver.set()
    await rig.waits(machine, "by on-call", phase="queued" if stop == "pause" else "aborted")

    await (rig.pause(False) if stop == "pause" else rig.command("retry", machine))
    await rig.released(machine)


async def test_after_an_abort_an_uncordon_is_not_fought_and_is_no_repair(rig):
    (machine,) = await rig.start(budget={"maxHealConcurrency": 0})
    await rig.fire(alert(LOST, machine))
    await rig.waits(machine, "maxHealConcurrency")
    await rig.command("abort", machine)
    await rig.patch(machine, unschedulable=False)
    await rig.waits(machine, "aborted, and the node was then uncordoned", phase="aborted")

    await rig.command("release", machine)
    await rig.closed(machine)
    assert len(machine.cordons) == 1
    assert not (await rig.node(machine))["metadata"].get("annotations")


async def test_a_named_person_may_release_a_node_that_cannot_pass(rig):
    (machine,) = await rig.start()
    await rig.fire(alert(ECC, machine))
    await rig.waits(machine, phase="awaiting-repair")
    machine.break_gpu(LOST)
    await rig.fleet.report(machine)
    await rig.command("release", machine)
    await rig.released(machine, reboots=0)
    assert "on-call released" in await rig.timeline(machine)
