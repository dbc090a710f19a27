"""Temporal's single-binary server, run as a child with its data on disk."""

import asyncio
import fcntl
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from datetime import timedelta
from pathlib import Path

from google.protobuf.duration_pb2 import Duration
from temporalio.api.namespace.v1 import NamespaceConfig
from temporalio.api.workflowservice.v1 import UpdateNamespaceRequest

from nodeward.adapters.temporal.connection import as_service_error, connect, ping
from nodeward.config.models import EmbeddedTemporal, Temporal
from nodeward.errors import ConfigError, ServiceError
from nodeward.programs.conda import find_programs
from nodeward.programs.process import Process, free_port, is_free

log = logging.getLogger(__name__)

_USUAL_UI_PORT = 8233
_RETENTION_DAYS = 90
_TUNING = (
    # Together these two cut the time between two steps of a workflow to about a third.
    "history.transferProcessorMaxPollRPS=1000",
    "system.enableActivityEagerExecution=true",
    # Partitions spread a queue over machines. On one machine they only cost time.
    "matching.numTaskqueueReadPartitions=1",
    "matching.numTaskqueueWritePartitions=1",
    # By default one query may wait for a decision, so `status` would crowd out a step's last check.
    "history.MaxBufferedQueryCount=100",
)
# Its heap is small, so by default it collects garbage very often.
_GO_SETTINGS = {"GOGC": "300"}


class TemporalServer:
    def __init__(
        self,
        program: Path,
        folder: Path,
        ui_port: int | None = None,
        tuning: Sequence[str] = (),
        port: int = 0,
    ) -> None:
        if ui_port and not is_free(ui_port):
            raise ConfigError(f"embeddedTemporal.uiPort: port {ui_port} is in use")
        port = port if port and is_free(port) else free_port()
        ui_port = ui_port or free_port()
        self.settings = Temporal(address=f"127.0.0.1:{port}")
        self.ui_url = f"http://127.0.0.1:{ui_port}"
        options = {"ip": "127.0.0.1", "port": port, "ui-port": ui_port, "log-level": "error"}
        arguments = [f"--{option}={value}" for option, value in options.items()]
        arguments += [f"--dynamic-config-value={value}" for value in (*_TUNING, *tuning)]
        arguments += ["--db-filename=temporal.db", "--sqlite-pragma=journal_mode=wal"]
        command = [program, "server", "start-dev", *arguments]
        self.process = Process("temporal", command, folder, settings=_GO_SETTINGS)

    async def start(self) -> None:
        self.process.start()
        await self.process.until_ready(self._answers)

    async def keep_running(self) -> None:
        while True:
            await asyncio.sleep(1)
            if not self.process.running:
                log.error("The embedded Temporal ended, and is restarted: %s", self.process.tail())
                await self.process.stop()
                await self.start()

    async def _answers(self) -> bool:
        try:
            await ping(await connect(self.settings))
        except ServiceError:
            return False
        return True


@asynccontextmanager
async def embedded_temporal(settings: EmbeddedTemporal) -> AsyncIterator[TemporalServer]:
    folder = settings.data_dir
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (folder / "address").open("a+")
    except OSError as error:
        raise ConfigError(f"embeddedTemporal.dataDir: {folder}: {error.strerror}") from error
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConfigError(f"{folder} is in use by another `nodeward serve`") from None
        # A `nodeward worker` that outlives this process finds the next one at the same port.
        lock.seek(0)
        last_port = lock.read().rpartition(":")[2]
        lock.truncate(0)
        programs = await find_programs(["temporal"], log.info)
        server = TemporalServer(
            programs["temporal"],
            folder,
            settings.ui_port or (_USUAL_UI_PORT if is_free(_USUAL_UI_PORT) else None),
            port=int(last_port) if last_port.isdecimal() else 0,
        )
        try:
            await server.start()
            await _set_retention(server.settings)
            lock.write(server.settings.address)
            lock.flush()
            yield server
        finally:
            await server.process.stop()


def running_embedded(settings: EmbeddedTemporal) -> Temporal | None:
    """The embedded Temporal of a `nodeward serve` that is running now, if there is one."""
    try:
        with (settings.data_dir / "address").open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return Temporal(address=address) if (address := file.read()) else None
    except FileNotFoundError:
        pass
    return None


async def _set_retention(settings: Temporal) -> None:
    retention = NamespaceConfig(
        workflow_execution_retention_ttl=Duration(seconds=_RETENTION_DAYS * 86400)
    )
    client = await connect(settings)
    with as_service_error():
        await client.workflow_service.update_namespace(
            UpdateNamespaceRequest(namespace=settings.namespace, config=retention),
            retry=True,
            timeout=timedelta(seconds=30),
        )
