"""Trouble that concerns many nodes is one ticket, which stays open for as long as it lasts."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from math import inf

from nodeward.model.audit import Action
from nodeward.model.tickets import Event, TicketEvent
from nodeward.model.wording import listing
from nodeward.policies.coordinator import gates
from nodeward.policies.coordinator.assessment import Assessment
from nodeward.policies.coordinator.queue import PoolIncidents
from nodeward.policies.coordinator.state import NO_RECORDS, Alarm, Incident, State
from nodeward.policies.spec.policy import Timeouts

_MOST_NODES = 500
_MOST_LINES = 30
_USUAL = Timeouts()


@dataclass(frozen=True, slots=True)
class _Trouble:
    name: str
    title: str
    advice: str
    members: Collection[Assessment]
    # Whether the nodes wait for different things, so that each needs its own sentence.
    itemised: bool = False


_TOO_LARGE = _Trouble(
    "/too-large",
    "There are more open faults than Temporal can carry into a new run",
    "The coordinator goes on in its present run, whose history grows, and new alerts are refused "
    "once that is full. Until faults resolve, a worker that restarts may be unable to take it up. "
    "`nodeward release --selector` puts aside the faults that are false.",
    [],
)


def keep_alarms(state: State, rolls: dict[str, PoolIncidents], now: float) -> float:
    """Open, repeat and close alarms. Returns the time at which to look again."""
    look_at, lasting = inf, set()
    for name in (*state.pools, ""):
        pool, roll = state.pools.get(name), rolls[name]
        timeouts = pool.spec.timeouts if pool else _USUAL
        live = pool if pool and not pool.spec.dry_run else None
        overdue = []
        for found in roll.queued.values():
            # In a dry run or outside every pool, only a node that is still held is our concern.
            if not (live or found.incident.hold):
                continue
            due_at = found.incident.queued_since + (
                timeouts.cordon if _is_exposed(state, found.incident) else timeouts.reminder
            )
            if due_at <= now:
                overdue.append(found)
            else:
                look_at = min(look_at, due_at)
        stops = _stops(state, name, roll.members.values()) if live else ()
        for trouble in (*stops, *_delays(state, name, overdue, bool(live and live.tripped))):
            lasting.add(trouble.name)
            alarm = _sound(state, trouble, timeouts.reminder, now)
            look_at = min(look_at, alarm.told_at + timeouts.reminder)
    if state.too_large_since:
        lasting.add(_TOO_LARGE.name)
        _sound(state, _TOO_LARGE, _USUAL.reminder, now)
    for name in [name for name in state.alarms if name not in lasting]:
        alarm = state.alarms.pop(name)
        _post(state, alarm, "closed", _Trouble(name, alarm.title, "This is over.", []), now)
    return look_at


def _is_exposed(state: State, incident: Incident) -> bool:
    """Faulty and taking jobs, although nobody has asked for a stop."""
    facts = state.nodes[incident.node]
    if facts.cordoned or incident.aborted_by:
        return False
    return not (facts.pool and gates.stopped(state, facts.pool))


def _stops(state: State, name: str, members: Collection[Assessment]) -> Iterator[_Trouble]:
    """The stops that the engine has set by itself."""
    pool = state.pools[name]
    if NO_RECORDS in (pool.paused, state.all_paused):
        yield _Trouble(
            f"{name}/no-records", f"Pool {name} is paused", gates.paused(state, name), members
        )
    if pool.tripped:
        advice = f"{pool.tripped}. Nothing new is begun until `nodeward resume {name}`."
        faulty = [found for found in members if found.evidence]
        yield _Trouble(f"{name}/breaker", f"The breaker of pool {name} tripped", advice, faulty)
    for group, cause in pool.shared_causes.items():
        advice = (
            f"{cause.reason}. They are cordoned, and neither drained nor ticketed one by one. "
            f"`nodeward repaired --selector {group}` verifies and releases them, and "
            f"`nodeward resume {name}` handles each on its own."
        )
        sharing = [found for found in members if found.incident.shared_cause == group]
        yield _Trouble(
            f"{name}/{group}", f"Facility: {listing(cause.faults)} across {group}", advice, sharing
        )


def _delays(
    state: State, name: str, overdue: list[Assessment], tripped: bool
) -> Iterator[_Trouble]:
    whose = f"of pool {name}" if name else "outside every pool"
    if exposed := [found for found in overdue if _is_exposed(state, found.incident)]:
        title = f"Faulty nodes {whose} cannot be cordoned"
        yield _Trouble(
            f"{name}/not-cordoned", title, "They still take jobs.", exposed, itemised=True
        )
    waiting = [
        f for f in overdue if not (_is_exposed(state, f.incident) or f.incident.shared_cause)
    ]
    if waiting and not tripped:
        title = f"Nodes {whose} have waited for a long time"
        yield _Trouble(f"{name}/waiting", title, "Each line says for what.", waiting, itemised=True)


def _sound(state: State, trouble: _Trouble, remind_after: float, now: float) -> Alarm:
    alarm = state.alarms.get(trouble.name)
    if alarm is None:
        key = f"{state.cluster}/{trouble.name}/{state.next_number(now):x}"
        alarm = state.alarms[trouble.name] = Alarm(key, trouble.title, now)
        _post(state, alarm, "opened", trouble, now)
    elif now >= alarm.told_at + remind_after:
        alarm.told_at = now
        _post(state, alarm, "updated", trouble, now)
    return alarm


def _post(state: State, alarm: Alarm, event: Event, trouble: _Trouble, now: float) -> None:
    members = sorted(trouble.members, key=lambda found: found.incident.seniority)
    lines = [
        f"- {found.incident.node}: {listing(sorted({e.fault for e in found.evidence}))}"
        + (f". {found.incident.waiting_for}" if trouble.itemised else "")
        for found in members[:_MOST_LINES]
    ]
    if len(members) > _MOST_LINES:
        lines.append(f"- and {len(members) - _MOST_LINES} more, which `nodeward status` lists")
    alarm.body = "\n".join([trouble.advice, "", *lines]).strip()
    if event != "updated":
        action = Action.ALARM_RAISED if event == "opened" else Action.ALARM_ENDED
        pool = trouble.name.partition("/")[0]
        state.record(now, action, f"{alarm.title}. {trouble.advice}", pool=pool)
    state.outbox.add(
        TicketEvent(
            event=event,
            key=alarm.key,
            cluster=state.cluster,
            node="",
            nodes=sorted(found.incident.node for found in members)[:_MOST_NODES],
            faults=sorted({evidence.fault for found in members for evidence in found.evidence}),
            title=alarm.title,
            body=alarm.body,
            at=now,
        )
    )
