"""node-problem-detector: its standard conditions, GKE's, and those named after a fault type."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Final

from nodeward.faults.disks import volume_disk_in
from nodeward.faults.gpus import HEALED_BY_DEFAULT, NEEDS_RESET
from nodeward.faults.hosts import KERNEL_FAULT
from nodeward.faults.monitors.driver import by_name, by_xid, recovery_in
from nodeward.faults.monitors.errors import (
    REBOOT,
    RESET,
    ConditionType,
    ReportedError,
    plain,
)

SOURCE: Final = "node-problem-detector"
_READ_ONLY, _RUNTIME = "NodeFilesystemReadOnly", "NodeRuntimeFault"


def _asks_for_reset(fault: str, reason: str, message: str) -> Iterator[ReportedError]:
    """The driver's own words come first, since they may say that nothing is needed."""
    for error in by_name(fault, reason, message):
        recovery = recovery_in(error.text, error.xid)
        if recovery is None:
            recovery = REBOOT if "needs a reboot" in error.text else RESET
        if recovery:
            yield replace(error, recovery=recovery)


def _asks_for_reboot(fault: str, reason: str, message: str) -> Iterator[ReportedError]:
    return (replace(error, recovery=REBOOT) for error in _asks_for_reset(fault, reason, message))


def _of_the_host(fault: str, reason: str, message: str) -> Iterator[ReportedError]:
    """A reboot does nothing for a pod's network volume, or a filesystem that somebody shut down."""
    is_a_pods = re.search(r"\((?:rbd|nbd|drbd|loop)\d", message)
    fault = "" if is_a_pods or "User initiated" in message else fault
    yield ReportedError(message or reason, fault, disk=volume_disk_in(message))


# The shipped detector writes these, and `GPUChecksDone` says when it has checked them.
SHIPPED = {
    **{
        fault.name: ConditionType(SOURCE, by_xid if "XID" in fault.name else by_name, fault.name)
        for fault in HEALED_BY_DEFAULT
    },
    NEEDS_RESET: plain(SOURCE, NEEDS_RESET, _asks_for_reset),
    "GPUNeedsReboot": plain(SOURCE, NEEDS_RESET, _asks_for_reboot),
    "GPURecoveryPending": plain(SOURCE, NEEDS_RESET, _asks_for_reset),
    "GPUUnresponsive": plain(SOURCE, "GPUUnresponsive"),
}
_STANDARD = {
    "KernelDeadlock": KERNEL_FAULT,
    "ReadOnlyRootFileSystem": _READ_ONLY,
    "KubeletUnhealthy": _RUNTIME,
    "ContainerRuntimeUnhealthy": _RUNTIME,
    "FrequentKubeletRestart": _RUNTIME,
    "FrequentContainerdRestart": _RUNTIME,
    "FrequentDockerRestart": _RUNTIME,
    "DiskBadBlock": "NodeDiskFailing",
    # It names no part, and firmware may repeat a crash's record at each later boot.
    "CperHardwareErrorFatal": "",
    # A reboot repairs no image layer.
    "CorruptDockerOverlay2": "",
    # The pods of a healthy node can set it as they come and go.
    "FrequentUnregisterNetDevice": "",
}
# For a site's own checks.
_NAMED = (
    KERNEL_FAULT, _RUNTIME, _READ_ONLY, "NodeDiskFailing", "NodeMemoryError", "NodeFanFailure",
    "NodePowerSupplyFailure", "RDMALinkDown", "RDMALinkFlapping", "RDMALinkDegraded",
    "GPUPCIeDegraded", "GPUFabricError",
)  # fmt: skip

TYPES = {
    **SHIPPED,
    **{name: plain(SOURCE, name) for name in _NAMED},
    **{name: plain(SOURCE, fault) for name, fault in _STANDARD.items()},
    **dict.fromkeys(("ReadonlyFilesystem", "XfsShutdown"), plain(SOURCE, _READ_ONLY, _of_the_host)),
}
