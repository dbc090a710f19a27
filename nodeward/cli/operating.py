"""Commands that talk to a running engine."""

from collections.abc import Callable
from typing import Annotated

import typer

from nodeward.cli import display, replies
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
    Why,
    Yes,
)
from nodeward.cli.replies import print_replies, print_view
from nodeward.errors import BadRequestError


def status(
    config: ConfigFile = DEFAULT_CONFIG,
    url: Url = "",
    token: Token = "",
    ca_file: CaFile = None,
    as_json: AsJson = False,
) -> None:
    """Show pools, budgets and open incidents."""
    print_view(
        Engine(config, url, token, ca_file=ca_file).status(), display.status, as_json=as_json
    )


def show(
    node: Node,
    config: ConfigFile = DEFAULT_CONFIG,
    url: Url = "",
    token: Token = "",
    ca_file: CaFile = None,
    as_json: AsJson = False,
) -> None:
    """Show one node's timeline and evidence, and what happens next."""
    print_view(
        Engine(config, url, token, ca_file=ca_file).show(node), display.node, as_json=as_json
    )


def heal(
    fault: Annotated[str, typer.Option(metavar="TYPE", help="Such as GPUDeviceLost.")],
    node: NodeOrNone = "",
    selector: Selector = "",
    yes: Yes = False,
    config: ConfigFile = DEFAULT_CONFIG,
    url: Url = "",
    token: Token = "",
    ca_file: CaFile = None,
    actor: Actor = "",
    as_json: AsJson = False,
) -> None:
    """Start an incident by hand, or take over a node that somebody else cordoned."""
    engine = Engine(config, url, token, actor, ca_file)
    answers = replies.command(engine, "heal", node, selector, yes=yes, fault=fault)
    print_replies(answers, as_json=as_json)


def maintenance(
    duration: Annotated[str, typer.Option("--for", help="Such as 4h. 0s ends it now.")],
    node: NodeOrNone = "",
    reason: Why = "",
    selector: Selector = "",
    yes: Yes = False,
    config: ConfigFile = DEFAULT_CONFIG,
    url: Url = "",
    token: Token = "",
    ca_file: CaFile = None,
    actor: Actor = "",
    as_json: AsJson = False,
) -> None:
    """Ignore these nodes' faults while you work on them by other means."""
    engine = Engine(config, url, token, actor, ca_file)
    asked = {"duration": duration, "reason": reason}
    answers = replies.command(engine, "maintenance", node, selector, yes=yes, **asked)
    print_replies(answers, as_json=as_json)


def take_out(
    reason: Why,
    node: NodeOrNone = "",
    selector: Selector = "",
    yes: Yes = False,
    config: ConfigFile = DEFAULT_CONFIG,
    url: Url = "",
    token: Token = "",
    ca_file: CaFile = None,
    actor: Actor = "",
    as_json: AsJson = False,
) -> None:
    """Cordon and drain a node for a technician. Its faults are only recorded until bring-back."""
    engine = Engine(config, url, token, actor, ca_file)
    answers = replies.command(engine, "take-out", node, selector, yes=yes, reason=reason)
    print_replies(answers, as_json=as_json)


def run_checks(
    node: NodeOrNone = "",
    check: Annotated[str, typer.Option(metavar="NAME", help="Left out: every check.")] = "",
    selector: Selector = "",
    yes: Yes = False,
    config: ConfigFile = DEFAULT_CONFIG,
    url: Url = "",
    token: Token = "",
    ca_file: CaFile = None,
    actor: Actor = "",
    as_json: AsJson = False,
) -> None:
    engine = Engine(config, url, token, actor, ca_file)
    answers = replies.command(engine, "test", node, selector, yes=yes, check=check)
    print_replies(answers, as_json=as_json)


def _on_nodes(verb: str, summary: str) -> Callable[..., None]:
    def command(
        node: NodeOrNone = "",
        selector: Selector = "",
        yes: Yes = False,
        config: ConfigFile = DEFAULT_CONFIG,
        url: Url = "",
        token: Token = "",
        ca_file: CaFile = None,
        actor: Actor = "",
        as_json: AsJson = False,
    ) -> None:
        engine = Engine(config, url, token, actor, ca_file)
        print_replies(replies.command(engine, verb, node, selector, yes=yes), as_json=as_json)

    return _named(command, verb, summary)


def _approval_command(verb: str, summary: str) -> Callable[..., None]:
    def command(
        node: NodeOrNone = "",
        selector: Selector = "",
        yes: Yes = False,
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
        names = [f"{view['cluster']}/{view['node']}" for view in pending]
        for view in () if as_json else pending:
            display.show(display.node(view))
        if selector:
            replies.confirm_nodes(verb, names, yes=yes)
        answers = []
        for name, view in zip(names, pending, strict=True):
            asked = request or view["incident"]["approval"]["id"]
            answers += engine.post("commands", verb=verb, node=name, approval=asked)
        print_replies(answers, as_json=as_json)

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
        print_replies(
            engine.post("pause", paused=verb == "pause", pool=pool, all=every), as_json=as_json
        )

    return _named(command, verb, summary)


def _named(command: Callable[..., None], name: str, summary: str) -> Callable[..., None]:
    command.__name__, command.__doc__ = name, summary
    return command


COMMANDS: tuple[Callable[..., None], ...] = (
    status,
    show,
    heal,
    maintenance,
    take_out,
    _named(run_checks, "test", "Run active checks once the node is idle. Nothing is evicted."),
    _on_nodes("bring-back", "The technician is done: verify the node, then release it."),
    _on_nodes("go-now", "Let the node go ahead outside the maintenance windows."),
    _on_nodes("repaired", "The hardware work is done: verify the node, then release it."),
    _on_nodes("retry", "Try the stuck step again."),
    _on_nodes("abort", "Stop, and hand the node to a person. A cordon stays."),
    _on_nodes("release", "Return the node to service on your word, with no verification."),
    _approval_command("approve", "Show the node's pending request, and approve it."),
    _approval_command("deny", "Show the node's pending request, and deny it."),
    _pause_command("pause", "Stop every cordon, eviction and reboot."),
    _pause_command("resume", "Go on after a pause, and reset the breaker."),
)
