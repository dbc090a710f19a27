"""The table of commands."""

import json
import sys
from typing import Annotated

import typer

from nodeward.cli import demo, history, installation, operating, rehearse, report, rollouts
from nodeward.cli.help import Commands
from nodeward.cli.replies import kind_of
from nodeward.errors import NodewardError

app = typer.Typer(
    help="Cordons, drains, reboots and verifies faulty GPU nodes, within budgets.",
    cls=Commands,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)

for command in (demo.demo, demo.inject):
    app.command(rich_help_panel="Try it")(command)
app.command(rich_help_panel="Try it")(rehearse.rehearse)
for command in installation.COMMANDS:
    app.command(rich_help_panel="Run it")(command)
for command in operating.COMMANDS:
    app.command(rich_help_panel="Operate it")(command)
app.command(rich_help_panel="Operate it")(history.history)
app.command(rich_help_panel="Operate it")(report.report)
app.add_typer(rollouts.app, name="rollout", rich_help_panel="Operate it")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"nodeward {version('nodeward')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    pass


def main() -> None:
    as_json = "--json" in sys.argv
    try:
        # In standalone mode, Typer itself prints what is wrong with the command line.
        sys.exit(app(prog_name="nodeward", standalone_mode=not as_json))
    except typer.Abort:
        kind, code, message = "failed", 1, "Cancelled."
    except typer.TyperException as error:
        kind, code, message = "usage", 2, error.format_message()
    except NodewardError as error:
        (kind, code), message = kind_of(error), str(error)
    if as_json:
        typer.echo(json.dumps({"error": kind, "message": message}, indent=2))
    # A pipe into jq would hide it from a person.
    if not as_json or (sys.stderr.isatty() and not sys.stdout.isatty()):
        typer.echo(f"nodeward: {message}", err=True)
    sys.exit(code)
