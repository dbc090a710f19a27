"""Somebody cancels, terminates or resets a workflow; Temporal is emptied; histories grow long."""

import asyncio
import itertools
import secrets
import time
import uuid

import pytest
from pydantic_core import to_json
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import EventType
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest

from nodeward.activities import decide_cluster
from nodeward.adapters.schedulers.kubernetes.objects import HOLD
from nodeward.adapters.temporal.connection import connect
from nodeward.adapters.temporal.embedded import TemporalServer
from nodeward.adapters.temporal.workflows import Workflows
from nodeward.errors import ServiceError
from nodeward.model.nodes import GPU, Gpus, Hold
from nodeward.policies.coordinator import machine as coordinator
from nodeward.policies.coordinator.alerts import Batch
from nodeward.policies.matching.alerts import Alert
from tests.builders import ECC, LOST, alert
from tests.engine.test_other_actors import blocked_in_a_drain
from tests.rig import until


async def reset(rig, handle, tasks_kept=0):
    """Do what the UI's Reset button does: go back to an early workflow task."""
    events = (await handle.fetch_history()).events
    done = [
        e.event_id for e in events if e.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED
    ]
    client = await connect(rig.temporal.settings)
    await client.workflow_service.reset_workflow_execution(
        ResetWorkflowExecutionRequest(
            namespace=client.namespace,
            workflow_execution=WorkflowExecution(workflow_id=handle.id, run_id=handle.run_id),
            workflow_task_finish_event_id=done[tasks_kept],
            request_id=str(uuid.uuid4()),
        )
    )


@pytest.fixture
async def small_temporal(rig):
    """An empty Temporal of the test's own, which asks for a new run every hundred events."""
    tuning = ["limit.historyCount.suggestContinueAsNew=100"]
    server = TemporalServer(rig.lab.programs["temporal"], rig.folder, tuning=tuning)
    await server.start()
    yield server
    await rig.stop()
    server.process.kill()


@pytest.mark.parametrize("how", ["cancel", "terminate"])
async def test_ending_a_remediation_hands_the_node_to_a_person_and_frees_its_slot(
    rig, monkeypatch, how
):
    monkeypatch.setattr(coordinator, "_CHECK_SLOTS_EVERY", 1)
    ended, behind = await rig.start(2, budget={"maxHealConcurrency": 1})
    database, budget = await blocked_in_a_drain(rig, ended)
    await rig.fire(alert(LOST, behind))
    await getattr(await rig.workflow(ended), how)()

    await rig.released(behind)
    await rig.waits(ended, "ended its workflow", phase="aborted")
    assert ended.cordoned
    assert database()
    await rig.api.call("DELETE", budget)
    await rig.command("retry", ended)
    await rig.released(ended)


async def test_resetting_a_remediation_sends_no_second_reboot(rig):
    (machine,) = await rig.start(cluster={"reboot": {"command": rig.reboot_command}})
    machine.ignores_reboots = True
    await rig.fire(alert(LOST, machine))
    await rig.waits(machine, "come back with a new boot ID")
    handle = await rig.workflow(machine)
    await reset(rig, handle)

    await rig.waits(machine, "not sent again")
    await rig.fleet.boot(machine)
    await rig.released(machine)

    job = await rig.pod(machine, "job")
    await reset(rig, handle)
    assert await handle.result() == "The incident is already over."
    assert job()
    assert len(machine.reboots) == len(machine.cordons) == 1


@pytest.mark.parametrize("how", ["cancel", "terminate", "reset-to-start", "reset-midway"])
async def test_nothing_done_to_the_coordinator_loses_a_fault_or_buys_budget(rig, how):
    healed, broken, queued, late = await rig.start(4, budget={"maxHealNodesPerDay": 2})
    await rig.fire(alert(LOST, healed), alert(ECC, broken))
    await rig.released(healed)
    await rig.fire(alert(LOST, queued))
    await rig.waits(queued, "maxHealNodesPerDay")

    handle = await rig.workflow()
    run = (await handle.describe()).run_id
    if how.startswith("reset"):
        await reset(rig, handle, 0 if how == "reset-to-start" else 4)
    else:
        await getattr(handle, how)()
    await rig.fire(alert(LOST, late))

    await rig.until(lambda: late.cordoned)
    for machine in (queued, late):
        await rig.waits(machine, "maxHealNodesPerDay")
    assert (await handle.describe()).run_id != run
    await rig.command("repaired", broken)
    await rig.released(broken, reboots=0)
    assert [len(machine.reboots) for machine in rig.machines] == [1, 0, 0, 0]
    assert len(healed.cordons) == 1


async def test_a_cancel_while_the_records_are_fetched_does_not_lose_them(rig, monkeypatch):
    healed, queued = await rig.start(2, budget={"maxHealNodesPerDay": 1})
    await rig.fire(alert(LOST, healed))
    await rig.released(healed)
    handle, cancelled, recover = await rig.workflow(), [], decide_cluster.recover_coordinator

    async def cancel_once(*arguments):
        if not cancelled:
            cancelled.append(True)
            await handle.cancel()
        return await recover(*arguments)

    monkeypatch.setattr(decide_cluster, "recover_coordinator", cancel_once)
    await handle.terminate()
    await rig.fire(alert(LOST, queued))
    await rig.waits(queued, "maxHealNodesPerDay")
    assert cancelled
    assert not queued.reboots


