"""EKS's node monitoring agent. Its conditions are False when something is wrong."""

import re
from collections.abc import Iterator
from typing import Final

from nodeward.faults.catalog import MONITOR_BROKEN
from nodeward.faults.monitors import dcgm
from nodeward.faults.monitors.driver import errors_in, xids_in
from nodeward.faults.monitors.errors import (
    ConditionType,
    ReportedError,
    any_message,
    is_miscount,
)

SOURCE: Final = "eks"

# NvidiaNVLinkError is left out: one corrected error, of any age, sets it.
REASONS = {
    "NvidiaDoubleBitError": "GPUDoubleBitEccError",
    "NvidiaDeviceCountMismatch": "GPUDeviceLost",
    "DCGMError": MONITOR_BROKEN,
}
# The fabric's other states are a recovery under way, or a version that does not match.
_PHRASES = {
    r"detected nvidia double.bit": "GPUDoubleBitEccError",
    r"gpus for this instance type|nvidia device files": "GPUDeviceLost",
    r"fabric manager status: failure|(?:route_unhealthy|degraded_bw)=1": "GPUFabricError",
}


def _accelerators(_: str, reason: str, message: str) -> Iterator[ReportedError]:
    """The agent appends each error to the message, and the reason names only the latest."""
    parts = [part for part in message.split("; ") if part]
    errors = [error for part in parts for error in _errors(part, part)]
    yield from errors
    told = {(error.fault, error.xid) for error in errors}
    latest = f"{reason}: {parts[-1]}" if parts else reason
    if reason == "NvidiaDeviceCountMismatch" and is_miscount(message):
        yield ReportedError(latest)
        return
    by_reason = _errors(reason, latest)
    # An unknown reason is listed, unless its message has told what it is.
    if not by_reason and (reason in REASONS or not _errors("".join(parts[-1:]), latest)):
        by_reason = [ReportedError(latest, REASONS.get(reason, ""))]
    yield from (error for error in by_reason if (error.fault, error.xid) not in told)


def _errors(words: str, text: str) -> list[ReportedError]:
    if codes := xids_in(words):
        return [*errors_in(text, codes)]
    if code := re.search(r"(?:^DCGMHealthCode|health check system with error code )(\d+)$", words):
        fault, recovery = dcgm.FAULT_OF.get(code[1], ""), dcgm.RECOVERY_OF.get(code[1], "")
        return [ReportedError(text, fault, recovery=recovery)]
    return [
        ReportedError(text, fault)
        for phrase, fault in _PHRASES.items()
        if re.search(phrase, words.lower()) and not is_miscount(words)
    ]


# One job that runs out of process IDs, or one pod that is slow to end, sets one of these until
# the agent restarts. So they are only listed.
_HOST = ("KernelReady", "ContainerRuntimeReady", "StorageReady", "NetworkingReady")

TYPES = {
    "AcceleratedHardwareReady": ConditionType(SOURCE, _accelerators, bad_when="False"),
    **{name: ConditionType(SOURCE, any_message, "", "False", watches_gpus=False) for name in _HOST},
}
