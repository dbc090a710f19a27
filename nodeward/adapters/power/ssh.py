"""Reboots by running a command on the node, with the OpenSSH client."""

import os
import shlex
import shutil
import tempfile
from pathlib import Path

from nodeward.adapters.power.addresses import from_node, from_template
from nodeward.adapters.power.base import NotSentError, RebootRequest
from nodeward.adapters.power.program import run_program
from nodeward.config.power import ADDRESS, Ssh
from nodeward.errors import ServiceError
from nodeward.policies.wording import one_line

_OPTIONS = (
    "BatchMode=yes",
    "StrictHostKeyChecking=yes",
    "GlobalKnownHostsFile=/dev/null",
    "UpdateHostKeys=no",
    "CheckHostIP=no",
    "PreferredAuthentications=publickey",
    "IdentitiesOnly=yes",
    "IdentityAgent=none",
    "ForwardAgent=no",
    # A machine that goes down does not always close its connections.
    "ServerAliveInterval=5",
    "ServerAliveCountMax=3",
    "LogLevel=VERBOSE",
)
# ssh logs this before it sends the command. Its status is 255 for a failure on either side of it.
_LOGGED_IN = "Authenticated to "
_SSH_FAILED = 255


class SshRebooter:
    repeatable = False

    def __init__(self, settings: Ssh, folder: Path, timeout: float) -> None:
        self._settings, self._folder, self._timeout = settings, folder, timeout

    async def send(self, request: RebootRequest) -> None:
        host, options = self._target(request)
        # ssh's own log is kept apart, so that nothing the node prints can pass for it.
        with tempfile.NamedTemporaryFile("r", errors="replace") as log:
            argv = self._arguments(host, options, log.name)
            ended = await run_program(argv, self._folder, self._timeout)
            logged = log.read(64 * 1024)
        if not ended.status:
            return
        if ended.status != _SSH_FAILED:
            raise ServiceError(f"on {host}, {ended}")
        if logged and _LOGGED_IN not in logged:
            raise NotSentError(f"ssh could not log in to {host}: {_ending(logged)}")
        said = _ending(ended.output) or _ending(logged)
        raise ServiceError(f"the link to {host} ended, as it does when a machine goes down: {said}")

    async def trouble(self, request: RebootRequest) -> str:
        return ""

    async def withdraw(self, node: str) -> None:
        """A command that has run cannot be called back."""

    async def check(self) -> list[str]:
        if not (shutil.which("ssh") and shutil.which("ssh-keygen")):
            return ["ssh or ssh-keygen is not on PATH. Install the OpenSSH client"]
        key, known = self._settings.identity_file, self._settings.known_hosts
        problems = []
        if not (os.access(known, os.R_OK) and known.is_file() and known.stat().st_size):
            problems.append(f"knownHosts {known} is empty or cannot be read")
        # This loads the key as ssh would, so it also finds a passphrase and too open a mode.
        argv = ["ssh-keygen", "-y", "-P", "", "-f", str(key)]
        try:
            loaded = await run_program(argv, self._folder, self._timeout)
        except ServiceError as error:
            return [*problems, str(error)]
        if loaded.status:
            problems.append(f"identityFile {key} cannot be used: {_ending(loaded.output)}")
        return problems

    def _target(self, request: RebootRequest) -> tuple[str, list[str]]:
        settings = self._settings
        if settings.host != ADDRESS:
            return from_template(settings.host, request.node), []
        host = from_node(request.address, settings.allowed_addresses, request.node, "address")
        # Whatever answers there must hold this node's key, so a node cannot name its neighbour.
        return host, [f"HostKeyAlias={request.node}"]

    def _arguments(self, host: str, extra: list[str], log: str) -> list[str]:
        settings = self._settings
        options = [
            *_OPTIONS,
            *extra,
            f"IdentityFile={_path(settings.identity_file)}",
            f"UserKnownHostsFile={_path(settings.known_hosts)}",
            # ssh must give up by itself. If it has to be stopped, nobody knows how far it got.
            f"ConnectTimeout={max(1, int(self._timeout / 2))}",
        ]
        return [
            # No ssh_config: a shared connection from one would skip the host key check.
            *("ssh", "-F", "/dev/null", "-T", "-E", log),
            *(f"-o{option}" for option in options),
            *("-l", settings.user, "-p", str(settings.port)),
            *("--", host, shlex.join(settings.command)),
        ]


def _path(path: Path) -> str:
    """ssh splits an option's value at spaces, and expands "%" in it."""
    return '"' + str(path).replace("%", "%%") + '"'


def _ending(output: str) -> str:
    return one_line(" ".join(output.strip().splitlines()[-2:]))
