"""Finds the fault, the node and the cluster that an alert is about."""

from collections.abc import Mapping, Sequence

from nodeward.adapters.schedulers.inventory import Inventory
from nodeward.config.live import LivePolicies
from nodeward.model.wording import one_line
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
        self,
        clusters: Mapping[str, Inventory],
        node_labels: Sequence[str],
        policies: LivePolicies,
        node_names: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        self._node_names = node_names or {}
        self._clusters, self._node_labels, self._policies = clusters, node_labels, policies

    def route(self, incoming: Incoming) -> tuple[str, Alert | Unmatched]:
        """The cluster that keeps the alert. Raises ServiceError if its nodes are not yet known."""
        labels = incoming.labels
        fault, reason = fault_of(labels, list(self._policies.specs.values()))
        if incoming.blind:
            fault, reason = (
                "",
                "Grafana could not read its data source, which says nothing of a GPU",
            )
        gpu = one_line(labels.get("UUID") or labels.get("uuid") or labels.get("gpu", ""), 64)
        alert = Alert(
            incoming.key,
            fault,
            "",
            incoming.since,
            incoming.firing,
            gpu,
            xid_of(labels),
            incoming.summary,
            hardware_of(labels),
        )
        named = labels.get("cluster", "") if len(self._clusters) > 1 else ""
        possible = [name for name in self._clusters if named in ("", name)]
        # A cluster that is not loaded has no worker to read what is stored for it.
        home = max(possible or self._clusters, key=lambda c: self._clusters[c].loaded.is_set())
        candidates = []
        if fault and not possible:
            reason = f'there is no cluster "{one_line(named, 64)}"'
        elif fault:
            candidates = self._candidates(labels)
            home, alert.node, reason = self._find(possible, candidates)
        if alert.node:
            alert.fault, reason = self._by_own_policy(home, alert, labels)
            if alert.fault:
                return home, alert
            alert.node, candidates = "", []
        alert.summary = ""
        name = one_line(labels.get("alertname") or labels.get("fault", "(no name)"), 100)
        # Do not keep addresses for later matching: one may be reassigned to another node.
        lasting = [one for one in candidates if len(possible) == 1 and not is_address(one)]
        return home, Unmatched(alert, name, reason, lasting)

    def _candidates(self, labels: Mapping[str, str]) -> list[str]:
        values = [labels.get(label) for label in self._node_labels]
        values.append(labels.get("pod") and as_pod(labels["pod"]))
        return [one_line(value, 260) for value in dict.fromkeys(values) if value]

    def _find(self, possible: list[str], candidates: list[str]) -> tuple[str, str, str]:
        """The cluster, and the node or else why there is none."""
        possible = may_have({c: self._clusters[c] for c in possible}, self._node_names, candidates)
        answers = {name: self._clusters[name].names.find(candidates) for name in possible}
        found = [name for name, (node, _) in answers.items() if node]
        if len(found) > 1:
            return (
                possible[0],
                "",
                f"it has no cluster label, and {' and '.join(found)} have such a node",
            )
        home = next(iter(found or possible))
        return home, *answers[home]

    def _by_own_policy(self, cluster: str, alert: Alert, labels: dict[str, str]) -> tuple[str, str]:
        """Where two policies read one alert differently, that of the node's pool is right."""
        if len(specs := self._policies.specs) == 1:
            return alert.fault, ""
        node = self._clusters[cluster].nodes[alert.node]
        own = [spec for spec in specs.values() if spec.node_selector.matches(node.labels)]
        fault, reason = fault_of(labels, own)
        # Another pool's mapping of an Xid does not apply to this pool.
        return (fault, reason) if fault or (own and alert.xid) else (alert.fault, "")
