"""Converts format 1's JSON into today's types. A stored sentence is kept as it was written."""

from dataclasses import fields
from typing import Any, TypeVar

from nodeward.policies import records
from nodeward.policies.coordinator.node_changes import NodeChanges
from nodeward.policies.coordinator.state import State
from nodeward.policies.messages import Assignment, Progress
from nodeward.policies.remediation.activities import Outcome
from nodeward.policies.remediation.state import RemediationState

Json = dict[str, Any]
Value = TypeVar("Value")

NO_RECORDS = "because there is no record of the budget that was spent"


def as_type(kind: type[Value], value: object) -> Value:
    typed: Value = records.as_type(kind, value)
    return typed


def sentence(text: str) -> Json | None:
    return {"code": "Detail", "params": {"detail": text}} if text else None


def assignment(old: Json) -> Assignment:
    return as_type(Assignment, _assignment(old))


def progress(old: Json) -> Progress:
    return as_type(Progress, _progress(old))


def outcome(old: Json) -> Outcome:
    result = "unknown" if old["result"] == "blind" else old["result"]
    # Format 1 does not say what a drain evicted, and never turned back after one.
    known = {"result": result, "reason": sentence(old["detail"]), "disrupted": True}
    return as_type(Outcome, old | known)


def node_changes(old: Json) -> NodeChanges:
    nodes = {name: facts and _facts(facts) for name, facts in old["nodes"].items()}
    return as_type(NodeChanges, old | {"nodes": nodes})


def thread(old: Json) -> Json:
    return _worded(old, "title", "outcome")


def coordinator(old: Json) -> State:
    new = _renamed(old, surveyed="synced", rescues="gang_checks", doubts="rechecks")
    new |= {key: _stop(old[key]) for key in ("all_paused", "left_paused", "left_tripped")}
    new |= {
        "pools": {name: _pool(pool) for name, pool in old["pools"].items()},
        "alarms": {
            name: alarm | {"reason": sentence(alarm["title"])}
            for name, alarm in old["alarms"].items()
        },
        "outbox": _outbox(old["outbox"]),
        "nodes": {name: _facts(facts) for name, facts in old["nodes"].items()},
        "incidents": {node: _incident(one) for node, one in old["incidents"].items()},
        "histories": {
            node: one
            | {"last_was_held": one["last_incident"] in (p["incident"] for p in one["past"])}
            for node, one in old["histories"].items()
        },
        "spend": {f"carried-{number}": spend for number, spend in enumerate(old["spend"])},
        "dismissals": {n: (id_, sentence(why)) for n, (id_, why) in old["dismissals"].items()},
        "threads": {topic: thread(one) for topic, one in old["channel"]["threads"].items()},
        "in_digest": old["channel"]["in_digest"],
        # Only a state that was recalled from a terminated run has these.
        "finished": {
            f"{record['node']}/{record['incident']}": {"at": 0, "record": record}
            for record in old["books"]["records"]
        }
        | {alarm["key"]: {"at": 0, "alarm": alarm} for alarm in alarms(old["books"])},
    }
    known = (key for key in fields(State) if key.name in new)
    return State(**{key.name: records.as_type(key.type, new[key.name]) for key in known})


def alarms(books: Json) -> list[Json]:
    return [one | {"key": f"{one['at']}/{number}"} for number, one in enumerate(books["alarms"])]


def remediation(old: Json) -> RemediationState:
    new = _renamed(
        _worded(old, "waiting_for", "too_costly", "trouble", "alarm"),
        waiting_for="reason",
        dossiers="bundles",
        untidy="needs_cleanup",
        cure="repair",
        standing="ticket_status",
        ticket_word="repair_reported_by",
    )
    new |= {
        "assignment": _assignment(old["orders"]),
        "has_evicted": old["begun"],
        "notes": _notes(old["notes"]),
        "jobs_trouble": old["jobs_trouble"].removeprefix("The jobs could not be listed. "),
        "ticket": old["ticket"] and notice(old["ticket"]),
        "outbox": _outbox(old["outbox"]),
    }
    return as_type(RemediationState, new)


def notice(old: Json) -> Json:
    return old | {"subject": sentence(old["title"]), "news": sentence(old["body"])}


def _outbox(old: Json) -> Json:
    return old | {"waiting": [*map(notice, old["waiting"])], "refs": old["filings"]}


def _stop(text: str) -> Json | None:
    reason = {"code": "SpendUnknown"} if text == NO_RECORDS else sentence(text)
    return reason and {"number": 0, "reason": reason}


def _pool(old: Json) -> Json:
    causes = {k: v | {"stop": _stop(v["reason"])} for k, v in old["shared_causes"].items()}
    stops = {key: _stop(old[key]) for key in ("paused", "tripped")}
    return old | stops | {"shared_causes": causes}


def _facts(old: Json) -> Json:
    return old | {"node_faults": old["signs"], "busy": "" if old["opted_out"] else old["hands_off"]}


def _incident(old: Json) -> Json:
    new = _worded(old, "waiting_for", "held_back", "alarm")
    return _renamed(new, waiting_for="reason", last_word="last_command", news="unsent") | {
        "notes": _notes(old["notes"]),
        "progress": old["progress"] and _progress(old["progress"]),
        "cordon_error": old["cordon_error"].removeprefix("The cordon failed: "),
    }


def _progress(old: Json) -> Json:
    return _renamed(_worded(old, "waiting_for", "outcome"), waiting_for="reason", cure="repair")


def _assignment(old: Json) -> Json:
    offender = old["repeat_offender"] and f"Reboots do not help: {old['repeat_offender']}."
    new = _worded(old, "alarm", "closed", "held_back")
    return new | {"notes": _notes(old["notes"]), "repeat_offender": sentence(offender)}


def _notes(old: list[Json]) -> list[Json]:
    return [
        {"at": note["at"], "reason": sentence(note["text"]) or {"code": "Over"}} for note in old
    ]


def _worded(old: Json, *keys: str) -> Json:
    return old | {key: sentence(old[key]) for key in keys}


def _renamed(old: Json, **new_names: str) -> Json:
    return {new_names.get(key, key): value for key, value in old.items()}
