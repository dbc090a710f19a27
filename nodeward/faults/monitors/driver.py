"""Reads what NVIDIA's driver says, wherever a monitor quotes it."""

import re
from collections.abc import Iterator

from nodeward.faults.gpus import DEVICE_LOST
from nodeward.faults.monitors.errors import REBOOT, RESET, ReportedError
from nodeward.faults.xids import RECOVERY_CHANGED

_MOST_XIDS = 32
_NVLINK_5 = range(144, 151)

# On a MIG GPU the brackets also hold the instance: "Xid (PCI:0000:01:00 GPU-I:05): 48".
_LOGGED_XID = re.compile(r"\bXid \([^)\s]{1,32}(?: GPU-C?I:\w+){0,2}\): (\d{1,4})\b", re.ASCII)
_NAMED_XIDS = re.compile(
    r"(?<!s)xids?(?:[ _-]?(?:errors?|codes?|found)){0,3}[ :=#\[-]{0,4}"
    r"(\d{1,4}(?!\d)(?:, ?\d{1,4}(?!\d))*)",
    re.ASCII | re.IGNORECASE,
)
_NEW_ACTION = re.compile(
    r"action changed from \w{1,10} \([^)]{1,40}\) to \w{1,10} \(([^)]{1,40})\)"
)


def xids_in(text: str) -> list[int]:
    # The rest of a kernel line holds a process's name, which a job chooses.
    codes = _LOGGED_XID.findall(text) or ",".join(_NAMED_XIDS.findall(text)).split(",")
    return list(dict.fromkeys(int(code) for code in codes if code))[:_MOST_XIDS]


def recovery_in(text: str, xid: int | None) -> str | None:
    """What the driver asks for: "" is nothing, and None means that the text does not say."""
    if xid in (RECOVERY_CHANGED, None) and (actions := _NEW_ACTION.findall(text)):
        # "Drain P2P" asks for neither. The driver gives its verdict after it.
        return next((word for word in (REBOOT, RESET) if word in actions[-1].lower()), "")
    if xid in _NVLINK_5:
        if re.search(r"\bNon-?[Ff]atal\b", text):
            return ""
        return RESET if re.search(r"\bFatal\b", text) else None
    return RESET if xid is None and "GPU requires reset" in text else None


def errors_in(
    text: str, codes: list[int], *, with_xid: str = "", without: str = ""
) -> Iterator[ReportedError]:
    """An error for each code, or one with none. An Xid that comes with no fault is looked up."""
    if not codes:
        yield ReportedError(text, without, recovery=recovery_in(text, None) or "")
    elif len(starts := [found.start() for found in _LOGGED_XID.finditer(text)]) > 1:
        # Each kernel line has a GPU and a verdict of its own.
        for start, end in zip([0, *starts[1:]], [*starts[1:], None], strict=True):
            line = text[start:end]
            # A later request for the same GPU replaces this one.
            request = re.search(rf"Xid \([^)]{{1,64}}\): {RECOVERY_CHANGED}\b", line)
            if not (request and end and request[0] in text[end:]):
                yield from errors_in(line, xids_in(line), with_xid=with_xid)
    else:
        for code in codes:
            yield ReportedError(text, with_xid, code, recovery_in(text, code) or "")


def by_name(fault: str, reason: str, message: str) -> Iterator[ReportedError]:
    codes = xids_in(f"{reason}\n{message}")
    return errors_in(message or reason, codes, with_xid=fault, without=fault)


def by_xid(fault: str, reason: str, message: str) -> Iterator[ReportedError]:
    # The driver logs no Xid for a GPU that was gone before it loaded.
    without = DEVICE_LOST if "fallen off the bus" in message else fault
    return errors_in(message or reason, xids_in(f"{reason}\n{message}"), without=without)
