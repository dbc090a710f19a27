"""Gives each incident a summary, and finds its GPUs by UUID or serial number in any spelling."""

import json

from alembic import op
from sqlalchemy import Column, Double, Text, text

from nodeward.adapters.history.summaries import summary_of
from nodeward.model.suspects import gpu_id

revision = "2"
down_revision = "1"

_KEYS = ("cluster", "node", "incident")


def upgrade() -> None:
    # New tables, so that a process of the older release fails to write, and leaves no gap.
    summaries = op.create_table(
        "summaries",
        *(Column(name, Text, primary_key=True) for name in _KEYS),
        Column("ended_at", Double, nullable=False),
        Column("summary", Text, nullable=False),
    )
    op.create_index("summaries_by_end", "summaries", ["cluster", "ended_at"])
    gpu_ids = op.create_table(
        "gpu_ids", *(Column(name, Text, primary_key=True) for name in ("gpu", *_KEYS))
    )
    # Each body has its GPUs' names too. This goes first, since it waits for the older writers.
    op.drop_table("incident_gpus")
    op.drop_index("incidents_by_end", "incidents")
    stored = op.get_bind().execute(
        text("SELECT cluster, node, incident, ended_at, body FROM incidents")
    )
    for rows in stored.partitions(5000):
        summary_rows, gpu_rows = [], []
        for *key, ended_at, body in rows:
            keys, record = dict(zip(_KEYS, key, strict=True)), json.loads(body)
            summary_rows.append(keys | {"ended_at": ended_at, "summary": summary_of(record)})
            gpu_rows += [keys | {"gpu": gpu} for gpu in {*map(gpu_id, record["gpus"])} - {""}]
        op.bulk_insert(summaries, summary_rows)
        op.bulk_insert(gpu_ids, gpu_rows)
