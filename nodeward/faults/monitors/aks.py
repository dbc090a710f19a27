"""The checks that AKS adds to node-problem-detector."""

import re
from collections.abc import Iterator
from typing import Final

from nodeward.faults.catalog import ALLOCATABLE_LOW, MONITOR_BROKEN
from nodeward.faults.hosts import RDMA_LINK_DOWN
from nodeward.faults.monitors.driver import by_name, by_xid
from nodeward.faults.monitors.errors import (
    ConditionType,
    ReportedError,
    any_message,
    is_miscount,
    plain,
)

SOURCE: Final = "aks"


def _gpu_check(fault: str, reason: str, message: str) -> Iterator[ReportedError]:
    """These checks set the condition when they cannot run nvidia-smi, too."""
    if re.search(r"nvidia-smi.{0,20}(?:not found|failed)|^Failed to get|empty output", message):
        return any_message(MONITOR_BROKEN, reason, message)
    return by_name("" if is_miscount(message) else fault, reason, message)


def _flapping(fault: str, reason: str, message: str) -> Iterator[ReportedError]:
    """A policy may list only one of the two types."""
    for each in (fault, "RDMALinkFlapping"):
        yield from by_name(each, reason, message)


TYPES = {
    "GPUMissing": ConditionType(SOURCE, _gpu_check, "GPUDeviceLost"),
    # AKS's manual spells this one both ways.
    "XIDErrors": ConditionType(SOURCE, by_xid),
    "GPUXIDErrors": ConditionType(SOURCE, by_xid),
    "NVLinkStatusInactive": ConditionType(SOURCE, _gpu_check, "GPUNvlinkError"),
    "IBLinkFlapping": ConditionType(SOURCE, _flapping, RDMA_LINK_DOWN),
    "UnhealthyNvidiaDevicePlugin": ConditionType(SOURCE, by_name, ALLOCATABLE_LOW),
    # The driver's own thermal slowdown sets it too, which a busy and healthy GPU meets.
    "GPUClockThrottling": ConditionType(SOURCE, any_message),
    "KubeletProblem": plain(SOURCE, "NodeRuntimeFault"),
    "ContainerRuntimeProblem": plain(SOURCE, "NodeRuntimeFault"),
    "FilesystemCorruptionProblem": plain(SOURCE, "NodeDiskFailing"),
}
