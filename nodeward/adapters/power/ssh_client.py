"""Runs one command on another machine, with the OpenSSH client."""

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from nodeward.adapters.power.base import NodeSilentError, NotSentError, NotSentYetError
from nodeward.adapters.power.program import Ended, run_program
from nodeward.config.power import SshLogin
from nodeward.errors import ServiceError
from nodeward.model.wording import one_line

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
_NO_ANSWER = re.compile(r"Connection (refused|reset|closed)|timed out|No route to host")
_NO_NETWORK = re.compile(r"Network is unreachable|Temporary failure in name resolution")


class SshClient:
    def __init__(self, login: SshLogin, folder: Path) -> None:
        self._login, self._folder = login, folder

    async def run(
        self,
        host: str,
        command: Sequence[str],
        limit: float,
        options: Sequence[str] = (),
        *,
        asks: bool = False,
    ) -> Ended:
        """Raises NotSentError if the command cannot have run, and ServiceError if it may have."""
        # ssh's own log is kept apart, so that nothing the other side prints can pass for it.
        with tempfile.NamedTemporaryFile("r", errors="replace") as log:
            argv = [*self._arguments(options, limit, log.name), "--", host, shlex.join(command)]
            ended = await run_program(argv, self._folder, limit, asks=asks)
            logged = log.read(64 * 1024)
        if ended.status != _SSH_FAILED:
            return ended
        if logged and _LOGGED_IN not in logged:
            raise _failed_login(host, _ending(logged))
        said = _ending(ended.output) or _ending(logged)
        raise ServiceError(f"the link to {host} ended, as it does when a machine goes down: {said}")

    async def check(self, limit: float) -> list[str]:
        """What is wrong with the programs and files. It contacts no machine."""
        if not (shutil.which("ssh") and shutil.which("ssh-keygen")):
            return ["ssh or ssh-keygen is not on PATH. Install the OpenSSH client"]
        key, known = self._login.identity_file, self._login.known_hosts
        problems = []
        if not (os.access(known, os.R_OK) and known.is_file() and known.stat().st_size):
            problems.append(f"knownHosts {known} is empty or cannot be read")
        # This loads the key as ssh would, so it also finds a passphrase and too open a mode.
        argv = ["ssh-keygen", "-y", "-P", "", "-f", str(key)]
        try:
            loaded = await run_program(argv, self._folder, limit)
        except ServiceError as error:
            return [*problems, str(error)]
        if loaded.status:
            problems.append(f"identityFile {key} cannot be used: {_ending(loaded.output)}")
        return problems

    def _arguments(self, extra: Sequence[str], limit: float, log: str) -> list[str]:
        login = self._login
        options = [
            *_OPTIONS,
            *extra,
            f"IdentityFile={_path(login.identity_file)}",
            f"UserKnownHostsFile={_path(login.known_hosts)}",
            # ssh must give up by itself. If it has to be stopped, nobody knows how far it got.
            f"ConnectTimeout={max(1, int(limit / 2))}",
        ]
        return [
            # No ssh_config: a shared connection from one would skip the host key check.
            *("ssh", "-F", "/dev/null", "-T", "-E", log),
            *(f"-o{option}" for option in options),
            *("-l", login.user, "-p", str(login.port)),
        ]


def _failed_login(host: str, why: str) -> NotSentError:
    message = f"ssh could not log in to {host}: {why}"
    if _NO_ANSWER.search(why):
        return NodeSilentError(message)
    return NotSentYetError(message) if _NO_NETWORK.search(why) else NotSentError(message)


def _path(path: Path) -> str:
    """ssh splits an option's value at spaces, and expands "%" in it."""
    return '"' + str(path).replace("%", "%%") + '"'


def _ending(output: str) -> str:
    return one_line(" ".join(output.strip().splitlines()[-2:]))
