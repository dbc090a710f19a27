"""So many faults that the coordinator cordons and carries them in another way."""

import asyncio
import inspect
from contextlib import nullcontext
from functools import partial

import pytest
from temporalio.client import WorkflowExecutionStatus, WorkflowHandle, WorkflowQueryRejectedError

from nodeward.activities import coordination, history_limits
from nodeward.activities.parallel import in_parallel
from nodeward.adapters.schedulers.kubernetes.scheduler import KubernetesScheduler
from nodeward.adapters.temporal import chunks
from nodeward.adapters.temporal.connection import connect
from nodeward.adapters.temporal.recovery import read_recorded
from nodeward.adapters.temporal.workflows import Workflows
from nodeward.errors import ServiceError
from nodeward.model.incidents import Verb
from nodeward.policies.coordinator import machine as coordinator
from nodeward.policies.messages import Request
from tests.builders import LOST, alert
from tests.engine.test_other_actors import CONFIG_MAPS, blocked_in_a_drain
from tests.engine.test_temporal import reset

ONLY_CORDONS = {"budget": {"maxHealConcurrency": 0}}


async def run_of(rig):
    return (await (await rig.workflow()).describe()).run_id


async def in_a_new_run(rig, old):
    async def is_new():
        return await run_of(rig) != old

    await rig.until(is_new)


async def test_a_burst_is_cordoned_once_and_carried_whole_into_a_new_run(rig):
    await asyncio.gather(*(rig.add_machine(f"{rig.name}-{n}") for n in range(110)))
    machines = await rig.start(0, **ONLY_CORDONS)
    await rig.fire(*(alert(LOST, machine) for machine in machines))
    for machine in machines:
        await rig.waits(machine, "maxHealConcurrency")
    before, handle, run = (await rig.status())["incidents"], await rig.workflow(), await run_of(rig)
    assert sum(line["action"] == "cordoned" for line in rig.audit) == len(machines)
    assert '"cordonBurst"' in (await handle.fetch_history()).to_json()

    await handle.cancel()
    await in_a_new_run(rig, run)
    began = (await handle.fetch_history()).events[0].workflow_execution_started_event_attributes
    assert b"zstd:" in began.input.payloads[0].data
    assert (await rig.status())["incidents"] == before
    assert {(len(machine.cordons), len(machine.reboots)) for machine in machines} == {(1, 0)}


@pytest.mark.parametrize("stop", ["pause", "ConfigMap", "maintenance"])
async def test_a_stop_ends_a_burst_that_is_under_way(rig, monkeypatch, stop):
    monkeypatch.setattr(coordinator, "_A_BURST", 2)
    monkeypatch.setattr(coordination, "_ASK_EVERY", 0.01)
    monkeypatch.setattr(coordination, "in_parallel", partial(in_parallel, at_once=1))
    begun, go_on, hold = [], asyncio.Event(), KubernetesScheduler.hold

    async def slowly(scheduler, cordon):
        begun.append(cordon.node)
        await asyncio.gather(go_on.wait(), asyncio.sleep(coordination._ASK_EVERY))
        return await hold(scheduler, cordon)

    monkeypatch.setattr(KubernetesScheduler, "hold", slowly)
    machines = await rig.start(2, **ONLY_CORDONS)
    await rig.fire(*(alert(LOST, machine) for machine in machines))
    await rig.until(lambda: begun)
    first, spared = sorted(machines, key=lambda machine: machine.name not in begun)
    if stop == "pause":
        await rig.pause()
    elif stop == "ConfigMap":
        await rig.create(CONFIG_MAPS, {"metadata": {"name": "nodeward-pause"}})
    else:
        await rig.command("maintenance", spared, duration="1h")
    go_on.set()

    await rig.waits(spared, stop)
    await rig.until(lambda: first.cordoned)
    assert begun == [first.name]


