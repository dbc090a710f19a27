"""The table of commands."""

import sys

import typer

from nodeward.cli import demo, installation, operating, rehearse, report, rollouts
from nodeward.errors import NodewardError

app = typer.Typer(
    help="Cordons, drains, reboots and verifies faulty GPU nodes, within budgets.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

for command in (demo.demo, demo.inject):
    app.command(rich_help_panel="Try it")(command)
app.command(rich_help_panel="Try it")(rehearse.rehearse)
for command in installation.COMMANDS:
    app.command(rich_help_panel="Run it")(command)
for command in operating.COMMANDS:
    app.command(rich_help_panel="Operate it")(command)
app.command(rich_help_panel="Operate it")(report.report)
app.add_typer(rollouts.app, name="rollout", rich_help_panel="Operate it")


def main() -> None:
    try:
        app(prog_name="nodeward")
    except NodewardError as error:
        sys.exit(f"nodeward: {error}")
