"""Incidents are opened by the last release of format 1, and finished by this code."""

import asyncio
import json
import sys

import pytest

from nodeward import names
from nodeward.adapters.temporal.connection import connect
from nodeward.programs.process import free_port
from tests.builders import ECC, HOT, LOST, NVLINK, PCIE, alert
from tests.migrations import old_release
from tests.migrations.people import button, press

PAGES, XID, POWER = "GPUPendingRetiredPages", "GPUXIDWarningError", "GPUPowerError"
ASKS = {NVLINK: {"approve": ["reboot"]}}


@pytest.fixture(autouse=True)
def _installed():
    old_release.install()


def reconfigure(rig, **keys):
    rig.config = {key: value for key, value in (rig.config | keys).items() if value is not None}
    (rig.folder / "nodeward.yaml").write_text(json.dumps(rig.config))


async def start_beside(rig):
    """The new engine, on a port of its own. Returns the URL of the old receiver."""
    old_url, rig.port = rig.url, free_port()
    rig.url = f"http://127.0.0.1:{rig.port}"
    reconfigure(rig, listen=f"127.0.0.1:{rig.port}")
    await rig.run()
    return old_url


async def fire_at(url, rig, *alerts):
    headers = {"Authorization": f"Bearer {rig.lab.webhook_token}"}
    body = {"version": "4", "alerts": alerts}
    reply = await rig.http.post(f"{url}/webhooks/alertmanager", headers=headers, json=body)
    reply.raise_for_status()


async def upgraded(rig, *machines):
    async def are_new():
        runs = [await (await rig.workflow(machine)).describe() for machine in (None, *machines)]
        return {run.workflow_type for run in runs} <= {names.COORDINATOR, names.REMEDIATION}

    await rig.until(are_new)


async def spent(rig):
    return (await rig.status())["pools"][0]["budgets"]["maxHealNodesPerDay"]["used"]


async def incidents(rig):
    return {one["node"]: (one["id"], one["phase"]) for one in (await rig.status())["incidents"]}


async def figures(rig):
    return (await rig.call("GET", "report")).raise_for_status().json()["figures"]


async def in_phase(rig, machine, fault, phase):
    await rig.fire(alert(fault, machine, gpu="0"))
    return await rig.waits(machine, phase=phase)


async def test_new_code_beside_the_old_finishes_its_incidents(rig, slack):
    machines = await rig.prepare(5, {"slack": slack.settings}, rules=ASKS)
    healed, asking, rebooting, broken, late = machines
    rebooting.ignores_reboots = True
    old = await old_release.serve(rig)
    await rig.fire(
        alert(LOST, healed), alert(NVLINK, asking), alert(LOST, rebooting), alert(ECC, broken)
    )
    await rig.released(healed)
    approve, repaired = await button(slack, "approve"), await button(slack, "repaired")
    await rig.until(lambda: rebooting.reboots and rig.panel.tickets(broken))
    await rig.waits(broken, phase="awaiting-repair")
    await rig.waits(rebooting, phase="rebooting")
    before, timeline = await incidents(rig), await rig.timeline(healed)

    old_url = await start_beside(rig)
    await upgraded(rig, asking, rebooting, broken)
    assert await incidents(rig) == before
    assert await spent(rig) == 4
    assert await rig.timeline(healed) == timeline
    await fire_at(old_url, rig, alert(PCIE, late))
    await rig.released(late)
    await old.stop()

    assert "approved" in await press(slack, rig, approve)
    await press(slack, rig, repaired)
    await rig.fleet.boot(rebooting)
    for machine in machines:
        await rig.released(machine, reboots=machine is not broken)
    await rig.until(lambda: all("back in service" in card.text for card in slack.threads))
    await rig.until(lambda: rig.panel.tickets(broken, "closed"))
    assert (len(slack.threads), len(rig.panel.tickets(broken))) == (5, 1)
    assert await spent(rig) == 5
    assert (await figures(rig))["incidents"] == 5
    assert not rig.alarms()


