"""Simulated GPU exporters. They do not use the catalogue, so tests catch mistakes there."""

import time
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

MODEL = "NVIDIA H100 80GB HBM3"
DRIVER = "570.172.08"

_HEALTHY: dict[str, float] = {
    "DEV_GPU_TEMP": 48,
    "DEV_XID_ERRORS": 0,
    "DEV_CLOCKS_EVENT_REASONS": 0,
    "DEV_ECC_DBE_VOL_TOTAL": 0,
    "DEV_ECC_SBE_VOL_TOTAL": 0,
    "DEV_INFOROM_CONFIG_VALID": 1,
    "DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL": 0,
    "DEV_PCIE_REPLAY_COUNTER": 0,
    "DEV_ROW_REMAP_FAILURE": 0,
    "DEV_ROW_REMAP_PENDING": 0,
    "DEV_GET_GPU_RECOVERY_ACTION": 0,
    "DEV_PCIE_LINK_WIDTH": 16,
    "DEV_FABRIC_MANAGER_STATUS": 3,
}
# No real GPU both retires pages and remaps rows. This one does, so that every panel has data.
_FOR_DASHBOARDS: dict[str, float] = {
    "DEV_GPU_UTIL": 97,
    "DEV_MEM_COPY_UTIL": 41,
    "DEV_ENC_UTIL": 0,
    "DEV_DEC_UTIL": 0,
    "DEV_FB_USED": 61_440,
    "DEV_FB_FREE": 19_640,
    "DEV_BAR1_USED": 4,
    "DEV_BAR1_TOTAL": 131_072,
    "DEV_MEMORY_TEMP": 55,
    "DEV_POWER_USAGE": 412,
    "DEV_SM_CLOCK": 1980,
    "DEV_MEM_CLOCK": 2619,
    "DEV_RETIRED_SBE": 0,
    "DEV_RETIRED_DBE": 0,
    "DEV_RETIRED_PENDING": 0,
    "DEV_CORRECTABLE_REMAPPED_ROWS": 1,
    "DEV_UNCORRECTABLE_REMAPPED_ROWS": 0,
    "DEV_POWER_VIOLATION": 3_000_000_000,
    "DEV_THERMAL_VIOLATION": 0,
    "DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL": 0,
    "PROF_GR_ENGINE_ACTIVE": 0.96,
    "PROF_SM_ACTIVE": 0.88,
    "PROF_PIPE_TENSOR_ACTIVE": 0.52,
    "PROF_DRAM_ACTIVE": 0.37,
    "PROF_PCIE_TX_BYTES": 210_000_000,
    "PROF_PCIE_RX_BYTES": 950_000_000,
}
_XIDS = {"GPUDeviceLost": 79, "GPUXIDWarningError": 119, "GPUXIDFatalError": 142}
_LEVELS = {
    "GPUPendingRetiredPages": ("DEV_ROW_REMAP_PENDING", 1),
    "GPUDoubleBitEccError": ("DEV_ECC_DBE_VOL_TOTAL", 2),
    "GPUHighSingleBitEccError": ("DEV_ECC_SBE_VOL_TOTAL", 60_000_000),
    "GPUInfoROMCorrupted": ("DEV_INFOROM_CONFIG_VALID", 0),
    "GPUPowerError": ("DEV_CLOCKS_EVENT_REASONS", 128 + 8),
    "GPURemappingRowsError": ("DEV_ROW_REMAP_FAILURE", 1),
    "GPUTempError": ("DEV_GPU_TEMP", 96),
    "GPUNeedsReset": ("DEV_GET_GPU_RECOVERY_ACTION", 1),
    "GPUPCIeDegraded": ("DEV_PCIE_LINK_WIDTH", 4),
    "GPUFabricError": ("DEV_FABRIC_MANAGER_STATUS", 4),
}
_CLIMBING = {
    "GPUNvlinkError": "DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL",
    "GPUPCIeError": "DEV_PCIE_REPLAY_COUNTER",
}
# For each fault, the reading of an MI300X that shows it, when healthy and when not.
_AMD = {
    "GPUTempError": ("gpu_junction_temperature", 62, 108),
    "GPUDoubleBitEccError": ("gpu_ecc_uncorrect_total", 0, 2),
    "GPUHighSingleBitEccError": ("gpu_ecc_correct_total", 0, 60_000_000),
    "GPUNvlinkError": ("gpu_ecc_correct_xgmi_wafl", 0, None),
    "GPUPCIeError": ("pcie_replay_count", 0, None),
}
AMD_FAULTS = (*_AMD, "GPUDeviceLost", "GPUUnresponsive")
_ERRORS_PER_SECOND = 500
_XID_WINDOW = 300


