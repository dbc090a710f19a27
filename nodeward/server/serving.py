"""Serves an application on a socket, over TLS if the config says so."""

import asyncio
import logging
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from fastapi import FastAPI

from nodeward.config.addresses import split_address
from nodeward.config.certificates import presenting, read_pem
from nodeward.config.connections import ReceiverTls
from nodeward.errors import ConfigError
from nodeward.server.connections import Connections

log = logging.getLogger(__name__)

# Longer than a proxy's idle timeout. If the server closes first, a request in flight is lost.
_KEEP_IDLE_FOR = 660


def listen(address: str) -> socket.socket:
    try:
        host, port = split_address(address)
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except ValueError as error:
        raise ConfigError(f"listen: {error}") from error
    except OSError as error:
        raise ConfigError(f"listen: {address} cannot be used: {error.strerror}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class Certificate:
    """Reloads its files, so each handshake presents the latest valid certificate and key."""

    def __init__(self, files: ReceiverTls) -> None:
        self._files = files
        self._read = self._contents()
        self.context = self._latest = presenting("tls", files.cert_file, files.key_file)
        # OpenSSL calls this for every client, also one that names no server.
        self.context.sni_callback = self._choose

    def _choose(self, connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        if (contents := self._contents()) != self._read:
            self._read = contents
            try:
                self._latest = presenting("tls", self._files.cert_file, self._files.key_file)
                log.info("The certificate was reloaded.")
            except ConfigError as error:
                log.warning("A changed certificate was refused, and the old one stays: %s", error)
        connection.context = self._latest

    def _contents(self) -> object:
        try:
            return [read_pem("tls", file) for file in (self._files.cert_file, self._files.key_file)]
        except ConfigError as error:
            return str(error)


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The command handles signals, because it must stop more than this server."""
        yield


async def serve(
    app: FastAPI, listener: socket.socket, certificate: Certificate | None = None
) -> None:
    connections = Connections(certificate.context if certificate else None)
    settings = uvicorn.Config(
        app,
        http=connections.protocol,  # type: ignore[arg-type]
        log_config=None,
        log_level="warning",
        lifespan="off",
        timeout_graceful_shutdown=10,
        timeout_keep_alive=_KEEP_IDLE_FOR,
        # trustedProxy goes by the real peer, which X-Forwarded-For would otherwise replace.
        proxy_headers=False,
    )
    server = _Server(settings)
    serving = asyncio.create_task(server.serve([listener]))
    try:
        await asyncio.shield(serving)
    finally:
        # Let requests in progress finish, such as a webhook that is being stored.
        server.should_exit = True
        await serving
