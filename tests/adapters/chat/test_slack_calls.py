"""Lost answers, rates, refusals and approvers."""

import asyncio
import json
import time
import traceback

import pytest

from nodeward.adapters.chat.base import MessageGoneError
from nodeward.errors import ServiceError, ThrottledError
from nodeward.lab.slack import slack_stand_in
from tests.adapters.chat.slack_kit import CARD, CLICK, always, chat_for, serving


@pytest.fixture
async def slack():
    async with slack_stand_in() as slack:
        yield slack


async def test_a_post_whose_answer_was_lost_is_found_pages_back(slack):
    chat, began = chat_for(slack.settings), time.time()
    slack.page_size = 2
    slack.lose_next_reply()
    with pytest.raises(ServiceError, match="does not answer"):
        await chat.post(CARD, "lost")
    others = [await chat.post(CARD, f"other-{n}") for n in range(4)]
    await chat.reply(others[0], "Broadcast.", "lost", call=True)
    # Our clock may be ahead of Slack's.
    assert await chat.post(CARD, "lost", began + 30) == slack.threads[0].ts
    assert len(slack.threads) == 5
    assert await chat.post(CARD, "never sent", began) == slack.threads[5].ts


async def test_a_reply_whose_answer_was_lost_is_not_posted_twice(slack):
    chat, began = chat_for(slack.settings), time.time()
    slack.page_size = 1
    thread = await chat.post(CARD, "t")
    await chat.reply(thread, "First.", "t", began)
    slack.lose_next_reply()
    with pytest.raises(ServiceError):
        await chat.reply(thread, "Second.", "2")
    await chat.reply(thread, "Second.", "2", began)
    assert [reply.text for reply in slack.threads[0].replies] == ["First.", "Second."]


async def test_a_history_that_is_forbidden_stops_no_post_but_a_busy_one_does(slack, caplog):
    chat = chat_for(slack.settings)
    slack.scopes.remove("channels:history")
    await chat.post(CARD, "1", time.time())
    assert "may appear twice" in caplog.text
    slack.throttle(30, "conversations.history")
    with pytest.raises(ThrottledError):
        await chat.post(CARD, "2", time.time())
    assert len(slack.threads) == 1


async def test_a_throttled_method_is_left_alone_until_its_time(slack, monkeypatch):
    chat = chat_for(slack.settings)
    thread = await chat.post(CARD, "t")
    slack.throttle(30)
    for _ in range(3):
        with pytest.raises(ThrottledError) as raised:
            await chat.reply(thread, "Drained.", "r")
        assert 25 < raised.value.retry_after <= 30
    await chat.update(thread, CARD, "t")
    assert slack.calls == ["chat.postMessage", "chat.postMessage", "chat.update"]

    class Later:
        monotonic = staticmethod(lambda: time.monotonic() + 30)

    monkeypatch.setattr("nodeward.adapters.chat.slack.api.time", Later)
    slack.throttle(0)
    await chat.reply(thread, "Drained.", "r")
    assert len(slack.threads[0].replies) == 1


async def test_posts_are_spaced_after_a_burst(slack):
    chat, began = chat_for(slack.settings, post_gap=0.03), time.time()
    await asyncio.gather(*(chat.post(CARD, str(n)) for n in range(8)))
    assert float(slack.threads[-1].ts) - began >= 5 * 0.03


async def test_a_storm_is_handed_back_before_slack_has_to_refuse_it(slack):
    slack.posts_per_second = 0.1
    paced, unpaced = chat_for(slack.settings, post_gap=10), chat_for(slack.settings)
    results = await asyncio.gather(
        *(paced.post(CARD, "t") for _ in range(9)), return_exceptions=True
    )
    assert [type(result) for result in results] == [str] * 3 + [ThrottledError] * 6
    assert not slack.refusals
    await asyncio.gather(*(unpaced.post(CARD, "t") for _ in range(3)), return_exceptions=True)
    assert slack.refusals == ["chat.postMessage: ratelimited"]


async def test_a_deleted_thread_is_reported_as_gone(slack):
    chat = chat_for(slack.settings)
    thread = await chat.post(CARD, "t")
    slack.threads.clear()
    with pytest.raises(MessageGoneError):
        await chat.update(thread, CARD, "t")
    for unsure_since in (0, time.time()):
        with pytest.raises(MessageGoneError):
            await chat.reply(thread, "Drained.", "r", unsure_since)


