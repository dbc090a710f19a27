"""Each kind of trace is read to the right faults, or refused with the cause."""

import json
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from nodeward.errors import BadRequestError, ConfigError, ServiceError
from nodeward.model.fields import DAY
from nodeward.policies.spec.policy import Spec
from nodeward.programs.process import free_port
from nodeward.rehearsal.traces.mapping import Mapping
from nodeward.rehearsal.traces.reading import Reading, read_file, read_prometheus
from nodeward.rehearsal.traces.trace import DateOrder
from tests.builders import HOT, LOST, spec
from tests.rehearsal.kit import START

WHEN = datetime(2026, 2, 3, 14, 30, tzinfo=UTC).timestamp()
HEAD = "node,fault,start\n"


@pytest.fixture
def read(tmp_path):
    def read(content, **how):
        file = tmp_path / "trace"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_file(file, Reading(**how))

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_table_as_spreadsheets_save_it(read, encoding, delimiter):
    rows = [
        ["Faults of February", "", "", ""],
        ["", "", "", ""],
        ["Start time", "Host name", " Fault type", "Xid"],
        ["2026-02-03 14:30", "nœud-1 ", '"Fell, off; the bus"', "79.0"],
        ["Total", "", "", ""],
    ]
    trace = read("\r\n".join(map(delimiter.join, rows)).encode(encoding))
    assert [(f.node, f.name, f.start, f.end, f.xid) for f in trace.faults] == [
        ("nœud-1", "Fell, off; the bus", WHEN, None, "79")
    ]
    assert trace.skipped == {("(no name)", "the row has no node"): 1}


@pytest.mark.parametrize(
    ("text", "how"),
    [
        ("2026-02-03T15:30:00+01:00", {}),
        ("2026/02/03 14:30", {}),
        ("2026-02-03 16:30 GMT+2", {}),
        ("3 Feb 2026 2:30 PM", {}),
        ("03/02/2026 14:30", {"date_order": DateOrder.DAY_FIRST}),
        ("2/3/26 2:30 PM", {"date_order": DateOrder.MONTH_FIRST}),
        ("03.02.2026 14:30\nb,x,28.02.2026", {}),
        ("2026-02-03 15:30", {"zone": ZoneInfo("Europe/Berlin")}),
        (f"{WHEN:.0f}", {}),
        (f"{WHEN * 1000:.0f}", {}),
        ("46056.6041666667", {}),
    ],
)
def test_times(read, text, how):
    assert read(f"{HEAD}a,x,{text}", **how).faults[0].start == WHEN


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (f"{HEAD}a,x,03/02/2026", 'line 2: "03/02/2026" could have the day or the month first'),
        (f"{HEAD}a,x,26/02/03", "Give --date-order"),
        (f"{HEAD}a,x,13/02/2026\nb,x,02/13/2026", "Give --date-order"),
        (f"{HEAD}a,x,3 Feb 14:30", "not a whole date"),
        (f"{HEAD}a,x,12.5", "not a whole date"),
        (f"{HEAD}a,x,2026-02-03 14:30 CST", "Write an offset"),
        (f"{HEAD}a,x,soon", "is not a time"),
        (f"{HEAD}a,x,2026-02-03,more", "line 2: there are more cells than headings"),
        (f'{HEAD}a,"x,2026-02-03\nb,x,2026-02-04', "Is a quote missing"),
        ("node,fault,start,end\na,x,2026-02-03,2026-02-02", "is before the start"),
        ("node,fault,date,time\na,x,2026-02-03,14:30", "Join them"),
        ("node,start\na,2026-02-03", "no row has the headings"),
        (f"{HEAD}nœud,x,2026-02-03".encode("cp1252"), "not UTF-8"),
        (b"PK\x03\x04", "Save a workbook as CSV"),
        ("[{", "this is not JSON"),
        ('[{"node_id": "a"}]', "event 1 event_time: Field required"),
        ('{"status": "error", "error": "too many samples"}', "too many samples"),
        ('{"data": {"resultType": "vector", "result": []}}', "query_range"),
    ],
)
def test_what_is_unclear_is_refused(read, content, complaint):
    with pytest.raises(BadRequestError, match=complaint):
        read(content)


def test_utf8_is_never_taken_for_a_code_page(read):
    assert read(f"{HEAD}gpu-0,Fan°Ж x,2026-01-01\n").faults[0].name == "Fan°Ж x"


def test_a_mapping_in_utf16_is_printed_as_text(read, tmp_path):
    (tmp_path / "mapping.yaml").write_text("Lüfter: ignore\n", encoding="utf-16")
    assert Mapping(tmp_path / "mapping.yaml", []).text_for(read(HEAD)) == "Lüfter: ignore"


def test_the_public_format_pairs_starts_with_ends(read):
    def event(node, day, edge, description="GPU Lost"):
        kind = {"Level": "Hardware Failure", "Class": "GPU", "Desc": description}
        return {"node_id": node, "event_time": day, "event_type": edge, "fault_type": kind}

    events = [
        event("a", 3, "fault_end"),
        event("a", 1, "fault_start"),
        event("b", 2, "fault_start"),
        event("b", 2, "fault_start", "Odd"),
        event("c", 1, "fault_end"),
    ]
    trace = Mapping(None, []).apply(read(json.dumps(events)))
    assert [(f.node, f.type, f.start, f.end) for f in trace.faults] == [
        ("a", LOST, START + DAY, START + 3 * DAY),
        ("b", LOST, START + 2 * DAY, None),
    ]
    assert {why for _, why in trace.skipped} == {"an end with no start", "not in the mapping"}
    assert "model-labelled" in trace.notes[-1]


def test_alerts_are_cut_at_their_gaps_and_matched_as_the_engine_does(read):
    def series(minutes, **labels):
        return {"metric": labels, "values": [[START + 60 * at, "1"] for at in minutes]}

    result = [
        series([0, 1, 2, 9], alertname=LOST, instance="A:9400"),
        series([4], alertname="TooWarm", node="b"),
        series([4], alertname=LOST, node="c", alertstate="pending"),
        series([4], alertname=LOST, node="d", xid="13"),
        series([4], alertname="Watchdog"),
    ]
    matcher = {"matchers": [{"matchLabels": {"alertname": "TooWarm"}}]}
    mapping = Mapping(None, [Spec.model_validate(spec(rules={HOT: matcher}))])
    trace = mapping.apply(read(json.dumps({"data": {"resultType": "matrix", "result": result}})))
    assert [(f.node, f.type, f.start - START, f.end and f.end - START) for f in trace.faults] == [
        ("a", LOST, 0, 180),
        ("b", HOT, 240, 300),
        ("a", LOST, 540, None),
    ]
    assert [name for name, _ in trace.skipped] == ["Watchdog", LOST]


def test_a_prometheus_that_is_away_is_named_without_its_password():
    with pytest.raises(ServiceError, match=r"^Prometheus does not answer: ConnectionError$"):
        read_prometheus(f"http://user:secret@127.0.0.1:{free_port()}", Reading())


def test_a_typo_in_a_mapping_is_placed(tmp_path):
    (tmp_path / "mapping.yaml").write_text("fan: ignore\nlost: GPUDeviceLos\n")
    with pytest.raises(ConfigError, match=rf'mapping.yaml:2: .*did you mean "{LOST}"'):
        Mapping(tmp_path / "mapping.yaml", [])
