"""Keeps the reply to a command true: what has really changed, and what is still in the way."""

from copy import copy

from nodeward.model.reasons import Reason
from nodeward.policies.coordinator import gates, pauses
from nodeward.policies.coordinator.facts import NodeFacts
from nodeward.policies.coordinator.state import State

_LEAVES_THE_NODE = ("AbortAccepted", "FaultsDismissed")
_PROMISES_RELEASE = ("ReleaseAccepted", "RepairAccepted")
_PROMISES_WORK = (
    *("HealAccepted", "RetryAccepted", "GoNowAccepted"),
    *("TakeOutAccepted", "CheckAccepted"),
)
_MOST_STOPS = 3


def with_caveat(state: State, reply: Reason, node: str, facts: NodeFacts | None) -> Reason:
    if facts is None:
        return reply
    if reply.code in _LEAVES_THE_NODE:
        return reply.caused_by(Reason("StaysCordoned" if facts.cordoned else "StillTakesJobs"))
    if reply.code in _PROMISES_RELEASE:
        hold = state.incidents[node].hold
        return reply.caused_by(
            Reason("OthersCordonStays") if hold and hold.foreign_cordon else None
        )
    is_approval = reply.params.get("answer") == "approved"
    if (is_approval or reply.code in _PROMISES_WORK) and (obstacle := _obstacle(state, facts)):
        return reply.caused_by(Reason("NotYet", obstacle))
    return reply


def _obstacle(state: State, facts: NodeFacts) -> Reason | None:
    """Only what lasts until somebody changes it. `status` tells of the waits for a budget."""
    if len(facts.pools) > 1:
        return Reason("SeveralPolicies", pools=list(facts.pools))
    if facts.pool not in state.pools:
        return Reason("NoPolicy")
    if state.pools[facts.pool].spec.dry_run:
        return Reason("PoolInDryRun", pool=facts.pool)
    return gates.left_alone(facts.opted_out, facts.busy) or _stop(state, facts.pool)


def outcome_of_resume(state: State, asked: pauses.Pause) -> tuple[bool, list[Reason]]:
    """Whether to send this resume, and the sentences that say what it does. It changes nothing."""
    if pauses.is_outdated(state, asked):
        return False, [Reason("ResumeOutdated")]
    if asked.pool and asked.pool not in state.pools:
        return True, [Reason("ResumeStored")]
    after = copy(state)
    after.pools = {name: copy(pool) for name, pool in state.pools.items()}
    pauses.set_stops(after, asked, None, 0.0)
    left = _stops(after, [asked.pool] if asked.pool else [*after.pools])
    done = []
    if _pauses(after) < _pauses(state):
        done.append(Reason("PauseLiftedInPart" if left else "PauseLifted"))
    if _trips(after) < _trips(state):
        done.append(Reason("BreakerReset"))
    if pauses.restarts_checks(state, asked):
        done.append(Reason("ChecksResumed"))
    if not done:
        return not left, [Reason("NotResumed" if left else "NothingToResume"), *left]
    return True, done + left


def _pauses(state: State) -> int:
    stops = (state.all_paused, state.left_paused, *(pool.paused for pool in state.pools.values()))
    return sum(map(bool, stops))


def _trips(state: State) -> int:
    trips = sum(bool(pool.tripped or pool.shared_causes) for pool in state.pools.values())
    return trips + bool(state.left_tripped)


def _stops(state: State, pools: list[str]) -> list[Reason]:
    found: list[Reason] = []
    for name in pools:
        groups = (
            Reason("GroupBreakerTripped", group=group, verifies=cause.verify_when_cleared)
            for group, cause in state.pools[name].shared_causes.items()
        )
        found += (stop for stop in (_stop(state, name), *groups) if stop and stop not in found)
    more = len(found) - _MOST_STOPS
    return found if more <= 0 else [*found[:_MOST_STOPS], Reason("MoreStops", count=more)]


def _stop(state: State, pool: str) -> Reason | None:
    stop = gates.stopped(state, pool)
    # That one passes within seconds.
    return None if stop and stop.code == "WebhookIncomplete" else stop
