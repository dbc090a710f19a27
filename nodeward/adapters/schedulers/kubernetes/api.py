"""Calls to the Kubernetes API as plain JSON.

The official client does the credentials, TLS and transport. Its models are left out: for a large
fleet they cost three times the memory, and they refuse fields that a newer server adds.
"""

import asyncio
import ssl
import time
from collections.abc import AsyncGenerator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.request import getproxies

import aiohttp
from aiohttp.http import HttpProcessingError
from kubernetes.aio import config as kubeconfig
from kubernetes.aio.client import ApiClient, Configuration
from pydantic_core import from_json

from nodeward.config.kubeconfig import contexts_of
from nodeward.config.models import Kubernetes
from nodeward.errors import ConfigError, ServiceError
from nodeward.model.wording import one_line

Json = dict[str, Any]

_TIMEOUT = 10.0
_WATCH_GRACE = 5
_LOGIN_TIMEOUT = 30.0
# The kubelet replaces a pod's token well before it expires.
_READ_TOKEN_EVERY = 60.0
_NETWORK_ERRORS = (aiohttp.ClientError, TimeoutError, OSError)


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    body: Json

    @property
    def ok(self) -> bool:
        return self.status < 300

    @property
    def message(self) -> str:
        return one_line(str(self.body.get("message", "")))

    def require(self) -> Json:
        if not self.ok:
            raise RefusedError(self)
        return self.body


class RefusedError(ServiceError):
    def __init__(self, reply: Reply) -> None:
        super().__init__(f"Kubernetes answered {reply.status}: {reply.message}")
        self.status = reply.status


class Api:
    def __init__(self, settings: Kubernetes) -> None:
        self._settings = settings
        self._configuration = Configuration()
        # Each drain keeps a watch open, and none of them may wait for another's connection.
        self._configuration.connection_pool_maxsize = 0
        # This is only for proxies, and would also look for a .netrc file in every call.
        self._configuration.client_session_kwargs = {"trust_env": bool(getproxies())}
        self._client: ApiClient | None = None
        self._loaded_at = 0.0
        # Credentials are read again when a token expires, and must then be for the same cluster.
        file = settings.kubeconfig
        self._context = settings.context or (contexts_of(file)[1] if file else "") or None

    async def connect(self) -> None:
        """Read the credentials. Nothing is sent yet."""
        await self._load_credentials()
        try:
            self._client = ApiClient(self._configuration)
        except (OSError, ssl.SSLError) as error:
            raise ConfigError(f"{self._settings.kubeconfig}: bad certificate: {error}") from error

    async def close(self) -> None:
        client, self._client = self._client, None
        if client:
            await client.close()  # type: ignore[no-untyped-call]

    async def call(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        query: Mapping[str, str] | None = None,
        patch: str = "merge-patch",
    ) -> Reply:
        kind = f"application/{patch}+json" if method == "PATCH" else "application/json"
        try:
            async with asyncio.timeout(_TIMEOUT):
                response = await self._send(method, path, body, query, kind)
                async with response:
                    return Reply(response.status, _parse(await response.read()))
        except _NETWORK_ERRORS as error:
            raise _unreachable(error) from error

    async def text(self, path: str, query: Mapping[str, str]) -> str:
        try:
            async with asyncio.timeout(_TIMEOUT):
                response = await self._send("GET", path, None, query, "application/json")
                async with response:
                    raw = await response.read()
        except _NETWORK_ERRORS as error:
            raise _unreachable(error) from error
        if response.status != 200:
            raise RefusedError(Reply(response.status, _parse(raw)))
        return raw.decode(errors="replace")

    async def watch(
        self, path: str, query: Mapping[str, str], seconds: int
    ) -> AsyncGenerator[Json]:
        """Events until the server ends the watch. One that outlives `seconds` has stalled."""
        asked = {**query, "watch": "1", "allowWatchBookmarks": "1", "timeoutSeconds": str(seconds)}
        try:
            response = await self._send(
                "GET", path, None, asked, "application/json", seconds + _WATCH_GRACE
            )
            async with response:
                if response.status != 200:
                    raise RefusedError(Reply(response.status, _parse(await response.read())))
                async for line in response.content:
                    yield from_json(line)
        # The last is for an event that is too long to buffer. A fresh list has no such limit.
        except (*_NETWORK_ERRORS, ValueError, HttpProcessingError) as error:
            raise _unreachable(error) from error

    async def _send(
        self,
        method: str,
        path: str,
        body: Json | None,
        query: Mapping[str, str] | None,
        kind: str,
        seconds: float = _TIMEOUT,
    ) -> aiohttp.ClientResponse:
        async def once() -> aiohttp.ClientResponse:
            if self._client is None:
                raise ServiceError("The connection to Kubernetes is closed.")
            request = await self._client.param_serialize(
                method,
                path,
                query_params=list((query or {}).items()),
                header_params={"Accept": "application/json", "Content-Type": kind},
                body=body,
                auth_settings=["BearerToken"],
            )
            timeout = aiohttp.ClientTimeout(total=seconds)
            reply = await self._client.call_api(*request, _request_timeout=timeout)
            response: aiohttp.ClientResponse = reply.response
            return response

        in_a_pod = self._client and not self._settings.kubeconfig
        if in_a_pod and time.monotonic() > self._loaded_at + _READ_TOKEN_EVERY:
            # If the file is being replaced just now, the old token is still good.
            with suppress(ConfigError):
                await self._load_credentials()
        used = dict(self._configuration.api_key)
        response = await once()
        anonymous = not (used or self._configuration.cert_file)
        if response.status == 401 or (response.status == 403 and anonymous):
            # Tokens expire, and a cloud's exec plug-in fails silently.
            try:
                await self._load_credentials()
            except ConfigError as error:
                response.release()
                raise ServiceError(str(error)) from error
            if self._configuration.api_key != used:
                # The server did nothing with the first, so even a write may be sent again.
                response.release()
                return await once()
        return response

    async def _load_credentials(self) -> None:
        file = self._settings.kubeconfig
        if file and not file.is_file():
            raise ConfigError(f"{file}: no such kubeconfig")
        try:
            if file and not file.read_bytes().strip():
                raise ValueError("this kubeconfig is empty")  # noqa: TRY301
            if file:
                async with asyncio.timeout(_LOGIN_TIMEOUT):
                    await kubeconfig.load_kube_config(  # type: ignore[no-untyped-call]
                        str(file), self._context, self._configuration, persist_config=False
                    )
            else:
                # Its own refresh would fail a call whenever the file could not be read.
                kubeconfig.load_incluster_config(self._configuration, try_refresh_token=False)  # type: ignore[no-untyped-call]
        except TimeoutError as error:
            raise ConfigError(f"{file}: its credential plug-in does not answer") from error
        except Exception as error:
            # The loader raises whatever its YAML parser and credential plug-ins raise.
            where = file or "kubernetes.kubeconfig is not set, and this is not a pod"
            raise ConfigError(f"{where}: {one_line(str(error))}") from error
        keys = self._configuration.api_key
        keys.update({name: token.strip() for name, token in keys.items()})
        self._loaded_at = time.monotonic()


def _parse(raw: bytes) -> Json:
    try:
        body = from_json(raw)
    except ValueError:
        body = None
    return body if isinstance(body, dict) else {"message": raw[:300].decode(errors="replace")}


def _unreachable(error: Exception) -> ServiceError:
    return ServiceError(f"Kubernetes does not answer: {one_line(str(error)) or 'timed out'}")
