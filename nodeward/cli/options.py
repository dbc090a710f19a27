"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_CONFIG = Path("nodeward.yaml")

ConfigFile = Annotated[
    Path,
    typer.Option("--config", envvar="NODEWARD_CONFIG", metavar="FILE", help="The config file."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Url = Annotated[
    str, typer.Option(envvar="NODEWARD_URL", show_default=False, help="The engine's address.")
]
Token = Annotated[
    str,
    typer.Option(
        envvar=["NODEWARD_TOKEN"], show_default=False, help="The API token, or a personal one."
    ),
]
CaFile = Annotated[
    Path | None,
    typer.Option(
        envvar="NODEWARD_CA_FILE",
        metavar="FILE",
        show_default=False,
        help="The CA certificate to trust, if the engine's certificate is from a private CA.",
    ),
]
Probes = Annotated[
    str,
    typer.Option(
        "--listen",
        metavar="HOST:PORT",
        show_default=False,
        help="Serve /healthz, /readyz and /metrics here, and nothing else.",
    ),
]
Actor = Annotated[
    str,
    typer.Option(
        "--as", show_default=False, help="Your name, for the audit log. Default: the login name."
    ),
]
Node = Annotated[str, typer.Argument(metavar="NODE", help="A node's name, or cluster/node.")]
NodeOrNone = Annotated[
    str,
    typer.Argument(metavar="[NODE]", show_default=False, help="A node's name, or cluster/node."),
]
Selector = Annotated[
    str,
    typer.Option(
        "--selector",
        "-l",
        show_default=False,
        help="Act on every node that matches: LABELS, or CLUSTER:LABELS.",
    ),
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")]
Why = Annotated[
    str,
    typer.Option(
        "--reason", metavar="TEXT", show_default=False, help="Your reason, for the audit log."
    ),
]
