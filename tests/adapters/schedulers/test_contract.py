"""What every scheduler promises the engine."""

import asyncio
import itertools
import time
from dataclasses import replace

from nodeward.adapters.power.base import RebootRequest
from nodeward.adapters.temporal.connection import connect
from nodeward.errors import ServiceError
from nodeward.model.actions import ActionIntent
from nodeward.model.nodes import GPU, RebootIntent
from nodeward.model.runbooks import Step
from tests.builders import ECC, LOST
from tests.rig import until

WRITES = {"PATCH", "update", "-mattr", "-dattr", "qmod", "flock", "rmadmin"}


async def release(scheduler, name):
    while (node := await scheduler.read(name)).hold and not await scheduler.release(node):
        continue


async def test_a_hold_outlives_the_worker_and_comes_back_when_it_is_lifted(site):
    adapters = await site.connect()
    scheduler = adapters.scheduler
    assert await scheduler.check([Step.DRAIN]) + await adapters.drivers[Step.REBOOT].check() == []
    order = await site.order(scheduler)
    assert (await scheduler.hold(replace(order, uid="another"))).hold is None
    assert (await scheduler.hold(replace(order, mark_only=True))).hold is None
    assert not await site.is_closed()

    first = await scheduler.hold(order)
    assert first.was_open and await site.is_closed()
    assert first.hold.boot_id and first.hold.gpus.resources[GPU] >= 2
    assert await scheduler.hold(order) == replace(first, was_open=False)
    seen = await scheduler.read(site.name)
    worse = replace(order, faults=[ECC], again=first.hold, mark_only=True)
    hold = (await scheduler.hold(worse)).hold
    assert hold == replace(first.hold, faults=[LOST, ECC])
    assert not await scheduler.release(seen)

    other = (await site.connect()).scheduler
    listed = other.inventory.nodes[site.name]
    assert (listed.hold, listed.cordoned, listed.boot_id) == (hold, True, hold.boot_id)
    assert listed.labels == seen.labels

    await site.open_by_hand()
    await until(lambda: not other.inventory.nodes[site.name].cordoned)
    again = await other.hold(replace(order, again=hold, take_over=True))
    assert again.was_open and again.hold == hold and await site.is_closed()

    await release(other, site.name)
    assert not await site.is_closed()
    await until(lambda: not scheduler.inventory.nodes[site.name].hold)
    assert hold.since - 1 < scheduler.inventory.nodes[site.name].released_at <= time.time()


async def test_somebody_elses_cordon_is_left_alone_and_outlives_a_takeover(site):
    scheduler = (await site.connect()).scheduler
    await site.close_by_hand()
    order = await site.order(scheduler)
    assert (await scheduler.hold(order)).hold is None
    assert (await scheduler.read(site.name)).hold is None

    taken = await scheduler.hold(replace(order, take_over=True))
    assert taken.hold.foreign_cordon and not taken.was_open
    assert not (await scheduler.read(site.name)).hands_off
    await release(scheduler, site.name)
    assert await site.is_closed() and (await scheduler.read(site.name)).cordoned


async def test_a_drain_moves_what_it_may_and_names_what_it_may_not(site):
    scheduler = (await site.connect()).scheduler
    movable, stubborn = await site.start_job(), await site.start_job(stubborn=True)
    await scheduler.hold(await site.order(scheduler))

    async with scheduler.watch_pods(site.name) as watch:

        async def left(*names):
            await watch.changed(within=0.2)
            return {pod.name for pod in watch.pods if pod.must_leave} == {*names}

        pods = {pod.name: pod for pod in watch.pods}
        assert {name: pod.gpus for name, pod in pods.items()} == {movable: 1, stubborn: 1}
        if not site.requeues:
            await site.end(movable)
        assert [await scheduler.evict(pods[movable]) for _ in range(2)] == ["", ""]
        assert stubborn in await scheduler.evict(pods[stubborn])
        await until(lambda: left(stubborn))
        assert await site.jobs() == [stubborn]

        assert [await scheduler.delete(pods[stubborn]) for _ in range(2)] == ["", ""]
        await until(left)
    assert not await site.jobs() and await site.is_closed()


