"""Commands that talk to a running engine."""

from collections.abc import Callable
from typing import Annotated

import typer

from nodeward.cli import display
from nodeward.cli.options import Node, NodeOrNone, Selector, Why, Yes
from nodeward.cli.replies import Call, changes, confirm_nodes, looks
from nodeward.errors import RefusedError


@looks
def status(call: Call) -> None:
    """Show pools, budgets and open incidents."""
    call.show(call.engine.status(), display.status)


@looks
def show(call: Call, node: Node) -> None:
    """Show one node's timeline and evidence, and what happens next."""
    call.show(call.engine.show(node), display.node)


@changes
def heal(
    call: Call,
    fault: Annotated[
        str, typer.Option(metavar="TYPE", help="The fault type, such as GPUDeviceLost.")
    ],
    node: NodeOrNone = "",
    selector: Selector = "",
    yes: Yes = False,
) -> None:
    """Start an incident by hand, or take over a node that somebody else cordoned."""
    call.command("heal", node, selector, yes=yes, fault=fault)


@changes
def maintenance(
    call: Call,
    duration: Annotated[
        str, typer.Option("--for", help="How long, such as 4h. Use 0s to end the maintenance now.")
    ],
    node: NodeOrNone = "",
    selector: Selector = "",
    yes: Yes = False,
) -> None:
    """Ignore these nodes' faults while you work on them by other means."""
    call.command("maintenance", node, selector, yes=yes, duration=duration)


@changes
def take_out(
    call: Call, reason: Why, node: NodeOrNone = "", selector: Selector = "", yes: Yes = False
) -> None:
    """Cordon and drain a node for a technician. Its faults are only recorded until bring-back."""
    call.command("take-out", node, selector, yes=yes, reason=reason)


@changes
def run_checks(
    call: Call,
    node: NodeOrNone = "",
    check: Annotated[
        str, typer.Option(metavar="NAME", help="The check to run. Default: every check.")
    ] = "",
    selector: Selector = "",
    yes: Yes = False,
) -> None:
    call.command("test", node, selector, yes=yes, check=check)


def _on_nodes(verb: str, summary: str) -> Callable[..., None]:
    @changes
    def command(
        call: Call, node: NodeOrNone = "", selector: Selector = "", yes: Yes = False
    ) -> None:
        call.command(verb, node, selector, yes=yes)

    return _named(command, verb, summary)


def _approval_command(verb: str, summary: str) -> Callable[..., None]:
    @changes
    def command(
        call: Call,
        node: NodeOrNone = "",
        selector: Selector = "",
        yes: Yes = False,
        request: Annotated[
            str, typer.Option("--id", help="Answer only the approval request with this ID.")
        ] = "",
    ) -> None:
        if bool(node) == bool(selector) or (selector and request):
            raise typer.BadParameter("Give either a node (optionally with --id) or a selector.")
        views = [call.engine.show(node)] if node else call.engine.awaiting_approval(selector, verb)
        pending = [view for view in views if (view["incident"] or {}).get("approval")]
        if not pending:
            raise RefusedError(f"No approval is pending for {node or selector}.")
        names = [f"{view['cluster']}/{view['node']}" for view in pending]
        for view in () if call.as_json else pending:
            display.show(display.node(view))
        if selector:
            confirm_nodes(verb, names, yes=yes)
        answers = []
        for name, view in zip(names, pending, strict=True):
            asked = request or view["incident"]["approval"]["id"]
            answers += call.post("commands", verb=verb, node=name, approval=asked)
        call.finish(answers)

    return _named(command, verb, summary)


def _pause_command(verb: str, summary: str) -> Callable[..., None]:
    @changes
    def command(
        call: Call,
        pool: Annotated[
            str, typer.Argument(metavar="[POOL]", help="The pool, which is the name of its policy.")
        ] = "",
        every: Annotated[bool, typer.Option("--all", help="Every pool.")] = False,
    ) -> None:
        if bool(pool) == every:
            raise typer.BadParameter("Give either a pool or --all.")
        call.finish(call.post("pause", paused=verb == "pause", pool=pool, all=every))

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
    _named(run_checks, "test", "Run active checks when the node is idle. No job is evicted."),
    _on_nodes("bring-back", "End a take-out: verify the node, then release it."),
    _on_nodes("go-now", "Let work on the node start outside the maintenance windows."),
    _on_nodes("repaired", "Report that the repair is done: verify the node, then release it."),
    _on_nodes("retry", "Try the stuck step again."),
    _on_nodes(
        "abort", "Stop all automatic work on the node. If it is cordoned, it stays cordoned."
    ),
    _on_nodes("release", "Return the node to service without verification."),
    _approval_command("approve", "Show the node's pending request, and approve it."),
    _approval_command("deny", "Show the node's pending request, and deny it."),
    _pause_command("pause", "Stop every cordon, eviction and reboot."),
    _pause_command("resume", "End a pause, and reset the breaker."),
)
