"""Configurable thresholds, shared by the alert rules and verification."""

from pydantic import Field

from nodeward.model.fields import DAY, HOUR, MINUTE, Duration, Section


class Thresholds(Section):
    """A reading shows its fault when it is above the number."""

    temperature: int = Field(default=90, ge=1)
    """A GPU above this many °C has `GPUTempError`. The right limit differs by model."""
    single_bit_errors: int = Field(default=20_000_000, ge=0)
    """More corrected memory errors since the driver loaded are `GPUHighSingleBitEccError`."""
    pcie_replays_per_minute: int = Field(default=31, ge=0)
    """A higher rate of PCIe replays is `GPUPCIeError`."""
    nvlink_replays_per_minute: int = Field(default=30, ge=0)
    """A higher rate of NVLink replay errors is `GPUNvlinkError`."""
    nvlink_recoveries_per_minute: int = Field(default=1, ge=0)
    """A higher rate of NVLink recovery errors is `GPUNvlinkError`."""
    rdma_errors_per_minute: int = Field(default=10, ge=0)
    """A higher rate of one kind of error on an InfiniBand or RoCE port is `RDMALinkDegraded`."""
    memory_corrections_per_minute: int = Field(default=100, ge=0)
    """A higher rate of corrected errors in the server's own memory is `NodeMemoryError`."""
    rate_window: Duration = Field(default=3 * MINUTE, ge=MINUTE, le=HOUR)
    """What those rates are averaged over. It must hold three scrapes, since a counter has to rise
    twice in it."""
    confirm_for: Duration = Field(default=90, ge=0, le=HOUR)
    """How long a reading must show its fault before the alert fires. Keep it above one scrape, so
    that a single sample fires nothing. An Xid fires at once."""
    exporter_silent_for: Duration = Field(default=5 * MINUTE, ge=1, le=HOUR / 2)
    """A node with no GPU readings for this long has `GPUMonitorBroken`. Let it outlast a reboot."""
    forget_after: Duration = Field(default=DAY, ge=HOUR)
    """How long the alert rules remember that a port, a fan or another part once worked, and a
    GPU's old Xids."""
    accept_loss_after: Duration | None = Field(default=None, ge=HOUR)
    """After this long, a node's lower count of GPUs is its normal one. Left out, it never is."""


DEFAULT_THRESHOLDS = Thresholds()
