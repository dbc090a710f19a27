"""Reboots by running a command on the node, with the OpenSSH client."""

import re
from pathlib import Path

from nodeward.adapters.power.addresses import from_node, from_template
from nodeward.adapters.power.base import NotSentError, RebootRequest
from nodeward.adapters.power.program import NOT_STARTED
from nodeward.adapters.power.ssh_client import SshClient
from nodeward.config.power import ADDRESS, Ssh
from nodeward.errors import ServiceError

_SUDO_REFUSED = re.compile(
    r"^sudo: .*(is required|must have a tty|command not found)"
    r"|is not (in the sudoers file|allowed to (execute|run sudo))",
    re.MULTILINE,
)


class SshRebooter:
    repeatable = False

    def __init__(self, settings: Ssh, folder: Path, timeout: float) -> None:
        self._settings, self._client, self._timeout = settings, SshClient(settings, folder), timeout

    async def send(self, request: RebootRequest) -> None:
        host, options = target_of(self._settings, request)
        ended = await self._client.run(host, self._settings.command, self._timeout, options)
        if ended.status:
            never_ran = ended.status in NOT_STARTED or _SUDO_REFUSED.search(ended.output)
            raise (NotSentError if never_ran else ServiceError)(f"on {host}, {ended}")

    async def probe(self, request: RebootRequest) -> str:
        host, options = target_of(self._settings, request)
        # Even a harmless command could reboot the node, where sshd has a forced command.
        await self._client.log_in(host, self._timeout, options)
        return f"{host} has the right host key, and accepts the login. No command is tried."

    async def trouble(self, request: RebootRequest) -> str:
        return ""

    async def withdraw(self, node: str) -> None:
        """A command that has run cannot be undone."""

    async def check(self) -> list[str]:
        return await self._client.check(self._timeout)


def target_of(settings: Ssh, request: RebootRequest) -> tuple[str, list[str]]:
    """The host to log in to, and the options that it needs."""
    if settings.host != ADDRESS:
        return from_template(settings.host, request.node), []
    host = from_node(request.address, settings.allowed_addresses, request.node, "address")
    # Machines that were cloned from one image may share their host key.
    if twin := request.twins.get("address"):
        raise NotSentError(f"{twin} gives the same address, {host}")
    # Whatever answers there must hold this node's key, so a node cannot name its neighbour.
    return host, [f"HostKeyAlias={request.node}"]
