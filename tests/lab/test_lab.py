"""The demo, and the lab's promises: loopback only, and nothing left behind."""

import asyncio
import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from nodeward.config.starter import write_starter_files
from nodeward.errors import ServiceError
from nodeward.lab import scenario
from nodeward.lab.lab import bare_environment
from nodeward.lab.monitoring import Webhook, answers, find_alertmanager, monitoring_server, relay
from nodeward.programs import conda
from nodeward.programs.process import free_port
from tests.builders import HOT
from tests.rig import run_cli, until

on_linux = pytest.mark.skipif(not Path("/proc/net/tcp").exists(), reason="it reads /proc")


def processes_in(folder):
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        try:
            if link.readlink().is_relative_to(folder):
                found.append(link.parent)
        except OSError:
            continue
    return found


def listening_addresses(processes):
    sockets = set()
    for process in processes:
        for descriptor in (process / "fd").iterdir():
            try:
                sockets.add(str(descriptor.readlink()))
            except OSError:
                continue
    tables = (table for name in ("tcp", "tcp6") if (table := Path("/proc/net", name)).exists())
    rows = (line.split() for table in tables for line in table.read_text().splitlines()[1:])
    return {
        row[1].split(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets
    }


def start_demo(lab, folder, *arguments):
    trap = folder / "kubeconfig"
    trap.write_text("reading this is an error: [")
    environment = {**bare_environment(folder), "TMPDIR": str(folder), "KUBECONFIG": str(trap)}
    # As on a new machine, Alertmanager is not on PATH.
    (folder / "bin").mkdir()
    for name, program in lab.programs.items():
        (folder / "bin" / name).symlink_to(program)
    environment["PATH"] = str(folder / "bin")
    with (folder / "output").open("w") as output:
        argv = [sys.executable, "-m", "nodeward", "demo", *arguments]
        demo = subprocess.Popen(argv, cwd=folder, env=environment, stdout=output, stderr=output)
    return demo, (folder / "output").read_text


@on_linux
async def test_the_demo_passes_on_loopback_takes_more_faults_and_ends_on_ctrl_c(lab, tmp_path):
    demo, output = start_demo(lab, tmp_path, "--keep")
    try:
        await until(lambda: "Ctrl-C" in output() or demo.poll() is not None, within=150)
        assert output().count("\nok ") == 6, output()
        assert "| gpu-2: GPUDeviceLost" in output()
        assert "Alertmanager, which is not on PATH" in output()
        assert "Temporal UI: http://127.0.0.1:" in output()
        assert listening_addresses(processes_in(tmp_path)) == {"0100007F"}

        url = output().partition("NODEWARD_LAB=")[2].split()[0]
        assert (await run_cli(tmp_path, "inject", "gpu-1", HOT, "--lab", url))[0] == 0
        await until(lambda: f"{HOT}. " in output())
        demo.send_signal(signal.SIGINT)
        await until(lambda: demo.poll() is not None)
    finally:
        demo.kill()
    assert demo.wait() == 0
    await until(lambda: not processes_in(tmp_path))
    assert not list(tmp_path.glob("nodeward-demo-*"))


@on_linux
async def test_not_even_sigkill_leaves_a_process(lab, tmp_path):
    demo, _ = start_demo(lab, tmp_path)
    try:
        await until(
            lambda: list(tmp_path.glob("*/kube-apiserver.log")) and len(processes_in(tmp_path)) > 3
        )
    finally:
        demo.kill()
        demo.wait()
    await until(lambda: not processes_in(tmp_path))


async def test_the_demos_judge_can_fail(rig):
    for name in scenario.NODES:
        await rig.add_machine(name)
    await rig.fleet.reboot(rig.machines[0])
    assert not any(scenario.judge(rig.lab, {}).values())
    assert rig.fleet.harm.pop() == "gpu-1 was rebooted while it took jobs"


@pytest.mark.usefixtures("alerting")
async def test_the_relay_stands_in_for_alertmanager(rig):
    (machine,) = await rig.start(rule={"enableHealing": False})
    webhook = Webhook(f"{rig.url}/webhooks/alertmanager", rig.lab.webhook_token)
    relaying = asyncio.create_task(relay(rig.lab.monitoring.prometheus_url, webhook))
    try:
        machine.break_gpu(HOT)
        assert (await rig.waits(machine, phase="reported"))["faults"] == [HOT]
        machine.repair()
        await rig.closed(machine)
    finally:
        relaying.cancel()


async def test_a_program_on_path_serves_and_a_missing_one_is_named(tmp_path, monkeypatch):
    async def nothing_for_this_platform(package):
        return "no candidates"

    (tmp_path / "etcd").touch(mode=0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("NODEWARD_CACHE", os.fspath(tmp_path / "cache"))
    monkeypatch.setattr(conda, "_fetch", nothing_for_this_platform)

    assert await conda.find_programs(["etcd"], print) == {"etcd": tmp_path / "etcd"}
    with pytest.raises(
        ServiceError, match=r"put them on PATH:\n  kube-apiserver \(kubernetes-server"
    ):
        await conda.find_programs(["etcd", "kube-apiserver"], print)


async def test_the_real_programs_accept_the_files_that_init_writes(lab, tmp_path):
    write_starter_files(tmp_path / "nodeward.yaml", force=False)
    (tmp_path / "prometheus.yaml").write_text("rule_files: [alert-rules.yaml]")
    servers = {"prometheus": (lab.programs["prometheus"], "prometheus.yaml")}
    if program := find_alertmanager():
        servers["alertmanager"] = (program, "alertmanager-receiver.yaml")
    for name, (program, file) in servers.items():
        address = f"127.0.0.1:{free_port()}"
        server = monitoring_server(name, program, tmp_path / file, address)
        server.start()
        try:
            await server.until_ready(partial(answers, f"http://{address}/-/ready"))
            assert "Completed loading of configuration file" in server.log.read_text()
        finally:
            server.kill()
