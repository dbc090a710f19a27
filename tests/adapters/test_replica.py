"""A read is current once the events from before it are decided, whatever has come since."""

from nodeward.adapters.temporal.replica import Replica
from nodeward.model.protocol import Cursor, Failure, Page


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
