"""People stop a pool, and let it go on."""

import zlib
from dataclasses import dataclass

from nodeward.model.audit import Action
from nodeward.model.wording import moment
from nodeward.policies.coordinator.state import State


@dataclass(frozen=True, slots=True)
class Pause:
    """Pause or resume one pool, or with no pool named, all of them."""

    paused: bool
    by: str
    pool: str = ""
    # A resume that cites a stop lifts that one, and no other.
    stop: str = ""


def stop_of(state: State, name: str) -> str:
    """A name for what stops this pool, or with no pool named, all of them. Each has its time."""
    pool = state.pools.get(name)
    reasons = [state.all_paused] if not name else []
    if pool:
        reasons = [pool.paused, pool.tripped, *(c.reason for c in pool.shared_causes.values())]
    return f"{zlib.crc32(' '.join([name, *reasons]).encode()):08x}" if any(reasons) else ""


def pause(state: State, asked: Pause, now: float) -> None:
    if asked.stop and not asked.paused and asked.stop != stop_of(state, asked.pool):
        return
    whose = f"Pool {asked.pool}" if asked.pool else "Every pool"
    action = Action.PAUSED if asked.paused else Action.RESUMED
    state.record(now, action, f"{whose} is {action}.", asked.by, pool=asked.pool)
    if not asked.paused:
        state.channel.set_outcome(stop_of(state, asked.pool), f"{asked.by} resumed.")
    reason = f"by {asked.by} since {moment(now)}" if asked.paused else ""
    everything = not (asked.pool or asked.paused or asked.stop)
    if not asked.pool:
        state.all_paused = reason
    if asked.pool and asked.pool not in state.pools:
        # No worker has brought its policy yet, and the stop must be there when one does.
        state.left_paused = reason
    elif everything:
        state.left_paused = state.left_tripped = ""
    for name, pool in state.pools.items():
        if name == asked.pool or everything:
            pool.paused = reason
            if not asked.paused:
                pool.reset_breaker(now)
