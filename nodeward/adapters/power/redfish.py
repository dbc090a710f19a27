"""Power-cycles a machine through its BMC, with Redfish's ComputerSystem.Reset."""

import asyncio
import base64
import json
import logging
import ssl
from dataclasses import dataclass
from typing import Any

import httpx

from nodeward.adapters.power.addresses import bmc_host, fill, is_named
from nodeward.adapters.power.base import NotSentError, NotSentYetError, RebootRequest, not_sent
from nodeward.adapters.power.identity import confirm
from nodeward.config.power import Redfish
from nodeward.errors import ServiceError
from nodeward.model.fields import format_duration
from nodeward.model.wording import listing, one_line

log = logging.getLogger(__name__)

_MOST_BYTES = 1024 * 1024
_MOST_REDIRECTS = 3
_TASK_FAILED = ("Exception", "Killed", "Cancelled")
_WRONG_SET_UP = ("CERTIFICATE_VERIFY_FAILED", "Name or service not known")


class RedfishRebooter:
    repeatable = False

    def __init__(self, settings: Redfish, timeout: float) -> None:
        self._settings, self._timeout = settings, timeout

    async def send(self, request: RebootRequest) -> None:
        host = bmc_host(self._settings, request)
        deadline = asyncio.get_running_loop().time() + self._timeout
        async with httpx.AsyncClient(
            verify=self._tls(),
            # A proxy from the environment is another host.
            trust_env=False,
            # Shorter than the whole, so that a failure to connect is known for what it is.
            timeout=httpx.Timeout(None, connect=self._timeout / 3),
            # A reset sent on a connection that the BMC has just closed has an unknown outcome.
            limits=httpx.Limits(max_keepalive_connections=0),
        ) as client:
            bmc = _Bmc(client, host, self._settings)
            try:
                async with asyncio.timeout_at(deadline):
                    target, reset_type = await self._discover(bmc, request)
            except TimeoutError:
                raise NotSentYetError(self._late(f"{host} did not describe its system")) from None
            except (NotSentYetError, _NoAnswerError) as error:
                raise NotSentYetError(str(error)) from None
            except ServiceError as error:
                raise NotSentError(str(error)) from None
            try:
                async with asyncio.timeout_at(deadline):
                    await _reset(bmc, target, reset_type)
            except TimeoutError:
                raise ServiceError(self._late(f"{host} did not confirm {reset_type}")) from None

    async def trouble(self, request: RebootRequest) -> str:
        return ""

    async def withdraw(self, node: str) -> None:
        """A reset cannot be undone."""

    async def check(self) -> list[str]:
        try:
            self._tls()
        except NotSentError as error:
            return [str(error)]
        return []

    def _late(self, what: str) -> str:
        return f"{what} within {format_duration(self._timeout)}"

    def _tls(self) -> ssl.SSLContext | bool:
        if self._settings.insecure_skip_verify:
            return False
        try:
            return ssl.create_default_context(cafile=self._settings.ca_file)
        except OSError as error:
            why = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else None
            raise NotSentError(
                f"caFile {self._settings.ca_file} cannot be used: {why or error.strerror}"
            ) from None

    async def _discover(self, bmc: "_Bmc", request: RebootRequest) -> tuple[httpx.URL, str]:
        """Where to send the reset, and its type. This only reads."""
        node = request.node
        system = await bmc.read(await self._find_system(bmc, node))
        reported = _at(system, "UUID"), _at(system, "SerialNumber")
        confirm(request, bmc.host, reported, named=is_named(self._settings, node, bmc.host))
        action = _at(system, "Actions", "#ComputerSystem.Reset")
        target = bmc.link(_at(action, "target"), "reset action")
        reset_type: str = self._settings.reset_type
        if _at(system, "PowerState") == "Off":
            log.info("%s is off, so it gets On and not %s", node, reset_type)
            reset_type = "On"
        offered = await _reset_types(bmc, action)
        if offered and reset_type not in offered:
            raise NotSentError(
                f"{bmc.host} does not offer the reset type {reset_type}. "
                f"It offers: {bmc.quote(listing(offered, 15))}"
            )
        return target, reset_type

    async def _find_system(self, bmc: "_Bmc", node: str) -> httpx.URL:
        root = await bmc.read(bmc.root)
        systems = bmc.link(_at(root, "Systems", "@odata.id"), "list of systems")
        if self._settings.system:
            name = fill(self._settings.system, node)
            return bmc.link(f"{str(systems).rstrip('/')}/{name}", "system")
        page = await bmc.read(systems)
        links = [_at(member, "@odata.id") for member in _list(page, "Members")]
        has_more = _at(page, "Members@odata.nextLink")
        if len(links) > 1 or has_more or _at(page, "Members@odata.count") not in (None, 0, 1):
            names = listing([str(link).rstrip("/").rpartition("/")[2] for link in links])
            raise NotSentError(
                f"{bmc.host} has several systems ({bmc.quote(names)}). Set system to the right one"
            )
        return bmc.link(links[0] if links else None, "system")


@dataclass(frozen=True, slots=True)
class _Reply:
    status: int
    headers: httpx.Headers
    body: Any


class _NoAnswerError(ServiceError):
    """This one request may have arrived."""