async def test_terminating_twice_with_no_worker_loses_no_alert_and_no_spend(rig):
    healed, queued = await rig.start(2, budget={"maxHealNodesPerDay": 1})
    await rig.fire(alert(LOST, healed))
    await rig.released(healed)
    await rig.stop()
    handle, workflows = (
        await rig.workflow(),
        Workflows(await connect(rig.temporal.settings), rig.name),
    )
    await handle.terminate()
    await workflows.store(Batch([Alert("key.1", LOST, queued.name, time.time())]))
    await handle.terminate()
    await rig.run()
    await rig.waits(queued, "maxHealNodesPerDay")


async def test_a_last_run_that_cannot_be_read_pauses_every_pool(rig, monkeypatch):
    (machine,) = await rig.start()

    async def unreadable(*_):
        raise ServiceError("Temporal is slow")

    monkeypatch.setattr(decide_cluster, "recover_coordinator", unreadable)
    monkeypatch.setattr(decide_cluster, "_TRY_TO_RECOVER_FOR", 0.1)
    await (await rig.workflow()).terminate()
    await rig.fire(alert(LOST, machine))
    await rig.waits(machine, "the record of how much budget was used is missing")
    assert "is paused" in (await rig.until(rig.alarms))[0]["title"]
    assert not machine.cordons


async def test_an_empty_temporal_adopts_held_nodes_and_starts_paused(rig, small_temporal):
    rebooting, queued = await rig.start(2, budget={"maxHealConcurrency": 1})
    rebooting.ignores_reboots = True
    await rig.fire(alert(LOST, rebooting, ago=5), alert(LOST, queued))
    await rig.until(lambda: rebooting.reboots)
    incident = (await rig.incident(rebooting))["id"]
    await rig.stop()

    rig.temporal = small_temporal
    await rig.start(0, budget={"maxHealConcurrency": 1})
    await rig.waits(queued, "the record of how much budget was used is missing")
    assert (await rig.waits(rebooting, "paused"))["id"] == incident

    await rig.cli("resume", "gpu")
    await rig.waits(rebooting, phase="rebooting")
    await rig.fleet.boot(rebooting)
    await rig.released(rebooting)
    await rig.released(queued)


@pytest.mark.slow
async def test_a_temporal_that_is_emptied_under_a_running_engine(rig, small_temporal):
    rig.temporal = small_temporal
    healed, late = await rig.start(2)
    await rig.fire(alert(LOST, healed))
    await rig.released(healed)
    small_temporal.process.kill()
    for file in rig.folder.glob("temporal*.db*"):
        file.unlink()
    await small_temporal.start()

    async def accepted():
        return (await rig.post(alert(LOST, late))).is_success

    await until(accepted)
    await rig.waits(late, "the record of how much budget was used is missing")

    async def resumed():
        # The new coordinator's first decision may be made again, and its pause with it.
        await rig.pause(False)
        return late.cordons

    await until(resumed)
    await rig.released(late)


async def test_continue_as_new_loses_nothing_under_a_steady_flow_of_signals(rig, small_temporal):
    rig.temporal = small_temporal
    (machine,) = await rig.start(budget={"maxHealNodesPerDay": 1})
    await rig.fire(alert(ECC, machine))
    await rig.waits(machine, phase="awaiting-repair")
    handles = [await rig.workflow(), await rig.workflow(machine)]
    runs, numbers, sent = [set(), set()], itertools.count(), []

    async def flow():
        while min(map(len, runs)) < 3:
            name = f"stray-{next(numbers)}"
            level = alert(ECC, machine, gpu=name)
            await rig.fire(alert(name), level)
            await rig.fire({**level, "status": "resolved"})
            sent.append(name)
            for handle, seen in zip(handles, runs, strict=True):
                seen.add((await handle.describe()).run_id)
            await asyncio.sleep(0.05)

    await asyncio.wait_for(asyncio.gather(flow(), flow()), 90)
    status = await rig.status()
    assert {stray["alert"] for stray in status["unmatched"]} >= set(sent[-400:])
    assert status["pools"][0]["budgets"]["maxHealNodesPerDay"]["used"] == 1
    await rig.command("repaired", machine)
    await rig.released(machine, reboots=0)
    assert len({e["key"] for e in rig.panel.ticket_events if e["node"] == machine.name}) == 1


@pytest.mark.slow
async def test_with_no_worker_the_receiver_refuses_before_temporal_overflows(rig):
    first, last = await rig.prepare(2)
    await rig.spawn("serve", "--no-worker")
    await rig.fire(alert(LOST, first))

    for sent in itertools.count():
        # Text that does not compress fills the history sooner.
        batch = [
            alert(LOST, last, gpu=f"{sent}-{n}")
            | {"annotations": {"summary": secrets.token_urlsafe(150)}, "status": "resolved"}
            for n in range(2000)
        ]
        if (reply := await rig.post(*batch)).status_code != 200:
            break
    assert (reply.status_code, "Is a worker running?" in reply.text) == (503, True)
    assert sent > 10

    await rig.spawn("worker")
    await until(lambda: first.uncordons, within=90)

    async def accepted():
        return (await rig.post(alert(LOST, last))).status_code == 200

    await until(accepted)
    await rig.released(last)


@pytest.mark.slow
async def test_a_cordon_by_a_first_decision_that_was_lost_pauses_nothing(rig):
    (machine,) = await rig.prepare()
    receiver = await rig.spawn("serve", "--no-worker")
    await rig.fire(alert(LOST, machine))
    receiver.kill()
    hold = Hold("lost", [LOST], time.time(), machine.boot_id, Gpus({GPU: 8}))
    await rig.patch(machine, {HOLD: to_json(hold).decode()}, unschedulable=True)
    await rig.spawn()
    await rig.released(machine)