async def test_a_slot_is_freed_even_if_every_run_is_shorter_than_the_check(rig, monkeypatch):
    monkeypatch.setattr(coordinator, "_CHECK_SLOTS_EVERY", 3)

    ended, behind = await rig.start(2, budget={"maxHealConcurrency": 1})
    await blocked_in_a_drain(rig, ended)
    await rig.fire(alert(LOST, behind))
    await (await rig.workflow(ended)).terminate()
    handle = await rig.workflow()

    async def is_rebooted():
        run = await run_of(rig)
        await handle.cancel()
        await in_a_new_run(rig, run)
        return behind.reboots

    await rig.until(is_rebooted)
    assert not ended.reboots


async def test_a_state_too_large_for_one_payload_is_recorded_in_parts_and_goes_on(rig, monkeypatch):
    healed, queued, late = await rig.start(3, budget={"maxHealNodesPerDay": 1})
    await rig.fire(alert(LOST, healed))
    await rig.released(healed)
    await rig.fire(alert(LOST, queued))
    await rig.waits(queued, "maxHealNodesPerDay")
    before, handle, run = await rig.status(), await rig.workflow(), await run_of(rig)
    size = sum(
        map(
            len,
            chunks.records_in((await read_recorded(await handle.fetch_history())).chunks).values(),
        )
    )

    monkeypatch.setattr(history_limits, "_MOST_TEXT", size)
    monkeypatch.setattr(chunks, "_RECORDS_PER_CHUNK", 2)
    await handle.cancel()
    await in_a_new_run(rig, run)
    await rig.fire(alert(LOST, late))
    await rig.waits(late, "maxHealNodesPerDay")
    history = await handle.fetch_history()
    carried = history.events[0].workflow_execution_started_event_attributes.input
    assert carried.ByteSize() < 500
    assert any(decision.more for decision in (await read_recorded(history)).decisions)
    assert await rig.incident(queued) == before["incidents"][0]
    assert [len(machine.reboots) for machine in rig.machines] == [1, 0, 0]


@pytest.mark.parametrize("ended", ["CONTINUED_AS_NEW", "TERMINATED"])
async def test_a_status_that_meets_an_ended_run_asks_its_successor(rig, monkeypatch, ended):
    await rig.start()
    workflows = Workflows(await connect(rig.temporal.settings), rig.name)
    # The real gap is too short to aim at.
    refusals = [WorkflowQueryRejectedError(WorkflowExecutionStatus[ended])]
    query = WorkflowHandle.query

    async def refuse_once(handle, name, *arguments, **options):
        # The worker asks too, from a task of its own.
        if refusals and "status" in (frame.function for frame in inspect.stack(0)):
            raise refusals.pop()
        return await query(handle, name, *arguments, **options)

    monkeypatch.setattr(WorkflowHandle, "query", refuse_once)
    with pytest.raises(ServiceError) if ended == "TERMINATED" else nullcontext():
        assert (await workflows.status()).incidents == []
    assert not refusals


async def test_a_reset_to_the_end_of_an_earlier_run_buys_no_budget(rig):
    healed, queued = await rig.start(2, budget={"maxHealNodesPerDay": 1})
    handle, first = await rig.workflow(), await run_of(rig)
    await rig.command("maintenance", queued, duration="1ms")
    await handle.cancel()
    await in_a_new_run(rig, first)
    await rig.command("heal", healed, fault=LOST)
    await rig.released(healed)

    await reset(rig, await rig.workflow(run=first), tasks_kept=-1)
    await rig.fire(alert(LOST, queued))
    await rig.waits(queued, "maxHealNodesPerDay")
    # A reset sends the old `heal` again. On an old state, that is what would spend the day.
    assert [incident["node"] for incident in (await rig.status())["incidents"]] == [queued.name]
    assert (len(healed.reboots), len(queued.reboots)) == (1, 0)


@pytest.mark.slow
async def test_a_command_larger_than_temporal_takes_at_once_is_answered(rig):
    await rig.start(1)
    workflows = Workflows(await connect(rig.temporal.settings), rig.name)
    nodes = [f"ip-10-0-0-1.eu-central-1.compute.internal-{n}" for n in range(50_000)]

    answers = await workflows.request(Request(Verb.RETRY, nodes, "on-call"))

    assert [answer.node for answer in answers] == nodes
