"""Writes the Grafana dashboards beside this file. Run it after changing it."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]
# A query, and its legend.
Target = tuple[str, str]

_SOURCE = {"type": "prometheus", "uid": "${datasource}"}
_MIB, _MEGA = 2**20, 10**6
_A_MINUTE = "rate({}[$__rate_interval]) * 60"
# Where exporters and scrape configs put a node's name, from the best to the worst.
_NODE_LABELS = ("node", "kubernetes_node", "Hostname", "hostname", "instance")

# By a panel's title, the fault types that show in it. Its description names them.
_FAULTS = {
    "GPU temperature": "GPUTempError",
    "Throttle reasons": "GPUPowerError, GPUTempError",
    "Retired pages": "GPUPendingRetiredPages",
    "Remapped rows": "GPUPendingRetiredPages, GPURemappingRowsError",
    "Last Xid": "GPUXIDWarningError, GPUXIDFatalError",
    "ECC errors": "GPUDoubleBitEccError, GPUHighSingleBitEccError",
    "InfoROM is intact": "GPUInfoROMCorrupted",
    "NVLink errors a minute": "GPUNvlinkError",
    "XGMI errors": "GPUNvlinkError",
    "PCIe replays a minute": "GPUPCIeError",
    "Recovery action": "GPUNeedsReset",
    "PCIe lanes": "GPUPCIeDegraded",
    "Fabric Manager": "GPUFabricError",
    "GPUs that give readings": "GPUDeviceLost, GPUUnresponsive, GPUMonitorBroken",
    "Bad node conditions": "NodeNotReady, NodeRuntimeFault, NodeKernelFault",
    "Kernel events a minute": "NodeKernelFault",
    "Read-only filesystems": "NodeFilesystemReadOnly",
    "NVMe critical warning": "NodeDiskFailing",
    "Uncorrectable errors": "NodeMemoryError",
    "Fan states": "NodeFanFailure",
    "Power supply states": "NodePowerSupplyFailure",
    "Port state": "RDMALinkDown",
    "Link rate": "RDMALinkDegraded",
    "Times a link went down": "RDMALinkFlapping",
    "Missing GPUs": "GPUDeviceLost, GPUAllocatableLow, GPUFewerThanPeers",
    "Flapping and failed checks": "FaultFlapping, CheckFailed",
}


@dataclass(frozen=True)
class Panel:
    title: str
    unit: str
    targets: Sequence[Target]
    note: str = ""

    @property
    def description(self) -> str:
        faults = _FAULTS.get(self.title)
        return f"{self.note} Shows {faults}.".strip() if faults else self.note


@dataclass(frozen=True)
class Scope:
    """Which series a dashboard shows, and how it names them."""

    # Gives the query for a metric. The second argument is a template, such as a rate, around it.
    select: Callable[[str, str], str]
    by: str
    legend: str

    def query(self, old: str, new: str = "", scale: float = 1, around: str = "{}") -> str:
        """`scale` turns the unit of the field's old name into that of its new name."""
        query = self.select(f"DCGM_FI_{old}", around)
        query = query if scale == 1 else f"({query}) * {scale}"
        either = f"{query} or {self.select(f'DCGM_FI_{new}', around)}" if new else query
        return f"max by ({self.by}) ({either})"

    def line(self, name: str, old: str, new: str = "", scale: float = 1) -> Target:
        return self.query(old, new, scale), f"{self.legend} {name}".strip()


def _of_node(metric: str, around: str) -> str:
    # A series has one of the two labels, and the other matches as empty.
    return around.format(f'{metric}{{Hostname=~"$node|", hostname=~"$node|"}}')


def _of_pod(metric: str, around: str) -> str:
    # Unless the scrape honours labels, `pod` names the exporter, and `exported_pod` the job.
    exported = f'{metric}{{exported_namespace=~"$namespace", exported_pod=~"$pod"}}'
    honoured = f'{metric}{{exported_pod="", namespace=~"$namespace", pod=~"$pod"}}'
    renamed = f'label_replace({around.format(exported)}, "pod", "$1", "exported_pod", "(.+)")'
    return f"{renamed} or {around.format(honoured)}"


