"""Pausing and resuming pools."""

from dataclasses import dataclass

from nodeward.model.audit import Action
from nodeward.model.reasons import Reason
from nodeward.policies.coordinator import check_results
from nodeward.policies.coordinator.state import Pool, State, Stop

# The ID of the stop, where only checks are stopped.
ONLY_CHECKS = "checks"


@dataclass(frozen=True, slots=True)
class Pause:
    """Pause or resume one pool, or with no pool named, all of them."""

    paused: bool
    by: str
    pool: str = ""
    # A resume that cites a stop lifts that one, and no other.
    stop: str = ""
    reason: str = ""


def stop_of(state: State, name: str) -> str:
    """An ID for what stops this pool, or with no pool named, all of them."""
    stops = [] if name else [state.all_paused]
    if pool := state.pools.get(name):
        stops = [pool.paused, pool.tripped, *(cause.stop for cause in pool.shared_causes.values())]
    return f"{sum(stop.number for stop in stops if stop):08x}" if any(stops) else ""


def spend_unknown(state: State, now: float) -> Stop:
    """The one pause that no person has asked for."""
    return state.new_stop(Reason("SpendUnknown"), now)


def is_spend_unknown(stop: Stop | None) -> bool:
    return stop is not None and stop.reason.code == "SpendUnknown"


def is_outdated(state: State, asked: Pause) -> bool:
    return not asked.paused and asked.stop not in ("", stop_of(state, asked.pool) or ONLY_CHECKS)


def pause(state: State, asked: Pause, now: float) -> None:
    if is_outdated(state, asked):
        return
    action = Action.PAUSED if asked.paused else Action.RESUMED
    reason = Reason("PauseChanged", pool=asked.pool, action=action).with_why(asked.reason)
    state.audit(now, action, reason, asked.by, pool=asked.pool)
    stop = None
    if asked.paused:
        paused = Reason("PausedBy", by=asked.by, since=now)
        stop = state.new_stop(paused.with_why(asked.reason), now)
    else:
        resumed = Reason("ResumedBy", by=asked.by)
        state.set_outcome(stop_of(state, asked.pool), resumed.with_why(asked.reason))
    set_stops(state, asked, stop, now)
    for name in restarts_checks(state, asked):
        check_results.resume(state, name)


def set_stops(state: State, asked: Pause, stop: Stop | None, now: float) -> None:
    everything = not (asked.pool or asked.paused or asked.stop)
    if not asked.pool:
        state.all_paused = stop
    if asked.pool and asked.pool not in state.pools:
        # No worker has brought its policy yet, and the stop must be there when one does.
        state.left_paused = stop
    elif everything:
        state.left_paused = state.left_tripped = None
    for name, pool in state.pools.items():
        if name == asked.pool or everything:
            pool.paused = stop
            if not asked.paused:
                pool.reset_breaker(now)


def restarts_checks(state: State, asked: Pause) -> list[str]:
    """The pools whose stopped checks this runs again. A button for another stop runs none."""
    if asked.paused or asked.stop not in ("", ONLY_CHECKS):
        return []
    return [n for n, pool in state.pools.items() if asked.pool in ("", n) and stopped_checks(pool)]


def stopped_checks(pool: Pool) -> list[str]:
    return sorted(name for name, tally in pool.checks.items() if tally.stopped)
