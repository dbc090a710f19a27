"""The readers end each recorded history in the state that the old code did."""

import json
import os
import time
from pathlib import Path

import pytest
from pydantic_core import to_jsonable_python
from temporalio.client import WorkflowHistory

from nodeward.migrations.v1.api import read_coordinator, read_remediation
from nodeward.migrations.v1.history import read_tasks
from nodeward.model.fields import DAY
from nodeward.policies.coordinator import rounds
from nodeward.policies.coordinator.admission import Admission
from nodeward.policies.coordinator.incident import Incident
from nodeward.policies.coordinator.pauses import is_spend_unknown, stop_of
from nodeward.policies.coordinator.state import SCHEMA
from nodeward.policies.records import Recorder
from nodeward.views.status import status_of
from tests.migrations.recorded import NAMES, expected, history, history_in

COORDINATORS = [name for name in NAMES if name.startswith("coordinator")]
REMEDIATIONS = [name for name in NAMES if name.startswith("remediation")]
# The path of one more coordinator's history, as gzipped JSON.
UNREPLAYABLE = "NODEWARD_TEST_UNREPLAYABLE"

INCIDENT = """id opened_at phase evidence uid faulty_boot pool faults aborted_by aborted_for hold
    shared_cause permit charged attempt commands cordon_approval cordon_approved_until calls record
    launched running"""
RECORD = "cluster node incident faults opened_at cordoned_at ended_at cards gpus done waits firing"
PROGRESS = "phase next_steps wants_permit returned_permit last_command approval ticket filing done"
HISTORY = "uid last_incident cured spent_alerts strikes last_heal_ended"
CASE = """phase steps plan deadline ladder runbook answered faults evidence done boot_id begun
    drained rebooting reboot_to_withdraw verified stuck aborted wants_permit returned_permit
    last_command approval approved_until calls jobs silenced"""


def pick(found, keys):
    return found and {key: found[key] for key in keys.split()}


def differences(read, old, path=""):
    """A history gives times to within a moment. A field that the old code lacks must be empty."""
    if isinstance(read, dict) and isinstance(old, dict):
        read = {key: value for key, value in read.items() if value or key in old}
    if isinstance(read, dict) and isinstance(old, dict) and read.keys() == old.keys():
        return [one for key in old for one in differences(read[key], old[key], f"{path}/{key}")]
    if isinstance(read, list) and isinstance(old, list) and len(read) == len(old):
        return differences(dict(enumerate(read)), dict(enumerate(old)), path)
    is_close = isinstance(read, float) and isinstance(old, float) and abs(read - old) < 0.05
    return [] if is_close or read == old else [(path, read, old)]


def lacking(notes, old_notes):
    """A node that waits says once more why, in today's words."""
    return [old for old in old_notes if all(abs(old["at"] - new["at"]) > 0.05 for new in notes)]


def facts_of(state, last_command, threads, in_digest, filings, spend):
    return pick(state, "maintenance recent_cordons unmatched sizes records_begin") | {
        "incidents": {
            node: pick(one, INCIDENT)
            | {"turn": one[last_command], "progress": pick(one["progress"], PROGRESS)}
            for node, one in state["incidents"].items()
        },
        "histories": {node: pick(one, HISTORY) for node, one in state["histories"].items()},
        "pools": {
            name: [bool(pool["paused"]), bool(pool["tripped"]), [*pool["shared_causes"]]]
            for name, pool in state["pools"].items()
        },
        "alarms": {name: alarm["key"] for name, alarm in state["alarms"].items()},
        "unposted": [pick(notice, "key event") for notice in state["outbox"]["waiting"]],
        "tickets": {key: filing["ref"] for key, filing in filings.items()},
        "threads": {topic: pick(one, "kind subject name called") for topic, one in threads.items()},
        "digest": [state["channel"]["digest"], in_digest],
        "spend": sorted(spend, key=lambda one: one["node"]),
    }


async def coordinator(recorded):
    """Its state, as a new run would record it and read it back."""
    state, _ = await read_coordinator(recorded)
    assert not state.errors
    return SCHEMA.read(Recorder(SCHEMA, {}).changes(state))[0]


