"""The faults of GPUs, and the readings that show them."""

from nodeward.faults.types import FaultType, Symptom, Test
from nodeward.model.fields import MINUTE
from nodeward.model.runbooks import HEAL, ISOLATE, RESET

# A value outside its range is a failed read, such as 511 °C or DCGM's mark for "no value".
_DEGREES, _FLAG, _BIT_MASK, _LARGE_COUNT = (1, 150), (0, 1), (0, 0xFFFF), (0, 10**14)


def _fields(*names: str) -> tuple[str, ...]:
    return tuple(f"DCGM_FI_DEV_{name}" for name in names)


XID = _fields("XID_ERRORS", "XID_ERROR")
# How often each code came: in the last five minutes, and since the exporter started.
XID_COUNTS = ("DCGM_EXP_XID_ERRORS_COUNT", "DCGM_EXP_XID_ERRORS_TOTAL")
# Every working GPU reports its temperature, so this reading also says which GPUs are there.
TEMPERATURE = _fields("GPU_TEMP", "GPU_TEMP_CELSIUS")
_CLOCK_EVENTS = _fields("CLOCKS_EVENT_REASONS", "CLOCK_THROTTLE_REASONS")

# Hopper and Blackwell count their NVLink errors in other fields than earlier GPUs do.
_NVLINK_RECOVERIES = _fields(
    "NVLINK_RECOVERY_ERROR_COUNT_TOTAL",
    "NVLINK_RECOVERY_ERROR_TOTAL",
    "NVLINK_ERROR_DL_RECOVERY",
    "NVLINK_RECOVERY_TOTAL",
    "NVLINK_COUNT_LINK_RECOVERY_SUCCESSFUL_EVENTS",
    "NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS",
)
_NVLINK_REPLAYS = _fields(
    "NVLINK_REPLAY_ERROR_COUNT_TOTAL",
    "NVLINK_REPLAY_ERROR_TOTAL",
    "NVLINK_ERROR_DL_REPLAY",
    "NVLINK_REPLAY_TOTAL",
)
# DCGM's verdict on the rate of CRC errors. Its other verdicts are not safe: NVLINK_ERROR_CRITICAL
# stays for one error long ago, a capped GPU warns, and a link with no bridge fitted is "down".
_NVLINK_FAILS = Symptom(
    ("DCGM_EXP_GPU_HEALTH_STATUS",),
    Test.EQUALS,
    20,
    error_codes=("DCGM_FR_NVLINK_CRC_ERROR_THRESHOLD",),
)
_PCIE_REPLAYS = _fields("PCIE_REPLAY_COUNTER", "PCIE_REPLAY_TOTAL")

DEVICE_LOST, NEEDS_RESET = "GPUDeviceLost", "GPUNeedsReset"

# A policy with no `unhealthyConditions` acts on these, and on no type that is added later.
HEALED_BY_DEFAULT = (
    FaultType(DEVICE_LOST, "a GPU fell off the bus", HEAL, 5 * MINUTE),
    FaultType(
        "GPUNvlinkError",
        "an NVLink is failing",
        HEAL,
        5 * MINUTE,
        (
            Symptom(_NVLINK_RECOVERIES, Test.RISES_PER_MINUTE, "nvlink_recoveries_per_minute"),
            Symptom(_NVLINK_REPLAYS, Test.RISES_PER_MINUTE, "nvlink_replays_per_minute"),
            _NVLINK_FAILS,
        ),
    ),
    FaultType(
        "GPUPCIeError",
        "a GPU's PCIe link keeps replaying",
        HEAL,
        5 * MINUTE,
        (Symptom(_PCIE_REPLAYS, Test.RISES_PER_MINUTE, "pcie_replays_per_minute"),),
    ),
    FaultType(
        "GPUPendingRetiredPages",
        "bad memory waits for a reset to be retired",
        HEAL,
        10 * MINUTE,
        (
            Symptom(_fields("ROW_REMAP_PENDING"), Test.ABOVE, 0, _FLAG),
            Symptom(_fields("RETIRED_PENDING", "PAGE_RETIRED_PENDING"), Test.ABOVE, 0),
        ),
    ),
    FaultType(
        "GPUXIDWarningError",
        "the driver reported an error that a reset clears",
        HEAL,
        10 * MINUTE,
    ),
    FaultType(
        "GPUDoubleBitEccError",
        "GPU memory had an uncorrectable error",
        ISOLATE,
        MINUTE,
        (Symptom(_fields("ECC_DBE_VOL_TOTAL"), Test.ABOVE, 0),),
    ),
    FaultType(
        "GPUHighSingleBitEccError",
        "GPU memory needs correcting far too often",
        ISOLATE,
        MINUTE,
        (Symptom(_fields("ECC_SBE_VOL_TOTAL"), Test.ABOVE, "single_bit_errors", _LARGE_COUNT),),
    ),
    FaultType(
        "GPUInfoROMCorrupted",
        "a GPU's InfoROM is corrupt",
        ISOLATE,
        MINUTE,
        (Symptom(_fields("INFOROM_CONFIG_VALID", "INFOROM_VALID"), Test.EQUALS, 0, _FLAG),),
    ),
    FaultType(
        "GPUPowerError",
        "a GPU's power supply is failing",
        ISOLATE,
        MINUTE,
        (Symptom(_CLOCK_EVENTS, Test.HAS_BIT, 128, _BIT_MASK),),
    ),
    FaultType(
        "GPURemappingRowsError",
        "a GPU could not remap bad memory",
        ISOLATE,
        MINUTE,
        (Symptom(_fields("ROW_REMAP_FAILURE", "ROW_REMAP_FAILED"), Test.ABOVE, 0, _FLAG),),
    ),
    FaultType(
        "GPUTempError",
        "a GPU is overheating",
        ISOLATE,
        MINUTE,
        (
            Symptom(TEMPERATURE, Test.ABOVE, "temperature", _DEGREES),
            Symptom(_CLOCK_EVENTS, Test.HAS_BIT, 64, _BIT_MASK),
        ),
    ),
    FaultType(
        "GPUXIDFatalError",
        "the driver reported an error that needs the vendor",
        ISOLATE,
        MINUTE,
    ),
)
GPU_FAULTS = (
    *HEALED_BY_DEFAULT,
    FaultType(NEEDS_RESET, "the driver asks for a reset or a reboot", RESET, MINUTE),
    FaultType("GPUUnresponsive", "the GPUs have stopped answering", HEAL, 5 * MINUTE),
    FaultType("GPUPCIeDegraded", "a GPU's PCIe link has lost lanes", HEAL, 10 * MINUTE),
    FaultType("GPUFabricError", "the GPUs cannot use their NVLink fabric", HEAL, 10 * MINUTE),
)
