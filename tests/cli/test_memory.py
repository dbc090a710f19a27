import gc
import weakref

import pytest

from nodeward.cli.memory import PauseLimiter


class Cycle:
    def __init__(self):
        self.itself = self


@pytest.mark.parametrize(
    ("slow", "rescan_after", "is_freed"),
    [(3600, 3600, True), (0, 3600, False), (0, 0, True)],
    ids=["after a quick collection", "after a slow one", "when the full scan is due"],
)
def test_what_survives_a_slow_collection_is_skipped_until_a_full_scan(slow, rescan_after, is_freed):
    survivor = Cycle()
    reference = weakref.ref(survivor)
    gc.callbacks.append(limiter := PauseLimiter(slow, rescan_after))
    try:
        gc.collect()
        del survivor
        gc.collect()
        assert (reference() is None) == is_freed
    finally:
        gc.callbacks.remove(limiter)
        gc.unfreeze()
