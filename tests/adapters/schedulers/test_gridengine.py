"""Where Grid Engine differs: queues that name no owner, and jobs that are counted by the slot."""

from nodeward.model.nodes import GPU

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
