"""The rules for a server's other parts, and for a policy's own types.

A memory is a recorded series that gets a sample when a part is at its best, and then seldom.
So a range over a day reads few samples, and no outage of Prometheus can erase it.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from nodeward.alert_rules.recordings import NODE
from nodeward.faults.host_symptoms import (
    REPEATS,
    REPEATS_WITHIN,
    Change,
    HostSymptom,
    Range,
    memory_length,
    saved_every,
)
from nodeward.faults.hosts import PORT, PORT_GONE, PORT_RATE, PORT_STATE, RDMA_LINK_DOWN, SYMPTOMS
from nodeward.faults.thresholds import Thresholds
from nodeward.model.fields import MINUTE

Rule = dict[str, Any]

_HOST = f"{NODE}, instance"
_PORT = ", ".join((_HOST, *PORT))
_MODEL, _REPLACED = "nodeward:host:model", "nodeward:host:replaced"
_BEST_RATE, _IGNORED = "nodeward:rdma_port:best_rate", "nodeward:rdma_port:ignored"
_LOST, _GONE = "nodeward:rdma_port:lost", "nodeward:rdma_port:gone"

# The PCI device IDs of the virtual functions of ConnectX and BlueField cards, in decimal.
_VIRTUAL = 'node_infiniband_info{hca_type=~"MT(4100|411[468]|412[0246]|41683)"}'
_NOT_VIRTUAL = f"unless on ({_HOST}, device) {_VIRTUAL}"
_WATCHED = f"{_NOT_VIRTUAL}\nunless on ({_PORT}) {_IGNORED}"
# A port under 40 Gb/s, or under half of the node's fastest, is taken for a management port.
_SLOWEST = 5 * 10**9
_LINKS_SETTLE_IN = 10 * MINUTE


def host_groups(thresholds: Thresholds, own_types: Mapping[str, str]) -> dict[str, list[Rule]]:
    """`own_types` maps a policy's own fault types to their PromQL."""
    rules = _Rules(thresholds)
    hosts, ports = [*rules.machine()], [*rules.ports()]
    for fault, symptoms in SYMPTOMS.items():
        for symptom in symptoms:
            if symptom.part == PORT:
                ports += rules.of_a_port(fault, symptom)
            else:
                hosts += rules.of_a_part(fault, symptom)
    groups = {"nodeward-hosts": hosts, "nodeward-rdma": ports}
    if own_types:
        groups["nodeward-own-types"] = [
            rules.alert(fault, expr, "the policy's expr has a result for this node")
            for fault, expr in sorted(own_types.items())
        ]
    return groups


