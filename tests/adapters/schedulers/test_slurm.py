"""Where Slurm differs: reasons, pending reboots, job arrays, and a boot time that wobbles."""

import getpass
import json
import time
from dataclasses import replace

import pytest

from nodeward.adapters.power.base import NotSentError, NotSentYetError, RebootRequest
from nodeward.adapters.power.program import Ended
from nodeward.adapters.power.slurm import SlurmRebooter
from nodeward.adapters.schedulers.batch.marks import Marks
from nodeward.adapters.schedulers.slurm.jobs import read_jobs
from nodeward.adapters.schedulers.slurm.nodes import count_gpus, read_nodes
from nodeward.adapters.schedulers.slurm.scheduler import SlurmScheduler
from nodeward.adapters.temporal.locks import Locks
from nodeward.config.schedulers import Slurm
from nodeward.errors import ServiceError
from nodeward.model.nodes import Gpus, Hold, RebootIntent
from nodeward.model.runbooks import Step
from nodeward.policies.drain.pods import is_hung
from tests.adapters.power.rigs import HOST
from tests.builders import LOST
from tests.rig import until

BOOTED, HELD = 1700000010, 1700090000
KILL_FAILED = "Kill task failed (JobId=42 StepId=0)"
GPU_SHORT = "gres/gpu count reported lower than configured (7 < 8)"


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


def require_json_in_extra(scheduler, monkeypatch):
    """As `extra_constraints` does since 23.11. The rest of a refused update is still applied."""
    real = scheduler.shell.run

    def is_valid(argument):
        try:
            return not argument.startswith("Extra=") or json.loads(argument[6:] or "{}") is not None
        except ValueError:
            return False

    async def run(*command):
        ended = await real(*filter(is_valid, command))
        return ended if all(map(is_valid, command)) else Ended("scontrol", 1, "Invalid extra")

    monkeypatch.setattr(scheduler.shell, "run", run)


async def test_the_marks_outlive_the_loss_of_either_field_and_spare_what_others_keep(
    slurm, monkeypatch
):
    scheduler = (await slurm.connect(follow=False)).scheduler
    require_json_in_extra(scheduler, monkeypatch)
    await slurm.update('extra={"fabric": 1}', "comment=by the door")
    hold = (await scheduler.hold(await slurm.order(scheduler))).hold
    assert 'Extra={"fabric": 1, ' in await slurm.show()
    intent = RebootIntent(hold.incident, 0, 0, hold.boot_id, time.time())
    # The first is what `slurmd --extra` does at each boot.
    for rewrite in ('extra={"fabric": 2}', "comment=moved"):
        assert await scheduler.record_reboot(await scheduler.read(slurm.name), intent)
        await slurm.update(rewrite)
        await slurm.lab.run("scontrol", "reconfigure")
        node = await (await slurm.connect(follow=False)).scheduler.read(slurm.name)
        assert (node.hold, node.reboot_intent) == (hold, intent)
    assert await scheduler.release(node)
    shown = await slurm.show()
    assert shown.endswith('Extra={"fabric": 2}') and "Comment=moved" in shown


async def test_a_hold_of_the_first_release_is_read_and_its_extra_is_put_back(slurm):
    hold = {"incident": "incident-1", "faults": [LOST], "since": 1.0, "boot_id": "30", "gpus": {}}
    marks = json.dumps({"hold": hold | {"restore": {"Extra": "row 7"}}, "reboot": None})
    await slurm.update("state=drain", f"reason=nodeward: {LOST}", f"extra=nodeward:{marks}")
    scheduler = (await slurm.connect(follow=False)).scheduler
    intent = RebootIntent("incident-1", 0, 0, "30", 2.0)
    assert await scheduler.record_reboot(await scheduler.read(slurm.name), intent)
    node = await scheduler.read(slurm.name)
    assert node.is_held_for("incident-1") and node.reboot_intent == intent
    assert await scheduler.release(node) and not await slurm.is_closed()
    assert (await slurm.show()).endswith("Extra=row 7")


