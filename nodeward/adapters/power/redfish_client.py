"""Requests to one BMC. Whatever it answers, the password goes to no other host or port."""

import asyncio
import base64
import json
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

import httpx

from nodeward.adapters.power.base import NotSentError, NotSentYetError, not_sent
from nodeward.config.power import Redfish, as_ip
from nodeward.errors import ServiceError
from nodeward.model.wording import one_line

_MOST_BYTES = 1024 * 1024
_MOST_REDIRECTS = 3
_LOG_OUT_WITHIN = 5.0
_SESSIONS = "/redfish/v1/SessionService/Sessions"
_WRONG_SET_UP = ("CERTIFICATE_VERIFY_FAILED", "Name or service not known")
_UNKNOWN_NAME = (
    ". An iDRAC gives this answer for a host name that it does not know: add this one to its "
    "WebServer.ManualDNSEntry, or use its IP address"
)


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    headers: httpx.Headers
    body: Any


class NoAnswerError(ServiceError):
    """This one request may have arrived."""


class LoginError(NotSentError):
    """Another try could lock the account."""


def tls(settings: Redfish) -> ssl.SSLContext | bool:
    if settings.insecure_skip_verify:
        return False
    try:
        return ssl.create_default_context(cafile=settings.ca_file)
    except OSError as error:
        why = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise NotSentError(f"caFile {settings.ca_file} cannot be used: {why}") from None


@asynccontextmanager
async def connect(host: str, settings: Redfish, limit: float) -> AsyncIterator["RedfishClient"]:
    async with httpx.AsyncClient(
        verify=tls(settings),
        # A proxy from the environment is another host.
        trust_env=False,
        # Shorter than the whole, so that a failure to connect is known for what it is.
        timeout=httpx.Timeout(limit / 2, connect=limit / 3),
        # A reset sent on a connection that the BMC has just closed has an unknown outcome.
        limits=httpx.Limits(max_keepalive_connections=0),
        headers={
            "Accept": "application/json",
            "Accept-Encoding": "identity",
            "OData-Version": "4.0",
        },
    ) as http:
        client = RedfishClient(http, host, settings)
        try:
            yield client
        finally:
            await client.log_out()


