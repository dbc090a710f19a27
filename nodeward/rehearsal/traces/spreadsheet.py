"""A table with one fault a row, as a spreadsheet saves it."""

import csv
import io
import re
from collections.abc import Iterator
from datetime import tzinfo

from nodeward.errors import BadRequestError
from nodeward.model.wording import one_line
from nodeward.policies.matching.alerts import xid_of
from nodeward.rehearsal.traces.dates import order_of, read_time
from nodeward.rehearsal.traces.trace import DateOrder, Fault, Trace

# The headings of each column, best first, with all but letters taken out.
_HEADINGS = {
    "node": ("node", "nodename", "nodeid", "host", "hostname", "server"),
    "fault": ("fault", "faulttype", "alertname", "alert", "type"),
    "start": ("start", "starttime", "started", "startsat", "time", "timestamp", "date"),
    "end": ("end", "endtime", "ended", "endsat", "resolved"),
    "gpu": ("gpu", "uuid"),
    "xid": ("xid",),
}
_NEEDED = {"node", "fault", "start"}
_BLANKS = {"", "-", "na", "n/a", "#n/a", "null", "none", "nan"}
_HEADER_WITHIN = 30

Row = tuple[int, list[str]]


def read_table(text: str, order: DateOrder | None, zone: tzinfo) -> Trace:
    header, columns, rows = _find_table(text)
    cells = [(line, _cells(line, row, header, columns), row) for line, row in rows]
    order = order or order_of(c[key] for _, c, _ in cells for key in ("start", "end"))
    trace = Trace(notes=[f"A time that names no zone is read as {zone} (--time-zone)."])

    def time_in(line: int, cell: dict[str, str], key: str) -> float:
        try:
            return read_time(cell[key], order, zone)
        except ValueError as error:
            raise BadRequestError(f'line {line}: "{one_line(cell[key], 60)}" {error}') from None

    for line, cell, row in cells:
        if lacking := [key for key in ("node", "fault", "start") if not cell[key]]:
            trace.skipped[cell["fault"] or "(no name)", f"the row has no {lacking[0]}"] += 1
            continue
        start = time_in(line, cell, "start")
        end = time_in(line, cell, "end") if cell["end"] else None
        if end is not None and end < start:
            raise BadRequestError(f'line {line}: the end, "{cell["end"]}", is before the start')
        xid = xid_of({"xid": _whole(cell["xid"])})
        if not xid and _whole(cell["xid"]) not in ("", "0"):
            raise BadRequestError(f'line {line}: the Xid "{cell["xid"]}" is not a number')
        labels = dict(zip(header, row, strict=False)) | {"fault": cell["fault"], "xid": xid}
        gpu = _whole(cell["gpu"])
        trace.faults.append(Fault(cell["node"], cell["fault"], start, end, gpu, xid, labels))
    return trace


def _whole(cell: str) -> str:
    """79, where a spreadsheet has made 79.0 of it."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", cell)


def _find_table(text: str) -> tuple[list[str], dict[str, int], list[Row]]:
    """The delimiter is the one that gives a row with the needed headings. Titles may come first."""
    for delimiter in ",;\t|":
        rows = _rows(text, delimiter)
        for _, (_, header) in zip(range(_HEADER_WITHIN), rows, strict=False):
            if (columns := _columns(header)).keys() >= _NEEDED:
                return header, columns, [(line, row) for line, row in rows if row != header]
    raise BadRequestError(
        "no row has the headings node, fault and start. A trace is such a CSV, a JSON list of "
        "events, or Prometheus's reply to a query_range of ALERTS"
    )


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            if any(cells := [cell.strip("\u200b").strip() for cell in row]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise BadRequestError(f"line {line}: {error}") from None


def _columns(header: list[str]) -> dict[str, int]:
    plain = [re.sub(r"\(utc\)|[^a-z]", "", heading.lower()) for heading in header]
    columns = {}
    for key, headings in _HEADINGS.items():
        if heading := next((heading for heading in headings if heading in plain), ""):
            columns[key] = plain.index(heading)
            if plain.count(heading) > 1:
                raise BadRequestError(f'two columns are headed "{header[columns[key]]}"')
    if columns.keys() >= _NEEDED and plain[columns["start"]] == "time" and "date" in plain:
        raise BadRequestError('date and time are two columns. Join them in one, headed "start"')
    return columns


def _cells(line: int, row: list[str], header: list[str], columns: dict[str, int]) -> dict[str, str]:
    if any(row[len(header) :]):
        raise BadRequestError(f"line {line}: there are more cells than headings")
    given = {key: row[at] for key, at in columns.items() if at < len(row)}
    if any("\n" in cell for cell in given.values()):
        raise BadRequestError(f"line {line}: a cell runs over several lines. Is a quote missing?")
    filled = {key: cell for key, cell in given.items() if cell.lower() not in _BLANKS}
    return dict.fromkeys(_HEADINGS, "") | {key: one_line(c, 253) for key, c in filled.items()}
