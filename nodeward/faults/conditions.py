"""Parses the GPU faults in node conditions, in the format of each monitor that writes them."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Literal, get_args

from nodeward.faults.catalog import MONITOR_BROKEN
from nodeward.faults.xids import APPLICATION_XIDS, fault_of_xid
from nodeward.model.nodes import NodeCondition
from nodeward.model.wording import one_line

# A node writes its own conditions, so it must not be able to flood the engine through one.
MOST_TEXT = 16_384
MOST_ERRORS = 128
MOST_SIGNS = 32


@dataclass(frozen=True, slots=True)
class Sign:
    """One problem in a condition. With no `fault`, it is listed and not acted on."""

    fault: str
    xid: str = ""
    gpu: str = ""
    summary: str = ""
    # The driver says that a reset of the GPU is not enough.
    needs_reboot: bool = False


@dataclass(frozen=True, slots=True)
class _ReportedError:
    """One error as the monitor reported it. An Xid that comes with no fault is looked up."""

    text: str
    fault: str = ""
    xid: int | None = None


@dataclass(frozen=True, slots=True)
class ConditionType:
    """`fault` is what the name alone means. `read` is given it, the reason and the message."""

    source: str
    read: Callable[[str, str, str], Iterator[_ReportedError]]
    fault: str = ""
    bad_when: str = "True"


# DCGM's unambiguous errors: NVSentinel gives the name, and EKS the number. Power capping, an idle
# IMEX daemon, a link with no cable and one old NVLink error (71) all occur on healthy nodes.
DCGM_ERRORS = (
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
_DCGM_NAMES = {f"DCGM_FR_{name}": fault for _, name, fault in DCGM_ERRORS}
_DCGM_NUMBERS = {str(number): fault for number, _, fault in DCGM_ERRORS}

# NvidiaNVLinkError is left out: one corrected error, of any age, sets it.
EKS_REASONS = {
    "NvidiaDoubleBitError": "GPUDoubleBitEccError",
    "NvidiaDeviceCountMismatch": "GPUDeviceLost",
    "DCGMError": MONITOR_BROKEN,
}
_EKS_PHRASES = {
    r"detected nvidia double.bit": "GPUDoubleBitEccError",
    r"gpus for this instance type|nvidia device files": "GPUDeviceLost",
}

_LOGGED_XID = re.compile(r"\bXid \([^)\s]{1,32}\): (\d{1,4})\b", re.ASCII)
_NAMED_XIDS = re.compile(
    r"(?<!s)xids?(?:[ _-]?(?:errors?|codes?|found)){0,3}[ :=#\[-]{0,4}"
    r"(\d{1,4}(?!\d)(?:, ?\d{1,4}(?!\d))*)",
    re.ASCII | re.IGNORECASE,
)
_UUID = re.compile(r"GPU-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_PCI = re.compile(r"(?:[0-9a-f]{8}|[0-9a-f]{4}):[0-9a-f]{2}:[0-9a-f]{2}(?:\.[0-7])?", re.IGNORECASE)


def _xids_in(text: str) -> list[int]:
    # The rest of a kernel line holds a process's name, which a job chooses.
    codes = _LOGGED_XID.findall(text) or ",".join(_NAMED_XIDS.findall(text)).split(",")
    return list(dict.fromkeys(int(code) for code in codes if code))[:MOST_SIGNS]


def _each_xid(text: str, fault: str, codes: list[int], otherwise: str) -> Iterator[_ReportedError]:
    yield from [_ReportedError(text, fault, code) for code in codes] or [
        _ReportedError(text, otherwise)
    ]


def _by_name(fault: str, reason: str, message: str) -> Iterator[_ReportedError]:
    return _each_xid(message or reason, fault, _xids_in(f"{reason}\n{message}"), fault)


def _by_xid(fault: str, reason: str, message: str) -> Iterator[_ReportedError]:
    return _each_xid(message or reason, "", _xids_in(f"{reason}\n{message}"), fault)


def _aks_check(fault: str, reason: str, message: str) -> Iterator[_ReportedError]:
    """AKS's checks set the condition when they cannot run nvidia-smi, too."""
    if re.search(r"nvidia-smi.{0,20}(?:not found|failed)|^Failed to get|empty output", message):
        return _any_message(MONITOR_BROKEN, reason, message)
    return _by_name("" if _miscounted(message) else fault, reason, message)


def _miscounted(text: str) -> bool:
    """Zero GPUs means a missing driver, and extra GPUs are not a loss. A reboot fixes neither."""
    if counts := re.search(r"detected (\d{1,4}) GPUs but (\d{1,4}) ", text):
        found, expected = counts.groups()
    elif counts := re.search(r"(\d{1,4}) [A-Za-z ]{0,40}but (?:only|found) (\d{1,4})", text):
        expected, found = counts.groups()
    else:
        return False
    return not 0 < int(found) < int(expected)


