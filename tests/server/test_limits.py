"""Storms are taken, floods are refused, and each refusal of a webhook can be seen."""

import asyncio
import json
import logging
import re
import resource
import socket
import ssl
import threading
import time
import tracemalloc
from collections import defaultdict
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import pytest
import yaml
from pydantic import TypeAdapter

from nodeward.config.connections import ReceiverTls
from nodeward.errors import BadRequestError
from nodeward.model.fields import Share, parse_duration
from nodeward.policies.spec.selectors import parse_selector
from nodeward.server import connections, limits, receiver
from nodeward.server.serving import Certificate, serve
from nodeward.views.status import status_of
from tests.builders import LOST, alert
from tests.config.test_policies import aliases
from tests.deploy.tools import ROOT
from tests.production.pki import Authority
from tests.rig import API_TOKEN, until
from tests.server.page.site import serving
from tests.server.receiving import OPERATOR, SENDER, WEBHOOK, Receiving, storm

MIB = 2**20


def signature():
    return {
        "X-Slack-Request-Timestamp": f"{time.time():.0f}",
        "X-Slack-Signature": "v0=" + "0" * 64,
    }


async def chunks(body, size=2**16):
    for at in range(0, len(body), size):
        yield body[at : at + size]


async def stalled(first=b""):
    yield first
    await asyncio.Event().wait()


async def test_a_storm_of_18_mib_is_stored_as_one_with_every_node_first():
    site = Receiving(1500)
    assert (await site.post(content=storm(1500))).json()["stored"] == 12_000
    assert len({one.node for one in site.alerts[:1500]}) == 1500
    assert [batch.more_to_come for batch in site.batches] == [True] * 23 + [False]


async def test_a_storm_is_never_held_whole():
    site = Receiving(200)
    await site.post(content=storm(1))
    tracemalloc.start()
    try:
        await site.post(content=storm(200))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 200 * 8 * 1000


async def test_a_storm_with_no_room_gets_through_in_several_tries(monkeypatch):
    monkeypatch.setattr(receiver, "_MOST_WAITING", 30)
    site, body = Receiving(10), b"".join([chunk async for chunk in storm(10)])
    assert [(await site.post(content=body)).status_code for _ in range(3)] == [503, 503, 200]
    assert len({one.key for one in site.alerts}) == len(site.alerts) == 80
    assert site.batches[0].more_to_come


async def test_of_several_storms_at_once_the_first_is_stored_whole(monkeypatch):
    monkeypatch.setattr(receiver, "_MOST_WAITING", 10)
    monkeypatch.setattr(receiver, "_BATCH", 2)
    site = Receiving()
    storms = [[alert(LOST, node="gpu-0", gpu=f"{s}-{n}") for n in range(10)] for s in range(3)]
    replies = await asyncio.gather(*(site.post(*storm) for storm in storms))
    assert sorted(reply.status_code for reply in replies) == [200, 503, 503]


@pytest.mark.parametrize("folder", ["nodeward/config/templates", "deploy/compose/alertmanager"])
async def test_the_shipped_route_splits_a_storm_that_no_retry_would_bring_whole(
    monkeypatch, folder
):
    monkeypatch.setattr(receiver, "_MOST_WAITING", 10)
    monkeypatch.setattr(receiver, "_MOST_REMEMBERED", 20)
    (route, *_) = yaml.safe_load((ROOT / folder / "alertmanager.yaml").read_text())["route"][
        "routes"
    ]
    site, groups = Receiving(), defaultdict(list)
    for number in range(32):
        # This receiver has one cluster, which also takes the alerts that name none.
        one = alert(LOST, node="gpu-0", gpu=str(number), cluster="lab" * (number % 2))
        groups[tuple(map(one["labels"].get, route["group_by"]))].append(one)
    for group in groups.values():
        assert 200 in [(await site.post(*group)).status_code for _ in range(9)]
    assert len({one.key for one in site.alerts}) == 32


def faults_then_a_resolve(faults):
    firing = [alert(LOST, node="gpu-0", gpu=str(number)) for number in range(faults)]
    return [*firing, alert(LOST, node="gpu-1") | {"status": "resolved"}]


