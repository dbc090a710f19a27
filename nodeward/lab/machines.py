"""A simulated GPU server: what its kubelet reports, and what its dcgm-exporter serves."""

import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime

from nodeward.adapters.schedulers.kubernetes.api import Json
from nodeward.policies.faults import FAULTS
from nodeward.policies.nodes import GPU

MODEL = "NVIDIA H100 80GB HBM3"

_HEALTHY = {
    "GPU_TEMP": 48,
    "POWER_USAGE": 412,
    "XID_ERRORS": 0,
    "CLOCKS_EVENT_REASONS": 0,
    "ECC_DBE_VOL_TOTAL": 0,
    "ECC_SBE_VOL_TOTAL": 0,
    "INFOROM_CONFIG_VALID": 1,
    "NVLINK_RECOVERY_ERROR_COUNT_TOTAL": 0,
    "PCIE_REPLAY_COUNTER": 0,
    "ROW_REMAP_FAILURE": 0,
    "ROW_REMAP_PENDING": 0,
}
# Written apart from the catalogue, so that a mistake there makes a test fail.
_BROKEN: dict[str, dict[str, int]] = {
    "GPUDeviceLost": {"XID_ERRORS": 79},
    "GPUPendingRetiredPages": {"ROW_REMAP_PENDING": 1},
    "GPUXIDWarningError": {"XID_ERRORS": 119},
    "GPUDoubleBitEccError": {"ECC_DBE_VOL_TOTAL": 2},
    "GPUHighSingleBitEccError": {"ECC_SBE_VOL_TOTAL": 60_000_000},
    "GPUInfoROMCorrupted": {"INFOROM_CONFIG_VALID": 0},
    "GPUPowerError": {"CLOCKS_EVENT_REASONS": 128 + 8},
    "GPURemappingRowsError": {"ROW_REMAP_FAILURE": 1},
    "GPUTempError": {"GPU_TEMP": 96},
    "GPUXIDFatalError": {"XID_ERRORS": 143},
}
_CLIMBING = {
    "GPUNvlinkError": "NVLINK_RECOVERY_ERROR_COUNT_TOTAL",
    "GPUPCIeError": "PCIE_REPLAY_COUNTER",
}
_ERRORS_PER_SECOND = 500


def _new_id() -> str:
    return str(uuid.uuid4())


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
    # Each fault of GPU 0 with the time it began, and those that no reboot cures.
    faults: dict[str, float] = field(default_factory=dict)
    incurable: set[str] = field(default_factory=set)
    needs_cold_start: set[str] = field(default_factory=set)
    # What was done to it, as the API server showed at the time.
    reboots: list[float] = field(default_factory=list)
    power_cycles: list[float] = field(default_factory=list)
    cordons: list[float] = field(default_factory=list)
    uncordons: list[float] = field(default_factory=list)

    @property
    def cordoned(self) -> bool:
        return len(self.cordons) > len(self.uncordons)

    @property
    def usable_gpus(self) -> int:
        return self.gpus - ("GPUDeviceLost" in self.faults) if self.up else 0

    def break_gpu(self, fault: str, *, incurable: bool = False) -> None:
        self.faults.setdefault(fault, time.time())
        if incurable or FAULTS[fault].runbook.fatal:
            self.incurable.add(fault)

    def repair(self) -> None:
        self.faults.clear()
        self.incurable.clear()

    def boot(self) -> None:
        self.up, self.boot_id, self.changed_at = True, _new_id(), time.time()
        self.faults = dict.fromkeys(self.incurable, time.time())

    def node(self) -> Json:
        labels = {
            "kubernetes.io/hostname": self.name,
            "nvidia.com/gpu.present": "true",
            "nvidia.com/gpu.count": str(self.gpus),
            "nvidia.com/gpu.product": MODEL.replace(" ", "-"),
            **self.labels,
        }
        return {"metadata": {"name": self.name, "labels": labels}, "status": self.status()}

    def status(self) -> Json:
        room = {"cpu": "128", "memory": "1Ti", "pods": "250", GPU: str(self.usable_gpus)}
        since = datetime.fromtimestamp(self.changed_at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        return {
            "capacity": room,
            "allocatable": room,
            "nodeInfo": {"bootID": self.boot_id},
            "conditions": [{"type": "Ready", "status": str(self.up), "lastTransitionTime": since}],
        }

    def metrics(self) -> Iterator[str]:
        for index in range(self.gpus if self.up and self.exporting else 0):
            identity = uuid.uuid5(uuid.NAMESPACE_DNS, f"{self.name}/{index}")
            labels = (
                f'gpu="{index}",UUID="GPU-{identity}",modelName="{MODEL}",Hostname="{self.name}"'
            )
            for name, value in (self._readings() if index == 0 else _HEALTHY).items():
                code = f',err_code="{value}"' if name == "XID_ERRORS" else ""
                yield f"DCGM_FI_DEV_{name}{{{labels}{code}}} {value}\n"

    def _readings(self) -> dict[str, int]:
        if "GPUDeviceLost" in self.faults:
            return _BROKEN["GPUDeviceLost"]
        readings = dict(_HEALTHY)
        for fault, since in self.faults.items():
            if fault in _CLIMBING:
                readings[_CLIMBING[fault]] = int((time.time() - since) * _ERRORS_PER_SECOND)
            else:
                readings |= _BROKEN[fault]
        return readings
