"""`nodeward rehearse`: what a policy would have done with recorded faults."""

import inspect
import json
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from zoneinfo import ZoneInfo, available_timezones

import typer
from pydantic import ValidationError

from nodeward.cli.options import AsJson
from nodeward.config.loading import load_policies
from nodeward.errors import BadRequestError
from nodeward.model.fields import parse_duration
from nodeward.model.wording import did_you_mean, listing
from nodeward.policies.spec.policy import Spec
from nodeward.rehearsal.assumptions import Assumptions, flag_of
from nodeward.rehearsal.traces.trace import DateOrder

if TYPE_CHECKING:
    from nodeward.rehearsal.result import Contender

_DEFAULT = "default"


def _reading(meaning: str, **more: Any) -> Any:
    return typer.Option(help=meaning, rich_help_panel="Reading the trace", **more)


def rehearse(
    source: Annotated[
        str, typer.Argument(metavar="TRACE", help="A JSON or CSV file, or a Prometheus's URL.")
    ],
    *,
    policy: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="A policy, or the word default. Repeat to compare."),
    ] = None,
    pool: Annotated[str, typer.Option(help="Which policy, in a file of several.")] = "",
    action: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="An action of your config that a policy names."),
    ] = None,
    as_json: AsJson = False,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write a page with plots.")
    ] = None,
    mapping: Annotated[Path | None, _reading("Your own mapping.", metavar="FILE")] = None,
    print_mapping: Annotated[
        bool, typer.Option("--print-mapping", help="Print the mapping to edit, and stop.")
    ] = False,
    otherwise: Annotated[str, _reading("The type of unmapped faults.", metavar="TYPE")] = "",
    date_order: Annotated[DateOrder | None, _reading("For a CSV's 01/02/2026.")] = None,
    time_zone: Annotated[str, _reading("For a CSV's times that name none.")] = "UTC",
    day_zero: Annotated[
        datetime | None, _reading("The date of the public trace's day 0.", formats=["%Y-%m-%d"])
    ] = None,
    node_label: Annotated[list[str] | None, _reading("The label with an alert's node.")] = None,
    last: Annotated[str, _reading("How far back to read a Prometheus.")] = "365d",
    step: Annotated[str, _reading("How finely to read a Prometheus.")] = "1m",
    **assumptions: Any,
) -> None:
    """Run a policy over recorded faults, with no server, and show what it would have done."""
    from nodeward.cli.reporting import show
    from nodeward.rehearsal.result import compare
    from nodeward.rehearsal.traces.mapping import Mapping
    from nodeward.rehearsal.traces.reading import Reading, read_file, read_prometheus
    from nodeward.reports import tables as sheets

    assumed, contenders = (
        _assumed(assumptions),
        _contenders(policy or [_DEFAULT], pool, action or []),
    )
    names = Mapping(mapping, [contender.spec for contender in contenders], otherwise)
    how = Reading(
        date_order=date_order,
        zone=_zone(time_zone),
        last=_seconds("--last", last),
        step=_seconds("--step", step),
    )
    how = replace(
        how,
        day_zero=day_zero.replace(tzinfo=UTC).timestamp() if day_zero else how.day_zero,
        node_labels=node_label or how.node_labels,
    )
    is_url = source.startswith(("http://", "https://"))
    trace = read_prometheus(source, how) if is_url else read_file(Path(source), how)
    if print_mapping:
        typer.echo(names.text_for(trace))
        return
    result = compare(names.apply(trace), contenders, assumed)
    if as_json:
        typer.echo(json.dumps(result.as_json(), indent=2))
    else:
        tables = [sheets.totals(result.columns), sheets.queues(result.columns)]
        show([result.headline, *result.notes], [*tables, result.skipped, result.assumptions])
        for verdict in result.verdicts:
            show(["", *verdict.sentences], [])
    if html:
        from nodeward.rehearsal.page import page

        try:
            # A URL may hold a password.
            html.write_text(page(result, "Prometheus" if is_url else Path(source).name), "utf-8")
        except OSError as error:
            raise BadRequestError(f"{html}: cannot be written: {error.strerror}") from None


def _contenders(files: list[str], pool: str, actions: list[str]) -> list["Contender"]:
    from nodeward.rehearsal.result import Contender

    stems, contenders = [Path(file).stem for file in files], []
    for file, stem in zip(files, stems, strict=True):
        if file == _DEFAULT:
            # Its selector is not used.
            specs = {"gpu": Spec.model_validate({"nodeSelector": {"matchLabels": {"gpu": "true"}}})}
        else:
            specs = load_policies([Path(file)], dict.fromkeys(actions, False))
        name = pool if len(specs) > 1 else next(iter(specs))
        if name not in specs:
            raise BadRequestError(f"{file} has {listing(list(specs), 20)}. Pick one with --pool.")
        contenders.append(Contender(stem if stems.count(stem) == 1 else file, name, specs[name]))
    return contenders


def _assumed(flags: dict[str, Any]) -> Assumptions:
    try:
        return Assumptions.model_validate(flags, by_name=True, by_alias=False)
    except ValidationError as error:
        problem = error.errors()[0]
        why = problem.get("ctx", {}).get("error") or problem["msg"]
        raise BadRequestError(f"{flag_of(str(problem['loc'][0]))}: {why}") from None


def _seconds(flag: str, text: str) -> int:
    try:
        return max(1, round(parse_duration(text)))
    except ValueError as error:
        raise BadRequestError(f"{flag}: {error}") from None


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        hint = did_you_mean(name, available_timezones())
        raise BadRequestError(f'--time-zone: "{name}" is unknown{hint}') from None


def _assumption_flags() -> Iterator[inspect.Parameter]:
    for name, field in Assumptions.model_fields.items():
        option = typer.Option(flag_of(name), help=field.description, rich_help_panel="Assumptions")
        kind: Any = Annotated[type(field.default), option]
        yield inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=kind
        )


# Typer reads a command's flags from its signature. Each assumption is declared once, in its model.
*_named, _ = inspect.signature(rehearse).parameters.values()
rehearse.__signature__ = inspect.Signature([*_named, *_assumption_flags()])  # type: ignore[attr-defined]
