"""The coordinator's tickets, which also record that a breaker has tripped."""

from dataclasses import replace

from nodeward.migrations.v1 import convert
from nodeward.migrations.v1.convert import Json, as_type
from nodeward.model.reasons import Reason
from nodeward.model.records import Raised
from nodeward.model.tickets import TicketRef
from nodeward.policies.coordinator.state import Alarm, Finished, SharedCause, State
from nodeward.policies.notifications.outbox import Notice


def ticket_sent(state: State, event: Json, now: float) -> bool:
    """True: it tells of a trip that today's rules have not made."""
    outbox, key, tripped = state.outbox, event["key"], False
    alike = (n for n in outbox.waiting if (_name(n.key), n.event) == (_name(key), event["event"]))
    if first := next(alike, None):
        _set_key(state, first.key, key)
    else:
        first = as_type(Notice, convert.notice(event))
        outbox.waiting.insert(0, first)
        if first.event == "opened":
            state.alarms[_name(key)] = Alarm(key, first.subject, first.at)
            tripped = _trip(state, event)
            pool = _name(key).partition("/")[0]
            state.finished[key] = Finished(now, alarm=Raised(first.at, pool, tripped, key))
    outbox.refs[key] = replace(outbox.ref(key), unsure_since=now)
    return tripped


def ticket_posted(state: State, event: Json, posted: Json) -> None:
    outbox, key = state.outbox, event["key"]
    outbox.error, outbox.refs[key] = posted["error"], as_type(TicketRef, posted["filing"])
    sent = next((n for n in outbox.waiting if (n.key, n.event) == (key, event["event"])), None)
    if sent and not outbox.error:
        outbox.waiting.remove(sent)
        if sent.event == "closed":
            del outbox.refs[key]


def _name(key: str) -> str:
    """An alarm's key is its cluster, its name and a number."""
    return key.partition("/")[2].rpartition("/")[0]


def _set_key(state: State, wrong: str, recorded: str) -> None:
    state.outbox.waiting = [
        replace(notice, key=recorded) if notice.key == wrong else notice
        for notice in state.outbox.waiting
    ]
    for alarm in state.alarms.values():
        alarm.key = recorded if alarm.key == wrong else alarm.key
    if thread := state.threads.pop(wrong, None):
        state.threads.setdefault(recorded, thread)


def _trip(state: State, event: Json) -> bool:
    name, _, group = _name(event["key"]).partition("/")
    label, is_rack, _ = group.partition("=")
    pool = state.pools.get(name)
    # A ticket that was held up may be about a trip that a person has lifted since.
    if not pool or event["at"] < pool.breaker_reset_at or not (is_rack or group == "breaker"):
        return False
    cause = event["body"].partition(". They are cordoned" if is_rack else ". Nothing new")[0]
    stop = state.new_stop(Reason("Detail", detail=cause), event["at"])
    if not is_rack:
        pool.tripped = stop
        return True
    verifies = any(b.verify_when_cleared for b in pool.spec.breaker.topology if b.label == label)
    pool.shared_causes[group] = SharedCause(label, stop, event["faults"], verifies)
    for incident in filter(None, map(state.incidents.get, event["nodes"])):
        incident.launched, incident.shared_cause = incident.running, group
    return True
