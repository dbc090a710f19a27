"""Runs a scheduler's commands, on the engine's machine or over SSH."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Generic, TypeVar

from nodeward.adapters.power.program import Ended, run_program
from nodeward.adapters.power.ssh_client import SshClient
from nodeward.config.schedulers import Batch
from nodeward.errors import ServiceError

Answer = TypeVar("Answer")


class Shell:
    def __init__(self, settings: Batch, folder: Path, environment: Mapping[str, str]) -> None:
        self._settings, self._folder = settings, folder
        variables = {"LC_ALL": "C", **settings.environment, **environment}
        # `env` comes after the prefix, because sudo would drop the variables.
        self._before = [*(settings.prefix or []), "env", *map("=".join, variables.items())]

    async def run(self, *command: str) -> Ended:
        """Raises ServiceError only if the command did not come to an end."""
        argv, ssh, limit = [*self._before, *command], self._settings.ssh, self._settings.timeout
        try:
            if ssh:
                ended = await SshClient(ssh, self._folder).run(ssh.host, argv, limit, asks=True)
            else:
                ended = await run_program(argv, self._folder, limit, asks=True)
        except ServiceError as error:
            raise type(error)(f"{command[0]} gave no answer: {error}") from error
        return replace(ended, program=command[0])

    async def ask(self, *command: str) -> str:
        ended = await self.run(*command)
        if ended.status:
            raise ServiceError(str(ended))
        return ended.answer

    async def check(self) -> list[str]:
        ssh = self._settings.ssh
        return await SshClient(ssh, self._folder).check(self._settings.timeout) if ssh else []


class Shared(Generic[Answer]):
    """Shares a costly call between callers. Each gets a result that began after it asked."""

    def __init__(self, call: Callable[[], Awaitable[Answer]]) -> None:
        self._call, self._turn = call, asyncio.Lock()
        self._begun = 0
        self._last: tuple[int, Answer | ServiceError] | None = None

    async def __call__(self) -> Answer:
        too_old = self._begun
        async with self._turn:
            if self._last is None or self._last[0] <= too_old:
                self._begun += 1
                try:
                    self._last = self._begun, await self._call()
                except ServiceError as error:
                    self._last = self._begun, error
            outcome = self._last[1]
        if isinstance(outcome, ServiceError):
            raise outcome
        return outcome
