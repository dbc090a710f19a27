"""Whose disk the kernel's message is about: the node's own, or a pod's volume."""

import re
from collections.abc import Iterable

from nodeward.faults.hosts import PODS_MOUNTS, READ_ONLY
from nodeward.faults.samples import Series

# Only the second is there for a filesystem that has shut down.
MOUNTS = (READ_ONLY.metric, "node_filesystem_device_error")

# A storage driver formats a whole disk or a logical volume, and makes no partition.
_VOLUME = re.compile(r"\(((?:sd|vd|xvd)[a-z]{1,3}|nvme\d{1,4}n\d{1,4}|dm-\d{1,5})\)", re.ASCII)
_FIRST_DISKS = ("sda", "vda", "xvda", "nvme0n1")


def volume_disk_in(message: str) -> str:
    """The disk that the message names, if it is of a kind that may hold a pod's volume."""
    return found[1] if (found := _VOLUME.search(message)) else ""


def is_a_pods(disk: str, mounts: Iterable[Series]) -> bool:
    """Whether node_exporter sees the node's filesystems, and none of them can be on this disk."""
    seen = {(one.labels.get("device", ""), one.labels.get("mountpoint", "")) for one in mounts}
    own = {device for device, at in seen if not re.fullmatch(PODS_MOUNTS, at)}
    sees_the_node = any(at == "/" and device.startswith("/dev/") for device, at in seen)
    return sees_the_node and not any(_may_be(device, disk) for device in own)


def _may_be(device: str, disk: str) -> bool:
    """A mount may know its device by another name than the kernel's."""
    is_mapped = disk.startswith("dm-")
    if device == "/dev/root":
        return is_mapped or disk in _FIRST_DISKS
    if device.startswith("/dev/mapper/"):
        return is_mapped
    is_alias = device.startswith("/dev/") and device.count("/") > 2
    return is_alias or device == f"/dev/{disk}"
