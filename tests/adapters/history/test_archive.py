"""From the coordinator's activity, through a real Temporal, into each replica's database."""

import asyncio
import sqlite3
import time
from contextlib import closing
from datetime import datetime
from types import SimpleNamespace

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.worker import Worker

from nodeward import names
from nodeward.activities.history import HistoryActivities
from nodeward.adapters.history import catch_up
from nodeward.adapters.history.check import check_history
from nodeward.adapters.temporal.archive import archive, list_archives, read_archive, retention
from nodeward.errors import ServiceError
from nodeward.model.records import IncidentRecords
from nodeward.programs.process import free_port
from nodeward.server.clusters import Cluster
from nodeward.server.report import report_on
from nodeward.worker import RUNNER
from nodeward.workflows.archive import ArchiveWorkflow
from tests.rig import until

from .kit import DAY, NOW, batch, config_in, incidents, record, records
from .postgres import PASSWORD


def worker(client, cluster, history):
    return Worker(
        client,
        task_queue=names.task_queue(cluster),
        workflows=[ArchiveWorkflow],
        activities=[HistoryActivities(history, client, cluster).store],
        workflow_runner=RUNNER,
    )


def handle(client, cluster, number):
    return client.get_workflow_handle(names.archive_id(cluster, number))


async def listed(client, cluster, count):
    async def is_so():
        return len(await list_archives(client, cluster, 0)) == count

    await until(is_so)


async def delete(client, cluster, number):
    await client.workflow_service.delete_workflow_execution(
        DeleteWorkflowExecutionRequest(
            namespace=client.namespace,
            workflow_execution=WorkflowExecution(workflow_id=names.archive_id(cluster, number)),
        )
    )


async def report(history, cluster, recent):
    async def recent_records():
        return recent

    served = Cluster(cluster, None, SimpleNamespace(recent_records=recent_records), history=history)
    return (await report_on([served], 0, 0, 10, None)).figures.model_dump(mode="json")


async def test_a_repeat_starts_nothing_and_a_reused_number_loses_nothing(replica, client, cluster):
    history, given = await replica(), batch(cluster, 1, "a")
    await archive(client, given)
    await archive(client, given)
    first = await handle(client, cluster, 1).describe()
    async with worker(client, cluster, history):
        await handle(client, cluster, 1).result()
    for again in (given, batch(cluster, 1, "b"), batch(cluster, 1, "b")):
        await archive(client, again)
    assert (await handle(client, cluster, 1).describe()).run_id == first.run_id
    await listed(client, cluster, 2)
    assert await incidents(history, cluster) == ["a", "b"]


async def test_an_outage_loses_nothing(replica, postgres, client, cluster):
    history = await replica(postgres.url(cluster))
    async with worker(client, cluster, history):
        await archive(client, batch(cluster, 1, "before"))
        await handle(client, cluster, 1).result()
        postgres.stop()
        await archive(client, batch(cluster, 2, "during"))
        await until(lambda: history.trouble)
        assert PASSWORD not in history.trouble
        with pytest.raises(ServiceError, match="history database cannot be used"):
            await records(history, cluster)
        await postgres.start()
        await handle(client, cluster, 2).result()
    assert not history.trouble
    # It cannot reach Temporal, so it finds only what the workflows stored.
    alone = await replica(postgres.url(cluster), address=f"127.0.0.1:{free_port()}")
    assert {p.incident for p in await alone.past(cluster, "gpu-1", "")} == {"before", "during"}
    with pytest.raises(ServiceError, match="Temporal"):
        await records(alone, cluster)


async def test_records_outlive_their_workflows(replica, url, client, cluster):
    await archive(client, batch(cluster, 1, "a"))
    assert await incidents(await replica(url), cluster) == ["a"]
    run = await handle(client, cluster, 1).describe()
    await handle(client, cluster, 1).terminate()
    await delete(client, cluster, 1)

    async def is_gone():
        return await read_archive(client, run.id, run.run_id) is None

    await until(is_gone)
    assert await incidents(await replica(url), cluster) == ["a"]
    assert await incidents(await replica(folder="new"), cluster) == []


