"""The faults of GPUs, and the readings that show them."""

from dataclasses import replace

from nodeward.faults import amd
from nodeward.faults.symptoms import (
    BIT_MASK,
    DEGREES,
    FLAG,
    LARGE_COUNT,
    BitErrorRate,
    LostLanes,
    states,
)
from nodeward.faults.types import FaultType, Symptom, Test
from nodeward.model.fields import MINUTE
from nodeward.model.runbooks import HEAL, ISOLATE, RESET

_HEALTH = ("DCGM_EXP_GPU_HEALTH_STATUS",)


def _fails(*codes: str) -> Symptom:
    return Symptom(_HEALTH, Test.EQUALS, 20, error_codes=tuple(f"DCGM_FR_{c}" for c in codes))


def _fields(*names: str) -> tuple[str, ...]:
    return tuple(f"DCGM_FI_DEV_{name}" for name in names)


XID = _fields("XID_ERRORS", "XID_ERROR")
# How often each code came: in the last five minutes, and since the exporter started.
XID_COUNTS = ("DCGM_EXP_XID_ERRORS_COUNT", "DCGM_EXP_XID_ERRORS_TOTAL")
_HEAT = _fields("GPU_TEMP", "GPU_TEMP_CELSIUS")
# Every working GPU reports its temperature, so this reading also says which GPUs are there.
TEMPERATURE = (*_HEAT, *amd.TEMPERATURE)
# dcgm-exporter goes on giving these when DCGM has stopped asking the driver, as after Xid 119.
NEVER_BLANK = (XID_COUNTS[0], *_HEALTH)
# Only a GPU that answers gives one of these.
SIGNS_OF_LIFE = _fields(
    *("POWER_USAGE", "BOARD_POWER_WATTS", "GPU_UTIL", "GPU_UTIL_RATIO"),
    *("FB_USED", "FB_USED_BYTES", "SM_CLOCK", "SM_CLOCK_HERTZ"),
)
BUSY, LANES, MOST_LANES = _fields("GPU_UTIL", "PCIE_LINK_WIDTH", "PCIE_MAX_LINK_WIDTH")
# The rules record the widest link that each GPU has had in its slot.
WIDEST = "nodeward:gpu:widest_pcie_link"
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
# DCGM's other verdicts are not safe. NVLINK_ERROR_CRITICAL stays for one error long ago, and a
# link with no bridge fitted is "down". Before 4.6, any effective bit error rate above 0 fails.
_NVLINK_FAILS = _fails("NVLINK_CRC_ERROR_THRESHOLD", "NVLINK_SYMBOL_BER_THRESHOLD")
# The exporter prints six decimals, so the field that holds the plain rate always reads 0.
_NVLINK_BIT_ERRORS = BitErrorRate(
    _fields("NVLINK_COUNT_EFFECTIVE_BER", "NVLINK_EFFECTIVE_BER_RAW"), Test.ABOVE, -12, (0, 0xFFF)
)
_PCIE_REPLAYS = _fields("PCIE_REPLAY_COUNTER", "PCIE_REPLAY_TOTAL")

# 1 is a reset, 2 a reboot, and 4 a drain and a reset. 3 only asks for peer traffic to end.
_RECOVERY_ACTION = _fields("GET_GPU_RECOVERY_ACTION", "GPU_RECOVERY_ACTION")
_ASKS_FOR_RESET = (
    states(_RECOVERY_ACTION, 1, 4),
    _fails("GPU_RECOVERY_RESET", "GPU_RECOVERY_DRAIN_RESET"),
)
ASKS_FOR_REBOOT = (states(_RECOVERY_ACTION, 2), _fails("GPU_RECOVERY_REBOOT"))
_NO_FABRIC = (
    # Not started, in progress, or failed. DCGM's verdict also fails a driver too old to ask.
    states(_fields("FABRIC_MANAGER_STATUS"), 1, 2, 4),
    Symptom(_fields("NVSWITCH_FATAL_ERRORS", "SXID_FATAL_ERROR"), Test.ABOVE, 0),
    # IMEX is stuck in its own start. If it waits for peers, the fault is another node's.
    states(("DCGM_FI_IMEX_DAEMON_STATUS",), 0, 1, 4),
)

DEVICE_LOST, NEEDS_RESET = "GPUDeviceLost", "GPUNeedsReset"
UNRESPONSIVE, PCIE_DEGRADED, FABRIC_ERROR = "GPUUnresponsive", "GPUPCIeDegraded", "GPUFabricError"
XID_WARNING = "GPUXIDWarningError"

