"""Runs a property: on a few fixed inputs in `make test`, and on new ones in `make fuzz`."""

import asyncio
import inspect
import os
import time

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

# In CPU time, which other processes do not change. The engine has one thread for everything.
_SLOWEST_INPUT = 2.0
_BATCH = 50


def fuzz(*strategies, quick=20):
    """The property takes one value of each strategy. `quick` is how many `make test` tries."""

    def decorate(check):
        def test(request):
            seconds = float(os.environ.get("FUZZ_SECONDS", "0"))
            end, tried = time.monotonic() + seconds / len(request.session.items), 0

            @settings(
                max_examples=_BATCH if seconds else quick,
                derandomize=not seconds,
                deadline=None,
                # An input has three changes at most, and shrinking it could take minutes.
                phases=[Phase.reuse, Phase.generate],
                suppress_health_check=list(HealthCheck),
            )
            @given(st.tuples(*strategies))
            def batch(values):
                nonlocal tried
                tried, began = tried + 1, time.thread_time()
                if inspect.isawaitable(result := check(*values)):
                    runner.run(result)
                # The first one also builds the application.
                assert tried == 1 or time.thread_time() - began < _SLOWEST_INPUT, "it is too slow"

            # With a factory, the other tests' loop stays the current one.
            with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
                batch()
                while time.monotonic() < end:
                    batch()
            request.node.user_properties.append(("inputs", tried))

        return test

    return decorate
