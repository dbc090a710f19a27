"""The catalogue of faults: what each one means, how it shows, and what is done about it."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto

from nodeward.policies.fields import MINUTE
from nodeward.policies.runbooks import HEAL, ISOLATE, Runbook
from nodeward.policies.wording import did_you_mean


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
    threshold: int


@dataclass(frozen=True)
class FaultType:
    name: str
    meaning: str
    runbook: Runbook
    duration: float
    symptoms: tuple[Symptom, ...] = ()
    xids: tuple[int, ...] = ()


def _fields(*names: str) -> tuple[str, ...]:
    return tuple(f"DCGM_FI_DEV_{name}" for name in names)


XID = _fields("XID_ERRORS", "XID_ERROR")
# Every working GPU reports its temperature, so this reading also says which GPUs are there.
TEMPERATURE = _fields("GPU_TEMP", "GPU_TEMP_CELSIUS")
_CLOCK_EVENTS = _fields("CLOCKS_EVENT_REASONS", "CLOCK_THROTTLE_REASONS")

# A job's own bug raises these, on a GPU that is fine.
APPLICATION_XIDS = frozenset({13, 31, 32, 43, 45, 68, 69, 94})

_CATALOGUE = (
    FaultType("GPUDeviceLost", "a GPU fell off the bus", HEAL, 5 * MINUTE, xids=(79,)),
    FaultType(
        "GPUNvlinkError",
        "an NVLink is failing",
        HEAL,
        5 * MINUTE,
        (
            Symptom(_fields("NVLINK_RECOVERY_ERROR_COUNT_TOTAL"), Test.RISES_PER_MINUTE, 0),
            Symptom(_fields("NVLINK_REPLAY_ERROR_COUNT_TOTAL"), Test.RISES_PER_MINUTE, 0),
        ),
        xids=(74, 136, 155),
    ),
    FaultType(
        "GPUPCIeError",
        "a GPU's PCIe link keeps replaying",
        HEAL,
        5 * MINUTE,
        (Symptom(_fields("PCIE_REPLAY_COUNTER", "PCIE_REPLAY_TOTAL"), Test.RISES_PER_MINUTE, 31),),
    ),
    FaultType(
        "GPUPendingRetiredPages",
        "bad memory waits for a reset to be retired",
        HEAL,
        10 * MINUTE,
        (
            Symptom(_fields("ROW_REMAP_PENDING"), Test.ABOVE, 0),
            Symptom(_fields("RETIRED_PENDING", "PAGE_RETIRED_PENDING"), Test.ABOVE, 0),
        ),
    ),
    FaultType(
        "GPUXIDWarningError",
        "the driver reported an error that a reset clears",
        HEAL,
        10 * MINUTE,
        xids=(46, 62, 109, 110, 119, 120, 151, 156, 158),
    ),
    FaultType(
        "GPUDoubleBitEccError",
        "GPU memory had an uncorrectable error",
        ISOLATE,
        MINUTE,
        (Symptom(_fields("ECC_DBE_VOL_TOTAL"), Test.ABOVE, 0),),
        xids=(48, 95, 140, 171, 172),
    ),
    FaultType(
        "GPUHighSingleBitEccError",
        "GPU memory needs correcting far too often",
        ISOLATE,
        MINUTE,
        (Symptom(_fields("ECC_SBE_VOL_TOTAL"), Test.ABOVE, 20_000_000),),
    ),
    FaultType(
        "GPUInfoROMCorrupted",
        "a GPU's InfoROM is corrupt",
        ISOLATE,
        MINUTE,
        (Symptom(_fields("INFOROM_CONFIG_VALID", "INFOROM_VALID"), Test.EQUALS, 0),),
    ),
    FaultType(
        "GPUPowerError",
        "a GPU's power supply is failing",
        ISOLATE,
        MINUTE,
        (Symptom(_CLOCK_EVENTS, Test.HAS_BIT, 128),),
        xids=(54,),
    ),
    FaultType(
        "GPURemappingRowsError",
        "a GPU could not remap bad memory",
        ISOLATE,
        MINUTE,
        (Symptom(_fields("ROW_REMAP_FAILURE", "ROW_REMAP_FAILED"), Test.ABOVE, 0),),
        xids=(64,),
    ),
    FaultType(
        "GPUTempError",
        "a GPU is overheating",
        ISOLATE,
        MINUTE,
        (Symptom(TEMPERATURE, Test.ABOVE, 90), Symptom(_CLOCK_EVENTS, Test.HAS_BIT, 64)),
    ),
    FaultType(
        "GPUXIDFatalError",
        "the driver reported an error that needs the vendor",
        ISOLATE,
        MINUTE,
        xids=(61, 122, 123, 142, 143),
    ),
)

FAULTS = {fault.name: fault for fault in _CATALOGUE}


def known_fault(name: str, known: Collection[str] = FAULTS) -> str:
    if name not in known:
        raise ValueError(
            f'"{name}" is not a fault type{did_you_mean(name, known)}. Allowed: {", ".join(known)}'
        )
    return name
