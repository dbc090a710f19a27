"""The commands' HTTP client and the environment's proxy."""

import asyncio
import os
import socket

import pytest
from aiohttp import web

from nodeward.cli.transport import exchange
from tests.adapters.chat.slack_kit import serving


@pytest.fixture(autouse=True)
def _only_loopback(monkeypatch):
    connect = socket.create_connection

    def checked(address, *more):
        assert address[0] == "127.0.0.1"
        return connect(address, *more)

    monkeypatch.setattr(socket, "create_connection", checked)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize("variable", ["http_proxy", "all_proxy"])
async def test_only_a_remote_engine_is_reached_through_the_proxy(monkeypatch, variable):
    def answering(name):
        async def handler(request):
            return web.Response(text=f"{name} for {request.url.host}")

        return serving(handler)

    async def get(url):
        return await asyncio.to_thread(exchange, "GET", url.rstrip("/"), "/", {}, None, None)

    async with answering("proxy") as proxy, answering("engine") as engine:
        monkeypatch.setenv(variable, proxy)
        assert await get("http://engine.invalid") == (200, b"proxy for engine.invalid")
        assert await get(engine) == (200, b"engine for 127.0.0.1")
