"""A simulated GPU server: what its kubelet reports, and what its exporters serve."""

import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime

from nodeward.adapters.schedulers.kubernetes.api import Json
from nodeward.faults import amd
from nodeward.faults.catalog import (
    ALLOCATABLE_LOW,
    CATALOGUE,
    CHECK_FAILED,
    FAULTS,
    FEWER_THAN_PEERS,
    FLAPPING,
    MONITOR_BROKEN,
    NOT_READY,
)
from nodeward.lab import node_exporter
from nodeward.lab.exporter import AMD_FAULTS, MODEL, Exporter
from nodeward.model.nodes import GPU

_RUNTIME_FAULT, _RUNTIME_CONDITION = "NodeRuntimeFault", "ContainerRuntimeUnhealthy"
_OF_ANY_NODE = (
    *node_exporter.READINGS,
    CHECK_FAILED,
    _RUNTIME_FAULT,
    NOT_READY,
    FLAPPING,
    ALLOCATABLE_LOW,
    MONITOR_BROKEN,
)
INJECTABLE = (*FAULTS, FEWER_THAN_PEERS, *_OF_ANY_NODE)


def _new_id() -> str:
    return str(uuid.uuid4())


def _stamp(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


@dataclass
class Machine:
    name: str
    labels: dict[str, str] = field(default_factory=dict)
    gpus: int = 8
    # How long a reboot takes. At 0 the node is never seen NotReady.
    down_for: float = 1.0
    ignores_reboots: bool = False
    exporting: bool = True
    up: bool = True
    boot_id: str = field(default_factory=_new_id)
    changed_at: float = field(default_factory=time.time)
    # Each fault with the time it began, and those that no reboot cures.
    faults: dict[str, float] = field(default_factory=dict)
    incurable: set[str] = field(default_factory=set)
    needs_cold_start: set[str] = field(default_factory=set)
    # What was done to it, as the API server showed at the time.
    reboots: list[float] = field(default_factory=list)
    power_cycles: list[float] = field(default_factory=list)
    cordons: list[float] = field(default_factory=list)
    uncordons: list[float] = field(default_factory=list)
    exporter: Exporter = field(default_factory=Exporter)
    # What monitors have written, by type. A boot clears each but those that are `incurable`.
    conditions: dict[str, Json] = field(default_factory=dict)
    # These replace the plain count of GPUs, or add to it.
    resources: dict[str, int] = field(default_factory=dict)
    # Where the API server can fetch its pods' logs, if anywhere.
    kubelet_port: int = 0

    @property
    def cordoned(self) -> bool:
        return len(self.cordons) > len(self.uncordons)

    @property
    def injectable(self) -> tuple[str, ...]:
        return (*AMD_FAULTS, *_OF_ANY_NODE) if self.exporter.amd else INJECTABLE

    @property
    def usable_gpus(self) -> int:
        missing = self.faults.keys() & {"GPUDeviceLost", ALLOCATABLE_LOW}
        return self._cards - bool(missing) if self.up else 0

    @property
    def _cards(self) -> int:
        """Those that the driver found when the machine started."""
        return self.gpus - (FEWER_THAN_PEERS in self.faults)

    def break_gpu(self, fault: str, *, incurable: bool = False) -> None:
        """A GPU's fault is that of GPU 0. Any other type that is `injectable` works too."""
        self.faults.setdefault(fault, time.time())
        if incurable or CATALOGUE[fault].runbook.fatal or fault == FEWER_THAN_PEERS:
            self.incurable.add(fault)
        self._tell_the_kubelet()

    def flap(self, *, failing: bool) -> None:
        self.set_condition(_RUNTIME_CONDITION, str(failing), "ContainerdUnhealthy" * failing)

    def repair(self) -> None:
        self.faults.clear()
        self.incurable.clear()

    def boot(self) -> None:
        self.up, self.boot_id, self.changed_at = True, _new_id(), time.time()
        self.faults = dict.fromkeys(self.incurable, time.time())
        for kind in self.conditions.keys() - self.incurable:
            self.set_condition(kind, "True" if kind.endswith("Ready") else "False")
        self._tell_the_kubelet()

    def _tell_the_kubelet(self) -> None:
        if _RUNTIME_FAULT in self.faults:
            self.set_condition(_RUNTIME_CONDITION, "True", "ContainerdUnhealthy")
        if NOT_READY in self.faults and self.up:
            self.up, self.changed_at = False, time.time()

    def set_condition(self, kind: str, status: str, reason: str = "", message: str = "") -> None:
        said = {"type": kind, "status": status, "reason": reason, "message": message}
        self.conditions[kind] = {**said, "lastTransitionTime": _stamp(time.time())}

    def node(self) -> Json:
        nvidias = {
            "nvidia.com/gpu.present": "true",
            "nvidia.com/gpu.count": str(self._cards),
            "nvidia.com/gpu.product": MODEL.replace(" ", "-"),
        }
        amds = {
            "amd.com/gpu.device-id": "74a1",
            "amd.com/gpu.product-name": "AMD_Instinct_MI300X_OAM",
            "beta.amd.com/gpu.device-id.74a1": str(self._cards),
        }
        vendors = amds if self.exporter.amd else nvidias
        labels = {"kubernetes.io/hostname": self.name, **vendors, **self.labels}
        return {"metadata": {"name": self.name, "labels": labels}, "status": self.status()}

    def status(self) -> Json:
        resource = amd.RESOURCE if self.exporter.amd else GPU
        room = {"cpu": "128", "memory": "1Ti", "pods": "250", resource: str(self.usable_gpus)}
        room |= {name: str(count) for name, count in self.resources.items()}
        ready = {
            "type": "Ready",
            "status": "Unknown" if NOT_READY in self.faults else str(self.up),
            "lastTransitionTime": _stamp(self.changed_at),
        }
        status: Json = {
            "capacity": room,
            "allocatable": room,
            "nodeInfo": {"bootID": self.boot_id},
            "conditions": [ready, *self.conditions.values()],
        }
        if self.kubelet_port:
            status["addresses"] = [{"type": "InternalIP", "address": "127.0.0.1"}]
            status["daemonEndpoints"] = {"kubeletEndpoint": {"Port": self.kubelet_port}}
        return status

    def metrics(self) -> Iterator[str]:
        exporting = self.up and self.exporting and MONITOR_BROKEN not in self.faults
        gpus = self._cards if exporting else 0
        yield from self.exporter.scrape(self.name, gpus, self.boot_id, self.faults)
        if self.up:
            yield from node_exporter.scrape(self.name, self.faults)
        if self.up and "GPUUnresponsive" in self.faults:
            # What kube-state-metrics shows once the device plugin has found a GPU unhealthy.
            vendor = "amd" if self.exporter.amd else "nvidia"
            labels = f'node="{self.name}",resource="{vendor}_com_gpu"'
            yield f"kube_node_status_capacity{{{labels}}} {self._cards}\n"
            yield f"kube_node_status_allocatable{{{labels}}} {self._cards - 1}\n"
