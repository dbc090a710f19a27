"""Commands for the lab."""

from typing import Annotated, Literal
from urllib.parse import quote

import httpx
import typer

from nodeward.cli.options import DEFAULT_CONFIG, ConfigFile
from nodeward.config.addresses import is_loopback
from nodeward.errors import BadRequestError, ServiceError


def demo(
    keep: Annotated[
        bool, typer.Option("--keep", help="Keep the lab running until Ctrl-C.")
    ] = False,
    scheduler: Annotated[
        Literal["kubernetes", "slurm"], typer.Option(help="Slurm must be installed already.")
    ] = "kubernetes",
    vm: Annotated[
        bool, typer.Option("--vm", help="Reboot a QEMU virtual machine with a real kubelet.")
    ] = False,
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Break some simulated GPUs, and watch nodeward fix them. Your config is never read."""
    from rich.console import Console

    from nodeward.cli.running import run_until_signal
    from nodeward.lab.demo import Demo
    from nodeward.lab.slurm_demo import SlurmDemo
    from nodeward.lab.vm.demo import VmDemo

    if vm and scheduler == "slurm":
        raise BadRequestError("The virtual machine runs Kubernetes. Leave out --vm or --scheduler.")
    show = (VmDemo if vm else SlurmDemo if scheduler == "slurm" else Demo)(Console(), keep=keep)
    run_until_signal(show.run())
    raise typer.Exit({True: 0, False: 1, None: 130}[show.passed])


def inject(
    node: str,
    lab: Annotated[str, typer.Option(envvar="NODEWARD_LAB", help="What `demo --keep` printed.")],
    fault: Annotated[
        str, typer.Argument(help="The fault type, such as GPUDeviceLost or RDMALinkDown.")
    ] = "",
    incurable: Annotated[
        bool, typer.Option("--incurable", help="Make the fault survive a reboot.")
    ] = False,
    repair: Annotated[bool, typer.Option("--repair", help="Replace the broken parts.")] = False,
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Break or repair a simulated machine in the lab that `demo --keep` left running."""
    if bool(fault) == repair:
        raise BadRequestError("Give either a fault type or --repair.")
    action = "repair" if repair else f"faults/{quote(fault, safe='')}"
    try:
        url = httpx.URL(f"{lab}/machines/{quote(node, safe='')}/{action}")
        if not is_loopback(url.host):
            raise BadRequestError("A lab is always on loopback, such as http://127.0.0.1:40000.")
        reply = httpx.post(url, params={"incurable": 1} if incurable else None, trust_env=False)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise ServiceError(
            f"No lab answers at {lab}. Start one with `nodeward demo --keep`."
        ) from error
    if reply.is_error:
        raise BadRequestError(reply.text)
    typer.echo(reply.text)
