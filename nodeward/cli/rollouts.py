"""The `rollout` commands."""

import sys
import time
from collections.abc import Callable
from typing import Annotated

import typer
from rich.live import Live

from nodeward.cli import display
from nodeward.cli.client import Engine
from nodeward.cli.options import (
    DEFAULT_CONFIG,
    Actor,
    AsJson,
    CaFile,
    ConfigFile,
    Token,
    Url,
    Why,
    Yes,
)
from nodeward.cli.replies import print_replies, print_view
from nodeward.errors import BadRequestError

app = typer.Typer(help="Take many nodes through a runbook, a few at a time.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="NAME", help="The rollout's name, or cluster/name.")]


@app.command()
def start(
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
    reason: Why = "",
    yes: Yes = False,
    plan_only: Annotated[bool, typer.Option("--plan", help="Only show the plan.")] = False,
    config: ConfigFile = DEFAULT_CONFIG,
    url: Url = "",
    token: Token = "",
    ca_file: CaFile = None,
    actor: Actor = "",
    as_json: AsJson = False,
) -> None:
    """Show the plan, ask, and start."""
    engine = Engine(config, url, token, actor, ca_file)
    asked = {
        "name": name,
        "selector": selector,
        "runbook": runbook,
        "maxUnavailable": max_unavailable,
        "maxPerHour": max_per_hour,
        "maxFailed": max_failed,
        "racksAtOnce": racks_at_once,
        "reason": reason,
    }
    plan = engine.post("rollouts/plan", **asked)
    if plan_only or not as_json:
        print_view(plan, display.rollout_plan, as_json=as_json)
    if plan_only:
        return
    if not (yes or sys.stdin.isatty()):
        raise BadRequestError("Nothing is started, since nobody can be asked. Add --yes.")
    if not yes:
        typer.confirm("Start it?", abort=True, err=True)
    print_replies([engine.post("rollouts/start", racks=plan["racks"], **asked)], as_json=as_json)


@app.command()
def status(
    name: Name,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Follow it while it runs.")] = False,
    config: ConfigFile = DEFAULT_CONFIG,
    url: Url = "",
    token: Token = "",
    ca_file: CaFile = None,
    as_json: AsJson = False,
) -> None:
    """Show its progress. With --watch, the exit code is 1 unless it ends with no failed node."""
    engine = Engine(config, url, token, ca_file=ca_file)
    view = engine.rollout(name)
    if not watch:
        print_view(view, display.rollout, as_json=as_json)
        return
    with Live(transient=True, auto_refresh=False) as live:
        while view["phase"] == "running":
            if not as_json:
                live.update(display.rollout(view), refresh=True)
            time.sleep(2)
            view = engine.rollout(name)
    print_view(view, display.rollout, as_json=as_json)
    raise typer.Exit(view["phase"] != "done" or bool(view["failed"]))


def _change(verb: str) -> Callable[..., None]:
    def command(
        name: Name,
        config: ConfigFile = DEFAULT_CONFIG,
        url: Url = "",
        token: Token = "",
        ca_file: CaFile = None,
        actor: Actor = "",
        as_json: AsJson = False,
    ) -> None:
        engine = Engine(config, url, token, actor, ca_file)
        print_replies([engine.post("rollouts/change", name=name, verb=verb)], as_json=as_json)

    return command


for _verb, _summary in {
    "pause": "Give no more turns. A node whose action or reboot has not begun goes back to work.",
    "resume": "Go on after a pause, or after it has stopped by itself.",
    "cancel": "Pause it for good. No incident is touched.",
}.items():
    app.command(_verb, help=_summary)(_change(_verb))
