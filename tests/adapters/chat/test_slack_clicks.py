"""Clicks over signed HTTP and over Socket Mode."""

import asyncio
import hmac
import json
import logging
import time
from contextlib import asynccontextmanager
from urllib.parse import urlencode

import pytest
from aiohttp import web

from nodeward.adapters.chat.base import ForgedError
from nodeward.errors import BadRequestError
from nodeward.lab.slack import slack_stand_in
from nodeward.views.chat import Click
from tests.adapters.chat.slack_kit import CARD, always, chat_for, serving, until


@pytest.fixture
async def slack():
    async with slack_stand_in() as slack:
        yield slack


LEAST = {
    "user": {"id": "U0A", "username": "a"},
    "channel": {"id": "C0OPS"},
    "container": {"message_ts": "1.5"},
    "actions": [{"action_id": "deny", "value": "v"}, {"action_id": "open"}],
}


def form(payload):
    return urlencode({"payload": json.dumps(payload)}).encode()


def signed(body, secret, age=0):
    at = str(int(time.time() - age))
    digest = hmac.new(secret.encode(), f"v0:{at}:".encode() + body, "sha256").hexdigest()
    return {"x-slack-request-timestamp": at, "x-slack-signature": f"v0={digest}"}


@asynccontextmanager
async def listening(chat, on_click):
    task = asyncio.create_task(chat.listen(on_click))
    try:
        yield
        assert not task.done()
    finally:
        task.cancel()
        await asyncio.wait([task])
    assert task.cancelled()


async def test_a_signed_click_arrives_over_http(slack):
    chat, heard = chat_for(slack.settings), []

    async def route(request):
        heard.extend(chat.read_callback(await request.read(), request.headers))
        return web.Response()

    thread = await chat.post(CARD, "t")
    async with serving(route) as url:
        assert await slack.click(slack.threads[0], "approve", url=url) == 200
    assert heard == [Click("approve", "lab/gpu-1/7", "U0ONCALL", "oncall", "C0OPS", thread)]


async def test_a_bare_payload_will_do_and_other_kinds_are_ignored(slack):
    def read(payload):
        body = form(payload)
        return chat_for(slack.settings).read_callback(body, signed(body, slack.signing_secret, 280))

    assert read(LEAST) == [Click("deny", "v", "U0A", "a", "C0OPS", "1.5")]
    assert read(LEAST | {"type": "view_submission"}) == []


async def test_a_callback_that_slack_did_not_just_sign_is_forged(slack):
    body, secret = form(LEAST), slack.signing_secret
    good = signed(body, secret)
    for sent, headers in [
        (body, {}),
        (body, signed(body, "wrong")),
        (body, signed(body, secret, age=310)),
        (body, signed(body, secret, age=-310)),
        (body + b"&a=1", good),
        (b"\xff\xfe", good),
        (body, good | {"x-slack-signature": "v0=é\udcff"}),
        *((body, good | {"x-slack-request-timestamp": at}) for at in ("", "nan", "9" * 400)),
    ]:
        with pytest.raises(ForgedError):
            chat_for(slack.settings).read_callback(sent, headers)
    with pytest.raises(ForgedError, match=r"no slack\.signingSecret"):
        chat_for(slack.socket_settings).read_callback(body, signed(body, ""))


async def test_a_signed_callback_that_makes_no_sense_is_a_bad_request(slack):
    for body in [
        b"",
        b"payload={",
        b"payload=" + b"[" * 100_000,
        form([]),
        form(LEAST | {"user": {"id": ""}}),
        form(LEAST | {"actions": [{"action_id": "deny", "value": 7}]}),
    ]:
        with pytest.raises(BadRequestError):
            chat_for(slack.settings).read_callback(body, signed(body, slack.signing_secret))


async def test_socket_mode_outlasts_an_outage_and_reconnects_and_leaves_nothing(slack, caplog):
    caplog.set_level(logging.DEBUG)
    chat, heard = chat_for(slack.socket_settings), []
    thread = await chat.post(CARD, "t")
    tasks, slack.is_down = asyncio.all_tasks(), True
    async with listening(chat, heard.append):
        await until(lambda: slack.calls.count("apps.connections.open") >= 2)
        slack.is_down = False
        assert await slack.click(slack.threads[0], "approve") == 200
        for warn in (True, False):
            await slack.force_reconnect(warn=warn)
            await slack.click(slack.threads[0].buttons["deny"])
        await until(lambda: len(heard) == 3 and len(slack.sockets) == 1)
    await until(lambda: not slack.sockets and asyncio.all_tasks() <= tasks)
    assert [(c.action, c.thread) for c in heard] == [("approve", thread)] + [("deny", thread)] * 2
    assert caplog.text.count("are not being received") == 1
    assert not any(word in caplog.text for word in ("ticket=", slack.app_token, slack.bot_token))


async def test_a_connection_that_dies_without_a_word_is_replaced(slack):
    chat, heard = chat_for(slack.socket_settings, ping=0.1), []
    async with listening(chat, heard.append):
        await until(lambda: slack.sockets)
        (dead,) = slack.sockets
        dead._req.transport.abort()
        await until(lambda: slack.sockets and dead not in slack.sockets)
        await slack.send_envelope("interactive", LEAST)
        await until(lambda: heard)


async def test_every_envelope_is_acknowledged_whatever_becomes_of_it(slack, caplog):
    heard = []

    def on_click(click):
        heard.append(click)
        raise RuntimeError

    async with listening(chat_for(slack.socket_settings), on_click):
        await slack.send_envelope("events_api", LEAST)
        await slack.send_envelope("interactive", {"type": "block_actions"})
        for _ in range(2):
            await slack.send_envelope("interactive", LEAST)
        await until(lambda: caplog.text.count("A click from Slack was lost") == 2)
    assert len(heard) == 2


async def test_a_socket_address_that_fails_is_given_up_and_never_logged(slack, caplog):
    caplog.set_level(logging.DEBUG)
    answer = json.dumps({"ok": True, "url": f"ws://{slack.address}/link?ticket=spent"})
    async with serving(always(text=answer)) as url:
        chat = chat_for(slack.socket_settings | {"apiUrl": url}, timeout=0.1)
        async with listening(chat, print):
            await until(lambda: "Cannot connect to Slack's Socket Mode" in caplog.text)
    assert "spent" not in caplog.text


async def test_with_no_app_token_listening_calls_nobody_and_never_returns(slack):
    async with listening(chat_for(slack.settings), print):
        await asyncio.sleep(0.02)
    assert not slack.calls
