"""What the operator commands share: their options, asking first, and printing the answers."""

import inspect
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import typer

from nodeward.cli import display, options
from nodeward.cli.client import Engine
from nodeward.errors import EngineDownError, NodewardError, NotFoundError, RefusedError
from nodeward.model.wording import counted, listing

Command = Callable[..., None]

_REFUSED = 4
# So many of the longest names fit in one request.
_NODES_AT_ONCE = 200
# Scripts rely on these names and exit codes.
_KINDS = {
    NotFoundError: ("not-found", 3),
    RefusedError: ("refused", _REFUSED),
    EngineDownError: ("engine-down", 5),
}


def kind_of(error: NodewardError) -> tuple[str, int]:
    return _KINDS.get(type(error), ("failed", 1))


@dataclass(frozen=True)
class Call:
    """One run of a command, with the options that all of them take."""

    engine: Engine
    as_json: bool
    reason: str

    def post(self, route: str, **body: object) -> Any:
        return self.engine.post(route, **{"reason": self.reason, **body})

    def show(self, data: Any, render: Callable[[Any], Any]) -> None:
        if self.as_json:
            typer.echo(json.dumps(data, indent=2))
        else:
            display.show(render(data))

    def command(self, verb: str, node: str, selector: str, *, yes: bool, **more: str) -> NoReturn:
        if bool(node) == bool(selector):
            raise typer.BadParameter("Give either a node or a selector.")
        if node:
            self.finish(self.post("commands", verb=verb, node=node, selector=selector, **more))
        nodes = self.engine.selection(selector, verb)
        confirm_nodes(verb, nodes, yes=yes)
        # Not the selector: by now it may match a node that was not listed.
        replies: list[dict[str, Any]] = []
        for done in range(0, len(nodes), _NODES_AT_ONCE):
            some = nodes[done : done + _NODES_AT_ONCE]
            try:
                replies += self.post("commands", verb=verb, nodes=some, **more)
            except NodewardError as error:
                if done:
                    error.args = (f"Done only in part: {done} nodes got the command. {error}",)
                raise
        self.finish(replies)

    def finish(self, replies: list[dict[str, Any]]) -> NoReturn:
        if self.as_json:
            typer.echo(json.dumps(replies, indent=2))
        else:
            for reply in replies:
                line = f"{reply['cluster']}/{reply['subject']}: {reply['message']}"
                typer.echo(line, err=not reply["accepted"])
        # A selector usually also matches healthy nodes, for which there is nothing to do.
        raise typer.Exit(0 if any(reply["accepted"] for reply in replies) else _REFUSED)


def confirm_nodes(verb: str, nodes: list[str], *, yes: bool) -> None:
    """Say what a selector matches. Only a person at a terminal is asked, so scripts go on."""
    typer.echo(f"{verb} applies to {counted(len(nodes), 'node')}: {listing(nodes, 50)}", err=True)
    if not yes and sys.stdin.isatty():
        typer.confirm("Continue?", abort=True, err=True)


def _call(
    *,
    reason: options.Why = "",
    actor: options.Actor = "",
    config: options.ConfigFile = options.DEFAULT_CONFIG,
    url: options.Url = "",
    token: options.Token = "",
    ca_file: options.CaFile = None,
    as_json: options.AsJson = False,
) -> Call:
    return Call(Engine(config, url, token, actor, ca_file), as_json, reason)


def changes(command: Command) -> Command:
    """Give the command a `Call` as its first argument, and the options for that."""
    return _with_options(command)


def looks(command: Command) -> Command:
    """The same, without --reason and --as."""
    return _with_options(command, "reason", "actor")


def named(command: Command, name: str, summary: str) -> Command:
    command.__name__, command.__doc__ = name, summary
    return command


def _with_options(command: Command, *left_out: str) -> Command:
    """Typer reads a function's signature, so the shared options are added to that."""
    _, *own = inspect.signature(command).parameters.values()
    taken = {*left_out, *(parameter.name for parameter in own)}
    shared = [p for p in inspect.signature(_call).parameters.values() if p.name not in taken]

    def run(**given: Any) -> None:
        command(_call(**{p.name: given.pop(p.name) for p in shared}), **given)

    run.__name__, run.__doc__ = command.__name__, command.__doc__
    run.__annotations__ = {p.name: p.annotation for p in (*own, *shared)}
    run.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    return run
