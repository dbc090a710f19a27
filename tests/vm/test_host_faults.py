"""Faults beyond the GPU are found with no help from the test, and healed."""

from tests.vm.power import Ipmi

READ_ONLY, NOT_READY = "NodeFilesystemReadOnly", "NodeNotReady"
DISK = """
truncate -s 16M /var/tmp/data.img && mke2fs -qF -t ext4 /var/tmp/data.img
mkdir /scratch && echo '/var/tmp/data.img /scratch ext4 loop,nofail' >> /etc/fstab
mount /scratch && sync
"""


def heeding(fault):
    return {"unhealthyConditions": [{"type": fault, "durationTime": "1s"}]}


async def test_a_filesystem_that_turns_read_only_is_healed_by_a_reboot(rig, vm, alertmanager):
    rig.port = vm.lab.engine_port
    await rig.install(**heeding(READ_ONLY))
    await vm.sh(DISK)
    await rig.until(
        lambda: rig.has_series('nodeward:filesystem:writable{mountpoint="/scratch"}[1h]')
    )

    # After a real error, this kernel would leave the mount's flags as they were.
    await vm.sh("mount -o remount,ro /scratch")
    await rig.until(rig.is_cordoned)
    assert (await rig.incident(vm))["faults"] == [READ_ONLY]
    await rig.healed()
    await vm.sh("touch /scratch/written; umount /scratch; sed -i /data.img/d /etc/fstab")


async def test_a_stopped_kubelet_is_healed_by_a_power_cycle(rig, vm, tmp_path):
    async with Ipmi(vm, tmp_path) as bmc:
        await rig.install({"powerCycle": bmc.settings}, **heeding(NOT_READY))
        await vm.sh("systemctl stop kubelet; sync")
        await rig.until(rig.is_cordoned)
        assert (await rig.incident(vm))["faults"] == [NOT_READY]
        await rig.healed()
    assert bmc.switched == ["off", "on"]
