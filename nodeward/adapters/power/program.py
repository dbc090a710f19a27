"""Runs a program for a driver: an argument list, no shell, and a time limit."""

import asyncio
import os
import signal
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nodeward.adapters.power.base import NotSentError
from nodeward.errors import ServiceError
from nodeward.policies.fields import format_duration
from nodeward.policies.wording import one_line

_KEEP_BYTES = 64 * 1024


@dataclass(frozen=True, slots=True)
class Ended:
    program: str
    status: int
    output: str

    def __str__(self) -> str:
        said = one_line(self.output[-300:]) or "no output"
        return f"{self.program} ended with status {self.status}: {said}"


async def run_program(
    argv: Sequence[str], folder: Path, limit: float, environment: Mapping[str, str] | None = None
) -> Ended:
    """Raises NotSentError if it cannot start, and ServiceError if it runs past `limit` seconds."""
    # A file, not a pipe: a child that the program leaves behind would hold a pipe open.
    with tempfile.TemporaryFile() as output:
        try:
            process = await asyncio.create_subprocess_exec(
                *argv,
                cwd=folder,
                env={**os.environ, **(environment or {})},
                stdin=asyncio.subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        except OSError as error:
            raise NotSentError(f"{argv[0]} cannot be run: {error.strerror}") from error
        try:
            status = await asyncio.wait_for(process.wait(), limit)
        except TimeoutError:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
            raise ServiceError(f"{argv[0]} was stopped after {format_duration(limit)}") from None
        output.seek(max(0, output.seek(0, os.SEEK_END) - _KEEP_BYTES))
        return Ended(argv[0], status, output.read().decode(errors="replace"))
