"""node-problem-detector's read-only filesystem may be a pod's volume."""

import pytest

from nodeward.activities.readings import ReadingActivities
from nodeward.model.incidents import Disk
from tests.alert_rules.test_host_rules import READ_ONLY, VOLUME, mount, of
from tests.builders import LOST
from tests.faults.test_host_readings import Store
from tests.policies.coordinator.test_node_faults import offer, show
from tests.policies.coordinator.world import World

HEEDING = [{"type": fault, "durationTime": "0s"} for fault in (READ_ONLY, LOST)]


def turned(disk, has_metrics=True):
    world = World(setup={"has_metrics": has_metrics}, unhealthyConditions=HEEDING)
    world.pods_disks = ["nvme2n1", "sda1"]
    show(world, "ReadonlyFilesystem", message=f"EXT4-fs ({disk}): Remounting filesystem read-only")
    return world


def test_a_pods_volume_is_reported_and_the_node_is_never_cordoned():
    world = turned("nvme2n1")
    world.restart()
    for _ in range(3):
        world.wait(86400)
        assert (world.view("n0").reason, world.held) == ("PodsVolumeIsReadOnly", [])
    show(world, "ReadonlyFilesystem", "False")
    assert not world.view("n0")


@pytest.mark.parametrize(
    ("disk", "has_metrics"), [("nvme1n1", True), ("sda1", True), ("nvme2n1", False)]
)
def test_another_disk_a_partition_or_an_unknown_owner_is_the_nodes(disk, has_metrics):
    assert turned(disk, has_metrics).permitted == ["n0"]


def test_a_pods_volume_hides_no_missing_gpu_and_fails_no_verification():
    world = turned("nvme2n1")
    offer(world, 7)
    assignment = world.assignment["n0"]
    assert [evidence.fault for evidence in assignment.evidence] == [LOST]
    assert LOST in assignment.heeded.faults and READ_ONLY not in assignment.heeded.faults


def root(device="/dev/nvme0n1p1"):
    return mount(0, "/", device=device)


SHUT_DOWN = of("node_filesystem_device_error", 1, device="/dev/sdb", mountpoint="/data")


@pytest.mark.parametrize(
    ("disk", "mounts", "is_a_pods"),
    [
        ("sdb", [root()], True),
        ("sdb", [root(), mount(0, VOLUME, device="/dev/sdb")], True),
        ("sdb", [root("/dev/root"), mount(0, device="/dev/mapper/data")], True),
        ("dm-3", [root()], True),
        ("sdb", [root(), mount(0, "/var/lib/kubelet", device="/dev/sdb")], False),
        ("sdb", [root(), SHUT_DOWN], False),
        ("sdb", [root(), mount(0, device="/dev/disk/by-label/data")], False),
        ("sda", [root("/dev/root")], False),
        ("dm-3", [root("/dev/mapper/system")], False),
        ("sdb", [root("overlay")], False),
        ("sdb", [], False),
    ],
)
async def test_a_disk_is_a_pods_only_if_no_mount_of_the_node_can_be_on_it(disk, mounts, is_a_pods):
    found = await ReadingActivities(Store(*mounts)).find_pod_volumes([Disk("key", "n", disk)])
    assert found == ["key"] * is_a_pods
