"""An address that takes JSON by POST. Errors name its host alone, since a URL may hold a secret."""

import asyncio
import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import httpx
from pydantic import SecretStr

from nodeward.adapters.tickets.client import Client, Timing
from nodeward.errors import ServiceError

_TIMING = Timing(request=10.0, call=20.0)


class Hook:
    def __init__(
        self,
        section: str,
        url: str,
        token: SecretStr | None = None,
        *,
        timing: Timing = _TIMING,
        secrets: Sequence[str] = (),
        explain: Callable[[Any], str] = lambda _: "",
    ) -> None:
        """`section` is where the config has it."""
        headers = {"Authorization": f"Bearer {token.get_secret_value()}"} if token else {}
        self._url, self._timing = httpx.URL(url), timing
        self._client = Client(
            url, headers, timing, secrets=secrets, explain=explain, section=section
        )
        self.fingerprint = hashlib.sha256(" ".join([url, *secrets]).encode()).hexdigest()[:6]

    @property
    def wait(self) -> float:
        """The seconds for which the receiver has asked to be left alone."""
        return self._client.wait

    async def post(self, body: object) -> None:
        try:
            async with asyncio.timeout(self._timing.call):
                await self._client.send("POST", body=body)
        except TimeoutError:
            raise ServiceError(f"{self._url.host} did not send a complete response") from None

    async def check(self) -> list[str]:
        """It only connects: a receiver may act on any request."""
        host, port = self._url.host, self._url.port or (443 if self._url.scheme == "https" else 80)
        try:
            async with asyncio.timeout(self._timing.request):
                _, writer = await asyncio.open_connection(host, port)
        except OSError as error:
            return [f"cannot connect to {host}:{port}: {error.strerror or 'timed out'}"]
        writer.close()
        return []

    async def close(self) -> None:
        await self._client.close()
