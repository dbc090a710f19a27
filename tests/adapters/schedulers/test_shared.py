"""What the three polled schedulers share. YARN's stand-in is the quickest to try it on."""

import asyncio
import json
from unittest.mock import AsyncMock

import pytest

from nodeward.adapters.schedulers.batch import checkup
from nodeward.adapters.temporal.connection import connect
from nodeward.adapters.temporal.locks import Locks
from nodeward.config.loading import load_config
from nodeward.errors import ConfigError, ServiceError
from tests.rig import until

HOSTS = {"prefix": ["on", "{node}"]}
YARN = {"hosts": HOSTS, "url": "http://127.0.0.1:1", "excludeFile": "/etc/excluded"}


async def test_a_slow_poll_does_not_undo_a_later_write(yarn, monkeypatch):
    scheduler = (await yarn.connect(follow=False)).scheduler
    order, real = await yarn.order(scheduler), scheduler._list
    listed, go_on = asyncio.Event(), asyncio.Event()

    async def slow():
        nodes = await real()
        listed.set()
        await go_on.wait()
        return nodes

    monkeypatch.setattr(scheduler, "_list", slow)
    polling = asyncio.create_task(scheduler._poll())
    await listed.wait()
    hold = (await scheduler.hold(order)).hold
    go_on.set()
    await polling
    assert hold and scheduler.inventory.nodes[yarn.name].hold == hold


async def test_a_poll_that_overtakes_a_read_does_not_hide_a_new_boot(yarn, monkeypatch):
    scheduler = (await yarn.connect(follow=False)).scheduler
    await scheduler.hold(await yarn.order(scheduler))
    before, real = await scheduler._list(), scheduler._fetch

    async def overtaken(name):
        monkeypatch.setattr(scheduler, "_fetch", real)
        await scheduler._poll()
        return await real(name)

    monkeypatch.setattr(scheduler, "_list", AsyncMock(return_value=before))
    monkeypatch.setattr(scheduler, "_fetch", overtaken)
    yarn.host.boot()
    await scheduler.read(yarn.name)
    assert scheduler.inventory.nodes[yarn.name].boot_id == yarn.host.boot_id


async def test_a_host_that_answers_late_has_not_rebooted_and_each_boot_is_checked_once(
    yarn, monkeypatch
):
    monkeypatch.setattr(checkup, "_TRY_AGAIN_AFTER", 0)
    scheduler, host = (await yarn.connect()).scheduler, yarn.host
    host.answers = False
    hold = (await scheduler.hold(await yarn.order(scheduler))).hold
    assert not (await scheduler.read(yarn.name)).ready
    host.answers = True
    node = await scheduler.read(yarn.name)
    assert node.ready and node.boot_id == hold.boot_id != ""

    async def verdict(words, unknown=False):
        doubt = await scheduler.inspect(yarn.name)
        return doubt and words in doubt.reason and doubt.unknown == unknown

    host.gpus = 1
    await until(lambda: verdict("nvidia-smi lists 1 of 2"))
    host.gpus, host.verdict = 2, (127, "not found")
    await until(lambda: verdict("not found", unknown=True))
    host.verdict = 1, "GPU 1 failed"
    await until(lambda: verdict("GPU 1 failed"))
    host.verdict = 0, ""

    async def passes():
        return await scheduler.inspect(yarn.name) is None

    await until(passes)
    runs = host.asked.count("burn-in")
    assert await passes() and host.asked.count("burn-in") == runs
    host.boot()
    assert (await scheduler.read(yarn.name)).boot_id == host.boot_id
    await until(passes)
    assert host.asked.count("burn-in") == runs + 1


async def test_the_lock_of_a_dead_worker_runs_out(temporal):
    client, dead, alive = await connect(temporal.settings), Locks("locks"), Locks("locks")
    alive.share(client)
    never_left = dead._shared(client, "n1", 0.1)
    await never_left.__aenter__()
    with pytest.raises(ServiceError, match="not done within 300ms"):
        async with alive.holding("n1", 0.3):
            pytest.fail("two workers hold one lock")
    async with alive.holding("n1", 20):
        # Were it to wake up, it could not end the lock that is another's by now.
        await never_left.__aexit__(None, None, None)
        assert (await client.get_workflow_handle("lock/locks/n1").describe()).close_time is None


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({}, "exactly one of kubernetes, slurm"),
        ({"kubernetes": {}, "slurm": {}}, "exactly one of"),
        ({"slurm": {}, "reboot": "pod"}, "need a kubernetes cluster"),
        ({"slurm": {}, "replace": {"delete": "Node"}}, "need a kubernetes cluster"),
        ({"kubernetes": {}, "reboot": "slurm"}, "needs a slurm cluster"),
        ({"gridengine": {"hosts": HOSTS}}, "cannot reboot a node"),
        ({"gridengine": {"hosts": {"prefix": ["sudo"]}}}, "engine's own machine"),
        ({"slurm": {"environment": {"-i": "x"}}}, "not the name of an environment variable"),
        ({"yarn": {**YARN, "excludeFile": "/etc/excluded.xml"}}, "only a plain list"),
        ({"yarn": {**YARN, "url": "http://me:secret@rm"}}, "must not contain a user or password"),
    ],
)
def test_a_config_that_could_not_work_is_refused(keys, complaint, tmp_path):
    file = tmp_path / "nodeward.yaml"
    file.write_text(json.dumps({"clusters": [{"name": "a", **keys}], "policies": "p.yaml"}))
    with pytest.raises(ConfigError, match=complaint):
        load_config(file)
