"""A bug in nodeward is never silent, and stops as little as it can."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

import httpx
import pytest

from nodeward.activities import decide_node, informing
from nodeward.adapters.schedulers.kubernetes.scheduler import KubernetesScheduler
from nodeward.policies.coordinator.machine import Coordinator
from nodeward.policies.remediation import activities, steps
from nodeward.workflows import commands
from tests.builders import LOST, alert
from tests.engine.test_other_actors import between_evictions, blocked_in_a_drain
from tests.engine.test_storms import in_a_new_run, run_of
from tests.rig import until


def broken(*_):
    raise ZeroDivisionError("a bug")


async def test_a_coordinator_that_cannot_decide_says_so_and_loses_nothing(rig, monkeypatch):
    monkeypatch.setattr(informing, "_CHECK_EVERY", 0.2)
    (machine,) = await rig.start()

    async def readyz():
        reply = await rig.http.get(f"{rig.url}/readyz")
        return reply.status_code == 503 and reply.text

    with monkeypatch.context() as bug:
        bug.setattr(Coordinator, "decide", broken)
        await rig.fire(alert(LOST, machine))
        assert "a bug" in await rig.until(readyz)
        status = await rig.status()
        assert status["incomplete"] == [rig.name]
        assert "is stuck" in status["warnings"][0]
        printed = await rig.cli("status")
        assert "unknown or out of date" in printed and "No open incident" not in printed
        assert (await rig.call("GET", f"nodes/{machine.name}")).status_code == 503
        metrics = (await rig.http.get(f"{rig.url}/metrics")).text
        assert f'nodeward_coordinator_stuck{{cluster="{rig.name}"}} 1.0' in metrics
        body = {"verb": "maintenance", "node": machine.name, "duration": "1h"}
        assert "was not applied" in (await rig.call("POST", "commands", body)).text

        # Its history must not grow until Temporal ends it.
        run = await run_of(rig)
        await (await rig.workflow()).cancel()
        await in_a_new_run(rig, run)
        assert not machine.cordons

    await rig.released(machine)
    await rig.until(rig.is_ready)
    assert (await rig.status())["incomplete"] == []


@pytest.mark.slow
async def test_a_coordinator_that_has_never_decided_gets_a_new_run_too(rig, monkeypatch):
    (machine,) = await rig.prepare()
    with monkeypatch.context() as bug:
        bug.setattr(Coordinator, "decide", broken)
        starting = asyncio.create_task(rig.run())

        async def is_stuck():
            with suppress(httpx.HTTPError):
                return "a bug" in (await rig.http.get(f"{rig.url}/readyz")).text

        await until(is_stuck)
        await rig.fire(alert(LOST, machine))
        for _ in range(2):
            run = await run_of(rig)
            await (await rig.workflow()).cancel()
            await in_a_new_run(rig, run)
    await starting
    await rig.released(machine)


async def test_a_pause_that_a_stuck_coordinator_has_not_seen_still_stops_a_drain(rig, monkeypatch):
    (machine,) = await rig.start()
    database, budget = await blocked_in_a_drain(rig, machine)
    async with between_evictions(rig):
        monkeypatch.setattr(Coordinator, "decide", broken)
        await rig.pause()
        await rig.api.call("DELETE", budget)
    remediation = await rig.workflow(machine)

    async def has_tried():
        return not database() or "stepWaits" in str(
            (await remediation.fetch_history()).events[told:]
        )

    told = len((await remediation.fetch_history()).events)
    await rig.until(has_tried)
    assert database()


@pytest.mark.parametrize("where", ["activity", "decision"])
async def test_a_step_that_keeps_raising_goes_to_a_person_and_frees_its_slot(
    rig, monkeypatch, where
):
    quickly = timedelta(milliseconds=1)
    retry = replace(commands.RETRY, initial_interval=quickly, maximum_interval=quickly)
    monkeypatch.setattr(commands, "RETRY", retry)
    monkeypatch.setattr(decide_node, "_GIVE_UP_AFTER", 0)
    unlucky, behind = await rig.start(2, budget={"maxHealConcurrency": 1})
    watch, evicted = KubernetesScheduler.watch_pods, steps.ON_RESULT[activities.DRAIN]

    def watch_pods(scheduler, node):
        return (broken if node == unlucky.name else watch)(scheduler, node)

    def on_result(run, asked, outcome):
        (broken if asked.target.node == unlucky.name else evicted)(run, asked, outcome)

    with monkeypatch.context() as bug:
        if where == "activity":
            bug.setattr(KubernetesScheduler, "watch_pods", watch_pods)
        else:
            bug.setitem(steps.ON_RESULT, activities.DRAIN, on_result)
        await rig.fire(alert(LOST, unlucky, ago=5), alert(LOST, behind))
        await rig.waits(unlucky, "a bug", phase="needs-person")
        await rig.released(behind)
        await rig.until(lambda: rig.panel.tickets(unlucky))
        assert unlucky.cordoned and not unlucky.reboots

    await rig.command("retry", unlucky)
    await rig.released(unlucky)


async def test_a_signal_that_cannot_be_read_blocks_no_other(rig):
    (machine,) = await rig.start()
    coordinator = await rig.workflow()
    for name, given in (("alerts", "typed by hand"), ("progress", {}), ("unknown", b"\xff")):
        await coordinator.signal(name, given)
    assert await coordinator.execute_update("command", "typed by hand") == []
    await rig.fire(alert(LOST, machine))
    await rig.released(machine)


async def test_one_cordon_that_raises_holds_up_no_other_node(rig, monkeypatch):
    unlucky, other = await rig.start(2)
    hold = KubernetesScheduler.hold

    def hold_or_raise(scheduler, cordon):
        return (broken if cordon.node == unlucky.name else hold)(scheduler, cordon)

    monkeypatch.setattr(KubernetesScheduler, "hold", hold_or_raise)
    await rig.fire(alert(LOST, unlucky), alert(LOST, other))
    await rig.released(other)
    await rig.waits(unlucky, "a bug")


async def test_a_remediation_that_cannot_even_give_up_ends_and_frees_its_slot(rig, monkeypatch):
    monkeypatch.setattr(decide_node, "_END_AFTER", 0)
    monkeypatch.setattr("nodeward.policies.coordinator.machine._CHECK_SLOTS_EVERY", 1)
    unlucky, behind = await rig.start(2, budget={"maxHealConcurrency": 1})
    show = decide_node.show_remediation

    def show_or_raise(state):
        return (broken if state.assignment.node == unlucky.name else show)(state)

    monkeypatch.setattr(decide_node, "show_remediation", show_or_raise)
    await rig.fire(alert(LOST, unlucky, ago=5), alert(LOST, behind))
    await rig.released(behind)
    await rig.waits(unlucky, phase="aborted")
    assert "a bug" in await (await rig.workflow(unlucky)).result()
    assert unlucky.cordoned and not unlucky.reboots
