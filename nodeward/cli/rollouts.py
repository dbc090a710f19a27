"""The `rollout` commands."""

import sys
import time
from typing import Annotated

import typer

from nodeward.cli import display
from nodeward.cli.options import Yes
from nodeward.cli.replies import Call, Command, changes, looks, named
from nodeward.errors import BadRequestError

Name = Annotated[str, typer.Argument(metavar="NAME", help="The rollout's name, or cluster/name.")]


@changes
def start(
    call: Call,
    name: Name,
    selector: Annotated[
        str, typer.Option("--selector", "-l", help="A label selector for the nodes.")
    ],
    runbook: Annotated[
        str,
        typer.Option(
            show_default="drain, reboot, verify", help="The name of a runbook in the policy."
        ),
    ] = "",
    max_unavailable: Annotated[
        str,
        typer.Option(
            metavar="N", help="How many nodes to work on at once: a count or a percentage."
        ),
    ] = "10%",
    max_per_hour: Annotated[
        int | None, typer.Option(metavar="N", help="How many nodes may start per hour.")
    ] = None,
    max_failed: Annotated[
        int, typer.Option(metavar="N", help="Stop when this many nodes have failed.")
    ] = 3,
    racks_at_once: Annotated[int, typer.Option(metavar="N", help="How many racks at a time.")] = 1,
    yes: Yes = False,
    plan_only: Annotated[bool, typer.Option("--plan", help="Only show the plan.")] = False,
) -> None:
    """Show the plan, ask for confirmation, and start the rollout."""
    asked = {
        "name": name,
        "selector": selector,
        "runbook": runbook,
        "maxUnavailable": max_unavailable,
        "maxPerHour": max_per_hour,
        "maxFailed": max_failed,
        "racksAtOnce": racks_at_once,
    }
    plan = call.post("rollouts/plan", **asked)
    if plan_only or not call.as_json:
        call.show(plan, display.rollout_plan)
    if plan_only:
        return
    if not (yes or sys.stdin.isatty()):
        raise BadRequestError(
            "Nothing was started: there is no terminal to ask for confirmation. Add --yes."
        )
    if not yes:
        typer.confirm("Start it?", abort=True, err=True)
    call.finish([call.post("rollouts/start", racks=plan["racks"], **asked)])


@looks
def status(
    call: Call,
    name: Name,
    watch: Annotated[
        bool,
        typer.Option("--watch", "-w", help="Keep showing the progress while the rollout runs."),
    ] = False,
) -> None:
    """Show a rollout's progress. With --watch, exit with 1 unless it ends with no failed node."""
    view = call.engine.rollout(name)
    if not watch:
        call.show(view, display.rollout)
        return
    from rich.live import Live
    from rich.text import Text

    with Live(transient=True, auto_refresh=False) as live:
        while view["phase"] == "running":
            if not call.as_json:
                live.update(Text.from_ansi("\n".join(display.rollout(view))), refresh=True)
            time.sleep(2)
            view = call.engine.rollout(name)
    call.show(view, display.rollout)
    raise typer.Exit(view["phase"] != "done" or bool(view["failed"]))


def _change(verb: str, summary: str) -> Command:
    @changes
    def command(call: Call, name: Name) -> None:
        call.finish([call.post("rollouts/change", name=name, verb=verb)])

    return named(command, verb, summary)


COMMANDS: tuple[Command, ...] = (
    start,
    status,
    _change(
        "pause",
        "Start no more nodes. A node whose action or reboot has not begun returns to service.",
    ),
    _change("resume", "Continue a rollout that was paused, or that stopped by itself."),
    _change("cancel", "Stop a rollout permanently. Incidents are not affected."),
)