class _Bmc:
    """Requests to one BMC. Whatever it answers, the password goes to no other host or port."""

    def __init__(self, client: httpx.AsyncClient, host: str, settings: Redfish) -> None:
        self._client, self.host = client, host
        try:
            self.root = httpx.URL(
                scheme="https", host=host, port=settings.port, path="/redfish/v1/"
            )
            _origin(self.root)
        except (httpx.InvalidURL, ValueError):
            raise NotSentError(f"{host} cannot be the host of a URL") from None
        password = settings.password.get_secret_value()
        token = base64.b64encode(f"{settings.user}:{password}".encode()).decode()
        self._secrets = (token, password)
        self._headers = {
            "Authorization": f"Basic {token}",
            "Accept": "application/json",
            "Accept-Encoding": "identity",
            "OData-Version": "4.0",
        }

    def link(self, given: object, what: str) -> httpx.URL:
        if not isinstance(given, str) or not given:
            raise ServiceError(f"{self.host} names no {what}")
        try:
            url = self.root.join(given)
            if _origin(url) == _origin(self.root):
                return url
        except (httpx.InvalidURL, ValueError):
            pass
        raise ServiceError(f"{self.host} points elsewhere for its {what}, which is not followed")

    def quote(self, text: str) -> str:
        """The BMC's error message, which may repeat the request."""
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return one_line(text)

    def complaint(self, reply: _Reply) -> str:
        body = reply.body
        details = _list(body, "error", "@Message.ExtendedInfo") or _list(body, "Messages")
        texts = [_at(detail, "Message") or _at(detail, "MessageId") for detail in details]
        said = " ".join(t for t in texts or [_at(body, "error", "message")] if isinstance(t, str))
        return self.quote(said) or "no reason given"

    async def read(self, url: httpx.URL) -> Any:
        reply = await self.get(url)
        if reply.status == 401:
            raise ServiceError(f"{self.host} refused the user or the password")
        if reply.status != 200 or not isinstance(reply.body, dict):
            said = "it is no Redfish reply" if reply.status == 200 else self.complaint(reply)
            where = self.quote(url.path)
            raise not_sent(reply.status, f"{self.host} answered {reply.status} for {where}: {said}")
        return reply.body

    async def get(self, url: httpx.URL) -> _Reply:
        for _ in range(_MOST_REDIRECTS + 1):
            reply = await self.call("GET", url)
            if reply.status not in (301, 302, 303, 307, 308):
                return reply
            url = self.link(reply.headers.get("Location"), "redirect")
        raise ServiceError(f"{self.host} redirects again and again")

    async def call(self, method: str, url: httpx.URL, body: object = None) -> _Reply:
        content = bytearray()
        try:
            async with self._client.stream(method, url, json=body, headers=self._headers) as reply:
                async for chunk in reply.aiter_bytes():
                    content += chunk
                    if len(content) > _MOST_BYTES:
                        raise ServiceError(f"{self.host} sent a reply of more than 1 MiB")
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            why = self.quote(str(error)) or "timed out"
            kind = NotSentError if any(words in why for words in _WRONG_SET_UP) else NotSentYetError
            raise kind(f"no connection to {self.host} was made: {why}") from None
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
            raise _NoAnswerError(f"{self.host} gave no answer: {type(error).__name__}") from None
        try:
            return _Reply(reply.status_code, reply.headers, json.loads(content))
        except (ValueError, RecursionError):
            return _Reply(reply.status_code, reply.headers, None)


async def _reset_types(bmc: _Bmc, action: Any) -> list[str]:
    """Empty if the BMC does not say. Its answer to the reset then decides."""
    offered = _list(action, "ResetType@Redfish.AllowableValues")
    if not offered and (info := _at(action, "@Redfish.ActionInfo")):
        described = await bmc.get(bmc.link(info, "list of reset types"))
        for parameter in _list(described.body, "Parameters"):
            if _at(parameter, "Name") == "ResetType":
                offered = _list(parameter, "AllowableValues")
    return [str(value) for value in offered]


async def _reset(bmc: _Bmc, target: httpx.URL, reset_type: str) -> None:
    # One POST, and no redirect is followed: that would be a second one.
    reply = await bmc.call("POST", target, {"ResetType": reset_type})
    if not 200 <= reply.status < 300:
        said = f"{bmc.host} answered {reply.status} to {reset_type}: {bmc.complaint(reply)}"
        raise not_sent(reply.status, said) if 400 <= reply.status < 500 else ServiceError(said)
    if reply.status == 202 and (monitor := reply.headers.get("Location")):
        try:
            await _follow_task(bmc, bmc.link(monitor, "task monitor"))
        except ServiceError as error:
            raise ServiceError(f"{reset_type} was accepted, but {error}") from None


async def _follow_task(bmc: _Bmc, monitor: httpx.URL) -> None:
    while True:
        reply = await bmc.get(monitor)
        state = _at(reply.body, "TaskState")
        # A BMC may drop the monitor as soon as the task has ended.
        if reply.status in (404, 410):
            return
        if reply.status >= 300 or state in _TASK_FAILED:
            raise ServiceError(f"its task on {bmc.host} failed: {bmc.complaint(reply)}")
        # Some BMCs link to the task itself, which answers 200 while it runs.
        if state == "Completed" or (reply.status != 202 and not state):
            return
        wait = reply.headers.get("Retry-After", "")
        await asyncio.sleep(min(max(float(wait), 0.1), 5) if wait.isdecimal() else 1)


def _origin(url: httpx.URL) -> tuple[object, ...]:
    return url.scheme, url.userinfo, url.host, 443 if url.port is None else url.port


def _at(body: Any, *keys: str) -> Any:
    for key in keys:
        body = body.get(key) if isinstance(body, dict) else None
    return body


def _list(body: Any, *keys: str) -> list[Any]:
    found = _at(body, *keys)
    return found if isinstance(found, list) else []
