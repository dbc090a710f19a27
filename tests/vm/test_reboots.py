"""The machine really reboots, once, and only when it is empty."""

import re
import shutil

import pytest

from nodeward.config.power import Ssh
from nodeward.lab.vm.disk import MARKER
from tests.builders import LOST, alert
from tests.deploy.tools import ROOT
from tests.rig import until
from tests.vm.power import Ipmi, Redfish, freeze

ENDED = ("Succeeded", "Failed")
OUT = {"name": "out", "hostPath": {"path": "/var/tmp"}}


async def test_an_alert_from_prometheus_ends_in_a_reboot_and_a_release(rig, vm, alertmanager):
    rig.port = vm.lab.engine_port
    await rig.install()
    saves = "trap 'sleep 3; echo saved > /out/job; exit 0' TERM; echo started; sleep inf & wait"
    job = await rig.job(saves, volumes=[OUT])
    boot_id = (await vm.node())["status"]["nodeInfo"]["bootID"]

    await vm.break_gpu(LOST)
    await rig.until(lambda: rig.own_pods("reboot-"))
    assert job not in rig.fleet.pods or rig.fleet.pods[job]["status"]["phase"] == "Succeeded"
    assert await rig.is_cordoned()

    await rig.healed()
    assert (await vm.node())["status"]["nodeInfo"]["bootID"] != boot_id
    assert await vm.sh("cat /var/tmp/job") == "saved\n"


async def by_ssh(rig, vm):
    (rule,) = re.findall(r"`(.* NOPASSWD: .*)`", (ROOT / "docs/power.md").read_text())
    await vm.sh(f"""
        useradd --create-home --password '*' nodeward
        install -D -m 644 /root/key.pub ~nodeward/.ssh/authorized_keys
        echo '{rule}' > /etc/sudoers.d/nodeward
    """)
    host_key = (vm.disk / "known_hosts").read_text().partition(" ")[2]
    (rig.folder / "known_hosts").write_text(f"{vm.name} {host_key}")
    shutil.copy(vm.disk / "key", rig.folder)
    login = {"user": "nodeward", "identityFile": "key", "knownHosts": "known_hosts"}
    place = {"host": "{address}", "allowedAddresses": ["127.0.0.1"], "port": vm.ssh_port}
    # The driver reads the InternalIP. That port leads into the guest, and only it has this key.
    addresses = [{"type": kind, "address": "127.0.0.1"} for kind in ("InternalIP", "ExternalIP")]
    patch = {"status": {"addresses": addresses}}
    (await rig.api.call("PATCH", f"/api/v1/nodes/{vm.name}/status", patch)).require()
    # As before every command over SSH, the marker is checked. The rest is the default command.
    guard = ["sh", "-c", f'[ -e {MARKER} ] && exec "$@"', "guard"]
    return {"ssh": login | place | {"command": guard + Ssh.model_fields["command"].default}}


@pytest.mark.parametrize("driver", ["pod", "ssh"])
async def test_an_engine_that_is_killed_while_the_machine_is_down_reboots_it_once(rig, vm, driver):
    engine = await rig.install({"reboot": await by_ssh(rig, vm) if driver == "ssh" else "pod"})
    shutdowns = vm.qemu.log.read_text().count("reboot: Restarting system")
    await rig.report()

    await rig.until(lambda: vm.qemu.log.read_text().count("reboot: Restarting system") > shutdowns)
    engine.kill()
    if driver == "pod":
        # So the next engine finds the pod as a reboot that worked leaves it.
        await rig.until(lambda: rig.own_pods("reboot-")[0]["status"]["phase"] in ENDED)
    await rig.spawn()
    await rig.healed()


async def test_a_reboot_pod_that_fails_calls_a_person_and_cuts_no_power(rig, vm, tmp_path):
    command = ["nsenter", "-t", "1", "-m", "--", "systemctl", "rebot"]
    async with Ipmi(vm, tmp_path) as bmc:
        await rig.install({"reboot": {"pod": {"command": command}}, "powerCycle": bmc.settings})
        await rig.report()
        incident = await rig.waits(vm, phase="needs-person")
    assert "status 1" in incident["waitingFor"] and "rebot" in incident["waitingFor"]
    assert not bmc.switched
    assert await vm.boots() == rig.boots_before


@pytest.mark.parametrize("kind", [Ipmi, Redfish])
async def test_a_frozen_machine_is_power_cycled_once(rig, vm, tmp_path, kind):
    async def is_unreachable():
        return "node.kubernetes.io/unreachable" in str((await vm.node())["spec"])

    async with kind(vm, tmp_path) as bmc:
        await rig.install({"powerCycle": bmc.settings}, timeouts={"deadKubelet": "5s"})
        job = await rig.job("echo started; sleep inf", terminationGracePeriodSeconds=1)
        await vm.break_gpu(LOST)
        await freeze(vm)
        await rig.until(is_unreachable)
        await rig.fire(alert(LOST, vm))
        await rig.until(rig.is_cordoned)
        await rig.healed()
    assert bmc.switched == ["off", "on"]
    await until(lambda: job not in rig.fleet.pods, 120)


async def test_a_pod_that_cannot_be_killed_does_not_prevent_the_heal(rig, vm):
    await rig.install(timeouts={"deadKubelet": "15s"})
    await vm.sh("""
        truncate -s 16M /var/tmp/scratch.img && mke2fs -qF -t ext4 /var/tmp/scratch.img
        mount -o loop /var/tmp/scratch.img /mnt
    """)
    scratch = {"name": "scratch", "hostPath": {"path": "/mnt"}}
    writes = "echo started; while :; do date > /scratch/now; sleep 1; done"
    job = await rig.job(writes, volumes=[scratch], terminationGracePeriodSeconds=1)
    await vm.sh("""
        fsfreeze --freeze /mnt
        until ps -eo stat,args | grep -q '^D.*scratch/no[w]'; do sleep 1; done
    """)

    await rig.report()
    await rig.until(lambda: rig.own_pods("reboot-"))
    assert "deletionTimestamp" in rig.fleet.pods[job]["metadata"]
    await rig.healed()
    await until(lambda: job not in rig.fleet.pods, 120)
