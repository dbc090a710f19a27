"""Prometheus alerting rules, written from the fault catalogue."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from nodeward.alert_rules.blank import blank_recordings, unresponsive
from nodeward.alert_rules.heartbeat import with_heartbeat
from nodeward.alert_rules.hosts import host_groups
from nodeward.alert_rules.promql import (
    NODE,
    Rule,
    any_name,
    either,
    keeps_rising,
    record,
    wait_for_a_rate,
)
from nodeward.alert_rules.recordings import (
    DUE_AT,
    GPU,
    SHORT,
    SILENT_FOR,
    TARGET,
    gpu_recordings,
    recent_xids,
    whole_card,
    widest_link,
    with_amds_labels,
)
from nodeward.faults import amd
from nodeward.faults.catalog import CATALOGUE, FAULTS, MONITOR_BROKEN
from nodeward.faults.gpus import (
    ASKS_FOR_REBOOT,
    BUSY,
    DEVICE_LOST,
    FABRIC_ERROR,
    LANES,
    MOST_LANES,
    NEEDS_RESET,
    PCIE_DEGRADED,
    UNRESPONSIVE,
    WIDEST,
)
from nodeward.faults.symptoms import BitErrorRate, Fallback, LostLanes, States
from nodeward.faults.thresholds import DEFAULT_THRESHOLDS, Thresholds
from nodeward.faults.types import FaultType, Symptom, Test
from nodeward.faults.xids import XIDS
from nodeward.model.fields import HOUR, MINUTE

# The alert for a code that has no fault type, or that a policy asks for.
OTHER_XID = "GPUXid"
# Xids and missing GPUs are looked for at Prometheus's own interval. A reading must last anyway.
_INTERVALS = {
    **dict.fromkeys(("nodeward-readings", "nodeward-hosts", "nodeward-rdma"), "1m"),
    **dict.fromkeys(("nodeward-wear", "nodeward-rates", "nodeward-parts"), "2m"),
    # Under the 5 minutes for which Prometheus keeps a rule's last result.
    **dict.fromkeys(("nodeward-lanes", "nodeward-memories"), "4m"),
}
# A group that runs once in its alerts' `for` fires no later, and costs a third less.
# Only a host's error rate, which waits twice as long, may fire 30 s later.
_LONGER = {
    **dict.fromkeys(("nodeward-readings", "nodeward-hosts", "nodeward-rdma"), "90s"),
    "nodeward-rates": "3m",
}
_LONGER_UP_TO = 90
# These harm a job now. The others show wear, or have a durationTime of minutes.
_URGENT = ("GPUDoubleBitEccError", "GPUPowerError", "GPUTempError", NEEDS_RESET)


def alert_rules(
    thresholds: Thresholds = DEFAULT_THRESHOLDS,
    extra_xids: Collection[int] = (),
    own_types: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """A Prometheus rule file. A `for` only outlasts one sample: durationTime does the rest."""
    confirmed = {"for": f"{thresholds.confirm_for:.0f}s"}
    lasting = {"for": f"{thresholds.exporter_silent_for:.0f}s"}
    readings = [
        rule | {"for": f"{_wait(FAULTS[rule['alert']], thresholds):.0f}s"}
        for rule in _reading_alerts(thresholds)
    ]
    recordings = gpu_recordings(thresholds) | blank_recordings()
    groups = {
        **{
            name: [rule for rule in readings if _group(FAULTS[rule["alert"]]) == name]
            for name in ("nodeward-readings", "nodeward-wear", "nodeward-rates")
        },
        "nodeward-lanes": [record(WIDEST, widest_link())],
        "nodeward-changes": [
            *(record(name, expr) for name, expr in recordings.items()),
            *_xid_alerts(extra_xids),
            _alert(DEVICE_LOST, SHORT, "a GPU has stopped reporting, and the others go on")
            | confirmed,
            _alert(UNRESPONSIVE, unresponsive()) | lasting,
            _alert(MONITOR_BROKEN, _silent(thresholds)),
        ],
        **host_groups(thresholds, own_types or {}),
    }
    intervals = _intervals(thresholds)
    listed = [
        {
            "name": name,
            **({"interval": intervals[name]} if name in intervals else {}),
            "rules": rules,
        }
        for name, rules in groups.items()
    ]
    return with_heartbeat({"groups": listed})


def _intervals(thresholds: Thresholds) -> dict[str, str]:
    if thresholds.confirm_for <= MINUTE:
        # Whoever confirms a fault within a minute wants it sooner than these intervals allow.
        return {}
    return _INTERVALS | (_LONGER if thresholds.confirm_for <= _LONGER_UP_TO else {})


def _group(fault: FaultType) -> str:
    if fault.name in _URGENT:
        return "nodeward-readings"
    return "nodeward-rates" if _has_rate(fault) else "nodeward-wear"


def _has_rate(fault: FaultType) -> bool:
    return any(symptom.test is Test.RISES_PER_MINUTE for symptom in fault.symptoms)


def _alert(name: str, expression: str, summary: str = "", **labels: str) -> Rule:
    return {
        "alert": name,
        "expr": expression,
        "labels": {"remediation": "nodeward", **labels},
        "annotations": {"summary": summary or CATALOGUE[name].meaning},
    }


def _reading_alerts(thresholds: Thresholds) -> Iterator[Rule]:
    for fault in FAULTS.values():
        if symptoms := [symptom for symptom in fault.symptoms if symptom not in ASKS_FOR_REBOOT]:
            yield _alert(fault.name, either(*(_shows(s, thresholds) for s in symptoms)))
    reboot = either(*(_shows(symptom, thresholds) for symptom in ASKS_FOR_REBOOT))
    yield _alert(NEEDS_RESET, reboot, "the driver asks for a reboot", recovery_action="reboot")


def _wait(fault: FaultType, thresholds: Thresholds) -> float:
    if fault.name == FABRIC_ERROR:
        # A node that boots shows it for a while.
        return thresholds.exporter_silent_for
    if _has_rate(fault):
        return wait_for_a_rate(thresholds.confirm_for)
    # A link's width and its GPU's load are not read at the same instant.
    return thresholds.confirm_for * (2 if fault.name == PCIE_DEGRADED else 1)


def _shows(symptom: Symptom, thresholds: Thresholds) -> str:
    if isinstance(symptom, LostLanes):
        return _lost_lanes()
    # Each name has a selector of its own: rate() fails on two series that differ only in name.
    tests = "\n  or ".join(_test(symptom, metric, thresholds) for metric in symptom.metrics)
    if isinstance(symptom, Fallback):
        tests = f"({tests})\n  unless on ({NODE}, gpu_id) {any_name(symptom.better)} > 0"
    if amd.is_reading(symptom.metrics[0]):
        tests = with_amds_labels(tests)
    return f"max by ({GPU}) (\n  {tests}\n)"


def _lost_lanes() -> str:
    """An idle GPU may narrow its link. But a drain must not end an alert by making it idle."""
    firing = f'ALERTS{{alertname="{PCIE_DEGRADED}", alertstate="firing"}}'
    # Lanes belong to the slot, whichever card of that model is in it.
    slot = f"{NODE}, gpu, pci_bus_id, modelName"
    return (
        f"max by ({GPU}) ({LANES} < 16 > 0 unless {LANES} >= {MOST_LANES})\n"
        f"  < on ({slot}) group_left () max by ({slot}) ({WIDEST})\n"
        f"unless on ({GPU}) ({BUSY} == 0 unless on ({GPU}) {firing})"
    )


def _test(symptom: Symptom, series: str, thresholds: Thresholds) -> str:
    if symptom.error_codes:
        series += f'{{health_error_code=~"{_one_of(symptom.error_codes)}"}}'
    elif amd.is_reading(series):
        series += f"{{{whole_card()}}}"
    limit, most = symptom.limit(thresholds), symptom.possible[1]
    if isinstance(symptom, BitErrorRate):
        return f"({series} >= 256 <= {most}) % 256 < {-limit}"
    if isinstance(symptom, States):
        first, last = min(symptom.bad), max(symptom.bad)
        good = (state for state in range(first, last) if state not in symptom.bad)
        return f"{series} >= {first} <= {last}" + "".join(f" != {state}" for state in good)
    match symptom.test:
        case Test.ABOVE:
            return f"{series} > {limit} <= {most}"
        case Test.EQUALS:
            return f"{series} == {limit}"
        case Test.HAS_BIT:
            return f"({series} >= {limit} <= {most}) % {2 * limit} >= {limit}"
        case Test.RISES_PER_MINUTE:
            return keeps_rising(series, limit, thresholds.rate_window)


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
    """A node that was scaled away is silent too, and its exporter is no longer a target."""
    no_target = f"{SILENT_FOR} and on ({NODE}) ({DUE_AT} unless on ({TARGET}) up)"
    may_be_gone = f"({SILENT_FOR} > {HOUR:.0f} or {no_target})"
    exists = 'label_replace(kube_node_info or up{node!=""}, "host", "$1", "node", "(.+)")'
    return (
        f"max by ({NODE}) (\n"
        f"  {SILENT_FOR} > {thresholds.exporter_silent_for:.0f}\n"
        f"  unless ({may_be_gone}\n  unless on (host) {exists})\n"
        ")"
    )


def _one_of(values: Iterable[object]) -> str:
    return "|".join(map(str, values))
