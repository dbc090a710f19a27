"""From an alert's labels to a fault on a node."""

import ipaddress
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from nodeward.faults.catalog import CATALOGUE, DEFAULT_FAULTS, FAULTS, MONITOR_BROKEN
from nodeward.faults.xids import APPLICATION_XIDS, fault_of_xid
from nodeward.model.nodes import Node
from nodeward.model.wording import did_you_mean, listing, one_line
from nodeward.policies.spec.policy import Spec

XID_LABELS = ("xid", "Xid", "XID", "err_code")
# What an exporter calls itself when it does not know its node: a pod's name or a container's ID.
_NO_NODE_NAME = re.compile(r".*(exporter|dcgm.*-[a-z0-9]{5}$).*|[0-9a-f]{12}")
_LOOPBACK = ("localhost", "localhost.localdomain", "127.0.0.1", "::1")


@dataclass(slots=True)
class Alert:
    """One alert, cut down to what the coordinator needs.

    `key` is the same on every repeat: a hash of the labels, a dot, and the start.
    """

    key: str
    fault: str
    node: str
    since: float
    firing: bool = True
    gpu: str = ""
    xid: str = ""
    summary: str = ""
    hardware: str = ""
    # How long a node condition had stood when it was last written.
    age: float = 0.0
    needs_reboot: bool = False
    serial: str = ""
    reset_is_enough: bool = False
    # The disk that a condition names, if that may hold a pod's volume.
    disk: str = ""


@dataclass(slots=True)
class Unmatched:
    """An alert that is not acted on. With `candidates`, it is matched when its node appears."""

    alert: Alert
    name: str
    reason: str
    candidates: list[str] = field(default_factory=list)

    @property
    def worth(self) -> tuple[bool, bool]:
        """A full list drops noise first, and last a real fault whose node may yet appear."""
        return bool(self.candidates), bool(self.alert.fault)


def series_of(key: str) -> str:
    """What all firings of one set of labels have in common."""
    return key.partition(".")[0]


def fault_of(labels: Mapping[str, str], specs: Sequence[Spec] = ()) -> tuple[str, str]:
    """The alert's fault type, or why it has none. The first policy's matchers go first."""
    code = int(xid_of(labels) or 0)
    if code in APPLICATION_XIDS:
        return "", f"Xid {code} is an application's error, not the GPU's"
    said = [spec.xid_overrides.get(code) for spec in specs if code]
    if fault := next(filter(None, said), ""):
        return fault, ""
    if said and None not in said:
        return "", f"Xid {code} is ignored by the policy (xids)"
    names = [labels[label] for label in ("fault", "alertname") if labels.get(label)]
    named = (n for n in names if n in CATALOGUE or any(n in spec.conditions for spec in specs))
    matching = [
        (condition.type, matcher)
        for spec in specs
        for condition in spec.unhealthy_conditions or []
        for matcher in condition.matchers
        if matcher.matches(labels)
    ]
    if (fault := next(named, "")) and not _is_only_built_in(fault, specs):
        return fault, ""
    # A site's own alert may have the name of a built-in type. Only a matcher for that name says so.
    unnamed = {key: value for key, value in labels.items() if key not in ("fault", "alertname")}
    matched = (name for name, matcher in matching if not (fault and matcher.matches(unnamed)))
    if fault := next(matched, fault):
        return fault, ""
    if code and "xid" in " ".join(names).lower():
        fault = fault_of_xid(code, {})
        return fault, "" if fault else f"Xid {code} has no fault type. A policy's xids can give one"
    hint = did_you_mean(names[0][:100], FAULTS) if names and names[0][:3] == "GPU" else ""
    return "", f"no fault label, alertname or matcher gives it a fault type{hint}"


def _is_only_built_in(fault: str, specs: Sequence[Spec]) -> bool:
    listed = {one.type for spec in specs for one in spec.unhealthy_conditions or []}
    return fault not in {*DEFAULT_FAULTS, MONITOR_BROKEN, *listed}


def xid_of(labels: Mapping[str, str]) -> str:
    codes = (labels.get(label, "").strip() for label in XID_LABELS)
    return next((code for code in codes if code.isdecimal() and len(code) < 9 and int(code)), "")


