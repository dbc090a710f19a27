"""Silences in Alertmanager. Their author, `nodeward/CLUSTER/NODE`, is the only record of them."""

import asyncio
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import quote

import httpx

from nodeward.adapters.http import headers_of, why_unreachable
from nodeward.config.addresses import is_loopback
from nodeward.config.certificates import trusting
from nodeward.config.connections import Alertmanager
from nodeward.errors import ServiceError
from nodeward.model.wording import one_line
from nodeward.policies.matching.silences import LASTS, Matcher, silences_for
from nodeward.policies.spec.policy import Spec

_TIMEOUT = 5.0
# An older one ignores `isEqual`, and would silence the very alerts that must be spared.
_OLDEST = (0, 22)


@dataclass(frozen=True, slots=True)
class _Silence:
    id: str
    author: str
    starts_at: str
    matchers: frozenset[Matcher]


class AlertmanagerSilences:
    def __init__(
        self, settings: Alertmanager, clusters: Mapping[str, str], node_labels: Sequence[str]
    ) -> None:
        """`clusters` gives the value of each one's `cluster` label."""
        self.enabled, self._clusters, self._node_labels = settings.silence, clusters, node_labels
        url, ca_file = httpx.URL(settings.url), settings.ca_file
        self._http = httpx.AsyncClient(
            base_url=url.copy_with(userinfo=b""),
            headers=headers_of(settings),
            verify=trusting("alertmanager.caFile", ca_file) if ca_file else True,
            timeout=_TIMEOUT,
            trust_env=not is_loopback(url.host),
        )

    async def keep(
        self, cluster: str, node: str, aliases: Sequence[str], specs: Sequence[Spec]
    ) -> None:
        if problems := await self.check():
            raise ServiceError(f"Alertmanager: {problems[0]}")
        author, now = _author(cluster, node), datetime.now(UTC)
        # A repeated POST would make a second silence, unless it names the first.
        left = [silence for silence in await self._in_force() if silence.author == author]
        for matchers in silences_for(aliases, self._node_labels, specs, self._clusters[cluster]):
            body = {
                "matchers": [
                    {"name": m.label, "value": m.pattern, "isRegex": True, "isEqual": m.matches}
                    for m in sorted(matchers)
                ],
                # Alertmanager moves a past start up to its own now, whatever our clock says.
                "startsAt": (now - timedelta(minutes=5)).isoformat(),
                "endsAt": (now + timedelta(seconds=LASTS)).isoformat(),
                "createdBy": author,
                "comment": f"nodeward is rebooting {node}, and ends this silence afterwards.",
            }
            if same := next((silence for silence in left if silence.matchers == matchers), None):
                left.remove(same)
                body |= {"id": same.id, "startsAt": same.starts_at}
            await self._call("POST", "silences", body)
        await self._end(left)

    async def remove(self, cluster: str, node: str) -> None:
        await self._end([s for s in await self._in_force() if s.author == _author(cluster, node)])

    async def remove_all(self) -> list[str]:
        authors = tuple(_author(cluster, "") for cluster in self._clusters)
        ours = [silence for silence in await self._in_force() if silence.author.startswith(authors)]
        await self._end(ours)
        return sorted(one_line(f"{s.author.partition('/')[2]}: {s.id}") for s in ours)

    async def check(self) -> list[str]:
        async with self._reading("status") as status:
            version = str(status["versionInfo"]["version"])
        # Mimir and others that embed it give a version of their own, or none.
        found = re.match(r"v?(\d+)\.(\d+)", version)
        if found and (int(found[1]), int(found[2])) < _OLDEST:
            return [f"it is version {one_line(version, 20)}, and silences need 0.22 or later"]
        return []

    async def close(self) -> None:
        await self._http.aclose()

    async def _in_force(self) -> list[_Silence]:
        async with self._reading("silences") as listed:
            return [_silence(raw) for raw in listed if raw["status"]["state"] != "expired"]

    async def _end(self, silences: Sequence[_Silence]) -> None:
        for silence in silences:
            try:
                await self._call("DELETE", f"silence/{quote(silence.id, safe='')}")
            except ServiceError:
                # Some versions refuse to end one that has just ended.
                if silence.id in (other.id for other in await self._in_force()):
                    raise

    @asynccontextmanager
    async def _reading(self, route: str) -> AsyncIterator[Any]:
        reply = await self._call("GET", route)
        try:
            yield reply.json()
        except (ValueError, KeyError, TypeError):
            raise ServiceError(
                "alertmanager.url answers, but it is not an Alertmanager API"
            ) from None

    async def _call(self, method: str, route: str, body: object = None) -> httpx.Response:
        try:
            async with asyncio.timeout(_TIMEOUT):
                reply = await self._http.request(method, f"api/v2/{route}", json=body)
        except (httpx.HTTPError, TimeoutError) as error:
            raise ServiceError(f"Alertmanager does not answer: {why_unreachable(error)}") from None
        if not reply.is_success:
            # A proxy's refusal may quote the credentials. Only a 400 comes from Alertmanager.
            why = one_line(reply.text, 200) if reply.status_code == 400 else reply.reason_phrase
            raise ServiceError(f"Alertmanager answered {reply.status_code}: {why}")
        return reply


def _author(cluster: str, node: str) -> str:
    return f"nodeward/{cluster}/{node}"


def _silence(raw: dict[str, Any]) -> _Silence:
    matchers = (Matcher(m["name"], m["value"], m.get("isEqual", True)) for m in raw["matchers"])
    return _Silence(str(raw["id"]), str(raw["createdBy"]), raw["startsAt"], frozenset(matchers))