def _gpu_rows(scope: Scope) -> dict[str, list[Panel]]:
    line = scope.line
    mask = scope.query("DEV_CLOCKS_EVENT_REASONS", "DEV_CLOCK_THROTTLE_REASONS")
    reasons = {"power cap": 4, "slowdown": 8, "heat (software)": 32, "heat": 64, "power brake": 128}

    def violation(title: str, cause: str) -> Panel:
        names = f"DEV_{cause}_VIOLATION", f"DEV_GPU_{cause}_THROTTLE_SECONDS_TOTAL"
        query = scope.query(*names, 1e-9, "rate({}[$__rate_interval])")
        return Panel(title, "percentunit", [(query, scope.legend)], "The share of the time.")

    def plain(title: str, unit: str, old: str, new: str = "", scale: float = 1) -> Panel:
        return Panel(title, unit, [line("", old, new, scale)])

    def percent(name: str, old: str, new: str) -> Target:
        return line(name, f"DEV_{old}", f"DEV_{new}", 0.01)

    def profile(title: str, old: str, new: str) -> Panel:
        return plain(title, "percentunit", f"PROF_{old}_ACTIVE", f"PROF_{new}_UTIL_RATIO")

    video = [percent(part.lower(), f"{part}_UTIL", f"{part}_UTIL_RATIO") for part in ("ENC", "DEC")]
    bar1 = [
        line("used", "DEV_BAR1_USED", "DEV_BAR1_USED_BYTES", _MIB),
        line("total", "DEV_BAR1_TOTAL", "DEV_BAR1_CAPACITY_BYTES", _MIB),
    ]
    pcie = [line("sent", "PROF_PCIE_TX_BYTES"), line("received", "PROF_PCIE_RX_BYTES")]
    throttled = [
        (f"floor({mask} / {bit}) % 2", f"{scope.legend} {why}") for why, bit in reasons.items()
    ]
    pages = [
        line("single-bit", "DEV_RETIRED_SBE", "DEV_PAGE_RETIRED_SBE_TOTAL"),
        line("double-bit", "DEV_RETIRED_DBE", "DEV_PAGE_RETIRED_DBE_TOTAL"),
        line("pending", "DEV_RETIRED_PENDING", "DEV_PAGE_RETIRED_PENDING"),
    ]
    rows = [
        *(
            line(kind.lower(), f"DEV_{kind}_REMAPPED_ROWS", f"DEV_ROW_REMAP_{kind}_TOTAL")
            for kind in ("CORRECTABLE", "UNCORRECTABLE")
        ),
        line("pending", "DEV_ROW_REMAP_PENDING"),
        line("failed", "DEV_ROW_REMAP_FAILURE", "DEV_ROW_REMAP_FAILED"),
    ]
    xid = [line("", "DEV_XID_ERRORS", "DEV_XID_ERROR")]
    recovery = [line("", "DEV_GET_GPU_RECOVERY_ACTION", "DEV_GPU_RECOVERY_ACTION")]
    lanes, fabric = [line("", "DEV_PCIE_LINK_WIDTH")], [line("", "DEV_FABRIC_MANAGER_STATUS")]
    ecc = [
        line(f"{bits}-bit", f"DEV_ECC_{bits[0].upper()}BE_VOL_TOTAL")
        for bits in ("single", "double")
    ]
    inforom = [line("", "DEV_INFOROM_CONFIG_VALID", "DEV_INFOROM_VALID")]

    def rise(name: str, *fields: str) -> Target:
        # Each generation of GPUs, and of the exporter, has its own name for the counter.
        rates = (scope.select(f"DCGM_FI_DEV_{one}", _A_MINUTE) for one in fields)
        return f"max by ({scope.by}) ({' or '.join(rates)})", f"{scope.legend} {name}".strip()

    def nvlink(kind: str, *more: str) -> Target:
        names = (
            f"{kind}_ERROR_COUNT_TOTAL",
            f"{kind}_ERROR_TOTAL",
            f"ERROR_DL_{kind}",
            f"{kind}_TOTAL",
        )
        return rise(kind.lower(), *(f"NVLINK_{name}" for name in (*names, *more)))

    links = [nvlink("REPLAY"), nvlink("RECOVERY", "COUNT_LINK_RECOVERY_SUCCESSFUL_EVENTS")]
    replays = [rise("", "PCIE_REPLAY_COUNTER", "PCIE_REPLAY_TOTAL")]
    return {
        "Utilisation": [
            Panel("GPU", "percentunit", [percent("", "GPU_UTIL", "GPU_UTIL_RATIO")]),
            Panel("Memory", "percentunit", [percent("", "MEM_COPY_UTIL", "MEMORY_UTIL_RATIO")]),
            Panel("Video encoder and decoder", "percentunit", video),
        ],
        "Memory and BAR1": [
            plain("Memory used", "bytes", "DEV_FB_USED", "DEV_FB_USED_BYTES", _MIB),
            plain("Memory free", "bytes", "DEV_FB_FREE", "DEV_FB_FREE_BYTES", _MIB),
            Panel("BAR1", "bytes", bar1),
        ],
        "Profiling": [
            profile("Compute engine", "GR_ENGINE", "GR_ENGINE"),
            profile("Multiprocessors", "SM", "SM"),
            profile("Tensor cores", "PIPE_TENSOR", "TENSOR"),
            profile("Memory interface", "DRAM", "DRAM"),
            Panel("PCIe traffic", "Bps", pcie),
        ],
        "Temperature and power": [
            plain("GPU temperature", "celsius", "DEV_GPU_TEMP", "DEV_GPU_TEMP_CELSIUS"),
            plain("Memory temperature", "celsius", "DEV_MEMORY_TEMP", "DEV_MEMORY_TEMP_CELSIUS"),
            plain("Power", "watt", "DEV_POWER_USAGE", "DEV_BOARD_POWER_WATTS"),
        ],
        "Clocks": [
            plain("Multiprocessor clock", "hertz", "DEV_SM_CLOCK", "DEV_SM_CLOCK_HERTZ", _MEGA),
            plain("Memory clock", "hertz", "DEV_MEM_CLOCK", "DEV_MEMORY_CLOCK_HERTZ", _MEGA),
            Panel("Throttle reasons", "bool", throttled, "A power cap is normal under load."),
        ],
        "Violations": [
            violation("Held back by power", "POWER"),
            violation("Held back by heat", "THERMAL"),
        ],
        "Errors": [
            Panel("Retired pages", "none", pages, "GPUs before Ampere."),
            Panel("Remapped rows", "none", rows, "Ampere and later."),
            Panel("Last Xid", "none", xid, "The code stays long after the error is over."),
        ],
        "Error counts": [
            Panel("ECC errors", "none", ecc, "Since the driver was loaded."),
            Panel("InfoROM is intact", "bool", inforom),
            Panel("NVLink errors a minute", "none", links),
            Panel("PCIe replays a minute", "none", replays),
        ],
        "Recovery and links": [
            Panel("Recovery action", "none", recovery, "1 and 4 ask for a reset, and 2 a reboot."),
            Panel("PCIe lanes", "none", lanes, "An idle GPU may use fewer."),
            Panel("Fabric Manager", "none", fabric, "3 has joined the fabric, and 0 needs none."),
        ],
    }