@pytest.mark.slow
async def test_an_incident_in_every_phase_is_finished(rig, slack):
    rules = ASKS | {
        PAGES: {"durationTime": "1h"},
        XID: {"enableHealing": False},
        POWER: {"runbook": "recycle"},
        PCIE: {"runbook": "reset", "drain": "finish"},
    }
    policy = {
        "rules": rules,
        "runbooks": [{"name": "recycle", "steps": ["cordon", "drain", "replace"]}],
    }
    phases = {
        "awaiting-approval": NVLINK,
        "needs-person": NVLINK,
        "awaiting-repair": ECC,
        "draining": LOST,
        "awaiting-jobs": PCIE,
        "resetting": PCIE,
        "rebooting": LOST,
        "verifying": LOST,
        "replacing": POWER,
        "aborted": LOST,
        "queued": LOST,
        "observing": PAGES,
        "reported": XID,
    }
    cluster = {"replace": {"command": [sys.executable, "-c", "", "{node}"]}}
    budget = {"maxHealNodesPerDay": 8}
    await rig.prepare(len(phases), {"slack": slack.settings}, cluster, budget=budget, **policy)
    at = dict(zip(phases, rig.machines, strict=True))
    await rig.pod(at["draining"], "db")
    protection = await rig.protect("db")
    await rig.pod(at["awaiting-jobs"], "job", restartPolicy="Never")
    at["rebooting"].ignores_reboots = True
    at["verifying"].break_gpu(LOST, incurable=True)
    old = await old_release.serve(rig)
    for phase, machine in at.items():
        first = {"needs-person": "awaiting-approval", "aborted": "queued"}.get(phase, phase)
        incident = await in_phase(rig, machine, phases[phase], first)
        if phase == "needs-person":
            await rig.command("deny", machine, approval=incident["approval"]["id"])
        elif phase == "aborted":
            await rig.command("abort", machine)
        await rig.waits(machine, phase=phase)
    await rig.command("maintenance", at["reported"], duration="1h")
    buttons = [
        await button(slack, action, f"{at[phase].name}:")
        for action, phase in (
            ("approve", "awaiting-approval"),
            ("repaired", "needs-person"),
            ("repaired", "awaiting-repair"),
        )
    ]
    before, cards = await incidents(rig), list(slack.threads)

    await start_beside(rig)
    await upgraded(rig, *rig.machines[:9])
    assert await incidents(rig) == before
    assert await spent(rig) == 8
    await rig.waits(at["queued"], "maxHealNodesPerDay")
    await rig.waits(at["reported"], "maintenance")
    await old.stop()

    for pressed in buttons:
        await press(slack, rig, pressed)
    rig.write_policy(**policy)
    ended = {"phase": "Succeeded"}
    rig.fleet.on_task_pod = lambda machine, _: ended if machine is at["awaiting-jobs"] else None
    for pod in rig.fleet.pods_on(at["resetting"]) + rig.fleet.pods_on(at["awaiting-jobs"]):
        path = "/api/v1/namespaces/{namespace}/pods/{name}/status".format(**pod["metadata"])
        await rig.api.call("PATCH", path, {"status": ended})
    await rig.api.call("DELETE", protection)
    await rig.fleet.boot(at["rebooting"])
    at["verifying"].repair()
    await rig.fleet.report(at["verifying"])
    await rig.fleet.remove(at["replacing"])
    await rig.command("retry", at["aborted"])
    for phase in ("observing", "reported"):
        await rig.command("release", at[phase])
    for machine in rig.machines:
        # Its alert still fires, so the node in maintenance stays listed.
        if machine is not at["reported"]:
            await rig.closed(machine)
    rebooted = ("awaiting-approval", "draining", "rebooting", "verifying", "aborted", "queued")
    assert {phase: len(m.reboots) for phase, m in at.items() if m.reboots} == dict.fromkeys(
        rebooted, 1
    )
    assert not [phase for phase, m in at.items() if m.cordoned and phase != "replacing"]
    assert max(len(rig.panel.tickets(machine)) for machine in rig.machines) == 1
    # A digest stays open if it lists the node that was released while its alert fires.
    own = [card for card in cards if "Many faults" not in card.blocks[0]["text"]["text"]]
    await rig.until(lambda: not any(card.buttons for card in own), within=60)
    titles = [card.blocks[0]["text"]["text"] for card in slack.threads]
    assert max(sum(f"{m.name}:" in title for title in titles) for m in rig.machines) == 1
    assert await spent(rig) == 11
    # The two faults that were released while they fired are each reported anew.
    assert (await figures(rig))["incidents"] == len(phases) + 2


