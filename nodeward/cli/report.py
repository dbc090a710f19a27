"""`nodeward report`: figures about past incidents."""

import time
from datetime import UTC, datetime
from math import inf
from pathlib import Path
from typing import Annotated

import typer

from nodeward.cli.client import Engine
from nodeward.cli.options import DEFAULT_CONFIG, AsJson, CaFile, ConfigFile, Token, Url
from nodeward.errors import BadRequestError
from nodeward.model.fields import parse_duration
from nodeward.model.records import GroupBy
from nodeward.model.suspects import gpu_id


def report(
    since: Annotated[
        str,
        typer.Option(
            show_default=False,
            help="The start of the period, as 30d or 2026-01-31 (UTC). Default: all history.",
        ),
    ] = "",
    until: Annotated[
        str,
        typer.Option(
            show_default=False,
            help="The end of the period, in the same form as --since. Default: now.",
        ),
    ] = "",
    by: Annotated[GroupBy | None, typer.Option(help="Also group the figures by this.")] = None,
    worst: Annotated[
        int, typer.Option(min=0, help="How many of the worst nodes and GPUs to list.")
    ] = 10,
    evidence: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            help="Write an evidence file for each of the worst GPUs, to send to the vendor.",
        ),
    ] = None,
    audit_log: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE", help="Read a saved audit log instead of the engine. Can be repeated."
        ),
    ] = None,
    gpus_per_node: Annotated[
        int, typer.Option(min=1, help="GPUs per node, for --audit-log, which does not record it.")
    ] = 8,
    config: ConfigFile = DEFAULT_CONFIG,
    url: Url = "",
    token: Token = "",
    ca_file: CaFile = None,
    as_json: AsJson = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
) -> None:
    """Show repair times, GPU-hours lost and the worst nodes and GPUs."""
    from nodeward.cli import reporting
    from nodeward.model.wording import as_time
    from nodeward.reports.report import Report

    if as_json and as_csv:
        raise typer.BadParameter("Give --json or --csv, not both.")
    if evidence and audit_log:
        raise typer.BadParameter("--evidence needs the engine's database. Leave out --audit-log.")
    start = _moment("--since", since) if since else 0.0
    end = _moment("--until", until) if until else inf
    if end <= start:
        raise BadRequestError("--until must be later than --since.")
    if audit_log:
        found = reporting.from_logs(audit_log, (start, end), worst, by, gpus_per_node)
    else:
        engine = Engine(config, url, token, ca_file=ca_file)
        given = {"until": until and as_time(end).isoformat(), "by": by}
        query = {key: value for key, value in given.items() if value}
        answer = engine.report(since=as_time(start).isoformat(), worst=worst, **query)
        found = Report.model_validate(answer)
        if evidence:
            _export(engine, [one.gpu or "" for one in found.figures.worst_gpus], evidence)
    reporting.print_report(found, as_json=as_json, as_csv=as_csv)


def _export(engine: Engine, gpus: list[str], folder: Path) -> None:
    from nodeward.reports.history import IncidentHistory, as_evidence

    # An identity has only letters, digits and hyphens, so it is safe as a file's name.
    files = {folder / f"gpu-{gpu_id(gpu)}.txt": gpu for gpu in gpus if gpu_id(gpu)}
    for file, gpu in files.items():
        text = as_evidence(IncidentHistory.model_validate(engine.history("gpus", gpu)))
        try:
            folder.mkdir(parents=True, exist_ok=True)
            file.write_text(text, "utf-8")
        except OSError as error:
            raise BadRequestError(f"{file}: cannot be written: {error.strerror}") from None
    typer.echo(
        f"Of the {len(gpus)} worst GPUs, {len(files)} have a UUID or a serial number. "
        f"Each of those has a file in {folder}.",
        err=True,
    )


def _moment(flag: str, text: str) -> float:
    try:
        return max(0.0, time.time() - parse_duration(text))
    except ValueError:
        pass
    try:
        when = datetime.fromisoformat(text)
    except ValueError:
        raise BadRequestError(
            f'{flag}: "{text}" is neither a duration such as 30d nor a date such as 2026-01-31'
        ) from None
    return max(0.0, (when if when.tzinfo else when.replace(tzinfo=UTC)).timestamp())
