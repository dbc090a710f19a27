"""The rules for a server's other parts, and for a policy's own types.

A memory is a recorded series that gets a sample when a part is at its best, and then seldom.
So a range over a day reads few samples, and no outage of Prometheus can erase it.
"""

from collections.abc import Iterator, Mapping

from nodeward.alert_rules.promql import (
    NODE,
    Rule,
    either,
    keeps_rising,
    record,
    wait_for_a_rate,
    with_host,
)
from nodeward.faults.host_symptoms import (
    REPEATS,
    REPEATS_WITHIN,
    Change,
    HostSymptom,
    Range,
    memory_length,
    saved_every,
)
from nodeward.faults.hosts import (
    DRIVERS_MOUNTS,
    KERNEL_FAULT,
    PORT,
    PORT_GONE,
    PORT_LENT,
    PORT_RATE,
    PORT_STATE,
    RDMA_LINK_DOWN,
    READ_ONLY,
    SYMPTOMS,
)
from nodeward.faults.thresholds import Thresholds
from nodeward.model.fields import MINUTE

_HOST = f"{NODE}, instance"
_PORT = ", ".join((_HOST, *PORT))
_MODEL, _REPLACED = "nodeward:host:model", "nodeward:host:replaced"
_BEST_RATE, _FASTEST = "nodeward:rdma_port:best_rate", "nodeward:node_rdma:fastest"
# Too slow to matter: by the best rate that the port has had, and by its rate now.
_MANAGEMENT, _SLOW = "nodeward:rdma_port:management", "nodeward:rdma_port:slow"
_INACTIVE = "nodeward:rdma_port:inactive"
_LOST, _GONE = "nodeward:rdma_port:lost", "nodeward:rdma_port:gone"
_DOWN = f"{_INACTIVE} == {PORT_STATE.bad[0]}"
_IS_ACTIVE = f"unless on ({_PORT}) {_INACTIVE} <= 3"

# The PCI device IDs of the virtual functions of ConnectX and BlueField cards, in decimal.
_VIRTUAL_TYPES = "MT(4100|411[468]|412[0246]|41683)"
_VIRTUAL = f'node_infiniband_info{{hca_type=~"{_VIRTUAL_TYPES}"}}'
# A node with no physical function is a virtual machine, and its virtual ones are its links.
_ONLY_VIRTUAL = "nodeward:node_rdma:only_virtual"
_IS_THE_NODES = f"unless on ({_HOST}, device) ({_VIRTUAL} unless on ({_HOST}) {_ONLY_VIRTUAL})"
# A port under 40 Gb/s, or under half of the node's fastest, is taken for a management port.
_SLOWEST = 5 * 10**9
_LINKS_SETTLE_IN = 10 * MINUTE
# The nodes whose pods are known. The value is 2 if a pod that can take a device is starting,
# 1 if such a pod runs, and else 0.
_PODS = "nodeward:host:pods"
# The alert for a device that is gone from a node whose pods are not known. It has no fault type.
DEVICE_MISSING = "RDMADeviceMissing"

# These may stop a job at once. The others come slowly, or must last for 10 minutes anyway.
_URGENT = (KERNEL_FAULT, "NodeFilesystemReadOnly", "NodeMemoryError")


