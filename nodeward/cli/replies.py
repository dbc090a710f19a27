"""How the operator commands ask before they act, and print the engine's answers."""

import json
import sys
from collections.abc import Callable
from typing import Any

import typer

from nodeward.cli import display
from nodeward.cli.client import Engine
from nodeward.model.wording import counted, listing


def print_view(data: Any, render: Callable[[Any], Any], *, as_json: bool) -> None:
    if as_json:
        typer.echo(json.dumps(data, indent=2))
    else:
        display.show(render(data))


def print_replies(replies: list[dict[str, Any]], *, as_json: bool) -> None:
    if as_json:
        typer.echo(json.dumps(replies, indent=2))
    else:
        for reply in replies:
            line = f"{reply['cluster']}/{reply['subject']}: {reply['message']}"
            typer.echo(line, err=not reply["accepted"])
    # A selector usually also matches healthy nodes, for which there is nothing to do.
    raise typer.Exit(0 if any(reply["accepted"] for reply in replies) else 1)


def confirm_nodes(verb: str, nodes: list[str], *, yes: bool) -> None:
    """Say what a selector matches. Only a person at a terminal is asked, so scripts go on."""
    typer.echo(f"{verb} applies to {counted(len(nodes), 'node')}: {listing(nodes, 50)}", err=True)
    if not yes and sys.stdin.isatty():
        typer.confirm("Go on?", abort=True, err=True)


def command(engine: Engine, verb: str, node: str, selector: str, *, yes: bool, **more: str) -> Any:
    if selector and not node:
        confirm_nodes(verb, engine.selection(selector), yes=yes)
    return engine.post("commands", verb=verb, node=node, selector=selector, **more)
