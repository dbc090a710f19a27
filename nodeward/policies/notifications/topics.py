"""Decides what has a thread. A storm gets one digest, and a few approvals at a time."""

import zlib
from collections import Counter

from pydantic_core import to_json

from nodeward.model.fields import DAY, HOUR, MINUTE
from nodeward.model.incidents import WITH_A_PERSON, Phase
from nodeward.model.planned import Kind
from nodeward.model.reasons import Reason
from nodeward.policies.coordinator import rollouts
from nodeward.policies.coordinator.incident import Incident
from nodeward.policies.coordinator.offers import offer
from nodeward.policies.coordinator.pauses import is_spend_unknown, stop_of
from nodeward.policies.coordinator.state import State
from nodeward.policies.notifications.threads import Thread, ThreadKind

MOST_THREADS, _WITHIN = 10, 10 * MINUTE
MOST_QUESTIONS = 5
_IN_BULK = (Kind.ROLLOUT, Kind.CHECK, Kind.NEW)
_DELAYS = ("/not-cordoned", "/waiting", "/stopped")


def follow(state: State, now: float) -> None:
    """Bring the threads in line with the state. Nothing is sent from here."""
    _admit(state, now)
    lasting = {
        *_mark_incidents(state, now),
        *_mark_stops(state),
        *_mark_digest(state),
        *_mark_rollouts(state),
    }
    for topic, thread in list(state.threads.items()):
        if topic in lasting:
            thread.outcome, thread.ended_at = None, 0.0
        elif not thread.ended_at:
            thread.outcome, thread.ended_at = thread.outcome or Reason("Over"), now
            thread.due, thread.calls = (_checksum("over"), 0), thread.called
        elif thread.ended_at + DAY < now:
            del state.threads[topic]


def _gets_a_thread(state: State, incident: Incident) -> bool:
    # The nodes of a rollout share its thread, until one needs a person.
    if (work := incident.work) and work.kind in _IN_BULK and not incident.charged:
        needs_person = incident.phase in (Phase.AWAITING_APPROVAL, *WITH_A_PERSON)
        if incident.planned or not incident.faults:
            return needs_person
    if incident.hold:
        return True
    facts = state.nodes.get(incident.node)
    if not facts or not facts.pool or facts.opted_out or incident.node in state.maintenance:
        return False
    checked = state.pools[facts.pool].spec.condition
    return incident.phase is not Phase.OBSERVING and any(
        checked(evidence.fault).enable_check for evidence in incident.evidence.values()
    )


def _admit(state: State, now: float) -> None:
    channel = state.channel
    channel.opened = [at for at in channel.opened if at > now - _WITHIN]
    open_now = {incident.id: incident for incident in state.incidents.values()}
    state.in_digest = {key: node for key, node in state.in_digest.items() if key in open_now}
    unknown = open_now.keys() - state.threads.keys() - state.in_digest.keys()
    new = [open_now[key] for key in sorted(unknown) if _gets_a_thread(state, open_now[key])]
    if state.partial:
        return
    if len(new) + len(channel.opened) <= MOST_THREADS:
        channel.opened += [now] * len(new)
        state.threads |= {incident.id: Thread("incident", incident.node) for incident in new}
    elif new:
        # An update notifies nobody, so a storm that comes much later gets a digest of its own.
        if not state.in_digest or channel.digest_grew_at + HOUR < now:
            state.set_outcome(channel.digest, Reason("DigestReplaced"))
            channel.digest = f"digest-{state.next_number(now):x}"
        state.in_digest |= {incident.id: incident.node for incident in new}
        channel.digest_grew_at = now
    asking = [
        key
        for key, incident in open_now.items()
        if incident.open_approval(now) or incident.phase is Phase.NEEDS_PERSON
    ]
    asking.sort()
    room = MOST_QUESTIONS - sum(key in state.threads for key in asking)
    for key in [key for key in asking if key in state.in_digest][: max(0, room)]:
        state.threads[key] = Thread("incident", state.in_digest.pop(key))


def _mark_incidents(state: State, now: float) -> list[str]:
    lasting = []
    for topic, thread in state.threads.items():
        incident = state.incidents.get(thread.subject) if thread.kind == "incident" else None
        if not incident or incident.id != topic:
            continue
        progress, asked = incident.progress, incident.open_approval(now)
        faults = incident.known_faults or (incident.hold.faults if incident.hold else [])
        thread.title = Reason("NodeIncident", node=incident.node, faults=faults)
        thread.calls = incident.calls + (progress.calls if progress else 0)
        # A remediation that was ended and begun again counts its calls from zero.
        thread.called = min(thread.called, thread.calls)
        thread.due = (
            _checksum(offer(incident, incident.reason, now)[1], incident.turn, asked and asked.id),
            _checksum(
                incident.phase,
                incident.reason,
                incident.notes[-1:],
                progress and (progress.last_note, progress.filing, progress.ticket_error),
                stop_of(state, incident.pool),
            ),
        )
        lasting.append(topic)
    return lasting


def _mark_stops(state: State) -> list[str]:
    lasting = []
    for name in ("", *sorted(state.pools)):
        pool = state.pools.get(name)
        if (topic := stop_of(state, name)) and not (pool and pool.spec.dry_run):
            paused = pool.paused if pool else state.all_paused
            thread = _keep(state, topic, "stop", name)
            thread.title = Reason("PoolStopped", pool=name, paused=bool(paused))
            # Whoever pauses a pool knows of it.
            thread.calls = int(not paused or is_spend_unknown(paused))
            lasting.append(topic)
    for name, alarm in state.alarms.items():
        if name.endswith(_DELAYS):
            thread = _keep(state, alarm.key, "alarm", name)
            thread.title, thread.calls = alarm.reason, 1
            thread.due = (0, _checksum(alarm.members, alarm.unlisted))
            lasting.append(alarm.key)
    return lasting


def _mark_digest(state: State) -> list[str]:
    channel = state.channel
    if not state.in_digest:
        return []
    phases = Counter(state.incidents[node].phase for node in state.in_digest.values())
    thread = _keep(state, channel.digest, "digest", "")
    thread.title, thread.calls = Reason("ManyFaults", cluster=state.cluster), 1
    thread.due = (0, _checksum(sorted(phases.items())))
    return [channel.digest]


def _mark_rollouts(state: State) -> list[str]:
    lasting = [rollout for rollout in state.rollouts.values() if rollout.is_open]
    for rollout in lasting:
        thread = _keep(state, rollout.id, "rollout", rollout.name)
        thread.title, thread.calls = Reason("Rollout", name=rollout.name), rollout.calls
        steps = [(incident.node, incident.phase) for incident in rollouts.active(state, rollout)]
        thread.due = (_checksum(rollout.phase), _checksum(rollout.reason, steps))
    return [rollout.id for rollout in lasting]


def _keep(state: State, topic: str, kind: ThreadKind, subject: str) -> Thread:
    return state.threads.setdefault(topic, Thread(kind, subject))


def _checksum(*facts: object) -> int:
    """A checksum that is the same after the facts have been recorded and read back."""
    return zlib.crc32(to_json(facts))