@pytest.mark.parametrize(
    ("state", "advice"),
    [
        ({"is_invited": False}, "invite the bot to C0OPS"),
        ({"is_invited": False, "is_private": True}, "check the ID C0OPS"),
        ({"is_archived": True}, "Unarchive it"),
        ({"bot_token": "xoxb-new"}, "slack.botToken is wrong"),
        ({"scopes": {"channels:read"}}, "lacks the scope chat:write"),
        ({"is_down": True}, "with 503"),
    ],
)
async def test_a_post_and_the_check_both_say_what_to_fix(slack, state, advice):
    chat = chat_for(slack.settings)
    vars(slack).update(state)
    with pytest.raises(ServiceError, match=advice):
        await chat.post(CARD, "t")
    (problem,) = await chat.check()
    assert advice in problem


async def test_the_check_covers_groups_and_the_app_token_and_posts_nothing(slack):
    chat = chat_for(slack.socket_settings | {"approvers": ["S0A", "S0B"]})
    slack.groups = {"S0A": ["U0A"], "S0B": ["U0B"]}
    assert await chat.check() == []
    slack.groups, slack.app_token = {"S0A": []}, "xapp-new"
    empty, unknown, token = await chat.check()
    assert empty == "user group S0A: it has no members"
    assert "S0B" in unknown and "no_such_subteam" in unknown
    assert "slack.appToken is wrong" in token
    assert not slack.threads


@pytest.mark.parametrize(
    "response",
    [
        {"text": "{broken TOKEN"},
        {"text": '["TOKEN"]'},
        {"text": "null"},
        {"text": '{"ok": true}'},
        {"text": '{"ok": false, "error": "bad TOKEN"}'},
        {"text": "TOKEN", "content_type": "text/plain"},
        {"text": "TOKEN", "content_type": "text/html", "status": 403},
        {"text": "{TOKEN", "status": 429, "headers": {"Retry-After": "soon"}},
    ],
)
async def test_an_odd_answer_is_a_service_error_that_holds_no_secret(slack, response):
    echo = response | {"text": response["text"].replace("TOKEN", slack.bot_token)}
    async with serving(always(**echo)) as url:
        with pytest.raises(ServiceError) as raised:
            await chat_for(slack.settings | {"apiUrl": url}).post(CARD, "t")
    assert slack.bot_token not in "".join(traceback.format_exception(raised.value))
    assert isinstance(raised.value, ThrottledError) == (response.get("status") == 429)


async def test_a_call_that_hangs_times_out(slack):
    async with serving(lambda _: asyncio.Event().wait()) as url:
        with pytest.raises(ServiceError, match="TimeoutError"):
            await chat_for(slack.settings | {"apiUrl": url}, timeout=0.05).post(CARD, "t")


async def test_a_slack_that_only_ever_says_ok_will_do(slack):
    answer = json.dumps({"ok": True, "channel": "C0OPS", "ts": "1.5", "messages": []})
    async with serving(always(text=answer)) as url:
        chat = chat_for(slack.socket_settings | {"apiUrl": url + "slack", "approvers": ["S0A"]})
        assert await chat.check() == []
        assert await chat.post(CARD, "t", time.time()) == "1.5"
        await chat.update("1.5", CARD, "t")
        await chat.reply("1.5", "Drained.", "r", time.time())
        await chat.whisper(CLICK, "No.")
        assert not await chat.role_of("U0A")


async def test_a_proxy_is_not_used_for_loopback(slack, monkeypatch):
    async with serving(always(status=502)) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy)
        assert await chat_for(slack.settings).check() == []


async def test_listed_users_need_no_call_and_groups_are_read_once(slack):
    chat = chat_for(slack.settings | {"approvers": ["U0ONCALL", "S0SRE"]})
    slack.groups["S0SRE"] = ["U0SRE"]
    assert await chat.role_of("U0ONCALL") and not slack.calls
    answers = [await chat.role_of(user) for user in ("U0SRE", "U0OTHER", "S0SRE")]
    assert (answers, slack.calls) == (["operator", None, None], ["usergroups.users.list"])


async def test_an_old_or_unreadable_group_approves_nobody_and_blocks_no_other(slack):
    chat = chat_for(slack.settings | {"approvers": ["S0A", "S0B"]}, group_cache=0)
    slack.groups = {"S0A": ["U0A"], "S0B": ["U0B"]}
    assert await chat.role_of("U0A")
    del slack.groups["S0A"]
    assert await chat.role_of("U0B")
    with pytest.raises(ServiceError, match="no_such_subteam"):
        await chat.role_of("U0A")


async def test_only_those_listed_as_admins_are_admins(slack):
    chat = chat_for(slack.settings | {"approvers": ["U0A", "U0B"], "admins": ["S0GONE", "S0LEAD"]})
    slack.groups["S0LEAD"] = ["U0B", "U0C"]
    roles = [await chat.role_of(user) for user in ("U0A", "U0B", "U0C")]
    assert roles == ["operator", "admin", "admin"]
