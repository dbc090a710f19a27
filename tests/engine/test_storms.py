"""So many faults that the coordinator cordons and carries them in another way."""

import asyncio
import time
from datetime import timedelta
from functools import partial
from math import inf

import pytest
from temporalio import workflow
from temporalio.client import WorkflowExecutionStatus, WorkflowHandle, WorkflowQueryRejectedError

from nodeward import names
from nodeward.activities import coordination
from nodeward.activities.parallel import in_parallel
from nodeward.adapters.schedulers.kubernetes.scheduler import KubernetesScheduler
from nodeward.workflows import coordinator, succession, upkeep
from tests.builders import LOST, alert
from tests.engine.test_other_actors import CONFIG_MAPS, blocked_in_a_drain
from tests.engine.test_temporal import reset
from tests.policies.coordinator.world import START, World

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
    assert began.input.payloads[0].metadata["encoding"] == b"binary/columns"
    assert (await rig.status())["incidents"] == before
    assert {(len(machine.cordons), len(machine.reboots)) for machine in machines} == {(1, 0)}


@pytest.mark.parametrize("stop", ["pause", "ConfigMap", "maintenance"])
async def test_a_stop_ends_a_burst_that_is_under_way(rig, monkeypatch, stop):
    monkeypatch.setattr(coordinator, "_A_BURST", 2)
    monkeypatch.setattr(coordination, "_ASK_EVERY", 0.01)
    monkeypatch.setattr(coordination, "in_lanes", partial(in_parallel, at_once=1))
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


async def test_a_run_ends_before_it_is_too_much_work_to_replay(rig, monkeypatch):
    monkeypatch.setattr(succession, "MOST_WORK", 50)
    (machine,) = await rig.start(**ONLY_CORDONS)
    await rig.fire(alert(LOST, machine))
    await rig.waits(machine, "maxHealConcurrency")
    run = await run_of(rig)

    await rig.fire(*(alert(LOST, machine, gpu=str(number)) for number in range(20)))
    await rig.fire(*(alert(LOST, machine, gpu=str(number)) for number in range(20, 40)))
    await in_a_new_run(rig, run)
    await rig.waits(machine, "maxHealConcurrency")


def test_a_new_run_is_not_worn_out_by_its_own_first_rounds(monkeypatch):
    monkeypatch.setattr(succession, "history_is_long", lambda: False)
    monkeypatch.setattr(workflow, "time", lambda: START)
    monkeypatch.setattr(succession, "MOST_WORK", 1)
    run, due = succession.Succession(World().state, timedelta(seconds=10)), []
    for _ in range(4):
        run.count_round(judged=2)
        due.append(run.is_due())
    assert due == [False, False, False, True]


async def test_a_slow_worker_gets_longer_for_a_task_while_the_state_is_large(rig, monkeypatch):
    monkeypatch.setattr(succession, "_PACK_AHEAD_ABOVE", 0)
    monkeypatch.setattr(succession, "_PACK_AHEAD_BY", 0.2)
    monkeypatch.setattr(succession, "_PACKINGS_PER_LIMIT", 100)
    pack = succession.Succession._pack
    monkeypatch.setattr(succession.Succession, "_pack", lambda run: time.sleep(0.3) or pack(run))
    (machine,) = await rig.start()
    await rig.pause()
    handle = await rig.workflow()

    async def limit_is_within(least, most):
        await handle.signal(names.FLEET_CHANGED)
        limit = (await handle.describe()).raw_description.execution_config
        return least <= limit.default_workflow_task_timeout.seconds <= most

    assert await limit_is_within(10, 10)
    await rig.fire(fault := alert(LOST, machine))
    await rig.until(partial(limit_is_within, 25, 60))
    await rig.fire(fault | {"status": "resolved"})
    await rig.until(partial(limit_is_within, 10, 10))


