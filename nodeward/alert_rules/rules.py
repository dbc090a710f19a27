"""Prometheus alerting rules, written from the fault catalogue."""

from collections.abc import Collection, Iterable
from typing import Any

from nodeward.alert_rules.recordings import (
    EDITION,
    GPU,
    NODE,
    PORT,
    PORT_ACTIVE_AT,
    PORT_DOWN,
    PORT_STATE,
    SHORT,
    SILENT_FOR,
    THIS_EDITION,
    either,
    gpu_recordings,
    port_recordings,
    recent_xids,
)
from nodeward.faults.catalog import CATALOGUE, FAULTS, MONITOR_BROKEN
from nodeward.faults.gpus import DEVICE_LOST
from nodeward.faults.hosts import RDMA_LINK_DOWN
from nodeward.faults.thresholds import DEFAULT_THRESHOLDS, Thresholds
from nodeward.faults.types import Symptom, Test
from nodeward.faults.xids import XIDS
from nodeward.model.fields import HOUR, format_duration

# The alert for a code that has no fault type, or that a policy asks for.
OTHER_XID = "GPUXid"

Rule = dict[str, Any]


def alert_rules(
    thresholds: Thresholds = DEFAULT_THRESHOLDS, extra_xids: Collection[int] = ()
) -> dict[str, Any]:
    """A Prometheus rule file. A `for` only outlasts one sample: durationTime does the rest."""
    confirmed = {"for": f"{thresholds.confirm_for:.0f}s"}
    groups = {
        "nodeward-readings": [
            _alert(fault.name, either(*(_shows(s, thresholds) for s in fault.symptoms))) | confirmed
            for fault in FAULTS.values()
            if fault.symptoms
        ],
        "nodeward-changes": [
            *_records({EDITION: f"vector({THIS_EDITION})", **gpu_recordings(thresholds)}),
            *_xid_alerts(extra_xids),
            _alert(DEVICE_LOST, SHORT, "a GPU has stopped reporting, and the others go on")
            | confirmed,
            _alert(MONITOR_BROKEN, _silent(thresholds)),
        ],
        "nodeward-rdma": [
            *_records(port_recordings(thresholds)),
            _alert(
                RDMA_LINK_DOWN,
                f"group by ({PORT}) ({PORT_STATE} == {PORT_DOWN})\nand {PORT_ACTIVE_AT}",
                "port {{ $labels.port }} of {{ $labels.device }} was active, and is down",
            )
            | confirmed,
        ],
    }
    return {"groups": [{"name": name, "rules": rules} for name, rules in groups.items()]}


def _records(expressions: dict[str, str]) -> list[Rule]:
    return [{"record": name, "expr": expression} for name, expression in expressions.items()]


def _alert(name: str, expression: str, summary: str = "", **labels: str) -> Rule:
    return {
        "alert": name,
        "expr": expression,
        "labels": {"remediation": "nodeward", **labels},
        "annotations": {"summary": summary or CATALOGUE[name].meaning},
    }


def _shows(symptom: Symptom, thresholds: Thresholds) -> str:
    # Each name has a selector of its own: rate() fails on two series that differ only in name.
    tests = (_test(symptom, metric, thresholds) for metric in symptom.metrics)
    return f"max by ({GPU}) (\n  " + "\n  or ".join(tests) + "\n)"


def _test(symptom: Symptom, series: str, thresholds: Thresholds) -> str:
    if symptom.error_codes:
        series += f'{{health_error_code=~"{_one_of(symptom.error_codes)}"}}'
    limit, most = symptom.limit(thresholds), symptom.possible[1]
    match symptom.test:
        case Test.ABOVE:
            return f"{series} > {limit} <= {most}"
        case Test.EQUALS:
            return f"{series} == {limit}"
        case Test.HAS_BIT:
            return f"({series} <= {most}) % {2 * limit} >= {limit}"
        case Test.RISES_PER_MINUTE:
            # One burst is one change. One wrong sample is a rise and a fall, in either order.
            window = f"{series}[{format_duration(thresholds.rate_window)}]"
            return f"rate({window}) * 60 > {limit} and changes({window}) - 2 * resets({window}) > 1"


def _xid_alerts(extra_xids: Collection[int]) -> list[Rule]:
    accounted_for = {code for code, xid in XIDS.items() if xid.fault or xid.harmless}
    others = f'xid!~"{_one_of(sorted(accounted_for - set(extra_xids)))}"'
    return [
        *(
            _xid_alert(fault.name, f'xid=~"{_one_of(fault.xids)}"')
            for fault in FAULTS.values()
            if fault.xids
        ),
        _xid_alert(OTHER_XID, others, "the driver reported Xid {{ $labels.xid }}"),
    ]


def _xid_alert(name: str, matcher: str, summary: str = "") -> Rule:
    # With its time as a label, a recurrence is a new alert even while the last one still fires.
    expression = f'count_values without () ("seen_at", floor({recent_xids(matcher)}))'
    # The label is there already. Naming it tells promtool that this rule is no duplicate.
    return _alert(name, expression, summary, xid="{{ $labels.xid }}")


def _silent(thresholds: Thresholds) -> str:
    # A node that was scaled away is silent too. After an hour, kube-state-metrics must know it.
    exists = 'label_replace(kube_node_info, "host", "$1", "node", "(.+)")'
    return (
        f"max by ({NODE}) (\n"
        f"  {SILENT_FOR} > {thresholds.exporter_silent_for:.0f}\n"
        f"  unless ({SILENT_FOR} > {HOUR:.0f} unless on (host) {exists})\n"
        ")"
    )


def _one_of(values: Iterable[object]) -> str:
    return "|".join(map(str, values))
