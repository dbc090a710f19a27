"""Reboots by running the operator's own program, with an argument list and no shell."""

import asyncio
import os
import re
import shutil
import signal
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from nodeward.adapters.power.base import NotSentError, RebootRequest
from nodeward.errors import ServiceError
from nodeward.policies.fields import format_duration
from nodeward.policies.wording import one_line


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
        # A file, not a pipe: a child that the command leaves behind would hold a pipe open.
        with tempfile.TemporaryFile() as output:
            try:
                process = await asyncio.create_subprocess_exec(
                    *argv,
                    cwd=self._folder,
                    stdin=asyncio.subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
            except OSError as error:
                raise NotSentError(f"{argv[0]} cannot be run: {error.strerror}") from error
            try:
                status = await asyncio.wait_for(process.wait(), self._timeout)
            except TimeoutError:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()
                limit = format_duration(self._timeout)
                raise ServiceError(
                    f"{argv[0]} was stopped after {limit} (reboot.timeout)"
                ) from None
            if status:
                output.seek(max(0, output.seek(0, os.SEEK_END) - 300))
                said = one_line(output.read().decode(errors="replace"))
                raise ServiceError(f"{argv[0]} ended with status {status}: {said or 'no output'}")

    async def trouble(self, request: RebootRequest) -> str:
        return ""

    async def withdraw(self, node: str) -> None:
        """A command that has run cannot be called back."""

    async def check(self) -> list[str]:
        program = self._command[0]
        found = shutil.which(self._folder / program if os.sep in program else program)
        return [] if found else [f"the reboot command {program} is not an executable program"]
