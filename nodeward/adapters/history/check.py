"""The history database's part of `nodeward check`. It changes nothing."""

from contextlib import closing
from typing import Literal

from sqlalchemy import Connection, func, select

from nodeward.adapters.history.database import Database
from nodeward.adapters.history.engines import can_write, sqlite_file
from nodeward.adapters.history.schema import is_current
from nodeward.config.models import Config
from nodeward.errors import ServiceError


async def check_history(config: Config) -> tuple[Literal["ok", "warning", "error"], str]:
    """The level and the message of a finding."""
    file, url = sqlite_file(config), config.history.url
    if not url and not can_write(file):
        return "warning", (
            f"{file} cannot be written, so reports reach back only as far as Temporal's "
            "retention. To keep records for longer, set history.url."
        )
    if url or file.exists():
        with closing(Database(config, migrates=False)) as database:
            try:
                await database.run(_require_usable)
            except ServiceError as error:
                return "error", str(error)
    return "ok", "PostgreSQL answers." if url else f"Finished incidents are kept in {file}."


def _require_usable(connection: Connection) -> None:
    if is_current(connection) or connection.dialect.name == "sqlite":
        return
    if not connection.scalar(select(func.has_schema_privilege(func.current_schema(), "CREATE"))):
        raise ServiceError(
            "The user in history.url may not create tables. Make it the database's owner."
        )