def read_facts(state):
    new = to_jsonable_python(state)
    for one in (*new["incidents"].values(), *new["finished"].values()):
        one["record"] = pick(one["record"], RECORD)
    parts = new["threads"], new["in_digest"], new["outbox"]["refs"], new["spend"].values()
    return facts_of(new, "last_command", *parts) | {
        "stops": {name: stop_of(state, name) for name in ("", *state.pools)},
        "finished": [one["record"] for one in new["finished"].values() if one["record"]],
    }


def old_facts(name):
    old = expected(name)
    channel = old["channel"]
    parts = channel["threads"], channel["in_digest"], old["outbox"]["filings"], old["spend"]
    return facts_of(old, "last_word", *parts) | {
        "stops": old["stop_ids"],
        "finished": old["books"]["records"],
    }


@pytest.mark.parametrize("name", COORDINATORS)
async def test_a_coordinator_is_read_as_the_old_code_left_it(name, caplog):
    state = await coordinator(history(name))
    assert not differences(read_facts(state), old_facts(name))
    for node, incident in to_jsonable_python(state.incidents).items():
        assert not lacking(incident["notes"], expected(name)["incidents"][node]["notes"])
    assert not caplog.records


@pytest.mark.parametrize("name", REMEDIATIONS)
async def test_a_remediation_is_read_as_the_old_code_left_it(name, caplog):
    new, old = to_jsonable_python((await read_remediation(history(name)))[0]), expected(name)

    def facts(state, orders, repair, filings):
        return pick(state, CASE) | {
            "orders": pick(state[orders], "number incident permit attempt commands hold"),
            "repair": state[repair],
            "timeline": [note["at"] for note in state["notes"]],
            "ticket": pick(state["ticket"], "key"),
            "unposted": [pick(notice, "key event") for notice in state["outbox"]["waiting"]],
            "filings": {key: one["ref"] for key, one in state["outbox"][filings].items()},
        }

    assert not differences(
        facts(new, "assignment", "repair", "refs"), facts(old, "orders", "cure", "filings")
    )
    assert not caplog.records


@pytest.mark.parametrize("change", ["no breaker", "queue reversed", "no permits"])
@pytest.mark.parametrize("name", COORDINATORS)
async def test_other_rules_change_no_spend_permit_or_stop(name, change, monkeypatch):
    if change == "no breaker":
        monkeypatch.setattr(rounds, "check_breaker", lambda *_: None)
    elif change == "no permits":
        monkeypatch.setattr(Admission, "_decide_permit", lambda *_: None)
    else:
        backwards = property(lambda one: (-one.opened_at, -int(one.id, 16), one.node))
        monkeypatch.setattr(Incident, "seniority", backwards)

    def decided(facts):
        incidents = facts["incidents"].items()
        permits = {node: pick(one, "permit charged shared_cause") for node, one in incidents}
        return pick(facts, "spend pools stops alarms tickets unposted") | permits

    read = read_facts(await coordinator(history(name)))
    assert not differences(decided(read), decided(old_facts(name)))


async def test_signals_that_no_worker_handled_are_passed_on():
    state, events = await read_coordinator(history("coordinator-unhandled"))
    assert [event.kind for event in events if event.kind != "progress"] == ["alerts", "pause"]
    assert state.all_paused


def events_of(recorded, kind):
    field = f"{kind}_event_attributes"
    return [getattr(event, field) for event in recorded.events if event.HasField(field)]


def up_to(recorded, event):
    return WorkflowHistory("recorded", recorded.events[: event.event_id])


async def test_a_reset_run_that_has_not_recalled_has_no_state_and_no_resume():
    recorded = history("coordinator-reset")
    reset = next(e for e in recorded.events if e.HasField("workflow_task_failed_event_attributes"))
    resume = history("coordinator-unhandled").events[-1]
    assert resume.workflow_execution_signaled_event_attributes.signal_name == "pause"
    cut = WorkflowHistory("recorded", [*up_to(recorded, reset).events, resume])
    state, events = await read_coordinator(cut)
    assert state is None
    assert "pause" not in [event.kind for event in events]


async def test_a_run_that_could_not_recall_gives_way_to_the_run_before():
    recorded = history("coordinator-recalled")
    done = "activity_task_completed_event_attributes"
    recall = next(event for event in recorded.events if event.HasField(done))
    scheduled = getattr(recall, done).scheduled_event_id
    recall.activity_task_failed_event_attributes.scheduled_event_id = scheduled
    state, events = await read_coordinator(recorded)
    assert state is None
    assert "alerts" in [event.kind for event in events]


