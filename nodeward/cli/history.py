"""`nodeward history`: the incidents of one node or one GPU."""

from typing import Annotated

import typer

from nodeward.cli.client import Engine
from nodeward.cli.options import DEFAULT_CONFIG, AsJson, CaFile, ConfigFile, NodeOrNone, Token, Url
from nodeward.errors import NotFoundError
from nodeward.model.wording import one_line


def history(
    node: NodeOrNone = "",
    gpu: Annotated[
        str,
        typer.Option(
            metavar="UUID_OR_SERIAL",
            show_default=False,
            help="Show this GPU's history across all nodes.",
        ),
    ] = "",
    evidence: Annotated[
        bool, typer.Option("--evidence", help="Print the GPU's faults for a return to its vendor.")
    ] = False,
    config: ConfigFile = DEFAULT_CONFIG,
    url: Url = "",
    token: Token = "",
    ca_file: CaFile = None,
    as_json: AsJson = False,
) -> None:
    """List the incidents of a node or of a GPU, the latest first."""
    from nodeward.cli.reporting import show
    from nodeward.reports.history import IncidentHistory, as_evidence, as_sheet

    if bool(node) == bool(gpu):
        raise typer.BadParameter("Give either a node or --gpu.")
    if evidence and (node or as_json):
        raise typer.BadParameter(
            "--evidence needs --gpu, and prints text. --json has the same facts."
        )
    answer = Engine(config, url, token, ca_file=ca_file).history(
        "gpus" if gpu else "nodes", node or gpu
    )
    found = IncidentHistory.model_validate(answer)
    none = f"No incident of {one_line(node or gpu)} is on record."
    if as_json:
        typer.echo(found.model_dump_json(indent=2))
    elif not evidence:
        show([] if found.incidents else [none], [as_sheet(found)])
    elif found.incidents:
        typer.echo(as_evidence(found), nl=False)
    else:
        raise NotFoundError(none)
