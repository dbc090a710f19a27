"""Where the database is, and how to connect to it."""

import logging
import os
import sqlite3
import tempfile
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from sqlalchemy import Engine, StaticPool, create_engine

from nodeward.config.models import Config
from nodeward.errors import ServiceError

log = logging.getLogger(__name__)

# Without these, a call to a host that has vanished hangs for a quarter of an hour or more.
_POSTGRES_DEFAULTS = {
    "application_name": "nodeward",
    "client_encoding": "utf8",
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
}


def sqlite_file(config: Config) -> Path:
    """Installations can share a folder, so the file's name says whose Temporal it follows."""
    folder, temporal = config.embedded_temporal.data_dir, config.temporal
    if temporal is None:
        return folder / "history.db"
    digest = sha256(f"{temporal.address}/{temporal.namespace}".encode()).hexdigest()
    return folder / f"history-{digest[:12]}.db"


def can_write(file: Path) -> bool:
    try:
        folder = next(parent for parent in file.parents if parent.exists())
        usable = folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)
        return usable and (not file.exists() or os.access(file, os.W_OK))
    except OSError:
        return False


def sqlite_engine(file: Path) -> Engine:
    """It has one connection, so use it from one thread."""
    with suppress(OSError):
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if can_write(file) and file.parent.is_dir():
        name = str(file)
    else:
        log.warning(
            "%s cannot be written, so the history database is temporary. Reports reach back as "
            "far as Temporal's retention. To keep records for longer, set history.url.",
            file,
        )
        name = ":memory:"
        with suppress(FileNotFoundError):
            tempfile.gettempdir()
            # With no name, SQLite makes a temporary file that cannot outlive the process.
            name = ""
    return create_engine(
        "sqlite://", creator=lambda: sqlite3.connect(name, timeout=20), poolclass=StaticPool
    )


def postgres_engine(url: str) -> Engine:
    """libpq reads the URL, so `sslmode`, several hosts and `PGPASSWORD` work as in psql."""
    import psycopg.conninfo  # noqa: PLC0415 - a process that uses SQLite need not load it

    try:
        given = psycopg.conninfo.conninfo_to_dict(url)
    except (psycopg.Error, ValueError):
        # The parser's own complaint can quote the password.
        raise ServiceError(
            "history.url is not a valid PostgreSQL URL. Check the names of its options, "
            "and write % in a password as %25."
        ) from None
    # PgBouncer may not keep prepared statements.
    options: dict[str, Any] = {**_POSTGRES_DEFAULTS, **given, "prepare_threshold": None}
    return create_engine("postgresql+psycopg://", connect_args=options, pool_pre_ping=True)