@dataclass
class Exporter:
    # The fields that only the dashboards need, and the count of Xids. They triple a scrape's cost.
    every_field: bool = False
    # As on a real machine, the gauge keeps its code until a boot, though the fault is repaired.
    sticky_xid: bool = False
    # AMD's device-metrics-exporter, in place of dcgm-exporter.
    amd: bool = False
    # The pod that holds each busy GPU, by the GPU's index.
    pods: dict[int, str] = field(default_factory=dict)
    _swaps: Counter[int] = field(default_factory=Counter, init=False)
    # GPU 0's Xids in this boot, by the time they came.
    _xids: set[tuple[float, int]] = field(default_factory=set, init=False)
    _boot_id: str = field(default="", init=False)

    def swap_gpu(self, index: int = 0) -> None:
        """Another card, with another UUID and serial number, takes the slot."""
        self._swaps[index] += 1
        if index == 0:
            self._xids.clear()

    def scrape(
        self, node: str, gpus: int, boot_id: str, faults: Mapping[str, float]
    ) -> Iterator[str]:
        """Each GPU's lines. `faults` are those of GPU 0, with the time that each began."""
        if self.amd:
            yield from _amd_lines(node, gpus, faults)
            return
        if boot_id != self._boot_id or not self.sticky_xid:
            self._boot_id, self._xids = boot_id, set()
        self._xids |= {(since, _XIDS[fault]) for fault, since in faults.items() if fault in _XIDS}
        for index in range(gpus):
            labels = _labels(node, index, self._swaps[index], self.pods.get(index, ""))
            if "GPUUnresponsive" in faults:
                # DCGM blanks every field that it polls. The exporter's own count stays.
                yield from self._xid_counts(labels, index)
                continue
            if index == 0 and (faults or self._xids):
                yield _lines(labels, self._readings(faults))
            else:
                yield _healthy_lines(labels, self.every_field)
            if self.every_field:
                yield from self._xid_counts(labels, index)

    def _readings(self, faults: Mapping[str, float]) -> dict[str, float]:
        last_xid: dict[str, float] = {"DEV_XID_ERRORS": max(self._xids, default=(0, 0))[1]}
        if "GPUDeviceLost" in faults:
            return last_xid
        readings = _healthy(self.every_field) | last_xid
        readings.update(_LEVELS[fault] for fault in faults if fault in _LEVELS)
        for fault in faults.keys() & _CLIMBING.keys():
            readings[_CLIMBING[fault]] = _errors_since(faults[fault])
        return readings

    def _xid_counts(self, labels: str, index: int) -> Iterator[str]:
        series = f'DCGM_EXP_XID_ERRORS_COUNT{{{labels},window_size_in_ms="{_XID_WINDOW * 1000}"'
        oldest = time.time() - _XID_WINDOW
        counts = Counter(xid for at, xid in self._xids if index == 0 and at > oldest)
        yield from (f'{series},xid="{xid}"}} {count}\n' for xid, count in counts.items())
        if not counts:
            yield f"{series}}} 0\n"


def _errors_since(began: float) -> int:
    return int((time.time() - began) * _ERRORS_PER_SECOND)


def _amd_lines(node: str, gpus: int, faults: Mapping[str, float]) -> Iterator[str]:
    cards = range("GPUDeviceLost" in faults, 0 if "GPUUnresponsive" in faults else gpus)
    # The indexes of the cards after a lost one shift.
    for index, card in enumerate(cards):
        serial = uuid.uuid5(uuid.NAMESPACE_DNS, f"{node}/{card}").int % 10**12
        labels = (
            f'card_model="102-G30211-00",gpu_id="{index}",gpu_partition_id="0",'
            f'hostname="{node}",serial_number="{serial:012}"'
        )
        for fault, (name, good, bad) in _AMD.items():
            shown = card == 0 and fault in faults
            yield f"{name}{{{labels}}} {(bad or _errors_since(faults[fault])) if shown else good}\n"


def _healthy(every_field: bool) -> dict[str, float]:
    return _HEALTHY | (_FOR_DASHBOARDS if every_field else {})


@lru_cache(maxsize=8192)
def _labels(node: str, index: int, swaps: int, pod: str) -> str:
    card = uuid.uuid5(uuid.NAMESPACE_DNS, f"{node}/{index}/{swaps}")
    labels = {
        "gpu": index,
        "UUID": f"GPU-{card}",
        "pci_bus_id": f"00000000:{0x18 + 0x11 * index:02X}:00.0",
        "device": f"nvidia{index}",
        "modelName": MODEL,
        "Hostname": node,
        "DCGM_FI_DRIVER_VERSION": DRIVER,
        "DCGM_FI_DEV_SERIAL": f"165{card.int % 10**10:010}",
        **({"container": "main", "namespace": "default", "pod": pod} if pod else {}),
    }
    return ",".join(f'{name}="{value}"' for name, value in labels.items())


@lru_cache(maxsize=8192)
def _healthy_lines(labels: str, every_field: bool) -> str:
    return _lines(labels, _healthy(every_field))


def _lines(labels: str, readings: Mapping[str, float]) -> str:
    code = {"DEV_XID_ERRORS": f',err_code="{readings["DEV_XID_ERRORS"]}"'}
    return "".join(
        f"DCGM_FI_{name}{{{labels}{code.get(name, '')}}} {value}\n"
        for name, value in readings.items()
    )
