"""The gauges and the log, when much is wrong."""

import asyncio
import json
import time
from datetime import timedelta
from types import SimpleNamespace

import pytest
from pydantic_core import to_json

from nodeward.adapters.temporal import workflows
from nodeward.adapters.temporal.connection import connect
from nodeward.errors import ServiceError
from nodeward.server import gauges
from nodeward.views.board import Board
from nodeward.views.summary import summarise
from tests.builders import HOT
from tests.policies.coordinator.world import World
from tests.policies.test_fleet import Fleet
from tests.production.pki import grpc_proxy
from tests.rig import until


def readings(collector, name):
    (family,) = (f for f in collector.collect() if f.name == f"nodeward_{name}")
    return {tuple(s.labels.values())[1:]: s.value for s in family.samples if s.value}


async def scraped(world):
    async def summary():
        return summarise(Board(world.state), world.now)

    collector = gauges.Gauges({"lab": SimpleNamespace(summary=summary)})
    await collector.refresh()
    return collector


@pytest.mark.slow
async def test_a_storm_of_10_000_is_a_small_answer():
    world = World(10_000, breaker={"maxFaulted": "30%"})
    world.fire(*world.nodes)
    began = time.process_time()
    size = len(to_json(summarise(Board(world.state), world.now)))
    took = time.process_time() - began
    assert size < 4000 and took < 0.5

    collector = await scraped(world)
    assert sum(readings(collector, "incidents").values()) == 10_000
    assert readings(collector, "breaker_tripped") == {("gpu",): 1}


async def test_the_gauges_agree_with_the_status():
    world = World(budget={"maxHealConcurrency": 1}, rules={HOT: {"enableCheck": False}})
    world.add("stray", pool="none")
    world.fire("n0", "n1", "stray")
    world.fire("n2", fault=HOT)
    world.pause()
    world.now += 600

    collector = await scraped(world)
    shown = world.status().incidents
    assert sum(readings(collector, "incidents").values()) == len(shown) == 3
    assert {*readings(collector, "incidents")} == {(i.pool or "", i.phase) for i in shown}
    assert {*readings(collector, "incident_idle_seconds").values()} == {600}
    assert readings(collector, "paused") == {("gpu",): 1}
    assert readings(collector, "breaker_tripped") == {}
    assert readings(collector, "budget_used")["gpu", "maxUnavailable"] == 2
    assert readings(collector, "budget_limit")["gpu", "maxHealConcurrency"] == 1


async def test_each_cluster_shows_what_it_uses_of_the_fleets_limits():
    fleet = Fleet(maxHealConcurrency=3)
    fleet.wait(60)
    fleet.a.fire("n0", "n1")
    fleet.b.fire("n0", "n1")
    for member, used in ((fleet.a, 2), (fleet.b, 1)):
        collector = await scraped(member)
        assert readings(collector, "fleet_budget_used") == {("maxHealConcurrency",): used}
        assert readings(collector, "fleet_budget_limit") == {("maxHealConcurrency",): 3}


async def test_scrapes_share_one_question_and_do_not_wait_for_its_answer(monkeypatch):
    monkeypatch.setattr(gauges, "_WAIT_FOR", 0.05)
    monkeypatch.setattr(gauges, "_ASK_EVERY", 0)
    world, questions = World(), []

    async def summary():
        questions.append(asyncio.get_running_loop().create_future())
        return await questions[-1]

    collector = gauges.Gauges({"lab": SimpleNamespace(summary=summary)})
    await asyncio.gather(*(collector.refresh() for _ in range(20)))
    assert (len(questions), readings(collector, "coordinator_up")) == (1, {})
    questions[-1].set_result(summarise(Board(world.state), world.now))
    await collector.refresh()
    await collector.refresh()
    assert (len(questions), readings(collector, "coordinator_up")) == (2, {(): 1})

    questions[-1].set_exception(ServiceError("no worker"))
    await collector.refresh()
    left = [(s.name, s.value) for family in collector.collect() for s in family.samples]
    assert left == [("nodeward_coordinator_up", 0)]


async def test_a_worker_that_has_gone_is_missed(rig, monkeypatch):
    await rig.start()
    client = await connect(rig.temporal.settings)
    collector = gauges.Gauges({rig.name: workflows.Workflows(client, rig.name)})

    async def is_up(expected):
        await collector.refresh()
        return bool(readings(collector, "coordinator_up")) == expected

    await until(lambda: is_up(True))
    await rig.stop()
    monkeypatch.setattr(workflows, "_ANSWER_TIMEOUT", timedelta(seconds=0.5))
    await until(lambda: is_up(False))


@pytest.mark.slow
async def test_when_temporal_goes_a_scrape_still_ends_and_the_whole_log_is_json(rig, ca):
    async def is_up():
        reply = await rig.http.get(f"{rig.url}/metrics")
        return f'nodeward_coordinator_up{{cluster="{rig.name}"}} 1.0' in reply.text

    def lines():
        return [json.loads(line) for line in engine.log.read_text().split("\n")[:-1]]

    async with grpc_proxy(rig.temporal.settings.address, ca.issue("server")) as (address, _):
        temporal = {"address": address, "tls": {"caFile": ca.file}}
        await rig.start(config={"temporal": temporal, "logFormat": "json"}, process=True)
        (engine,) = rig.processes
        await until(is_up)
    _, writer = await asyncio.open_connection("127.0.0.1", rig.port)
    writer.write(b"this is not HTTP\r\n\r\n")
    second = asyncio.create_task(rig.cli("serve", status=1))

    async def has_to_wait():
        return (await rig.http.get(f"{rig.url}/metrics")).elapsed.total_seconds() // 1

    assert await until(has_to_wait) < 5
    await until(lambda: any(line["message"].startswith("[sdk_core") for line in lines()))
    writer.close()
    assert "uvicorn.error" in {line["logger"] for line in lines()}
    assert "already in use" in json.loads(await second)["message"]