async def test_a_slot_is_freed_even_if_every_run_is_shorter_than_the_check(rig, monkeypatch):
    monkeypatch.setattr(upkeep, "_CHECK_SLOTS_EVERY", 3)
    monkeypatch.setattr(succession, "MOST_WORK", 0)
    ended, behind = await rig.start(2, budget={"maxHealConcurrency": 1})
    await blocked_in_a_drain(rig, ended)
    await rig.fire(alert(LOST, behind))
    await (await rig.workflow(ended)).terminate()
    handle = await rig.workflow()

    async def is_rebooted():
        await handle.signal(names.FLEET_CHANGED)
        return behind.reboots

    await rig.until(is_rebooted)
    assert not ended.reboots


async def test_a_state_too_large_to_carry_raises_an_alarm_and_still_decides(rig, monkeypatch):
    monkeypatch.setattr(succession, "_WEIGH_EVERY", 1)
    first, second = await rig.start(2, **ONLY_CORDONS)
    await rig.fire(alert(LOST, first))
    await rig.waits(first, "maxHealConcurrency")
    run = await run_of(rig)

    # It goes by the workflow's clock, so that a replay weighs the state as the first try did.
    large_until = inf
    monkeypatch.setattr(succession, "_size", lambda *_: inf if workflow.time() < large_until else 0)
    await (await rig.workflow()).cancel()
    (alarm,) = await rig.until(rig.alarms)
    assert "more open faults than Temporal can carry" in alarm["title"]
    await rig.fire(alert(LOST, second))
    await rig.waits(second, "maxHealConcurrency")
    assert await run_of(rig) == run
    large_until = time.time() + 1

    async def is_over():
        await rig.pause()
        return rig.alarms("closed")

    await rig.until(is_over)
    assert await run_of(rig) != run


async def test_what_comes_after_the_state_was_packed_is_carried_beside_it(rig, monkeypatch):
    monkeypatch.setattr(succession, "_PACK_AHEAD_ABOVE", 0)
    monkeypatch.setattr(succession, "_PACK_AHEAD_BY", 0.2)
    monkeypatch.setattr(succession, "MOST_WORK", 20)
    (machine,) = await rig.start(**ONLY_CORDONS)
    await rig.fire(alert(LOST, machine))
    await rig.waits(machine, "maxHealConcurrency")
    handle, sent, runs = await rig.workflow(), set(), set()

    async def two_runs_began_with_late_news():
        sent.add(name := f"stray-{len(sent)}")
        await rig.fire(alert(name))
        await rig.command("maintenance", machine, duration="1h")
        first = (await handle.fetch_history()).events[0].workflow_execution_started_event_attributes
        if b"stray" in first.input.payloads[1].data:
            runs.add(first.original_execution_run_id)
        return len(runs) == 2

    await rig.until(two_runs_began_with_late_news, within=60)
    assert {stray["alert"] for stray in (await rig.status())["unmatched"]} == sent
    await rig.until(lambda: sum(line["action"] == "command" for line in rig.audit) >= len(sent))


@pytest.mark.parametrize(("ended", "code"), [("CONTINUED_AS_NEW", 200), ("TERMINATED", 503)])
async def test_a_status_that_meets_an_ended_run_asks_its_successor(rig, monkeypatch, ended, code):
    await rig.start()
    # The real gap is too short to aim at.
    refusals = [WorkflowQueryRejectedError(WorkflowExecutionStatus[ended])]
    query = WorkflowHandle.query

    async def refuse_once(handle, name, **options):
        if name == names.STATUS and refusals:
            raise refusals.pop()
        return await query(handle, name, **options)

    monkeypatch.setattr(WorkflowHandle, "query", refuse_once)
    assert (await rig.call("GET", "status")).status_code == code
    assert not refusals


async def test_a_reset_to_the_end_of_an_earlier_run_buys_no_budget(rig, monkeypatch):
    monkeypatch.setattr(succession, "_PACK_AHEAD_ABOVE", -1)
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
