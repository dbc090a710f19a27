"""Commands that talk to a running engine."""

import json
from collections.abc import Callable
from typing import Annotated, Any

import typer

from nodeward.cli import display
from nodeward.cli.client import Engine
from nodeward.cli.options import (
    DEFAULT_CONFIG,
    Actor,
    AsJson,
    CaFile,
    ConfigFile,
    Node,
    NodeOrNone,
    Selector,
    Token,
    Url,
)
from nodeward.errors import BadRequestError


def status(
    config: ConfigFile = DEFAULT_CONFIG,
    url: Url = "",
    token: Token = "",
    ca_file: CaFile = None,
    as_json: AsJson = False,
) -> None:
    """Show pools, budgets and open incidents."""
    _print(Engine(config, url, token, ca_file=ca_file).status(), display.status, as_json=as_json)


def show(
    node: Node,
    config: ConfigFile = DEFAULT_CONFIG,
    url: Url = "",
    token: Token = "",
    ca_file: CaFile = None,
    as_json: AsJson = False,
) -> None:
    """Show one node's timeline and evidence, and what happens next."""
    _print(Engine(config, url, token, ca_file=ca_file).show(node), display.node, as_json=as_json)


def heal(
    fault: Annotated[str, typer.Option(metavar="TYPE", help="Such as GPUDeviceLost.")],
    node: NodeOrNone = "",
    selector: Selector = "",
    config: ConfigFile = DEFAULT_CONFIG,
    url: Url = "",
    token: Token = "",
    ca_file: CaFile = None,
    actor: Actor = "",
    as_json: AsJson = False,
) -> None:
    """Start an incident by hand, or take over a node that somebody else cordoned."""
    engine = Engine(config, url, token, actor, ca_file)
    replies = engine.post("commands", verb="heal", node=node, selector=selector, fault=fault)
    _report(replies, as_json=as_json)


def maintenance(
    duration: Annotated[str, typer.Option("--for", help="Such as 4h. 0s ends it now.")],
    node: NodeOrNone = "",
    selector: Selector = "",
    config: ConfigFile = DEFAULT_CONFIG,
    url: Url = "",
    token: Token = "",
    ca_file: CaFile = None,
    actor: Actor = "",
    as_json: AsJson = False,
) -> None:
    """Ignore these nodes' faults during planned work, such as a driver rollout."""
    engine = Engine(config, url, token, actor, ca_file)
    asked = {"node": node, "selector": selector, "duration": duration}
    _report(engine.post("commands", verb="maintenance", **asked), as_json=as_json)


def _on_nodes(verb: str, summary: str) -> Callable[..., None]:
    def command(
        node: NodeOrNone = "",
        selector: Selector = "",
        config: ConfigFile = DEFAULT_CONFIG,
        url: Url = "",
        token: Token = "",
        ca_file: CaFile = None,
        actor: Actor = "",
        as_json: AsJson = False,
    ) -> None:
        engine = Engine(config, url, token, actor, ca_file)
        _report(engine.post("commands", verb=verb, node=node, selector=selector), as_json=as_json)

    return _named(command, verb, summary)


def _approval_command(verb: str, summary: str) -> Callable[..., None]:
    def command(
        node: NodeOrNone = "",
        selector: Selector = "",
        request: Annotated[str, typer.Option("--id", help="Answer only this request.")] = "",
        config: ConfigFile = DEFAULT_CONFIG,
        url: Url = "",
        token: Token = "",
        ca_file: CaFile = None,
        actor: Actor = "",
        as_json: AsJson = False,
    ) -> None:
        engine = Engine(config, url, token, actor, ca_file)
        if bool(node) == bool(selector) or (selector and request):
            raise BadRequestError("Give either a node, with --id if you like, or a selector.")
        views = [engine.show(node)] if node else engine.awaiting_approval(selector)
        pending = [view for view in views if (view["incident"] or {}).get("approval")]
        if not pending:
            raise BadRequestError(f"No approval is pending for {node or selector}.")
        replies = []
        for view in pending:
            if not as_json:
                display.show(display.node(view))
            name, asked = f"{view['cluster']}/{view['node']}", view["incident"]["approval"]["id"]
            replies += engine.post("commands", verb=verb, node=name, approval=request or asked)
        _report(replies, as_json=as_json)

    return _named(command, verb, summary)


def _pause_command(verb: str, summary: str) -> Callable[..., None]:
    def command(
        pool: Annotated[str, typer.Argument(metavar="[POOL]", help="A policy's name.")] = "",
        every: Annotated[bool, typer.Option("--all", help="Every pool.")] = False,
        config: ConfigFile = DEFAULT_CONFIG,
        url: Url = "",
        token: Token = "",
        ca_file: CaFile = None,
        actor: Actor = "",
        as_json: AsJson = False,
    ) -> None:
        engine = Engine(config, url, token, actor, ca_file)
        _report(engine.post("pause", paused=verb == "pause", pool=pool, all=every), as_json=as_json)

    return _named(command, verb, summary)


def _named(command: Callable[..., None], name: str, summary: str) -> Callable[..., None]:
    command.__name__, command.__doc__ = name, summary
    return command


def _print(data: Any, render: Callable[[Any], Any], *, as_json: bool) -> None:
    if as_json:
        typer.echo(json.dumps(data, indent=2))
    else:
        display.show(render(data))


def _report(replies: list[dict[str, Any]], *, as_json: bool) -> None:
    if as_json:
        typer.echo(json.dumps(replies, indent=2))
    else:
        for reply in replies:
            line = f"{reply['cluster']}/{reply['subject']}: {reply['message']}"
            typer.echo(line, err=not reply["accepted"])
    # A selector usually also matches healthy nodes, for which there is nothing to do.
    raise typer.Exit(0 if any(reply["accepted"] for reply in replies) else 1)


COMMANDS: tuple[Callable[..., None], ...] = (
    status,
    show,
    heal,
    maintenance,
    _on_nodes("repaired", "The hardware work is done: verify the node, then release it."),
    _on_nodes("retry", "Try the stuck step again."),
    _on_nodes("abort", "Stop, and hand the node to a person. A cordon stays."),
    _on_nodes("release", "Return the node to service on your word, with no verification."),
    _approval_command("approve", "Show the node's pending request, and approve it."),
    _approval_command("deny", "Show the node's pending request, and deny it."),
    _pause_command("pause", "Stop every cordon, eviction and reboot."),
    _pause_command("resume", "Go on after a pause, and reset the breaker."),
)
