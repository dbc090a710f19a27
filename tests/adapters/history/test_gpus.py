"""Finding a GPU's incidents, and the migration that made that possible, on both databases."""

import json
import socket
import time
from contextlib import closing
from dataclasses import asdict

from alembic import command, config
from sqlalchemy import text

from nodeward.adapters.history.database import Database
from nodeward.adapters.history.service import History
from nodeward.model.records import Archive, IncidentRecords
from nodeward.model.suspects import Suspect, gpu_id

from .kit import DAY, NOW, config_in, record

UUID, SERIAL = "GPU-0A0A0A0A-1b1b-2c2c-3d3d-4e4e4e4e4e4e", "1652922014738"
FIRST_FIELDS = "cluster node incident faults opened_at cordoned_at ended_at cards gpus done waits"
KEPT = {
    "outcomes": "'east', 'n', 'a', 'uid', 1, '{}'",
    "alarms": """'east', 1, 'gpu', true, 'key', '{"at": 1, "pool": "gpu", "breaker": true}'""",
    "batches": "'east', 'run', 1, 1, 2, 0",
    "cursors": "'east', 1, 2",
}


def everything(connection):
    return {t: sorted(connection.execute(text(f"SELECT * FROM {t}"))) for t in [*KEPT, "incidents"]}


def fill_first_schema(connection, records):
    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", "nodeward.adapters.history:migrations")
    command.upgrade(settings, "1")
    for table, values in KEPT.items():
        connection.exec_driver_sql(f"INSERT INTO {table} VALUES ({values})")
    for one in records:
        row = {key: asdict(one)[key] for key in FIRST_FIELDS.split()}
        row |= {"body": json.dumps(row), "node": one.node.encode("unicode_escape").decode()}
        columns = ":cluster, :node, :incident, :opened_at, :ended_at, :body"
        connection.execute(text(f"INSERT INTO incidents VALUES ({columns})"), row)
    return everything(connection)


async def test_the_migration_keeps_everything_and_finds_the_gpus_of_old_incidents(url, tmp_path):
    old = [
        record("east", "a", "节点\0", NOW - DAY, gpus=[UUID, "3"], cards=8, cordoned_at=NOW - DAY),
        record("east", "b", gpus=["3"]),
        record("west", "c", gpus=[UUID.lower(), UUID]),
    ]
    with closing(Database(config_in(tmp_path, url=url), migrates=False)) as database:
        before = await database.run(fill_first_schema, old)
    with closing(Database(config_in(tmp_path, url=url))) as database:
        history = History(database, None, [])
        assert await database.run(everything) == before
        assert (await history.stored("east", 0)).records == old[:2]
        assert await history.of_gpus([gpu_id(UUID)]) == [old[2], old[0]]
        assert await history.of_node("east", "节点\0") == old[:1]
        assert await history.of_gpus(["3"]) == []


async def test_strikes_are_found_by_uuid_or_serial_in_any_cluster_while_they_count(url, tmp_path):
    def failed(cluster, days, **gpu):
        suspect = Suspect(**{"name": UUID, "serial": SERIAL, "strike": True} | gpu)
        one = record(cluster, f"d{days}", at=NOW - days * DAY, suspects=(suspect,))
        return Archive(cluster, days, IncidentRecords(records=[one]))

    with closing(Database(config_in(tmp_path, url=url))) as database:
        history = History(database, None, [])
        batches = failed("east", 1), failed("west", 2, name="3"), failed("old", 99)
        for batch in (*batches, failed("storm", 3, strike=False)):
            await history.store(batch, "run")
        for ids, clusters in (([UUID], ["east"]), ([UUID, SERIAL], ["east", "west"])):
            found = await history.strikes([*map(gpu_id, ids)], NOW - 90 * DAY)
            assert [strike.cluster for strike in found] == clusters


async def test_a_database_that_hangs_delays_one_look_up_briefly_and_the_next_not_at_all(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("nodeward.adapters.history.service._STRIKES_WITHIN", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"postgres://me@127.0.0.1:{silent.getsockname()[1]}/db"
        with closing(Database(config_in(tmp_path, url=url))) as database:
            history, began = History(database, None, []), time.monotonic()
            assert [await history.strikes([SERIAL], 0) for _ in range(20)] == [[]] * 20
            assert time.monotonic() - began < 4
