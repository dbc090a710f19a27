"""The fields that dcgm-exporter must export for the rules and the dashboards.

The exporter exits on an unknown field name. These are the older names, which newer exporters
still accept.
"""

from typing import NamedTuple


class Counter(NamedTuple):
    field: str
    type: str
    # The exporter reads exactly three columns, so this holds no comma.
    help: str


def _counters(prefix: str, *rows: tuple[str, str, str]) -> tuple[Counter, ...]:
    return tuple(Counter(prefix + name, kind, text) for name, kind, text in rows)


_FOR_RULES = _counters(
    "DCGM_FI_DEV_",
    ("GPU_TEMP", "gauge", "Temperature of the GPU in degrees Celsius."),
    ("XID_ERRORS", "gauge", "The last Xid."),
    ("CLOCKS_EVENT_REASONS", "gauge", "Why the clocks are held back as a bit mask."),
    ("ECC_SBE_VOL_TOTAL", "counter", "Single-bit memory errors since the driver was loaded."),
    ("ECC_DBE_VOL_TOTAL", "counter", "Double-bit memory errors since the driver was loaded."),
    ("RETIRED_PENDING", "gauge", "Whether memory pages wait to be retired."),
    ("ROW_REMAP_PENDING", "gauge", "Whether memory rows wait to be remapped."),
    ("ROW_REMAP_FAILURE", "gauge", "Whether a memory row could not be remapped."),
    ("INFOROM_CONFIG_VALID", "gauge", "Whether the InfoROM is intact."),
    ("PCIE_REPLAY_COUNTER", "counter", "PCIe packets that were sent again."),
    ("NVLINK_REPLAY_ERROR_COUNT_TOTAL", "counter", "NVLink replays before Hopper."),
    ("NVLINK_RECOVERY_ERROR_COUNT_TOTAL", "counter", "NVLink recoveries before Hopper."),
    ("NVLINK_ERROR_DL_REPLAY", "counter", "NVLink replays on Hopper."),
    ("NVLINK_ERROR_DL_RECOVERY", "counter", "NVLink recoveries on Hopper."),
    ("NVLINK_COUNT_LINK_RECOVERY_SUCCESSFUL_EVENTS", "counter", "NVLink recoveries on Blackwell."),
    ("NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS", "counter", "Those that failed."),
    ("NVLINK_COUNT_EFFECTIVE_BER", "gauge", "NVLink's bit error rate as NVML packs it."),
    ("PCIE_LINK_WIDTH", "gauge", "PCIe lanes in use."),
    ("PCIE_MAX_LINK_WIDTH", "gauge", "The most PCIe lanes that the GPU can use."),
    ("FABRIC_MANAGER_STATUS", "gauge", "Whether the GPU has joined its NVLink fabric: 3 is yes."),
    ("NVSWITCH_FATAL_ERRORS", "gauge", "The last fatal error of an NVSwitch."),
) + _counters(
    "DCGM_EXP_",
    ("XID_ERRORS_COUNT", "gauge", "How often each Xid came in the last five minutes."),
    ("GPU_HEALTH_STATUS", "gauge", "DCGM's verdict: 0 passes and 10 warns and 20 fails."),
)
# An exporter with DCGM 4.4 would exit on these, so the file has them as comments.
NEWER = _counters(
    "DCGM_FI_",
    ("DEV_GET_GPU_RECOVERY_ACTION", "gauge", "The recovery that the driver asks for."),
    ("IMEX_DAEMON_STATUS", "gauge", "The state of the IMEX daemon: 5 is ready."),
)
_FOR_DASHBOARDS = _counters(
    "DCGM_FI_DEV_",
    ("GPU_UTIL", "gauge", "Time that the GPU was busy in percent."),
    ("MEM_COPY_UTIL", "gauge", "Time that its memory was busy in percent."),
    ("ENC_UTIL", "gauge", "Time that the video encoder was busy in percent."),
    ("DEC_UTIL", "gauge", "Time that the video decoder was busy in percent."),
    ("FB_USED", "gauge", "Memory in use in MiB."),
    ("FB_FREE", "gauge", "Free memory in MiB."),
    ("BAR1_USED", "gauge", "BAR1 memory in use in MiB."),
    ("BAR1_TOTAL", "gauge", "All BAR1 memory in MiB."),
    ("MEMORY_TEMP", "gauge", "Temperature of the memory in degrees Celsius."),
    ("POWER_USAGE", "gauge", "Power draw in watts."),
    ("TOTAL_ENERGY_CONSUMPTION", "counter", "Energy used since the driver was loaded in mJ."),
    ("SM_CLOCK", "gauge", "Clock of the multiprocessors in MHz."),
    ("MEM_CLOCK", "gauge", "Clock of the memory in MHz."),
    ("RETIRED_SBE", "counter", "Memory pages retired for single-bit errors."),
    ("RETIRED_DBE", "counter", "Memory pages retired for double-bit errors."),
    ("CORRECTABLE_REMAPPED_ROWS", "counter", "Memory rows remapped for correctable errors."),
    ("UNCORRECTABLE_REMAPPED_ROWS", "counter", "Memory rows remapped for uncorrectable errors."),
    ("POWER_VIOLATION", "counter", "Time held back by the power limit in ns."),
    ("THERMAL_VIOLATION", "counter", "Time held back by heat in ns."),
) + _counters(
    "DCGM_FI_PROF_",
    ("GR_ENGINE_ACTIVE", "gauge", "Share of time that the compute engine was busy."),
    ("SM_ACTIVE", "gauge", "Share of time that a multiprocessor had work."),
    ("PIPE_TENSOR_ACTIVE", "gauge", "Share of time that the tensor cores were busy."),
    ("DRAM_ACTIVE", "gauge", "Share of time that the memory moved data."),
    ("PCIE_TX_BYTES", "gauge", "Bytes per second sent over PCIe."),
    ("PCIE_RX_BYTES", "gauge", "Bytes per second received over PCIe."),
)
_AS_LABELS = _counters(
    "DCGM_FI_",
    ("DRIVER_VERSION", "label", "The driver's version."),
    ("DEV_SERIAL", "label", "The board's serial number."),
)

_SECTIONS = {
    "For the alert rules and verification": _FOR_RULES,
    "For the dashboards": _FOR_DASHBOARDS,
    "Labels on every series": _AS_LABELS,
}
COUNTERS = tuple(counter for section in _SECTIONS.values() for counter in section)


def counters_text() -> str:
    lines = [
        "# The counters file for dcgm-exporter with DCGM 4.4 or later. It replaces the default."
    ]
    for heading, counters in _SECTIONS.items():
        lines += ["", f"# {heading}", *(", ".join(counter) for counter in counters)]
    lines += ["", "# With DCGM 4.5 or later, remove the # from these lines"]
    lines += [f"# {', '.join(counter)}" for counter in NEWER]
    return "\n".join(lines) + "\n"