def hardware_of(labels: Mapping[str, str]) -> str:
    bus, model = labels.get("pci_bus_id", ""), labels.get("modelName", "")
    return one_line(", ".join(filter(None, (bus and f"PCI {bus}", model))), 100)


@dataclass(frozen=True, slots=True)
class Exporter:
    """A dcgm-exporter pod. Unless it is told its node's name, it gives its own."""

    name: str
    address: str
    node: str
    # When its container started, if that runs.
    running_since: float = field(default=0.0, compare=False)


def as_pod(name: str) -> str:
    """A job's pod may be named like a node, so a `pod` label finds an exporter or nothing."""
    return f"pod/{name}"


class NodeNames:
    """Finds a node by what monitoring calls it: any case, a port, a domain, an address."""

    def __init__(self, nodes: Iterable[Node], exporters: Iterable[Exporter] = ()) -> None:
        self._exact: set[str] = set()
        self._full: defaultdict[str, set[str]] = defaultdict(set)
        self._short: defaultdict[str, set[str]] = defaultdict(set)
        for node in nodes:
            self._exact.add(node.name)
            for alias in (node.name, *node.addresses):
                self._full[alias.lower()].add(node.name)
            self._short[_first_label(node.name.lower())].add(node.name)
        for pod in (pod for pod in exporters if pod.node in self._exact):
            for alias in filter(None, (pod.name, as_pod(pod.name), pod.address)):
                self._full[alias.lower()].add(pod.node)

    def find(self, candidates: Sequence[str]) -> tuple[str, str]:
        """The node that the first usable candidate names, or why there is none.

        The later candidates may be unknown, but none may name another node.
        """
        node, first, unknown = "", "", []
        for candidate in candidates:
            found = self._lookup(candidate)
            if not found:
                unknown += [candidate] * _is_node_name(candidate, candidates)
            elif node:
                if node not in found:
                    return "", (
                        f'its labels name different nodes: "{first}" is {node}, and '
                        f'"{candidate}" is {listing(sorted(found))}. Correct them, or nodeLabels'
                    )
            elif unknown:
                return "", (
                    f"no node is called {unknown[0]}, so it may be for another machine than "
                    f'{listing(sorted(found))}, which its label "{candidate}" names'
                )
            elif len(found) > 1:
                return "", f'"{candidate}" could be any of {listing(sorted(found))}'
            else:
                node, first = next(iter(found)), candidate
        if node:
            return node, ""
        if not (names := [name for name in candidates if not name.startswith(as_pod(""))]):
            return "", "it has none of the labels that name a node (nodeLabels)"
        return "", f"no node is called {' or '.join(names)}"

    def knows_any(self, candidates: Sequence[str]) -> bool:
        return any(map(self._lookup, candidates))

    def _lookup(self, candidate: str) -> set[str]:
        if candidate in self._exact:
            return {candidate}
        host = _without_port(candidate.strip().lower()).rstrip(".")
        if host in _LOOPBACK:
            return set()
        if host in self._full:
            return self._full[host]
        short = _first_label(host)
        if short == host:
            return self._short.get(host, set())
        # A name in one domain must not find a node in another, only one that has no domain.
        return {name for name in self._short.get(short, ()) if "." not in name}


def _is_node_name(candidate: str, others: Sequence[str]) -> bool:
    """Whether it claims to be a node. A scrape target, which has a port, may be any pod."""
    name = candidate.strip().lower()
    is_pod = name.startswith(as_pod("")) or as_pod(candidate) in others
    is_target = _without_port(name) != name
    return not (is_pod or is_target or name in _LOOPBACK or _NO_NODE_NAME.fullmatch(name))


def is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(_without_port(name.strip()))
    except ValueError:
        return False
    return True


def _without_port(host: str) -> str:
    if host.startswith("["):
        return host[1:].partition("]")[0]
    return host.partition(":")[0] if host.count(":") == 1 else host


def _first_label(host: str) -> str:
    return host if host[-1:].isdigit() and is_address(host) else host.partition(".")[0]
