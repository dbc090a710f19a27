"""The stand-in's server: tokens, rates and outages, and the two ways that a click is sent."""

import asyncio
import hmac
import json
import math
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import urlencode, urlsplit

import aiohttp
from aiohttp import web

from nodeward.config.addresses import is_loopback
from nodeward.lab.slack.messages import Button, Json, Message, RefusalError
from nodeward.lab.slack.workspace import CHANNEL, Workspace

APPROVER = "U0ONCALL"

_POST, _OPEN_SOCKET = "chat.postMessage", "apps.connections.open"
_BURST = 5
_ACK_WITHIN = 3.0


class SlackStandIn(Workspace):
    def __init__(self) -> None:
        super().__init__()
        self.address = ""
        self.bot_token = f"xoxb-{secrets.token_hex(8)}"
        self.app_token = f"xapp-{secrets.token_hex(8)}"
        self.signing_secret = secrets.token_hex(16)
        # The method of every call that arrived.
        self.calls: list[str] = []
        # Calls that Slack would also refuse. Simulated outages and throttling are not listed.
        self.refusals: list[str] = []
        self.is_down = False
        # Left at 0, posts may come at any rate.
        self.posts_per_second = 0.0
        # The open Socket Mode connections, the oldest first.
        self.sockets: list[web.WebSocketResponse] = []
        self._posts_booked_until = 0.0
        self._throttled_until: dict[str, float] = {}
        self._replies_to_lose: list[str] = []
        self._tickets: set[str] = set()
        self._acks: dict[str, asyncio.Event] = {}
        self._connected = asyncio.Event()

    @property
    def settings(self) -> Json:
        """The config's `slack` section, for signed HTTP callbacks."""
        return self._section(signingSecret=self.signing_secret)

    @property
    def socket_settings(self) -> Json:
        return self._section(appToken=self.app_token)

    def lose_next_reply(self, method: str = _POST) -> None:
        """The next call takes effect, and its connection drops before the answer."""
        self._replies_to_lose.append(method)

    def throttle(self, seconds: float, method: str = _POST) -> None:
        self._throttled_until[method] = time.monotonic() + seconds

    async def click(
        self,
        target: Message | Button,
        action: str = "",
        user: str = APPROVER,
        url: str | None = None,
    ) -> int:
        """The callback's status, or 200 for an ack. Neither within 3 s is a TimeoutError."""
        button = target if isinstance(target, Button) else target.buttons[action]
        payload = {
            "type": "block_actions",
            "team": {"id": "T0LAB"},
            "user": {"id": user, "username": user.lower().removeprefix("u0")},
            "channel": {"id": CHANNEL},
            "container": {"type": "message", "message_ts": button.message_ts},
            "actions": [{"type": "button", "action_id": button.action, "value": button.value}],
        }
        if url:
            return await self._call_back(url, payload)
        await self.send_envelope("interactive", payload)
        return 200

    async def send_envelope(self, kind: str, payload: Json) -> None:
        """Send it over the newest Socket Mode connection, once there is one, and await its ack."""
        await asyncio.wait_for(self._connected.wait(), 10)
        name = secrets.token_hex(8)
        self._acks[name] = asyncio.Event()
        await self.sockets[-1].send_json({"type": kind, "envelope_id": name, "payload": payload})
        await asyncio.wait_for(self._acks[name].wait(), _ACK_WITHIN)

    async def force_reconnect(self, *, warn: bool = True) -> None:
        """Ask for a new connection, as Slack does every few hours, or just close the socket."""
        self._connected.clear()
        for socket in list(self.sockets):
            if warn:
                await socket.send_json({"type": "disconnect", "reason": "refresh_requested"})
            else:
                await socket.close()

    def routes(self) -> list[web.RouteDef]:
        return [web.route("*", "/api/{method}", self._api), web.get("/link", self._link)]

    def _section(self, **keys: str) -> Json:
        return {
            "botToken": self.bot_token,
            **keys,
            "channel": CHANNEL,
            "approvers": [APPROVER],
            "apiUrl": f"http://{self.address}/api/",
        }

    async def _call_back(self, url: str, payload: Json) -> int:
        if not is_loopback(urlsplit(url).hostname or ""):
            raise ValueError("the stand-in calls only loopback addresses")
        body, at = urlencode({"payload": json.dumps(payload)}), str(int(time.time()))
        signed = hmac.new(self.signing_secret.encode(), f"v0:{at}:{body}".encode(), "sha256")
        headers = {
            "Content-Type": "application/x-www-form-urlencoded",
            "X-Slack-Request-Timestamp": at,
            "X-Slack-Signature": f"v0={signed.hexdigest()}",
        }
        async with (
            asyncio.timeout(_ACK_WITHIN),
            aiohttp.request("POST", url, data=body, headers=headers, allow_redirects=False) as sent,
        ):
            return sent.status

    async def _api(self, request: web.Request) -> web.Response:
        method = request.match_info["method"]
        is_json = request.content_type == "application/json"
        given = {**request.query, **(await request.json() if is_json else await request.post())}
        self.calls.append(method)
        if self.is_down:
            return web.Response(status=503, text="Service Unavailable")
        if (wait := self._retry_after(method)) > 0:
            headers = {"Retry-After": str(math.ceil(wait))}
            answer = {"ok": False, "error": "ratelimited"}
            return web.json_response(answer, status=429, headers=headers)
        try:
            answer = self._answer(method, given, request.headers.get("Authorization"))
        except RefusalError as refusal:
            self.refusals.append(f"{method}: {refusal}")
            answer = refusal.answer
        if method in self._replies_to_lose and request.transport:
            self._replies_to_lose.remove(method)
            request.transport.abort()
        return web.json_response(answer, headers={"X-OAuth-Scopes": ",".join(sorted(self.scopes))})

    def _answer(self, method: str, given: Json, authorization: str | None) -> Json:
        token = self.app_token if method == _OPEN_SOCKET else self.bot_token
        if authorization != f"Bearer {token}":
            raise RefusalError("invalid_auth" if authorization else "not_authed")
        if method != _OPEN_SOCKET:
            return self.answer(method, given)
        self._tickets.add(ticket := secrets.token_hex(8))
        return {"ok": True, "url": f"ws://{self.address}/link?ticket={ticket}"}

    def _retry_after(self, method: str) -> float:
        now = time.monotonic()
        wait = self._throttled_until.get(method, 0.0) - now
        if wait > 0 or method != _POST or not self.posts_per_second:
            return wait
        gap, booked = 1 / self.posts_per_second, max(self._posts_booked_until, now)
        if (wait := booked - now - (_BURST - 1) * gap) > 0:
            self.refusals.append(f"{method}: ratelimited")
        else:
            self._posts_booked_until = booked + gap
        return wait

    async def _link(self, request: web.Request) -> web.StreamResponse:
        ticket = request.query.get("ticket", "")
        is_good = ticket in self._tickets
        self._tickets.discard(ticket)
        if self.is_down or not is_good:
            return web.Response(status=503 if self.is_down else 401)
        socket = web.WebSocketResponse(timeout=1)
        await socket.prepare(request)
        self.sockets.append(socket)
        try:
            await socket.send_json({"type": "hello", "num_connections": len(self.sockets)})
            self._connected.set()
            async for message in socket:
                is_text = message.type is aiohttp.WSMsgType.TEXT
                if is_text and (ack := self._acks.get(message.json().get("envelope_id"))):
                    ack.set()
        finally:
            self.sockets.remove(socket)
            if not self.sockets:
                self._connected.clear()
        return socket


@asynccontextmanager
async def slack_stand_in() -> AsyncIterator[SlackStandIn]:
    slack, app = SlackStandIn(), web.Application()
    app.add_routes(slack.routes())
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        slack.address = f"127.0.0.1:{runner.addresses[0][1]}"
        yield slack
    finally:
        await slack.force_reconnect(warn=False)
        await runner.cleanup()
