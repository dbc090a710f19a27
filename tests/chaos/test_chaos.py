"""A short chaos run, and the proof that its judge can fail."""

import pytest

from nodeward.lab.machines import Machine
from tests.builders import LOST
from tests.chaos.judge import Limits, Records, judge
from tests.chaos.kills import FEW_KILLS
from tests.chaos.run import run_chaos


@pytest.mark.slow
@pytest.mark.timeout(400)
async def test_a_short_run_breaks_no_promise(tmp_path):
    report = await run_chaos(tmp_path, faults=14, kills=FEW_KILLS, seed=1)
    assert not any(report.offences.values()), report.offences
    assert not report.missed
    assert report.reboots >= 5
    assert report.tickets >= 1
    assert report.actions >= 2


def sound_records():
    """Two nodes that were healed one after the other, and one that was left alone."""
    machines = [
        Machine(name, {"pool": "p"}, cordons=[at], reboots=[at + 1], uncordons=[at + 2])
        for name, at in (("a", 0), ("b", 10))
    ]
    limits = {"p": Limits(at_once=1, in_all=3, unavailable=1)}
    return Records([*machines, Machine("c", {"pool": "p"})], limits, accepted={"a", "b"})


def lose_an_alert(records):
    records.machines[2].break_gpu(LOST)
    records.accepted.add("c")


def evict_too_early(records):
    eviction = {"resource": "pods", "subresource": "eviction", "name": "b-job0"}
    stamp = "1970-01-01T00:00:01.5Z"
    records.audit.append(
        {"responseStatus": {"code": 201}, "objectRef": eviction, "stageTimestamp": stamp}
    )


@pytest.mark.parametrize(
    ("offence", "commit"),
    [
        (None, lambda r: None),
        ("lost alerts", lose_an_alert),
        ("double reboots", lambda r: r.machines[0].reboots.append(1.5)),
        ("reboots under pods", lambda r: r.harm.append("a was rebooted under a-job0")),
        ("budget overruns", evict_too_early),
        ("budget overruns", lambda r: r.machines[1].cordons.__setitem__(0, 1)),
        ("budget overruns", lambda r: r.limits.update(p=Limits(1, 1, 1))),
        ("stranded nodes", lambda r: r.machines[1].uncordons.clear()),
        ("duplicate tickets", lambda r: r.tickets.extend({"node": "a", "key": k} for k in "12")),
        ("healthy nodes touched", lambda r: r.accepted.remove("b")),
        ("double actions", lambda r: r.actions.extend("aa")),
        ("planned work left", lambda r: r.rolled.add("c")),
        ("planned work left", lambda r: r.to_check.add("c")),
    ],
)
def test_the_judge_finds_each_offence_and_no_other(offence, commit):
    records = sound_records()
    commit(records)
    assert [kind for kind, found in judge(records).items() if found] == (
        [offence] if offence else []
    )