def host_groups(thresholds: Thresholds, own_types: Mapping[str, str]) -> dict[str, list[Rule]]:
    """`own_types` maps a policy's own fault types to their PromQL."""
    rules = _Rules(thresholds)
    hosts, memories = [*rules.machine()], [*rules.ports_at_their_best()]
    parts = [*rules.total_rate()]
    for fault, symptoms in SYMPTOMS.items():
        for symptom in symptoms:
            if symptom.part != PORT:
                conditions = [rules.is_the_nodes_mount()] if symptom is READ_ONLY else []
                memories += [rules.save_part(symptom, *conditions)] if symptom.memory else []
                (hosts if fault in _URGENT else parts).append(rules.of_a_part(fault, symptom))
            elif symptom is not PORT_STATE:
                parts.append(rules.of_a_link(fault, symptom))
    groups = {
        "nodeward-hosts": hosts,
        "nodeward-rdma": [*rules.lost_ports()],
        "nodeward-parts": parts,
        "nodeward-memories": memories,
    }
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
        yield record(
            _MODEL,
            f"group by ({each}) (node_dmi_info)\n"
            f"unless on ({each}) last_over_time({_MODEL}{self._lately})",
        )
        # It must outlast the memory of the parts, whose last samples may be later than its own.
        longer = memory_length(self._thresholds) + 2 * saved_every(self._thresholds)
        models = f"group by ({each}) (last_over_time({_MODEL}[{longer:.0f}s]))"
        yield record(_REPLACED, f"count by ({_HOST}) ({models}) > 1")

    def of_a_part(self, fault: str, symptom: HostSymptom) -> Rule:
        return self._alert_of(fault, symptom, self._shows(symptom))

    def is_the_nodes_mount(self) -> str:
        """A mount that comes with a pod's volume on its device is the storage driver's.

        A driver may also serve volumes from a disk of the node, which was mounted before.
        """
        volumes = f'{READ_ONLY.metric}{{mountpoint=~"{DRIVERS_MOUNTS}"}}'
        known = f"last_over_time({READ_ONLY.memory}{self._remembered})"
        root = f'{READ_ONLY.metric}{{mountpoint="/"}}'
        device = f"on ({_HOST}, device)"
        return f"unless {device} ({volumes} unless {device} ({known} or {root}))"

    def ports_at_their_best(self) -> Iterator[Rule]:
        physical = f'node_infiniband_info{{hca_type!~"{_VIRTUAL_TYPES}"}}'
        yield record(
            _ONLY_VIRTUAL, f"group by ({_HOST}) ({_VIRTUAL}) unless on ({_HOST}) {physical}"
        )
        yield self.save_part(PORT_RATE, _IS_ACTIVE, _IS_THE_NODES)
        yield record(_BEST_RATE, self._best(PORT_RATE.memory, _PORT))
        yield record(_FASTEST, f"max by ({_HOST}) ({_BEST_RATE})")
        yield record(_MANAGEMENT, _too_slow(_BEST_RATE, _FASTEST))
        yield self.save_part(PORT_STATE, _IS_THE_NODES, f"unless on ({_PORT}) {_MANAGEMENT}")

    def total_rate(self) -> Iterator[Rule]:
        rate = _within(_value(PORT_RATE), PORT_RATE.possible)
        return self._total(PORT_RATE, f"{rate} {_IS_ACTIVE}")

    def lost_ports(self) -> Iterator[Rule]:
        """The ports that were active, and are down or gone."""
        state, active = _value(PORT_STATE), PORT_STATE.good[0]
        yield record(_INACTIVE, f"max by ({_PORT}) ({PORT_STATE.metric} != {active})")
        fastest = f"({_FASTEST} or max by ({_HOST}) ({PORT_RATE.metric}))"
        yield record(_SLOW, _too_slow(_value(PORT_RATE), fastest))
        yield from self._total(PORT_STATE, f"{state} == bool {active}")
        yield record(
            _LOST,
            f"{self._best(PORT_STATE.memory, _PORT)}\n"
            f"unless on ({_PORT}) {PORT_STATE.metric} != {PORT_STATE.bad[0]}",
        )
        fell = self._total_fell(PORT_STATE)
        # If every port vanishes, the driver is being loaded again or the exporter has failed.
        yield record(_GONE, f"{_LOST}\nunless {_INACTIVE}\n{fell}")
        yield from _pods()
        yield record(PORT_LENT, self._lent())
        guards = _lines(f"unless {PORT_LENT}", _port_guards(PORT_STATE))
        down = _lines(f"{_LOST} and {_INACTIVE}", fell, _IS_THE_NODES, guards)
        yield self._alert_of(RDMA_LINK_DOWN, PORT_STATE, down)
        # Where it is common, pods take devices, though no series shows which.
        is_common = (
            f"count by (cluster) (group by ({_HOST}) ({_GONE}))\n"
            f"  > clamp_min(count by (cluster) ({PORT_STATE.total}) / 20, 2)"
        )
        # A cloud takes a virtual function away while it services the host.
        is_virtual = f"last_over_time({_ONLY_VIRTUAL}{self._lately})"
        gone = f"{_GONE}\nunless on (cluster) {is_common}\nunless on ({_HOST}) {is_virtual}"
        summary = _template(PORT_GONE, PORT)
        yield self.alert(RDMA_LINK_DOWN, _lines(gone, guards), summary, reading=_GONE)
        missing = _lines(gone, f"and on ({_PORT}) ({_unexplained()})", _port_guards(PORT_STATE))
        summary += ". Without kube-state-metrics, nothing shows that no pod has it"
        yield self.alert(DEVICE_MISSING, missing, summary)

    def _lent(self) -> str:
        """A pod takes a device as it starts, and hands a network interface back switched off.

        The sign must be there when the port goes, since a real fault soon ends and starts pods too.
        """
        before, gone = f"last_over_time({PORT_LENT}{self._lately})", with_host(_GONE, "instance")
        off = 'node_network_info{adminstate="down"}'
        just_off = (
            f"({off} unless on ({_HOST}, device) {off} offset 2m"
            f" and on ({_HOST}) {PORT_STATE.total} offset 2m)"
        )
        lent = either(
            f"{gone} and on (cluster, host) {_PODS} == 2\n  unless on ({_PORT}) {_GONE} offset 2m",
            f"{gone} and on (cluster, host) {_PODS} > 0 and on ({_PORT}) {before}",
            _unexplained(),
            f"{_DOWN} and {_LOST} unless {_LOST} offset 1ms and on ({_HOST}) {just_off}",
            f"{_DOWN} and {before}",
        )
        return f"group by ({_PORT}) ({lent})"

    def _total(self, symptom: HostSymptom, counted: str) -> Iterator[Rule]:
        # By its rate now, since its name may have been another port's.
        summed = f"sum by ({_HOST}) ({counted}\n{_IS_THE_NODES}\nunless {_SLOW})"
        total, left_out = symptom.total, f"{_INACTIVE} or {_SLOW} or {_VIRTUAL}"
        yield record(total, f"{summed}\nor group by ({_HOST}) ({left_out}) * 0")
        memory = symptom.total_memory
        yield record(memory, self._lasting_best(memory, _HOST, total, total + self._earlier))

    def of_a_link(self, fault: str, symptom: HostSymptom) -> Rule:
        if symptom is PORT_RATE:
            rate = _within(_value(symptom), symptom.possible)
            shows = _lines(f"{rate} < {_BEST_RATE}", _IS_ACTIVE, self._total_fell(symptom))
        else:
            shows = self._shows(symptom)
        guards = (
            f"unless on ({_HOST}, device) {_VIRTUAL}",
            f"unless ({_DOWN} unless {_LOST})",
            # A link goes down each time that a pod takes it, or hands it back.
            f"unless last_over_time({PORT_LENT}[{REPEATS_WITHIN:.0f}s])",
        )
        return self._alert_of(fault, symptom, _lines(shows, *guards, _port_guards(symptom)))

    def _alert_of(self, fault: str, symptom: HostSymptom, expr: str) -> Rule:
        # The label keeps two symptoms of one part from being one alert.
        reading = symptom.metric + "".join(f" {v}" for v in symptom.where.values() if v.isalpha())
        alert = self.alert(fault, expr, _template(symptom.words, symptom.part), reading=reading)
        if symptom.change is Change.KEEPS_RISING:
            alert["for"] = f"{wait_for_a_rate(self._thresholds.confirm_for):.0f}s"
        return alert

    def _shows(self, symptom: HostSymptom) -> str:
        each, series = _each(symptom), _selector(symptom.metric, symptom.where, symptom.but)
        if symptom.change is Change.KEEPS_RISING:
            limit, seconds = symptom.limit(self._thresholds), self._thresholds.rate_window
            return f"max by ({each}) ({keeps_rising(series, limit, seconds)})"
        if symptom.change is Change.REPEATS:
            window = f"{series}[{REPEATS_WITHIN:.0f}s]"
            # The last line ends the alert as soon as a boot has cleared the counter.
            return (
                f"max by ({each}) (\n"
                f"  ((changes({window}) >= {REPEATS}) - {REPEATS}) / 2 >= resets({window})\n"
                f"  and ({series} >= {REPEATS}) - min_over_time({window}) >= {REPEATS})"
            )
        if symptom.change is Change.GROWS:
            least = self._best(symptom.memory, each, "min")
            shows = (
                f"max by ({each}) ({series} > 0) <= {symptom.possible[1]}\n> on ({each}) {least}"
            )
        else:
            shows = f"max by ({each}) ({_having(symptom, symptom.bad)})"
        if symptom.change is Change.TURNS_BAD:
            shows += f"\nand on ({each}) last_over_time({symptom.memory}{self._remembered})"
        same_machine = f"unless on ({_HOST}) {_REPLACED}" if symptom.memory else ""
        return _lines(shows, _excused(symptom), same_machine)

    def save_part(self, symptom: HostSymptom, *conditions: str) -> Rule:
        """Only a value that has lasted is saved, so one wrong sample is not remembered."""
        memory, each, times = symptom.memory, _each(symptom), ("", self._earlier)
        if symptom.change is Change.TURNS_BAD:
            now, earlier = (_having(symptom, symptom.good, at) for at in times)
            saved = (
                f"group by ({each}) ({now}\n"
                f"  unless on ({each}) last_over_time({memory}{self._lately})\n"
                f"  and on ({each}) {earlier})"
            )
        else:
            now, earlier = (f"({_within(_value(symptom, at), symptom.possible)})" for at in times)
            best = "min" if symptom.change is Change.GROWS else "max"
            saved = self._lasting_best(memory, each, now, earlier, best)
        return record(memory, _lines(saved, *conditions))

    def _lasting_best(
        self, memory: str, each: str, now: str, earlier: str, best: str = "max"
    ) -> str:
        lately = f"{best} by ({each}) ({best}_over_time({memory}{self._lately}))"
        return f"{now}\n== {earlier}\nunless {now}\n  {'<=' if best == 'max' else '>='} {lately}"

    def _best(self, memory: str, each: str, best: str = "max") -> str:
        return f"{best} by ({each}) ({best}_over_time({memory}{self._remembered}))"

    def _total_fell(self, symptom: HostSymptom) -> str:
        best = self._best(symptom.total_memory, _HOST)
        return f"and on ({_HOST}) {symptom.total} < on ({_HOST}) {best}"