async def test_a_resolve_is_taken_behind_more_faults_than_there_is_room_for(monkeypatch):
    monkeypatch.setattr(receiver, "_MOST_WAITING", 3)
    site = Receiving()
    assert (await site.post(*faults_then_a_resolve(8))).status_code == 503
    assert [one.firing for one in site.alerts] == [True, False, True, True]


@pytest.mark.parametrize(
    ("history", "taken"),
    [((8001, 0), ["gpu-1"]), ((0, 17 * MIB), ["gpu-1"]), ((9001, 0), []), ((0, 25 * MIB), [])],
)
async def test_a_history_too_long_for_faults_still_takes_resolves(monkeypatch, history, taken):
    monkeypatch.setattr(receiver, "_MEASURE_EVERY", 1)
    site = Receiving()
    site.history = history
    assert (await site.post(*faults_then_a_resolve(2))).status_code == 503
    assert [one.node for one in site.alerts] == taken


@pytest.mark.parametrize("size", [1, 7, 1500, MIB])
async def test_where_the_chunks_end_makes_no_difference(size):
    sent = [alert(LOST, node=f"gpu-{n}") | {"annotations": {"summary": "显卡 🔥"}} for n in (0, 1)]
    del sent[1]["status"]
    message = {
        "message": 'a "]} ' * 400,
        "alerts": sent,
        "truncatedAlerts": 120,
        "status": "firing",
    }
    body = json.dumps(message, ensure_ascii=False, indent=1).encode("utf-8-sig")
    site = Receiving()
    assert (await site.post(content=chunks(body, size))).json()["stored"] == 2
    assert [(one.firing, one.summary) for one in site.alerts] == [(True, "显卡 🔥")] * 2
    assert site.batches[0].truncated == 120


