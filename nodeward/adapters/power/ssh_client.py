"""Runs one command on another machine, with the OpenSSH client."""

import asyncio
import os
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from nodeward.adapters.power.base import NodeSilentError, NotSentError, NotSentYetError
from nodeward.adapters.power.program import Ended, run_program
from nodeward.adapters.power.ssh_workspace import MOST_LOGGED, Workspace, workspace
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
    "LogLevel=DEBUG1",
)
_LOGGED_IN = "Authenticated to "
# ssh logs this before it sends the command. Its status is 255 for a failure on either side of it.
_SENDING = "Sending command: "
_SSH_FAILED = 255
_NO_ANSWER = re.compile(r"Connection (refused|reset|closed)|timed out|No route to host")
_NO_NETWORK = re.compile(r"Network is unreachable|Temporary failure in name resolution")
_CHATTER = re.compile(r"debug1: |OpenSSH_|Transferred: |Bytes per second: ")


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
        with workspace(self._login.identity_file) as space:
            argv = [*self._arguments(options, limit, space), "--", host, shlex.join(command)]
            try:
                ended = await run_program(argv, self._folder, limit, space.environment, asks=asks)
            except NotSentError:
                raise
            except ServiceError as error:
                if (logged := space.logged()) and not _may_have_sent(logged):
                    raise NodeSilentError(f"ssh could not log in to {host}: {error}") from None
                raise
            logged = space.logged()
        # With neither a log nor a word from ssh, as on a full disk, nothing is known.
        if ended.status and (logged or ended.output) and not _may_have_sent(logged):
            raise _failed_login(host, _ending(logged) or _ending(ended.output))
        if ended.status != _SSH_FAILED:
            return ended
        said = _ending(ended.output) or _ending(logged)
        raise ServiceError(
            f"the connection to {host} closed, as expected when a machine goes down: {said}"
        )

    async def log_in(self, host: str, limit: float, options: Sequence[str] = ()) -> None:
        """Log in and open no session, so that not even a forced command runs."""
        with workspace(self._login.identity_file) as space:
            argv = [*self._arguments(options, limit, space), "-N", "--", host]
            # With -N, ssh ends only if it fails.
            running = asyncio.create_task(
                run_program(argv, self._folder, limit, space.environment, asks=True)
            )
            try:
                while not running.done() and _LOGGED_IN not in space.logged():
                    await asyncio.wait([running], timeout=0.05)
                logged = space.logged()
                if _LOGGED_IN not in logged:
                    raise _failed_login(host, _ending(logged) or _ending(running.result().output))
            finally:
                running.cancel()
                await asyncio.gather(running, return_exceptions=True)

    async def check(self, limit: float) -> list[str]:
        """What is wrong with the programs and files. It contacts no machine."""
        if not (shutil.which("ssh") and shutil.which("ssh-keygen")):
            return ["ssh or ssh-keygen is not on PATH. Install the OpenSSH client"]
        key, known = self._login.identity_file, self._login.known_hosts
        problems = []
        if not (os.access(known, os.R_OK) and known.is_file() and known.stat().st_size):
            problems.append(f"knownHosts {known} is empty or cannot be read")
        try:
            with workspace(key) as space:
                # This loads the key as ssh would, so it also finds a passphrase.
                argv = ["ssh-keygen", "-y", "-P", "", "-f", str(space.key)]
                loaded = await run_program(argv, self._folder, limit, space.environment)
        except ServiceError as error:
            return [*problems, str(error)]
        if loaded.status:
            problems.append(f"identityFile {key} cannot be used: {_ending(loaded.output)}")
        return problems

    def _arguments(self, extra: Sequence[str], limit: float, space: Workspace) -> list[str]:
        login = self._login
        options = [
            *_OPTIONS,
            *extra,
            f"IdentityFile={_path(space.key)}",
            f"UserKnownHostsFile={_path(login.known_hosts)}",
            # ssh must give up by itself. If it has to be stopped, nobody knows how far it got.
            f"ConnectTimeout={max(1, int(limit / 2))}",
        ]
        return [
            # No ssh_config: a shared connection from one would skip the host key check.
            *("ssh", "-F", "/dev/null", "-T", "-E", str(space.log)),
            *(f"-o{option}" for option in options),
            *("-l", login.user, "-p", str(login.port)),
        ]


def _may_have_sent(logged: str) -> bool:
    return _SENDING in logged or len(logged) >= MOST_LOGGED


def _failed_login(host: str, why: str) -> NotSentError:
    message = f"ssh could not log in to {host}: {why}"
    if _NO_ANSWER.search(why):
        return NodeSilentError(message)
    return NotSentYetError(message) if _NO_NETWORK.search(why) else NotSentError(message)


def _path(path: Path) -> str:
    """ssh splits an option's value at spaces, and expands "%" in it."""
    return '"' + str(path).replace("%", "%%") + '"'


def _ending(output: str) -> str:
    if "No user exists for uid" in output:
        return f"UID {os.getuid()} has no entry in /etc/passwd. Install libnss-wrapper, or add one"
    lines = [line for line in output.strip().splitlines() if not _CHATTER.match(line)]
    return one_line(" ".join(lines[-2:]))
