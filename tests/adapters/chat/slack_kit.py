"""What the tests of the Slack adapter share."""

import asyncio
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.test_utils import RawTestServer

from nodeward.adapters.chat.slack import SlackChat, Timing
from nodeward.config.slack import Slack
from nodeward.views.chat import Button, Card, Click

BUTTONS = [
    Button("approve", "Approve", "lab/gpu-1/7", "primary", "Reboot gpu-1?"),
    Button("deny", "Deny", "lab/gpu-1/7"),
]
CARD = Card("gpu-1: GPU lost", "It waits for approval to reboot.", buttons=BUTTONS)
CLICK = Click("approve", "lab/gpu-1/7", "U0OTHER", "other", "C0OPS")


def chat_for(settings, **timing):
    return SlackChat(
        Slack.model_validate(settings), Timing(**{"post_gap": 0, "reconnect": 0.01} | timing)
    )


async def until(condition):
    async with asyncio.timeout(5):
        while not condition():
            await asyncio.sleep(0.005)


@asynccontextmanager
async def serving(handler):
    async with RawTestServer(handler, host="127.0.0.1", access_log=None) as server:
        yield str(server.make_url("/"))


def always(**response):
    async def handler(_):
        return web.Response(**{"content_type": "application/json"} | response)

    return handler
