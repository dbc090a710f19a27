"""A stand-in, and an outbox that delivers to it by a clock which the test moves."""

from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from nodeward.adapters.registry import build
from nodeward.adapters.tickets.client import Timing
from nodeward.config.drivers import TRACKERS
from nodeward.config.tickets import Tickets
from nodeward.model.tickets import TicketEvent, TicketRef

from .standins import READABLE, Webhook

LAG = 120


class Outbox:
    """Each call gets a new tracker, as it might after a restart."""

    def __init__(self):
        self.time, self.filing, self.service = 1_800_000_000.0, TicketRef(), None
        self.timing = Timing(now=self.now, write_gap=0)

    def now(self):
        return self.time

    def event(self, kind="opened", news="", **more):
        self.time += 1
        key, title = "prod/gpu-1/7", "gpu-1: GpuFallenOffBus"
        body = "Node gpu-1 needs a repair."
        event = TicketEvent(kind, key, "prod", "gpu-1", ["gpu-1"], ["X"], title, body, self.time)
        return replace(event, news=news, **more)

    @asynccontextmanager
    async def tracker(self, **timing):
        settings = Tickets.model_validate(self.service.settings)
        tracker = await build(TRACKERS, settings.drivers, timing=replace(self.timing, **timing))
        try:
            yield tracker
        finally:
            await tracker.close()

    async def post(self, event, **timing):
        async with self.tracker(**timing) as tracker:
            posted = await tracker.post(event, self.filing)
        self.filing = posted.filing
        return posted

    async def deliver(self, event):
        """Try until it is delivered. Returns the errors on the way."""
        errors = []
        while (posted := await self.post(event)).error:
            errors.append(posted.error)
            assert len(errors) < 10, errors
            self.time += max(posted.retry_after, LAG / 3)
        assert not self.filing.unsure_since
        return errors

    async def send(self, kind="opened", news="", **more):
        """Deliver a new event at the first try. Returns the newest ticket."""
        assert await self.deliver(self.event(kind, news, **more)) == []
        return self.service.tickets[-1] if self.service.tickets else None

    async def standing(self):
        async with self.tracker() as tracker:
            return await tracker.standing(self.filing.ref)

    async def check(self):
        async with self.tracker() as tracker:
            return await tracker.check()


def on(*kinds):
    return pytest.mark.parametrize("service", kinds, indirect=True)


on_every_tracker = on(*READABLE, Webhook)


@pytest.fixture
def outbox(service):
    return service.outbox


@pytest.fixture(params=READABLE)
async def service(request):
    outbox = Outbox()
    keys = {} if request.param is Webhook else {"searchLag": f"{LAG}s"}
    async with request.param(outbox.now, **keys) as service:
        outbox.service, service.outbox = service, outbox
        yield service
