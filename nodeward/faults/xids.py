"""The driver's error codes: what each one means, and which fault type it is evidence of."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Xid:
    meaning: str
    fault: str | None = None
    # A job's own bug raises it, on a GPU that is fine.
    application: bool = False
    # Informational: no action is needed.
    notice: bool = False

    @property
    def harmless(self) -> bool:
        return self.application or self.notice


_MEMORY, _NVLINK = "GPUDoubleBitEccError", "GPUNvlinkError"
_NEEDS_RESET, _NEEDS_VENDOR = "GPUXIDWarningError", "GPUXIDFatalError"
# Only the kernel log has the sub-code that says whether one of these is fatal.
_NVLINK_5 = Xid("an NVLink 5 error, which may or may not be fatal")
_NVLINK_5_NOTICE = Xid("an NVLink 5 error that needs no action", notice=True)

XIDS: dict[int, Xid] = {
    13: Xid("a job's kernel raised an exception", application=True),
    31: Xid("a job accessed an invalid memory address", application=True),
    32: Xid("a job sent a corrupt stream of commands", application=True),
    38: Xid("the driver's firmware logged an error", notice=True),
    43: Xid("a job was stopped after its own error", application=True),
    45: Xid("the driver cleaned up after a killed job or another Xid", application=True),
    46: Xid("the GPU stopped answering in time", _NEEDS_RESET),
    48: Xid("memory had a double-bit error", _MEMORY),
    54: Xid("a power cable is not connected", "GPUPowerError"),
    61: Xid("a microcontroller hit a breakpoint", _NEEDS_VENDOR),
    62: Xid("a microcontroller halted", _NEEDS_RESET),
    63: Xid("bad memory was marked for remapping, which the pending flag shows", notice=True),
    64: Xid("bad memory could not be marked for remapping", "GPURemappingRowsError"),
    68: Xid("a job caused an error in the video decoder", application=True),
    69: Xid("a job sent an invalid command to the graphics engine", application=True),
    74: Xid("an NVLink failed", _NVLINK),
    79: Xid("the GPU fell off the bus", "GPUDeviceLost"),
    92: Xid("single-bit errors are frequent, which matters if it repeats"),
    93: Xid("the InfoROM has been written too often", notice=True),
    94: Xid("a memory error hit one job, and was contained", application=True),
    95: Xid("a memory error could not be contained", _MEMORY),
    109: Xid("a context switch timed out", _NEEDS_RESET),
    110: Xid("a hardware security check failed", _NEEDS_RESET),
    119: Xid("the GPU's system processor did not answer", _NEEDS_RESET),
    120: Xid("the GPU's system processor failed", _NEEDS_RESET),
    121: Xid("the link to the CPU corrected an error", notice=True),
    122: Xid("the GPU's flash memory could not be read", _NEEDS_VENDOR),
    123: Xid("the GPU's flash memory could not be written", _NEEDS_VENDOR),
    136: Xid("a link could not be trained", _NVLINK),
    137: Xid("an access over NVLink was not permitted", notice=True),
    140: Xid("the driver could not recover from a memory error", _MEMORY),
    142: Xid("a video encoder failed", _NEEDS_VENDOR),
    143: Xid("the GPU could not start", _NEEDS_VENDOR),
    144: _NVLINK_5,
    145: _NVLINK_5,
    146: _NVLINK_5,
    147: _NVLINK_5_NOTICE,
    148: _NVLINK_5_NOTICE,
    149: _NVLINK_5,
    150: _NVLINK_5,
    151: Xid("an encryption key could not be rotated", _NEEDS_RESET),
    154: Xid("the driver asks for a recovery, which the kernel log names"),
    155: Xid("software declared an NVLink broken", _NVLINK),
    156: Xid("a part of the chip was taken out of use", _NEEDS_RESET),
    157: Xid("a part of the chip could not be taken out of use"),
    158: Xid("the GPU had a fatal timeout", _NEEDS_RESET),
    159: Xid("the link to the CPU had a non-data error"),
    171: Xid("the double-bit error was in the main memory", _MEMORY),
    172: Xid("the double-bit error was in the chip's own memory", _MEMORY),
}

# Unlike the others it reports a state, which may change back to "None".
RECOVERY_CHANGED = 154
# The driver sends no event for these, so no exporter sees them. The kernel log has them.
ONLY_LOGGED = frozenset({62, 110, 136, 140, 143, 154})
APPLICATION_XIDS = frozenset(code for code, xid in XIDS.items() if xid.application)


def fault_of_xid(code: int, overrides: Mapping[int, str]) -> str:
    """The code's fault type, or nothing. A policy's `overrides` come first."""
    return overrides.get(code, (XIDS[code].fault or "") if code in XIDS else "")
