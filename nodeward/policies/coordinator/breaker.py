"""The breaker: too many faults at once mean a broken monitor or a shared cause, not bad GPUs."""

from collections import Counter
from collections.abc import Sequence

from nodeward.policies.coordinator.assessment import Assessment
from nodeward.policies.coordinator.gates import Usage
from nodeward.policies.coordinator.state import State
from nodeward.policies.fields import format_duration
from nodeward.policies.wording import listing, moment


def judge_breaker(state: State, used: Usage, members: Sequence[Assessment], now: float) -> None:
    """Trip the pool's breaker if it is due. Call this before acting on any of `members`."""
    pool, breaker = used.pool, used.pool.spec.breaker
    if pool.tripped or state.partial:
        return
    oldest = now - breaker.within
    faults: Counter[str] = Counter()
    faulted = {
        node
        for node, at in state.recent_cordons.items()
        if at > max(oldest, pool.breaker_reset_at) and state.pool_of(node) is pool
    }
    for found in members:
        # A resume accepts the faults known by then. A person's own heals are no storm either.
        news = [e for e in found.evidence if e.received > pool.breaker_reset_at and not e.by]
        if news and max(found.cordon_at, *(e.received for e in news)) >= oldest:
            faulted.add(found.incident.node)
            faults.update({evidence.fault for evidence in news})
    if len(faulted) > breaker.limit(pool.size):
        shared = listing([f"{fault} on {count}" for fault, count in faults.most_common()], most=3)
        pool.tripped = (
            f"{len(faulted)} of {pool.size} nodes faulted within "
            f"{format_duration(breaker.within)} ({shared}) at {moment(now)}, "
            f"and breaker.maxFaulted is {breaker.max_faulted}"
        )