def _with_node(query: str) -> str:
    """Sets `node` to the first of the labels that a series has, without a port."""
    joined = f'label_join({query}, "node", ",", {", ".join(map(json.dumps, _NODE_LABELS))})'
    return f'label_replace({joined}, "node", "$1", "node", ",*([^,]+?)(:[0-9]+)?(,.*)?")'


def _of_server(metric: str, by: str, where: str = "", around: str = "{}") -> str:
    either = []
    for at, label in enumerate(_NODE_LABELS):
        absent = (f'{better}=""' for better in _NODE_LABELS[:at])
        matchers = filter(None, (where, *absent, f'{label}=~"($node)(:[0-9]+)?"'))
        either.append(around.format(f"{metric}{{{', '.join(matchers)}}}"))
    return f"max by ({', '.join(('node', *by.split()))}) ({_with_node(' or '.join(either))})"


def _part(metric: str, by: str, name: str = "", where: str = "", around: str = "{}") -> Target:
    """One line for each part of a server. `by` has the labels that tell the parts apart."""
    legend = " ".join(f"{{{{{label}}}}}" for label in ("node", *by.split()))
    return _of_server(metric, by, where, around), f"{legend} {name}".strip()


def _rise(metric: str, by: str, name: str = "", where: str = "") -> Target:
    return _part(metric, by, name, where, _A_MINUTE)


