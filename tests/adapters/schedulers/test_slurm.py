"""Where Slurm differs: reasons, pending reboots, job arrays, and a boot time that wobbles."""

import getpass
import time
from dataclasses import replace

import pytest

from nodeward.adapters.power.base import RebootRequest
from nodeward.adapters.schedulers.batch.marks import Marks
from nodeward.adapters.schedulers.slurm.jobs import read_jobs
from nodeward.adapters.schedulers.slurm.nodes import count_gpus, read_nodes
from nodeward.errors import ServiceError
from nodeward.model.nodes import Gpus, Hold, RebootIntent
from nodeward.model.runbooks import Step
from tests.adapters.power.rigs import HOST
from tests.builders import LOST
from tests.rig import until


async def send_reboot(site, adapters):
    node = await adapters.scheduler.read(site.name)
    intent = RebootIntent(node.hold.incident, 0, 0, node.boot_id, time.time())
    assert await adapters.scheduler.record_reboot(node, intent)
    request = RebootRequest(site.name, node.boot_id, time.time() + 60)
    await adapters.drivers[Step.REBOOT].send(request)
    return request


async def test_over_ssh_a_reason_that_an_administrator_writes_later_stops_the_work(slurm, sshd):
    sshd.then('eval "$SSH_ORIGINAL_COMMAND"')
    (sshd.folder / "by-address").write_text(f"[{HOST}]:{sshd.port} {sshd.host_key}")
    slurm.settings["ssh"] = {
        "host": HOST,
        "port": sshd.port,
        "user": getpass.getuser(),
        "identityFile": str(sshd.folder / "client"),
        "knownHosts": str(sshd.folder / "by-address"),
    }
    await slurm.update('extra={"their": "data; $(x)"}')
    scheduler = (await slurm.connect(follow=False)).scheduler
    await scheduler.hold(await slurm.order(scheduler))
    assert f"Reason=nodeward: {LOST}" in await slurm.show()
    assert any("State=DRAIN" in line for line in sshd.asked())
    seen = await scheduler.read(slurm.name)
    wanted = {"slurm/partition.gpu": "true", "slurm/feature.h100": "true", "slurm/rack": "r1"}
    assert wanted.items() <= seen.labels.items()

    await slurm.close_by_hand()
    assert not await scheduler.record_reboot(seen, RebootIntent("incident-1", 0, 0, "", 0))
    node = await scheduler.read(slurm.name)
    assert '"new fans, State=IDLE"' in node.hands_off
    assert await scheduler.release(node)
    shown = await slurm.show()
    assert await slurm.is_closed() and "Reason=new fans" in shown
    assert 'Extra={"their": "data; $(x)"}' in shown


async def test_a_job_that_has_landed_is_waited_for_and_a_withdrawal_keeps_the_drain(slurm):
    adapters = await slurm.connect()
    scheduler, driver = adapters.scheduler, adapters.drivers[Step.REBOOT]
    await slurm.start_job(options=["--array=1-2"])

    async def both_tasks():
        return len(pods := await scheduler.pods(slurm.name)) == 2 and pods

    first, last = sorted(await until(both_tasks), key=lambda pod: pod.name)
    await scheduler.hold(await slurm.order(scheduler))
    request = await send_reboot(slurm, adapters)
    assert "has not issued it yet" in await driver.trouble(request)
    await driver.withdraw(slurm.name)
    assert await slurm.lab.state(slurm.name) == "allocated+drain"

    # The last task has the number of the whole array.
    assert await scheduler.evict(last) == ""
    assert first in await scheduler.pods(slurm.name)
    assert not slurm.machine.reboots


async def test_a_node_that_comes_back_a_gpu_short_stays_drained_and_is_doubted(slurm):
    adapters = await slurm.connect()
    scheduler = adapters.scheduler
    slurm.machine.break_gpu(LOST, incurable=True)
    await scheduler.hold(await slurm.order(scheduler))
    request = await send_reboot(slurm, adapters)
    await until(lambda: scheduler.inventory.nodes[slurm.name].boot_id != request.boot_id)
    await adapters.drivers[Step.REBOOT].withdraw(slurm.name)
    doubt = await scheduler.inspect(slurm.name)
    assert "fewer GPUs" in doubt.reason and not doubt.unknown
    assert "drain" in await slurm.lab.state(slurm.name)

    # Each of these would mean many nodes, or an option, to scontrol.
    order = await slurm.order(scheduler, name="slurm-2")
    for name in ("ALL", "slurm-[1-2]", "slurm-2,slurm-2", "--help", "slurm-9"):
        assert (await scheduler.hold(replace(order, node=name, uid=name))).hold is None
    assert not await slurm.lab.is_closed("slurm-2")


def shown(boot_time, marks=None, known=None, state="IDLE+DRAIN", reason="nodeward: x"):
    text = f"NodeName=n1 Arch=x86_64\n   State={state} Weight=1\n   BootTime={boot_time}\n"
    text += f"   Reason={reason} [root@1700000000]\n"
    text += f"   Extra=nodeward:{marks}\n" if marks else ""
    (node,) = read_nodes(text, {"n1": known} if known else {})
    return node


@pytest.mark.parametrize("booted", [1700000009, 1700000010, 1700000025])
def test_a_boot_time_that_wobbles_is_no_reboot_even_to_a_new_worker(booted):
    first = shown(booted)
    marks = Marks(Hold("incident", [], 0, first.boot_id, Gpus()))
    for moved in (-15, -1, 1, 15):
        assert shown(booted + moved, marks).boot_id == first.boot_id
        assert shown(booted + moved, known=first).boot_id == first.boot_id
    assert shown("None", marks, first).boot_id == first.boot_id
    second = shown(booted + 45, marks, first)
    assert second.boot_id != first.boot_id
    assert shown(booted + 46, marks, second).boot_id == second.boot_id


@pytest.mark.parametrize(
    ("state", "reason", "ready", "cordoned", "busy"),
    [
        ("DOWN+NOT_RESPONDING", "Not responding", False, False, False),
        ("DOWN", "psu\nState=IDLE", False, True, False),
        ("IDLE+POWERED_DOWN", "", True, False, False),
        ("MIXED+REBOOT_REQUESTED", "", True, False, True),
        ("IDLE+MAINTENANCE+RESERVED", "", True, False, True),
    ],
)
def test_states(state, reason, ready, cordoned, busy):
    node = shown(1700000000, state=state, reason=reason)
    assert (node.ready, node.cordoned, bool(node.busy)) == (ready, cordoned, busy)


def test_a_job_gives_its_whole_size_and_an_odd_line_is_not_passed_over():
    line = (
        "7|RUNNING|gpu|lab|ada|high|64|512|cpu=8,node=64|N/A|gres/gpu:h100:8|N/A|1|1|0|1700000000|"
    )
    (job,) = read_jobs(line, "n1")
    assert (job.gpus, job.job_gpus, job.job_nodes, job.labels["qos"]) == (8, 512, 64, "high")
    assert job.created == 1700000000
    assert count_gpus("gpu:a100:2(S:0,1),gpu:t4:1,nic:4") == 3
    assert count_gpus("cpu=4,gres/gpu=4,gres/gpu:h100=4,gres/gpumem=9") == 4
    with pytest.raises(ServiceError, match="cannot be read"):
        read_jobs(line.replace("|lab", ""), "n1")
