"""What is stored and read back, on both databases."""

import asyncio
import secrets
import socket
import subprocess
import sys
import time
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from pydantic import ValidationError

from nodeward.adapters.history import tables
from nodeward.adapters.history.check import check_history
from nodeward.adapters.history.database import Database
from nodeward.errors import ServiceError
from nodeward.model.records import IncidentRecords

from .kit import DAY, NOW, batch, config_in, incidents, records
from .postgres import PASSWORD

MIGRATE = """
import asyncio, pathlib, sys
import alembic.command, psycopg
from nodeward.adapters.history.database import Database
from tests.adapters.history.kit import config_in
database = Database(config_in(pathlib.Path(sys.argv[1]), url=sys.argv[2]))
print(flush=True)
sys.stdin.read()
asyncio.run(database.run(lambda connection: None))
"""


async def test_a_batch_counts_once_however_often_it_is_written(replica, url, cluster):
    given = batch(cluster, 1, "a", "b")
    given.records.left_out = 3
    one, other = await replica(url), await replica(url)
    await asyncio.gather(*(h.store(given, run) for h in (one, other) for run in ("x", "x", "y")))
    await one.store(batch("another", 1, "c", since=1.0), "z")

    found = await records(other, cluster)
    assert found == IncidentRecords(NOW - DAY, given.records.records, given.records.alarms, [], 3)
    assert await records(other, cluster, NOW) == IncidentRecords(NOW - DAY)


async def test_the_later_ending_and_the_earlier_beginning_are_kept(replica, url, cluster):
    history = await replica(url)
    for number, ago in enumerate((500, 100, 900, 700)):
        await history.store(batch(cluster, number, "a", at=NOW - ago, since=NOW - ago), f"r{ago}")
    found = await records(history, cluster)
    assert (found.since, [r.opened_at for r in found.records]) == (NOW - 900, [NOW - 100])


async def test_odd_text_comes_back_as_it_was(replica, url, cluster):
    history, long = await replica(url), secrets.token_hex(5000)
    odd = ["a\0b", "a\\x00b", "ab", "\ud800", "节点🔥'; --", long + "1", long + "2"]
    given = batch(cluster, 1, *odd, node="n\0", uid="\udfff")
    given.records.records[0].gpus = odd
    await history.store(given, "x")
    assert await incidents(history, cluster) == sorted(odd)
    assert {alarm.key for alarm in (await records(history, cluster)).alarms} == set(odd)
    assert {past.node for past in await history.past(cluster, "n\0", "\udfff")} == {"n\0"}


async def test_the_past_is_the_latest_five_of_that_machine(replica, url, cluster):
    history = await replica(url)
    for days in range(1, 8):
        await history.store(batch(cluster, days, f"d{days}", at=NOW - days * DAY), f"d{days}")
    await history.store(batch(cluster, 8, "new", uid="u2"), "new")
    await history.store(batch(cluster, 9, "old", "long", node="gpu-2", at=NOW - 91 * DAY), "old")
    lasting = batch(cluster, 10, "long", node="gpu-2", at=NOW - 91 * DAY)
    lasting.records.records[0].ended_at = NOW - DAY
    await history.store(lasting, "long")

    async def past(node, uid):
        return [found.incident for found in await history.past(cluster, node, uid)]

    assert await past("gpu-1", "u1") == ["d5", "d4", "d3", "d2", "d1"]
    assert await past("gpu-1", "") == ["d4", "d3", "d2", "d1", "new"]
    assert await past("gpu-2", "") == ["long"]


async def test_a_database_that_hangs_delays_neither_the_start_nor_the_past(replica, cluster):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        began = time.monotonic()
        history = await replica(f"postgres://me@127.0.0.1:{silent.getsockname()[1]}/db")
        with pytest.raises(ServiceError, match="timed out"):
            await history.past(cluster, "gpu-1", "")
        # The driver itself gives up after 5 s.
        assert time.monotonic() - began < 4


async def test_processes_that_start_together_make_the_schema_that_the_code_expects(url, tmp_path):
    command, pipe = [sys.executable, "-c", MIGRATE, tmp_path, url or ""], subprocess.PIPE
    children = [subprocess.Popen(command, stdin=pipe, stdout=pipe) for _ in range(3)]
    for child in children:
        with child.stdout:
            child.stdout.readline()
    for child in children:
        child.stdin.close()
    assert [child.wait(60) for child in children] == [0, 0, 0]

    def differences(connection):
        options = {"version_table": tables.VERSION_TABLE}
        context = MigrationContext.configure(connection, opts=options)
        return compare_metadata(context, tables.metadata)

    with closing(Database(config_in(tmp_path, url=url), migrates=False)) as database:
        assert await database.run(differences) == []


async def test_a_newer_schema_is_refused(url, tmp_path):
    config = config_in(tmp_path, url=url)
    assert (await check_history(config))[0] == "ok"
    assert not list(tmp_path.iterdir())
    upgrade = f"UPDATE {tables.VERSION_TABLE} SET version_num = '99'"
    with closing(Database(config)) as database:
        await database.run(lambda connection: connection.exec_driver_sql(upgrade).close())
    with closing(Database(config)) as database, pytest.raises(ServiceError, match="version 99"):
        await database.run(lambda connection: None)
    assert await check_history(config) == ("error", database.trouble)


async def test_check_names_the_problem_and_never_the_password(postgres, cluster, tmp_path):
    postgres.execute(f"CREATE USER {cluster} PASSWORD '{PASSWORD}'")
    postgres.execute("REVOKE CREATE ON SCHEMA public FROM PUBLIC", cluster)
    url = postgres.url(cluster)
    cases = {
        "may not create tables": postgres.url(cluster, user=cluster),
        "authentication failed": url.replace(PASSWORD, f"{PASSWORD}x"),
        "not a valid PostgreSQL URL": url.replace(PASSWORD, f"{PASSWORD}%zz"),
        "does not exist": f"{url}x",
    }
    for words, given in cases.items():
        level, message = await check_history(config_in(tmp_path, url=given))
        assert level == "error" and words in message and PASSWORD not in message


@pytest.mark.parametrize(
    "given", ["mysql://db/x", "postgres://me:p@ss@db/x", "postgres://me:p/ss@db/x", 5]
)
def test_a_url_that_would_be_misread_is_refused(given, tmp_path):
    with pytest.raises(ValidationError, match=r"history\.url"):
        config_in(tmp_path, url=given)