async def test_one_worker_gets_to_reboot_and_only_a_boot_proves_it(site, temporal):
    client = await connect(temporal.settings)
    adapters = await site.connect(client)
    scheduler, driver = adapters.scheduler, adapters.drivers[Step.REBOOT]
    other = (await site.connect(client)).scheduler
    hold = (await scheduler.hold(await site.order(scheduler))).hold

    async def both_write():
        node = await scheduler.read(site.name)
        intents = [RebootIntent(hold.incident, 0, 0, node.boot_id, time.time() + n) for n in (0, 1)]
        won = await asyncio.gather(*map(lambda s, i: s.record_reboot(node, i), workers, intents))
        return list(itertools.compress(intents, won))

    workers = scheduler, other
    (intent,) = await until(both_write)
    before = await other.read(site.name)
    assert (before.reboot_intent, before.boot_id) == (intent, hold.boot_id)

    now = time.time()
    acted = [ActionIntent(n * 40, int(now * 1000), now, now + 60, hold.boot_id) for n in "abc"]
    while not await scheduler.record_actions(await scheduler.read(site.name), acted):
        pass
    again = replace(await site.order(scheduler), faults=["AnotherFault"], again=hold)
    await scheduler.hold(again)
    before = await other.read(site.name)
    assert (before.action_intents(hold.incident), before.reboot_intent) == (acted, intent)
    hold = before.hold

    await driver.send(RebootRequest(site.name, before.boot_id, time.time() + 60, uid=before.uid))
    nodes = other.inventory.nodes
    await until(lambda: nodes[site.name].boot_id not in ("", before.boot_id))
    await until(lambda: nodes[site.name].ready)
    await driver.withdraw(site.name)
    assert len(site.machine.reboots) == 1 and await site.is_closed()
    after = (await site.connect()).scheduler.inventory.nodes[site.name]
    assert (after.boot_id, after.reboot_intent) == (nodes[site.name].boot_id, intent)
    assert after.cordoned and after.usable_gpus == hold.gpus.resources and not after.hands_off

    async def is_trusted():
        return await other.inspect(site.name) is None

    await until(is_trusted)
    await release(scheduler, site.name)
    assert not await site.is_closed()
    assert (await scheduler.read(site.name)).reboot_intent is None


async def test_each_step_survives_losing_the_reply_to_any_write(site, monkeypatch):
    scheduler = (await site.connect(follow=False)).scheduler
    order = await site.order(scheduler)
    link, method = (
        (scheduler.api, "call") if hasattr(scheduler, "api") else (scheduler.shell, "run")
    )
    real, calls_left = getattr(link, method), [-1]

    async def lossy(*arguments, **more):
        reply = await real(*arguments, **more)
        if WRITES.intersection(map(str, arguments)):
            calls_left[0] -= 1
            if calls_left[0] == 0:
                raise ServiceError("the reply was lost")
        return reply

    async def with_retry(step, lost):
        """Whether the step got as far as that write."""
        calls_left[0] = lost
        try:
            await step()
        except ServiceError:
            await step()
        reached, calls_left[0] = calls_left[0] <= 0, -1
        return reached

    async def record():
        while not await scheduler.record_reboot(await scheduler.read(site.name), intent):
            continue

    monkeypatch.setattr(link, method, lossy)
    intent = RebootIntent(order.incident, 0, 0, "boot", 1.0)
    for lost in itertools.count(1):
        reached = [await with_retry(lambda: scheduler.hold(order), lost)]
        reached.append(await with_retry(record, lost))
        node = await scheduler.read(site.name)
        assert await site.is_closed() and not node.stays_cordoned and node.reboot_intent == intent
        reached.append(await with_retry(lambda: release(scheduler, site.name), lost))
        node = await scheduler.read(site.name)
        assert not (await site.is_closed() or node.hold or node.reboot_intent)
        if not any(reached):
            break
    assert lost > 1
