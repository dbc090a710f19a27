"""Keeps one kind of custom resource in step with the coordinator.

Every worker does so, and none leads. Each write names the revision that was seen *before* the
coordinator was asked, so an older answer can never overwrite a newer one.
"""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import NoReturn

from nodeward.adapters.schedulers.kubernetes.api import Api, Json
from nodeward.adapters.schedulers.kubernetes.feed import Feed
from nodeward.errors import ServiceError

log = logging.getLogger(__name__)

GROUP, VERSION = "nodeward.dev", "v1"

LOOK_EVERY = 1.0
# Skip this many polls while the coordinator is busy, since a query slows it down.
_MAX_SKIPPED_POLLS = 10
# After a query, pause this many times as long as the query took.
REST_FACTOR, _MAX_PAUSE = 20, 60.0
# Spent budget comes back with time alone.
_ASK_ANYWAY_EVERY = 300.0
WRITES_A_SECOND, _WRITES_A_ROUND = 20, 200


@dataclass(frozen=True, slots=True)
class Write:
    name: str
    method: str
    path: str
    body: Json


Plan = Callable[[Mapping[str, Json]], Awaitable[list[Write]]]


class Mirror:
    def __init__(self, api: Api, kind: str, on_change: Callable[[], None] = lambda: None) -> None:
        self._api, self._kind, self._on_change = api, kind, on_change
        self.path = f"/apis/{GROUP}/{VERSION}/{kind.lower()}s"
        self._feed = Feed(api, self.path, self._put)
        self.objects: dict[str, Json] = {}
        self.listed = False
        # Why the objects may be out of date.
        self.trouble = ""
        # Something other than the coordinator has changed since the last plan.
        self.stale = True

    async def load(self) -> None:
        try:
            await self._feed.load()
        except ServiceError as error:
            self._feed_changed(str(error))
        else:
            self._feed_changed("")

    async def follow(self) -> NoReturn:
        def tell(trouble: str) -> None:
            was_healthy = not self.trouble
            self._feed_changed(trouble)
            if trouble and was_healthy:
                log.warning(self.trouble)

        await self._feed.follow(tell)

    async def keep(self, plan: Plan, progress: Callable[[], Awaitable[object]]) -> NoReturn:
        """Carry out `plan` whenever an object changes, or the answer of `progress` does."""
        last: object = None
        planned_for: object = None
        planned_at, waited, said = 0.0, 0, ""
        while True:
            await asyncio.sleep(LOOK_EVERY)
            if not self.listed or self.trouble:
                continue
            try:
                now = await progress()
                busy, last = now != last, now
                overdue = time.monotonic() > planned_at + _ASK_ANYWAY_EVERY
                if not (self.stale or overdue or now != planned_for):
                    continue
                if busy and (waited := waited + 1) < _MAX_SKIPPED_POLLS:
                    continue
                self.stale, planned_for, planned_at, waited = False, now, time.monotonic(), 0
                await self._round(plan)
                said = ""
            except ServiceError as error:
                if str(error) != said:
                    said = str(error)
                    log.warning("The %s resources are out of date. %s", self._kind, said)
                self.stale = True
                await asyncio.sleep(LOOK_EVERY * _MAX_SKIPPED_POLLS)

    async def send(self, write: Write) -> None:
        reply = await self._api.call(write.method, write.path, write.body)
        # Another writer came first. The watch reports that, which starts another round.
        if reply.status not in (404, 409):
            reply.require()

    async def _round(self, plan: Plan) -> None:
        seen, began = dict(self.objects), time.monotonic()
        writes = await plan(seen)
        rest_until = began + min((time.monotonic() - began) * REST_FACTOR, _MAX_PAUSE)
        # Replicas then share the work, and do not all race for the same object.
        random.shuffle(writes)
        self.stale |= len(writes) > _WRITES_A_ROUND
        for write in writes[:_WRITES_A_ROUND]:
            if self.objects.get(write.name) is seen.get(write.name):
                await self.send(write)
                await asyncio.sleep(1 / WRITES_A_SECOND)
        await asyncio.sleep(max(0.0, rest_until - time.monotonic()))

    def _put(self, name: str, raw: Json | None) -> None:
        if raw:
            raw["metadata"].pop("managedFields", None)
            self.objects[name] = raw
        else:
            self.objects.pop(name, None)
        self.stale = True
        self._on_change()

    def _feed_changed(self, trouble: str) -> None:
        if trouble:
            hint = " Apply deploy/crds/." if "answered 404" in trouble else ""
            trouble = f"The {self._kind} resources cannot be listed. {trouble.rstrip('.')}.{hint}"
        self.trouble, self.listed = trouble, self.listed or not trouble
        self._on_change()


def manifest(kind: str, name: str, over: Json | None, status: Json) -> Json:
    """An object to create, or to put in the place of `over` unless that has changed."""
    guard = {"resourceVersion": over["metadata"]["resourceVersion"]} if over else {}
    return {
        "apiVersion": f"{GROUP}/{VERSION}",
        "kind": kind,
        "metadata": {"name": name, **guard},
        "status": status,
    }