def _too_slow(rate: str, fastest: str) -> str:
    return f"{rate} < on ({_HOST}) group_left () clamp_min({fastest} / 2, {_SLOWEST})"


def _unexplained() -> str:
    return f"{with_host(_GONE, 'instance')} unless on (cluster, host) {_PODS}"


def _pods() -> Iterator[Rule]:
    """From kube-state-metrics. A node's exporter may be known by its name, or by its address."""
    not_a_device = "cpu|memory|.*storage|hugepages.*|attachable.*"
    held = f'kube_pod_container_resource_requests{{node!="", resource!~"{not_a_device}"}}'
    # No series shows a claim of DRA, so any workload with a network of its own may have one.
    any_pod = 'node!="", host_network!="true", created_by_kind!="DaemonSet"'
    # A pod gets its devices with its address, however long it has waited for that.
    each, pods = "cluster, namespace, pod, pod_ip", f"kube_pod_info{{{any_pod}}}"
    starting = either(
        f'kube_pod_info{{{any_pod}, pod_ip=""}}',
        *(f"{one} unless on ({each}) {one} offset 10m" for one in (pods, held)),
    )
    by = "by (cluster, node)"
    named = "nodeward:node:pods"
    # Every node has such a pod, for its network or its exporter. It shows that pods are scraped.
    agents = 'kube_pod_info{node!="", host_network="true"}'
    yield record(
        named,
        either(
            f"group {by} ({starting}) * 2",
            f"group {by} ({pods} or {held})",
            f"group {by} ({agents}) * 0",
        ),
    )
    addresses = "group by (cluster, node, internal_ip) (kube_node_info)"
    addressed = f"{addresses} * on (cluster, node) group_left () {named}"
    hosts = either(
        f'label_replace({named}, "host", "$1", "node", "(.+)")',
        f'label_replace({addressed}, "host", "$1", "internal_ip", "(.+)")',
    )
    yield record(_PODS, f"max by (cluster, host) ({hosts})")


def _port_guards(symptom: HostSymptom) -> str:
    """A boot takes links down and up by itself, and a window goes on showing that."""
    quiet_for = _LINKS_SETTLE_IN + (REPEATS_WITHIN if symptom.change is Change.REPEATS else 0)
    return _lines(
        # The range spans a restart of Prometheus, after which the other group may run later.
        f"unless last_over_time({_MANAGEMENT}[1h])",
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


def _having(symptom: HostSymptom, values: Range, offset: str = "") -> str:
    """The series with one of these values. It is cheaper to drop their other labels afterwards."""
    series = _selector(symptom.metric, symptom.where, symptom.but) + offset
    return _within(_value(symptom, offset) if symptom.minus else series, values)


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


def _lines(*lines: str) -> str:
    return "\n".join(filter(None, lines))
