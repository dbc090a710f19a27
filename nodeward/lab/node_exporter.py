"""Simulated exporters of a server's other parts. They do not use the catalogue either."""

import time
from collections.abc import Iterator, Mapping

_PORT = 'device="mlx5_0",port="1"'
_DATA = 'device="/dev/nvme1n1",fstype="ext4",mountpoint="/data"'
_CLIMBS = -1
# As a site's own test would report its result. The lab's Prometheus has a rule for it.
CHECK = "site_check_failed"

# For each fault: the metric, its labels, its healthy value and its faulty one.
READINGS: dict[str, tuple[str, str, float, float]] = {
    "NodeKernelFault": ("problem_counter", 'reason="KernelOops"', 0, _CLIMBS),
    "NodeFilesystemReadOnly": ("node_filesystem_readonly", _DATA, 0, 1),
    "NodeDiskFailing": ("smartctl_device_critical_warning", 'device="nvme1"', 0, 4),
    "NodeMemoryError": ("node_edac_uncorrectable_errors_total", 'controller="0"', 0, 1),
    "NodeFanFailure": ("ipmi_fan_speed_state", 'id="12",name="FAN1"', 0, 2),
    "NodePowerSupplyFailure": ("ipmi_sensor_state", 'id="40",name="PS1",type="Power Supply"', 0, 2),
    "RDMALinkDown": ("node_infiniband_state_id", _PORT, 4, 1),
    "RDMALinkFlapping": ("node_infiniband_link_downed_total", _PORT, 0, _CLIMBS),
    "RDMALinkDegraded": ("node_infiniband_rate_bytes_per_second", _PORT, 5e10, 1.25e10),
}


def scrape(node: str, faults: Mapping[str, float]) -> Iterator[str]:
    """`faults` has the time at which each began."""
    for fault, (metric, labels, good, bad) in READINGS.items():
        value = bad if fault in faults else good
        if value == _CLIMBS:
            value = int((time.time() - faults[fault]) * 10)
        yield f'{metric}{{node="{node}",{labels}}} {value}\n'
    yield f'{CHECK}{{node="{node}",check="nccl"}} {int("CheckFailed" in faults)}\n'
