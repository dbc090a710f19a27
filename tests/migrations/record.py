"""Records more of format 1's histories: `pytest tests/migrations/record.py`. Then run `oracle`."""

import gzip
import json
import re

from tests.builders import ECC, HOT, LOST, NVLINK, PCIE, alert
from tests.migrations import old_release
from tests.migrations.people import button, card_with, press, reset
from tests.migrations.recorded import FOLDER


async def save(rig, name, machine=None):
    text = json.dumps(json.loads((await (await rig.workflow(machine)).fetch_history()).to_json()))
    # Neither the recording machine's name nor its paths belong in the repository.
    text = re.sub(r'"stackTrace": "(\\.|[^"\\])*"', '"stackTrace": ""', text)
    text = re.sub(r'\d+@[^"]+', "worker", text)
    (FOLDER / f"{name}.json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))


async def heard_in_a_new_run(rig, name, end):
    coordinator = await rig.workflow()
    run = (await coordinator.describe()).run_id
    await end(coordinator)

    async def is_new():
        return (await coordinator.describe()).run_id != run

    async def has_heard():
        status = await rig.status()
        return status["incidents"] and any(one["alert"] == name for one in status["unmatched"])

    await rig.until(is_new)
    await rig.fire(alert(name))
    await rig.until(has_heard)


async def test_record_a_storm(rig, slack):
    policy = {"breaker": {"maxFaulted": "30%"}, "budget": {"maxHealConcurrency": 0}}
    machines = await rig.prepare(14, {"slack": slack.settings}, **policy)
    old = await old_release.serve(rig)
    await rig.fire(*(alert(LOST, machine) for machine in machines[:12]))
    resume = await button(slack, "resume", "12 of 14")
    pause = await button(slack, "pause", "12 nodes")
    await rig.until(rig.alarms)
    await save(rig, "coordinator-pool-tripped")
    await press(slack, rig, resume)
    await rig.waits(machines[11], "maxHealConcurrency")
    await press(slack, rig, pause)
    resume = await button(slack, "resume", "Paused by")
    await save(rig, "coordinator-pool-paused")
    await press(slack, rig, resume)
    await rig.waits(machines[11], "maxHealConcurrency")
    await save(rig, "coordinator-pool-resumed")
    threads = len(slack.threads)
    await rig.pause()
    await rig.until(lambda: len(slack.threads) > threads)
    await heard_in_a_new_run(rig, "recalled", lambda handle: handle.terminate())
    await save(rig, "coordinator-recalled")
    await old.stop()
    await old_release.serve(rig, "--no-worker")
    await rig.fire(alert(PCIE, machines[13]))
    await rig.pause(False)
    await save(rig, "coordinator-unhandled")


async def test_record_a_rack_and_approvals(rig, slack):
    rack = [await rig.add_machine(labels={"rack": "a"}) for _ in range(4)]
    rules = {PCIE: {"approve": ["cordon"]}, NVLINK: {"approve": ["reboot"]}}
    breaker = {"maxFaulted": "100%", "topology": [{"label": "rack"}]}
    machines = await rig.prepare(4, {"slack": slack.settings}, rules=rules, breaker=breaker)
    asked, approved, retried, broken = machines[4:]
    await old_release.serve(rig)
    await rig.fire(*(alert(HOT, machine) for machine in rack))
    await card_with(slack, "resume")
    await rig.fire(alert(PCIE, asked), alert(PCIE, approved), alert(NVLINK, retried))
    await press(slack, rig, await button(slack, "approve", approved.name))
    await press(slack, rig, await button(slack, "deny", retried.name))
    await press(slack, rig, await button(slack, "retry", retried.name))
    await card_with(slack, "approve", retried.name)
    await card_with(slack, "approve", asked.name)
    await rig.released(approved)
    await rig.fire(alert(ECC, broken))
    await rig.waits(broken, phase="awaiting-repair")
    await card_with(slack, "repaired", broken.name)
    await save(rig, "coordinator-rack-tripped")
    await save(rig, "remediation-retried", retried)
    await heard_in_a_new_run(rig, "carried", lambda handle: handle.cancel())
    await save(rig, "coordinator-chat-carried")
    await reset(rig, handle := await rig.workflow(broken))

    async def waits_again():
        return (await handle.query("case"))["phase"] == "awaiting-repair"

    await rig.until(waits_again)
    await save(rig, "remediation-reset", broken)
