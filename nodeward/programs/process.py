"""Child processes that cannot outlive their parent."""

import asyncio
import os
import secrets
import signal
import socket
import subprocess
import time
from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from nodeward.errors import ServiceError
from nodeward.model.wording import one_line

# The watchdog leads the child's process group and reads a pipe from the parent. When the parent
# dies, even by SIGKILL, the pipe closes and the watchdog kills the group.
_WATCHDOG = ("/bin/sh", "-c", "read -r _; kill -KILL 0")

# Below the kernel's range of ephemeral ports.
_PORTS = range(20_000, 32_000)
_claims: deque[socket.socket] = deque(maxlen=200)


def free_port() -> int:
    """A port that stays free until its server binds it, even beside other labs."""
    while True:
        port, claim = secrets.choice(_PORTS), socket.socket(type=socket.SOCK_DGRAM)
        try:
            # Binding the same UDP port reserves the number, and does not block a TCP server.
            claim.bind(("127.0.0.1", port))
        except OSError:
            claim.close()
            continue
        if len(_claims) == _claims.maxlen:
            _claims[0].close()
        _claims.append(claim)
        if is_free(port):
            return port


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


class Process:
    def __init__(
        self,
        name: str,
        argv: Sequence[object],
        folder: Path,
        environment: Mapping[str, str] | None = None,
        settings: Mapping[str, str] | None = None,
    ) -> None:
        """Without `environment` the child gets a bare one, with nothing of ours but `settings`."""
        self.name, self.log = name, folder / f"{name}.log"
        self._argv, self._folder = [str(argument) for argument in argv], folder
        # Under a UID that has no name, Temporal starts only if USER is set.
        bare = {"PATH": os.defpath, "HOME": str(folder), "USER": "nodeward"}
        self._environment = {**(environment or bare), **(settings or {})}
        self._popen: subprocess.Popen[bytes] | None = None
        self._watchdog: subprocess.Popen[bytes] | None = None

    @property
    def running(self) -> bool:
        return self._popen is not None and self._popen.poll() is None

    @property
    def ended_by_itself(self) -> bool:
        return self._popen is not None and not self.running

    def start(self) -> None:
        self._watchdog = subprocess.Popen(_WATCHDOG, stdin=subprocess.PIPE, process_group=0)  # noqa: S603
        try:
            with self.log.open("ab") as log:
                self._popen = subprocess.Popen(  # noqa: S603 - the arguments are passed as a list
                    self._argv,
                    cwd=self._folder,
                    env=self._environment,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    process_group=self._watchdog.pid,
                )
        except OSError as error:
            self.kill()
            raise ServiceError(f"{self._argv[0]} cannot be run: {error.strerror}") from error

    async def until_ready(self, ready: Callable[[], Awaitable[bool]], within: float = 90) -> None:
        deadline = time.monotonic() + within
        while not await ready():
            if not self.running:
                raise ServiceError(f"{self.name} ended as it started: {self.tail()}")
            if time.monotonic() > deadline:
                raise ServiceError(f"{self.name} is not ready after {within:g} s: {self.tail()}")
            await asyncio.sleep(0.1)

    async def stop(self, grace: float = 10) -> None:
        """Ask it to end, and kill it if it has not within `grace` seconds."""
        try:
            if self._popen and self.running:
                self._popen.terminate()
            deadline = time.monotonic() + grace
            while self.running and time.monotonic() < deadline:  # noqa: ASYNC110 - no event to await
                await asyncio.sleep(0.05)
        finally:
            self.kill()

    def kill(self) -> None:
        watchdog, popen, self._watchdog, self._popen = self._watchdog, self._popen, None, None
        if watchdog:
            # It has not been waited for yet, so its ID cannot have been reused.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(watchdog.pid, signal.SIGKILL)
            watchdog.communicate()
        if popen:
            # It may have left the group, as a daemon does.
            popen.kill()
            popen.wait()

    def tail(self) -> str:
        last = self.log.read_bytes()[-600:].decode(errors="replace")
        return f"{one_line(last, 600)} (log: {self.log})"
