"""List, then watch: the way to follow Kubernetes objects without polling."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing
from typing import NoReturn

from nodeward.adapters.schedulers.kubernetes.api import Api, Json, RefusedError, Reply
from nodeward.errors import ServiceError

log = logging.getLogger(__name__)

_PAGE, _BETWEEN_YIELDS = 250, 10
_WATCH_SECONDS = 60


async def pages(api: Api, path: str, query: Mapping[str, str]) -> AsyncGenerator[Json]:
    """The server prepares each page while the caller reads the one before."""

    async def fetch(**token: str) -> Json:
        page = (
            await api.call("GET", path, query={**query, "limit": str(_PAGE), **token})
        ).require()
        if "metadata" not in page:
            raise ServiceError(f"Kubernetes sent something that is not a list for {path}")
        return page

    page = await fetch()
    while token := page["metadata"].get("continue"):
        following = asyncio.create_task(fetch(**{"continue": token}))
        try:
            yield page
            page = await following
        finally:
            following.cancel()
    yield page


async def items(api: Api, path: str, query: Mapping[str, str]) -> list[Json]:
    return [item async for page in pages(api, path, query) for item in page.get("items") or []]


async def served(api: Api, group: str, resource: str, versions: Sequence[str]) -> str:
    """The first of these versions in which the engine can list the resource, or nothing."""
    found = await api.call("GET", f"/apis/{group}")
    if found.status in (403, 404):
        return ""
    offered = [version["version"] for version in found.require().get("versions", [])]
    for version in (version for version in versions if version in offered):
        reply = await api.call("GET", f"/apis/{group}/{version}/{resource}", query={"limit": "1"})
        if reply.status not in (403, 404):
            reply.require()
            return version
    return ""


class Feed:
    """Calls `on_change(name, object)` for every change, with None for an object that is gone."""

    def __init__(
        self,
        api: Api,
        path: str,
        on_change: Callable[[str, Json | None], None],
        query: Mapping[str, str] | None = None,
    ) -> None:
        self._api, self._path, self._query, self._on_change = api, path, query or {}, on_change
        self._known: set[str] = set()
        self._version = ""

    async def load(self) -> None:
        before, listed, version = set(self._known), set(), ""
        async for page in pages(self._api, self._path, self._query):
            version = page["metadata"]["resourceVersion"]
            for number, item in enumerate(page.get("items") or [], 1):
                listed.add(self._deliver(item))
                # Many clusters may be listing, and no timeout must pass while they do.
                if number % _BETWEEN_YIELDS == 0:
                    await asyncio.sleep(0)
        for name in before - listed:
            self._known.discard(name)
            self._notify(name, None)
        self._version = version

    async def follow(self, on_state: Callable[[str], None]) -> NoReturn:
        """Run for ever. `on_state` gets the error when the feed breaks, and "" when it recovers."""
        delay = 0.0
        while True:
            try:
                if not self._version:
                    await self.load()
                    on_state("")
                await self._watch()
                delay = 0.0
            except ServiceError as error:
                # Events may have been missed, so list again. A 410 is routine and not reported.
                self._version = ""
                if not (isinstance(error, RefusedError) and error.status == 410):
                    on_state(str(error))
                await asyncio.sleep(delay)
                delay = min(delay * 2 + 0.25, 3.0)

    async def _watch(self) -> None:
        query = {**self._query, "resourceVersion": self._version}
        async with aclosing(self._api.watch(self._path, query, _WATCH_SECONDS)) as events:
            async for event in events:
                item = event["object"]
                if event["type"] == "ERROR":
                    raise RefusedError(Reply(item.get("code", 500), item))
                self._version = item["metadata"]["resourceVersion"]
                if event["type"] != "BOOKMARK":
                    self._deliver(item, gone=event["type"] == "DELETED")

    def _deliver(self, item: Json, *, gone: bool = False) -> str:
        meta = item["metadata"]
        name: str = f"{meta['namespace']}/{meta['name']}" if "namespace" in meta else meta["name"]
        (self._known.discard if gone else self._known.add)(name)
        self._notify(name, None if gone else item)
        return name

    def _notify(self, name: str, item: Json | None) -> None:
        try:
            self._on_change(name, item)
        except Exception:
            # One object must not end the watch. What was known of it stays.
            log.exception("The change to %s in %s was not applied.", name, self._path)
