"""Tunes the garbage collector and the allocator for a large fleet."""

import ctypes
import gc
import time
from collections.abc import Mapping
from math import inf

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_OLDEST_GENERATION = 2


class PauseLimiter:
    """A callback for `gc`. After a slow collection, it freezes the objects that are left.

    In a storm, each scan of the large state would stop the process for seconds. Frozen objects
    are not scanned, so their reference cycles are freed only after `rescan_after` seconds.
    """

    def __init__(self, slow: float = 0.5, rescan_after: float = 3600) -> None:
        self._slow, self._rescan_after = slow, rescan_after
        self._began, self._rescan_at = 0.0, inf

    def __call__(self, phase: str, info: Mapping[str, int]) -> None:
        if info["generation"] != _OLDEST_GENERATION:
            return
        if phase == "start":
            self._began = time.thread_time()
            if time.monotonic() >= self._rescan_at:
                self._rescan_at = inf
                gc.unfreeze()
        elif time.thread_time() - self._began >= self._slow:
            self._rescan_at = min(self._rescan_at, time.monotonic() + self._rescan_after)
            gc.freeze()


def tune_memory() -> None:
    # By default, the garbage collector would scan a large fleet's objects in every round.
    gc.freeze()
    gc.set_threshold(50_000, 2, 2)
    gc.callbacks.append(PauseLimiter())
    # By default, glibc keeps a heap for each thread, and a storm's large buffers stay in them.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
        # Above the 256 KiB that asyncio allocates for each read from a socket.
        mallopt(_M_MMAP_THRESHOLD, 512 * 1024)
        mallopt(_M_TRIM_THRESHOLD, 2 * 1024 * 1024)