@pytest.mark.parametrize("data", [b"not json", b'"a string"', b"{}"])
async def test_a_bad_signal_is_left_out_and_pauses_nothing(data):
    recorded = history("coordinator-pool-resumed")
    signals = events_of(recorded, "workflow_execution_signaled")
    nudge = [signal for signal in signals if signal.signal_name == "fleetChanged"][-1]
    nudge.signal_name = "progress"
    nudge.input.payloads.add(data=data)
    facts = read_facts(await coordinator(recorded))
    assert not differences(facts, old_facts("coordinator-pool-resumed"))


async def test_orders_that_cannot_be_read_keep_the_incidents_and_pause():
    recorded = history("coordinator-rack-tripped")
    scheduled = events_of(recorded, "activity_task_scheduled")
    last = [one for one in scheduled if one.activity_type.name == "deliverOrders"][-1]
    (payload,) = last.input.payloads
    deliveries = json.loads(payload.data)
    deliveries[0]["orders"]["hold"] = "not a hold"
    payload.data = json.dumps(deliveries).encode()
    state = await coordinator(recorded)
    assert is_spend_unknown(state.all_paused)
    assert state.incidents.keys() == expected("coordinator-rack-tripped")["incidents"].keys()


async def test_a_remediation_that_cannot_be_read_begins_again_with_its_permit():
    recorded = history("remediation-rebooting")
    for done in events_of(recorded, "activity_task_completed"):
        done.result.payloads[0].data = b"7"
    state, _ = await read_remediation(recorded)
    orders = expected("remediation-rebooting")["orders"]
    same = "incident permit attempt"
    assert pick(to_jsonable_python(state.assignment), same) == pick(orders, same)


def with_a_clock_that_is_off(name, seconds):
    """Half way, the clock jumps. The old code cannot replay that."""
    recorded = history(name)
    for event in recorded.events[len(recorded.events) // 2 :]:
        event.event_time.seconds += seconds
    return recorded


async def assert_read_whole(recorded):
    state = await coordinator(recorded)
    items = [item for task in read_tasks(recorded)[1] for item in task.items]
    scheduled = [item for item in items if item.kind == "scheduled"]
    orders = [d["orders"] for i in scheduled if i.name == "deliverOrders" for d in i.args[0]]
    first_permits = {o["incident"]: o["permit"] for o in reversed(orders) if o["permit"]}
    assert sorted(map(int, state.spend)) == sorted(first_permits.values())
    reports = [item.args[0] for item in items if item.name == "progress"]
    phases = {report["incident"]: report["phase"] for report in reports}
    still_open = {one.id: one.phase for one in state.incidents.values() if one.running}
    over = {one.record.incident: "closed" for one in state.finished.values() if one.record}
    assert phases.items() <= (still_open | over).items() and still_open.keys() <= phases.keys()
    chats = [(i.args[0], i.result) for i in items if i.name == "tellChat" and i.result]
    threads = {e["topic"]: not e["thread"]["ended_at"] and told["name"] for e, told in chats}
    assert {topic: one.name for topic, one in state.threads.items() if one.name} == {
        topic: name for topic, name in threads.items() if name
    }
    assert not state.all_paused and not any(pool.paused for pool in state.pools.values())
    return state


@pytest.mark.parametrize("name", ["coordinator-rack-tripped", "coordinator-pool-resumed"])
@pytest.mark.parametrize("seconds", [-3, 3, 11])
async def test_a_history_with_shifted_times_is_read_whole(name, seconds):
    facts = read_facts(await assert_read_whole(with_a_clock_that_is_off(name, seconds)))
    same = "stops pools alarms tickets unposted digest"
    assert pick(facts, same) == pick(old_facts(name), same)


@pytest.mark.skipif(UNREPLAYABLE not in os.environ, reason=f"{UNREPLAYABLE} names no history")
async def test_a_history_that_the_old_code_cannot_replay_is_read_whole():
    await assert_read_whole(history_in(Path(os.environ[UNREPLAYABLE])))


async def test_status_names_the_changed_defaults_for_a_week_after_an_upgrade():
    state, _ = await read_coordinator(history("coordinator-every-phase"))

    def is_said(days):
        return "nodeward.dev/gang" in str(status_of(state, time.time() + days * DAY).warnings)

    assert (is_said(6), is_said(8)) == (True, False)
