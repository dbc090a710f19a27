"""A Redfish power cycle cuts the power once, and the power always comes back."""

import asyncio
import time
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest
from aiohttp import web

from nodeward.adapters.power import power_cuts, redfish
from nodeward.adapters.power.power_cuts import cut_at, keep_restoring, require_power
from nodeward.adapters.registry import Adapters
from nodeward.app import handover
from nodeward.errors import ServiceError
from nodeward.model.runbooks import Step

from .bmcs import BASEBOARD, VENDORS, Bmc, serving
from .rigs import WRONG_PASSWORD, in_doubt, not_sent, request

CYCLE = ["ForceOff", "On"]


@pytest.fixture
async def bmc(certificate, monkeypatch):
    for name in ("_LOOK_EVERY", "_STAY_OFF"):
        monkeypatch.setattr(redfish, name, 0)
    for name in ("_LOOK_EVERY", "_LEAVE_FOR", "_RETRY_AFTER"):
        monkeypatch.setattr(power_cuts, name, 0.002)
    async with serving(Bmc, certificate) as stand_in:
        yield stand_in


async def until(condition):
    async with asyncio.timeout(10):
        while not condition():
            await asyncio.sleep(0.002)


@asynccontextmanager
async def next_worker(bmc, **keys):
    task = asyncio.create_task(keep_restoring(bmc.driver(**keys), bmc.cluster.inventory))
    try:
        yield
    finally:
        task.cancel()


async def crash(bmc, when):
    """The worker dies as the BMC answers the first request after which `when` holds."""
    sending = asyncio.create_task(bmc.driver().send(request()))

    async def meddle(asked, handler):
        reply = await handler(asked)
        if when():
            bmc.meddler = None
            sending.cancel()
        return reply

    bmc.meddler = meddle
    await asyncio.wait([sending])
    assert sending.cancelled()


def fail(bmc, method, status, times):
    left = [status] * times

    async def meddle(asked, handler):
        if left and asked.method == method and bmc.resets:
            return web.Response(status=left.pop())
        return await handler(asked)

    bmc.meddler = meddle


@pytest.mark.parametrize("vendor", VENDORS)
async def test_with_no_extra_key_the_hosts_power_is_cut_once(bmc, vendor):
    bmc.be(vendor)
    await bmc.driver().send(request())
    assert (bmc.resets, bmc.cuts, bmc.power) == (CYCLE, 1, "On")
    assert (cut_at(bmc.cluster.node), bmc.logins) == (0, 0)
    assert not any(BASEBOARD in path for _, path in bmc.seen)


async def test_any_other_system_that_cannot_be_reset_is_passed_over(bmc):
    bmc.others = ["Accelerators"]
    await bmc.driver().send(request())
    assert bmc.resets == CYCLE


async def test_the_machine_stays_off_for_a_while(bmc, monkeypatch):
    monkeypatch.setattr(redfish, "_STAY_OFF", 60)
    await crash(bmc, lambda: len(bmc.seen) > 12)
    assert (bmc.resets, bmc.power) == (["ForceOff"], "Off")


async def test_a_warm_reset_never_stands_in_for_a_cut(bmc):
    bmc.offered = ["ForceOff", "ForceRestart"]
    assert "no way to cut the power" in await not_sent(bmc.driver())
    bmc.offered.append("PowerCycle")
    await bmc.driver().send(request())
    assert bmc.resets == ["PowerCycle"]


async def test_no_power_is_cut_unless_that_is_noted_first(bmc):
    bmc.cluster.failures["intent"] = [ServiceError("timed out")]
    await not_sent(bmc.driver(), passes=True)
    assert bmc.resets == []


async def test_a_refused_cut_leaves_the_intent_as_it_was(bmc):
    async def refuse(asked, handler):
        return web.Response(status=403) if asked.method == "POST" else await handler(asked)

    bmc.meddler, before = refuse, bmc.cluster.node.reboot_intent
    await not_sent(bmc.driver())
    assert bmc.cluster.node.reboot_intent == before


async def test_a_lost_answer_to_the_cut_is_followed_by_on(bmc):
    async def lose(asked, handler):
        reply = await handler(asked)
        if asked.method == "POST" and len(bmc.resets) == 1:
            asked.transport.abort()
        return reply

    bmc.meddler = lose
    await bmc.driver().send(request())
    assert (bmc.resets, bmc.power) == (CYCLE, "On")


