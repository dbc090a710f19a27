"""Where YARN differs: a file that others edit too, and a NodeManager that must be started again."""

import asyncio
import re
from dataclasses import replace

import pytest

from nodeward.errors import ServiceError

THEIRS = b"# retired \xff\r\nold-1 old-2  # nodeward: {not ours}\n\nyarn-6"


def without_releases(file):
    return re.sub(rb'# \S+ # nodeward: \{"released_at":\d+\}\n', b"", file.read_bytes())


async def test_workers_that_edit_at_once_lose_no_line_of_theirs_or_of_others(yarn):
    file = yarn.yarn.file
    file.write_bytes(b'# long-ago # nodeward: {"released_at":1700000000}\n' + THEIRS)
    yarn.yarn.refresh()
    file.chmod(0o640)
    workers = [(await yarn.connect(follow=False)).scheduler for _ in range(3)]
    assignment = [await yarn.order(workers[0], name=name) for name in yarn.yarn.nodes]
    held = await asyncio.gather(*(workers[n % 3].hold(order) for n, order in enumerate(assignment)))
    assert [bool(outcome.hold) for outcome in held] == [True] * 5 + [False]
    assert yarn.yarn.excluded == {*yarn.yarn.nodes, "old-1", "old-2"}

    async def release(worker, order):
        assert await worker.release(await worker.read(order.node))

    await asyncio.gather(*(release(workers[n % 3], o) for n, o in enumerate(assignment[:5])))
    assert b"long-ago" not in file.read_bytes()
    assert without_releases(file) == THEIRS + b"\n" and file.stat().st_mode & 0o777 == 0o640
    assert [node.state for node in yarn.yarn.nodes.values()] == ["RUNNING"] * 5 + ["DECOMMISSIONED"]


async def test_a_node_is_not_empty_while_its_data_is_needed_nor_released_until_it_runs(yarn):
    yarn.settings["timeout"] = "3s"
    scheduler, manager = (await yarn.connect()).scheduler, yarn.yarn.nodes[yarn.name]
    container, _ = yarn.yarn.launch(yarn.name), yarn.yarn.launch("yarn-2")
    labels = scheduler.inventory.nodes[yarn.name].labels
    await scheduler.hold(await yarn.order(scheduler))
    (job,) = await scheduler.pods(yarn.name)
    assert (job.namespace, job.gpus, job.job_gpus, job.job_nodes) == ("gpu", 1, 2, 2)

    manager.serves_data, manager.starts = True, False
    yarn.yarn.finish(container)
    (rest,) = await scheduler.pods(yarn.name)
    assert "work or data" in await scheduler.evict(rest)
    assert await scheduler.delete(rest) == "" and not await scheduler.pods(yarn.name)

    node = await scheduler.read(yarn.name)
    assert node.labels == labels and labels["yarn/label.h100"] == "true"
    with pytest.raises(ServiceError, match="not RUNNING yet"):
        await scheduler.release(node)
    manager.starts = True
    node = await scheduler.read(yarn.name)
    assert node.hold and await scheduler.release(node)
    assert manager.state == "RUNNING" and not without_releases(yarn.yarn.file)


async def test_an_entry_that_somebody_adds_later_stops_the_work_and_stays(yarn):
    scheduler = (await yarn.connect()).scheduler
    order = await yarn.order(scheduler)
    hold = (await scheduler.hold(order)).hold
    await yarn.close_by_hand()
    node = await scheduler.read(yarn.name)
    assert "Somebody else" in node.hands_off
    assert node.hold == replace(hold, foreign_cordon=True) and await scheduler.release(node)
    assert without_releases(yarn.yarn.file) == b"yarn-1\n" and await yarn.is_closed()


async def test_no_refresh_applies_an_entry_that_somebody_else_has_only_prepared(yarn):
    scheduler, file = (await yarn.connect(follow=False)).scheduler, yarn.yarn.file
    await scheduler.hold(await yarn.order(scheduler))
    prepared = f"{file.read_text()}yarn-3\n"
    file.write_text(prepared)
    order = await yarn.order(scheduler, name="yarn-2")
    with pytest.raises(ServiceError, match="would decommission yarn-3"):
        await scheduler.hold(order)
    assert file.read_text() == prepared
    with pytest.raises(ServiceError, match="would decommission yarn-3"):
        await scheduler.release(await scheduler.read(yarn.name))
    assert yarn.yarn.nodes["yarn-3"].state == "RUNNING"

    yarn.yarn.refresh()
    assert (await scheduler.hold(order)).hold


async def test_a_standby_leads_to_the_active_manager_which_lists_a_single_container(yarn):
    yarn.yarn.needs_credentials = True
    yarn.settings["url"] = yarn.settings["url"].replace("127.0.0.1", "standby")
    yarn.settings["curl"] += ["-u", "nodeward:example"]
    container = yarn.yarn.launch(yarn.name)
    (job,) = await (await yarn.connect(follow=False)).scheduler.pods(yarn.name)
    assert (job.name, job.gpus, job.job_gpus, job.job_nodes) == (container, 1, 1, 1)
