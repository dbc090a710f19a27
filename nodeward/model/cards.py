"""One physical GPU, under each of the names that it goes by."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Card:
    uuid: str
    # Its PCI address, and its number in `nvidia-smi`, where those are known.
    address: str = ""
    index: str = ""
    model: str = ""
    # Its place in DRA's ResourceSlices.
    pool: str = ""
    device: str = ""

    def is_named(self, name: str) -> bool:
        """Alerts give a UUID or an index, and the kernel log gives a PCI address."""
        if ":" in name:
            return _short(name) == _short(self.address)
        return bool(name) and name.lower() in (self.uuid.lower(), self.index)


def _short(address: str) -> str:
    """The domain has four digits or eight, and the kernel leaves out the function."""
    return address.lower().partition(".")[0].lstrip("0")
