"""Closed periods, groups, the series and the ranking, from records made by hand."""

import json
import random

import pytest

from nodeward.app.audit import as_line
from nodeward.errors import BadRequestError
from nodeward.model.audit import Action
from nodeward.model.fields import DAY, HOUR
from nodeward.model.incidents import Verb
from nodeward.model.records import GroupBy, IncidentRecords, Raised, Record, records_from
from nodeward.policies.coordinator.finished import recent_records
from nodeward.reports.report import report_of
from nodeward.reports.totals import Totals
from tests.builders import ECC, LOST
from tests.policies.site import Site
from tests.rehearsal.kit import START, fault, nodeward, run

UUID = "GPU-0a0a0a0a-1b1b-2c2c-3d3d-4e4e4e4e4e4e"


def incident(node, day, hours=1, faults=(LOST,), cluster="east", **more):
    at, done = START + day * DAY, {Action.RELEASED: 1}
    return Record(cluster, node, "id", [*faults], at, at, at + hours * HOUR, 8, done=done, **more)


def report(*records, days=10, by=None, alarms=()):
    totals = Totals(IncidentRecords(0, [*records], [*alarms]), START, START + days * DAY)
    return report_of(totals, [], 10, by)


@pytest.mark.parametrize("seed", range(20))
def test_the_worst_gpus_are_those_of_a_full_ranking_even_if_their_names_end_alike(seed):
    dice = random.Random(seed)
    names = [f"{a}65292{b}01473" for a in range(4) for b in range(6)]
    records = [
        incident(f"n{n % 7}", 1, gpus=dice.sample(names, 2), in_storm=dice.random() < 0.3)
        for n in range(60)
    ]
    totals = Totals(IncidentRecords(0, records), START, START + 10 * DAY)
    assert totals.figures(3).worst_gpus == totals.figures(100).worst_gpus[:3]


def test_a_closed_period_knows_nothing_of_what_came_after_it():
    queued = incident("queued", 9.5, 48)
    queued.cordoned_at += DAY
    figures = report(incident("a", 1), incident("b", 9, 48), incident("c", 11), queued).figures
    assert (figures.incidents, figures.cordoned, figures.released) == (3, 2, 1)
    assert (figures.still_open, figures.gpu_hours_lost) == (2, 8 * 25)
    assert (figures.hours_faulty_in_service, figures.repairs[0].longest_hours) == (12, 1)


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ("cluster", {"west": (1, 16, 0, 0), "east": (1, 8, 24, 1)}),
        ("pool", {"west/a": (1, 16, 0, 0), "east/a": (1, 8, 0, 1), "east/b": (0, 0, 24, 0)}),
        ("model", {"(unknown)": (1, 16, 0, 0), "H100": (1, 8, 24, 0)}),
        ("fault", {LOST: (2, 24, 0, 0), ECC: (1, 16, 0, 0)}),
    ],
)
def test_groups_keep_planned_work_apart(by, expected):
    found = report(
        incident("a", 1, pool="a", model="H100"),
        incident("a", 1, 2, [ECC, LOST], "west", pool="a"),
        incident("b", 1, 3, ["Rollout"], pool="b", model="H100"),
        alarms=[Raised(START, "a", True, cluster="east")],
        by=GroupBy(by),
    )
    assert [
        (
            g.name,
            (f.incidents, f.gpu_hours_lost, sum(p.gpu_hours_lost for p in f.planned), f.alarms),
        )
        for g in found.groups
        if (f := g.figures)
    ] == [*expected.items()]


def test_the_series_splits_the_hours_between_its_steps():
    records = incident("old", -1, 30), incident("a", 0.5, 48), incident("b", 2.25)
    series = report(*records, incident("c", 3, 2, ["TakenOut"])).series
    points = [tuple(point.model_dump(exclude={"start"}).values()) for point in series.points]
    assert points[:4] == [(1, 1, 8 * 18, 0), (0, 1, 8 * 24, 0), (1, 2, 8 * 13, 0), (0, 0, 0, 16)]
    assert (series.step_seconds, len(points)) == (DAY, 10)
    assert [len(report(days=days).series.points) for days in (0, 2, 365)] == [1, 48, 365]


def test_the_ranking_follows_a_gpu_discounts_storms_and_says_why():
    figures = report(
        *(incident("stormy", day, in_storm=True) for day in range(4)),
        *(incident("host", day, gpus=[f"{day}"]) for day in range(3)),
        incident("first", 1, gpus=[UUID.upper()]),
        incident("first", 2, gpus=[UUID]),
        incident("second", 3, cluster="west", gpus=[UUID, "0"]),
    ).figures
    assert [(one.node, one.why) for one in figures.worst_nodes if one.node != "first"] == [
        ("host", f"{LOST} 3 times. 3 different GPUs failed: check the node."),
        ("second", f"{LOST}."),
        ("stormy", f"{LOST} 4 times. Many nodes failed together in 4 of 4 incidents."),
    ]
    assert "2 incidents name the GPU" in figures.worst_nodes[1].why
    worst, *others = figures.worst_gpus
    assert (worst.node, worst.incidents, {one.incidents for one in others}) == ("second", 3, {1})
    assert worst.why.endswith("It failed in 2 nodes (east/first, west/second): replace it.")


def test_an_audit_log_tells_planned_work_from_repairs_as_the_engine_does():
    site = Site(breaker={"maxFaulted": 9})
    site.blocked = {"n2"}
    site.roll(racks=[["n0"]], name="with-an-alert")
    site.run(until=lambda: site.doing("n0") == "awaitBoot")
    site.resolve(*site.fire("n0", ago=1))
    site.run()
    site.roll(racks=[["n1"]], name="overtaken-by-a-fault")
    site.fire("n1")
    site.run()
    site.roll(racks=[["n2"]], name="failing")
    site.fire("n4", fault=ECC)
    site.run()
    for node in ("n3", "n4"):
        site.ask(Verb.TAKE_OUT, node, reason="cables")
    site.fire("n3")
    site.run()

    for found in (recent_records(site.state), records_from(site.audit)):
        planned = [(record.node, *record.faults) for record in found.records if record.is_planned]
        # After its repair, n1 gets its turn.
        assert planned == [("n0", "Rollout"), ("n1", "Rollout"), ("n3", "TakenOut")]
        assert sorted(r.node for r in found.records if not r.is_planned) == ["n1", "n2", "n4"]
        assert {record.pool for record in found.records} == {"gpu"}


def test_the_command_takes_until_and_by(tmp_path):
    entries = run([fault("a"), fault("b", at=2 * DAY), fault("c", at=4 * DAY)]).audit_entries
    (tmp_path / "log").write_text("\n".join(map(as_line, entries)))
    command = "report", "--audit-log", tmp_path / "log", "--until", "2024-01-04", "--by", "pool"
    (group,) = json.loads(nodeward(*command, "--json"))["groups"]
    assert (group["name"], group["figures"]["incidents"]) == ("rehearsal/gpu", 2)
    assert "by pool,,rehearsal/gpu,,incidents,2" in nodeward(*command, "--csv")
    assert "rehearsal/gpu" in nodeward(*command)
    with pytest.raises(BadRequestError, match="--until must be later"):
        nodeward(*command, "--since", "2024-01-05")
