"""The keys of `actions`: a site's own programs, which a policy may name as steps."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from nodeward.config.fields import Arguments
from nodeward.config.power import Ssh
from nodeward.model.fields import MINUTE, Duration, Name, Section
from nodeward.model.runbooks import Step
from nodeward.model.wording import did_you_mean

PLACEHOLDER = re.compile(r"\{(\w+)\}")
_PLACEHOLDERS = ("node", "cluster", "fault", "gpu")


def _known_placeholders(arguments: list[str]) -> list[str]:
    for name in (name for argument in arguments for name in PLACEHOLDER.findall(argument)):
        if name not in _PLACEHOLDERS:
            allowed = ", ".join(f"{{{one}}}" for one in _PLACEHOLDERS)
            hint = did_you_mean(name, _PLACEHOLDERS)
            raise ValueError(f"{{{name}}} is unknown{hint}. Allowed: {allowed}")
    return arguments


def _fixed_program(arguments: list[str]) -> list[str]:
    if PLACEHOLDER.search(arguments[0]):
        raise ValueError("the first item is the program, so it must not contain a placeholder")
    return arguments


def _own_names(actions: dict[str, "SiteAction"]) -> dict[str, "SiteAction"]:
    for name in actions:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9._-]{0,62}", name):
            raise ValueError(
                f'"{name}" cannot name an action. Begin with a letter, and use at most 63 '
                'letters, digits, ".", "_" and "-"'
            )
        if name.lower() in {step.lower() for step in Step}:
            raise ValueError(f"{name} is a built-in step. Give the action another name")
    return actions


_Filled = Annotated[Arguments, AfterValidator(_known_placeholders)]
_Command = Annotated[_Filled, AfterValidator(_fixed_program)]


class SshAction(Ssh):
    command: _Command
    """The program on the node, and its arguments. Each item is one shell word."""


class SiteAction(Section):
    command: _Command | None = None
    """A program and its arguments. It runs in the config's folder, without a shell. Placeholders:
    `{node}`, `{cluster}`, `{fault}`, `{gpu}`. Set exactly one of this, `ssh` and `podTemplate`."""
    ssh: SshAction | None = None
    """Run a command on the node over SSH."""
    pod_template: Name | None = None
    """A PodTemplate in nodeward's namespace, to run on the node. Kubernetes only."""
    args: _Filled | None = None
    """Added to the `args` of the `podTemplate`'s first container. The same placeholders work."""
    timeout: Duration = Field(default=30 * MINUTE, gt=0)
    """After this time, the action is stopped and a person is called."""
    safe_to_repeat: bool = False
    """Run it again if a crash left its outcome unknown. The first run may still be running."""
    disturbs_jobs: bool = True
    """With `false`, it runs without a drain."""
    reboots: bool = False
    """The action reboots the node. It succeeds only if a new boot ID appears within `timeout`."""

    @property
    def arguments(self) -> list[str]:
        return self.command or (self.ssh.command if self.ssh else self.args) or []

    @model_validator(mode="after")
    def _is_one_program(self) -> Self:
        if sum(map(bool, (self.command, self.ssh, self.pod_template))) != 1:
            raise ValueError("give exactly one of command, ssh and podTemplate")
        if self.args and not self.pod_template:
            raise ValueError("args is for a podTemplate. Put a command's arguments in its list")
        if self.reboots and not self.disturbs_jobs:
            raise ValueError("an action that reboots the node disturbs its jobs")
        return self


SiteActions = Annotated[dict[str, SiteAction], AfterValidator(_own_names)]
