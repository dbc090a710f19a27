"""The real routes, coordinator and remediations, with Temporal's payloads between them."""

from functools import cache

import httpx

from nodeward.adapters.temporal.connection import CONVERTER, decode
from nodeward.errors import ServiceError
from tests.server.page.site import TOKEN, LiveWorld, Site

HEADERS = {"Authorization": f"Bearer {TOKEN}", "X-Nodeward-As": "on-call"}
# Temporal refuses a payload of 2 MiB, and one odd input must stay far from that.
_LARGEST_PAYLOAD = 2**17


async def through_temporal(value):
    payloads = CONVERTER.payload_converter.to_payloads([value])
    assert payloads[0].ByteSize() < _LARGEST_PAYLOAD
    return await decode(payloads, type(value))


def assert_plain(value):
    """Nothing in it can move a terminal's cursor, or fill a page."""
    if isinstance(value, str):
        assert value.replace("\n", "").isprintable() and len(value) < 5000, ascii(value[:200])
    elif isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            assert_plain(item)


class Engine:
    def __init__(self):
        self._site = Site(LiveWorld(3), webhookToken="for-alerts")
        self._first, workflows = self._site.world, self._site.workflows
        self._first.policies.of_clusters = {}
        for name in ("request", "change_rollout", "pause"):
            setattr(workflows, name, _sent(getattr(workflows, name)))
        workflows.store, workflows.has_run = _sent(self._store), self._has_run
        workflows.backlog, workflows.summary = self._backlog, self._summary
        transport = httpx.ASGITransport(self._site.app)
        self.http = httpx.AsyncClient(transport=transport, base_url="http://a", headers=HEADERS)

    def reset(self):
        self.world = self._site.workflows.world = LiveWorld(3)
        self._first.inventory.nodes = self.world.inventory.nodes
        return self

    async def _store(self, batch):
        self.world.tell(batch)
        return "run"

    async def _has_run(self, run):
        """So the receiver takes nothing for a repeat of an earlier input."""
        return False

    async def _backlog(self):
        return 0, 0

    async def _summary(self):
        raise ServiceError("No worker runs.")

    async def assert_shows(self, *routes):
        for route in ("status", *routes):
            assert_plain((await self.http.get(f"/api/v1/{route}")).raise_for_status().json())


def _sent(receive):
    async def send(value):
        return await receive(await through_temporal(value))

    return send


@cache
def the_engine():
    """The application is built once, because that takes longer than many inputs do."""
    return Engine().reset()


def assert_answered(reply):
    """It is served, or refused with a sentence."""
    assert reply.status_code < 500, reply.text
    if reply.is_client_error:
        assert_plain(detail := reply.json()["detail"])
        assert len(detail.split()) > 1
