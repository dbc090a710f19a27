"""Symptoms that are more than one reading against one limit."""

from dataclasses import dataclass

from nodeward.faults.types import Symptom, Test

# A value outside its range is a failed read, such as 511 °C or DCGM's mark for "no value".
DEGREES, FLAG, BIT_MASK, LARGE_COUNT = (1, 150), (0, 1), (0, 0xFFFF), (0, 10**14)


@dataclass(frozen=True)
class Fallback(Symptom):
    """It counts only on a GPU that has none of the `better` readings."""

    better: tuple[str, ...] = ()


class BitErrorRate(Symptom):
    """NVML packs the rate m * 10^-e as m * 256 + e. The limit is on -e."""


class LostLanes(Symptom):
    """The limit is on how much narrower a link is than it has been."""


@dataclass(frozen=True)
class States(Symptom):
    """The reading names a state, and each of these is a fault."""

    bad: tuple[int, ...] = ()


def states(metrics: tuple[str, ...], *bad: int) -> Symptom:
    return States(metrics, Test.EQUALS, bad[0], (-2, 15), bad=bad)