class _Rules:
    def __init__(self, thresholds: Thresholds) -> None:
        self._thresholds = thresholds
        self._confirm_for = f"{thresholds.confirm_for:.0f}s"
        self._earlier = f" offset {self._confirm_for}" if thresholds.confirm_for >= 1 else ""
        self._lately = f"[{saved_every(thresholds):.0f}s]"
        self._remembered = f"[{memory_length(thresholds):.0f}s]"

    def alert(self, fault: str, expr: str, summary: str, **labels: str) -> Rule:
        return {
            "alert": fault,
            "expr": expr,
            "for": self._confirm_for,
            "labels": {"remediation": "nodeward", **labels},
            "annotations": {"summary": summary},
        }

    def machine(self) -> Iterator[Rule]:
        """Another machine may take over a name or an address, and have fewer parts."""
        each = f"{_HOST}, product_name, product_uuid"
        yield _record(
            _MODEL,
            f"group by ({each}) (node_dmi_info)\n"
            f"unless on ({each}) last_over_time({_MODEL}{self._lately})",
        )
        # It must outlast the memory of the parts, whose last samples may be later than its own.
        longer = memory_length(self._thresholds) + 2 * saved_every(self._thresholds)
        models = f"group by ({each}) (last_over_time({_MODEL}[{longer:.0f}s]))"
        yield _record(_REPLACED, f"count by ({_HOST}) ({models}) > 1")

    def of_a_part(self, fault: str, symptom: HostSymptom) -> Iterator[Rule]:
        if symptom.memory:
            yield self._save_part(symptom)
        yield self._alert_of(fault, symptom, self._shows(symptom))

    def ports(self) -> Iterator[Rule]:
        """Which ports matter, and which of them are down or gone."""
        state = PORT_STATE.metric
        yield self._save_part(PORT_RATE, _excused(PORT_RATE), _NOT_VIRTUAL)
        yield _record(_BEST_RATE, self._best(PORT_RATE.memory, _PORT))
        yield _record(
            _LOST,
            f"{self._best(PORT_STATE.memory, _PORT)}\n"
            f"unless on ({_PORT}) {state} != {PORT_STATE.bad[0]}",
        )
        yield _record(
            _IGNORED,
            f"group by ({_PORT}) (\n"
            f"  {_too_slow(_BEST_RATE)}\n"
            f"  or {state} == {PORT_STATE.bad[0]} unless on ({_PORT}) {_LOST}\n"
            ")",
        )
        yield self._save_part(PORT_STATE, _WATCHED)
        for symptom, counted in (
            (PORT_STATE, f"{_value(PORT_STATE)} == bool {PORT_STATE.good[0]}"),
            (PORT_RATE, f"{_within(_value(PORT_RATE), PORT_RATE.possible)} {_excused(PORT_RATE)}"),
        ):
            total = symptom.total
            # By its rate now, since its name may have been another port's.
            is_fast = f"unless on ({_PORT}) ({_too_slow(PORT_RATE.metric)})"
            summed = f"sum by ({_HOST}) ({counted}\n{_NOT_VIRTUAL}\n{is_fast})"
            yield _record(total, f"{summed}\nor group by ({_HOST}) ({symptom.metric}) * 0")
            yield self._save(symptom.total_memory, _HOST, total, total + self._earlier)
        # If every port vanishes, the driver is being loaded again or the exporter has failed.
        yield _record(
            _GONE, f"{_LOST}\nunless on ({_PORT}) {state}\n{self._total_fell(PORT_STATE)}"
        )
        # Where it is common, pods take devices into their own network namespaces.
        is_common = (
            f"count by (cluster) (group by ({_HOST}) ({_GONE}))\n"
            f"  > clamp_min(count by (cluster) ({PORT_STATE.total}) / 20, 2)"
        )
        gone = f"{_GONE}\nunless on (cluster) {is_common}\n{_port_guards(PORT_STATE)}"
        yield self.alert(RDMA_LINK_DOWN, gone, _template(PORT_GONE, PORT), reading=_GONE)

    def of_a_port(self, fault: str, symptom: HostSymptom) -> Iterator[Rule]:
        if symptom is PORT_STATE:
            shows = f"{_LOST}\nand on ({_PORT}) {symptom.metric}"
        elif symptom is PORT_RATE:
            rate = _within(_value(symptom), symptom.possible)
            shows = f"{rate} < on ({_PORT}) {_BEST_RATE}\n{_excused(symptom)}"
        else:
            shows = self._shows(symptom)
        parts = (shows, self._total_fell(symptom) if symptom.total else "", _port_guards(symptom))
        yield self._alert_of(fault, symptom, _lines(*parts))

    def _alert_of(self, fault: str, symptom: HostSymptom, expr: str) -> Rule:
        # The label keeps two symptoms of one part from being one alert.
        reading = symptom.metric + "".join(f" {v}" for v in symptom.where.values() if v.isalpha())
        return self.alert(fault, expr, _template(symptom.words, symptom.part), reading=reading)

    def _shows(self, symptom: HostSymptom) -> str:
        each, series = _each(symptom), _selector(symptom.metric, symptom.where, symptom.but)
        if symptom.change is Change.KEEPS_RISING:
            # One burst is one change. One wrong sample is a rise and a fall, in either order.
            window = f"{series}[{self._thresholds.rate_window:.0f}s]"
            return (
                f"max by ({each}) (rate({window}) * 60 > {symptom.limit(self._thresholds)}\n"
                f"  and changes({window}) - 2 * resets({window}) > 1)"
            )
        if symptom.change is Change.REPEATS:
            window = f"{series}[{REPEATS_WITHIN:.0f}s]"
            # The last line ends the alert as soon as a boot has cleared the counter.
            return (
                f"max by ({each}) (changes({window}) - 2 * resets({window}) >= {REPEATS}\n"
                f"  and {series} - min_over_time({window}) >= {REPEATS})"
            )
        if symptom.change is Change.GROWS:
            least = self._best(symptom.memory, each, "min")
            shows = f"{_within(_value(symptom), symptom.possible)}\n> on ({each}) {least}"
        else:
            shows = _within(_value(symptom), symptom.bad)
        if symptom.change is Change.TURNS_BAD:
            shows += f"\nand on ({each}) {self._best(symptom.memory, each)}"
        same_machine = f"unless on ({_HOST}) {_REPLACED}" if symptom.memory else ""
        return _lines(shows, _excused(symptom), same_machine)

    def _save_part(self, symptom: HostSymptom, *conditions: str) -> Rule:
        is_flag = symptom.change is Change.TURNS_BAD

        def at(offset: str) -> str:
            value = _within(_value(symptom, offset), symptom.good if is_flag else symptom.possible)
            return f"({value}) ^ 0" if is_flag else f"({value})"

        best = "min" if symptom.change is Change.GROWS else "max"
        saved = self._save(symptom.memory, _each(symptom), at(""), at(self._earlier), best)
        return _record(symptom.memory, _lines(saved["expr"], *conditions))

    def _save(self, memory: str, each: str, now: str, earlier: str, best: str = "max") -> Rule:
        """Only a value that has lasted is saved, so one wrong sample is not remembered."""
        lately = f"{best} by ({each}) ({best}_over_time({memory}{self._lately}))"
        no_better = "<=" if best == "max" else ">="
        return _record(memory, f"{now}\n== {earlier}\nunless {now}\n  {no_better} {lately}")

    def _best(self, memory: str, each: str, best: str = "max") -> str:
        return f"{best} by ({each}) ({best}_over_time({memory}{self._remembered}))"

    def _total_fell(self, symptom: HostSymptom) -> str:
        best = self._best(symptom.total_memory, _HOST)
        return f"and on ({_HOST}) {symptom.total} < on ({_HOST}) {best}"


