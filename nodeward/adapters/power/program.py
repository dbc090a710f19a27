"""Runs a program for a driver or a scheduler: an argument list, no shell, and a time limit."""

import asyncio
import errno
import os
import shutil
import signal
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from nodeward.adapters.power.base import NotSentError, NotSentYetError
from nodeward.errors import ServiceError
from nodeward.model.fields import format_duration
from nodeward.model.wording import one_line

_KEEP_BYTES = 64 * 1024
# A shell, `env` and `chroot` end with these when they cannot start or find a program.
NOT_STARTED = (126, 127)


@dataclass(frozen=True, slots=True)
class Ended:
    program: str
    status: int
    output: str
    # With `asks`: the program's whole standard output, which `output` then lacks.
    answer: str = ""

    @property
    def said(self) -> str:
        return one_line(f"{self.answer}\n{self.output}".strip()[-300:]) or "no output"

    def __str__(self) -> str:
        return f"{self.program} ended with status {self.status}: {self.said}"


class OverdueError(ServiceError):
    """The program was stopped at its time limit."""

    output = ""


def lacking_program(program: str, folder: Path) -> list[str]:
    found = shutil.which(folder / program if os.sep in program else program)
    return [] if found else [f"the command {program} is not an executable program"]


async def run_program(
    argv: Sequence[str],
    folder: Path,
    limit: float,
    environment: Mapping[str, str] | None = None,
    *,
    asks: bool = False,
) -> Ended:
    """Raises NotSentError if it cannot start, and ServiceError if it runs past `limit` seconds.

    With `asks`, standard output is returned separately, and cancellation stops the program.
    """
    # Files, not pipes: a child that the program leaves behind would hold a pipe open.
    with ExitStack() as files:
        try:
            answer = files.enter_context(TemporaryFile())
            output = files.enter_context(TemporaryFile())
            process = await asyncio.create_subprocess_exec(
                *argv,
                cwd=folder,
                env={**os.environ, **(environment or {})},
                stdin=asyncio.subprocess.DEVNULL,
                stdout=answer if asks else output,
                stderr=output,
                start_new_session=True,
            )
        except OSError as error:
            passes = error.errno in (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE)
            kind = NotSentYetError if passes else NotSentError
            raise kind(f"{argv[0]} cannot be run: {error.strerror}") from error
        try:
            status = await asyncio.wait_for(process.wait(), limit)
        except TimeoutError:
            await _stop(process)
            overdue = OverdueError(f"{argv[0]} was stopped after {format_duration(limit)}")
            overdue.output = _end_of(output)
            raise overdue from None
        except asyncio.CancelledError:
            if asks:
                await _stop(process)
            raise
        answer.seek(0)
        return Ended(argv[0], status, _end_of(output), answer.read().decode(errors="replace"))


def _end_of(output: IO[bytes]) -> str:
    output.seek(max(0, output.seek(0, os.SEEK_END) - _KEEP_BYTES))
    return output.read().decode(errors="replace")


async def _stop(process: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    await process.wait()
