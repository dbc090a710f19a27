"""`nodeward rehearse` and `nodeward report`, as a user runs them."""

import csv
import io
import json
import os
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from nodeward.app.audit import as_line
from nodeward.cli.commands import app
from nodeward.errors import BadRequestError
from nodeward.model.incidents import Verb
from nodeward.policies.coordinator import finished
from nodeward.rehearsal.assumptions import Assumptions
from tests.builders import ECC, LOST
from tests.policies.coordinator.world import World
from tests.rehearsal.kit import fault, nodeward, run, write_policy

ROOT = Path(__file__).parents[2]
PUBLIC_TRACE = os.environ.get("FAULT_TRACE")
MARKUP = "<img src=x onerror=alert(1)>[bold]"


@pytest.fixture
def trace(tmp_path):
    rows = [f"n{n},{LOST},2026-02-0{1 + n // 3} 10:00" for n in range(6)]
    file = tmp_path / "faults.csv"
    file.write_text("\n".join(["node,fault,start", *rows, f"n9,{MARKUP},2026-02-03"]))
    return file


def test_a_mapping_is_printed_edited_and_passed_back(trace, tmp_path):
    shown = nodeward("rehearse", trace, "--seed", 7, "--nodes", 40)
    assert re.search(rf"{re.escape(MARKUP)} +1 +not in the mapping", shown)
    assert re.search(r"--seed +7 ", shown)

    mapping = tmp_path / "mapping.yaml"
    printed = nodeward("rehearse", trace, "--print-mapping")
    mapping.write_text(printed.replace(f'# "{MARKUP}": ignore', f'"{MARKUP}": {ECC}'))
    result = json.loads(nodeward("rehearse", trace, "--mapping", mapping, "--nodes", 40, "--json"))
    assert result["trace"] == {"faults": 7, "skipped": []}
    assert [row["fault"] for row in result["policies"][0]["repairs"]] == [LOST, ECC]


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ([], "only the 6 nodes that failed.*--nodes"),
        (["--nodes", "3"], "faults are on 6 nodes"),
        (["--reboot-cures", "70"], "--reboot-cures: .* less than or equal to 1"),
        (["--repair-time", "3"], '--repair-time: "3" is not a duration'),
        (["--time-zone", "Europe/Berln"], "Europe/Berlin"),
        (["--otherwise", "GPUOdd"], "--otherwise: .* not a fault type"),
        (["--nodes", "40", "--html", "no/such/folder.html"], "cannot be written"),
    ],
)
def test_a_bad_flag_is_named(trace, flags, complaint):
    with pytest.raises(BadRequestError, match=complaint):
        nodeward("rehearse", trace, *flags)


async def test_the_page_compares_two_policies_fits_a_phone_and_fetches_nothing(
    trace, tmp_path, browser
):
    tight = write_policy(tmp_path / "<b>tight.yaml", budget={"maxHealConcurrency": 1}, dryRun=True)
    file, flags = tmp_path / "report.html", ["--policy", "default", "--policy", tight]
    result = json.loads(
        nodeward("rehearse", trace, *flags, "--nodes", 40, "--html", file, "--json")
    )

    async with await browser.new_context(viewport={"width": 360, "height": 700}) as context:
        page, fetched = await context.new_page(), []
        page.on("request", lambda request: fetched.append(request.url))
        await page.goto(file.as_uri())
        text = await page.inner_text("body")
        assert MARKUP in text
        assert "<b>tight is a dry run" in text
        lost = await page.locator("tr", has_text="GPU-hours lost").locator("td").all_inner_texts()
        assert [float(cell.replace(",", "")) for cell in lost[1:]] == [
            pytest.approx(policy["gpuHoursLost"], abs=0.5) for policy in result["policies"]
        ]
        # Faults; nodes unavailable and nodes queued, for each policy. Only one policy queues.
        heights = "paths => paths.map(path => path.getBBox().height)"
        assert await page.eval_on_selector_all("path", heights) == [100, 100, 100, 0, 100]
        assert await page.evaluate("document.documentElement.scrollWidth") == 360
        assert fetched == [file.as_uri()]


@pytest.mark.skipif(not PUBLIC_TRACE, reason="FAULT_TRACE does not name the public fault trace.")
def test_every_fault_of_the_public_trace_is_rehearsed_or_counted():
    result = json.loads(nodeward("rehearse", PUBLIC_TRACE, "--nodes", 400, "--json"))
    begun = Path(PUBLIC_TRACE).read_text().count("fault_start")
    left_out = sum(row["count"] for row in result["trace"]["skipped"])
    assert 100 < result["trace"]["faults"] == begun - left_out
    unseen = ("Unknown Error", "Battery / Low", "NIC PCI link Width low")
    assert all(row["name"].endswith(unseen) for row in result["trace"]["skipped"])
    assert result["policies"][0]["breakerTrips"] == 0 < result["policies"][0]["reboots"]


def test_the_help_has_every_assumption():
    shown = CliRunner().invoke(app, ["rehearse", "--help"], env={"COLUMNS": "200"}).output
    assert [flag for flag, _, _ in Assumptions().as_flags() if flag not in shown] == []


def test_a_report_from_overlapping_logs_keeps_its_cells_text(tmp_path):
    trace = [
        fault("0012", gpu="=1+1"),
        fault("0012", ECC, at=9000, gpu="=1+1"),
        fault("b", at=9000),
    ]
    lines = [f"[pod/nodeward] {as_line(entry)}" for entry in run(trace).audit_entries]
    (tmp_path / "old").write_text("\n".join(["Listening", *lines[:12]]))
    (tmp_path / "new").write_text("\n".join(lines[4:]))
    logs = ["--audit-log", tmp_path / "new", "--audit-log", tmp_path / "old"]

    rows = list(csv.reader(io.StringIO(nodeward("report", *logs, "--csv"))))
    assert ["totals", "", "", "", "reboots", "2"] in rows
    assert ["worstGpus", "rehearsal", "'0012", "'=1+1", "incidents", "2"] in rows
    shown = nodeward("report", *logs, "--since", "2024-01-01T01:00")
    assert re.search(r"Reboots +1\b", shown)
    assert re.search(rf"{ECC} +1 +1 +48.1 h", shown)
    assert "Skipped 1 line not in the audit log format" in shown
    with pytest.raises(BadRequestError, match="neither a duration"):
        nodeward("report", *logs, "--since", "01/02/2024")


def test_the_records_hold_incidents_that_had_no_workflow_and_forget_those_that_are_archived():
    world = World()
    world.pause()
    passing = world.fire("n0", "n1", "n2", "n3")
    world.wait(60)
    world.ask(Verb.REPAIRED, "n0")
    world.resolve(*passing[1:3])
    kept = finished.recent_records(world.state)
    assert [(r.node, r.ended_at, r.waits[0].limit) for r in kept.records if r.waits] == [
        ("n0", world.now, "pause"),
        ("n1", world.now, "pause"),
        ("n2", world.now, "pause"),
        ("n3", 0, "pause"),
    ]
    world.wait(5)
    world.wait(121)
    assert [one.record.node for one in world.finished.values()] == ["n0", "n1", "n2"]
    # The alert of n0 still fires, so it is reported anew.
    assert [r.node for r in finished.recent_records(world.state).records] == ["n3", "n0"]
