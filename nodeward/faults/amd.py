"""AMD's GPUs: how a node shows that it has them, and their readings for each fault type."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from nodeward.faults.symptoms import DEGREES, LARGE_COUNT, Fallback
from nodeward.faults.types import Symptom, Test
from nodeward.model.nodes import Node

EXPORTER = "AMD's device-metrics-exporter"
RESOURCE = "amd.com/gpu"


def _fields(*names: str) -> tuple[str, ...]:
    """The exporter adds no prefix by default, and `amd_` with its example config."""
    return tuple(prefix + name for name in names for prefix in ("", "amd_"))


# The MI300 and later have only the first, and the MI200 only the second.
_JUNCTION, _EDGE = _fields("gpu_junction_temperature"), _fields("gpu_edge_temperature")
TEMPERATURE = (*_JUNCTION, *_EDGE)
# A card's first partition has its sensors. The others are no cards.
PARTITION, WHOLE_CARD = "gpu_partition_id", ("", "0", "NA")

SYMPTOMS = {
    "GPUNvlinkError": (
        Symptom(_fields("gpu_ecc_uncorrect_xgmi_wafl"), Test.ABOVE, 0),
        Symptom(
            _fields("gpu_ecc_correct_xgmi_wafl"),
            Test.RISES_PER_MINUTE,
            "nvlink_replays_per_minute",
        ),
    ),
    "GPUPCIeError": (
        Symptom(_fields("pcie_replay_count"), Test.RISES_PER_MINUTE, "pcie_replays_per_minute"),
    ),
    "GPUDoubleBitEccError": (Symptom(_fields("gpu_ecc_uncorrect_total"), Test.ABOVE, 0),),
    "GPUHighSingleBitEccError": (
        Symptom(_fields("gpu_ecc_correct_total"), Test.ABOVE, "single_bit_errors", LARGE_COUNT),
    ),
    "GPUTempError": (
        Symptom(_EDGE, Test.ABOVE, "temperature", DEGREES),
        # The chip's hottest spot. A Radeon, which has both sensors, may run hotter than this.
        Fallback(_JUNCTION, Test.ABOVE, 100, DEGREES, better=_EDGE),
    ),
}


def is_reading(metric: str) -> bool:
    return metric.startswith(("amd_", "gpu_", "pcie_"))


def is_labelled(labels: Mapping[str, str]) -> bool:
    """A server's own graphics chip may be AMD's too, so NVIDIA's labels come first."""
    return "nvidia.com/gpu.count" not in labels and any(
        key.startswith((f"{RESOURCE}.", f"beta.{RESOURCE}.")) for key in labels
    )


def has_amd_gpus(node: Node) -> bool:
    if resources := node.whole_gpus.resources:
        return all(name.startswith("amd.com/") for name in resources)
    return is_labelled(node.labels)


def is_uncounted_amd(labels: Mapping[str, str], patterns: Sequence[str]) -> bool:
    """A `gpuResources` that leaves out AMD's makes a healthy node seem to offer nothing."""
    return not counts_amd(patterns) and is_labelled(labels)


def counts_amd(patterns: Sequence[str]) -> bool:
    return any(p.startswith("amd.com/") or fnmatchcase(RESOURCE, p) for p in patterns)
