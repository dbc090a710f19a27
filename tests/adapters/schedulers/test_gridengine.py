"""Where Grid Engine differs: queues that name no owner, and jobs that are counted by the slot."""

import time

import pytest

from nodeward.adapters.schedulers.gridengine import scheduler as gridengine_module
from nodeward.model.nodes import GPU
from nodeward.policies.drain.pods import is_hung
from tests.rig import until

from .gridengine_rig import DEAD


async def test_only_the_queues_that_nodeward_disabled_are_enabled(gridengine):
    grid, name = gridengine.grid, gridengine.name
    await gridengine.start_job(options=["-pe", "smp", "2"])
    await grid.run("qmod", "-d", f"short.q@{name}")
    scheduler = (await gridengine.connect()).scheduler
    listed = scheduler.inventory.nodes[name]
    assert listed.whole_gpus.resources == {GPU: 2} and not listed.cordoned
    assert {
        "gridengine/rack": "r1",
        "gridengine/queue.gpu.q": "true",
    }.items() <= listed.labels.items()
    (job,) = await scheduler.pods(name)
    assert (job.namespace, job.gpus, job.job_gpus, job.job_nodes) == ("gpu.q", 2, 2, 1)

    await scheduler.hold(await gridengine.order(scheduler))
    assert await grid.states() == {"gpu.q": "d", "short.q": "d"}
    assert await scheduler.release(await scheduler.read(name))
    assert await grid.states() == {"gpu.q": "", "short.q": "d"}


async def test_a_dead_host_can_be_held_and_kept_out(gridengine):
    grid, scheduler = gridengine.grid, (await gridengine.connect()).scheduler
    gridengine.host.answers = False
    hold = (await scheduler.hold(await gridengine.order(scheduler, name=DEAD))).hold
    await grid.run(
        "qconf", "-mattr", "exechost", "complex_values", "nodeward_keep_cordoned=1", DEAD
    )
    node = await scheduler.read(DEAD)
    assert not node.ready and node.hold == hold and node.boot_id
    assert "does not give its boot ID" in (await scheduler.inspect(DEAD)).reason
    assert await scheduler.release(node)
    assert await grid.states(DEAD) == {"gpu.q": "du", "short.q": "du"}
    assert (await scheduler.read(DEAD)).hold is None


async def test_a_host_whose_execd_is_silent_after_a_boot_is_not_trusted(gridengine):
    # Nothing listens there, while the qmaster goes on showing the host as up.
    gridengine.settings["environment"] = gridengine.grid.environment | {"SGE_EXECD_PORT": "6446"}
    scheduler, name = (await gridengine.connect(follow=False)).scheduler, gridengine.name
    await scheduler.hold(await gridengine.order(scheduler))
    gridengine.host.boot()
    assert (await scheduler.read(name)).ready
    doubt = await scheduler.inspect(name)
    assert doubt and "execd" in doubt.reason

    # Past max_unheard, Grid Engine itself would have said so.
    gridengine.host.booted -= 400
    await scheduler.read(name)

    async def is_trusted():
        return await scheduler.inspect(name) is None

    await until(is_trusted)


@pytest.mark.slow
async def test_a_deleted_job_that_stays_is_hung_and_a_hidden_one_never_is(gridengine, monkeypatch):
    scheduler, name = (await gridengine.connect(follow=False)).scheduler, gridengine.name
    # With -notify, a deleted job stays for the queue's minute of notice.
    await gridengine.start_job(options=["-notify"], script="trap '' USR2; touch trapped")
    await until((gridengine.grid.folder / "trapped").exists)
    await scheduler.hold(await gridengine.order(scheduler))
    node, (running,) = await scheduler.read(name), await scheduler.pods(name)
    assert not is_hung(running, node, 300, time.time() + 9999)
    assert await scheduler.delete(running) == ""
    (job,) = await scheduler.pods(name)
    assert [is_hung(job, node, 300, time.time() + later) for later in (330, 370)] == [False, True]

    monkeypatch.setattr(gridengine_module, "_QSTAT", ("qstat", "-xml", "-f", "-u", "nobody"))
    (hidden,) = await scheduler.pods(name)
    assert not is_hung(hidden, node, 300, time.time() + 9999)
