"""Finds the fault, the node and the cluster that an alert is about."""

from collections.abc import Mapping

from nodeward.adapters.schedulers.inventory import Inventory
from nodeward.config.live import LivePolicies
from nodeward.config.models import Config
from nodeward.faults.bundle import serial_of
from nodeward.faults.catalog import MONITOR_BROKEN
from nodeward.model.nodes import Node
from nodeward.model.wording import listing, one_line
from nodeward.policies.matching.alerts import (
    Alert,
    Unmatched,
    as_pod,
    fault_of,
    hardware_of,
    is_address,
    xid_of,
)
from nodeward.server.alertmanager import Incoming
from nodeward.server.clusters import may_have


class Router:
    def __init__(
        self, clusters: Mapping[str, Inventory], config: Config, policies: LivePolicies
    ) -> None:
        self._clusters, self._node_labels, self._policies = clusters, config.node_labels, policies
        served = [cluster for cluster in config.clusters if cluster.name in clusters]
        self._node_names = {cluster.name: cluster.node_names for cluster in served}
        self._by_label = {cluster.label_value: cluster.name for cluster in served}

    def route(self, incoming: Incoming) -> tuple[str, Alert | Unmatched | None]:
        """The cluster that keeps the alert, which is None if it is not worth listing.

        Raises ServiceError if the cluster's nodes are not yet known.
        """
        labels = incoming.labels
        fault, reason = fault_of(labels, self._policies.all_specs)
        if incoming.blind:
            fault, reason = "", "Grafana could not read its data source, so no GPU was checked"
        named = labels.get("cluster", "")
        possible = [name for value, name in self._by_label.items() if named in ("", value)]
        # A cluster that is not loaded has no worker to read what is stored for it.
        home = max(possible or self._clusters, key=lambda c: self._clusters[c].loaded.is_set())
        node, lasting = "", []
        if not (fault or incoming.blind):
            # A policy that is not known yet may match it.
            for name in (name for name in possible if not self._clusters[name].loaded.is_set()):
                self._policies.of(name).require_loaded()
        if fault and not possible:
            reason = self._other_cluster(named)
        elif fault:
            candidates = self._candidates(labels)
            home, node, reason = self._find(possible, candidates)
            if node:
                own, reason = self._by_own_policy(home, labels, self._clusters[home].nodes[node])
                fault, node = (own, node) if own else (fault, "")
            elif fault == MONITOR_BROKEN and incoming.firing and self._is_gone(home, candidates):
                # A node that was scaled away has no readings either.
                return home, None
            elif len(possible) == 1 and self._may_match_later(home, labels, candidates):
                # An address may be given to another node by then.
                lasting = [one for one in candidates if not is_address(one)]
        alert = Alert(
            incoming.key,
            fault,
            node,
            incoming.since,
            incoming.firing,
            one_line(labels.get("UUID") or labels.get("uuid") or labels.get("gpu", ""), 64),
            xid_of(labels),
            incoming.summary if node else "",
            hardware_of(labels),
            needs_reboot=labels.get("recovery_action") == "reboot",
            serial=serial_of(labels),
        )
        if node:
            return home, alert
        name = one_line(labels.get("alertname") or labels.get("fault", "(no name)"), 100)
        return home, Unmatched(alert, name, reason, lasting)

    def _other_cluster(self, named: str) -> str:
        shown, ours = one_line(named, 253), listing([f'"{value}"' for value in self._by_label])
        return (
            f'it is for cluster "{shown}", and this engine serves {ours}. If it is meant for '
            f'this engine, set clusterLabel: "{shown}" under its cluster in the config'
        )

    def _candidates(self, labels: Mapping[str, str]) -> list[str]:
        values = [labels.get(label) for label in self._node_labels]
        values.append(labels.get("pod") and as_pod(labels["pod"]))
        return [one_line(value, 260) for value in dict.fromkeys(values) if value]

    def _find(self, possible: list[str], candidates: list[str]) -> tuple[str, str, str]:
        """The cluster, and the node or else why there is none."""
        if len(possible) > 1 or not self._clusters[possible[0]].loaded.is_set():
            inventories = {name: self._clusters[name] for name in possible}
            possible = may_have(inventories, self._node_names, candidates)
        answers = {name: self._clusters[name].names.find(candidates) for name in possible}
        found = [name for name, (node, _) in answers.items() if node]
        if len(found) > 1:
            reason = f"it has no cluster label, and {' and '.join(found)} have such a node"
            return possible[0], "", reason
        known = (name for name in possible if self._clusters[name].names.knows_any(candidates))
        home = found[0] if found else next(known, possible[0])
        return home, *answers[home]

    def _is_gone(self, home: str, candidates: list[str]) -> bool:
        """Only the first name counts, since its address may have gone to another node."""
        return bool(candidates) and not self._clusters[home].names.knows_any(candidates[:1])

    def _may_match_later(self, home: str, labels: Mapping[str, str], candidates: list[str]) -> bool:
        """The coordinator matches by name alone, so a missing node must be the only problem."""
        if self._clusters[home].names.knows_any(candidates):
            return False
        return bool(self._by_own_policy(home, labels, None)[0])

    def _by_own_policy(
        self, home: str, labels: Mapping[str, str], node: Node | None
    ) -> tuple[str, str]:
        """The fault by the node's own policy. A node in no pool may join any, so all must agree."""
        specs = self._policies.of(home).specs
        own = [name for name, s in specs.items() if node and s.node_selector.matches(node.labels)]
        readings = [fault_of(labels, [specs[name]]) for name in own or specs] or [fault_of(labels)]
        fault, reason = readings[0]
        name = node.name if node else "its node"
        if any(other != fault for other, _ in readings):
            return "", f"the policies give it different fault types, and {name} has no single pool"
        return fault, reason and f"by the policy of {name} ({listing(own)}), {reason}"
