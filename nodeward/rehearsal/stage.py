"""Runs one of the engine's workflows with no Temporal, on the rehearsal's clock.

The SDK's `workflow.*` functions call an object that hangs on the running event loop. A `Stage` is
both that loop and that object. The SDK keeps this private, so its tests are what watch it.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine, Mapping
from contextvars import Context
from typing import Any, NoReturn, cast

from temporalio import workflow

from nodeward.rehearsal.clock import Clock

StandIn = Callable[..., Coroutine[Any, Any, Any]]


class ContinuedAsNew(Exception):  # noqa: N818 - it is no error
    """`args` are those of the next run."""


async def sleep_until(when: float) -> None:
    """For a stand-in, which runs on its workflow's stage."""
    clock = cast(Stage, asyncio.get_running_loop()).clock
    if when > clock.now:
        await workflow.sleep(when - clock.now)


class Stage:
    def __init__(self, clock: Clock, activities: Mapping[Any, StandIn], signal: StandIn) -> None:
        """`activities` has a stand-in for each of the engine's. `signal` gets those sent out."""
        self.clock, self._activities, self.signal = clock, activities, signal
        self._loop = cast(asyncio.AbstractEventLoop, self)
        self._ready: deque[tuple[Callable[..., object], tuple[Any, ...], Context]] = deque()
        self._conditions: dict[asyncio.Future[None], Callable[[], bool]] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._failure: BaseException | None = None
        setattr(self, "__temporal_workflow_runtime", self)

    def play(self) -> None:
        """Run until everything waits, as Temporal does in one workflow task."""
        outer = asyncio._get_running_loop()
        asyncio._set_running_loop(self._loop)
        try:
            while True:
                while self._ready:
                    callback, args, context = self._ready.popleft()
                    context.run(callback, *args)
                for waiter, holds in self._conditions.items():
                    if not waiter.done() and holds():
                        waiter.set_result(None)
                if not self._ready:
                    break
        finally:
            asyncio._set_running_loop(outer)
        if failure := self._failure:
            self._failure = None
            raise failure

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        self.play()

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, ContinuedAsNew):
            self._failure = self._failure or error

    # What asyncio's tasks and futures ask of a loop.

    def call_soon(self, callback: Callable[..., object], *args: Any, context: Context) -> None:
        self._ready.append((callback, args, context))

    def create_task(self, work: Coroutine[Any, Any, Any], **_: Any) -> asyncio.Task[Any]:
        task = asyncio.Task(work, loop=self._loop)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    def create_future(self) -> asyncio.Future[Any]:
        return asyncio.Future(loop=self._loop)

    def get_debug(self) -> bool:
        return False

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        """`_ended` has seen every error already."""

    # What the SDK asks of a workflow's runtime.

    def workflow_time_ns(self) -> int:
        return int(self.clock.now * 1e9)

    async def workflow_wait_condition(
        self,
        holds: Callable[[], bool],
        timeout: float | None = None,  # noqa: ASYNC109 - the SDK's signature
        **_: Any,
    ) -> None:
        waiter = self.create_future()

        def ring() -> None:
            waiter.set_exception(TimeoutError())
            self.play()

        timer = None if timeout is None else self.clock.after(timeout, ring)
        self._conditions[waiter] = holds
        try:
            await waiter
        finally:
            del self._conditions[waiter]
            if timer:
                timer.cancel()

    async def workflow_sleep(self, duration: float, **_: Any) -> None:
        try:
            await self.workflow_wait_condition(lambda: False, duration)
        except TimeoutError:
            return

    def workflow_start_activity(self, activity: Any, *args: Any, **_: Any) -> asyncio.Task[Any]:
        if activity not in self._activities:
            raise NotImplementedError(f"The rehearsal has no stand-in for {activity.__qualname__}")
        return self.create_task(self._activities[activity](*args))

    def workflow_continue_as_new(self, *args: Any, **_: Any) -> NoReturn:
        raise ContinuedAsNew(*args)

    def workflow_get_external_workflow_handle(self, *_: Any, **__: Any) -> "Stage":
        return self

    def workflow_info(self) -> "Stage":
        return self

    def is_continue_as_new_suggested(self) -> bool:
        return False

    def workflow_is_replaying(self) -> bool:
        """A replay writes no audit log, and neither may a rehearsal."""
        return True

    def workflow_patch(self, *_: Any, **__: Any) -> bool:
        return True

    def workflow_all_handlers_finished(self) -> bool:
        return True

    def workflow_set_current_details(self, _: str) -> None:
        """There is no UI."""
