"""A drain that minds the jobs: it waits for them, asks them, or asks a person."""

from nodeward.adapters.schedulers.kubernetes.pods import (
    CHECKPOINT_BY,
    CHECKPOINT_DONE,
    CHECKPOINT_REQUEST,
    KUBEFLOW_JOB,
)
from tests.builders import LOST, PCIE, alert, resolved
from tests.gangs import end_pod, owner, worker
from tests.rig import PODS


async def test_a_job_may_finish_and_the_wait_holds_no_slot_and_spends_no_budget(rig):
    finishes, urgent, overstays = await rig.start(
        3,
        rules={PCIE: {"drain": "finish"}},
        budget={"maxHealConcurrency": 1},
        drain={
            "jobs": [
                {"selector": {"matchLabels": {"tier": "low"}}, "mode": "finish", "within": "2s"},
                {"selector": {"matchLabels": {"tier": "none"}}, "mode": "evict"},
            ]
        },
    )
    job = await worker(rig, finishes, "job", owner("Job", "a"))
    await rig.fire(alert(PCIE, finishes))
    await rig.waits(finishes, "default/Job/a to finish, until", phase="awaiting-jobs")
    assert (await rig.status())["pools"][0]["budgets"]["maxHealNodesPerHour"]["used"] == 0

    web = await rig.pod(overstays, "web", owner="ReplicaSet")
    slow = await worker(rig, overstays, "slow", owner("Job", "b"), labels={"tier": "low"})
    await rig.fire(alert(PCIE, overstays))
    await rig.waits(overstays, phase="awaiting-jobs")
    assert slow() and web()
    await rig.released(overstays)

    doomed = await worker(rig, urgent, "doomed", owner("Job", "c"))
    await rig.fire(alert(PCIE, urgent))
    await rig.waits(urgent, phase="awaiting-jobs")
    await rig.fire(alert(LOST, urgent))
    await rig.released(urgent)
    assert job() and not doomed()

    # A fault that passes costs no job, even where a rule has evicted something at once.
    calms = await rig.add_machine()
    await rig.until(lambda: rig.knows(calms))
    spared = await worker(rig, calms, "spared", owner("Job", "d"), gpus=4)
    expendable = await worker(
        rig, calms, "expendable", owner("Job", "e"), 4, labels={"tier": "none"}
    )
    await rig.fire(warning := alert(PCIE, calms))
    await rig.waits(calms, phase="awaiting-jobs")
    await rig.fire(resolved(warning))
    await rig.released(calms, reboots=0)
    assert spared() and not expendable()

    await end_pod(rig, "job", 0)
    await rig.released(finishes)


async def test_a_checkpoint_is_asked_for_and_the_answer_or_the_deadline_ends_the_wait(rig):
    rules = [{"selector": {"matchLabels": {"deaf": "yes"}}, "mode": "checkpoint", "within": "2s"}]
    answers, deaf = await rig.start(
        2, budget={"maxHealConcurrency": 1}, drain={"mode": "checkpoint", "jobs": rules}
    )
    job = await worker(rig, answers, "job", owner("Job", "a"), annotations={CHECKPOINT_DONE: "old"})
    await worker(rig, deaf, "deaf", owner("Job", "b"), labels={"deaf": "yes"})
    await rig.fire(alert(PCIE, answers))
    await rig.waits(answers, "to checkpoint, until", phase="awaiting-jobs")
    await rig.fire(alert(PCIE, deaf))
    await rig.released(deaf)
    assert job()

    asked = rig.fleet.pods[f"default/{rig.name}-job"]["metadata"]["annotations"]
    assert asked[CHECKPOINT_BY].endswith("Z")
    answer = {"metadata": {"annotations": {CHECKPOINT_DONE: asked[CHECKPOINT_REQUEST]}}}
    (await rig.api.call("PATCH", f"{PODS}/{rig.name}-job", answer)).require()
    await rig.released(answers)
    assert (await rig.status())["pools"][0]["budgets"]["maxHealNodesPerHour"]["used"] == 2


async def test_a_person_decides_about_a_large_healthy_gang_and_about_no_other(rig):
    warned, peer, small, dead = await rig.start(4, approveAbove={"gpus": 10})
    # The launcher holds no GPU, and has a controller of its own.
    mpi, gang = {"labels": {KUBEFLOW_JOB: "llm"}}, owner("MPIJob", "llm")
    ranks = [await worker(rig, warned, "launcher", owner("Job", "launcher"), 0, **mpi)]
    ranks += [await worker(rig, m, f"rank-{m.name}", gang, **mpi) for m in (peer, dead)]
    for number in range(2):
        await worker(
            rig,
            (small, peer)[number],
            f"web-{number}",
            owner("ReplicaSet", "web"),
            gpus=8 - 8 * number,
        )
    await rig.fire(alert(PCIE, warned), alert(PCIE, small))
    await rig.released(small)

    asked = await rig.waits(warned, "hold 16 GPUs, above approveAbove (10)", "awaiting-approval")
    assert "Its gang holds 16 GPUs on 3 nodes" in await rig.cli("show", warned.name)
    assert all(rank() for rank in ranks)
    await rig.fire(alert(LOST, dead))
    await rig.released(dead)
    await rig.command("approve", warned, approval=asked["approval"]["id"])
    await rig.released(warned)
    assert [rank() for rank in ranks] == [False, True, False]
