"""Commands on the nodes themselves, and the boot ID that these schedulers do not report."""

import asyncio
import re
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from nodeward.adapters.power.addresses import fill, from_template
from nodeward.adapters.power.program import Ended, run_program
from nodeward.adapters.power.ssh_client import SshClient
from nodeward.config.schedulers import Hosts
from nodeward.errors import ServiceError
from nodeward.model.nodes import Node

_READ_BOOT = ("cat", "/proc/sys/kernel/random/boot_id", "/proc/uptime")
_BOOT = re.compile(r"^([0-9a-f-]{36})\r?\n(\d+\.\d+) ", re.MULTILINE)
# The placeholder boot ID of a node that did not answer when it was cordoned.
_UNREAD = "unread"
# A faulty node fails new jobs, so the cordon waits at most this long for its boot ID.
_BEFORE_CORDON = 2.0


class HostShell:
    def __init__(self, settings: Hosts, folder: Path) -> None:
        self.settings, self._folder = settings, folder

    async def run(self, node: str, command: Sequence[str], limit: float) -> Ended:
        argv = [fill(argument, node) for argument in (*(self.settings.prefix or []), *command)]
        if ssh := self.settings.ssh:
            host = from_template(ssh.host, node)
            ended = await SshClient(ssh, self._folder).run(host, argv, limit, asks=True)
        else:
            ended = await run_program(argv, self._folder, limit, asks=True)
        return replace(ended, program=command[0])

    async def check(self, limit: float) -> list[str]:
        ssh = self.settings.ssh
        return await SshClient(ssh, self._folder).check(limit) if ssh else []


@dataclass(frozen=True, slots=True)
class _Boot:
    asked_at: float = 0.0
    id: str = ""
    began: float = 0.0
    # Why the last read failed. The other fields are then from the read before.
    trouble: str = "it has not been asked yet"


class Boots:
    """The kernel's boot ID of each held node. Other nodes are left alone."""

    def __init__(self, hosts: HostShell, limit: float) -> None:
        self._hosts, self._limit = hosts, limit
        self._known: dict[str, _Boot] = {}
        self._reads: dict[str, asyncio.Task[None]] = {}

    async def before_hold(self, name: str) -> str:
        await self.look(name, _BEFORE_CORDON)
        return _UNREAD if self.trouble(name) else self._known[name].id

    async def look(self, name: str, limit: float = 0.0) -> None:
        now, found, trouble = time.time(), None, ""
        try:
            ended = await self._hosts.run(name, _READ_BOOT, limit or self._limit)
            if ended.status or not (found := _BOOT.search(ended.answer)):
                trouble = str(ended)
        except ServiceError as error:
            trouble = str(error)
        known = self._known.get(name, _Boot())
        if found and (known.asked_at < now or not known.id):
            self._known[name] = _Boot(now, found[1], now - float(found[2]), "")
        elif known.asked_at < now:
            self._known[name] = replace(known, asked_at=now, trouble=trouble)

    async def follow(self, held: Iterable[str], *, wait: bool) -> None:
        """Read in the background, so that a hung node delays a poll only with `wait`."""
        for name in held:
            if name not in self._reads or self._reads[name].done():
                self._reads[name] = asyncio.create_task(self.look(name))
        if wait and self._reads:
            await asyncio.wait(self._reads.values())

    def trouble(self, name: str) -> str:
        return self._known.get(name, _Boot()).trouble

    def began(self, name: str) -> float:
        return self._known.get(name, _Boot()).began

    def id_of(self, node: Node) -> str:
        if not (hold := node.hold):
            return ""
        boot = self._known.get(node.name, _Boot())
        if not boot.id:
            # Do not guess once a reboot may have been sent.
            return "" if node.reboot_intent else hold.boot_id
        # A boot that began before the hold keeps the hold's boot ID, even a placeholder.
        return hold.boot_id if boot.began < hold.since else boot.id

    def close(self) -> None:
        for look in self._reads.values():
            look.cancel()
