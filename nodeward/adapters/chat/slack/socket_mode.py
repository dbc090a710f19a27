"""Receives clicks over Socket Mode, for an engine that Slack cannot reach."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest

from nodeward.adapters.chat.slack.api import MUTED, OPEN_SOCKET, Api, Timing
from nodeward.adapters.chat.slack.clicks import clicks_in
from nodeward.errors import BadRequestError, ServiceError
from nodeward.views.chat import Click

log = logging.getLogger(__name__)

_LONGEST_PAUSE = 30.0


class _Connection(SocketModeClient):
    """One connection. Left to reconnect by itself, the SDK would retry a used URL for ever."""

    def __init__(self, api: Api, url: str, ping: float, on_click: Callable[[Click], None]) -> None:
        super().__init__("", logger=MUTED, web_client=api.client, ping_interval=ping)
        self.wss_uri, self.proxy = url, api.client.proxy
        self.socket_mode_request_listeners.append(self._receive)
        self.is_ending = asyncio.Event()
        self._on_click = on_click

    async def connect_to_new_endpoint(self, force: bool = False) -> None:
        self.is_ending.set()

    async def end(self) -> None:
        # A dead peer never answers the close frame.
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                await self.close()  # type: ignore[no-untyped-call]
                return
        await self.close()  # type: ignore[no-untyped-call]

    async def _receive(self, _: object, request: SocketModeRequest) -> None:
        # The person did click, even if the connection drops before the acknowledgement.
        with suppress(ConnectionError):
            await self.send_socket_mode_response({"envelope_id": request.envelope_id})
        try:
            for click in clicks_in(request.payload) if request.type == "interactive" else []:
                self._on_click(click)
        except BadRequestError as error:
            log.warning("Ignored a message from Slack: %s", error)
        except Exception:
            log.exception("A click from Slack was lost")


async def listen(
    api: Api, app_token: str, timing: Timing, on_click: Callable[[Click], None]
) -> NoReturn:
    connections: list[_Connection] = []
    pause, trouble = timing.reconnect, ""
    try:
        while True:
            began = time.monotonic()
            try:
                url = await _new_url(api, app_token)
                connections.append(_Connection(api, url, timing.ping, on_click))
                await _connect(connections[-1], timing.timeout)
            except ServiceError as error:
                if str(error) != trouble:
                    log.warning("Clicks in Slack are not being received: %s", error)
                trouble = str(error)
                await _end(connections)
                await asyncio.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)
                continue
            if trouble:
                log.info("Clicks in Slack are being received again")
            pause, trouble = timing.reconnect, ""
            # Slack warns before it hangs up, so the old connection serves until the new is open.
            await _end(connections, spare=1)
            await connections[-1].is_ending.wait()
            await asyncio.sleep(began + timing.reconnect - time.monotonic())
    finally:
        await _end(connections)


async def _new_url(api: Api, app_token: str) -> str:
    url = (await api.call(OPEN_SOCKET, app_token=app_token)).get("url")
    if not isinstance(url, str):
        raise ServiceError(f"Slack answered {OPEN_SOCKET} with no address")
    return url


async def _connect(connection: _Connection, seconds: float) -> None:
    try:
        await asyncio.wait_for(connection.connect(), seconds)  # type: ignore[no-untyped-call]
    except TimeoutError:
        raise ServiceError(
            "Cannot connect to Slack's Socket Mode address. Allow outgoing WebSockets to "
            "*.slack.com"
        ) from None


async def _end(connections: list[_Connection], spare: int = 0) -> None:
    while len(connections) > spare:
        # It stays listed until it has ended, so that a cancellation here still cleans it up.
        await connections[0].end()
        del connections[0]