@pytest.mark.slow
async def test_a_job_that_cannot_die_is_hung_and_slurm_still_reboots_the_node(slurm):
    lab, epilog = slurm.lab, slurm.lab.folder / "epilog"
    # It keeps the job COMPLETING, as a process that outlives SIGKILL does.
    epilog.write_text(f"#!/bin/sh\nwhile [ -e {epilog} ]; do /bin/sleep 0.2; done\n")
    epilog.chmod(0o755)
    with (lab.folder / "slurm.conf").open("a") as config:
        config.write(f"Epilog={epilog}\n")
    await lab.run("scontrol", "reconfigure")
    await slurm.start_job()
    adapters = await slurm.connect()
    scheduler, nodes = adapters.scheduler, adapters.scheduler.inventory.nodes
    await scheduler.hold(await slurm.order(scheduler))
    assert await scheduler.evict(*await scheduler.pods(slurm.name)) == ""
    await slurm.update("state=drain", f"reason={KILL_FAILED}")

    node, (job,) = await scheduler.read(slurm.name), await scheduler.pods(slurm.name)
    assert not node.hands_off and node.stays_cordoned
    assert [is_hung(job, node, 300, time.time() + later) for later in (290, 310)] == [False, True]
    assert [again.grace_ends for again in await scheduler.pods(slurm.name)] == [job.grace_ends]

    request = await send_reboot(slurm, adapters)
    await until(lambda: nodes[slurm.name].boot_id != request.boot_id and nodes[slurm.name].ready)
    assert not await scheduler.pods(slurm.name)
    assert await scheduler.release(await scheduler.read(slurm.name))
    assert len(slurm.machine.reboots) == 1 and not await slurm.is_closed()


@pytest.mark.slow
@pytest.mark.parametrize("how", ["evict", "delete"])
async def test_a_heterogeneous_job_is_sized_and_ended_as_a_whole(slurm, how):
    # Only the backfill scheduler starts one.
    config = slurm.lab.folder / "slurm.conf"
    config.write_text(config.read_text().replace("sched_interval=1", "bf_interval=1"))
    await slurm.lab.controller.stop()
    slurm.lab.controller.start()
    leader = await slurm.start_job(options=[":", "--gres=gpu:2", "-w", "slurm-2"])
    scheduler = (await slurm.connect(follow=False)).scheduler
    (part,) = await scheduler.pods("slurm-2")
    assert await getattr(scheduler, how)(part) == ""
    assert not await slurm.lab.run("squeue", "-h", "--states=RUNNING")
    assert (part.name, part.gpus, part.job_gpus, part.job_nodes) == (f"{leader}+1", 2, 3, 2)


def node_text(boot_time, marks=None, state="IDLE+DRAIN", reason="nodeward: x", slurmd=None):
    text = f"NodeName=n1 Arch=x86_64\n   State={state} Weight=1\n"
    text += f"   BootTime={boot_time} SlurmdStartTime={slurmd}\n"
    text += f"   Reason={reason} [root@1700000000]\n"
    return text + (f"   Extra=nodeward:{marks}\n" if marks else "")


def shown(boot_time, marks=None, known=None, **more):
    (node,) = read_nodes(node_text(boot_time, marks, **more), {"n1": known} if known else {})
    return node


def held(**more):
    hold = Hold("incident", [], HELD, str(BOOTED), Gpus(), **more)
    return Marks(hold, RebootIntent("incident", 0, 0, str(BOOTED), HELD))


@pytest.mark.parametrize(
    ("reason", "is_slurms"),
    [
        ("Kill task failed", True),
        (f"{KILL_FAILED} : reboot issued : reboot complete", True),
        ("SlurmdSpoolDir is full", True),
        (GPU_SHORT, True),
        (f"{GPU_SHORT} : reboot timed out", True),
        ("Low RealMemory (reported:1 < 100.00% of configured:2)", True),
        ("Kill task failed, do not reboot", False),
        ("gres/gpu is being swapped", False),
    ],
)
def test_a_drain_stays_ours_under_a_reason_of_slurms_own(reason, is_slurms):
    state = "DOWN+DRAIN+INVALID_REG+REBOOT_ISSUED"
    node = shown(HELD + 99, held(), state=state, reason=reason)
    assert (not node.hands_off, not node.stays_cordoned) == (is_slurms, is_slurms)


