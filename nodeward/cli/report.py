"""`nodeward report`: figures about past incidents."""

import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from nodeward.cli.client import Engine
from nodeward.cli.options import DEFAULT_CONFIG, AsJson, ConfigFile, Token, Url
from nodeward.errors import BadRequestError
from nodeward.model.fields import parse_duration


def report(
    since: Annotated[
        str, typer.Option(show_default=False, help="Such as 30d, or 2026-01-31 (UTC).")
    ] = "",
    worst: Annotated[int, typer.Option(min=0, help="How many nodes and GPUs to list.")] = 10,
    audit_log: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE", help="Read a saved audit log, not the engine. Repeat for more."
        ),
    ] = None,
    gpus_per_node: Annotated[int, typer.Option(min=1, help="An audit log does not say.")] = 8,
    config: ConfigFile = DEFAULT_CONFIG,
    url: Url = "",
    token: Token = "",
    as_json: AsJson = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
) -> None:
    """Show repair times, GPU-hours lost and repeat offenders."""
    from nodeward.cli import reporting
    from nodeward.model.wording import as_time
    from nodeward.reports.totals import Report

    if as_json and as_csv:
        raise BadRequestError("Give --json or --csv, not both.")
    start = _start(since) if since else 0.0
    if audit_log:
        found = reporting.from_logs(audit_log, start, worst, gpus_per_node)
    else:
        answer = Engine(config, url, token).report(since=as_time(start).isoformat(), worst=worst)
        found = Report.model_validate(answer)
    reporting.print_report(found, as_json=as_json, as_csv=as_csv)


def _start(since: str) -> float:
    try:
        return max(0.0, time.time() - parse_duration(since))
    except ValueError:
        pass
    try:
        when = datetime.fromisoformat(since)
    except ValueError:
        raise BadRequestError(
            f'--since: "{since}" is neither a duration such as 30d nor a date such as 2026-01-31'
        ) from None
    return max(0.0, (when if when.tzinfo else when.replace(tzinfo=UTC)).timestamp())
