"""The whole engine on each scheduler, and on several at once."""

import re
from pathlib import Path

import pytest

import nodeward.workflows
from tests.builders import LOST, NVLINK, alert
from tests.rig import run_cli

from .conftest import require_slurm


def cluster_of(site, rig, name=None):
    site.settings["labels"] = {"pool": rig.name}
    return {"name": name or rig.name, **site.cluster}


@pytest.mark.parametrize("site", ["slurm", "gridengine", "yarn"], indirect=True)
async def test_a_node_is_healed_with_an_approval_and_across_a_restart(site, rig):
    job, machine = await site.start_job(), site.machine
    policy = {"rule": {"approve": ["reboot"]}, "rules": {NVLINK: {"drain": "finish"}}}
    await rig.start(0, {"clusters": [cluster_of(site, rig)]}, **policy)
    await rig.fire(alert(NVLINK, machine))
    await rig.waits(machine, "to finish, until", phase="awaiting-jobs")
    assert await site.jobs()

    receipt = await rig.fire(alert(LOST, machine), alert(LOST, node=f"{site.name},other"))
    assert (receipt["stored"], receipt["unmatched"]) == (1, 1)
    if not site.requeues:
        await rig.waits(machine, "to finish, until", phase="awaiting-jobs")
        await site.end(job)
    asking = await rig.waits(machine, phase="awaiting-approval")
    await rig.stop()
    assert await site.is_closed() and not machine.reboots

    await rig.run()
    await rig.command("approve", machine, approval=asking["approval"]["id"])
    await rig.closed(machine)
    assert len(machine.reboots) == 1 and not await site.is_closed()
    assert site.host.asked.count("burn-in") == 1
    timeline = await rig.timeline(machine)
    assert "Verified" in timeline and "Somebody" not in timeline


async def test_a_scheduler_that_is_down_delays_only_its_own_cluster(slurm, rig):
    slurm.settings["timeout"] = "2s"
    slurm.lab.controller.kill()
    first, second, third = await rig.prepare(3)
    healthy, batch = rig.config["clusters"][0], cluster_of(slurm, rig, f"{rig.name}-batch")

    async def start(**keys):
        await rig.stop()
        await rig.start(0, {"clusters": [batch | keys, healthy]})

    await start()
    assert "batch is left out" in (await rig.status())["warnings"][0]
    refused = await rig.post(alert(LOST, first, cluster=rig.name), alert(LOST, second))
    assert refused.status_code == 503 and "set nodeNames" in refused.text
    await rig.released(first)
    assert not second.cordons

    await start(nodeNames="slurm-*")
    await rig.fire(alert(LOST, second))
    await rig.released(second)
    fault = alert(NVLINK, slurm.machine)
    assert (await rig.post(fault)).status_code == 503

    async def is_stored():
        return (await rig.post(fault)).is_success

    slurm.lab.controller.start()
    await rig.until(is_stored)
    await rig.until(slurm.is_closed)
    slurm.lab.controller.kill()
    await rig.fire(alert(LOST, third))
    await rig.released(third)


@pytest.mark.slow
async def test_the_demo_heals_a_slurm_node(tmp_path):
    require_slurm()
    status, output = await run_cli(tmp_path, "demo", "--scheduler", "slurm")
    assert status == 0 and output.count("\nok ") == 4, output


def test_workflows_name_no_scheduler():
    files = list(Path(nodeward.workflows.__file__).parent.glob("*.py"))
    names = re.compile(r"kubernetes|k8s|slurm|grid ?engine|\bsge\b|yarn", re.IGNORECASE)
    assert files and not [file.name for file in files if names.search(file.read_text())]
