"""The GPUs that an incident's alerts name, and how one GPU is recognised in another node."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

_UUID = re.compile(r"gpu-([0-9a-f-]{8,40})|([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})")
# The alert rules call an AMD GPU `host/serial`.
_SERIAL = re.compile(r"(?:.*/)?((?=(?:\D*\d){5})[0-9a-z-]{6,40})")


def gpu_id(name: str) -> str:
    """A UUID or a serial number in one spelling. Empty for an index, a PCI address or `N/A`."""
    plain = name.strip().lower()
    found = _UUID.fullmatch(plain) or _SERIAL.fullmatch(plain)
    # A MIG instance is no card, and a card that cannot be read gives all zeros or all ones.
    if not found or plain.startswith("mig-"):
        return ""
    identity = found[found.lastindex or 0]
    return identity if identity.strip("0-") and identity.strip("f-") else ""


@dataclass(slots=True)
class Suspect:
    """One GPU in one incident."""

    # Its UUID, or else what the alert called it.
    name: str
    serial: str = ""
    # Its PCI address and model.
    hardware: str = ""
    faults: list[str] = field(default_factory=list)
    xids: list[str] = field(default_factory=list)
    # The incident counts against this GPU, wherever it goes.
    strike: bool = False

    @property
    def ids(self) -> set[str]:
        return {gpu_id(self.name), gpu_id(self.serial)} - {""}

    @property
    def label(self) -> str:
        return self.serial if gpu_id(self.serial) and not gpu_id(self.name) else self.name


@dataclass(frozen=True, slots=True)
class Strike:
    """An earlier incident that counts against a GPU."""

    ids: list[str]
    cluster: str
    node: str
    at: float
    faults: list[str]
    xids: list[str]


def singled_out(suspects: Sequence[Suspect], faults: Collection[str]) -> list[Suspect]:
    """Those that alone have one of `faults`. A fault of several GPUs at once is their node's."""

    def is_alone(suspect: Suspect, fault: str) -> bool:
        # The kernel names by its PCI address the same GPU that an exporter names by its UUID.
        named = [bool(other.ids) for other in suspects if fault in other.faults]
        return (
            named.count(True) <= 1 and named.count(False) <= 1 and bool(suspect.ids) == any(named)
        )

    return [s for s in suspects if any(f in faults and is_alone(s, f) for f in s.faults)]
