"""Turns a node condition into faults. `monitors` knows how each monitor words its errors."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Literal, get_args

from nodeward.faults.catalog import MONITOR_BROKEN
from nodeward.faults.gpus import DEVICE_LOST, NEEDS_RESET
from nodeward.faults.monitors import aks, detector, eks, nvsentinel
from nodeward.faults.monitors.errors import REBOOT, RESET, ConditionType, ReportedError, any_message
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
    reset_is_enough: bool = False
    # The disk that it names, if that may hold a pod's volume.
    disk: str = ""


Source = Literal["node-problem-detector", "eks", "aks", "nvsentinel"]
SOURCES: tuple[Source, ...] = get_args(Source)
NPD = detector.SOURCE

TYPES: Mapping[str, ConditionType] = detector.TYPES | eks.TYPES | aks.TYPES | nvsentinel.TYPES
# The shipped detector sets this once it has run every check.
CHECKS_DONE = "GPUChecksDone"

# Monitors add types with each release.
_ANY_WATCH = re.compile(r"Gpu\w+Watch", re.ASCII)
_ABOUT_GPUS = re.compile(r"gpu|nvidia|nvlink|nvswitch|dcgm|xid|^syslogs", re.IGNORECASE)
_GOOD_WHEN_TRUE = re.compile(r"(?<!Not)(?:Ready|Healthy|Available|Passed)$")
_UUID = re.compile(r"GPU-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_PCI = re.compile(r"(?:[0-9a-f]{8}|[0-9a-f]{4}):[0-9a-f]{2}:[0-9a-f]{2}(?:\.[0-7])?", re.IGNORECASE)


def may_show_fault(name: str) -> bool:
    """Whether a condition is kept: a known type of any part, or an unknown one that names GPUs."""
    return name in TYPES or bool(_ABOUT_GPUS.search(name))


def can_show_fault(name: str, sources: Collection[str]) -> bool:
    known = _type_of(name)
    if known is None or known.source not in sources:
        return False
    return bool(known.fault) or known.read is not any_message


def _type_of(name: str) -> ConditionType | None:
    """A type that is new is read as its family is. With no family, it is only listed."""
    if name in TYPES:
        return TYPES[name]
    if _ANY_WATCH.fullmatch(name):
        return nvsentinel.WATCH
    if name == CHECKS_DONE or not may_show_fault(name):
        return None
    return ConditionType("", any_message, "", "False" if _GOOD_WHEN_TRUE.search(name) else "True")


def unchecked_types(conditions: Iterable[NodeCondition], since: float = 0.0) -> set[str]:
    """The types whose False means nothing yet, or nothing about the time after `since`.

    node-problem-detector starts by writing False, and a boot leaves its last values in place.
    """
    done = next((one for one in conditions if one.type == CHECKS_DONE), None)
    if done is None or (done.status == "True" and done.since >= since):
        return set()
    return {*detector.SHIPPED}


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
        fault = MONITOR_BROKEN if known.source else ""
        return [Sign(fault, summary=why_unknown(condition))] if known.watches_gpus else []
    if condition.status != known.bad_when:
        return []
    errors = islice(known.read(known.fault, reason, message), MOST_ERRORS)
    found = (_sign(condition.type, error, xids) for error in errors)
    signs: dict[tuple[str, str, str], Sign] = {}
    for sign in sorted(found, key=lambda sign: (not sign.fault, not sign.needs_reboot)):
        signs.setdefault((sign.fault, sign.xid, sign.gpu), sign)
    return [*signs.values()][:MOST_SIGNS]


def why_unknown(condition: NodeCondition) -> str:
    why = condition.message[:MOST_TEXT] or "its monitor does not say why"
    return one_line(f"{condition.type} is Unknown: {why}")


def _sign(name: str, error: ReportedError, overrides: Mapping[int, str]) -> Sign:
    fault, why_not = error.fault, ""
    otherwise = NEEDS_RESET if error.recovery else ""
    if error.xid is None:
        fault = fault or otherwise
    elif error.xid in APPLICATION_XIDS:
        fault, why_not = "", f"Xid {error.xid} is an application's error, not the GPU's. "
    else:
        fault = overrides.get(error.xid, fault or fault_of_xid(error.xid, {}) or otherwise)
        if not fault:
            why = "is ignored by the policy" if error.xid in overrides else "has no fault type"
            why_not = f"Xid {error.xid} {why}. "
    text = one_line(error.text)
    # The address in an SXid is a switch's, and in a host's error it is a disk's or a NIC's.
    names_gpu = "SXid" not in text and not fault.startswith(("Node", "RDMA"))
    gpu = _UUID.search(text) or (names_gpu and _PCI.search(text))
    return Sign(
        fault,
        xid="" if error.xid is None else str(error.xid),
        gpu=gpu[0] if gpu else "",
        summary=one_line(f"{why_not}{name}: {text}".removesuffix(": ")),
        needs_reboot=bool(fault) and error.recovery == REBOOT,
        # A GPU that is off the bus cannot be reset.
        reset_is_enough=error.recovery == RESET and fault not in ("", NEEDS_RESET, DEVICE_LOST),
        disk=error.disk,
    )