async def test_an_empty_database_is_filled_from_closed_and_open_workflows(
    replica, url, client, cluster
):
    many = [f"i{number:04}" for number in range(2000)]
    async with worker(client, cluster, await replica(folder="first")):
        await archive(client, batch(cluster, 5, *many))
        await handle(client, cluster, 5).result()
    await archive(client, batch(cluster, 9, "open"))
    await archive(client, batch(f"{cluster}-2", 1, "elsewhere"))
    await listed(client, cluster, 2)
    assert await incidents(await replica(url), cluster) == [*many, "open"]


async def test_a_list_that_lags_hides_nothing(replica, client, cluster, monkeypatch):
    hidden, read = {f"history/{cluster}/1", f"history/{cluster}/3"}, []

    async def lagging(*arguments):
        return [run for run in await list_archives(*arguments) if run.id not in hidden]

    async def counting(*arguments):
        read.append(arguments)
        return await read_archive(*arguments)

    monkeypatch.setattr(catch_up, "list_archives", lagging)
    monkeypatch.setattr(catch_up, "read_archive", counting)
    for number, incident in enumerate("abc", 1):
        await archive(client, batch(cluster, number, incident))
    await listed(client, cluster, 3)
    history = await replica()
    assert "c" in await incidents(history, cluster)
    hidden.clear()
    assert await incidents(history, cluster) == ["a", "b", "c"]
    assert len(read) == 3


async def test_an_unreadable_batch_fails_reports_and_keeps_out_no_other(replica, client, cluster):
    name, queue = names.archive_id(cluster, 1), names.task_queue(cluster)
    await client.start_workflow(names.ARCHIVE, {"format": 2}, id=name, task_queue=queue)
    await archive(client, batch(cluster, 2, "a"))
    await listed(client, cluster, 2)
    history = await replica()
    with pytest.raises(ServiceError, match=f"{name} cannot be read"):
        await records(history, cluster)
    assert len(await history.past(cluster, "gpu-1", "")) == 1


async def test_it_catches_up_unasked(replica, client, cluster, tmp_path):
    history = await replica()
    await history.store(batch(cluster, 0), "makes the tables")
    await archive(client, batch(cluster, 1, "a"))
    running = asyncio.create_task(history.run())
    with closing(sqlite3.connect(*tmp_path.glob("nodeward-data/*.db"))) as file:
        await until(lambda: file.execute("SELECT * FROM incidents").fetchall())
    running.cancel()


@pytest.mark.parametrize("has_tmp", [True, False])
async def test_a_folder_that_cannot_be_written_still_gives_whole_reports(
    replica, client, cluster, tmp_path, monkeypatch, has_tmp
):
    def no_tmp():
        raise FileNotFoundError

    if not has_tmp:
        monkeypatch.setattr("tempfile.gettempdir", no_tmp)
    # Permissions would not stop root.
    (tmp_path / "nodeward-data").touch()
    await archive(client, batch(cluster, 1, "a"))
    assert await incidents(await replica(), cluster) == ["a"]
    assert (await check_history(config_in(tmp_path)))[0] == "warning"


async def test_installations_that_share_a_folder_do_not_mix(replica, cluster):
    for other in ({"namespace": "other"}, {"address": f"127.0.0.1:{free_port()}"}):
        await (await replica(**other)).store(batch(cluster, 1, "theirs"), "x")
    assert await incidents(await replica(), cluster) == []


async def test_a_report_counts_each_incident_once(replica, client, cluster):
    given = batch(cluster, 1, "both", "just-ended", "stored")
    await archive(client, given)
    still_open = [record(cluster, name, ended_at=0.0) for name in ("just-ended", "open")]
    recent = IncidentRecords(NOW, [record(cluster, "both"), *still_open], given.records.alarms[:1])
    figures = await report(await replica(), cluster, recent)
    assert (figures["incidents"], figures["stillOpen"], figures["alarms"]) == (4, 1, 3)


@pytest.mark.parametrize("oldest", [1, 7, None])
async def test_a_report_claims_no_time_whose_batches_had_expired(replica, client, cluster, oldest):
    begin = NOW - 400 * DAY
    if oldest:
        await archive(client, batch(cluster, oldest, "a", since=begin))
        await listed(client, cluster, 1)
    figures = await report(await replica(), cluster, IncidentRecords(begin))
    expected = begin if oldest == 1 else time.time() - await retention(client)
    assert datetime.fromisoformat(figures["start"]).timestamp() == pytest.approx(expected, abs=60)
