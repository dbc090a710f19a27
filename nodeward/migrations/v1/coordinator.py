"""Reads a coordinator's state from its history."""

import asyncio
import json
import logging
import time
from dataclasses import replace

from temporalio.client import WorkflowHistory

from nodeward import names
from nodeward.migrations.v1 import convert
from nodeward.migrations.v1.alarms import ticket_posted, ticket_sent
from nodeward.migrations.v1.convert import Json, as_type
from nodeward.migrations.v1.history import Item, Task, read_tasks
from nodeward.migrations.v1.permits import granting_only, recorded_permits
from nodeward.migrations.v1.stops import restore_stop_ids
from nodeward.model.protocol import Event
from nodeward.policies.coordinator import (
    alerts,
    broken_gangs,
    commands,
    cordons,
    node_changes,
    pauses,
    remediations,
)
from nodeward.policies.coordinator.incident import Incident
from nodeward.policies.coordinator.rounds import Rounds
from nodeward.policies.coordinator.state import GangCheck, Spend, State
from nodeward.policies.messages import Progress, Request
from nodeward.policies.notifications import topics
from nodeward.policies.notifications.threads import Thread

log = logging.getLogger(__name__)

_PROGRESS = "progress"


async def read_coordinator(history: WorkflowHistory) -> tuple[State | None, list[Event]]:
    # A storm takes seconds, in which the event loop must go on serving.
    return await asyncio.to_thread(_read, history)


def _read(history: WorkflowHistory) -> tuple[State | None, list[Event]]:
    (carried, late), tasks = read_tasks(history)
    first = history.events[0]
    reader = _Reader(convert.coordinator(carried), history.run_id, recorded_permits(tasks))
    reader.state.records_begin = carried["records_begin"] or first.event_time.ToNanoseconds() / 1e9
    for news in late["news"]:
        reader.read_late(news)
    for task in tasks:
        reader.now = max(reader.now, task.at)
        for item in task.items:
            # The new run handles the last signals itself, so that they reach the audit log.
            if task.ran or item.kind != "signal":
                reader.try_to_read(item)
    unhandled = [item for item in tasks[-1].items if item.kind == "signal"]
    if _only_waited(tasks):
        reader.has_own_state = False
        unhandled = [item for task in tasks for item in task.items if item.kind == "signal"]
    elif not reader.has_own_state:
        # A reset sends old signals again, and an old resume must not lift a later stop.
        fresh = [item for item in unhandled if not (reader.was_reset and _is_resume(item))]
        unhandled = reader.unsettled + fresh
    events = [Event(item.name, json.dumps(item.args[0])) for item in unhandled if item.args]
    if not reader.has_own_state:
        return None, events
    state = reader.finish()
    state.upgraded_at = time.time()
    return state, events


def read_signal(event: Event) -> Progress | None:
    """An old remediation may report to a new coordinator before it is replaced too."""
    return convert.progress(json.loads(event.data)) if event.kind == _PROGRESS else None


def _only_waited(tasks: list[Task]) -> bool:
    """It could not recall the run before, so it paused, and no person has acted on it since.

    That run is then read instead. It may be a new one, which an old process cannot read.
    """
    items = [item for task in tasks for item in task.items]
    forgot = any((item.kind, item.name) == ("failed", "recallState") for item in items)
    return forgot and not any(item.kind == "update" or _is_resume(item) for item in items)


def _is_resume(item: Item) -> bool:
    given = item.args[0] if item.name == names.PAUSE and item.args else None
    return isinstance(given, dict) and not given.get("paused")


