"""Updates the chat's threads one at a time, beside the other work: a slow chat delays only this."""

from dataclasses import dataclass, replace

from nodeward.model.fields import MINUTE
from nodeward.policies.coordinator.state import State
from nodeward.policies.machine import Activity, ActivityEnded, Commands
from nodeward.policies.notifications.threads import Thread

TASK = "chat"
# A top message is edited no more often than this, unless its buttons change.
_EDIT_EVERY = {"incident": 2.0, "digest": 10.0, "rollout": 10.0, "stop": 0.0, "alarm": 0.0}
_SLOWEST_RETRY = 2 * MINUTE


@dataclass(frozen=True, slots=True)
class ChatUpdate:
    topic: str
    thread: Thread
    at: float


@dataclass(slots=True)
class ChatResult:
    name: str
    told_until: float
    error: str = ""
    retry_after: float = 0.0


UPDATE_CHAT = Activity("updateChat", ChatUpdate, ChatResult, timeout=5 * MINUTE)


def update_next(state: State, out: Commands) -> None:
    stale = {
        topic: thread
        for topic, thread in state.threads.items()
        if thread.due != thread.shown or thread.calls > thread.called
    }
    if not (stale and out.is_free(TASK, "Try the chat again")):
        return
    ready = [topic for topic, thread in stale.items() if _not_before(thread) <= out.now]
    if not ready:
        out.wake(min(map(_not_before, stale.values())), "The next chat message")
        return
    # A message that the chat refuses goes last, so that it holds up no other.
    topic = min(
        ready, key=lambda t: (stale[t].failures, not _is_urgent(stale[t]), stale[t].tried_at)
    )
    thread = stale[topic]
    summary = f"Update the chat about {thread.subject or thread.kind}"
    out.start(TASK, UPDATE_CHAT, ChatUpdate(topic, replace(thread), out.now), summary)
    # If the answer never comes, the next try must look before it posts.
    thread.unsure_since, thread.tried_at = thread.unsure_since or out.now, out.now


def updated(state: State, out: Commands, ended: ActivityEnded) -> None:
    update: ChatUpdate = ended.input
    sent = update.thread
    result: ChatResult = ended.result or ChatResult(sent.name, sent.told_until, ended.error)
    state.channel.error = result.error
    if result.error:
        out.delay(TASK, result.retry_after or 1.0)
    if not (thread := state.threads.get(update.topic)):
        return
    thread.name, thread.told_until = result.name, result.told_until
    if result.error:
        thread.failures += 1
        return
    thread.shown, thread.called = sent.due, sent.calls
    thread.failures, thread.unsure_since = 0, 0.0
    if sent.ended_at and thread.ended_at:
        del state.threads[update.topic]


def _is_urgent(thread: Thread) -> bool:
    return not thread.shown or thread.due[0] != thread.shown[0] or thread.calls > thread.called


def _not_before(thread: Thread) -> float:
    if thread.failures:
        return thread.tried_at + min(2.0 ** min(thread.failures - 1, 10), _SLOWEST_RETRY)
    return 0.0 if _is_urgent(thread) else thread.tried_at + _EDIT_EVERY[thread.kind]