def _too_slow(rate: str) -> str:
    fastest = f"max by ({_HOST}) ({_BEST_RATE})"
    return f"{rate} < {_SLOWEST} or {rate} * 2 < on ({_HOST}) group_left () {fastest}"


def _port_guards(symptom: HostSymptom) -> str:
    """A boot takes links down and up by itself, and a window goes on showing that."""
    quiet_for = _LINKS_SETTLE_IN + (REPEATS_WITHIN if symptom.change is Change.REPEATS else 0)
    return _lines(
        _WATCHED,
        f"unless on ({_HOST}) abs(time() - node_boot_time_seconds) < {quiet_for:.0f}",
        f"unless on ({_HOST}) {_REPLACED}" if symptom.memory else "",
    )


def _excused(symptom: HostSymptom) -> str:
    if not (excuse := symptom.excuse):
        return ""
    harmless = _within(_selector(excuse.metric, excuse.where, {}), excuse.values)
    return f"unless on ({', '.join((_HOST, *excuse.shared))}) {harmless}"


def _value(symptom: HostSymptom, offset: str = "") -> str:
    """Dropping every other label keeps one series for a part, though its exporter restarts."""
    by = f"max by ({_each(symptom)})"
    value = f"{by} ({_selector(symptom.metric, symptom.where, symptom.but)}{offset})"
    return f"{value} - {by} ({symptom.minus}{offset})" if symptom.minus else value


def _each(symptom: HostSymptom) -> str:
    return ", ".join((_HOST, *symptom.part))


def _selector(metric: str, where: Mapping[str, str], but: Mapping[str, str]) -> str:
    matchers = [f'{label}=~"{pattern}"' for label, pattern in where.items()]
    matchers += [f'{label}!~"{pattern}"' for label, pattern in but.items()]
    return f"{metric}{{{', '.join(matchers)}}}" if matchers else metric


def _within(value: str, values: Range) -> str:
    least, most = values
    return f"{value} == {least}" if least == most else f"{value} >= {least} <= {most}"


def _template(words: str, part: tuple[str, ...]) -> str:
    return words.format_map({label: f"{{{{ $labels.{label} }}}}" for label in part})


def _record(name: str, expr: str) -> Rule:
    return {"record": name, "expr": expr}


def _lines(*lines: str) -> str:
    return "\n".join(filter(None, lines))
