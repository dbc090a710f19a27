"""Prometheus alerting rules, written from the fault catalogue."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from nodeward.alert_rules.heartbeat import with_heartbeat
from nodeward.alert_rules.hosts import host_groups
from nodeward.alert_rules.recordings import (
    DRIVER_LOADS_WITHIN,
    DUE_AT,
    GPU,
    NODE,
    SHORT,
    SILENT_FOR,
    TARGET,
    WORKING,
    any_name,
    either,
    gpu_recordings,
    recent_xids,
    whole_card,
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
    NEVER_BLANK,
    PCIE_DEGRADED,
    POWER,
    UNRESPONSIVE,
    WIDEST,
)
from nodeward.faults.symptoms import BitErrorRate, Fallback, LostLanes
from nodeward.faults.thresholds import DEFAULT_THRESHOLDS, Thresholds
from nodeward.faults.types import FaultType, Symptom, Test
from nodeward.faults.xids import XIDS
from nodeward.model.fields import HOUR, format_duration

# The alert for a code that has no fault type, or that a policy asks for.
OTHER_XID = "GPUXid"
# Of a GPU's eleven health series, one is enough to tell that its exporter answers.
_ONE_WATCH = 'health_watch=~"|DRIVER"'

Rule = dict[str, Any]


def alert_rules(
    thresholds: Thresholds = DEFAULT_THRESHOLDS,
    extra_xids: Collection[int] = (),
    own_types: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """A Prometheus rule file. A `for` only outlasts one sample: durationTime does the rest."""
    confirmed = {"for": f"{thresholds.confirm_for:.0f}s"}
    lasting = {"for": f"{thresholds.exporter_silent_for:.0f}s"}
    groups = {
        "nodeward-readings": [
            rule | {"for": f"{_wait(FAULTS[rule['alert']], thresholds):.0f}s"}
            for rule in _reading_alerts(thresholds)
        ],
        "nodeward-changes": [
            *_records(gpu_recordings(thresholds)),
            *_xid_alerts(extra_xids),
            _alert(DEVICE_LOST, SHORT, "a GPU has stopped reporting, and the others go on")
            | confirmed,
            _alert(UNRESPONSIVE, _blank()) | lasting,
            _alert(MONITOR_BROKEN, _silent(thresholds)),
        ],
        **host_groups(thresholds, own_types or {}),
    }
    listed = [{"name": name, "rules": rules} for name, rules in groups.items()]
    return with_heartbeat({"groups": listed})


def _records(expressions: dict[str, str]) -> list[Rule]:
    return [{"record": name, "expr": expression} for name, expression in expressions.items()]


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
    # Among a few other errors, one burst keeps a rate high until it leaves the window.
    has_rate = any(symptom.test is Test.RISES_PER_MINUTE for symptom in fault.symptoms)
    return thresholds.confirm_for * (2 if has_rate else 1)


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
        f"max by ({GPU}) ({LANES} > 0 unless {LANES} >= {MOST_LANES})\n"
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


def _blank() -> str:
    """The exporter answers, and has no reading of the node's GPUs."""
    overdue = f"{DUE_AT} < time()"
    # One target may serve many nodes, and an exporter's new pod is a new target.
    still_named = (
        f"({overdue} or {SILENT_FOR} > {DRIVER_LOADS_WITHIN:.0f})\n"
        f"  and on ({NODE}) {any_name(NEVER_BLANK, _ONE_WATCH)}"
    )
    return (
        f"group by ({NODE}) (\n  {overdue} unless on ({TARGET}) {WORKING}\n  or {still_named}\n)\n"
        # Then it is only the temperature that somebody has left out.
        f"unless on ({NODE}) {any_name(POWER)}"
    )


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