def test_a_reason_of_slurms_own_does_not_make_a_persons_drain_ours():
    taken_over = held(foreign_cordon=True, restore={"Reason": "new fans"})
    node = shown(HELD + 99, taken_over, reason=GPU_SHORT)
    assert node.stays_cordoned and not node.hands_off
    claimed = shown(BOOTED, held(), reason="new fans")
    assert "new fans" in shown(HELD + 99, held(), claimed, reason=GPU_SHORT).hands_off


def test_a_step_of_the_controllers_clock_is_no_reboot():
    boot, marks = str(BOOTED), held(restore={"SlurmdStartTime": "5"})
    assert shown(BOOTED + 3600, marks, slurmd=6).boot_id == boot
    assert shown(HELD + 3600, marks, slurmd=5).boot_id == boot
    assert shown(BOOTED + 3600, known=shown(BOOTED, slurmd=5), slurmd=5).boot_id == boot
    # A controller whose clock is a little behind still shows a real one.
    assert shown(HELD - 60, marks, slurmd=6).boot_id != boot


def slurm_that_shows(text, tmp_path, jobs=""):
    """Like Slurm, it answers a request for a reboot with status 0 whatever it does with it."""
    scheduler = SlurmScheduler(Slurm(), tmp_path, Locks("slurm"))

    async def run(*command):
        scheduler.asked += command
        answer = text if "show" in command else jobs if "squeue" in command else ""
        return Ended(command[0], 0, "", answer)

    scheduler.shell.run, scheduler.asked = run, []
    return scheduler


@pytest.mark.parametrize(
    ("state", "jobs", "hung", "set_down"),
    [
        ("IDLE+COMPLETING+DRAIN", ["COMPLETING"], True, True),
        ("IDLE+COMPLETING+DRAIN", [], True, True),
        ("IDLE+COMPLETING+DRAIN", ["COMPLETING", "SUSPENDED"], False, False),
        # A job that squeue does not show still runs there.
        ("MIXED+COMPLETING+DRAIN", ["COMPLETING"], False, False),
    ],
)
async def test_only_jobs_that_are_ending_are_given_up_on(state, jobs, hung, set_down, tmp_path):
    listed = "\n".join(f"{n}|{job}|gpu|{'1|' * 13}" for n, job in enumerate(jobs))
    scheduler = slurm_that_shows(node_text(BOOTED, held(), state), tmp_path, listed)
    node, pods = await scheduler.read("n1"), await scheduler.pods("n1")
    assert pods and all(is_hung(pod, node, 300, time.time() + 301) for pod in pods) == hung
    await SlurmRebooter(scheduler).send(RebootRequest("n1", str(BOOTED), time.time() + 60))
    assert ("State=DOWN" in scheduler.asked) == set_down


@pytest.mark.parametrize(
    ("state", "error"),
    [("IDLE+DRAIN+POWERED_DOWN", NotSentError), ("DOWN+DRAIN+REBOOT_ISSUED", NotSentYetError)],
)
async def test_a_reboot_that_slurm_would_skip_does_not_count_as_sent(state, error, tmp_path):
    driver = SlurmRebooter(slurm_that_shows(node_text(BOOTED, held(), state), tmp_path))
    with pytest.raises(NotSentError) as raised:
        await driver.send(RebootRequest("n1", str(BOOTED), time.time() + 60))
    assert raised.type is error


@pytest.mark.parametrize(("program", "problems"), [("/sbin/reboot", 0), ("warm", 0), ("(null)", 1)])
async def test_the_reboot_program_may_name_a_power_action(program, problems, tmp_path):
    scheduler = slurm_that_shows(f"RebootProgram           = {program}\n", tmp_path)
    assert len(await SlurmRebooter(scheduler).check()) == problems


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
    assert not read_jobs(line.replace("RUNNING", "PENDING"), "n1")
    assert job.created == 1700000000
    assert count_gpus("gpu:a100:2(S:0,1),gpu:t4:1,nic:4") == 3
    assert count_gpus("cpu=4,gres/gpu=4,gres/gpu:h100=4,gres/gpumem=9") == 4
    with pytest.raises(ServiceError, match="cannot be read"):
        read_jobs(line.replace("|lab", ""), "n1")
