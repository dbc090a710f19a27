"""Turns a workflow's events, which are JSON, into the types that the state machines take."""

import asyncio
import json
import logging
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from pydantic import ValidationError

from nodeward import names
from nodeward.adapters.temporal.upgrades import migration
from nodeward.model import protocol
from nodeward.model.incidents import Verb
from nodeward.model.protocol import Event
from nodeward.model.rollouts import RolloutRequest
from nodeward.model.wording import one_line
from nodeward.policies.coordinator.alerts import Batch
from nodeward.policies.coordinator.engines import Announcement
from nodeward.policies.coordinator.machine import CommandReceived, RolloutReceived
from nodeward.policies.coordinator.pauses import Pause
from nodeward.policies.machine import ACTIVITIES, ActivityEnded, RunStarted, SignalEnded, TimerFired
from nodeward.policies.messages import Assignment, Progress, Request
from nodeward.policies.records import adapter, as_type
from nodeward.policies.remediation.activities import StepWaits
from nodeward.policies.remediation.forms import FormSent

log = logging.getLogger(__name__)

Asked = TypeVar("Asked", Request, RolloutRequest)

_TYPES = {
    names.ALERTS: Batch,
    names.ANNOUNCEMENT: Announcement,
    names.PAUSE: Pause,
    names.ASSIGNMENT: Assignment,
    names.STEP_WAITS: StepWaits,
    protocol.SIGNAL_ENDED: SignalEnded,
}
# These only ask for a decision, or are the concern of the activity that makes it.
_EMPTY = (names.FLEET_CHANGED, protocol.CANCELLED, protocol.RECOVER, protocol.RUN_STARTED)


async def prepare_decoding() -> None:
    """Build the schemas in advance, so that the first fault does not wait for them."""
    of_activities = (kind for one in ACTIVITIES.values() for kind in (one.takes, one.gives))
    for kind in (*_TYPES.values(), Progress, list[Progress], *of_activities):
        adapter(kind)
        await asyncio.sleep(0)


def decode_events(events: Iterable[Event]) -> list[Any]:
    events = list(events)
    decoded = list(_decode(events))
    if any(event.kind == protocol.RUN_STARTED for event in events):
        ended = {event.id for event in decoded if isinstance(event, ActivityEnded)}
        decoded.insert(0, RunStarted(frozenset(ended)))
    return decoded


def _decode(events: list[Event]) -> Iterator[Any]:
    for event in events:
        if event.kind == protocol.ACTIVITY_ENDED:
            yield _activity_ended(json.loads(event.data))
        elif event.kind == protocol.TIMER_FIRED:
            yield TimerFired(float(event.data))
        elif event.kind == names.COMMAND and event.update:
            yield CommandReceived(event.update, _typed(event.data, Request(Verb.RETRY, [], "")))
        elif event.kind == names.ROLLOUT and event.update:
            nothing = RolloutRequest("pause", "", "")
            yield RolloutReceived(event.update, _typed(event.data, nothing))
        elif event.update:
            yield FormSent(event.update, Verb(event.kind), json.loads(event.data))
        elif event.kind not in _EMPTY:
            # Anyone can send a signal from the Temporal UI, and a bad one must not block the rest.
            try:
                if event.kind == names.PROGRESS:
                    yield from adapter(list[Progress]).validate_json(event.data)
                elif kind := _TYPES.get(event.kind):
                    yield adapter(kind).validate_json(event.data)
                elif old := migration().read_signal(event):
                    yield old
            except (ValueError, KeyError, TypeError) as error:
                log.warning(
                    "The signal %s is ignored: %s", *map(one_line, (event.kind, str(error)))
                )


def _typed(data: str, nothing: Asked) -> Asked:
    """Anything may be typed into the Temporal UI. It becomes a command that does nothing."""
    kind: Any = type(nothing)
    try:
        request: Asked = adapter(kind).validate_json(data)
    except ValidationError:
        return nothing
    return request


def _activity_ended(ended: dict[str, Any]) -> ActivityEnded:
    activity, error = ACTIVITIES[ended["name"]], one_line(ended.get("error", ""))
    asked, result = as_type(activity.takes, ended["input"]), None
    try:
        result = None if error else as_type(activity.gives, ended["result"])
    except ValidationError as invalid:
        error = one_line(f"its result cannot be read: {invalid}")
    return ActivityEnded(
        ended["id"], activity, asked, result, error, ended.get("interrupted", False)
    )
