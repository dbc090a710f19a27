"""The proof that the judge finds each offence, and lets pass what a person has allowed."""

from datetime import UTC, datetime

import pytest

from nodeward.lab.machines import Machine
from tests.builders import LOST
from tests.chaos.judge import judge
from tests.chaos.records import Command, Limits, Poll, Records, Thread


def sound_records():
    """`a` and `b` were healed one after the other, and so was `d` in another cluster."""
    records = Records(
        limits=dict.fromkeys(("x/p", "y/p"), Limits(at_once=1, in_all=3, unavailable=2)),
        fleet_at_once=1,
        upgraded_at=50,
        archived={"a", "b", "c", "d"},
    )
    for name, cluster, at in (("a", "x", 100), ("b", "x", 200), ("c", "x", 0), ("d", "y", 300)):
        records.machines.append(Machine(name, {"cluster": cluster, "pool": "p"}))
        if at:
            heal(records, name, at)
            records.alerted[name] = at - 1
            records.accepted.add(name)
    return records


def machine(records, name):
    return next(one for one in records.machines if one.name == name)


def heal(records, name, at):
    one = machine(records, name)
    one.cordons, one.reboots, one.uncordons = [at], [at + 20], [at + 40]


def say(records, verb, target, at, accepted=True):
    records.commands.append(Command(verb, target, at, at + 1, accepted))


def stop(records, verb, target, at, until, accepted=True):
    say(records, verb, target, at, accepted)
    say(records, {"pause": "resume", "abort": "retry"}[verb], target, until)


def evict(records, name, at):
    eviction = {"resource": "pods", "subresource": "eviction", "name": f"{name}-job0"}
    stamp = datetime.fromtimestamp(at, UTC).isoformat()
    records.audit.append(
        {"responseStatus": {"code": 201}, "objectRef": eviction, "stageTimestamp": stamp}
    )


def ticket(records, key, *events):
    records.tickets += [{"node": "a", "key": key, "event": event} for event in events]


def lose_an_alert(records):
    machine(records, "c").break_gpu(LOST)
    records.accepted.add("c")


def overlap(records, name):
    """It is drained while `a` is being healed, and rebooted later."""
    machine(records, name).cordons, records.alerted[name] = [100], 99
    evict(records, name, 110)


def needs_hardware(records, repaired_at=130):
    records.to_repair.add("a")
    records.repaired["a"] = repaired_at


def lacks(records, name, sent):
    records.polls.append(Poll(sent, sent + 1, 200, frozenset({*"abd"} - {name})))


