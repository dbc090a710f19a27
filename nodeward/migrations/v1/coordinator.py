"""Reads a coordinator's state from its history."""

import json
from dataclasses import replace

from temporalio.client import WorkflowHistory

from nodeward import names
from nodeward.migrations.v1 import convert
from nodeward.migrations.v1.convert import Json, as_type
from nodeward.migrations.v1.history import Item, read_tasks
from nodeward.migrations.v1.stops import restore_stop_ids
from nodeward.model.protocol import Event
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import Step
from nodeward.model.tickets import TicketRef
from nodeward.policies.coordinator import (
    alerts,
    broken_gangs,
    commands,
    cordons,
    node_changes,
    pauses,
    remediations,
)
from nodeward.policies.coordinator.admission import Admission
from nodeward.policies.coordinator.assessment import Assessment
from nodeward.policies.coordinator.rounds import Rounds
from nodeward.policies.coordinator.state import GangCheck, Incident, Spend, State
from nodeward.policies.messages import Progress, Request
from nodeward.policies.notifications import topics
from nodeward.policies.notifications.threads import Thread

_PROGRESS = "progress"


class _NoPermits(Admission):
    """Permits, and so the spend, come from the history alone."""

    def grant(self, found: Assessment, step: Step) -> None:
        pass


async def read_coordinator(history: WorkflowHistory) -> tuple[State | None, list[Event]]:
    (carried, late), tasks = await read_tasks(history)
    first = history.events[0]
    reader = _Reader(convert.coordinator(carried), history.run_id)
    reader.state.records_begin = carried["records_begin"] or first.event_time.ToNanoseconds() / 1e9
    for news in late["news"]:
        reader.read_late(news)
    for task in tasks:
        reader.now = task.at
        for item in task.items:
            # The new run handles the last signals itself, so that they reach the audit log.
            if task.ran or item.kind != "signal":
                reader.read(item)
    unhandled = [item for item in tasks[-1].items if item.kind == "signal"]
    if not reader.has_own_state:
        unhandled = reader.unsettled + unhandled
    events = [Event(item.name, json.dumps(item.args[0])) for item in unhandled if item.args]
    return reader.finish() if reader.has_own_state else None, events


def read_signal(event: Event) -> Progress | None:
    """An old remediation may report to a new coordinator before it is replaced too."""
    return convert.progress(json.loads(event.data)) if event.kind == _PROGRESS else None


class _Reader:
    def __init__(self, state: State, run: str) -> None:
        self.now, self._run = 0.0, run
        # A run that was new or reset took its state from the run before, after its first survey.
        self.has_own_state = state.synced
        self._survey: Json | None = None
        # The signals that were applied again to a state that was taken over.
        self.unsettled: list[Item] = []
        self._adopt(state)

    def finish(self) -> State:
        state = self.state
        restore_stop_ids(state)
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

    def read(self, item: Item) -> None:
        self.now = max(self.now, item.at)
        match item.kind, item.name:
            case "reset", _:
                self.has_own_state = False
            case "signal", name if item.args:
                if name != names.PAUSE or item.args[0]["paused"]:
                    self.unsettled.append(item)
                self._signal(item)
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
            case "scheduled" | "completed", "postTicket":
                self._ticket(item.args[0], item.result)
            case "completed", _:
                self._completed(item)

    def _adopt(self, state: State) -> None:
        self.state, self._rounds = state, Rounds(state, _NoPermits)

    def _signal(self, item: Item) -> None:
        state, given = self.state, item.args[0]
        if item.name == names.ALERTS:
            alerts.receive(state, as_type(alerts.Batch, given), self.now)
        elif item.name == _PROGRESS:
            progress = convert.progress(given)
            with state.isolating(progress.node, self.now):
                remediations.progressed(state, progress, self.now)
        elif item.name == names.PAUSE:
            restore_stop_ids(state)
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
        if is_whole and not self._rounds.decide(self.now).cordons and state.setup.has_chat:
            restore_stop_ids(state)
            topics.follow(state, self.now)
        state.audit_entries.clear()

    def _recalled(self, item: Item) -> None:
        self.has_own_state, self._run = True, item.args[0]
        if item.result and item.result["surveyed"]:
            self._adopt(convert.coordinator(item.result))
            for signal in self.unsettled:
                self._signal(signal)
            return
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
        if sent.permit and not incident.charged:
            facts = state.nodes.get(sent.node)
            counted_in = facts.counted_in if facts else [sent.pool]
            state.spend[str(sent.permit)] = Spend(sent.node, sent.permit / 1000, counted_in)
            incident.charged = True
        if sent.permit and not incident.permit:
            incident.queued_since, incident.held_back = 0.0, None
            incident.record.queue(None, self.now)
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
        if not (shown and (incident := state.incidents.get(shown["node"]))):
            return
        self._set_id(incident, shown["id"])
        if incident.last_command and shown["turn"]:
            incident.last_command = replace(incident.last_command, number=shown["turn"])
        if incident.cordon_approval and shown["approval"]:
            incident.cordon_approval = replace(incident.cordon_approval, id=shown["approval"]["id"])

    def _ticket(self, event: Json, posted: Json | None) -> None:
        state, outbox, key = self.state, self.state.outbox, event["key"]
        # An alarm's key is its cluster, its name and a number.
        name = key.partition("/")[2].rpartition("/")[0]
        if posted is None:
            pool = (
                state.pools.get(name.removesuffix("/breaker"))
                if name.endswith("/breaker")
                else None
            )
            waiting = (
                n for n in outbox.waiting if n.key.rpartition("/")[0] == key.rpartition("/")[0]
            )
            if first := next(waiting, None):
                self._set_alarm_key(first.key, key)
            elif pool and event["event"] == "opened" and not pool.tripped:
                cause = event["body"].partition(". Nothing new")[0]
                pool.tripped = state.new_stop(Reason("Detail", detail=cause), self.now)
            outbox.refs[key] = replace(outbox.ref(key), unsure_since=self.now)
            return
        outbox.error, outbox.refs[key] = posted["error"], as_type(TicketRef, posted["filing"])
        if not outbox.error and outbox.waiting and outbox.waiting[0].key == key:
            del outbox.waiting[0]
            if event["event"] == "closed":
                del outbox.refs[key]

    def _set_alarm_key(self, wrong: str, recorded: str) -> None:
        state = self.state
        state.outbox.waiting = [
            replace(notice, key=recorded) if notice.key == wrong else notice
            for notice in state.outbox.waiting
        ]
        for alarm in state.alarms.values():
            alarm.key = recorded if alarm.key == wrong else alarm.key
        if thread := state.threads.pop(wrong, None):
            state.threads.setdefault(recorded, thread)
