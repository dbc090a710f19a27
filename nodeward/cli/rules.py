"""`nodeward rules`: what Prometheus and dcgm-exporter need in order to detect faults."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from nodeward.alert_rules.counters import COUNTERS, counters_text
from nodeward.alert_rules.rule_files import as_yaml, prometheus_rule, rules_text
from nodeward.alert_rules.rules import alert_rules
from nodeward.cli.options import DEFAULT_CONFIG, AsJson, ConfigFile
from nodeward.config.loading import load_config, own_policies, policies_of
from nodeward.config.rules import rules_for


class Format(StrEnum):
    RULES = "rules"
    PROMETHEUS_RULE = "prometheusrule"
    COUNTERS = "counters"


def rules(
    form: Annotated[
        Format,
        typer.Option("--format", help="A rule file, a PrometheusRule, or the exporter's counters."),
    ] = Format.RULES,
    name: Annotated[str, typer.Option(help="The PrometheusRule's name.")] = "nodeward",
    namespace: Annotated[
        str, typer.Option(show_default=False, help="The PrometheusRule's namespace.")
    ] = "",
    label: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="A label for the PrometheusRule. Can be repeated."),
    ] = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Print the alert rules for Prometheus, or the counters file for dcgm-exporter."""
    document: object
    if form is Format.COUNTERS:
        document, text = [counter._asdict() for counter in COUNTERS], counters_text()
    elif form is Format.RULES:
        document = _rules(config)
        text = rules_text(document)
    else:
        labels = dict(map(_key_and_value, label or []))
        document = prometheus_rule(_rules(config), name, namespace, labels)
        text = as_yaml(document)
    typer.echo(json.dumps(document, indent=2) if as_json else text.rstrip("\n"))


def _rules(config: Path) -> dict[str, Any]:
    if config == DEFAULT_CONFIG and not config.exists():
        return alert_rules()
    settings = load_config(config)
    return rules_for(settings, policies_of(settings) | own_policies(settings))


def _key_and_value(label: str) -> tuple[str, str]:
    key, equals, value = label.partition("=")
    if not (key and equals):
        raise typer.BadParameter(f'"{label}" is not KEY=VALUE', param_hint="--label")
    return key, value
