"""The faults of a server's other parts: its kernel, disks, memory, fans, power and network."""

from nodeward.faults.types import FaultType
from nodeward.model.fields import MINUTE
from nodeward.model.runbooks import HEAL, ISOLATE

KERNEL_FAULT, RDMA_LINK_DOWN = "NodeKernelFault", "RDMALinkDown"

HOST_FAULTS = (
    FaultType(KERNEL_FAULT, "the kernel has locked up, or keeps crashing", HEAL, 5 * MINUTE),
    FaultType("NodeRuntimeFault", "the kubelet or the container runtime fails", HEAL, 10 * MINUTE),
    FaultType("NodeFilesystemReadOnly", "a filesystem has turned read-only", HEAL, 5 * MINUTE),
    FaultType("NodeDiskFailing", "a disk is failing", ISOLATE, 10 * MINUTE),
    FaultType("NodeMemoryError", "the server's memory is failing", ISOLATE, MINUTE),
    FaultType("NodeFanFailure", "a fan has failed", ISOLATE, 10 * MINUTE),
    FaultType("NodePowerSupplyFailure", "a power supply has failed", ISOLATE, 10 * MINUTE),
    FaultType(RDMA_LINK_DOWN, "an InfiniBand or RoCE port went down", HEAL, 5 * MINUTE),
    FaultType("RDMALinkFlapping", "an InfiniBand or RoCE port keeps going down", ISOLATE, MINUTE),
    FaultType("RDMALinkDegraded", "an InfiniBand or RoCE link is slow or lossy", HEAL, 10 * MINUTE),
)
