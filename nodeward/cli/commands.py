"""The table of commands."""

from typing import Annotated

import typer

from nodeward.cli import demo, history, installation, operating, rehearse, report, rollouts
from nodeward.cli.help import Commands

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
rollout = typer.Typer(
    cls=Commands, help="Run a runbook on many nodes, a few at a time.", no_args_is_help=True
)
for command in rollouts.COMMANDS:
    rollout.command()(command)
app.add_typer(rollout, name="rollout", rich_help_panel="Operate it")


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