@pytest.mark.slow
async def test_a_tripped_breaker_stays_tripped_until_its_old_button_is_pressed(rig, slack):
    await rig.prepare(5, {"slack": slack.settings}, breaker={"maxFaulted": "30%"})
    old = await old_release.serve(rig)
    await rig.fire(*(alert(LOST, machine) for machine in rig.machines[:4]))
    resume = await button(slack, "resume")
    await rig.until(lambda: rig.alarms() and len(slack.threads) == 5)
    await old.stop()

    await rig.run()
    assert "4 of 5" in (await rig.status())["pools"][0]["breaker"]
    assert not any(machine.cordons for machine in rig.machines)
    assert "breaker is reset" in await press(slack, rig, resume)
    for machine in rig.machines[:4]:
        await rig.released(machine)
    await rig.until(lambda: rig.alarms("closed"))
    assert [alarm["key"] for alarm in rig.alarms()] == [rig.alarms("closed")[0]["key"]]
    assert len(slack.threads) == 5


@pytest.mark.slow
async def test_the_embedded_servers_data_opens_after_a_stop(rig):
    healed, asking, late = await rig.prepare(3, rules=ASKS)
    reconfigure(rig, temporal=None, embeddedTemporal={"uiPort": free_port()})
    old = await old_release.serve(rig)
    await rig.fire(alert(LOST, healed))
    await rig.released(healed)
    asked = (await in_phase(rig, asking, NVLINK, "awaiting-approval"))["approval"]
    await old.stop()
    receiver = await old_release.serve(rig, "--no-worker")
    await rig.fire(alert(PCIE, late))
    await receiver.stop()

    await rig.run()
    await rig.released(late)
    await rig.command("approve", asking, approval=asked["id"])
    await rig.released(asking)
    assert await spent(rig) == 3
    assert "back in service" in await rig.timeline(healed)
    assert (await figures(rig))["incidents"] == 3


@pytest.mark.slow
async def test_two_new_workers_replace_each_workflow_once_and_keep_the_past(rig, slack):
    healed, *asking = await rig.prepare(4, {"slack": slack.settings}, rules=ASKS)
    old = await old_release.serve(rig)
    await rig.fire(alert(LOST, healed))
    await rig.released(healed)
    coordinator = await rig.workflow()
    run = (await coordinator.describe()).run_id
    # It continues as new, so the finished incident is in a memo.
    await coordinator.cancel()

    async def has_continued():
        return (await coordinator.describe()).run_id != run

    await rig.until(has_continued)
    asked = [await in_phase(rig, machine, NVLINK, "awaiting-approval") for machine in asking]
    await old.stop()

    await asyncio.gather(rig.spawn("worker"), rig.spawn("worker"))
    await upgraded(rig, *asking)
    await rig.spawn("serve", "--no-worker")
    for machine, incident in zip(asking, asked, strict=True):
        await rig.command("approve", machine, approval=incident["approval"]["id"])
        await rig.released(machine)
    client = await connect(rig.temporal.settings)
    query = f"TaskQueue = '{names.task_queue(rig.name)}' AND ExecutionStatus = 'Terminated'"
    assert not [run.id async for run in client.list_workflows(query)]
    assert await spent(rig) == 4
    assert (await figures(rig))["incidents"] == 4
    await rig.fire(alert(NVLINK, healed))
    await button(slack, "approve", f"{LOST}. Uncordoned")


@pytest.mark.slow
async def test_an_old_coordinator_that_is_started_again_loses_nothing(rig):
    first, second, late = await rig.prepare(3, rules=ASKS)
    old = await old_release.serve(rig)
    asked = (await in_phase(rig, first, NVLINK, "awaiting-approval"))["approval"]
    old_url = await start_beside(rig)
    await upgraded(rig, first)
    await rig.fire(alert(HOT, second))
    await rig.waits(second, phase="awaiting-repair")
    before = await incidents(rig)
    await rig.stop()

    coordinator = await rig.workflow()
    await coordinator.terminate()
    await fire_at(old_url, rig, alert(LOST, late))
    assert (await coordinator.describe()).workflow_type == "Coordinator"
    await rig.run()
    await rig.released(late)
    await old.stop()
    assert await incidents(rig) == before
    assert await spent(rig) == 3
    await rig.command("approve", first, approval=asked["id"])
    await rig.released(first)
    assert len(rig.panel.tickets(second)) == 1
    assert not rig.alarms()
