"""A worker that restarts replays each workflow, and goes on from the very same state."""

import asyncio
import time
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from itertools import pairwise

import httpx

from nodeward import names
from nodeward.adapters.temporal.chunks import records_in
from nodeward.adapters.temporal.connection import connect
from nodeward.adapters.temporal.recovery import read_recorded
from nodeward.model.protocol import Snapshot
from nodeward.policies.coordinator.alerts import Batch
from nodeward.policies.coordinator.machine import Coordinator
from tests.builders import ECC, LOST, NVLINK, alert
from tests.workflows.replaying import replay
from tests.workflows.rule_changes import RULES, a_gate_is_reworded


@asynccontextmanager
async def polling(rig, machine):
    """As an open fleet page does."""

    async def poll():
        while True:
            with suppress(httpx.HTTPError):
                await asyncio.gather(rig.status(), rig.show(machine))
            await asyncio.sleep(0.05)

    task = asyncio.create_task(poll())
    try:
        yield
    finally:
        task.cancel()


async def restart(rig, *machines):
    """The status is the same afterwards, and no history has a failed task."""
    before = await rig.status()
    await rig.stop()
    for machine in (None, *machines):
        history = await (await rig.workflow(machine)).fetch_history()
        assert (await replay(history))[1] == records_in((await read_recorded(history)).chunks)
        assert "NON_DETERMINISTIC" not in history.to_json()
    await rig.run()
    return before, await rig.status()


async def test_commands_and_approvals_under_polling_survive_a_restart(rig):
    approved, aborted = await rig.start(2, rules={NVLINK: {"approve": ["reboot"]}})
    async with polling(rig, approved):
        await rig.pause()
        await rig.fire(alert(LOST, aborted))
        await rig.waits(aborted, "paused")
        await rig.command("abort", aborted)
        await rig.pause(False)
        approved.ignores_reboots = True
        await rig.fire(alert(NVLINK, approved))
        asked = (await rig.waits(approved, phase="awaiting-approval"))["approval"]
        await rig.command("approve", approved, approval=asked["id"])
        await rig.waits(approved, "come back with a new boot ID")

    before, after = await restart(rig, approved)
    assert after == before
    await rig.fleet.boot(approved)
    await rig.released(approved)
    await rig.waits(aborted, phase="aborted")
    assert not aborted.cordons


async def test_a_task_that_was_extended_for_a_decision_replays(rig, monkeypatch):
    first, second = await rig.prepare(2, budget={"maxHealConcurrency": 0})
    client = await connect(rig.temporal.settings)
    handle = await client.start_workflow(
        names.COORDINATOR,
        Snapshot(),
        id=names.coordinator_id(rig.name),
        task_queue=names.task_queue(rig.name),
        task_timeout=timedelta(seconds=2),
    )
    await rig.run()
    slow, decide = [], Coordinator.decide

    def slow_once(machine, events, *more):
        if not slow and any(isinstance(event, Batch) for event in events):
            slow.append(True)
            time.sleep(2.5)
        return decide(machine, events, *more)

    monkeypatch.setattr(Coordinator, "decide", slow_once)
    await rig.fire(alert(LOST, first))
    await rig.until(lambda: slow)
    await rig.fire(alert(LOST, second))
    for machine in (first, second):
        await rig.waits(machine, "maxHealConcurrency")

    # The SDK extends a task by completing it with no command, so no marker follows.
    events = (await handle.fetch_history()).events
    assert any(
        done.HasField("workflow_task_completed_event_attributes")
        and not following.HasField("marker_recorded_event_attributes")
        for done, following in pairwise(events)
    )
    before, after = await restart(rig)
    assert after == before
    await rig.command("release", first)
    await rig.released(first, reboots=0)


async def test_a_release_with_other_rules_takes_over_what_was_decided(rig, monkeypatch):
    healed, broken, queued = await rig.start(3, budget={"maxHealNodesPerDay": 2})
    await rig.fire(alert(LOST, healed), alert(ECC, broken))
    await rig.released(healed)
    await rig.waits(broken, phase="awaiting-repair")
    await rig.fire(alert(LOST, queued))
    await rig.waits(queued, "maxHealNodesPerDay")
    waited = (await rig.call("GET", "report")).json()["figures"]["queued"]

    for change in (*RULES, a_gate_is_reworded):
        change(monkeypatch)
    before, after = await restart(rig, broken)
    assert after == before
    assert after["pools"][0]["budgets"]["maxHealNodesPerDay"]["used"] == 2
    assert (await rig.waits(queued, "No repair is left"))["reason"] == "BudgetSpent"
    still = (await rig.call("GET", "report")).json()["figures"]["queued"]
    assert [one["limit"] for one in still] == [one["limit"] for one in waited] != []
    assert sum(line["reason"] == "BudgetSpent" for line in rig.audit) == 1
    assert not queued.reboots
