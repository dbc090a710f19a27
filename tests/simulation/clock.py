"""An event loop whose time jumps to whatever is due next, and the engine's view of it."""

import asyncio
import heapq
import itertools
from collections import deque
from contextlib import ExitStack, contextmanager, nullcontext
from datetime import timedelta
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

from nodeward.activities import (
    actions,
    coordination,
    drain,
    job_owners,
    jobs,
    node_cache,
    readings,
    reboot,
    shutdown,
    steps,
    verify,
)
from nodeward.adapters.schedulers import inventory
from nodeward.adapters.schedulers.kubernetes import scheduler

START = 1_800_000_000.0
# Every callback takes this long, so that no two things happen at the same time.
_TICK = 0.0001
_READ_THE_CLOCK = (
    *(actions, coordination, drain, inventory, job_owners, jobs),
    *(node_cache, readings, reboot, scheduler, steps, verify),
)


class Call:
    __slots__ = ("args", "function")

    def __init__(self, function, args):
        self.function, self.args = function, args

    def cancel(self):
        self.function = None


class Clock(asyncio.AbstractEventLoop):
    """`elapsed` only rises. `now` is the time of day, which may jump either way."""

    def __init__(self, shortest_sleep):
        self.elapsed, self.offset = 0.0, START
        # A busy worker wakes late. It also makes the engine's polling cheap.
        self._shortest_sleep = shortest_sleep
        self._ready, self._timers, self._order, self._tasks = deque(), [], itertools.count(), []

    @property
    def now(self):
        return self.elapsed + self.offset

    def after(self, seconds, function, *args):
        call = Call(function, args)
        heapq.heappush(self._timers, (self.elapsed + seconds, next(self._order), call))
        return call

    def pause(self, seconds):
        woken = self.create_future()
        self.after(seconds, lambda: woken.done() or woken.set_result(None))
        return woken

    def run_for(self, seconds):
        ready, timers, until = self._ready, self._timers, self.elapsed + seconds
        while self.elapsed < until or ready:
            if ready:
                call = ready.popleft()
            elif timers and timers[0][0] <= until:
                at, _, call = heapq.heappop(timers)
                self.elapsed = max(self.elapsed, at)
            else:
                self.elapsed = until
                return
            if call.function:
                self.elapsed += _TICK
                call.function(*call.args)

    @contextmanager
    def running(self):
        """Meanwhile the activities read this clock, and need no Temporal around them."""
        time = SimpleNamespace(time=lambda: self.elapsed + self.offset, monotonic=self.time)
        started = SimpleNamespace(timestamp=time.time)
        info = SimpleNamespace(heartbeat_timeout=timedelta(hours=1), started_time=started)
        activity = SimpleNamespace(info=lambda: info, is_worker_shutdown=lambda: False)
        new_drain = partial(drain._Drain)
        replacements = [
            *((module, "time", time) for module in _READ_THE_CLOCK),
            *((module, "activity", activity) for module in (actions, shutdown, steps)),
            *((module, "heartbeating", nullcontext) for module in (coordination, jobs)),
            (drain, "_Drain", lambda *given: new_drain(*given, cleared_at=self.elapsed)),
        ]
        outer = asyncio._get_running_loop()
        with ExitStack() as stack:
            for replacement in replacements:
                stack.enter_context(patch.object(*replacement))
            stack.callback(asyncio._set_running_loop, outer)
            asyncio._set_running_loop(self)
            stack.callback(self._end_tasks)
            yield

    def _end_tasks(self):
        self._timers.clear()
        for task in self._tasks:
            task.cancel()
        self.run_for(0)

    # The rest is what asyncio asks of a loop.

    def time(self):
        return self.elapsed

    def call_soon(self, callback, *args, context=None):
        self._ready.append(call := Call(callback, args))
        return call

    def call_later(self, delay, callback, *args, context=None):
        return self.after(max(delay, self._shortest_sleep), callback, *args)

    def call_at(self, when, callback, *args, context=None):
        return self.after(when - self.elapsed, callback, *args)

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, coro, **_):
        self._tasks.append(task := asyncio.Task(coro, loop=self))
        return task

    def get_debug(self):
        return False

    def call_exception_handler(self, context):
        """Only the garbage collector calls this, for the tasks of a worker that was killed."""