def _eks(_: str, reason: str, message: str) -> Iterator[_ReportedError]:
    """The agent appends each error to the message, and the reason names only the latest."""
    parts = [part for part in message.split("; ") if part]
    claims = [claim for part in parts for claim in _eks_errors(part, part)]
    yield from claims
    told = {(claim.fault, claim.xid) for claim in claims}
    latest = f"{reason}: {parts[-1]}" if parts else reason
    if reason == "NvidiaDeviceCountMismatch" and _miscounted(message):
        yield _ReportedError(latest)
        return
    for claim in _eks_errors(reason, latest) or [
        _ReportedError(latest, EKS_REASONS.get(reason, ""))
    ]:
        if (claim.fault, claim.xid) not in told:
            yield claim


def _eks_errors(words: str, text: str) -> list[_ReportedError]:
    if codes := _xids_in(words):
        return [_ReportedError(text, xid=code) for code in codes]
    if code := re.search(r"(?:^DCGMHealthCode|health check system with error code )(\d+)$", words):
        return [_ReportedError(text, _DCGM_NUMBERS.get(code[1], ""))]
    return [
        _ReportedError(text, fault)
        for phrase, fault in _EKS_PHRASES.items()
        if re.search(phrase, words.lower()) and not _miscounted(words)
    ]


def _entries(reason: str, message: str) -> list[str]:
    """NVSentinel ends each error with a semicolon, and a message that it has cut with dots."""
    return [entry for entry in message.split(";") if entry.strip(". ")] or [reason]


def _nvsentinel_watch(named: str, reason: str, message: str) -> Iterator[_ReportedError]:
    for entry in _entries(reason, message):
        faults = (_DCGM_NAMES.get(name, "") for name in re.findall(r"DCGM_FR_\w+", entry))
        fault = "" if "Recommended Action=NONE" in entry else next(filter(None, faults), named)
        yield from _each_xid(entry, "", _xids_in(entry), fault)


def _nvsentinel_xid(_: str, reason: str, message: str) -> Iterator[_ReportedError]:
    for entry in _entries(reason, message):
        code = re.match(r"\s*ErrorCode:(\d{1,4})\b", entry, re.ASCII)
        yield from _each_xid(entry, "", [int(code[1])] if code else _xids_in(entry), "")


def _nvsentinel_named(fault: str, reason: str, message: str) -> Iterator[_ReportedError]:
    for entry in _entries(reason, message):
        yield from _by_name(fault, "", entry)


def _any_message(fault: str, reason: str, message: str) -> Iterator[_ReportedError]:
    yield _ReportedError(message or reason, fault)


_NAMED_FAULTS = (
    "GPUDeviceLost",
    "GPUNvlinkError",
    "GPUPCIeError",
    "GPUPendingRetiredPages",
    "GPUDoubleBitEccError",
    "GPUHighSingleBitEccError",
    "GPUInfoROMCorrupted",
    "GPUPowerError",
    "GPURemappingRowsError",
    "GPUTempError",
)
_WATCHES = (
    "All", "Driver", "Inforom", "Mcu", "Mem", "Nvlink", "NvswitchFatal", "Pcie", "Pmu", "Power",
    "Sm", "Thermal",
)  # fmt: skip

Source = Literal["node-problem-detector", "eks", "aks", "nvsentinel"]
SOURCES: tuple[Source, ...] = get_args(Source)
NPD, _EKS, _AKS, _NVSENTINEL = SOURCES

TYPES: Mapping[str, ConditionType] = {
    **{name: ConditionType(NPD, _by_name, name) for name in _NAMED_FAULTS},
    "GPUXIDWarningError": ConditionType(NPD, _by_xid, "GPUXIDWarningError"),
    "GPUXIDFatalError": ConditionType(NPD, _by_xid, "GPUXIDFatalError"),
    "AcceleratedHardwareReady": ConditionType(_EKS, _eks, bad_when="False"),
    "GPUMissing": ConditionType(_AKS, _aks_check, "GPUDeviceLost"),
    # AKS's manual spells this one both ways.
    "XIDErrors": ConditionType(_AKS, _by_xid),
    "GPUXIDErrors": ConditionType(_AKS, _by_xid),
    "NVLinkStatusInactive": ConditionType(_AKS, _aks_check, "GPUNvlinkError"),
    "IBLinkFlapping": ConditionType(_AKS, _by_name, "RDMALinkDown"),
    "UnhealthyNvidiaDevicePlugin": ConditionType(_AKS, _by_name, "GPUAllocatableLow"),
    # The driver's own thermal slowdown sets it too, which a busy and healthy GPU meets.
    "GPUClockThrottling": ConditionType(_AKS, _any_message),
    **{f"Gpu{name}Watch": ConditionType(_NVSENTINEL, _nvsentinel_watch) for name in _WATCHES},
    "GpuThermalMarginWatch": ConditionType(_NVSENTINEL, _nvsentinel_watch, "GPUTempError"),
    "GpuPowerBrakeWatch": ConditionType(_NVSENTINEL, _nvsentinel_watch, "GPUPowerError"),
    "SysLogsXIDError": ConditionType(_NVSENTINEL, _nvsentinel_xid),
    "SysLogsSXIDError": ConditionType(_NVSENTINEL, _nvsentinel_named, "GPUNvlinkError"),
    "SysLogsGPUFallenOff": ConditionType(_NVSENTINEL, _nvsentinel_named, "GPUDeviceLost"),
    "GpuDcgmConnectivityFailure": ConditionType(_NVSENTINEL, _any_message, MONITOR_BROKEN),
    "GpuDcgmUnresponsive": ConditionType(_NVSENTINEL, _any_message, MONITOR_BROKEN),
}
# The shipped detector sets this once it has run every check.
CHECKS_DONE = "GPUChecksDone"

