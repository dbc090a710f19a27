"""The figures that a check prints, and how they compare with those of other nodes."""

import re
from collections.abc import Iterable, Mapping, Sequence
from statistics import median_low

from nodeward.model.wording import listing

Figures = dict[str, float]

FEWEST_PEERS = 4
_MOST_FIGURES, _LARGEST = 80, 1e18
_LINE = re.compile(
    r"^nodeward-figure +([A-Za-z][\w.-]{0,39}) +([\d.eE+-]{1,30})(?: +gpu=(\d{1,2}))? *\r?$",
    re.MULTILINE | re.ASCII,
)


def printed_in(output: str) -> Figures:
    """Reads each line `nodeward-figure NAME VALUE [gpu=INDEX]`."""
    return collect(line.groups("") for line in _LINE.finditer(output))


def collect(found: Iterable[Sequence[str]]) -> Figures:
    """Each is a name, a value, and a GPU's index or nothing. The last of a name counts."""
    figures: Figures = {}
    for name, text, gpu in found:
        try:
            value = float(text)
        except ValueError:
            continue
        key = f"{name}/{int(gpu)}" if gpu else name
        if _is_possible(value) and (key in figures or len(figures) < _MOST_FIGURES):
            figures[key] = value
    return figures


def far_below(figures: Figures, peers: Sequence[Mapping[str, float]], percent: int) -> str:
    """What is under `percent` of the peers' median, in words, or nothing.

    A GPU is compared with those in the same place, since not every slot of a server is as fast.
    """
    slow = []
    for key, value in figures.items():
        others = [peer[key] for peer in peers if key in peer and _is_possible(peer[key])]
        if len(others) >= FEWEST_PEERS and 100 * value < percent * (usual := median_low(others)):
            slow.append(f"{named(key)} is {value:g}, against {usual:g} on {len(others)} peers")
    return listing(slow, most=3, separator="; ")


def named(key: str) -> str:
    name, _, gpu = key.partition("/")
    return f"{name} of GPU {gpu}" if gpu else name


def _is_possible(value: float) -> bool:
    return 0 <= value < _LARGEST
