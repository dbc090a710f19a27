"""A problem that concerns many nodes is one ticket, which stays open for as long as it lasts."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from math import inf

from nodeward.model.audit import Action
from nodeward.model.reasons import Reason
from nodeward.model.records import Raised, is_trip
from nodeward.model.tickets import Event
from nodeward.policies.coordinator import gates
from nodeward.policies.coordinator.assessment import Assessment
from nodeward.policies.coordinator.incident import Incident
from nodeward.policies.coordinator.pauses import is_spend_unknown
from nodeward.policies.coordinator.queue import PoolIncidents
from nodeward.policies.coordinator.state import Alarm, Finished, State
from nodeward.policies.notifications.outbox import Member, Notice
from nodeward.policies.spec.policy import Timeouts

_MOST_NODES = 500
_MOST_LINES = 30
_USUAL = Timeouts()


@dataclass(frozen=True, slots=True)
class _Problem:
    name: str
    reason: Reason
    members: Collection[Assessment]
    # Whether the nodes wait for different things, so that each needs its own reason.
    itemised: bool = False


def keep_alarms(state: State, by_pool: dict[str, PoolIncidents], now: float) -> float:
    """Open, repeat and close alarms. Returns the time of the next check."""
    look_at, lasting = inf, set()
    for name in (*sorted(state.pools), ""):
        pool, incidents = state.pools.get(name), by_pool[name]
        timeouts = pool.spec.timeouts if pool else _USUAL
        live = pool if pool and not pool.spec.dry_run else None
        overdue, cut_off = [], []
        is_stopped = bool(pool and gates.stopped(state, name))
        for found in incidents.queued.values():
            # In a dry run or outside every pool, only a node that is still held is our concern.
            if not (live or found.incident.hold):
                continue
            if found.incident.reason and found.incident.reason.code == "SeveralNotReady":
                cut_off.append(found)
                continue
            is_exposed = not is_stopped and _is_exposed(state, found.incident)
            wait = timeouts.cordon if is_exposed else timeouts.reminder
            due_at = found.incident.queued_since + wait
            if due_at <= now:
                overdue.append(found)
            else:
                look_at = min(look_at, due_at)
        stops = [*_stops(state, name, incidents.members.values())] if live else []
        if cut_off:
            stops.append(
                _Problem(f"{name}/not-ready", Reason("PartitionAlarm", pool=name), cut_off)
            )
        for problem in (*stops, *_delays(state, name, overdue, bool(live and live.tripped))):
            lasting.add(problem.name)
            alarm = _raise(state, problem, timeouts.reminder, now)
            look_at = min(look_at, alarm.told_at + timeouts.reminder)
    for name in [name for name in state.alarms if name not in lasting]:
        alarm = state.alarms.pop(name)
        _post(state, alarm, "closed", _Problem(name, alarm.reason, []), now)
    return look_at


def _is_exposed(state: State, incident: Incident) -> bool:
    """Faulty and taking jobs, although nobody has asked for a stop."""
    facts = state.nodes[incident.node]
    if facts.cordoned or incident.aborted_by:
        return False
    return not (facts.pool and gates.stopped(state, facts.pool))


def _stops(state: State, name: str, members: Collection[Assessment]) -> Iterator[_Problem]:
    """The stops that the engine has set by itself."""
    pool = state.pools[name]
    if is_spend_unknown(pool.paused) or is_spend_unknown(state.all_paused):
        reason = Reason("PausedAlarm", gates.paused(state, name), pool=name)
        yield _Problem(f"{name}/no-records", reason, members)
    if pool.tripped:
        reason = Reason("BreakerAlarm", pool.tripped.reason, pool=name)
        yield _Problem(
            f"{name}/breaker", reason, [found for found in members if found.due or found.not_due]
        )
    for check, tally in sorted(pool.checks.items()):
        if tally.stopped:
            yield _Problem(f"{name}/{check}/stopped", tally.stopped, [])
    for group, cause in pool.shared_causes.items():
        reason = Reason(
            "FacilityAlarm", cause.stop.reason, pool=name, group=group, faults=cause.faults
        )
        sharing = [found for found in members if found.incident.shared_cause == group]
        yield _Problem(f"{name}/{group}", reason, sharing)


def _delays(
    state: State, name: str, overdue: list[Assessment], tripped: bool
) -> Iterator[_Problem]:
    if exposed := [found for found in overdue if _is_exposed(state, found.incident)]:
        reason = Reason("NotCordonedAlarm", owner=name)
        yield _Problem(f"{name}/not-cordoned", reason, exposed, itemised=True)
    waiting = [
        f for f in overdue if not (_is_exposed(state, f.incident) or f.incident.shared_cause)
    ]
    if waiting and not tripped:
        reason = Reason("LongWaitAlarm", owner=name)
        yield _Problem(f"{name}/waiting", reason, waiting, itemised=True)


def _raise(state: State, problem: _Problem, remind_after: float, now: float) -> Alarm:
    alarm = state.alarms.get(problem.name)
    if alarm is None:
        key = f"{state.cluster}/{problem.name}/{state.next_number(now):x}"
        alarm = state.alarms[problem.name] = Alarm(key, problem.reason, now)
        _post(state, alarm, "opened", problem, now)
    elif now >= alarm.told_at + remind_after:
        alarm.told_at = now
        _post(state, alarm, "updated", problem, now)
    return alarm


def _post(state: State, alarm: Alarm, event: Event, problem: _Problem, now: float) -> None:
    members = sorted(problem.members, key=lambda found: found.incident.seniority)
    alarm.reason, alarm.unlisted = problem.reason, max(0, len(members) - _MOST_LINES)
    alarm.members = [
        Member(
            found.incident.node,
            sorted({evidence.fault for evidence in found.evidence}),
            found.incident.reason if problem.itemised else None,
        )
        for found in members[:_MOST_LINES]
    ]
    pool = problem.name.partition("/")[0]
    if event == "opened":
        entry = state.audit(
            now, Action.ALARM_RAISED, Reason("AlarmRaised", alarm.reason), pool=pool
        )
        state.finished[alarm.key] = Finished(
            now, alarm=Raised(now, pool, is_trip(entry), alarm.key)
        )
    elif event == "closed":
        state.audit(now, Action.ALARM_ENDED, Reason("AlarmEnded", alarm.reason), pool=pool)
    state.outbox.add(
        Notice(
            event=event,
            key=alarm.key,
            cluster=state.cluster,
            node="",
            nodes=sorted(found.incident.node for found in members)[:_MOST_NODES],
            faults=sorted({evidence.fault for found in members for evidence in found.evidence}),
            at=now,
            subject=alarm.reason,
            news=Reason("Over") if event == "closed" else alarm.reason,
            members=alarm.members,
            unlisted=alarm.unlisted,
        )
    )
