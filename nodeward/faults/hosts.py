"""The faults of a server's other parts: its kernel, disks, memory, fans, power and network."""

from collections.abc import Iterable
from dataclasses import replace

from nodeward.faults.host_symptoms import REPEATS_WITHIN, Change, Excuse, HostSymptom
from nodeward.faults.types import FaultType
from nodeward.model.fields import MINUTE
from nodeward.model.runbooks import HEAL, ISOLATE, Runbook

INTERRUPTS = "node_interrupts_total"
KERNEL_FAULT, RDMA_LINK_DOWN = "NodeKernelFault", "RDMALinkDown"
_DEVICE, _SENSOR, _CHIP = ("device",), ("id", "name"), ("chip", "sensor")

# Hung tasks are left out: a slow file server causes them on every node at once.
_LOCKUPS = HostSymptom(
    "problem_counter",
    ("reason",),
    Change.REPEATS,
    "the kernel keeps reporting {reason}",
    where={"reason": ".*[Ll]ock[Uu]p.*|KernelOops"},
)

# The kubelet's directory may be anywhere, and so may a storage driver's.
PODS_MOUNTS = (
    ".*/(kubelet/(pods|plugins)|containerd|containers|docker)/.+"
    "|.*/(pods/[^/]+/volume[^/]*|plugins/[^/]*([.]|csi)[^/]*)/.+"
    "|.*pvc-[0-9a-f]{8}-.*"
)
# Where the kubelet has a storage driver mount a volume.
DRIVERS_MOUNTS = ".*/(pods/[^/]+/volumes/kubernetes[.]io~csi|plugins/kubernetes[.]io)/.+"
READ_ONLY = HostSymptom(
    "node_filesystem_readonly",
    ("device", "mountpoint"),
    Change.TURNS_BAD,
    "{mountpoint} on {device} was writable, and is read-only",
    where={"fstype": "ext[234]|xfs|btrfs|f2fs"},
    # Pods' volumes, and what an update makes writable for a while.
    but={
        "mountpoint": f"{PODS_MOUNTS}|/(boot|media|nix/store|run|snap|sysroot|usr)(/.*)?",
        # A storage driver may mount its network disks anywhere.
        "device": "/dev/(rbd|nbd|drbd|longhorn/|pxd/).*",
    },
    # An error stops writes through every mount of the device.
    excuse=Excuse("node_filesystem_readonly", _DEVICE, (0, 0)),
    memory="nodeward:filesystem:writable",
)

# This bit alone says that an NVMe disk is warm, and it fails SMART's verdict too.
_ONLY_WARM = Excuse("smartctl_device_critical_warning", _DEVICE, (2, 2))
_DISKS = (
    HostSymptom(
        "smartctl_device_critical_warning",
        _DEVICE,
        Change.IS_BAD,
        "the NVMe disk {device} has a critical warning",
        bad=(1, 63),
        excuse=_ONLY_WARM,
    ),
    HostSymptom(
        "smartctl_device_smart_status",
        _DEVICE,
        Change.TURNS_BAD,
        "the disk {device} fails its SMART check",
        good=(1, 1),
        bad=(0, 0),
        excuse=_ONLY_WARM,
        memory="nodeward:disk:passed",
    ),
    HostSymptom(
        "node_md_disks",
        _DEVICE,
        Change.IS_BAD,
        "the RAID array {device} has a failed disk",
        bad=(1, 1000),
        where={"state": "failed"},
    ),
    HostSymptom(
        "node_md_disks",
        _DEVICE,
        Change.TURNS_BAD,
        "the RAID array {device} lacks a disk",
        bad=(-1000, -1),
        where={"state": "active"},
        minus="node_md_disks_required",
        excuse=Excuse("node_md_state", _DEVICE, (1, 1), {"state": "recovering|resync"}),
        memory="nodeward:raid:complete",
    ),
)

_MEMORY = (
    HostSymptom(
        "node_edac_uncorrectable_errors_total",
        ("controller",),
        Change.GROWS,
        "memory controller {controller} had an uncorrectable error",
        memory="nodeward:memory:uncorrectable_errors",
    ),
    HostSymptom(
        "node_edac_correctable_errors_total",
        ("controller",),
        Change.KEEPS_RISING,
        "memory controller {controller} keeps correcting errors",
        threshold="memory_corrections_per_minute",
    ),
    HostSymptom(
        INTERRUPTS,
        (),
        Change.GROWS,
        "a processor had a machine check",
        where={"type": "MCE"},
        memory="nodeward:memory:machine_checks",
    ),
)


def _ipmi(metric: str, part: str, memory: str, **where: str) -> HostSymptom:
    """A state is 0 if nominal, 1 for a warning and 2 if critical."""
    words = f"the BMC calls the {part} sensor {{name}} critical"
    return HostSymptom(
        metric, _SENSOR, Change.TURNS_BAD, words, (0, 1), (2, 2), where=where, memory=memory
    )


_FANS = (
    _ipmi("ipmi_fan_speed_state", "fan", "nodeward:fan_speed:nominal"),
    _ipmi("ipmi_sensor_state", "fan", "nodeward:fan_sensor:nominal", type="Fan"),
    HostSymptom(
        "node_hwmon_fan_rpm",
        _CHIP,
        Change.TURNS_BAD,
        "{sensor} of {chip} has stopped",
        good=(100, 60_000),
        bad=(0, 0),
        # The chip has switched a fan off, as an idle graphics card does.
        excuse=Excuse("node_hwmon_pwm", ("chip",), (0, 0)),
        memory="nodeward:fan:turning",
    ),
)
_POWER_SUPPLIES = (
    _ipmi("ipmi_sensor_state", "power", "nodeward:power_supply:nominal", type="Power Supply"),
    HostSymptom(
        "node_hwmon_in_volts",
        _CHIP,
        Change.TURNS_BAD,
        "the power supply {chip} has lost its input",
        # Nothing else in a server has mains voltage.
        good=(85, 420),
        bad=(0, 40),
        memory="nodeward:power_supply:fed",
    ),
)

