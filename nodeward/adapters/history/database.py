"""Runs transactions off the event loop, and remembers why the last one failed."""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from sqlalchemy import Engine
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from nodeward.adapters.history.engines import postgres_engine, sqlite_engine, sqlite_file
from nodeward.adapters.history.schema import migrate
from nodeward.config.models import Config
from nodeward.errors import ServiceError
from nodeward.model.wording import one_line

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_TIMEOUT = 30.0


class Database:
    def __init__(self, config: Config, *, migrates: bool = True) -> None:
        """Nothing is opened until the first transaction."""
        self.trouble = ""
        self._config, self._migrates = config, migrates
        # Threads of its own, so that a database that hangs holds up nothing else.
        self._threads = ThreadPoolExecutor(4 if config.history.url else 1, "history")
        self._opening = threading.Lock()
        self._engine: Engine | None = None
        self._migrated = False

    async def run(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Call `work(connection, *arguments)` in one transaction. Raises ServiceError."""
        try:
            async with asyncio.timeout(_TIMEOUT):
                running = self._threads.submit(self._transact, work, arguments)
                result: Result = await asyncio.wrap_future(running)
        except (ServiceError, SQLAlchemyError, OSError, ValueError) as error:
            # It may come back as another database: empty, restored or upgraded.
            self._migrated = False
            trouble = _explain(error)
            if self._migrates and trouble != self.trouble:
                log.warning("%s", trouble)
            self.trouble = trouble
            raise ServiceError(trouble) from None
        if self.trouble:
            log.info("The history database works again.")
        self.trouble = ""
        return result

    def close(self) -> None:
        if self._engine:
            self._threads.submit(self._engine.dispose)
        self._threads.shutdown(wait=False)

    def _transact(self, work: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        url = self._config.history.url
        with self._opening:
            self._engine = engine = self._engine or (
                postgres_engine(url.get_secret_value())
                if url
                else sqlite_engine(sqlite_file(self._config))
            )
        if self._migrates and not self._migrated:
            with engine.begin() as connection:
                migrate(connection)
            self._migrated = True
        with engine.begin() as connection:
            if url:
                # A statement that waits for a lock must give its thread back.
                connection.exec_driver_sql(f"SET LOCAL statement_timeout = '{_TIMEOUT:g}s'")
            return work(connection, *arguments)


def _explain(error: Exception) -> str:
    if isinstance(error, ServiceError):
        return str(error)
    if isinstance(error, TimeoutError):
        return f"The history database did not answer within {_TIMEOUT:g} s."
    # The driver's message names the host and the user, and never the password.
    cause = error.orig if isinstance(error, DBAPIError) else error
    return f"The history database cannot be used: {one_line(str(cause))}"
