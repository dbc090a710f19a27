"""HTTP to one tracker. It obeys rate limits, and knows when a request certainly had no effect."""

import asyncio
import base64
import math
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any

import httpx

from nodeward.errors import ServiceError, ThrottledError
from nodeward.model.fields import DAY, MINUTE, format_duration
from nodeward.model.wording import one_line

_MOST_REDIRECTS = 3
_NOT_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)
# These statuses are temporary: the same request may succeed later.
_TEMPORARY = (401, 407, 408, 409)

# Reading the trusted certificates blocks the event loop, so it is done once.
_tls = cache(httpx.create_ssl_context)


@dataclass(frozen=True)
class Timing:
    """The clock, and the waits in seconds."""

    now: Callable[[], float] = time.time
    request: float = 15.0
    # All the requests of one call to the tracker.
    call: float = 40.0
    # Between two writes, where a service asks for that.
    write_gap: float = 1.0


class NotDoneError(ServiceError):
    """The request had no effect. After a plain ServiceError, it may have had one."""


class RefusedError(NotDoneError):
    """The tracker will not do this, and would answer the same again."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


def basic(user: str, password: str) -> str:
    return f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"


class Client:
    """Errors name the host alone. They enter Temporal's history, and a URL may hold a secret."""

    def __init__(
        self,
        url: str,
        headers: Mapping[str, str],
        timing: Timing,
        *,
        secrets: Sequence[str] = (),
        explain: Callable[[Any], str] = lambda _: "",
        serial_writes: bool = False,
        is_anonymous: Callable[[httpx.Headers], bool] = lambda _: False,
        login_hint: str = "",
        section: str = "tickets",
    ) -> None:
        """`explain` finds the reason in the JSON of a refusal. `secrets` are taken out of it.

        `is_anonymous` tells a reply that was given as to a visitor who has not logged in.
        """
        self._is_anonymous = is_anonymous
        self._login_advice = f"Check the credentials under {section}{login_hint}"
        self._url, self._timing, self._explain = httpx.URL(url), timing, explain
        self.host = self._url.host
        self._secrets = [*headers.get("Authorization", "").split()[1:], *secrets]
        self._http = httpx.AsyncClient(
            headers={"Accept": "application/json", **headers},
            verify=_tls(),
            timeout=httpx.Timeout(timing.request, connect=timing.request / 3),
        )
        self._quiet_until = 0.0
        self._writer = asyncio.Lock() if serial_writes else None
        self._next_write = 0.0

    @property
    def wait(self) -> float:
        """The seconds left until the tracker's rate limit allows a request."""
        return max(0.0, self._quiet_until - self._timing.now())

    async def get(self, path: str, **params: str | int) -> Any:
        return (await self.send("GET", path, params=params)).json()

    async def send(
        self,
        method: str,
        path: str = "",
        body: Any = None,
        *,
        params: Mapping[str, str | int] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> httpx.Response:
        """`path` is below the tracker's URL, or is a whole URL that the tracker gave."""
        whole = f"{self._url}{path}" if path[:1] in ("", "/") else path
        url = self._own(httpx.URL(whole, params=params) if params else httpx.URL(whole))
        async with self._turn(method):
            for _ in range(_MOST_REDIRECTS + 1):
                reply = await self._once(method, url, body, headers)
                # Only these two ask for the same write elsewhere.
                repeatable = method == "GET" or reply.status_code in (307, 308)
                if not (reply.has_redirect_location and repeatable):
                    return self._accepted(reply)
                url = self._own(url.join(reply.headers["Location"]))
        raise NotDoneError(f"{self.host} redirects again and again. Check its url")

    async def close(self) -> None:
        await self._http.aclose()

    def _own(self, url: httpx.URL) -> httpx.URL:
        if (url.scheme, url.netloc) != (self._url.scheme, self._url.netloc):
            raise NotDoneError(
                f"{self.host} points to another server, which gets no token. Check its url"
            )
        return url

    @asynccontextmanager
    async def _turn(self, method: str) -> AsyncIterator[None]:
        if method == "GET" or not self._writer:
            yield
            return
        longest_wait = self._timing.call / 4
        try:
            async with asyncio.timeout(longest_wait):
                await self._writer.acquire()
        except TimeoutError:
            raise ThrottledError(
                f"other tickets are queued for {self.host}", longest_wait
            ) from None
        try:
            await asyncio.sleep(self._next_write - time.monotonic())
            yield
        finally:
            self._next_write = time.monotonic() + self._timing.write_gap
            self._writer.release()

    async def _once(
        self, method: str, url: httpx.URL, body: Any, headers: Mapping[str, str] | None
    ) -> httpx.Response:
        if self.wait:
            raise self._throttled()
        try:
            reply = await self._http.request(method, url, json=body, headers=headers)
        except httpx.HTTPError as error:
            kind = NotDoneError if isinstance(error, _NOT_SENT) else ServiceError
            why = "its certificate is not trusted" if "CERTIFICATE_VERIFY" in str(error) else ""
            raise kind(f"{self.host} does not answer: {why or type(error).__name__}") from None
        now = self._timing.now()
        if pause := _pause(reply, now):
            self._quiet_until = max(self._quiet_until, now + pause)
            if reply.status_code in (403, 429):
                raise self._throttled()
        return reply

    def _throttled(self) -> ThrottledError:
        wait = self.wait
        return ThrottledError(
            f"{self.host} limits our rate, and asks for {format_duration(math.ceil(wait))}", wait
        )

    def _accepted(self, reply: httpx.Response) -> httpx.Response:
        status, is_read = reply.status_code, reply.request.method == "GET"
        # A write that succeeded has had its effect, under whatever name.
        if self._is_anonymous(reply.headers) and (is_read or reply.is_client_error):
            raise NotDoneError(f"{self.host} did not accept the token. {self._login_advice}")
        if reply.is_success or (status == 304 and is_read):
            return reply
        message = f"{self.host} answered {status}{self._reason(reply)}"
        if not reply.is_client_error:
            raise ServiceError(message)
        if status == 401:
            message += f". {self._login_advice}"
        raise NotDoneError(message) if status in _TEMPORARY else RefusedError(message, status)

    def _reason(self, reply: httpx.Response) -> str:
        try:
            reason = self._explain(reply.json())
        except (ValueError, LookupError, TypeError, AttributeError):
            return ""
        for secret in self._secrets:
            reason = reason.replace(secret, "***")
        return f": {one_line(reason).rstrip('.')}" if reason else ""


def _pause(reply: httpx.Response, now: float) -> float:
    """The seconds for which this reply asks us to send nothing."""
    headers, status = reply.headers, reply.status_code
    asked = _seconds(headers.get("Retry-After", ""), now) if reply.is_error else None
    reset = headers.get("X-RateLimit-Reset", "")
    if asked is None and headers.get("X-RateLimit-Remaining") == "0" and reset.isdecimal():
        asked = float(reset) - now
        if asked <= 0 and not reply.is_error:
            return 0.0
    if asked is None and (status == 429 or (status == 403 and "rate limit" in reply.text.lower())):
        asked = MINUTE
    return 0.0 if asked is None else min(max(asked, 1.0), DAY)


def _seconds(retry_after: str, now: float) -> float | None:
    if retry_after.replace(".", "", 1).isdecimal():
        return float(retry_after)
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(retry_after).timestamp() - now
    return None
