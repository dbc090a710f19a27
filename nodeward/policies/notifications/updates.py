"""Which thread is brought up to date next, and what came of it."""

from dataclasses import dataclass, field, replace
from math import inf

from nodeward.model.fields import MINUTE
from nodeward.policies.coordinator.state import State
from nodeward.policies.notifications.threads import Thread
from nodeward.views import cards
from nodeward.views.chat import Card
from nodeward.views.models import NodeView, PoolView
from nodeward.views.status import node_view, pool_views

# A top message is edited no more often than this, unless its buttons change.
_REST = {"incident": 2.0, "digest": 10.0, "stop": 0.0, "alarm": 0.0}
_SLOWEST_RETRY = 2 * MINUTE


@dataclass(frozen=True, slots=True)
class ChatUpdate:
    topic: str
    thread: Thread
    at: float
    # An incident's card is finished by whoever runs the errand, with what its remediation knows.
    card: Card | None = None
    view: NodeView | None = None
    pools: list[PoolView] = field(default_factory=list)


@dataclass(slots=True)
class ChatResult:
    name: str
    told_until: float
    error: str = ""
    retry_after: float = 0.0


def next_update(state: State, now: float) -> tuple[ChatUpdate | None, float]:
    """The most urgent errand, or else the time at which there may be one."""
    stale = {
        topic: thread
        for topic, thread in state.channel.threads.items()
        if thread.due != thread.shown or thread.calls > thread.called
    }
    ready = [topic for topic, thread in stale.items() if _not_before(thread) <= now]
    if not ready:
        return None, min(map(_not_before, stale.values()), default=inf)
    # A message that the chat refuses goes last, so that it holds up no other.
    topic = min(
        ready, key=lambda t: (stale[t].failures, not _is_urgent(stale[t]), stale[t].tried_at)
    )
    return _errand(state, topic, now), now


def begin(state: State, errand: ChatUpdate) -> None:
    """If the answer never comes, the next try must look before it posts."""
    thread = state.channel.threads[errand.topic]
    thread.unsure_since, thread.tried_at = thread.unsure_since or errand.at, errand.at


def finish(state: State, errand: ChatUpdate, told: ChatResult) -> float:
    """Returns how long to leave the chat alone."""
    channel, sent = state.channel, errand.thread
    channel.error, thread = told.error, channel.threads.get(errand.topic)
    if thread is None:
        return told.retry_after
    thread.name, thread.told_until = told.name, told.told_until
    if told.error:
        thread.failures += 1
        return told.retry_after or 1.0
    thread.shown, thread.called = sent.due, sent.calls
    thread.failures, thread.unsure_since = 0, 0.0
    if sent.ended_at and thread.ended_at:
        del channel.threads[errand.topic]
    return 0.0


def _is_urgent(thread: Thread) -> bool:
    return not thread.shown or thread.due[0] != thread.shown[0] or thread.calls > thread.called


def _not_before(thread: Thread) -> float:
    if thread.failures:
        return thread.tried_at + min(2.0 ** min(thread.failures - 1, 10), _SLOWEST_RETRY)
    return 0.0 if _is_urgent(thread) else thread.tried_at + _REST[thread.kind]


def _errand(state: State, topic: str, now: float) -> ChatUpdate:
    thread = replace(state.channel.threads[topic])
    if thread.kind == "incident":
        view = node_view(state, thread.subject, now)
        if not (view.incident and view.incident.id == topic):
            view = NodeView(cluster=state.cluster, node=thread.subject)
        mine = view.incident and view.incident.pool
        pools = [pool for pool in pool_views(state, now) if pool.name == mine]
        return ChatUpdate(topic, thread, now, view=view, pools=pools)
    if thread.ended_at:
        return ChatUpdate(topic, thread, now, cards.closed_card(thread))
    make = {"digest": cards.digest_card, "stop": cards.stop_card, "alarm": cards.alarm_card}
    return ChatUpdate(topic, thread, now, make[thread.kind](state, thread, now))
