"""The faults of a server's other parts: its kernel, disks, memory, fans, power and network."""

from nodeward.faults.types import FaultType
from nodeward.model.fields import MINUTE
from nodeward.model.runbooks import HEAL, ISOLATE

KERNEL_FAULT, RDMA_LINK_DOWN = "NodeKernelFault", "RDMALinkDown"

_DETECTOR = "Run node-problem-detector."
_BMC = "Scrape ipmi_exporter, or node_exporter with a hwmon driver for the part."
_PORTS = "Scrape node_exporter with its infiniband collector."

HOST_FAULTS = (
    FaultType(
        KERNEL_FAULT,
        "the kernel has locked up, or keeps crashing",
        HEAL,
        5 * MINUTE,
        needs=("problem_counter",),
        turn_on="Run node-problem-detector, and scrape it.",
    ),
    FaultType(
        "NodeRuntimeFault",
        "the kubelet or the container runtime fails",
        HEAL,
        10 * MINUTE,
        turn_on=_DETECTOR,
    ),
    FaultType(
        "NodeFilesystemReadOnly",
        "a filesystem has turned read-only",
        HEAL,
        5 * MINUTE,
        needs=("node_filesystem_readonly",),
        turn_on="Scrape node_exporter.",
    ),
    FaultType(
        "NodeDiskFailing",
        "a disk is failing",
        ISOLATE,
        10 * MINUTE,
        needs=("smartctl_device_smart_status", "smartctl_device_critical_warning", "node_md_disks"),
        turn_on="Scrape smartctl_exporter.",
    ),
    FaultType(
        "NodeMemoryError",
        "the server's memory is failing",
        ISOLATE,
        MINUTE,
        needs=("node_edac_uncorrectable_errors_total",),
        turn_on="Load the kernel's EDAC driver, and scrape node_exporter.",
    ),
    FaultType(
        "NodeFanFailure",
        "a fan has failed",
        ISOLATE,
        10 * MINUTE,
        needs=("ipmi_fan_speed_state", "node_hwmon_fan_rpm"),
        turn_on=_BMC,
    ),
    FaultType(
        "NodePowerSupplyFailure",
        "a power supply has failed",
        ISOLATE,
        10 * MINUTE,
        needs=("ipmi_sensor_state",),
        turn_on=_BMC,
    ),
    FaultType(
        RDMA_LINK_DOWN,
        "an InfiniBand or RoCE port went down",
        HEAL,
        5 * MINUTE,
        needs=("node_infiniband_state_id",),
        turn_on=_PORTS,
    ),
    FaultType(
        "RDMALinkFlapping",
        "an InfiniBand or RoCE port keeps going down",
        ISOLATE,
        MINUTE,
        needs=("node_infiniband_link_downed_total",),
        turn_on=_PORTS,
    ),
    FaultType(
        "RDMALinkDegraded",
        "an InfiniBand or RoCE link is slow or lossy",
        HEAL,
        10 * MINUTE,
        needs=("node_infiniband_rate_bytes_per_second",),
        turn_on=_PORTS,
    ),
)
