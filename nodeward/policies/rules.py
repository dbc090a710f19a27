"""Prometheus alerting rules, written from the fault catalogue."""

from collections.abc import Sequence
from typing import Any

from nodeward.policies.faults import FAULTS, XID, FaultType, Symptom, Test
from nodeward.policies.fields import format_duration
from nodeward.policies.readings import RATE_WINDOW

# Dropping every other label keeps one alert per GPU while pods and MIG instances come and go.
_BY_GPU = "by (cluster, node, kubernetes_node, Hostname, hostname, UUID, gpu, modelName)"
_PER_GPU = f"max {_BY_GPU}"


def alert_rules() -> dict[str, Any]:
    """A Prometheus rule file. No rule has a `for`: the policy's durationTime does that."""
    rules = []
    for fault in FAULTS.values():
        if fault.symptoms:
            expression = "\nor ".join(map(_symptom_expression, fault.symptoms))
            rules.append(_rule(fault, expression))
        if fault.xids:
            rules.append(_rule(fault, _xid_expression(fault)))
    return {"groups": [{"name": "nodeward", "rules": rules}]}


def _rule(fault: FaultType, expression: str) -> dict[str, Any]:
    return {
        "alert": fault.name,
        "expr": expression,
        "labels": {"remediation": "nodeward"},
        "annotations": {"summary": fault.meaning},
    }


def _series(metrics: Sequence[str]) -> str:
    return metrics[0] if len(metrics) == 1 else f'{{__name__=~"{"|".join(metrics)}"}}'


def _symptom_expression(symptom: Symptom) -> str:
    series, threshold = _series(symptom.metrics), symptom.threshold
    match symptom.test:
        case Test.ABOVE:
            return f"{_PER_GPU} ({series}) > {threshold}"
        case Test.EQUALS:
            return f"{_PER_GPU} ({series}) == {threshold}"
        case Test.HAS_BIT:
            return f"floor({_PER_GPU} ({series}) / {threshold}) % 2 == 1"
        case Test.RISES_PER_MINUTE:
            return f"{_PER_GPU} (rate({series}[{format_duration(RATE_WINDOW)}])) * 60 > {threshold}"


def _xid_expression(fault: FaultType) -> str:
    # The gauge keeps its last code for good, so only a code that is new counts.
    series = _series(XID)
    codes = " or ".join(f"{series} == {xid}" for xid in fault.xids)
    earlier = f"last_over_time({series}[10m] offset 10m)"
    return (
        f'count_values {_BY_GPU} ("xid", {codes})\nunless count_values {_BY_GPU} ("xid", {earlier})'
    )
