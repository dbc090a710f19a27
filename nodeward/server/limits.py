"""What each route may cost. The caller's credentials are checked before its body is read."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from fastapi import HTTPException, Request, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nodeward.config.models import Config
from nodeward.server.connections import trust
from nodeward.server.guards import admit_operator, admit_sender
from nodeward.server.json_stream import LARGEST_VALUE

ALERTS_PATH, SLACK_PATH = "/webhooks/alertmanager", "/webhooks/slack"

_KIB, _MIB = 2**10, 2**20
_COST_OF_A_REQUEST = 16 * _KIB
_LONGEST_STALL = 10.0


@dataclass
class Lane:
    """One kind of request. Each has its own room, so that no kind can crowd out another."""

    most_bytes: int
    # The time for the whole body to arrive.
    seconds: float
    # The bytes that its requests in flight may still take.
    room: int
    admit: Callable[[Request, Config], object] | None = None


class Limits:
    def __init__(
        self,
        app: ASGIApp,
        config: Config,
        refuse: Callable[[Request, Exception], Awaitable[Response]],
    ) -> None:
        self._app, self._config, self._refuse = app, config, refuse
        self._api = Lane(64 * _KIB, 5, 4 * _MIB, admit_operator)
        # These may name every node of a cluster.
        lists_nodes = Lane(_MIB, 10, 16 * _MIB, admit_operator)
        self._lanes = {
            "/api/v1/commands": lists_nodes,
            "/api/v1/rollouts/start": lists_nodes,
            ALERTS_PATH: Lane(1024 * _MIB, 120, 40 * _MIB, admit_sender),
            # The credentials of these two are in the body.
            SLACK_PATH: Lane(512 * _KIB, 3, 32 * _MIB),
            "/session": Lane(16 * _KIB, 3, 16 * _MIB),
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path, request = scope["path"].removeprefix(scope.get("root_path", "")), Request(scope)
        lane = self._lanes.get(path, self._api if path.startswith("/api/") else None)
        # The other routes read no body.
        exchange = _Exchange(lane or Lane(0, 0, _COST_OF_A_REQUEST), receive, send)
        try:
            try:
                if lane and lane.admit:
                    lane.admit(request, self._config)
                    trust(scope)
                exchange.begin(int(request.headers.get("content-length", 0)))
            except HTTPException as error:
                await (await self._refuse(request, error))(scope, receive, exchange.send)
            else:
                await self._app(scope, exchange.receive, exchange.send)
        finally:
            exchange.end()


class _Exchange:
    """One request, held to the limits of its lane."""

    def __init__(self, lane: Lane, receive: Receive, send: Send) -> None:
        self._lane, self._receive, self._send = lane, receive, send
        self._loop = asyncio.get_running_loop()
        self._deadline = self._loop.time() + lane.seconds
        self._seen = self._held = 0

    def begin(self, stated_size: int) -> None:
        self._require_size(stated_size)
        self._hold(_COST_OF_A_REQUEST)

    def end(self) -> None:
        self._lane.room += self._held

    async def receive(self) -> Message:
        try:
            async with asyncio.timeout_at(min(self._deadline, self._loop.time() + _LONGEST_STALL)):
                message = await self._receive()
        except TimeoutError:
            # Alertmanager would not retry a 408.
            late = "The body did not arrive in time."
            raise HTTPException(503, late, {"Connection": "close"}) from None
        self._seen += len(message.get("body", b""))
        self._require_size(self._seen)
        self._hold(_COST_OF_A_REQUEST + min(self._seen, LARGEST_VALUE))
        return message

    async def send(self, message: Message) -> None:
        await self._send(message)
        if message["type"] == "http.response.start":
            # The server would keep what it has of an unread body for as long as the connection.
            with suppress(TimeoutError):
                async with asyncio.timeout(0):
                    await self._receive()

    def _require_size(self, size: int) -> None:
        if size > (most := self._lane.most_bytes):
            limit = f"{most // _MIB} MiB" if most >= _MIB else f"{most // _KIB} KiB"
            raise HTTPException(413, f"The body is larger than {limit}.")

    def _hold(self, size: int) -> None:
        if size - self._held > self._lane.room:
            busy = "Too many requests of this kind are in progress. Try again."
            raise HTTPException(503, busy, {"Retry-After": "1"})
        self._lane.room -= size - self._held
        self._held = size
