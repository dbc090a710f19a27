"""The first tables."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Text

revision = "1"
down_revision = None


def _keys(*names: str) -> list[Column[str]]:
    return [Column(name, Text, primary_key=True) for name in names]


def upgrade() -> None:
    op.create_table(
        "incidents",
        *_keys("cluster", "node", "incident"),
        Column("opened_at", Double, nullable=False),
        Column("ended_at", Double, nullable=False),
        Column("body", Text, nullable=False),
    )
    op.create_index("incidents_by_end", "incidents", ["cluster", "ended_at"])
    op.create_table("incident_gpus", *_keys("gpu", "cluster", "node", "incident"))
    op.create_table(
        "outcomes",
        *_keys("cluster", "node", "incident"),
        Column("uid", Text, nullable=False),
        Column("opened_at", Double, nullable=False),
        Column("body", Text, nullable=False),
    )
    op.create_table(
        "alarms",
        *_keys("cluster"),
        Column("at", Double, primary_key=True),
        *_keys("pool"),
        Column("breaker", Boolean, primary_key=True),
        *_keys("key"),
        Column("body", Text, nullable=False),
    )
    op.create_table(
        "batches",
        *_keys("cluster", "run_id"),
        Column("number", BigInteger, nullable=False),
        Column("since", Double),
        Column("until", Double),
        Column("left_out", BigInteger, nullable=False),
    )
    op.create_table(
        "cursors",
        *_keys("cluster"),
        Column("listed_until", Double, nullable=False),
        Column("expired_before", Double, nullable=False),
    )
