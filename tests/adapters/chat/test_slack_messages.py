"""What a reader of the channel sees."""

import json
import re
from dataclasses import replace

import pytest

from nodeward.lab.slack import slack_stand_in
from nodeward.lab.slack.messages import Message, RefusalError, check_limits
from nodeward.views.chat import Button, Card
from nodeward.views.models import Chapter
from tests.adapters.chat.slack_kit import BUTTONS, CARD, CLICK, chat_for


@pytest.fixture
async def slack():
    async with slack_stand_in() as slack:
        yield slack
    assert not slack.refusals


async def test_a_card_shows_everything_with_the_buttons_above_the_chapters(slack):
    card = replace(
        CARD,
        summary="Run `nodeward approve gpu-1`.\nOr click.",
        facts={"Pool": "a100"},
        chapters=[Chapter(heading="Jobs", lines=["train-1"]), Chapter(heading="Past", lines=[])],
        links={"Ticket": "https://tickets.example.com/?a=1&b=2"},
    )
    thread = await chat_for(slack.settings).post(card, "t")
    (top,) = slack.threads
    assert top.ts == thread
    assert top.text == (
        "gpu-1: GPU lost\nRun `nodeward approve gpu-1`.\nOr click.\n*Pool*\na100\n"
        "Approve\nDeny\n*Jobs*\n• train-1\nTicket"
    )
    assert top.links == ["https://tickets.example.com/?a=1&b=2"]
    approve = top.buttons["approve"]
    assert (approve.value, approve.style) == ("lab/gpu-1/7", "primary")
    assert (approve.confirm, top.buttons["deny"].confirm) == ("Reboot gpu-1?", "")
    assert top.sent["unfurl_links"] is top.sent["unfurl_media"] is False


@pytest.mark.parametrize(
    ("admins", "buttons", "note"),
    [
        (["U0LEAD"], {"retry", "release"}, "Only the admins in `slack.admins` can press Release."),
        (None, {"retry"}, "There is no Release button"),
        ([], {"retry"}, "There is no Release button"),
    ],
)
async def test_a_button_for_admins_says_so_and_needs_an_admin_to_exist(
    slack, admins, buttons, note
):
    chat = chat_for(slack.settings | {"admins": admins})
    retry, release = (
        Button("retry", "Retry", "1"),
        Button("release", "Release", "2", for_admins=True),
    )
    thread = await chat.post(replace(CARD, buttons=[retry, release]), "t")
    (top,) = slack.threads
    assert (top.buttons.keys(), note in top.text) == (buttons, True)
    await chat.update(thread, replace(CARD, buttons=[release]), "t")
    assert (top.buttons.keys(), note in top.text) == (buttons - {"retry"}, True)
    await chat.update(thread, replace(CARD, buttons=[retry]), "t")
    assert "admin" not in top.text


async def test_an_update_with_no_buttons_removes_them(slack):
    chat = chat_for(slack.settings)
    await chat.update(await chat.post(CARD, "t"), Card("gpu-1: healed", ""), "t")
    (top,) = slack.threads
    assert (top.text, top.buttons, top.updates) == ("gpu-1: healed", {}, 1)


async def test_outside_text_mentions_nobody_and_links_nowhere(slack):
    odd = "`<!channel>` @here <@U0BOSS> <https://a.example|x> https://b.example &lt;"
    card = Card(
        odd,
        odd,
        {odd: odd},
        [Chapter(heading=odd, lines=[odd])],
        {odd: "!channel", "ok": "https://c.example/|x> <!here"},
        [Button("approve", odd, "v", confirm=odd)],
    )
    chat = chat_for(slack.settings)
    thread = await chat.post(card, "t")
    await chat.update(thread, card, "t")
    await chat.reply(thread, odd, "r")
    await chat.whisper(CLICK, odd)
    (top,), (whisper,) = slack.threads, slack.whispers
    assert slack.pings == []
    assert top.links == ["https://c.example/%7Cx%3E%20%3C!here"]
    assert top.replies[0].links == whisper.links == []
    assert top.replies[0].text == whisper.text == odd
    assert whisper.user == "U0OTHER"


async def test_only_a_call_mentions_the_approvers_and_shows_in_the_channel(slack):
    chat = chat_for(slack.settings | {"approvers": ["U0ONCALL", "S0SRE"]})
    thread = await chat.post(CARD, "t")
    await chat.reply(thread, "Drained.", "1")
    await chat.reply(thread, "May it reboot? " * 1000, "2", call=True)
    assert slack.pings == ["U0ONCALL", "S0SRE"]
    assert [reply.is_broadcast for reply in slack.threads[0].replies] == [False, True]


@pytest.mark.parametrize("filler", ["x", "&", "<a", "🔥", "節", '"\n', "\ud800\x00", ""], ids=ascii)
async def test_a_card_of_any_size_is_accepted_and_keeps_its_buttons(slack, filler):
    long = filler * 4000
    card = Card(
        long,
        long,
        {f"{n}{long}": long for n in range(30)},
        [Chapter.model_construct(heading=long, lines=[long] * 20)] * 60,
        {f"{n}{long}": "https://example.com/" + filler * n * 50 for n in range(30)},
        [*BUTTONS, Button("hold", long, "v" * 2000, "danger", long)],
    )
    chat = chat_for(slack.settings)
    await chat.reply(await chat.post(card, "t"), long, "r", call=True)
    (top,) = slack.threads
    assert [b.value for b in top.buttons.values()] == [b.value for b in card.buttons]
    assert not re.search(r"&(?!amp;|lt;|gt;)", json.dumps([top.sent, top.replies[0].sent]))


async def test_a_long_list_counts_what_it_drops_and_spares_the_short_ones(slack):
    jobs = Chapter(heading="Jobs", lines=[f"team/train-{n}" for n in range(5000)])
    past = Chapter(heading="Past", lines=["rebooted in May"])
    await chat_for(slack.settings).post(replace(CARD, chapters=[jobs] * 6 + [past]), "t")
    text = slack.threads[0].text
    dropped = sum(map(int, re.findall(r"and (\d+) more", text)))
    assert text.count("team/train-") + dropped == 30_000
    assert text.count("team/train-") > 300
    assert text.endswith("• rebooted in May")


def section(text):
    return {"type": "section", "text": {"type": "mrkdwn", "text": text}}


_BUTTON = {"type": "button", "action_id": "a", "text": {"type": "plain_text", "text": "A"}}


@pytest.mark.parametrize(
    ("blocks", "complaint"),
    [
        ([section("x" * 3001)], "section: 3001"),
        ([section("")], "section: 0"),
        ([section("x")] * 51, "blocks: 51"),
        ([section("x" * 3000)] * 5, "msg_blocks_too_long"),
        ([section("x") | {"type": "header"}], "header cannot be mrkdwn"),
        ([{"type": "section", "fields": [section("x")["text"]] * 11}], "fields: 11"),
        ([{"type": "actions", "elements": []}], "actions: 0"),
        ([{"type": "actions", "elements": [_BUTTON] * 2}], "comes twice"),
        ([{"type": "actions", "elements": [_BUTTON | {"value": "v" * 2001}]}], "value: 2001"),
    ],
)
def test_the_stand_in_refuses_what_slack_would(blocks, complaint):
    with pytest.raises(RefusalError, match=complaint):
        check_limits({"blocks": blocks})


def test_the_stand_in_notices_mentions_and_links_in_careless_text():
    message = Message("1", {"text": "<!channel>", "blocks": [section("@here https://a.example")]})
    assert (message.pings, message.links) == (["channel", "here"], ["https://a.example"])
