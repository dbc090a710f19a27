"""The keys of the schedulers that are driven by commands: Slurm, Grid Engine and YARN."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from nodeward.config.fields import Arguments, PublicUrl
from nodeward.config.power import NODE, SshToEachNode, SshToOneHost
from nodeward.model.fields import MINUTE, Duration, Name, Section


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise ValueError(f'"{name}" is not the name of an environment variable')
    return name


def _exclude_file(path: str) -> str:
    if not path.startswith("/"):
        raise ValueError("write the whole path, as the ResourceManager has it")
    if path.lower().endswith(".xml"):
        raise ValueError("only a plain list of hosts can be edited, and YARN reads this as XML")
    return path


class Hosts(Section):
    """How to run a command on a node, and the commands that verify it."""

    ssh: SshToEachNode | None = None
    """The login on each node."""
    prefix: Arguments | None = None
    """Arguments before each command."""
    gpu_command: Arguments = ["nvidia-smi", "-L"]
    """Lists the node's GPUs, as `nvidia-smi -L` does."""
    check_command: Arguments | None = None
    """Must exit with status 0 before the node is released."""
    check_timeout: Duration = Field(default=10 * MINUTE, gt=0)
    """The time limit for `checkCommand`."""

    @model_validator(mode="after")
    def _reaches_the_node(self) -> Self:
        if not self.ssh and not any(NODE in argument for argument in self.prefix or []):
            raise ValueError(
                f"give ssh, or a prefix that names {NODE}. "
                "Otherwise the engine's own machine would answer for every node"
            )
        return self


class Batch(Section):
    """Where the scheduler's own commands run, and how often."""

    ssh: SshToOneHost | None = None
    """Where the scheduler's commands run. Default: on the engine's machine."""
    prefix: Arguments | None = None
    """Arguments before each command."""
    environment: dict[Annotated[str, AfterValidator(_variable)], str] = {}
    """Variables for each command."""
    timeout: Duration = Field(default=15.0, gt=0)
    """The time limit for one command, and for all commands of one change to a node."""
    poll_every: Duration = Field(default=5.0, gt=0)
    """How often to list the nodes, and the jobs on a draining node."""
    labels: dict[str, str] = {}
    """Labels for every node, so that one policy can select nodes of several schedulers."""
    gpus_per_node: int = Field(default=0, ge=0)
    """The GPU count of nodes for which the scheduler reports none."""


class Slurm(Batch):
    hosts: Hosts | None = None
    """How to run commands on nodes."""


class GridEngine(Batch):
    hosts: Hosts
    """How to run commands on nodes."""
    gpu_resource: Name = "gpu"
    """The host's consumable that counts its GPUs."""


class Yarn(Batch):
    hosts: Hosts
    """How to run commands on nodes."""
    url: PublicUrl
    """The ResourceManager's web address. It appears in a command line, so include no password."""
    exclude_file: Annotated[str, AfterValidator(_exclude_file)]
    """The ResourceManager's `yarn.resourcemanager.nodes.exclude-path`."""
    curl: Arguments = ["curl"]
    """The command that reads the REST API."""
    start_command: Arguments = ["sudo", "-n", "systemctl", "start", "hadoop-yarn-nodemanager"]
    """Starts the NodeManager, at the release."""
    stop_command: Arguments = ["sudo", "-n", "systemctl", "stop", "hadoop-yarn-nodemanager"]
    """Stops the NodeManager, when a drain is forced and no container can be named."""


class RebootBySlurm(Section):
    """It has no keys: slurm.conf says how a node is rebooted."""
