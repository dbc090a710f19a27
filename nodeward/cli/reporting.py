"""Reports from audit logs, and figures for a terminal or a spreadsheet."""

import csv
import json
import re
import sys
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import typer
from pydantic import TypeAdapter, ValidationError
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from nodeward.adapters.temporal.upgrades import migration
from nodeward.errors import BadRequestError
from nodeward.model.audit import Entry
from nodeward.model.records import GroupBy, records_from
from nodeward.model.wording import counted, moment, one_line
from nodeward.reports import tables as sheets
from nodeward.reports.report import Report, report_of
from nodeward.reports.totals import Figures, Totals

# What a spreadsheet would run as a formula, or turn into a number or a date.
_NOT_TEXT = re.compile(r"\s*[=+\-@]|[\d\s.,:/eE%+-]+\Z")


def print_report(found: Report, *, as_json: bool, as_csv: bool) -> None:
    if as_json:
        typer.echo(found.model_dump_json(indent=2))
    elif as_csv:
        csv.writer(sys.stdout).writerows(map(_as_text, row) for row in _rows(found))
    else:
        figures, groups = found.figures, [(group.name, group.figures) for group in found.groups]
        parts = [
            sheets.totals([("", figures)]),
            sheets.groups(f"By {found.by}", groups),
            sheets.queues([("", figures)]),
            sheets.repairs(figures),
            sheets.planned(figures),
            sheets.offenders("Worst nodes", figures.worst_nodes),
            sheets.offenders("Worst GPUs", figures.worst_gpus),
        ]
        show([f"Incidents that were open {_period(figures)}.", *found.coverage], parts)


def _period(figures: Figures) -> str:
    return f"from {moment(figures.start.timestamp())} to {moment(figures.end.timestamp())}"


def show(sentences: Sequence[str], tables: Sequence[sheets.Sheet]) -> None:
    parts: list[RenderableType] = [Text(one_line(sentence, 1000)) for sentence in sentences]
    for sheet in (sheet for sheet in tables if sheet.rows):
        table = Table(box=None, pad_edge=False, show_header=any(sheet.headings))
        for heading in sheet.headings:
            table.add_column(Text(one_line(heading)), overflow="fold")
        for row in sheet.rows:
            table.add_row(*(Text(one_line(cell)) for cell in row))
        parts += ["", table] if parts else [table]
    # In a pipe, a row stays on one line for grep.
    Console(width=None if sys.stdout.isatty() else 1000).print(Group(*parts))


def from_logs(
    files: Sequence[Path],
    period: tuple[float, float],
    worst: int,
    by: GroupBy | None,
    gpus_per_node: int,
) -> Report:
    start, end = period
    if by is GroupBy.MODEL:
        raise BadRequestError("An audit log does not name GPU models. Leave out --audit-log.")
    adapter, entries, others = TypeAdapter(Entry), [], 0
    # Files may overlap, and a worker that dies may write a line twice.
    for line in dict.fromkeys(line for file in files for line in _lines(file)):
        try:
            # `kubectl logs` may put a time or a pod's name first.
            given = json.loads(line[line.index("{") :])
            given["at"] = datetime.fromisoformat(given["at"]).timestamp()
            if code := given.get("reason"):
                given["reason"] = {"code": code, "cause": given["cause"], "params": given["params"]}
            else:
                given["reason"] = migration().read_audit_line(given)
            entries.append(adapter.validate_python(given))
        except (ValueError, KeyError, TypeError, ValidationError):
            others += 1
    if not entries:
        raise BadRequestError(f"No line of {', '.join(map(str, files))} is from a UTF-8 audit log.")
    entries.sort(key=lambda entry: entry.at)
    if start > entries[-1].at:
        raise BadRequestError(f"--since: the log ends before that, at {moment(entries[-1].at)}.")
    if end < entries[0].at:
        raise BadRequestError(f"--until: the log begins after that, at {moment(entries[0].at)}.")
    recorded = records_from(entries)
    coverage = [
        f"From {counted(len(entries), 'audit line')}, with {gpus_per_node} GPUs a node. "
        "An incident that began before the log did counts from its first line."
    ]
    if others:
        coverage.append(f"Skipped {counted(others, 'line')} not in the audit log format.")
    totals = Totals(recorded, max(start, recorded.since), min(end, entries[-1].at), gpus_per_node)
    return report_of(totals, coverage, worst, by)


def _lines(file: Path) -> Iterator[str]:
    try:
        with file.open(encoding="utf-8-sig", errors="replace") as lines:
            yield from filter(None, map(str.strip, lines))
    except OSError as error:
        raise BadRequestError(f"{file}: cannot be read: {error.strerror}") from None


def _rows(found: Report) -> Iterator[list[Any]]:
    """One figure a row, which suits a pivot table."""
    yield ["table", "cluster", "name", "gpu", "figure", "value"]
    for sentence in found.coverage:
        yield ["coverage", "", "", "", "", sentence]
    for group in found.groups:
        figures = group.figures.model_dump(mode="json", exclude={"start", "end"})
        planned = {"plannedGpuHours": sum(work.gpu_hours_lost for work in group.figures.planned)}
        for key, value in (figures | planned).items():
            if not isinstance(value, list):
                yield [f"by {found.by}", "", group.name, "", key, value]
    for key, value in found.figures.model_dump(mode="json").items():
        if not isinstance(value, list):
            yield ["totals", "", "", "", key, value]
            continue
        for row in value:
            name = row.pop(next(key for key in ("node", "limit", "fault", "kind") if key in row))
            place = [key, row.pop("cluster", ""), name, row.pop("gpu", "")]
            for figure, cell in row.items():
                yield [*place, figure, " ".join(cell) if isinstance(cell, list) else cell]


def _as_text(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    plain = one_line(cell, 1000)
    return f"'{plain}" if _NOT_TEXT.match(plain) else plain
