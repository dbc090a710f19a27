"""Bounds the connections of strangers: callers who have shown no credentials.

uvicorn's own limit counts all callers alike, so strangers could use it up and lock out the alerts.
"""

import asyncio
import ssl
from collections.abc import Callable
from functools import partial
from typing import Any, cast

from starlette.types import Scope
from uvicorn.protocols.http.h11_impl import H11Protocol

# Well within the usual limit of 1,024 open files. With TLS, each takes 256 KiB.
MOST_STRANGERS = 400
_FIRST_REQUEST_WITHIN = 10.0
_TRUST = "nodeward.trust"


def trust(scope: Scope) -> None:
    """This request has valid credentials, so its connection is never dropped to make room."""
    if mark := scope.get("state", {}).get(_TRUST):
        mark()


class Connections:
    def __init__(self, tls: ssl.SSLContext | None) -> None:
        self._tls = tls
        self.strangers: dict[asyncio.Protocol, asyncio.Transport] = {}

    def protocol(self, **settings: Any) -> asyncio.Protocol:
        """uvicorn calls this for each connection."""
        http = partial(_Http, self, **settings)
        return _Handshake(self, self._tls, http) if self._tls else http()

    def add(self, protocol: asyncio.Protocol, transport: asyncio.Transport) -> None:
        """The oldest stranger makes room, so that a new caller always gets a turn."""
        self.strangers[protocol] = transport
        if len(self.strangers) > MOST_STRANGERS:
            self.strangers.pop(next(iter(self.strangers))).abort()


class _Http(H11Protocol):
    def __init__(self, owner: Connections, *, app_state: dict[str, Any], **others: Any) -> None:
        self._owner = owner
        super().__init__(app_state={**app_state, _TRUST: self._unlist}, **others)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._owner.add(self, transport)
        self._timer = self.loop.call_later(_FIRST_REQUEST_WITHIN, self._drop_if_silent)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self._unlist()
        super().connection_lost(exc)

    def _unlist(self) -> None:
        self._owner.strangers.pop(self, None)

    def _drop_if_silent(self) -> None:
        if not self.scope:
            self.transport.abort()


class _Handshake(asyncio.Protocol):
    """Left to uvicorn, handshakes that never end could be neither counted nor dropped."""

    def __init__(self, owner: Connections, tls: ssl.SSLContext, http: Callable[[], _Http]) -> None:
        self._owner, self._tls, self._http, self._early = owner, tls, http, b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        plain = cast("asyncio.Transport", transport)
        plain.pause_reading()
        self._owner.add(self, plain)
        self._task = asyncio.create_task(self._shake(plain))

    def data_received(self, data: bytes) -> None:
        """A request can come along with the end of the handshake."""
        self._early += data

    async def _shake(self, plain: asyncio.Transport) -> None:
        secure, start_tls = None, asyncio.get_running_loop().start_tls
        try:
            if not plain.is_closing():
                async with asyncio.timeout(_FIRST_REQUEST_WITHIN):
                    secure = await start_tls(plain, self, self._tls, server_side=True)
        except OSError as error:
            # The traceback is part of a cycle, which would keep the buffer in memory.
            error.__traceback__ = None
        finally:
            self._owner.strangers.pop(self, None)
        if secure and not plain.is_closing():
            secure.set_protocol(http := self._http())
            http.connection_made(secure)
            if self._early:
                http.data_received(self._early)