class RedfishClient:
    """It uses Basic authentication, and a session if the BMC refuses that."""

    def __init__(self, http: httpx.AsyncClient, host: str, settings: Redfish) -> None:
        self._http, self.host = http, host
        try:
            self._root = httpx.URL(
                scheme="https", host=host, port=settings.port, path="/redfish/v1/"
            )
            _origin(self._root)
        except (httpx.InvalidURL, ValueError):
            raise NotSentError(f"{host} cannot be the host of a URL") from None
        password = settings.password.get_secret_value()
        basic = base64.b64encode(f"{settings.user}:{password}".encode()).decode()
        self._login = {"UserName": settings.user, "Password": password}
        self._secrets = [basic, password]
        self._credentials = {"Authorization": f"Basic {basic}"}
        self._sessions = _SESSIONS
        self._session: httpx.URL | None = None

    def link(self, given: object, what: str) -> httpx.URL:
        if not isinstance(given, str) or not given:
            raise ServiceError(f"{self.host} names no {what}")
        with suppress(httpx.InvalidURL, ValueError):
            url = self._root.join(given)
            if _origin(url) == _origin(self._root):
                return url
        raise ServiceError(
            f"{self.host} points to another server for its {what}. nodeward does not follow that "
            "link"
        )

    def quote(self, text: str) -> str:
        """The BMC's error message, which may repeat the request."""
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return one_line(text)

    def complaint(self, reply: Reply) -> str:
        body = reply.body
        details = list_at(body, "error", "@Message.ExtendedInfo") or list_at(body, "Messages")
        texts = [at(detail, "Message") or at(detail, "MessageId") for detail in details]
        said = " ".join(t for t in texts or [at(body, "error", "message")] if isinstance(t, str))
        return self.quote(said) or "no reason given"

    async def read_root(self) -> Any:
        root = await self.read(self._root)
        self._sessions = at(root, "Links", "Sessions", "@odata.id") or _SESSIONS
        return root

    async def read(self, url: httpx.URL) -> Any:
        reply = await self.get(url)
        if reply.status == 200 and isinstance(reply.body, dict):
            return reply.body
        said = "it is not a Redfish reply" if reply.status == 200 else self.complaint(reply)
        if reply.status == 400 and url == self._root and not as_ip(self.host):
            said = said.rstrip(".") + _UNKNOWN_NAME
        where = self.quote(url.path)
        raise not_sent(reply.status, f"{self.host} answered {reply.status} for {where}: {said}")

    async def get(self, url: httpx.URL) -> Reply:
        for _ in range(_MOST_REDIRECTS + 1):
            reply = await self.call("GET", url)
            if reply.status not in (301, 302, 303, 307, 308):
                return reply
            url = self.link(reply.headers.get("Location"), "redirect")
        raise ServiceError(f"{self.host} redirects too many times")

    async def call(self, method: str, url: httpx.URL, body: object = None) -> Reply:
        reply = await self._once(method, url, body, self._credentials)
        # A request that gets 401 has had no effect, so even a reset may be sent again.
        if reply.status == 401:
            await self._log_in()
            reply = await self._once(method, url, body, self._credentials)
        if reply.status == 401:
            raise self._refused()
        return reply

    async def log_out(self) -> None:
        """A BMC has few sessions, and one that is left open keeps people out until it expires."""
        session, self._session = self._session, None
        if session:
            with suppress(ServiceError, TimeoutError):
                async with asyncio.timeout(_LOG_OUT_WITHIN):
                    await self._once("DELETE", session, None, self._credentials)

    async def _log_in(self) -> None:
        await self.log_out()
        try:
            reply = await self._once("POST", self.link(self._sessions, "login"), self._login, {})
        except (NotSentYetError, NoAnswerError) as error:
            raise NotSentYetError(str(error)) from None
        except ServiceError as error:
            raise NotSentError(str(error)) from None
        if reply.status in (429, 500, 502, 503, 504) or "SessionLimitExceeded" in str(reply.body):
            raise NotSentYetError(f"{self.host} cannot open a session now: {self.complaint(reply)}")
        token = reply.headers.get("X-Auth-Token", "")
        if reply.status >= 300 or not token:
            raise self._refused()
        self._secrets.append(token)
        self._credentials = {"X-Auth-Token": token}
        if given := reply.headers.get("Location") or at(reply.body, "@odata.id"):
            # Only the path is used: a BMC may give itself another name here.
            with suppress(ServiceError, httpx.InvalidURL):
                self._session = self.link(httpx.URL(str(given)).path, "session")

    def _refused(self) -> LoginError:
        return LoginError(f"{self.host} refused the user or the password")

    async def _once(
        self, method: str, url: httpx.URL, body: object, headers: dict[str, str]
    ) -> Reply:
        content = bytearray()
        try:
            async with self._http.stream(method, url, json=body, headers=headers) as reply:
                async for chunk in reply.aiter_bytes():
                    content += chunk
                    if len(content) > _MOST_BYTES:
                        raise ServiceError(f"{self.host} sent a reply of more than 1 MiB")
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            why = self.quote(str(error)) or "timed out"
            kind = NotSentError if any(words in why for words in _WRONG_SET_UP) else NotSentYetError
            raise kind(f"no connection to {self.host} was made: {why}") from None
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
            raise NoAnswerError(f"{self.host} gave no answer: {type(error).__name__}") from None
        try:
            return Reply(reply.status_code, reply.headers, json.loads(content))
        except (ValueError, RecursionError):
            return Reply(reply.status_code, reply.headers, None)


def _origin(url: httpx.URL) -> tuple[object, ...]:
    return url.scheme, url.userinfo, url.host, 443 if url.port is None else url.port


def at(body: Any, *keys: str) -> Any:
    for key in keys:
        body = body.get(key) if isinstance(body, dict) else None
    return body


def list_at(body: Any, *keys: str) -> list[Any]:
    found = at(body, *keys)
    return found if isinstance(found, list) else []