class _Reader:
    def __init__(self, state: State, run: str, permits: dict[str, set[int]]) -> None:
        self.now, self._run, self._permits = 0.0, run, permits
        self.was_reset = False
        # The IDs that stops have on their cards, by the checksums that they have here.
        self._stop_ids: dict[int, int] = {}
        # A run that was new or reset took its state from the run before, after its first survey.
        self.has_own_state = state.synced
        self._survey: Json | None = None
        # The signals that were applied again to a state that was taken over.
        self.unsettled: list[Item] = []
        self._adopt(state)

    def finish(self) -> State:
        state = self.state
        restore_stop_ids(state, self._stop_ids)
        for topic, thread in list(state.threads.items()):
            if not (thread.name or thread.unsure_since) and thread.ended_at:
                del state.threads[topic]
        state.audit_entries.clear()
        return state

    def read_late(self, news: Json) -> None:
        self.now = news["at"]
        if request := news["request"]:
            commands.request(self.state, as_type(Request, request), self.now)
        for key, name in (("batch", names.ALERTS), ("progress", _PROGRESS), ("pause", names.PAUSE)):
            if news[key]:
                self._signal(Item("signal", name, [news[key]]))

    def try_to_read(self, item: Item) -> None:
        try:
            self._read(item)
        except Exception:
            log.exception("The %s %s of an old coordinator is left out.", item.kind, item.name)
            if item.kind == "scheduled" and item.name == "deliverOrders":
                self.state.all_paused = pauses.spend_unknown(self.state, self.now)

    def _read(self, item: Item) -> None:
        self.now = max(self.now, item.at)
        match item.kind, item.name:
            case "reset", _:
                self.has_own_state, self.was_reset = False, True
            case "signal", _ if item.args:
                self._signal(item)
                self.unsettled += [] if _is_resume(item) else [item]
            case "update", _ if item.result:
                self._command(item.args[0], item.result)
            case "marker", "survey":
                self._survey = item.result
                self.has_own_state &= item.result["run"] == self._run
                if self.has_own_state:
                    self._round()
            case "completed" | "failed", "recallState":
                self._recalled(item)
            case "marker" | "completed", "cordon" | "cordonBurst":
                self._cordoned(as_type(list[cordons.Cordoned], item.result))
            case "scheduled", "deliverOrders":
                for delivery in item.args[0]:
                    self._assigned(delivery["orders"])
            case "scheduled" | "completed", "tellChat":
                self._chat(item.args[0], item.result)
            case "scheduled", "postTicket":
                if ticket_sent(self.state, item.args[0], self.now):
                    self._adopt(self.state)
            case "completed", _:
                self._completed(item)

    def _adopt(self, state: State) -> None:
        self.state, self._rounds = state, Rounds(state, granting_only(self._permits))

    def _signal(self, item: Item) -> None:
        state, given = self.state, item.args[0]
        if item.name == names.ALERTS:
            alerts.receive(state, as_type(alerts.Batch, given), self.now)
        elif item.name == _PROGRESS:
            progress = convert.progress(given)
            with state.isolating(progress.node, self.now):
                remediations.progressed(state, progress, self.now)
        elif item.name == names.PAUSE:
            restore_stop_ids(state, self._stop_ids)
            pauses.pause(state, as_type(pauses.Pause, given), self.now)

    def _command(self, given: Json, answers: list[Json]) -> None:
        accepted = [answer["node"] for answer in answers if answer["accepted"]]
        request = replace(as_type(Request, given), nodes=accepted, incident="", turn=None)
        for incident in filter(None, map(self.state.incidents.get, accepted)):
            if incident.cordon_approval and request.approval:
                incident.cordon_approval = replace(incident.cordon_approval, id=request.approval)
        commands.request(self.state, request, self.now)

    def _round(self) -> None:
        state = self.state
        self.unsettled.clear()
        node_changes.apply(state, convert.node_changes(self._survey or {}), self.now)
        # Otherwise another survey follows at once.
        is_whole = all(node in state.nodes for node in state.incidents)
        due = self._rounds.decide(self.now).cordons if is_whole else []
        if is_whole and all(cordon.aborted_by for cordon in due) and state.setup.has_chat:
            restore_stop_ids(state, self._stop_ids)
            topics.follow(state, self.now)
        state.audit_entries.clear()

    def _recalled(self, item: Item) -> None:
        if item.result and item.result["surveyed"]:
            self._adopt(convert.coordinator(item.result))
            self.has_own_state, self._run = True, item.args[0]
            for signal in self.unsettled:
                self._signal(signal)
            return
        self.has_own_state, self._run = True, item.args[0]
        if item.kind == "failed":
            self.state.all_paused = pauses.spend_unknown(self.state, self.now)
        self._round()

    def _completed(self, item: Item) -> None:
        state, asked, now = self.state, item.args[0], self.now
        if item.name == "deliverOrders":
            sent = [
                remediations.Delivery(convert.assignment(d["orders"]), d["start"]) for d in asked
            ]
            remediations.delivered(state, sent, item.result, now)
        elif item.name == "postTicket":
            ticket_posted(state, asked, item.result)
        elif item.name == "confirmFaults":
            alerts.confirm(state, [question["key"] for question in asked], item.result, now)
        elif item.name == "requeueBrokenGangs":
            for check, done in zip(as_type(list[GangCheck], asked), item.result, strict=True):
                broken_gangs.gangs_checked(state, check, done, now)
        elif item.name == "findEndedRemediations":
            for incident in filter(None, map(state.incidents.get, item.result)):
                remediations.lost(state, incident.node, incident.id, now)

    def _cordoned(self, outcomes: list[cordons.Cordoned]) -> None:
        for outcome in outcomes:
            if outcome.hold and (incident := self.state.incidents.get(outcome.node)):
                self._set_id(incident, outcome.hold.incident)
            cordons.cordoned(self.state, outcome, self.now)

    def _assigned(self, orders: Json) -> None:
        state, sent = self.state, convert.assignment(orders)
        if sent.closed:
            return
        incident = state.open_incident(sent.node, self.now)
        self._set_id(incident, sent.incident)
        self._permits[sent.node].discard(sent.permit)
        if sent.permit and not incident.charged:
            facts = state.nodes.get(sent.node)
            counted_in = facts.counted_in if facts else [sent.pool]
            state.spend[str(sent.permit)] = Spend(sent.node, sent.permit / 1000, counted_in)
            incident.charged = True
        if sent.permit and not incident.permit:
            incident.queued_since, incident.held_back = 0.0, None
            incident.record.queue(None, self.now)
            # Today's rules did not grant it, so the budgets must be counted again.
            self._adopt(state)
        incident.permit, incident.attempt, incident.commands = (
            sent.permit,
            sent.attempt,
            sent.commands,
        )
        incident.aborted_by, incident.notes, incident.launched = sent.aborted_by, sent.notes, True
        state.counter = max(state.counter, sent.number)

    def _set_id(self, incident: Incident, recorded: str) -> None:
        """An ID is made from the time, which a history gives only to within a moment."""
        state, wrong, incident.id = self.state, incident.id, recorded
        if wrong != recorded and (thread := state.threads.pop(wrong, None)):
            state.threads.setdefault(recorded, thread)
        if node := state.in_digest.pop(wrong, ""):
            state.in_digest[recorded] = node

    def _set_stop_id(self, pool: str, recorded: str) -> None:
        """The checksum covers a time, which may be off by a second."""
        restore_stop_ids(self.state, self._stop_ids)
        if (wrong := pauses.stop_of(self.state, pool)) not in ("", recorded):
            self._stop_ids[int(wrong, 16)] = int(recorded, 16)
            self.state.threads.pop(wrong, None)

    def _chat(self, errand: Json, told: Json | None) -> None:
        state, topic = self.state, errand["topic"]
        sent = as_type(Thread, convert.thread(errand["thread"]))
        if told is None:
            self._chat_shows(errand)
            thread = state.threads.setdefault(topic, sent)
            thread.name, thread.unsure_since = sent.name, sent.unsure_since or errand["at"]
        elif found := state.threads.get(topic):
            found.name, found.told_until = told["name"], told["told_until"]
            if not told["error"]:
                found.shown, found.called, found.unsure_since = sent.due, sent.calls, 0.0
                if sent.ended_at:
                    del state.threads[topic]

    def _chat_shows(self, errand: Json) -> None:
        """The IDs that a card's buttons cite."""
        state, shown = self.state, errand["view"] and errand["view"]["incident"]
        if errand["thread"]["kind"] == "digest" and not errand["thread"]["ended_at"]:
            if thread := state.threads.pop(state.channel.digest, None):
                state.threads[errand["topic"]] = thread
            state.channel.digest = errand["topic"]
        if errand["thread"]["kind"] == "stop" and not errand["thread"]["ended_at"]:
            self._set_stop_id(errand["thread"]["subject"], errand["topic"])
        if not (shown and (incident := state.incidents.get(shown["node"]))):
            return
        self._set_id(incident, shown["id"])
        if incident.last_command and shown["turn"]:
            incident.last_command = replace(incident.last_command, number=shown["turn"])
        if incident.cordon_approval and shown["approval"]:
            incident.cordon_approval = replace(incident.cordon_approval, id=shown["approval"]["id"])
