"""The remediations' progress reaches the coordinator in few signals."""

import asyncio

from nodeward.activities.progress import ProgressActivities
from nodeward.errors import ServiceError


class Coordinator:
    def __init__(self, refuses=()):
        self.signals, self.refuses, self.in_flight = [], refuses, 0

    async def signal(self, batch):
        self.in_flight += 1
        await asyncio.sleep(0)
        self.signals.append((batch, self.in_flight))
        self.in_flight -= 1
        if batch[0] in self.refuses:
            raise ServiceError("Temporal does not answer in time")


async def test_many_reports_share_signals_that_are_sent_one_at_a_time():
    coordinator = Coordinator()
    assert all(await asyncio.gather(*map(ProgressActivities(coordinator.signal).send, range(60))))
    assert coordinator.signals == [([*range(50)], 1), ([*range(50, 60)], 1)]


async def test_only_the_reports_in_a_signal_that_failed_count_as_not_sent():
    send = ProgressActivities(Coordinator(refuses=[0]).signal).send
    assert await asyncio.gather(*map(send, range(60))) == [False] * 50 + [True] * 10
    assert await send(60)
