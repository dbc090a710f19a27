"""Commands that talk to a running engine."""

import sys
from typing import Annotated

import typer

from nodeward.cli import display
from nodeward.cli.options import Node, NodeOrNone, Selector, Why, Yes
from nodeward.cli.replies import Call, Command, changes, confirm_nodes, looks, named
from nodeward.errors import RefusedError

_PAGE = 200


def _filter(metavar: str, meaning: str) -> object:
    return typer.Option(metavar=metavar, show_default=False, help=meaning)


@looks
def status(
    call: Call,
    cluster: Annotated[str, _filter("NAME", "Show only this cluster.")] = "",
    pool: Annotated[str, _filter("NAME", "List only the incidents of this pool.")] = "",
    phase: Annotated[str, _filter("A,B", "List only the incidents in these phases.")] = "",
    fault: Annotated[str, _filter("TYPE", "List only the incidents with this fault.")] = "",
    search: Annotated[str, _filter("WORDS", "Find these in the node, pool, phase or faults.")] = "",
    selector: Annotated[
        str, typer.Option("--selector", "-l", show_default=False, help="List only these nodes.")
    ] = "",
    limit: Annotated[
        int | None, _filter("N", f"List at most N. Default: {_PAGE}, or all with --json.")
    ] = None,
    offset: Annotated[int | None, _filter("N", "Skip the first N.")] = None,
    every: Annotated[bool, typer.Option("--all", help="List every incident.")] = False,
) -> None:
    """Show pools, budgets and open incidents. Those that need a person come first."""
    if not call.as_json:
        limit, offset = _PAGE if limit is None else limit, offset or 0
    answer = call.engine.status(
        cluster=cluster,
        pool=pool,
        phase=phase,
        fault=fault,
        search=search,
        selector=selector,
        limit=None if every else limit,
        offset=offset,
    )
    call.show(answer, display.status)
    # A pipe into grep would hide that the list is not complete.
    if sys.stderr.isatty() and not sys.stdout.isatty() and (rest := display.rest_of_pages(answer)):
        typer.echo(rest, err=True)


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


def _on_nodes(verb: str, summary: str) -> Command:
    @changes
    def command(
        call: Call, node: NodeOrNone = "", selector: Selector = "", yes: Yes = False
    ) -> None:
        call.command(verb, node, selector, yes=yes)

    return named(command, verb, summary)


def _approval_command(verb: str, summary: str) -> Command:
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

    return named(command, verb, summary)


def _pause_command(verb: str, summary: str) -> Command:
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

    return named(command, verb, summary)


COMMANDS: tuple[Command, ...] = (
    status,
    show,
    heal,
    maintenance,
    take_out,
    named(run_checks, "test", "Run active checks when the node is idle. No job is evicted."),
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
