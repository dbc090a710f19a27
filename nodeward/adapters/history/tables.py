"""The schema. `body` holds a whole value as JSON, and the other columns are for finding it.

So a new field of a record needs no migration. A change here does.
"""

from hashlib import sha256

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Dialect,
    Double,
    Index,
    MetaData,
    Table,
    Text,
    TypeDecorator,
)

VERSION = 2
VERSION_TABLE = "nodeward_schema"

_LONGEST_KEY = 400


class Key(TypeDecorator[str]):
    """Outside text. PostgreSQL takes no NUL and indexes no long text; neither takes a surrogate."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str:
        escaped = (value or "").encode("unicode_escape")
        if len(escaped) <= _LONGEST_KEY:
            return escaped.decode()
        return escaped[:_LONGEST_KEY].decode() + sha256(escaped).hexdigest()


def _keys(*names: str) -> list[Column[str]]:
    return [Column(name, Key, primary_key=True) for name in names]


metadata = MetaData()

incidents = Table(
    "incidents",
    metadata,
    *_keys("cluster", "node", "incident"),
    Column("opened_at", Double, nullable=False),
    Column("ended_at", Double, nullable=False),
    Column("body", Text, nullable=False),
)
# What reports read. It is apart from the bodies, which are several times as large.
summaries = Table(
    "summaries",
    metadata,
    *_keys("cluster", "node", "incident"),
    Column("ended_at", Double, nullable=False),
    Column("summary", Text, nullable=False),
    Index("summaries_by_end", "cluster", "ended_at"),
)
# Each UUID and serial number that an incident names, as `gpu_id` spells it.
gpu_ids = Table("gpu_ids", metadata, *_keys("gpu", "cluster", "node", "incident"))
# How each incident that held its node ended: a `Past`.
outcomes = Table(
    "outcomes",
    metadata,
    *_keys("cluster", "node", "incident"),
    Column("uid", Key, nullable=False),
    Column("opened_at", Double, nullable=False),
    Column("body", Text, nullable=False),
)
alarms = Table(
    "alarms",
    metadata,
    *_keys("cluster"),
    Column("at", Double, primary_key=True),
    *_keys("pool"),
    Column("breaker", Boolean, primary_key=True),
    *_keys("key"),
    Column("body", Text, nullable=False),
)
# The archive workflows whose records are here.
batches = Table(
    "batches",
    metadata,
    *_keys("cluster", "run_id"),
    Column("number", BigInteger, nullable=False),
    Column("since", Double),
    Column("until", Double),
    Column("left_out", BigInteger, nullable=False),
)
# How far the catch-up has come. It lives with the records, so a restored backup rewinds it.
cursors = Table(
    "cursors",
    metadata,
    *_keys("cluster"),
    Column("listed_until", Double, nullable=False),
    # Temporal's retention had passed this time when the database was first filled.
    Column("expired_before", Double, nullable=False),
)
