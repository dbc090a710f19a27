"""Commands that set up and run the engine."""

import json
from collections.abc import Callable
from typing import Annotated

import typer

from nodeward.cli.options import DEFAULT_CONFIG, Actor, AsJson, ConfigFile, Probes, Why
from nodeward.cli.rules import rules
from nodeward.cli.running import run_from
from nodeward.config.loading import load_config, policies_of
from nodeward.errors import ConfigError


def init(
    config: ConfigFile = DEFAULT_CONFIG,
    force: Annotated[bool, typer.Option("--force", help="Replace files that exist.")] = False,
) -> None:
    """Write a config, a policy, alert rules, a receiver, and the exporter's counters."""
    from nodeward.config.kubeconfig import in_use
    from nodeward.config.starter import write_starter_files

    for file, purpose in write_starter_files(config, force=force):
        typer.echo(f"Wrote {file}: {purpose}")
    if context := in_use()[0]:
        typer.echo(f"The config uses kubectl's current context, {context}.")
    typer.echo("Edit the first two files, then run `nodeward check`.")


def check(
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
    node: Annotated[
        str,
        typer.Option(help="Only test the login to this node's BMC and SSH. Nothing is changed."),
    ] = "",
) -> None:
    """Validate the config and policies, and test each service and permission."""
    import asyncio

    from nodeward.app import checks, node_check
    from nodeward.cli import display

    try:
        settings = load_config(config)
        findings = asyncio.run(
            node_check.check_node(settings, node)
            if node
            else checks.check(settings, policies_of(settings))
        )
    except ConfigError as error:
        if not as_json:
            raise
        findings = [checks.Finding("error", "config", line) for line in str(error).splitlines()]
    passed = all(finding.level != "error" for finding in findings)
    if as_json:
        listed = [{"level": f.level, "subject": f.subject, "message": f.message} for f in findings]
        rows = [row.model_dump() for finding in findings for row in finding.coverage]
        typer.echo(json.dumps({"ok": passed, "findings": listed, "coverage": rows}, indent=2))
    else:
        colours = {"ok": "green", "warning": "yellow", "error": "red"}
        for finding in findings:
            level = typer.style(f"{finding.level:8}", fg=colours[finding.level])
            message = finding.message.replace("\n", "\n" + " " * 10)
            typer.echo(f"{level}{finding.subject}: {message}")
            if finding.coverage:
                display.show(display.coverage([row.model_dump() for row in finding.coverage]))
    raise typer.Exit(0 if passed else 1)


def serve(
    config: ConfigFile = DEFAULT_CONFIG,
    no_worker: Annotated[
        bool, typer.Option("--no-worker", help="Run only the receiver, without a worker.")
    ] = False,
) -> None:
    """Run the receiver and a worker. With no temporal section, run Temporal too."""
    run_from(config, receiver=True, worker=not no_worker)


def worker(config: ConfigFile = DEFAULT_CONFIG, probes: Probes = "") -> None:
    """Run only a worker, without the receiver."""
    run_from(config, receiver=False, worker=True, probes=probes)


def handover(
    config: ConfigFile = DEFAULT_CONFIG, as_json: AsJson = False, actor: Actor = "", why: Why = ""
) -> None:
    """With the engine stopped: undo temporary changes, and list the nodes that stay cordoned."""
    import asyncio

    from nodeward.app.handover import hand_over
    from nodeward.cli import display
    from nodeward.cli.client import login_name

    done = asyncio.run(hand_over(load_config(config), actor or login_name(), why))
    if as_json:
        typer.echo(done.model_dump_json(indent=2))
    else:
        display.show(display.handover(done.model_dump(mode="json")))
    raise typer.Exit(1 if done.problems else 0)


COMMANDS: tuple[Callable[..., None], ...] = (init, rules, check, serve, worker, handover)
