"""`make histories`: stops real workflows in every phase, and writes down their histories."""

import gzip
import json
import re
import sys
from pathlib import Path

from nodeward.adapters.temporal.embedded import TemporalServer
from nodeward.policies.records import VERSION
from tests.builders import ECC, HOT, LOST, NVLINK, PCIE, alert
from tests.engine.test_storms import in_a_new_run, run_of
from tests.engine.test_temporal import reset

FOLDER = Path(__file__).parent / "histories" / f"format-{VERSION}"
PAGES, XID, POWER = "GPUPendingRetiredPages", "GPUXIDWarningError", "GPUPowerError"


async def save(name, handle, until_activity=None):
    history = json.loads((await handle.fetch_history()).to_json())
    for at, event in enumerate(history["events"]):
        scheduled = event.get("activityTaskScheduledEventAttributes", {})
        if until_activity and scheduled.get("activityType", {}).get("name") == until_activity:
            del history["events"][at + 1 :]
    # Neither the recording machine's name nor its paths belong in the repository.
    text = re.sub(r'"stackTrace": "(\\.|[^"\\])*"', '"stackTrace": ""', json.dumps(history))
    text = re.sub(r'\d+@[^"]+', "worker", text)
    FOLDER.mkdir(parents=True, exist_ok=True)
    (FOLDER / f"{name}.json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))


async def save_to_its_end(rig, name):
    """A cancel has the coordinator continue as new."""
    coordinator, run = await rig.workflow(), await run_of(rig)
    await coordinator.cancel()
    await in_a_new_run(rig, run)
    await save(name, await rig.workflow(run=run))


async def test_record_every_phase(rig):
    rules = {
        NVLINK: {"approve": ["reboot"]},
        PAGES: {"durationTime": "1h"},
        XID: {"enableHealing": False},
        POWER: {"runbook": "recycle"},
        PCIE: {"runbook": "reset", "drain": "finish"},
    }
    policy = {
        "rules": rules,
        "runbooks": [{"name": "recycle", "steps": ["cordon", "drain", "replace"]}],
        "budget": {"maxHealNodesPerDay": 10},
    }
    replace = {"replace": {"command": [sys.executable, "-c", "", "{node}"]}}
    phases = {
        "closed": LOST,
        "draining": LOST,
        "awaiting-jobs": PCIE,
        "resetting": PCIE,
        "rebooting": LOST,
        "verifying": LOST,
        "replacing": POWER,
        "awaiting-approval": NVLINK,
        "needs-person": NVLINK,
        "awaiting-repair": ECC,
        "aborted": HOT,
        "taken-out": ECC,
        "queued": HOT,
        "observing": PAGES,
        "reported": XID,
    }
    machines = dict(
        zip(phases, await rig.start(len(phases), cluster=replace, **policy), strict=True)
    )
    await rig.pod(machines["draining"], "db")
    await rig.protect("db")
    await rig.pod(machines["awaiting-jobs"], "job", restartPolicy="Never")
    machines["rebooting"].ignores_reboots = True
    machines["verifying"].break_gpu(LOST, incurable=True)
    for phase, machine in machines.items():
        await rig.fire(alert(phases[phase], machine, gpu="0"))
        if phase == "closed":
            await rig.released(machine)
            await save("remediation-releasing", await rig.workflow(machine), "uncordon")
        elif phase == "needs-person":
            asked = (await rig.waits(machine, phase="awaiting-approval"))["approval"]
            await rig.command("deny", machine, approval=asked["id"])
        elif phase == "aborted":
            await rig.until(lambda machine=machine: rig.panel.tickets(machine))
            await rig.command("abort", machine)
        elif phase == "taken-out":
            await rig.until(lambda machine=machine: rig.panel.tickets(machine))
            await rig.command("take-out", machine, reason="new card")
        if phase != "closed":
            await rig.waits(machine, "maxHealNodesPerDay" if phase == "queued" else "", phase=phase)
    await rig.until(lambda: rig.panel.tickets(machines["queued"]))
    for phase, machine in machines.items():
        if phase not in ("observing", "reported"):
            await save(f"remediation-{phase}", await rig.workflow(machine))

    coordinator = await rig.workflow()
    await rig.command("maintenance", machines["reported"], duration="1h")
    await rig.pause()
    rollout = {"name": "kernel", "selector": f"pool={rig.name}"}
    (await rig.call("POST", "rollouts/start", rollout)).raise_for_status()
    cancel = {"name": "kernel", "verb": "cancel"}
    (await rig.call("POST", "rollouts/change", cancel)).raise_for_status()
    rig.write_policy(dryRun=True, **policy)
    await rig.fire(alert(PCIE, machines["closed"]))
    await rig.waits(machines["closed"], phase="dry-run")
    await save("coordinator-every-phase", coordinator)
    for name, end in (
        ("continued", coordinator.cancel),
        ("reset", lambda: reset(rig, coordinator)),
    ):
        run = await run_of(rig)
        await end()
        await in_a_new_run(rig, run)
        await rig.fire(alert(name))

        async def has_heard(name=name):
            return any(stray["alert"] == name for stray in (await rig.status())["unmatched"])

        await rig.until(has_heard)
        await rig.waits(machines["closed"], phase="dry-run")
        await save(f"coordinator-{name}", coordinator)
    await save_to_its_end(rig, "coordinator-reset-and-ended")


async def test_record_an_action(rig):
    config = {"actions": {"flash": {"command": ["sleep", "5"]}}}
    runbook = {"name": "heal", "steps": ["cordon", "drain", "flash", "verify", "uncordon"]}
    (machine,) = await rig.start(config=config, runbooks=[runbook])
    await rig.fire(alert(LOST, machine))
    await rig.waits(machine, phase="running-action")
    await save("remediation-running-action", await rig.workflow(machine))


async def test_record_a_storm(rig):
    machines = await rig.start(110, budget={"maxHealConcurrency": 0})
    await rig.fire(*(alert(LOST, machine) for machine in machines))
    await rig.waits(machines[-1], "maxHealConcurrency")
    await save_to_its_end(rig, "coordinator-burst")


async def test_record_a_climb_and_a_trip(rig):
    policy = {"breaker": {"maxFaulted": 2}, "timeouts": {"reboot": "1s"}}
    deaf, *others = await rig.start(4, cluster=rig.power_cycle, **policy)
    deaf.ignores_reboots = True
    await rig.fire(alert(LOST, deaf))
    await rig.until(lambda: any(line["action"] == "power-cycle-requested" for line in rig.audit))
    await rig.fire(*(alert(LOST, machine) for machine in others))
    await rig.waits(others[-1], "breaker")
    await save("remediation-climbed", await rig.workflow(deaf))
    await save("coordinator-tripped", await rig.workflow())


async def test_record_a_long_wait_for_parts(rig):
    tuning = ["limit.historyCount.suggestContinueAsNew=100"]
    rig.temporal = TemporalServer(rig.lab.programs["temporal"], rig.folder, tuning=tuning)
    await rig.temporal.start()
    try:
        (machine,) = await rig.start(timeouts={"reminder": "1s"})
        await rig.fire(alert(ECC, machine))
        await rig.waits(machine, phase="awaiting-repair")
        handle = await rig.workflow(machine)

        async def has_continued():
            events = (await handle.fetch_history()).events
            started = events[0].workflow_execution_started_event_attributes
            return started.continued_execution_run_id and len(events) > 10

        await rig.until(has_continued)
        await save("remediation-continued", handle)
    finally:
        await rig.stop()
        rig.temporal.process.kill()
