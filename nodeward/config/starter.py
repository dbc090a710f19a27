"""The files that `nodeward init` writes."""

from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from nodeward.errors import ConfigError
from nodeward.policies.faults import FAULTS
from nodeward.policies.fields import format_duration
from nodeward.policies.rules import alert_rules
from nodeward.policies.runbooks import HEAL, ISOLATE

_HEADINGS = {
    HEAL.name: "These are cordoned, drained, rebooted, verified and uncordoned.",
    ISOLATE.name: "These are cordoned, ticketed and drained, and never rebooted.",
}


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def write_starter_files(config: Path, *, force: bool) -> list[tuple[Path, str]]:
    """Write all of them or none. Returns each file with its purpose."""
    folder = config.parent
    rules = "# Add this file to Prometheus's rule_files.\n" + yaml.dump(
        alert_rules(), Dumper=_Dumper, sort_keys=False, width=10_000
    )
    policy = _template("policy.yaml").replace("@CONDITIONS@", _conditions())
    wanted = [
        (config, _template("nodeward.yaml"), "the clusters and services"),
        (folder / "policy.yaml", policy, "which nodes, which faults, and the budgets"),
        (folder / "alert-rules.yaml", rules, "for Prometheus"),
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


def _conditions() -> str:
    lines = []
    for runbook, heading in _HEADINGS.items():
        lines.append(f"    # {heading}")
        lines += [
            f"    - {{type: {fault.name}, durationTime: {format_duration(fault.duration)}}}"
            for fault in FAULTS.values()
            if fault.runbook.name == runbook
        ]
    return "\n".join(lines)
