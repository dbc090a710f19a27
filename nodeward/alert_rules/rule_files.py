"""The alert rules as files: for Prometheus itself, and for the Prometheus Operator."""

from collections.abc import Mapping
from typing import Any

import yaml


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def prometheus_rule(
    rules: Mapping[str, Any],
    name: str = "nodeward",
    namespace: str = "",
    labels: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    metadata = {"name": name, "namespace": namespace, "labels": dict(labels or {})}
    return {
        "apiVersion": "monitoring.coreos.com/v1",
        "kind": "PrometheusRule",
        "metadata": {key: value for key, value in metadata.items() if value},
        "spec": dict(rules),
    }


def rules_text(rules: Mapping[str, Any]) -> str:
    return "# Add this file to Prometheus's rule_files.\n" + as_yaml(rules)


def as_yaml(document: Mapping[str, Any]) -> str:
    return yaml.dump(dict(document), Dumper=_Dumper, sort_keys=False, width=10_000)
