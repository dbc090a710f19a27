"""The files that `nodeward init` writes."""

import json
from importlib.resources import files
from pathlib import Path

from nodeward.alert_rules.counters import counters_text
from nodeward.alert_rules.rule_files import rules_text
from nodeward.alert_rules.rules import alert_rules
from nodeward.config.kubeconfig import in_use
from nodeward.errors import ConfigError
from nodeward.faults.catalog import CATALOGUE
from nodeward.faults.types import FaultType
from nodeward.model.fields import format_duration
from nodeward.model.runbooks import CORDON_ONLY, HEAL, ISOLATE, RESET, RESTART_PLUGIN

_HEADINGS = {
    HEAL.name: "These are cordoned, drained, rebooted, verified and uncordoned.",
    RESET.name: "The same, but the GPU is reset first, unless the driver asks for a reboot.",
    RESTART_PLUGIN.name: "The device plugin is restarted first, which disturbs no job.",
    CORDON_ONLY.name: "The node may be healthy. It is cordoned and ticketed, and keeps its jobs.",
    ISOLATE.name: "These are cordoned, ticketed and drained, and never rebooted.",
}
_DEFINITIVE = ("GPUDeviceLost", "GPUDoubleBitEccError")
# The node still gives correct results, but is slower or has less redundancy.
_DEGRADING = (
    "GPUNvlinkError",
    "GPUPCIeError",
    "GPUPendingRetiredPages",
    "GPUHighSingleBitEccError",
    "GPUInfoROMCorrupted",
    "GPUTempError",
    "GPUPCIeDegraded",
    "RDMALinkDegraded",
    "NodeDiskFailing",
    # Jobs may be untouched by these: they may be on other GPUs, or only the exporter, a pod's own
    # device or its volume is at fault.
    "GPUNeedsReset",
    "GPUUnresponsive",
    "RDMALinkDown",
    "NodeFilesystemReadOnly",
    "NodePowerSupplyFailure",
    "GPUAllocatableLow",
    "FaultFlapping",
)


def write_starter_files(config: Path, *, force: bool) -> list[tuple[Path, str]]:
    """Write all of them or none. Returns each file with its purpose."""
    folder = config.parent
    policy = _template("policy.yaml").replace("@CONDITIONS@", _conditions())
    wanted = [
        (config, _config(), "the clusters and services"),
        (folder / "policy.yaml", policy, "which nodes, which faults, and the budgets"),
        (folder / "alert-rules.yaml", rules_text(alert_rules()), "for Prometheus"),
        (folder / "dcgm-metrics.csv", counters_text(), "the counters for dcgm-exporter"),
        (folder / "alertmanager-receiver.yaml", _template("alertmanager.yaml"), "for Alertmanager"),
    ]
    if not force and (there := [str(file) for file, _, _ in wanted if file.exists()]):
        raise ConfigError(
            f"Nothing was written. These exist: {', '.join(there)}. --force replaces them."
        )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for file, text, _ in wanted:
            file.write_text(text, encoding="utf-8")
    except OSError as error:
        raise ConfigError(f"{error.filename}: cannot be written: {error.strerror}") from error
    return [(file, purpose) for file, _, purpose in wanted]


def _template(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text(encoding="utf-8")


def _config() -> str:
    context, kubeconfig = in_use()
    # With none in use, a name that fails is safer than whichever is current later.
    values = {"YOUR_KUBECONFIG": kubeconfig, "YOUR_CONTEXT": context or "name-your-context-here"}
    text = _template("nodeward.yaml")
    for mark, value in values.items():
        text = text.replace(mark, json.dumps(value).replace("${", "$${"))
    return text


def _conditions() -> str:
    lines = []
    for runbook, heading in _HEADINGS.items():
        lines.append(f"    # {heading}")
        faults = (fault for fault in CATALOGUE.values() if fault.runbook.name == runbook)
        lines += [_condition(fault) for fault in faults if not fault.only_reported]
    return "\n".join(lines)


def _condition(fault: FaultType) -> str:
    more = ", cordonAfter: 0s" if fault.name in _DEFINITIVE else ""
    more += ", drain: finish" if fault.name in _DEGRADING else ""
    return f"    - {{type: {fault.name}, durationTime: {format_duration(fault.duration)}{more}}}"