@pytest.mark.parametrize(("method", "status"), [("POST", 400), ("POST", 500), ("GET", 503)])
async def test_a_bmc_that_is_busy_after_the_cut_is_asked_again(bmc, method, status):
    fail(bmc, method, status, times=2)
    await bmc.driver().send(request())
    assert (bmc.resets, bmc.power) == (CYCLE, "On")


async def test_an_on_that_outlasts_the_step_is_made_up_for(bmc):
    fail(bmc, "POST", 409, times=10_000)
    assert "after ForceOff" in await in_doubt(bmc.driver(timeout=0.5))
    assert "may be off" in await bmc.driver().trouble(request())
    bmc.meddler = None
    async with next_worker(bmc):
        await until(lambda: not cut_at(bmc.cluster.node))
    assert (bmc.resets, bmc.power) == (CYCLE, "On")


@pytest.mark.parametrize("requests", range(1, 5))
async def test_after_a_crash_at_any_request_the_power_comes_back(bmc, requests, monkeypatch):
    def is_time():
        posts = [n for n, (method, _) in enumerate(bmc.seen) if method == "POST"]
        return posts and len(bmc.seen) - posts[0] == requests

    await crash(bmc, is_time)
    if "On" in bmc.resets:
        monkeypatch.setattr(redfish, "_OFF_ACTS_WITHIN", 0)
    async with next_worker(bmc):
        await until(lambda: not cut_at(bmc.cluster.node))
    assert (bmc.resets.count("ForceOff"), bmc.cuts, bmc.power) == (1, 1, "On")


async def test_a_cut_that_takes_effect_late_is_waited_for_even_after_a_new_boot(bmc):
    bmc.lag = 6
    await crash(bmc, lambda: bmc.resets)
    bmc.cluster.change(boot_id="a slow reboot has just ended", ready=True)
    assert await bmc.driver().restore_power(bmc.cluster.node)
    assert (bmc.resets, bmc.power) == (CYCLE, "On")


async def test_a_machine_that_a_technician_has_switched_off_stays_off(bmc):
    await crash(bmc, lambda: bmc.power == "Off")
    behind = bmc.cluster.node
    await bmc.driver().restore_power(behind)
    bmc.power = "Off"
    for node in (bmc.cluster.node, behind):
        assert not await bmc.driver().restore_power(node)
    assert bmc.resets == CYCLE


async def test_a_node_that_is_ready_long_after_the_cut_needs_no_bmc(bmc):
    intent = replace(bmc.cluster.node.reboot_intent, cut_at=time.time() - 3600)
    bmc.cluster.change(reboot_intent=intent, boot_id="new", ready=True)
    await bmc.driver().restore_power(bmc.cluster.node)
    assert (cut_at(bmc.cluster.node), bmc.seen) == (0, [])


async def test_a_wrong_password_is_not_tried_for_ever(bmc, caplog):
    await crash(bmc, lambda: bmc.power == "Off")
    async with next_worker(bmc, password=WRONG_PASSWORD):
        await until(lambda: "Power it on by hand" in caplog.text)
    assert bmc.logins == 1


async def test_handover_restores_the_power_and_a_release_waits_for_it(bmc):
    await crash(bmc, lambda: bmc.power == "Off")
    with pytest.raises(ServiceError, match="power is back"):
        require_power(bmc.cluster.node)

    drivers = dict.fromkeys((Step.REBOOT, Step.POWER_CYCLE), bmc.driver())
    done, adapters = (
        handover.Handover(by="on-call", reason=""),
        Adapters("lab", bmc.cluster, None, drivers, None, None, {}),
    )
    await handover._undo(done, adapters, bmc.cluster.node)
    assert (done.undone, bmc.resets) == (["lab/gpu-1: powered it on again"], CYCLE)
    require_power(bmc.cluster.node)


async def test_a_session_is_used_where_needed_renewed_when_it_expires_and_ended(bmc):
    async def expire(asked, handler):
        if bmc.power == "Off" and bmc.logins == 1:
            bmc.sessions.clear()
        return await handler(asked)

    bmc.takes_basic, bmc.meddler = False, expire
    await bmc.driver().send(request())
    assert (bmc.resets, bmc.logins, bmc.sessions) == (CYCLE, 2, set())


async def test_a_session_is_ended_after_a_failure_too(bmc):
    bmc.takes_basic = False
    await not_sent(bmc.driver(), replace(request(), machine_id=""))
    assert (bmc.logins, bmc.sessions) == (1, set())


async def test_an_idrac_that_does_not_know_its_name_gets_a_hint(bmc):
    bmc.knows_its_name = False
    assert "ManualDNSEntry" in await not_sent(bmc.driver(), request(address="localhost"))
