"""When a decision sets a timer."""

import pytest

from nodeward.policies.machine import Commands, Pending, TimerFired


@pytest.mark.parametrize(
    ("pending", "is_set"), [(1010, False), (1060, False), (1061, True), (999, False), (900, True)]
)
def test_only_a_timer_that_will_fire_in_time_stands_in_for_a_new_one(pending, is_set):
    out = Commands(Pending(timers=[pending]), now=1000)
    out.wake(1060, "A reminder")
    assert bool(out.finish()) is is_set


@pytest.mark.parametrize(("early_by", "is_set_again"), [(0.01, False), (3600, True)])
def test_a_timer_does_not_move_the_time_past_a_clock_that_was_set_back(early_by, is_set_again):
    at = 10_000 + early_by
    out = Commands(Pending(timers=[at]), 10_000)
    out.timer_fired(TimerFired(at))
    assert (out.now < at) is is_set_again