# Monitors add types with each release.
_ANY_WATCH = re.compile(r"Gpu\w+Watch", re.ASCII)
_ABOUT_GPUS = re.compile(r"gpu|nvidia|nvlink|nvswitch|dcgm|xid|^syslogs", re.IGNORECASE)
_GOOD_WHEN_TRUE = re.compile(r"(?<!Not)(?:Ready|Healthy|Available|Passed)$")


def is_about_gpus(name: str) -> bool:
    return name in TYPES or bool(_ABOUT_GPUS.search(name))


def can_show_fault(name: str, sources: Collection[str]) -> bool:
    known = _type_of(name)
    return known is not None and known.source in sources


def _type_of(name: str) -> ConditionType | None:
    """A type that is new is read as its family is. With no family, it is only listed."""
    if name in TYPES:
        return TYPES[name]
    if _ANY_WATCH.fullmatch(name):
        return ConditionType(_NVSENTINEL, _nvsentinel_watch)
    if name == CHECKS_DONE or not is_about_gpus(name):
        return None
    return ConditionType("", _any_message, "", "False" if _GOOD_WHEN_TRUE.search(name) else "True")


def unchecked_types(conditions: Iterable[NodeCondition], since: float = 0.0) -> set[str]:
    """The types whose False means nothing yet, or nothing about the time after `since`.

    node-problem-detector starts by writing False, and a boot leaves its last values in place.
    """
    done = next((one for one in conditions if one.type == CHECKS_DONE), None)
    if done is None or (done.status == "True" and done.since >= since):
        return set()
    return {name for name, known in TYPES.items() if known.source == NPD}


def has_older_detector(conditions: Collection[NodeCondition]) -> bool:
    """Whether the shipped detector, known by a reason of its own, never sets `CHECKS_DONE`."""
    is_ours = any(one.reason == "NotShown" for one in conditions)
    return is_ours and all(one.type != CHECKS_DONE for one in conditions)


def read_condition(
    condition: NodeCondition, sources: Collection[str] = SOURCES, xids: Mapping[int, str] = {}
) -> list[Sign]:
    """What is wrong, faults first. `xids` overrides the Xid table, where "" ignores a code."""
    known = _type_of(condition.type)
    if known is None or not sources or known.source not in ("", *sources):
        return []
    reason, message = condition.reason[:MOST_TEXT], condition.message[:MOST_TEXT]
    if condition.status not in ("True", "False"):
        summary = f"{condition.type} is Unknown: {message or 'its monitor does not say why'}"
        return [Sign(MONITOR_BROKEN if known.source else "", summary=one_line(summary))]
    if condition.status != known.bad_when:
        return []
    signs: dict[tuple[str, str, str], Sign] = {}
    for claim in islice(known.read(known.fault, reason, message), MOST_ERRORS):
        sign = _sign(condition.type, claim, xids)
        signs.setdefault((sign.fault, sign.xid, sign.gpu), sign)
    return sorted(signs.values(), key=lambda sign: not sign.fault)[:MOST_SIGNS]


def _sign(name: str, claim: _ReportedError, overrides: Mapping[int, str]) -> Sign:
    fault, why_not = claim.fault, ""
    if claim.xid in APPLICATION_XIDS:
        fault, why_not = "", f"Xid {claim.xid} is an application's error, not the GPU's. "
    elif claim.xid is not None:
        fault = overrides.get(claim.xid, fault or fault_of_xid(claim.xid, {}))
        if not fault:
            why = "is ignored by the policy" if claim.xid in overrides else "has no fault type"
            why_not = f"Xid {claim.xid} {why}. "
    text = one_line(claim.text)
    # An SXid's address is that of a switch.
    gpu = _UUID.search(text) or ("SXid" not in text and _PCI.search(text))
    return Sign(
        fault,
        xid="" if claim.xid is None else str(claim.xid),
        gpu=gpu[0] if gpu else "",
        summary=one_line(f"{why_not}{name}: {text}".removesuffix(": ")),
    )
