"""A read is current once the events from before it are decided, whatever has come since."""

import asyncio

from nodeward.adapters.temporal.chunks import to_chunks
from nodeward.adapters.temporal.replica import Patience, Replica
from nodeward.model.protocol import Cursor, Failure, Page
from nodeward.policies.coordinator.state import State
from tests.policies.coordinator.world import World
from tests.rig import until


async def read(*counts, failure=None):
    pages = [
        Page([], Cursor("r", "run"), received=r, decided=d, failure=failure) for r, d in counts
    ]

    async def query(_):
        return pages.pop(0)

    return (await Replica("c", query).read()).current, len(pages)


async def test_a_steady_flow_of_events_does_not_starve_a_read():
    assert await read((5, 3), (7, 4), (9, 5), (11, 9)) == (True, 1)


async def test_a_stuck_coordinator_is_not_current():
    assert await read((5, 4), failure=Failure(1.0, "a bug")) == (False, 0)


async def test_readers_share_a_query_but_never_one_that_began_before_them():
    asked, go = [], asyncio.Event()

    async def query(_):
        asked.append(number := len(asked) + 1)
        await go.wait()
        return Page([], Cursor(revision=str(number)))

    async def borrow(revision):
        return State(revision)

    replica = Replica("lab", query)
    replica.borrow = borrow
    first = asyncio.create_task(replica.read())
    await until(lambda: asked)
    later = asyncio.gather(*(replica.read() for _ in range(20)))
    go.set()
    assert ((await first).state.cluster, {one.state.cluster for one in await later}) == ("1", {"2"})


async def test_a_glance_at_a_copied_state_shows_each_change():
    world, sent = World(), {}

    async def query(_):
        changes = {k: v for k, v in world.recorder.records.items() if sent.get(k) != v}
        sent.update(changes)
        return Page(to_chunks(changes.items()), Cursor("r"))

    replica, patience = Replica("lab", query), Patience(5, 5, 5, 5)
    assert (await replica.glance(patience)).board.rows == []
    world.fire("n1")
    assert [row.node for row in (await replica.glance(patience)).board.rows] == ["n1"]