def _server_rows() -> dict[str, list[Panel]]:
    def panel(title: str, *targets: Target, unit: str = "none", note: str = "") -> Panel:
        return Panel(title, unit, targets, note)

    sensor, chip, port, ib = "name", "chip sensor", "device port", "node_infiniband"
    states = "0 is nominal, 1 a warning, and 2 critical."
    bad = (
        _part("kube_node_status_condition", "condition status", where=where, around="{} == 1")
        for where in (
            'condition!~".*Ready|GPUChecksDone", status="true"',
            'condition=~".*Ready", status!="true"',
        )
    )
    answering = _of_server("", "gpu", '__name__=~"DCGM_FI_DEV_GPU_TEMP(_CELSIUS)?"')
    link_errors = (
        "symbol_error", "port_errors_received", "link_error_recovery", "local_link_integrity_errors"
    )  # fmt: skip
    return {
        "Faults": [
            panel(
                "Alerts", _part("ALERTS", "alertname alertstate", where='remediation="nodeward"')
            ),
            panel("Bad node conditions", *bad),
            panel("Kernel events a minute", _rise("problem_counter", "reason")),
            panel("Uptime", _part("node_boot_time_seconds", "", around="time() - {}"), unit="s"),
        ],
        "NVIDIA GPUs": [
            panel("GPUs that give readings", (f"count by (node) ({answering})", "{{node}}")),
            panel(
                "NVSwitch's last fatal error",
                _part("DCGM_FI_DEV_NVSWITCH_FATAL_ERRORS", "nvswitch"),
            ),
            panel("IMEX daemon", _part("DCGM_FI_IMEX_DAEMON_STATUS", ""), note="5 is ready."),
        ],
        "Disks": [
            panel(
                "Read-only filesystems",
                _part(
                    "node_filesystem_readonly",
                    "mountpoint",
                    where='fstype=~"ext[234]|xfs|btrfs|f2fs"',
                ),
                unit="bool",
            ),
            panel(
                "NVMe critical warning",
                _part("smartctl_device_critical_warning", "device"),
                note="A bit mask. 2 alone is heat.",
            ),
            panel(
                "SMART check passes", _part("smartctl_device_smart_status", "device"), unit="bool"
            ),
            panel("Disks in RAID arrays", _part("node_md_disks", "device state")),
        ],
        "Memory": [
            panel(
                "Uncorrectable errors", _part("node_edac_uncorrectable_errors_total", "controller")
            ),
            panel(
                "Corrected errors a minute",
                _rise("node_edac_correctable_errors_total", "controller"),
            ),
            panel("Machine checks", _part("node_interrupts_total", "", where='type="MCE"')),
        ],
        "Fans and power": [
            panel(
                "Fan states",
                _part("ipmi_fan_speed_state", sensor),
                _part("ipmi_sensor_state", sensor, where='type="Fan"'),
                note=states,
            ),
            panel("Fan speeds", _part("node_hwmon_fan_rpm", chip), unit="rotrpm"),
            panel(
                "Power supply states",
                _part("ipmi_sensor_state", sensor, where='type="Power Supply"'),
                note=states,
            ),
            panel("Voltages", _part("node_hwmon_in_volts", chip), unit="volt"),
        ],
        "InfiniBand and RoCE": [
            panel("Port state", _part(f"{ib}_state_id", port), note="4 is active, and 1 down."),
            panel(
                "Link rate", _part(f"{ib}_rate_bytes_per_second", port, around="{} * 8"), unit="bps"
            ),
            panel("Times a link went down", _part(f"{ib}_link_downed_total", port)),
            panel(
                "Link errors a minute",
                *(_rise(f"{ib}_{name}_total", port, name) for name in link_errors),
            ),
        ],
    }


