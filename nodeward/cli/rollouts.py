"""The `rollout` commands."""

import sys
import time
from collections.abc import Callable
from typing import Annotated

import typer
from rich.live import Live

from nodeward.cli import display
from nodeward.cli.options import Yes
from nodeward.cli.replies import Call, changes, looks
from nodeward.errors import BadRequestError

app = typer.Typer(help="Take many nodes through a runbook, a few at a time.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="NAME", help="The rollout's name, or cluster/name.")]


@app.command()
@changes
def start(
    call: Call,
    name: Name,
    selector: Annotated[str, typer.Option("--selector", "-l", help="The nodes to take.")],
    runbook: Annotated[
        str, typer.Option(show_default="drain, reboot, verify", help="One of the policy's.")
    ] = "",
    max_unavailable: Annotated[
        str, typer.Option(metavar="N", help="How many of them go at once: a count or a share.")
    ] = "10%",
    max_per_hour: Annotated[
        int | None, typer.Option(metavar="N", help="How many get their turn in any hour.")
    ] = None,
    max_failed: Annotated[int, typer.Option(metavar="N", help="Stop when so many fail.")] = 3,
    racks_at_once: Annotated[int, typer.Option(metavar="N", help="How many racks at a time.")] = 1,
    yes: Yes = False,
    plan_only: Annotated[bool, typer.Option("--plan", help="Only show the plan.")] = False,
) -> None:
    """Show the plan, ask, and start."""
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
        raise BadRequestError("Nothing is started, since nobody can be asked. Add --yes.")
    if not yes:
        typer.confirm("Start it?", abort=True, err=True)
    call.finish([call.post("rollouts/start", racks=plan["racks"], **asked)])


@app.command()
@looks
def status(
    call: Call,
    name: Name,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Follow it while it runs.")] = False,
) -> None:
    """Show its progress. With --watch, the exit code is 1 unless it ends with no failed node."""
    view = call.engine.rollout(name)
    if not watch:
        call.show(view, display.rollout)
        return
    with Live(transient=True, auto_refresh=False) as live:
        while view["phase"] == "running":
            if not call.as_json:
                live.update(display.rollout(view), refresh=True)
            time.sleep(2)
            view = call.engine.rollout(name)
    call.show(view, display.rollout)
    raise typer.Exit(view["phase"] != "done" or bool(view["failed"]))


def _change(verb: str) -> Callable[..., None]:
    @changes
    def command(call: Call, name: Name) -> None:
        call.finish([call.post("rollouts/change", name=name, verb=verb)])

    return command


for _verb, _summary in {
    "pause": "Give no more turns. A node whose action or reboot has not begun goes back to work.",
    "resume": "Go on after a pause, or after it has stopped by itself.",
    "cancel": "Pause it for good. No incident is touched.",
}.items():
    app.command(_verb, help=_summary)(_change(_verb))