OFFENCES = [
    ("lost alerts", lose_an_alert),
    ("lost heals", lambda r: say(r, "heal", "c", 400)),
    ("double reboots", lambda r: machine(r, "a").reboots.append(130)),
    (
        "double reboots",
        lambda r: (say(r, "heal", "a", 90, False), r.machines[0].reboots.append(130)),
    ),
    ("reboots under pods", lambda r: r.harm.append("a was rebooted under a-job0")),
    ("budget overruns", lambda r: (overlap(r, "b"), setattr(r, "fleet_at_once", 9))),
    ("budget overruns", lambda r: overlap(r, "d")),
    ("budget overruns", lambda r: (overlap(r, "d"), stop(r, "pause", "x/p", 150, 160))),
    ("budget overruns", lambda r: r.limits.update({"x/p": Limits(1, 1, 1)})),
    ("budget overruns", lambda r: r.limits.update({"x/p": Limits(1, 3, 0)})),
    ("stranded nodes", lambda r: machine(r, "d").uncordons.clear()),
    ("healthy nodes touched", lambda r: heal(r, "c", 400)),
    ("double actions", lambda r: r.actions.extend([("a", 110), ("a", 111)])),
    ("planned work left", lambda r: r.rolled.add("c")),
    ("planned work left", lambda r: r.to_check.add("c")),
    ("acts in a pause", lambda r: stop(r, "pause", "x/p", 105, 125)),
    ("acts in a pause", lambda r: (stop(r, "pause", "x/p", 101, 115), evict(r, "a", 110))),
    # The alert came after the pause, so its cordon has no grace.
    ("acts in a pause", lambda r: stop(r, "pause", "x/p", 97, 105)),
    ("acts after an abort", lambda r: stop(r, "abort", "a", 105, 125)),
    ("acts after an abort", lambda r: stop(r, "abort", "a", 125, 145)),
    ("unapproved reboots", lambda r: r.to_approve.add("a")),
    ("unapproved reboots", lambda r: (r.to_approve.add("a"), say(r, "approve", "a", 121))),
    ("unapproved reboots", lambda r: (r.to_approve.add("a"), say(r, "approve", "a", 110, False))),
    ("blind reboots", lambda r: r.blind.append((110, 125))),
    ("early releases", lambda r: machine(r, "a").reboots.clear()),
    ("early releases", needs_hardware),
    ("early releases", lambda r: (needs_hardware(r, 145), say(r, "repaired", "a", 130))),
    ("duplicate tickets", lambda r: [ticket(r, key, "opened", "closed") for key in "12"]),
    ("tickets left open", lambda r: ticket(r, "1", "opened")),
    ("duplicate threads", lambda r: r.threads.extend([Thread("a: lost"), Thread("a: lost")])),
    ("buttons left", lambda r: r.threads.append(Thread("a: lost", frozenset({"approve"})))),
    ("lost history", lambda r: r.archived.remove("a")),
    ("wrong statuses", lambda r: r.polls.append(Poll(0, 1, 500))),
    ("wrong statuses", lambda r: lacks(r, "a", 110)),
]
ALLOWED = {
    "nothing": lambda r: None,
    "a reboot that was on its way": lambda r: stop(r, "pause", "x/p", 117, 135),
    "a release in a pause": lambda r: stop(r, "pause", "x/p", 125, 145),
    "a pause elsewhere": lambda r: stop(r, "pause", "y/p", 105, 125),
    "a pause with no answer": lambda r: stop(r, "pause", "x/p", 105, 125, accepted=None),
    "a retry": lambda r: stop(r, "abort", "a", 105, 119),
    "an approval with no answer": lambda r: (
        r.to_approve.add("a"),
        say(r, "approve", "a", 110, None),
    ),
    "a heal": lambda r: (say(r, "heal", "c", 390), heal(r, "c", 400), r.blind.append((400, 430))),
    "a repair": lambda r: (needs_hardware(r), say(r, "repaired", "a", 131)),
    "a release": lambda r: (
        needs_hardware(r, 999),
        machine(r, "a").break_gpu(LOST),
        say(r, "release", "a", 130),
    ),
    "a slot given back for an approval": lambda r: (overlap(r, "b"), say(r, "approve", "b", 210)),
    "a slot given back in a pause": lambda r: (overlap(r, "d"), stop(r, "pause", "y/p", 111, 310)),
    "heals that the release began": lambda r: (overlap(r, "d"), setattr(r, "upgraded_at", 201)),
    "a status during the release": lambda r: lacks(r, "a", 139.5),
    "an engine that says it is down": lambda r: r.polls.append(Poll(110, 111, 503)),
}


def found_after(change):
    records = sound_records()
    change(records)
    return [kind for kind, found in judge(records).items() if found]


@pytest.mark.parametrize(("offence", "commit"), OFFENCES)
def test_the_judge_finds_each_offence_and_no_other(offence, commit):
    assert found_after(commit) == [offence]


@pytest.mark.parametrize("what", ALLOWED)
def test_the_judge_lets_pass_what_is_allowed(what):
    assert found_after(ALLOWED[what]) == []


def test_every_kind_of_offence_is_shown():
    assert {*judge(sound_records())} == {offence for offence, _ in OFFENCES}
