"""The errors of DCGM's health watches. NVSentinel gives the name, and EKS the number."""

from nodeward.faults.monitors.errors import REBOOT, RESET

ERRORS = (
    (3, "PCI_REPLAY_RATE", "GPUPCIeError"),
    (4, "VOLATILE_DBE_DETECTED", "GPUDoubleBitEccError"),
    (6, "PENDING_PAGE_RETIREMENTS", "GPUPendingRetiredPages"),
    (7, "RETIRED_PAGES_LIMIT", "GPURemappingRowsError"),
    (8, "RETIRED_PAGES_DBE_LIMIT", "GPURemappingRowsError"),
    (9, "CORRUPT_INFOROM", "GPUInfoROMCorrupted"),
    (10, "CLOCK_THROTTLE_THERMAL", "GPUTempError"),
    (10, "CLOCKS_EVENT_THERMAL", "GPUTempError"),
    (15, "NVSWITCH_FATAL_ERROR", "GPUNvlinkError"),
    (52, "FAULTY_MEMORY", "GPUDoubleBitEccError"),
    (70, "NVLINK_CRC_ERROR_THRESHOLD", "GPUNvlinkError"),
    (80, "ROW_REMAP_FAILURE", "GPURemappingRowsError"),
    (81, "UNCONTAINED_ERROR", "GPUDoubleBitEccError"),
    (85, "PENDING_ROW_REMAP", "GPUPendingRetiredPages"),
    (120, "FALLEN_OFF_BUS", "GPUDeviceLost"),
)
# These pass on the driver's recovery action.
RECOVERIES = (
    (125, "GPU_RECOVERY_RESET", RESET),
    (126, "GPU_RECOVERY_REBOOT", REBOOT),
    (128, "GPU_RECOVERY_DRAIN_RESET", RESET),
)
# Healthy nodes show these: a power cap, an idle IMEX daemon, a link with no cable, one old NVLink
# error, a fabric that is still starting, and the step before the driver's verdict.
HARMLESS = (
    "CLOCK_THROTTLE_POWER",
    "CLOCKS_EVENT_POWER",
    "POWER_UNREADABLE",
    "IMEX_UNHEALTHY",
    "NVLINK_DOWN",
    "NVLINK_ERROR_CRITICAL",
    "NVLINK_ERROR_THRESHOLD",
    "FABRIC_PROBE_STATE",
    "GPU_RECOVERY_DRAIN_P2P",
)

# By name and by number.
FAULT_OF = {key: fault for number, name, fault in ERRORS for key in (name, str(number))}
RECOVERY_OF = {key: asked for number, name, asked in RECOVERIES for key in (name, str(number))}