PORT, _PORT_WORDS = ("device", "port"), "port {port} of {device}"
PORT_STATE = HostSymptom(
    "node_infiniband_state_id",
    PORT,
    Change.TURNS_BAD,
    f"{_PORT_WORDS} was active, and is down",
    good=(4, 4),
    bad=(1, 1),
    memory="nodeward:rdma_port:active",
    total="nodeward:node_rdma:active_ports",
)
PORT_GONE = f"{_PORT_WORDS} was active, and its device is gone"
# The rules record the ports that a pod may have taken.
PORT_LENT = "nodeward:rdma_port:lent"
PORT_RATE = HostSymptom(
    "node_infiniband_rate_bytes_per_second",
    PORT,
    Change.FALLS,
    f"{_PORT_WORDS} is slower than it was",
    possible=(10**8, 10**12),
    # A port that is not active reports a made-up rate.
    excuse=Excuse(PORT_STATE.metric, PORT, (0, 3)),
    memory="nodeward:rdma_port:rate",
    total="nodeward:node_rdma:rate",
)
_FLAPS = HostSymptom(
    "node_infiniband_link_downed_total", PORT, Change.REPEATS, f"{_PORT_WORDS} keeps going down"
)
# Discards and waits are left out, since congestion causes them.
_PORT_ERRORS = tuple(
    HostSymptom(
        f"node_infiniband_{counter}_total",
        PORT,
        Change.KEEPS_RISING,
        f"{_PORT_WORDS} keeps counting {errors}",
        threshold="rdma_errors_per_minute",
    )
    for counter, errors in (
        ("symbol_error", "symbol errors"),
        ("port_errors_received", "damaged packets"),
        ("link_error_recovery", "link recoveries"),
        ("local_link_integrity_errors", "link integrity errors"),
    )
)

SYMPTOMS: dict[str, tuple[HostSymptom, ...]] = {
    KERNEL_FAULT: (_LOCKUPS,),
    "NodeFilesystemReadOnly": (READ_ONLY,),
    "NodeDiskFailing": _DISKS,
    "NodeMemoryError": _MEMORY,
    "NodeFanFailure": _FANS,
    "NodePowerSupplyFailure": _POWER_SUPPLIES,
    RDMA_LINK_DOWN: (PORT_STATE,),
    "RDMALinkFlapping": (_FLAPS,),
    "RDMALinkDegraded": (PORT_RATE, *_PORT_ERRORS),
}


def alerts_outlast(faults: Iterable[str]) -> float:
    """How long the alerts for these faults may go on firing after a repair."""
    symptoms = (symptom for fault in faults for symptom in SYMPTOMS.get(fault, ()))
    return REPEATS_WITHIN if any(s.change is Change.REPEATS for s in symptoms) else 0.0


def _fault(name: str, meaning: str, runbook: Runbook, minutes: int, turn_on: str) -> FaultType:
    # Most boards report a voltage, and few that of a power supply.
    metrics = (s.metric for s in SYMPTOMS.get(name, ()) if s.metric != "node_hwmon_in_volts")
    needs = tuple(dict.fromkeys(metrics))
    return FaultType(name, meaning, runbook, minutes * MINUTE, needs=needs, turn_on=turn_on)


_DETECTOR = "Run node-problem-detector."
_NODE_EXPORTER = "Scrape node_exporter."
_BOTH = "Scrape node_exporter, and run node-problem-detector for the errors of ext4."
_SMART = "Scrape smartctl_exporter."
_EDAC = "Load the kernel's EDAC driver, and scrape node_exporter."
_BMC = "Scrape ipmi_exporter, with a label that names the node."
_PORTS = "Scrape node_exporter with its infiniband collector."

HOST_FAULTS = (
    _fault(KERNEL_FAULT, "the kernel has locked up, or keeps crashing", HEAL, 5, _DETECTOR),
    _fault("NodeRuntimeFault", "the kubelet or the container runtime fails", HEAL, 10, _DETECTOR),
    # On many kernels, an ext4 error leaves the mount's flags as they were.
    replace(
        _fault("NodeFilesystemReadOnly", "a filesystem has turned read-only", HEAL, 5, _BOTH),
        needs_condition=True,
    ),
    _fault("NodeDiskFailing", "a disk is failing", ISOLATE, 10, _SMART),
    _fault("NodeMemoryError", "the server's memory is failing", ISOLATE, 1, _EDAC),
    _fault("NodeFanFailure", "a fan has failed", ISOLATE, 10, _BMC),
    _fault("NodePowerSupplyFailure", "a power supply has failed", ISOLATE, 10, _BMC),
    # A reboot resets the card and trains the link again. A link that flaps does that by itself.
    _fault(RDMA_LINK_DOWN, "an InfiniBand or RoCE port went down", HEAL, 5, _PORTS),
    _fault("RDMALinkFlapping", "an InfiniBand or RoCE port keeps going down", ISOLATE, 1, _PORTS),
    _fault("RDMALinkDegraded", "an InfiniBand or RoCE link is slow or lossy", HEAL, 10, _PORTS),
)
