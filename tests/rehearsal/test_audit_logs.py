"""Reports from audit logs, of this release and of the one whose lines had only a sentence."""

import json
from pathlib import Path

from nodeward.app.audit import as_line
from nodeward.model.fields import HOUR
from nodeward.model.records import IncidentRecords
from nodeward.reports.totals import Totals
from tests.builders import ECC, LOST, NVLINK
from tests.rehearsal.kit import fault, nodeward, run

# Release 0.1 wrote both files: the log in a rehearsal, and the report from that log.
RELEASED = Path(__file__).parents[1] / "fixtures" / "audit-0.1"


def report(log):
    return json.loads(nodeward("report", "--audit-log", log, "--json"))


def test_a_log_with_only_sentences_gives_the_report_that_its_release_gave():
    now, then = report(RELEASED / "audit.jsonl"), json.loads((RELEASED / "report.json").read_text())
    for offender in now["figures"]["worstNodes"] + now["figures"]["worstGpus"]:
        del offender["why"]
    # The nodes of its storm now rank last.
    then["figures"]["worstNodes"].sort(key=lambda offender: offender["node"].startswith("s"))
    assert now["figures"] == then["figures"] | {"planned": []}
    assert now["coverage"] == then["coverage"]


def test_a_log_gives_the_same_report_as_the_records_and_needs_no_sentence(tmp_path):
    trace = [fault("a", gpu="GPU-1"), fault("b", ECC, at=60), fault("c", NVLINK, at=120)]
    trace += [fault(f"s{n}", LOST, at=4 * HOUR) for n in range(4)]
    budget = {"maxHealConcurrency": 1, "maxHealNodesPerHour": 2}
    rules = {NVLINK: {"approve": ["reboot"]}}
    rehearsed = run(trace, budget=budget, rules=rules, breaker={"maxFaulted": 3})
    lines = [json.loads(as_line(entry)) for entry in rehearsed.audit_entries]
    assert all(line["reason"].isalnum() and line.pop("text") for line in lines)
    (tmp_path / "log").write_text("\n".join(map(json.dumps, lines)))

    totals, last = rehearsed.totals, rehearsed.audit_entries[-1].at
    kept = Totals(IncidentRecords(0, totals.records, totals.alarms), totals.start, last).figures()
    assert (kept.breaker_trips, len(kept.queued), len(kept.worst_gpus)) == (1, 3, 1)
    assert report(tmp_path / "log")["figures"] == kept.model_dump(mode="json")