def _amd_rows() -> dict[str, list[Panel]]:
    def line(metric: str, name: str = "", around: str = "{}") -> Target:
        # The exporter's prefix is optional.
        where = f'__name__=~"(amd_)?{metric}"'
        return _part("", "gpu_id", name, where, around)

    heat = [line(f"gpu_{spot}_temperature", spot) for spot in ("junction", "edge")]
    ecc = [line(f"gpu_ecc_{kind}_total", f"{kind}ed") for kind in ("uncorrect", "correct")]
    xgmi = [line(f"gpu_ecc_{kind}_xgmi_wafl", f"{kind}ed") for kind in ("uncorrect", "correct")]
    return {
        "Load": [
            Panel("GPU", "percent", [line("gpu_gfx_activity")]),
            Panel("Memory used", "mbytes", [line("gpu_used_vram")]),
            Panel("Power", "watt", [line("gpu_package_power")]),
            Panel("Temperature", "celsius", heat),
        ],
        "Errors": [
            Panel("ECC errors", "none", ecc),
            Panel("XGMI errors", "none", xgmi),
            Panel("PCIe replays a minute", "none", [line("pcie_replay_count", around=_A_MINUTE)]),
        ],
    }


def _engine_rows() -> dict[str, list[Panel]]:
    pool, name = 'cluster=~"$cluster", pool=~"$pool"', "{{cluster}}/{{pool}}"

    def gauge(metric: str, *more: str) -> str:
        # Every replica exports the same value.
        return f"max by ({', '.join(('cluster', 'pool', *more))}) (nodeward_{metric}{{{pool}}})"

    def per_minute(selector: str, by: str) -> list[Target]:
        query = f"sum by ({by}) (rate(nodeward_{selector}[$__rate_interval])) * 60"
        return [(query, f"{{{{{by}}}}}")]

    def quantiles(metric: str, by: str, window: str) -> list[Target]:
        rises = f"sum by (le, {by}) (increase(nodeward_{metric}_bucket{{{pool}}}[{window}]))"
        # A quantile of nothing is NaN, which the comparison drops.
        return [
            (f"histogram_quantile({share}, {rises}) >= 0", f"{{{{{by}}}}} {words}")
            for share, words in ((0.5, "median"), (0.9, "90%"))
        ]

    def of_cluster(metric: str) -> list[Target]:
        return [(f'max by (cluster) (nodeward_{metric}{{cluster=~"$cluster"}})', "{{cluster}}")]

    def faults(title: str) -> Panel:
        types = _FAULTS.get(title, ".+").replace(", ", "|")
        each = f'max by (cluster, pool, fault) (nodeward_faults{{{pool}, fault=~"{types}"}})'
        return Panel(title, "none", [(f"sum by (fault) ({each})", "{{fault}}")], "Open incidents.")

    steps = quantiles("step_duration_seconds", "phase", "1h")
    repairs = quantiles("time_to_repair_seconds", "by", "1d")
    idle = [(f"max by (phase) ({gauge('incident_idle_seconds', 'phase')})", "{{phase}}")]
    phases = [(f"sum by (phase) ({gauge('incidents', 'phase')})", "{{phase}}")]
    budgets = [
        (gauge(f"budget_{part}", "budget"), f"{name} {{{{budget}}}} {part}")
        for part in ("used", "limit")
    ]
    # This metric's name is every process's. Only the engine's targets have the other.
    memory = "process_resident_memory_bytes and on (job, instance) nodeward_coordinator_up"
    actions = per_minute('actions_total{cluster=~"$cluster"}', "action")
    return {
        "Work": [
            Panel("Open incidents", "none", phases),
            Panel("Actions a minute", "none", actions),
        ],
        "Faults": [*map(faults, ("Every type", "Missing GPUs", "Flapping and failed checks"))],
        "How long it takes": [
            Panel("Step durations", "s", steps, "Of the steps that ended in the last hour."),
            Panel("Time to repair", "s", repairs, "From cordon to release, over the last day."),
            Panel("Longest wait", "s", idle, "Since an open incident's last step."),
        ],
        "What holds work back": [
            Panel("Budgets", "none", budgets),
            Panel("Breaker tripped", "bool", [(gauge("breaker_tripped"), name)]),
            Panel("Paused", "bool", [(gauge("paused"), name)]),
        ],
        "The engine": [
            Panel("Alerts a minute", "none", per_minute("alerts_total", "outcome")),
            Panel("Unmatched alerts", "none", of_cluster("unmatched_alerts")),
            Panel("A worker answers", "bool", of_cluster("coordinator_up")),
            Panel("Memory", "bytes", [(memory, "{{instance}}")]),
        ],
    }


