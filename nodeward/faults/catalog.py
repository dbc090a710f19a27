"""The catalogue of fault types, put together from those of each part."""

from collections.abc import Collection

from nodeward.faults.gpus import GPU_FAULTS, HEALED_BY_DEFAULT
from nodeward.faults.hosts import HOST_FAULTS
from nodeward.faults.types import FaultType
from nodeward.model.fields import MINUTE
from nodeward.model.runbooks import CORDON_ONLY, HEAL, ISOLATE, RESTART_PLUGIN
from nodeward.model.wording import did_you_mean

ALLOCATABLE_LOW, MONITOR_BROKEN = "GPUAllocatableLow", "GPUMonitorBroken"
NOT_READY, FLAPPING = "NodeNotReady", "FaultFlapping"
FEWER_THAN_PEERS, CHECK_FAILED = "GPUFewerThanPeers", "CheckFailed"

# No reading of one part decides these.
_OTHERS = (
    FaultType(NOT_READY, "the node is not Ready", HEAL, 10 * MINUTE),
    FaultType(
        ALLOCATABLE_LOW, "the node offers fewer GPUs than it has", RESTART_PLUGIN, 10 * MINUTE
    ),
    # The node may have been built so, which is no ground for an eviction or a reboot.
    FaultType(
        FEWER_THAN_PEERS, "the node has one GPU fewer than a full server", CORDON_ONLY, 5 * MINUTE
    ),
    FaultType(FLAPPING, "a short fault keeps coming back", ISOLATE, 0),
    FaultType(CHECK_FAILED, "a test of the node has failed", ISOLATE, 0),
    FaultType(
        MONITOR_BROKEN, "the node's GPU readings have stopped", ISOLATE, MINUTE, only_reported=True
    ),
)

# These are verified from GPU readings.
FAULTS = {fault.name: fault for fault in GPU_FAULTS}
DEFAULT_FAULTS = {fault.name: fault for fault in HEALED_BY_DEFAULT}
CATALOGUE = FAULTS | {fault.name: fault for fault in (*HOST_FAULTS, *_OTHERS)}


def known_fault(name: str, known: Collection[str] = FAULTS) -> str:
    if name not in known:
        raise ValueError(
            f'"{name}" is not a fault type{did_you_mean(name, known)}. Allowed: {", ".join(known)}'
        )
    return name