_RELEASED = (
    FaultType(DEVICE_LOST, "a GPU fell off the bus", HEAL, 5 * MINUTE),
    FaultType(
        "GPUNvlinkError",
        "an NVLink or XGMI link is failing",
        HEAL,
        5 * MINUTE,
        (
            Symptom(_NVLINK_RECOVERIES, Test.RISES_PER_MINUTE, "nvlink_recoveries_per_minute"),
            Symptom(_NVLINK_REPLAYS, Test.RISES_PER_MINUTE, "nvlink_replays_per_minute"),
            _NVLINK_FAILS,
            _NVLINK_BIT_ERRORS,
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
            Symptom(_fields("ROW_REMAP_PENDING"), Test.ABOVE, 0, FLAG),
            Symptom(_fields("RETIRED_PENDING", "PAGE_RETIRED_PENDING"), Test.ABOVE, 0),
        ),
    ),
    FaultType(
        XID_WARNING,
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
        (Symptom(_fields("ECC_SBE_VOL_TOTAL"), Test.ABOVE, "single_bit_errors", LARGE_COUNT),),
    ),
    FaultType(
        "GPUInfoROMCorrupted",
        "a GPU's InfoROM is corrupt",
        ISOLATE,
        MINUTE,
        (Symptom(_fields("INFOROM_CONFIG_VALID", "INFOROM_VALID"), Test.EQUALS, 0, FLAG),),
    ),
    FaultType(
        "GPUPowerError",
        "a GPU's power supply is failing",
        ISOLATE,
        MINUTE,
        (Symptom(_CLOCK_EVENTS, Test.HAS_BIT, 128, BIT_MASK),),
    ),
    FaultType(
        "GPURemappingRowsError",
        "a GPU could not remap bad memory",
        ISOLATE,
        MINUTE,
        (Symptom(_fields("ROW_REMAP_FAILURE", "ROW_REMAP_FAILED"), Test.ABOVE, 0, FLAG),),
    ),
    FaultType(
        "GPUTempError",
        "a GPU is overheating",
        ISOLATE,
        MINUTE,
        (
            Symptom(_HEAT, Test.ABOVE, "temperature", DEGREES),
            Symptom(_CLOCK_EVENTS, Test.HAS_BIT, 64, BIT_MASK),
        ),
    ),
    FaultType(
        "GPUXIDFatalError",
        "the driver reported an error that needs the vendor",
        ISOLATE,
        MINUTE,
    ),
)
_ADDED = (
    FaultType(
        NEEDS_RESET,
        "the driver asks for a reset or a reboot",
        RESET,
        MINUTE,
        (*_ASKS_FOR_RESET, *ASKS_FOR_REBOOT),
    ),
    FaultType(UNRESPONSIVE, "the GPUs have stopped answering", HEAL, 5 * MINUTE),
    # A boot trains the link again, which often brings the lanes back.
    FaultType(
        PCIE_DEGRADED,
        "a GPU's PCIe link has lost lanes",
        HEAL,
        10 * MINUTE,
        (LostLanes((LANES,), Test.ABOVE, 0, (0, 15)),),
    ),
    # A boot resets the switches, and starts Fabric Manager and IMEX again.
    FaultType(
        FABRIC_ERROR, "the GPUs cannot use their NVLink fabric", HEAL, 10 * MINUTE, _NO_FABRIC
    ),
)


def _for_both_vendors(fault: FaultType) -> FaultType:
    symptoms = (*fault.symptoms, *amd.SYMPTOMS.get(fault.name, ()))
    needs = tuple(dict.fromkeys(name for symptom in symptoms for name in symptom.metrics))
    # A healthy GPU may have no Xid series, so its temperature stands in for that.
    needs = needs or (TEMPERATURE if fault.name in (DEVICE_LOST, UNRESPONSIVE) else _HEAT)
    turn_on = "For NVIDIA, scrape dcgm-exporter with the file of `nodeward rules --format counters`"
    if any(map(amd.is_reading, needs)):
        turn_on += f". For AMD, scrape {amd.EXPORTER}"
    return replace(fault, symptoms=symptoms, needs=needs, turn_on=f"{turn_on}.")


# A policy with no `unhealthyConditions` acts on these, and on no type that is added later.
HEALED_BY_DEFAULT = tuple(map(_for_both_vendors, _RELEASED))
GPU_FAULTS = (*HEALED_BY_DEFAULT, *map(_for_both_vendors, _ADDED))