@pytest.mark.parametrize(
    ("start", "filler"),
    [
        ("[", "0,"),
        ('{"alerts": [', "0,"),
        ('{"alerts": [', "{},"),
        ('{"alerts": [', "["),
        ('{"alerts": [{"labels": [', "[],"),
        ('{"pad": [', "0,"),
        ('{"pad": "', "x"),
        ('{"pad": ', "1"),
        ("{", '"a":0,'),
        (json.dumps({"alerts": [alert(LOST, node="gpu-0")]}), "x"),
    ],
    ids=lambda text: text[:25],
)
async def test_16_mib_of_junk_is_refused_at_once_and_nothing_is_stored(start, filler):
    site, body = Receiving(), (start + filler * (16 * MIB // len(filler))).encode()
    began = time.process_time()
    assert (await site.post(content=chunks(body))).status_code == 400
    assert time.process_time() - began < 1 and not site.alerts


async def test_each_refusal_is_counted_logged_and_shown_for_a_while(caplog):
    site = Receiving()
    for _ in range(3):
        await site.http.post(WEBHOOK)
    await site.post(content="{")
    await site.http.post(WEBHOOK, headers=SENDER | {"Content-Length": str(2**31)})
    await site.http.post("/webhooks/slack")
    site.is_down = True
    await site.post(alert(LOST, node="gpu-0"))
    await asyncio.sleep(0)
    site.is_down = False
    await site.post(alert(LOST, node="gpu-0"))

    metrics = (await site.http.get("/metrics")).text
    counts = re.findall(r'refused_total\{code="(\d+)",sender="(\w+)"\} ([1-9])', metrics)
    assert sorted(map(" ".join, counts)) == [
        "400 alertmanager 1",
        "401 alertmanager 3",
        "401 slack 1",
        "413 alertmanager 1",
        "503 alertmanager 1",
    ]
    assert sum(r.levelno == logging.WARNING and "was refused" in r.msg for r in caplog.records) == 5
    now = time.time()
    shown = status_of(site.state(now), now).warnings
    assert sorted(line.split()[5] for line in shown) == ["400", "401", "413", "503"]
    assert "webhookToken" in " ".join(shown)
    assert not status_of(site.state(now), now + 3601).warnings


async def test_a_webhook_needs_no_thread_so_hung_queries_cannot_delay_it():
    site, answered = Receiving(), threading.Event()
    hung = [asyncio.create_task(asyncio.to_thread(answered.wait)) for _ in range(40)]
    try:
        await asyncio.sleep(0)
        async with asyncio.timeout(5):
            assert (await site.post(alert(LOST, node="gpu-0"))).json()["stored"] == 1
    finally:
        answered.set()
        await asyncio.gather(*hung)


@pytest.mark.parametrize("path", [WEBHOOK, "/api/v1/commands", "/api/v1/pause", "/webhooks/slack"])
async def test_credentials_are_checked_before_the_body_is_waited_for(path):
    assert (await Receiving().http.post(path, content=stalled())).status_code == 401


@pytest.mark.parametrize("path", ["/api/v1/commands", "/session", "/webhooks/slack"])
@pytest.mark.parametrize("send", [bytes, chunks])
async def test_a_small_route_takes_no_large_body(path, send):
    reply = await Receiving().http.post(
        path, content=send(b" " * (MIB + 1)), headers=OPERATOR | signature()
    )
    assert reply.status_code == 413


@pytest.mark.parametrize("path", ["/api/v1/commands", "/api/v1/rollouts/start"])
async def test_a_request_that_names_every_node_of_a_cluster_is_read(path):
    names = [f"ip-10-0-0-1.eu-central-1.compute.internal-{n}" for n in range(20_000)]
    reply = await Receiving().http.post(path, json={"nodes": names}, headers=OPERATOR)
    assert (reply.status_code, "larger" in reply.text) == (400, False)


async def test_a_stalled_webhook_ends_and_what_came_is_stored(monkeypatch):
    monkeypatch.setattr(limits, "_LONGEST_STALL", 0.05)
    site, begun = Receiving(), f'{{"alerts": [{json.dumps(alert(LOST, node="gpu-0"))},{" " * 2000}'
    assert (await site.post(content=stalled(begun.encode()))).status_code == 503
    assert len(site.alerts) == 1


async def test_strangers_fill_only_their_own_lane():
    site, body = Receiving(), b"x" * 500_000

    def click():
        return site.http.post("/webhooks/slack", content=stalled(body), headers=signature())

    flood = [asyncio.create_task(click()) for _ in range(80)]
    refused, waiting = await asyncio.wait(flood, return_when=asyncio.FIRST_COMPLETED)
    try:
        assert "Too many requests" in refused.pop().result().text
        assert (await site.post(alert(LOST, node="gpu-0"))).status_code == 200
        assert (await site.http.get("/api/v1/fleet", headers=OPERATOR)).status_code == 200
    finally:
        for task in waiting:
            task.cancel()
        await asyncio.wait(flood)


@pytest.mark.parametrize("key", ["node", "fault", "approval", "incident"])
@pytest.mark.parametrize("odd", ["a\x1b[2J", "a" * 2000, "\ud83d"], ids=len)
async def test_an_id_in_a_command_is_short_and_printable(key, odd):
    body = json.dumps({"verb": "approve", "node": "gpu-0", "approval": "a1", key: odd})
    headers = OPERATOR | {"Content-Type": "application/json"}
    reply = await Receiving().http.post("/api/v1/commands", content=body, headers=headers)
    assert reply.status_code == 400


async def connect(stack, port, path="", headers=None, size=0, body=b""):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    stack.callback(lambda: writer.transport.abort())  # noqa: PLW0108 - keeps the writer alive
    if path:
        lines = [f"{name}: {value}\r\n" for name, value in (headers or {}).items()]
        head = f"POST {path} HTTP/1.1\r\nHost: a\r\nContent-Length: {size}\r\n{''.join(lines)}\r\n"
        writer.write(head.encode() + body)
    return reader


async def is_dropped(reader):
    with suppress(ConnectionError):
        await reader.read()
    return True


async def test_the_oldest_stranger_makes_room_and_a_sender_keeps_its_connection(monkeypatch):
    monkeypatch.setattr(connections, "MOST_STRANGERS", 3)
    body = b'{"alerts": []}'
    async with serving(Receiving().app) as url, asyncio.timeout(5):
        with ExitStack() as stack:
            port = int(url.rpartition(":")[2])
            sender = await connect(stack, port, WEBHOOK, SENDER, len(body), body)
            assert b" 200 " in await sender.readuntil(b"}")
            strangers = [await connect(stack, port) for _ in range(4)]
            assert await is_dropped(strangers[0])
            assert not sender.at_eof() and not strangers[1].at_eof()

            monkeypatch.setattr(connections, "_FIRST_REQUEST_WITHIN", 0.01)
            assert await is_dropped(await connect(stack, port))


async def test_handshakes_that_never_end_make_room_too(monkeypatch, tmp_path):
    monkeypatch.setattr(connections, "MOST_STRANGERS", 3)
    ca = Authority(tmp_path)
    certificate = Certificate(ReceiverTls.model_validate(ca.issue("server")))
    with socket.create_server(("127.0.0.1", 0)) as listener, ExitStack() as stack:
        server = asyncio.create_task(serve(Receiving().app, listener, certificate))
        port, trusted = listener.getsockname()[1], ssl.create_default_context(cafile=ca.file)
        try:
            async with (
                asyncio.timeout(5),
                httpx.AsyncClient(verify=trusted, trust_env=False) as http,
            ):
                strangers = [await connect(stack, port) for _ in range(4)]
                assert await is_dropped(strangers[0])
                url = f"https://127.0.0.1:{port}{WEBHOOK}"
                assert (await http.post(url, json={"alerts": []}, headers=SENDER)).is_success
        finally:
            server.cancel()
            await asyncio.wait([server])


@pytest.mark.slow
async def test_the_engine_lives_through_floods_in_512_mb(rig, slack):
    config = {"slack": slack.settings}
    (machine,) = await rig.prepare(config=config, rule={"enableHealing": False})
    pid = (await rig.spawn())._popen.pid
    resource.prlimit(pid, resource.RLIMIT_DATA, (512_000_000, 512_000_000))
    sender = {"Authorization": f"Bearer {rig.lab.webhook_token}"}
    operator = {"Authorization": f"Bearer {API_TOKEN}"}
    zeros = b'{"alerts": [' + b"0," * 8 * MIB

    with ExitStack() as stack:
        for path, headers, size, body in [
            ("/webhooks/slack", signature(), 500_001, zeros[:500_000]),
            ("/webhooks/slack", signature(), 16 * MIB, zeros[:MIB]),
            ("/session", {}, 16_001, zeros[:16_000]),
            ("/api/v1/commands", {}, 16 * MIB, zeros[:MIB]),
            (WEBHOOK, {}, 16 * MIB, zeros[:MIB]),
        ]:
            for _ in range(150):
                await connect(stack, rig.port, path, headers, size, body)
        await rig.fire(alert(LOST, machine))
        await rig.waits(machine, phase="reported")

    for path, headers, code in [
        (WEBHOOK, sender, 400),
        ("/api/v1/commands", operator, 413),
        ("/session", {}, 413),
    ]:
        with ExitStack() as stack:
            began = time.monotonic()
            reply = await connect(stack, rig.port, path, headers, len(zeros), zeros)
            assert f" {code} ".encode() in await reply.readline()
            assert time.monotonic() - began < 1

    wide = '{"pad": "🔥'.encode() + b"x" * 9 * MIB
    replies = await asyncio.gather(*(rig.post(content=chunks(wide)) for _ in range(20)))
    assert {reply.status_code for reply in replies} <= {400, 503}
    assert (await rig.post(content=storm(10_000))).json()["unmatched"] == 80_000

    async def policy_is_refused():
        return "aliases written out" in " ".join((await rig.status())["warnings"])

    (rig.folder / "policy.yaml").write_text(aliases("x", "[%s]"))
    await until(policy_is_refused)
    peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    assert int(peak[1]) * 1024 < 512_000_000


@pytest.mark.parametrize(
    ("read", "cause"),
    [
        (parse_duration, "not a duration"),
        (TypeAdapter(Share).validate_python, "neither a count"),
        (parse_selector, "not a label selector"),
    ],
)
def test_a_long_value_does_not_push_the_cause_out_of_its_refusal(read, cause):
    with pytest.raises((ValueError, BadRequestError)) as refusal:
        read("?" * 4000)
    assert cause in str(refusal.value)[:300]
