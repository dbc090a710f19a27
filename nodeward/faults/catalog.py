"""The catalogue of faults: what each one means, how it shows, and what is done about it."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto

from nodeward.faults.thresholds import Thresholds
from nodeward.faults.xids import XIDS
from nodeward.model.fields import MINUTE
from nodeward.model.runbooks import HEAL, ISOLATE, RESTART_PLUGIN, Runbook
from nodeward.model.wording import did_you_mean

# A value outside its range is a failed read, such as 511 °C or DCGM's mark for "no value".
_DEGREES, _FLAG, _BIT_MASK = (1, 150), (0, 1), (0, 0xFFFF)
_COUNT, _LARGE_COUNT = (0, 2 * 10**9), (0, 10**14)


class Test(Enum):
    ABOVE = auto()
    EQUALS = auto()
    HAS_BIT = auto()
    RISES_PER_MINUTE = auto()


@dataclass(frozen=True)
class Symptom:
    """A dcgm-exporter reading that shows a fault. `metrics` are the names its field has had."""

    metrics: tuple[str, ...]
    test: Test
    # A number that the hardware fixes, or the name of one of the Thresholds.
    threshold: int | str
    # The lowest and the highest value that a GPU can really have.
    possible: tuple[int, int] = _COUNT
    # Where there are any, only series with one of these as their health_error_code count.
    error_codes: tuple[str, ...] = ()

    def limit(self, thresholds: Thresholds) -> int:
        given = self.threshold
        return given if isinstance(given, int) else int(getattr(thresholds, given))


@dataclass(frozen=True)
class FaultType:
    name: str
    meaning: str
    runbook: Runbook
    duration: float
    symptoms: tuple[Symptom, ...] = ()
    # No policy may act on it, so its runbook is never run.
    only_reported: bool = False

    @property
    def xids(self) -> tuple[int, ...]:
        return tuple(code for code, xid in XIDS.items() if xid.fault == self.name)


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

DEVICE_LOST, RDMA_LINK_DOWN = "GPUDeviceLost", "RDMALinkDown"
ALLOCATABLE_LOW, MONITOR_BROKEN = "GPUAllocatableLow", "GPUMonitorBroken"

_GPU_FAULTS = (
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
_PRESETS = (
    FaultType(RDMA_LINK_DOWN, "an InfiniBand or RoCE port went down", HEAL, 5 * MINUTE),
    FaultType(
        ALLOCATABLE_LOW, "the node offers fewer GPUs than it has", RESTART_PLUGIN, 10 * MINUTE
    ),
)
_MONITOR_BROKEN = FaultType(
    MONITOR_BROKEN, "the node's GPU readings have stopped", ISOLATE, MINUTE, only_reported=True
)

# Only these fault types are verified from GPU readings.
FAULTS = {fault.name: fault for fault in _GPU_FAULTS}
PRESETS = {fault.name: fault for fault in _PRESETS}
CATALOGUE = FAULTS | PRESETS | {MONITOR_BROKEN: _MONITOR_BROKEN}


def known_fault(name: str, known: Collection[str] = FAULTS) -> str:
    if name not in known:
        raise ValueError(
            f'"{name}" is not a fault type{did_you_mean(name, known)}. Allowed: {", ".join(known)}'
        )
    return name
