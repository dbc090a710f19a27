"""Brings a database's schema up to date."""

import threading

from sqlalchemy import Connection, column, func, inspect, select, table

from nodeward.adapters.history.tables import VERSION, VERSION_TABLE
from nodeward.errors import ServiceError

_ADVISORY_LOCK = int.from_bytes(b"nodeward")
# Alembic keeps the running migration in module globals.
_ALEMBIC = threading.Lock()


def is_current(connection: Connection) -> bool:
    """Raises ServiceError if the schema is newer than this code."""
    if not inspect(connection).has_table(VERSION_TABLE):
        return False
    found = int(connection.scalar(select(table(VERSION_TABLE, column("version_num")))) or 0)
    if found > VERSION:
        raise ServiceError(
            f"The history database has schema version {found}, and this nodeward knows only up to "
            f"{VERSION}. Upgrade nodeward, or restore a backup from before the upgrade."
        )
    return found == VERSION


def migrate(connection: Connection) -> None:
    """One transaction, under a lock, since replicas start together."""
    if is_current(connection):
        return
    from alembic import command, config  # noqa: PLC0415 - large, and needed once for each release

    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    else:
        connection.execute(select(func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
    if not is_current(connection):
        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", "nodeward.adapters.history:migrations")
        with _ALEMBIC:
            command.upgrade(settings, str(VERSION))
