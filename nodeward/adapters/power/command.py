"""Reboots by running the operator's own program, with an argument list and no shell."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from nodeward.adapters.power.base import RebootRequest
from nodeward.adapters.power.program import run_program
from nodeward.errors import ServiceError


class CommandRebooter:
    repeatable = False

    def __init__(self, command: Sequence[str], cluster: str, folder: Path, timeout: float) -> None:
        self._command, self._cluster, self._folder, self._timeout = (
            command,
            cluster,
            folder,
            timeout,
        )

    async def send(self, request: RebootRequest) -> None:
        values = {"node": request.node, "cluster": self._cluster}
        argv = [re.sub(r"\{(node|cluster)\}", lambda m: values[m[1]], a) for a in self._command]
        ended = await run_program(argv, self._folder, self._timeout)
        if ended.status:
            raise ServiceError(str(ended))

    async def trouble(self, request: RebootRequest) -> str:
        return ""

    async def withdraw(self, node: str) -> None:
        """A command that has run cannot be called back."""

    async def check(self) -> list[str]:
        program = self._command[0]
        found = shutil.which(self._folder / program if os.sep in program else program)
        return [] if found else [f"the reboot command {program} is not an executable program"]
