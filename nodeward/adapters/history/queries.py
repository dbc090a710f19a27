"""Every read and write. Each write can be repeated, by any number of processes at once."""

import json
from collections.abc import Collection, Sequence
from dataclasses import asdict
from typing import Any, TypeVar

from pydantic import TypeAdapter
from sqlalchemy import Connection, Select, Table, func, or_, select
from sqlalchemy.dialects import postgresql, sqlite

from nodeward.adapters.history.summaries import summary_of
from nodeward.adapters.history.tables import (
    alarms,
    batches,
    cursors,
    gpu_ids,
    incidents,
    outcomes,
    summaries,
)
from nodeward.model.incidents import Past
from nodeward.model.records import Archive, IncidentRecords, Raised, Record

Value = TypeVar("Value")

_RECORD, _RAISED, _PAST = TypeAdapter(Record), TypeAdapter(Raised), TypeAdapter(Past)
# Of one node's or GPU's incidents, the latest so many are read.
_MOST = 1000


def store(connection: Connection, batch: Archive, run_id: str) -> None:
    given, cluster = batch.records, batch.cluster

    def row(value: Record | Raised | Past) -> dict[str, Any]:
        fields = asdict(value)
        return {**fields, "cluster": cluster, "body": json.dumps(fields)}

    summary = {
        "cluster": cluster,
        "run_id": run_id,
        "number": batch.number,
        "since": given.since or None,
        "until": max((record.ended_at for record in given.records), default=None),
        "left_out": given.left_out,
    }
    records = [row(record) for record in given.records]
    _insert(connection, batches, [summary])
    # After a reset an incident can end twice. Every replica must keep the same ending.
    _insert(connection, incidents, records, greatest="ended_at")
    _insert(connection, summaries, [r | {"summary": summary_of(r)} for r in records], "ended_at")
    named = zip(records, given.records, strict=True)
    _insert(connection, gpu_ids, [r | {"gpu": gpu} for r, its in named for gpu in its.gpu_ids])
    _insert(connection, outcomes, [row(past) for past in given.past])
    _insert(connection, alarms, [row(alarm) for alarm in given.alarms])


def records(connection: Connection, cluster: str, since: float) -> tuple[IncidentRecords, str]:
    """The incidents come as a JSON list of summaries, to be read outside the database's thread."""
    ended = select(summaries.c.summary).filter_by(cluster=cluster)
    ended = ended.where(summaries.c.ended_at >= since).order_by(summaries.c.ended_at)
    raised = select(alarms.c.body).filter_by(cluster=cluster).where(alarms.c.at >= since)
    # One batch can have been held by two workflows.
    short = (
        select(batches.c.left_out, batches.c.number, batches.c.since)
        .filter_by(cluster=cluster)
        .where(batches.c.left_out > 0, or_(batches.c.until.is_(None), batches.c.until >= since))
        .distinct()
    )
    begin = select(func.min(batches.c.since)).where(batches.c.cluster == cluster)
    rest = IncidentRecords(
        since=connection.scalar(begin) or 0.0,
        alarms=_read(connection, _RAISED, raised.order_by(alarms.c.at)),
        left_out=sum(connection.scalars(short)),
    )
    joined = select(func.aggregate_strings(ended.subquery().c.summary, ","))
    return rest, f"[{connection.scalar(joined) or ''}]"


def of_node(connection: Connection, cluster: str, node: str) -> list[Record]:
    query = select(incidents.c.body).filter_by(cluster=cluster, node=node)
    return _read(connection, _RECORD, query.order_by(incidents.c.opened_at.desc()).limit(_MOST))


def of_gpus(connection: Connection, ids: Collection[str], since: float) -> list[Record]:
    same = (gpu_ids.c[key] == incidents.c[key] for key in ("cluster", "node", "incident"))
    query = (
        select(incidents.c.body, incidents.c.opened_at)
        .where(*same, gpu_ids.c.gpu.in_(sorted(ids)), incidents.c.ended_at >= since)
        .distinct()
    )
    return _read(connection, _RECORD, query.order_by(incidents.c.opened_at.desc()).limit(_MOST))


def past(
    connection: Connection, cluster: str, node: str, uid: str, since: float, most: int
) -> list[Past]:
    same = (outcomes.c[key] == incidents.c[key] for key in ("cluster", "node", "incident"))
    ended_at = select(incidents.c.ended_at).where(*same).scalar_subquery()
    query = (
        select(outcomes.c.body)
        .filter_by(cluster=cluster, node=node, **({"uid": uid} if uid else {}))
        .where(func.coalesce(ended_at, outcomes.c.opened_at) >= since)
        .order_by(outcomes.c.opened_at.desc())
        .limit(most)
    )
    return _read(connection, _PAST, query)[::-1]


def missing(connection: Connection, cluster: str, run_ids: Sequence[str]) -> set[str]:
    """Those of the workflow runs whose batches are not stored."""
    lacking = set(run_ids)
    for start in range(0, len(run_ids), 500):
        among = batches.c.run_id.in_(run_ids[start : start + 500])
        query = select(batches.c.run_id).filter_by(cluster=cluster).where(among)
        lacking -= set(connection.scalars(query))
    return lacking


def listed_until(connection: Connection, cluster: str) -> float | None:
    query = select(cursors.c.listed_until).filter_by(cluster=cluster)
    until: float | None = connection.scalar(query)
    return until


def advance(connection: Connection, cluster: str, until: float, expired_before: float) -> None:
    """Only the first `expired_before` is kept."""
    row = {"cluster": cluster, "listed_until": until, "expired_before": expired_before}
    _insert(connection, cursors, [row])
    behind = cursors.update().filter_by(cluster=cluster).where(cursors.c.listed_until < until)
    connection.execute(behind.values(listed_until=until))


def expired_before(connection: Connection, cluster: str) -> float:
    first = select(batches.c.run_id).filter_by(cluster=cluster).where(batches.c.number <= 1)
    if connection.scalar(first.limit(1)):
        return 0.0
    return connection.scalar(select(cursors.c.expired_before).filter_by(cluster=cluster)) or 0.0


def _insert(
    connection: Connection, table: Table, rows: list[dict[str, Any]], greatest: str = ""
) -> None:
    """A row that exists is kept, unless the new one is greater in the column `greatest`."""
    if not rows:
        return
    keys = [column.name for column in table.primary_key]
    insert = (sqlite if connection.dialect.name == "sqlite" else postgresql).insert(table)
    if greatest:
        insert = insert.on_conflict_do_update(
            index_elements=keys,
            set_={c.name: insert.excluded[c.name] for c in table.c if not c.primary_key},
            where=insert.excluded[greatest] > table.c[greatest],
        )
    else:
        insert = insert.on_conflict_do_nothing()
    # Writers that lock rows in the same order cannot deadlock.
    ordered = sorted(rows, key=lambda row: [row[key] for key in keys])
    connection.execute(insert, [{c.name: row[c.name] for c in table.c} for row in ordered])


def _read(connection: Connection, kind: TypeAdapter[Value], query: Select[Any]) -> list[Value]:
    return [kind.validate_python(json.loads(body)) for body in connection.scalars(query)]