def _variable(name: str, query: str, *, everything: bool = False) -> Json:
    """Offers the values of the label `name` in the query's result."""
    return {
        "name": name,
        "type": "query",
        "datasource": _SOURCE,
        "query": f"query_result(group by ({name}) ({query}))",
        "regex": f'/{name}="([^"]+)"/',
        "multi": True,
        "refresh": 2,
        "sort": 1,
        **({"includeAll": True, "allValue": ".*"} if everything else {}),
    }


def _laid_out(rows: dict[str, list[Panel]]) -> Iterator[Json]:
    for number, (title, panels) in enumerate(rows.items()):
        top, width = number * 9, 24 // len(panels)
        yield {"type": "row", "title": title, "gridPos": {"x": 0, "y": top, "w": 24, "h": 1}}
        for at, panel in enumerate(panels):
            yield {
                "type": "timeseries",
                "title": panel.title,
                "description": panel.description,
                "datasource": _SOURCE,
                "gridPos": {"x": at * width, "y": top + 1, "w": width, "h": 8},
                "fieldConfig": {"defaults": {"unit": panel.unit, "min": 0}, "overrides": []},
                "targets": [
                    {"refId": chr(ord("A") + index), "expr": query, "legendFormat": legend}
                    for index, (query, legend) in enumerate(panel.targets)
                ],
            }


def _dashboard(uid: str, title: str, rows: dict[str, list[Panel]], *variables: Json) -> Json:
    source = {"name": "datasource", "type": "datasource", "query": "prometheus"}
    return {
        "uid": uid,
        "title": title,
        "tags": ["nodeward"],
        "schemaVersion": 39,
        "time": {"from": "now-6h", "to": "now"},
        "refresh": "1m",
        "templating": {"list": [source, *variables]},
        "panels": [{"id": number, **panel} for number, panel in enumerate(_laid_out(rows), 1)],
    }


def dashboards() -> dict[str, Json]:
    gpus, card = '__name__=~"DCGM_FI_DEV_GPU_TEMP(_CELSIUS)?"', "GPU {{gpu}} {{GPU_I_ID}}"
    by_node = Scope(
        _of_node, "Hostname, hostname, gpu, GPU_I_ID", "{{Hostname}}{{hostname}} " + card
    )
    by_pod = Scope(_of_pod, "pod, gpu, GPU_I_ID", "{{pod}} " + card)

    def of_jobs(label: str, namespace: str) -> str:
        exported = f'{{{gpus}, exported_pod!="", exported_namespace=~"{namespace}"}}'
        honoured = f'exported_pod="", pod!~"|.*dcgm-exporter.*", namespace=~"{namespace}"'
        renamed = f'label_replace({exported}, "{label}", "$1", "exported_{label}", "(.+)")'
        return f"{renamed} or {{{gpus}, {honoured}}}"

    return {
        "gpus-by-node.json": _dashboard(
            "nodeward-gpus-by-node",
            "GPUs by node",
            _gpu_rows(by_node),
            _variable("node", f'label_join({{{gpus}}}, "node", "", "Hostname", "hostname")'),
        ),
        "gpus-by-pod.json": _dashboard(
            "nodeward-gpus-by-pod",
            "GPUs by pod",
            _gpu_rows(by_pod),
            _variable("namespace", of_jobs("namespace", ".*")),
            _variable("pod", of_jobs("pod", "$namespace")),
        ),
        "amd-gpus.json": _dashboard(
            "nodeward-amd-gpus",
            "AMD GPUs",
            _amd_rows(),
            _variable("node", _with_node('{__name__=~"(amd_)?gpu_(junction|edge)_temperature"}')),
        ),
        "servers.json": _dashboard(
            "nodeward-servers",
            "Servers",
            _server_rows(),
            _variable(
                "node", f"{_with_node('node_boot_time_seconds')} or {_with_node(f'{{{gpus}}}')}"
            ),
        ),
        "nodeward.json": _dashboard(
            "nodeward",
            "nodeward",
            _engine_rows(),
            _variable("cluster", "nodeward_coordinator_up", everything=True),
            _variable("pool", 'nodeward_paused{cluster=~"$cluster"}', everything=True),
        ),
    }


if __name__ == "__main__":
    for file, dashboard in dashboards().items():
        Path(__file__).with_name(file).write_text(json.dumps(dashboard, indent=2) + "\n")
