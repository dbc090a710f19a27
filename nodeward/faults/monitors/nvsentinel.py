"""NVSentinel. One condition holds many errors, each with the action that it recommends."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Final

from nodeward.faults.catalog import MONITOR_BROKEN
from nodeward.faults.hosts import KERNEL_FAULT, RDMA_LINK_DOWN
from nodeward.faults.monitors import dcgm
from nodeward.faults.monitors.driver import by_name, errors_in, xids_in
from nodeward.faults.monitors.errors import (
    REBOOT,
    RESET,
    ConditionType,
    ReportedError,
    any_message,
    plain,
)

SOURCE: Final = "nvsentinel"

# CONTACT_SUPPORT is left out: it is also the answer to every error that NVSentinel does not know.
_RECOVERIES = {"COMPONENT_RESET": RESET, "RESTART_VM": REBOOT, "RESTART_BM": REBOOT}
# Left out: one link_downed, as a switch's reboot causes; retries, which the other end causes;
# a card with fewer cables than its peers; and a port that is disabled on purpose.
_NIC_ERRORS = {
    r"\bstate DOWN(?!, phys_state Disabled)|disappeared from": RDMA_LINK_DOWN,
    r"symbol_error_fatal|local_link_integrity_errors|excessive_buffer_overrun": "RDMALinkDegraded",
    r"cmd_exec_timeout|health_poll_failed|unrecoverable_err": "RDMALinkDegraded",
    r"napi_soft_lockup": KERNEL_FAULT,
}


def _entries(reason: str, message: str) -> list[str]:
    """Each error ends with a semicolon, and a message that was cut ends with dots."""
    return [entry for entry in message.split(";") if entry.strip(". ")] or [reason]


def _action(entry: str) -> str:
    return "".join(re.findall(r"Recommended Action=(\w+)", entry)[-1:])


def _as_recommended(errors: Iterable[ReportedError], action: str) -> Iterator[ReportedError]:
    """The stronger of the driver's word and NVSentinel's counts."""
    for error in errors:
        asked = (error.recovery, _RECOVERIES.get(action, ""))
        yield replace(error, recovery=next((one for one in (REBOOT, RESET) if one in asked), ""))


def _watch(named: str, reason: str, message: str) -> Iterator[ReportedError]:
    for entry in _entries(reason, message):
        names, action, codes = re.findall(r"DCGM_FR_(\w+)", entry), _action(entry), xids_in(entry)
        fault = next(filter(None, map(dcgm.FAULT_OF.get, names)), named)
        recovery = next(filter(None, map(dcgm.RECOVERY_OF.get, names)), "")
        if codes:
            yield from _as_recommended(errors_in(entry, codes), action)
        elif action == "NONE" or (not fault and any(name in dcgm.HARMLESS for name in names)):
            yield ReportedError(entry)
        else:
            yield from _as_recommended([ReportedError(entry, fault, recovery=recovery)], action)


def _logged_xid(_: str, reason: str, message: str) -> Iterator[ReportedError]:
    for entry in _entries(reason, message):
        code = re.match(r"\s*ErrorCode:(\d{1,4})\b", entry, re.ASCII)
        errors = errors_in(entry, [int(code[1])] if code else xids_in(entry))
        yield from _as_recommended(errors, _action(entry))


def _named(fault: str, reason: str, message: str) -> Iterator[ReportedError]:
    for entry in _entries(reason, message):
        yield from by_name(fault, "", entry)


def _dcgm_hangs(fault: str, reason: str, message: str) -> Iterator[ReportedError]:
    """It recommends a reboot when it blames the driver, and not DCGM."""
    yield from any_message(fault, reason, message)
    if _RECOVERIES.get(_action(message)) == REBOOT:
        yield from any_message("GPUUnresponsive", reason, message)


def _nic(_: str, reason: str, message: str) -> Iterator[ReportedError]:
    for entry in _entries(reason, message):
        faults = (fault for phrase, fault in _NIC_ERRORS.items() if re.search(phrase, entry))
        yield ReportedError(entry, "" if _action(entry) == "NONE" else next(faults, ""))


WATCH = ConditionType(SOURCE, _watch)
_WATCHES = (
    "All", "Driver", "Inforom", "Mcu", "Mem", "Nvlink", "NvswitchFatal", "Pcie", "Pmu", "Power",
    "Sm", "Thermal",
)  # fmt: skip
_NIC_CHECKS = (
    "InfiniBandStateCheck", "InfiniBandDegradationCheck", "InfiniBandCharDeviceCheck",
    "EthernetStateCheck", "EthernetDegradationCheck", "SysLogsNICDriverError",
)  # fmt: skip

TYPES = {
    **{f"Gpu{name}Watch": WATCH for name in _WATCHES},
    "GpuThermalMarginWatch": replace(WATCH, fault="GPUTempError"),
    "GpuPowerBrakeWatch": replace(WATCH, fault="GPUPowerError"),
    "SysLogsXIDError": ConditionType(SOURCE, _logged_xid),
    "SysLogsSXIDError": ConditionType(SOURCE, _named, "GPUNvlinkError"),
    "SysLogsGPUFallenOff": ConditionType(SOURCE, _named, "GPUDeviceLost"),
    "GpuDcgmConnectivityFailure": ConditionType(SOURCE, any_message, MONITOR_BROKEN),
    "GpuDcgmUnresponsive": ConditionType(SOURCE, _dcgm_hangs, MONITOR_BROKEN),
    **{name: plain(SOURCE, read=_nic) for name in _NIC_CHECKS},
}
