"""What a monitor's reader gives, and the readers that several monitors share."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class ReportedError:
    """One error as the monitor reported it."""

    text: str
    fault: str = ""
    xid: int | None = None
    # What the driver or the monitor asks for.
    recovery: str = ""
    # The disk that it names, if that may hold a pod's volume.
    disk: str = ""


RESET, REBOOT = "reset", "reboot"

# It is given the fault that the type's name means, the reason and the message.
Reader = Callable[[str, str, str], Iterator[ReportedError]]


@dataclass(frozen=True, slots=True)
class ConditionType:
    """`fault` is what the name alone means."""

    source: str
    read: Reader
    fault: str = ""
    bad_when: str = "True"
    # Whether the status Unknown means that nobody watches the GPUs.
    watches_gpus: bool = True


def any_message(fault: str, reason: str, message: str) -> Iterator[ReportedError]:
    yield ReportedError(message or reason, fault)


def plain(source: str, fault: str = "", read: Reader = any_message) -> ConditionType:
    """A type that says nothing while it is Unknown."""
    return ConditionType(source, read, fault, watches_gpus=False)


def is_miscount(text: str) -> bool:
    """Zero GPUs means a missing driver, and extra GPUs are not a loss. A reboot fixes neither."""
    if counts := re.search(r"detected (\d{1,4}) GPUs but (\d{1,4}) ", text):
        found, expected = counts.groups()
    elif counts := re.search(r"(\d{1,4}) [A-Za-z ]{0,40}but (?:only|found) (\d{1,4})", text):
        expected, found = counts.groups()
    else:
        return False
    return not 0 < int(found) < int(expected)
